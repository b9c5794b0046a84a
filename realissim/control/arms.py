"""The simulated robots of many worlds.

An arm in the open follows `SimulatedRobot`'s rule in one kernel for all worlds. One that something may
stop is handed to `SimulatedRobot` itself, a world at a time.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from realissim.control.arbiter import Source
from realissim.control.commands import JointTarget, ToolPose
from realissim.control.motion import SimulatedRobot
from realissim.control.open_arms import OpenArms
from realissim.control.proximity import Proximity
from realissim.geometry import poses
from realissim.scene.batches import Arrays, States, Targets
from realissim.scene.description import Scene

_SOURCE = Source("worlds")


class Arms:
    """`positions` and `velocities` are [W, J] for each robot that is there."""

    def __init__(self, scene: Scene, count: int) -> None:
        self._scene, self._count, self._proximity = scene, count, Proximity(scene)
        self._robots = {robot.name: SimulatedRobot(scene, robot, self._proximity) for robot in scene.robots}
        self._open = {name: OpenArms(r.robot, r.limits, scene.ground[:3], count) for name, r in self._robots.items()}
        self._is_crowded = len(scene.robots) > 1 or bool(scene.fixtures)
        self.positions: Arrays = {}
        self.velocities: Arrays = {}

    def start_positions(self) -> Arrays:
        """[J] for each robot, as the mode offline starts it."""
        for robot in self._robots.values():
            robot.place(robot.robot.start_positions)
        for robot in self._robots.values():
            if robot.robot.tool_link and not robot.robot.start_joints:
                robot.unfold()
        return {name: np.array(robot.positions) for name, robot in self._robots.items()}

    def step(self, dt: float, targets: Targets, objects: Callable[[], States]) -> np.ndarray:
        """For one tick, and gives `X_WL` [W, L, 7]. A robot without a target brakes.

        `objects` is asked only if one may be in the way.
        """
        X_WL = np.tile(poses.IDENTITY, (self._count, len(self._scene.links), 1))
        for name, positions in self.positions.items():
            robot, velocities = self._robots[name], self.velocities[name]
            joints = targets.joints.get(name, np.full_like(positions, np.nan))
            tools = targets.tools.get(name, np.full((self._count, 7), np.nan))
            is_moving = np.isfinite(joints).any(1) | np.isfinite(tools[:, 0]) | velocities.any(1)
            moved, X_own, careful = self._open[name].step(dt, positions, velocities, joints, tools)
            if is_moving.any():
                careful = is_moving & (careful | self._may_be_stopped(robot, X_own, joints))
                states = objects() if careful.any() else States()
                for world in np.flatnonzero(careful).tolist():
                    self._meet(states[world], world)
                    robot.resume(positions[world], velocities[world, robot.limits.columns])
                    self._command(robot, joints[world], tools[world])
                    robot.step(0, dt, self._particles(states[world]))
                    moved[world] = robot.positions
                    X_own[world] = robot.robot.link_poses(moved[world])
            self.positions[name], self.velocities[name] = moved, (moved - positions) / dt
            X_WL[:, robot.obstacles.links] = X_own
        return X_WL

    def _may_be_stopped(self, robot: SimulatedRobot, X_WL: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """`X_WL` is where it would be in the open."""
        if self._is_crowded:
            return np.ones(self._count, bool)
        obstacles = robot.obstacles
        self._proximity.is_present[obstacles.links] = True
        careful = (obstacles.gaps(X_WL) < obstacles.clearances - 1e-6).any(1)
        if robot.fingers is not None:
            careful |= np.abs(joints - self.positions[robot.robot.name])[:, robot.fingers.column] > 1e-6
        return careful

    def _meet(self, states: States, world: int) -> None:
        for shape, body in enumerate(self._scene.bodies, self._proximity.first_body):
            self._proximity.is_present[shape] = body.name in states.poses
            self._proximity.X_WS[shape] = states.poses.get(body.name, poses.IDENTITY[None])[0]
        for name, robot in self._robots.items():
            if name in self.positions:
                robot.place(self.positions[name][world])
            else:
                self._proximity.is_present[robot.obstacles.links] = False

    def _particles(self, states: States) -> Arrays:
        found = {name: particles[0, :, :3] for name, particles in states.particles.items()}
        for body in self._scene.bodies:
            if body.name in states.poses and body.surface is None:
                found[body.name] = poses.transform_points(states.poses[body.name][0], body.particles.positions)
        return found

    @staticmethod
    def _command(robot: SimulatedRobot, joints: np.ndarray, tool: np.ndarray) -> None:
        assert robot.positions is not None
        robot.arbiter.flush()
        columns = [] if np.isfinite(tool[0]) else list(robot.limits.columns)
        columns = [c for c in (*columns, *([robot.fingers.column] if robot.fingers else [])) if np.isfinite(joints[c])]
        if columns:
            names = [robot.robot.joint_names[column] for column in columns]
            robot.arbiter.submit(JointTarget(names, joints[columns]), _SOURCE, 0, robot.positions)
        if np.isfinite(tool[0]):
            robot.arbiter.submit(ToolPose(tool), _SOURCE, 0, robot.positions)
        robot.arbiter.has_commands = True  # braking too must heed what the robot was placed in

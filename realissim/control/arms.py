"""The simulated robots of many worlds.

An arm in the open follows `SimulatedRobot`'s rule in a few array operations for all worlds. One that something may
stop is handed to `SimulatedRobot` itself, a world at a time.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from realissim.control.arbiter import Source
from realissim.control.commands import JointTarget, ToolPose
from realissim.control.motion import SimulatedRobot, stoppable
from realissim.control.proximity import Proximity
from realissim.control.steps import within
from realissim.geometry import poses
from realissim.scene.batches import Arrays, States, Targets
from realissim.scene.description import Scene

_DESCENT = 0.02  # m/s from which a tool may be coming down on an object, which then stops it
_SOURCE = Source("worlds")


class Arms:
    """`positions` and `velocities` are [W, J] for each robot that is there."""

    def __init__(self, scene: Scene, count: int) -> None:
        self._scene, self._count, self._proximity = scene, count, Proximity(scene)
        self._robots = {robot.name: SimulatedRobot(scene, robot, self._proximity) for robot in scene.robots}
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

    def step(self, dt: float, targets: Targets, objects: Callable[[], States]) -> None:
        """For one tick. A robot without a target brakes. `objects` is asked only if one may be in the way."""
        for name, positions in self.positions.items():
            robot = self._robots[name]
            joints = targets.joints.get(name, np.full_like(positions, np.nan))
            tools = targets.tools.get(name, np.full((self._count, 7), np.nan))
            is_told = np.isfinite(joints).any(1) | np.isfinite(tools[:, 0])
            is_moving = is_told | self.velocities[name].any(1)
            if not is_moving.any():
                continue
            moved, velocities = self._in_the_open(robot, dt, joints, tools)
            careful = is_moving & self._may_be_stopped(robot, dt, moved, joints)
            states = objects() if careful.any() else States()
            for world in np.flatnonzero(careful):
                self._meet(states[world], world)
                robot.resume(positions[world], self.velocities[name][world, robot.limits.columns])
                self._command(robot, joints[world], tools[world])
                robot.step(0, dt, self._particles(states[world]))
                moved[world] = robot.positions
                velocities[world] = (moved[world] - positions[world]) / dt
            self.positions[name], self.velocities[name] = moved, velocities

    def _in_the_open(
        self, robot: SimulatedRobot, dt: float, joints: np.ndarray, tools: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        limits, positions = robot.limits, self.positions[robot.robot.name]
        arm, coasting = positions[:, limits.columns], self.velocities[robot.robot.name][:, limits.columns] * dt
        goals = joints[:, limits.columns].clip(np.minimum(limits.lower, arm), np.maximum(limits.upper, arm))
        errors, bends = np.nan_to_num(goals - arm), np.zeros_like(arm)
        if (steered := np.isfinite(tools[:, 0])).any():
            errors[steered], bends[steered] = robot.steering(positions[steered], coasting[steered], tools[steered])

        def fastest(distances: np.ndarray) -> np.ndarray:
            return np.minimum(limits.velocity, stoppable(distances, limits.acceleration, dt)) * dt

        least, most, change = -fastest(arm - limits.lower), fastest(limits.upper - arm), limits.acceleration * dt**2
        wanted = within(within(errors, -fastest(np.abs(errors)), fastest(np.abs(errors))), least, most)
        bends = robot.bounded_bend(bends, change)
        step = (coasting + bends + within(wanted - coasting - bends, -change - bends, change - bends)).clip(least, most)
        steps = np.zeros_like(positions)
        steps[:, limits.columns] = np.where(np.abs(step).max(1, keepdims=True, initial=0) < 1e-9, 0, step)
        return positions + steps, steps / dt

    def _may_be_stopped(self, robot: SimulatedRobot, dt: float, moved: np.ndarray, joints: np.ndarray) -> np.ndarray:
        if self._is_crowded:
            return np.ones(self._count, bool)
        before, obstacles = self.positions[robot.robot.name], robot.obstacles
        X_WL = robot.robot.link_poses(moved)
        self._proximity.is_present[obstacles.links] = True
        careful = (obstacles.gaps(X_WL) < obstacles.clearances - 1e-6).any(1)
        last = -1 if robot.ik is None else robot.ik.tool
        rise = (X_WL[:, last, :3] - robot.robot.link_poses(before)[:, last, :3]) @ self._scene.ground[:3]
        careful |= rise < -_DESCENT * dt
        if robot.fingers is not None:
            careful |= np.abs(joints - before)[:, robot.fingers.column] > 1e-6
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

"""The simulated robot: it does as it is told, as far as its limits and obstacles allow."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from realissim.control.arbiter import Arbiter, Goal
from realissim.control.commands import ToolPose, ToolTwist
from realissim.control.fingers import Fingers
from realissim.control.ik import InverseKinematics
from realissim.control.limits import Limits, arm_joints
from realissim.control.obstacles import Bounds, Obstacles
from realissim.control.paths import Path
from realissim.control.proximity import Proximity
from realissim.control.steps import deflected, within
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.robot import Robot

# Of the limits. The follower, which must catch up with this robot and still keep to them, needs the rest.
VELOCITY_SHARE, ACCELERATION_SHARE = 0.8, 0.5
LIMIT_MARGIN = 0.002  # rad
LONGEST_STEP = 0.04  # s; a longer one is cut up
_CRAMPED = 0.05  # of a joint's range: too near a limit to start from
BRAKING = 0.9  # of the acceleration, so that there is some left to steer with
BENDING = 0.7  # of the acceleration, at most, keeps the tool on a straight line
_EASING = 0.005  # m/s at which a moving robot backs away from what it is too near
REST = 1e-7  # rad in a step
_FASTEST_TWIST = np.repeat([2.0, 6.0], 3)  # m/s and rad/s
_JOINT_COST = 0.01  # m^2 of the tool's path that a rad^2 of any joint is worth, when an obstacle deflects the arm


class SimulatedRobot:
    """Has no `positions` until it is placed."""

    def __init__(self, scene: Scene, robot: Robot, proximity: Proximity) -> None:
        self.robot, self._proximity = robot, proximity
        limits = Limits.of(robot, arm_joints(robot))
        margin = np.minimum(LIMIT_MARGIN * limits.unit, (limits.upper - limits.lower) / 2)
        self.limits = replace(
            limits,
            lower=limits.lower + margin,
            upper=limits.upper - margin,
            velocity=VELOCITY_SHARE * limits.velocity,
            acceleration=ACCELERATION_SHARE * limits.acceleration,
        )
        self.arbiter, self.obstacles = Arbiter(robot, self.limits), Obstacles(scene, robot, proximity)
        self.fingers = Fingers(scene, robot, proximity, self.obstacles.links) if robot.gripper else None
        self._ik = InverseKinematics(robot, self.limits) if robot.tool_link and limits.names else None
        self.positions: np.ndarray | None = None  # of all joints
        self._velocities, self._was_placed = np.zeros(len(limits.names)), False
        self._steers_tool = False  # the last goal was the tool's, not the joints'

    def place(self, positions: np.ndarray) -> None:
        """At rest, whatever is in the way."""
        self.halt()
        self._was_placed = True
        self._put(np.array(positions, float))

    def resume(self, positions: np.ndarray, velocities: np.ndarray) -> None:
        """As `place`, but with the arm's joints in motion."""
        self.place(positions)
        self._velocities, self._steers_tool = np.array(velocities, float), False

    def unfold(self) -> None:
        """Puts each hinge of the arm that is next to a limit in the middle of its range, if nothing is in the way.

        At zero a Panda is stretched, with its elbow and wrist at their limits, and no tool command gets it out.
        """
        assert self.positions is not None
        limits, positions = self.limits, self.positions.copy()
        arm, span = positions[limits.columns], limits.upper - limits.lower
        room = np.minimum(arm - limits.lower, limits.upper - arm)
        cramped = np.isfinite(span) & (limits.unit == 1) & (room < _CRAMPED * span)
        positions[limits.columns[cramped]] = limits.lower[cramped] + span[cramped] / 2
        before, after = self.obstacles.gaps(np.array([self._X_WL, self.robot.link_poses(positions)]))
        if self.obstacles.keeps_clear(before, after, 1):
            self.place(positions)

    def adopt(self, positions: np.ndarray) -> None:
        """Takes over the joints that it does not move itself."""
        assert self.positions is not None
        positions, own = np.array(positions, float), list(self.limits.columns)
        own += [self.fingers.column] if self.fingers and self.arbiter.grip else []
        positions[own] = self.positions[own]
        self._put(positions)

    def halt(self) -> None:
        self._velocities = np.zeros_like(self._velocities)

    def step(self, now_ns: int, dt: float, particles: Mapping[str, np.ndarray]) -> None:
        """Moves for the `dt` seconds up to `now_ns`. `particles` are each object's, in the world."""
        count = math.ceil(dt / LONGEST_STEP)
        for index in range(count):
            assert self.positions is not None
            goal = self.arbiter.goal(now_ns, self.positions, self._velocities)
            if self._was_placed and self.arbiter.has_commands:
                self.obstacles.start_at(self._X_WL)
                self._was_placed = False
            if not index:  # before the arm leaves behind what it holds, which follows only between calls
                self._move_fingers(dt, particles)
            self._move_arm(self.positions, goal, dt / count)

    def _put(self, positions: np.ndarray) -> None:
        self.positions, self._X_WL = positions, self.robot.link_poses(positions)
        self._proximity.X_WS[self.obstacles.links], self._proximity.is_present[self.obstacles.links] = self._X_WL, True

    def _move_arm(self, positions: np.ndarray, goal: Goal, dt: float) -> None:
        limits, arm = self.limits, positions[self.limits.columns]
        least = -np.minimum(limits.velocity, self._stoppable(arm - limits.lower, dt)) * dt
        most = np.minimum(limits.velocity, self._stoppable(limits.upper - arm, dt)) * dt
        wanted, coasting = within(self._wanted(positions, goal, dt) * dt, least, most), self._velocities * dt
        self.halt()
        self._steers_tool = self._steers_tool if goal is None else isinstance(goal, ToolPose | ToolTwist)
        if np.abs(np.r_[wanted, coasting]).max(initial=0) < REST:
            return
        bounds, change = self.obstacles.bounds(self._X_WL, np.array([wanted, coasting])), limits.acceleration * dt**2
        # Steering by what the obstacles leave of the wish, or the part that they stop would use up the acceleration.
        wanted, metric = self._around(wanted, bounds, least, most)
        bend = within(self._bend(positions, coasting), -BENDING * change, BENDING * change)
        step = coasting + bend + within(wanted - coasting - bend, -change - bend, change - bend)
        if isinstance(goal, Path):  # at a corner, the joints that start must not keep those that stop from braking
            step = np.where(
                np.abs(wanted) < np.abs(coasting), coasting + (wanted - coasting).clip(-change, change), step
            )
        step = deflected(step.clip(least, most), metric, bounds, least, most, _EASING * dt)
        for share in (1, 0.5, 0.1):  # the bounds are linear, and the arm is not
            moved = positions.copy()
            moved[limits.columns] += share * step
            if self.obstacles.keeps_clear(bounds.gaps, self.obstacles.gaps(self.robot.link_poses(moved)[None])[0], 0.6):
                self._velocities = share * step / dt
                self._put(moved)
                return

    def _around(
        self, step: np.ndarray, bounds: Bounds, least: np.ndarray, most: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the obstacles leave of a step, and the metric in which that is nearest to it."""
        metric = np.diag(1 / self.limits.unit**2)
        if self._ik is None or not self._steers_tool:
            return deflected(step, metric, bounds, least, most), metric
        shifts, turns = np.split(self._ik.jacobians.of_link(self._X_WL, self._ik.tool), 2)
        # A tool that is stopped keeps its orientation; but a turn that is stopped must not drag it from its position.
        weight = np.clip(np.square(shifts @ step).sum() / (np.square(turns @ step).sum() + 1e-18), 1e-4, 1)
        metric = shifts.T @ shifts + weight * (turns.T @ turns + _JOINT_COST * metric)
        return deflected(step, metric, bounds, least, most), metric

    def _bend(self, positions: np.ndarray, coasting: np.ndarray) -> np.ndarray:
        """What a step must add for the tool to coast straight on, which the joints do not."""
        if self._ik is None or not self._steers_tool:
            return np.zeros_like(coasting)
        around = np.tile(positions, (2, 1))
        around[:, self.limits.columns] += [-coasting, coasting]
        X_WT = self._X_WL[self._ik.tool]
        return self._ik.step(around[1], poses.displace(X_WT, poses.displacement(self._ik.tool_pose(around[0]), X_WT)))

    def _move_fingers(self, dt: float, particles: Mapping[str, np.ndarray]) -> None:
        if self.fingers is None or self.arbiter.grip is None or self.positions is None:
            return
        moved, column, most = self.positions.copy(), self.fingers.column, self.fingers.speed * dt
        wanted = float(np.clip(self.arbiter.grip.position - moved[column], -most, most))
        if abs(wanted) < REST or abs(step := self.fingers.step(self._X_WL, wanted, particles)) < REST:
            return
        moved[column] += step
        before, after = self.obstacles.gaps(np.array([self._X_WL, self.robot.link_poses(moved)]))
        if self.obstacles.keeps_clear(before, after, 0.3):
            self._put(moved)

    def _wanted(self, positions: np.ndarray, goal: Goal, dt: float) -> np.ndarray:
        """The arm's velocities, were there no obstacles and no inertia."""
        limits, arm = self.limits, positions[self.limits.columns]
        if isinstance(goal, np.ndarray):
            return self._towards(goal.clip(np.minimum(limits.lower, arm), np.maximum(limits.upper, arm)) - arm, dt)
        if isinstance(goal, Path):
            on_path, velocities, left = goal.advance(dt)
            most = self._stoppable(left + np.abs(on_path - arm), dt)
            return (velocities + self._towards(on_path - arm, dt)).clip(-most, most)
        if goal is None or self._ik is None:
            return np.zeros_like(arm)
        if isinstance(goal, ToolPose):
            return self._towards(self._ik.step(positions, goal.X_WT), dt)
        X_WT, twist = self._X_WL[self._ik.tool], within(goal.twist, -_FASTEST_TWIST, _FASTEST_TWIST)
        if goal.in_tool_axes:
            twist = poses.rotate(X_WT[3:], twist.reshape(2, 3)).ravel()
        # No further than the joints can go, and solved exactly: along a tangent the tool would drift off its line.
        first = self._ik.step(positions, poses.displace(X_WT, twist * dt))
        share = 1 / max(np.abs(first / (limits.velocity * dt)).max(), 1)
        return (self._ik.solve(positions, poses.displace(X_WT, twist * dt * share), 2)[limits.columns] - arm) / dt

    def _towards(self, error: np.ndarray, dt: float) -> np.ndarray:
        most = np.minimum(self.limits.velocity, self._stoppable(np.abs(error), dt))
        return within(error / dt, -most, most)

    def _stoppable(self, distance: np.ndarray, dt: float) -> np.ndarray:
        """The speeds from which the joints, braking in steps, stop within these distances."""
        braking, distance = BRAKING * self.limits.acceleration, np.maximum(distance, 0)
        return np.minimum(np.sqrt((braking * dt / 2) ** 2 + 2 * braking * distance) - braking * dt / 2, distance / dt)

"""The simulated robot: it does as it is told, as far as its limits and obstacles allow."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from realissim.control.arbiter import Arbiter, Goal
from realissim.control.commands import ToolPose, ToolTwist
from realissim.control.fingers import Fingers
from realissim.control.ik import InverseKinematics
from realissim.control.limits import Limits, arm_joints
from realissim.control.obstacles import Bounds, Obstacles
from realissim.control.paths import Path
from realissim.control.proximity import Proximity
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.robot import Robot

# Of the limits. The follower, which must catch up with this robot and still keep to them, needs the rest.
VELOCITY_SHARE, ACCELERATION_SHARE = 0.8, 0.5
LIMIT_MARGIN = 0.002  # rad
LONGEST_STEP = 0.04  # s; a longer one is cut up
_BRAKING = 0.9  # of the acceleration, so that there is some left to steer with
_EASING = 0.005  # m/s at which a moving robot backs away from what it is too near
_REST = 1e-7  # rad in a step
_FASTEST_TWIST = np.repeat([2.0, 6.0], 3)  # m/s and rad/s
_JOINT_COST = 0.01  # m^2 of the tool's path that a rad^2 of any joint is worth, when an obstacle deflects the arm


class SimulatedRobot:
    """Has no `positions` until it is placed."""

    def __init__(self, scene: Scene, robot: Robot, proximity: Proximity) -> None:
        self.robot, self._proximity = robot, proximity
        limits = Limits.of(robot, arm_joints(robot)).scaled(VELOCITY_SHARE, ACCELERATION_SHARE)
        margin = np.minimum(LIMIT_MARGIN * limits.unit, (limits.upper - limits.lower) / 2)
        self.limits = replace(limits, lower=limits.lower + margin, upper=limits.upper - margin)
        self.arbiter, self.obstacles = Arbiter(robot, self.limits), Obstacles(scene, robot, proximity)
        self.fingers = Fingers(scene, robot, proximity, self.obstacles.links) if robot.gripper else None
        self._ik = InverseKinematics(robot, self.limits) if robot.tool_link and limits.names else None
        self.positions: np.ndarray | None = None  # of all joints
        self._velocities, self._was_placed = np.zeros(len(limits.names)), False

    def place(self, positions: np.ndarray) -> None:
        """At rest, whatever is in the way."""
        self.halt()
        self._was_placed = True
        self._put(np.array(positions, float))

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
        for _ in range(count):
            assert self.positions is not None
            goal = self.arbiter.goal(now_ns, self.positions, self._velocities)
            if self._was_placed and self.arbiter.has_commands:
                self.obstacles.start_at(self._X_WL)
                self._was_placed = False
            self._move_arm(self.positions, goal, dt / count)
        if count:  # once, since the objects give way only between calls
            self._move_fingers(dt, particles)

    def _put(self, positions: np.ndarray) -> None:
        self.positions, self._X_WL = positions, self.robot.link_poses(positions)
        self._proximity.X_WS[self.obstacles.links], self._proximity.is_present[self.obstacles.links] = self._X_WL, True

    def _move_arm(self, positions: np.ndarray, goal: Goal, dt: float) -> None:
        limits, arm = self.limits, positions[self.limits.columns]
        least = -np.minimum(limits.velocity, self._stoppable(arm - limits.lower, dt)) * dt
        most = np.minimum(limits.velocity, self._stoppable(limits.upper - arm, dt)) * dt
        wanted, coasting = _within(self._wanted(positions, goal, dt) * dt, least, most), self._velocities * dt
        self.halt()
        if np.abs(np.r_[wanted, coasting]).max(initial=0) < _REST:
            return
        metric = np.diag(1 / limits.unit**2)
        if self._ik is not None and isinstance(goal, ToolPose | ToolTwist):
            jacobian = self._ik.jacobians.of_link(self._X_WL, self._ik.tool)
            metric = jacobian.T @ jacobian + _JOINT_COST * metric
        bounds, change = self.obstacles.bounds(self._X_WL, np.array([wanted, coasting])), limits.acceleration * dt**2
        # Steering by what the obstacles leave of the wish, or the part that they stop would use up the acceleration.
        wanted = _deflected(wanted, metric, bounds, least, most, 0)
        step = coasting + _within(wanted - coasting, -change, change)
        step = _deflected(step.clip(least, most), metric, bounds, least, most, _EASING * dt)
        for share in (1, 0.5, 0.1):  # the bounds are linear, and the arm is not
            moved = positions.copy()
            moved[limits.columns] += share * step
            if self.obstacles.keeps_clear(bounds.gaps, self.obstacles.gaps(self.robot.link_poses(moved)[None])[0], 0.6):
                self._velocities = share * step / dt
                self._put(moved)
                return

    def _move_fingers(self, dt: float, particles: Mapping[str, np.ndarray]) -> None:
        if self.fingers is None or self.arbiter.grip is None or self.positions is None:
            return
        moved, column, most = self.positions.copy(), self.fingers.column, self.fingers.speed * dt
        wanted = float(np.clip(self.arbiter.grip.position - moved[column], -most, most))
        if abs(wanted) < _REST or abs(step := self.fingers.step(self._X_WL, wanted, particles)) < _REST:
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
        X_WT, twist = self._X_WL[self._ik.tool], _within(goal.twist, -_FASTEST_TWIST, _FASTEST_TWIST)
        if goal.in_tool_axes:
            twist = poses.rotate(X_WT[3:], twist.reshape(2, 3)).ravel()
        # No further than the joints can go, and solved exactly: along a tangent the tool would drift off its line.
        first = self._ik.step(positions, poses.displace(X_WT, twist * dt))
        share = 1 / max(np.abs(first / (limits.velocity * dt)).max(), 1)
        return (self._ik.solve(positions, poses.displace(X_WT, twist * dt * share), 2)[limits.columns] - arm) / dt

    def _towards(self, error: np.ndarray, dt: float) -> np.ndarray:
        most = np.minimum(self.limits.velocity, self._stoppable(np.abs(error), dt))
        return _within(error / dt, -most, most)

    def _stoppable(self, distance: np.ndarray, dt: float) -> np.ndarray:
        """The speeds from which the joints, braking in steps, stop within these distances."""
        braking, distance = _BRAKING * self.limits.acceleration, np.maximum(distance, 0)
        return np.minimum(np.sqrt((braking * dt / 2) ** 2 + 2 * braking * distance) - braking * dt / 2, distance / dt)


def _within(vector: np.ndarray, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Shortened to fit, with its direction kept."""
    allowed = np.where(vector < 0, -least, most)
    over = np.abs(vector) > allowed + 1e-12
    return (vector * (allowed[over] / np.abs(vector[over])).min(initial=1)).clip(least, most)


def _deflected(
    step: np.ndarray, metric: np.ndarray, bounds: Bounds, least: np.ndarray, most: np.ndarray, easing: float
) -> np.ndarray:
    """The nearest step that keeps the bounds and regains up to `easing` metres of clearance; zero if none is found."""
    scale, eye = np.abs(most - least).max() + 1e-12, np.eye(len(step))
    rows = np.r_[bounds.rows, eye, -eye]
    missing = (np.r_[np.minimum(-bounds.room, easing), least, -most] - rows @ step) / scale
    if missing.max() <= 1e-9:
        return step
    # Lawson and Hanson's least-distance programming: the shortest y with G y >= h, by non-negative least squares.
    to_step = np.linalg.inv(np.linalg.cholesky(metric)).T
    system, unit = np.c_[rows @ to_step, missing].T, np.r_[np.zeros(len(step)), 1]
    try:
        residual = system @ nnls(system, unit, maxiter=30 * len(rows))[0] - unit
    except (RuntimeError, np.linalg.LinAlgError):
        return np.zeros_like(step)
    if -residual[-1] < 1e-6:  # the bounds contradict each other
        return _deflected(step, metric, bounds, least, most, 0) if easing else np.zeros_like(step)
    return (step - scale * to_step @ residual[:-1] / residual[-1]).clip(least, most)

"""The limits that hold for a robot's commanded joints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realissim.errors import UserError
from realissim.scene.robot import JointLimits, Robot

DEFAULT_VELOCITY, DEFAULT_ACCELERATION, DEFAULT_JERK = 0.75, 3.0, 150.0  # rad and seconds
METRES_PER_RADIAN = 0.25  # turns each figure for a revolute joint into one for a prismatic joint
MAX_FOLLOWING_ERROR = 0.05  # rad
_SHARE_OF_RATED = 0.5  # of the URDF's velocity: the most that a default may be


@dataclass(frozen=True, eq=False)
class Limits:
    """Arrays have a value for each of `names`, in rad or m and seconds. Only positions may be infinite."""

    names: tuple[str, ...]
    columns: np.ndarray  # in `Robot.joint_names`
    lower: np.ndarray
    upper: np.ndarray
    velocity: np.ndarray
    acceleration: np.ndarray
    jerk: np.ndarray
    unit: np.ndarray  # what counts as much as a radian
    wraps: np.ndarray  # bool: its driver may count whole turns or not

    @classmethod
    def of(cls, robot: Robot, names: Sequence[str]) -> Limits:
        """The stricter of the URDF's and the scene's, and a cautious default where the scene says nothing."""
        joints, rows = {joint.name: joint for joint in robot.joints}, []
        for name in names:
            joint, given = joints[name], robot.joint_limits.get(name, JointLimits())
            unit = METRES_PER_RADIAN if joint.kind == "prismatic" else 1.0
            lower = max(joint.lower, -math.inf if given.min_position is None else given.min_position)
            upper = min(joint.upper, math.inf if given.max_position is None else given.max_position)
            if lower > upper:
                raise UserError(f"robots.{robot.name}: the limits of '{name}' leave it no position. Widen them.")
            rated = abs(joint.max_velocity)
            velocity = min(given.max_velocity or min(DEFAULT_VELOCITY * unit, _SHARE_OF_RATED * rated), rated)
            rates = (
                velocity,
                given.max_acceleration or DEFAULT_ACCELERATION * unit,
                given.max_jerk or DEFAULT_JERK * unit,
            )
            rows.append((lower, upper, *rates, unit))
        wraps = np.array([joints[name].kind == "continuous" for name in names], bool)
        columns = np.array([robot.joint_names.index(name) for name in names], int)
        lowest, highest, velocities, accelerations, jerks, units = np.array(rows).reshape(-1, 6).T
        return cls(tuple(names), columns, lowest, highest, velocities, accelerations, jerks, units, wraps)

    @property
    def rates(self) -> np.ndarray:
        """[3, joints]: velocity, acceleration and jerk."""
        return np.array([self.velocity, self.acceleration, self.jerk])

    def difference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """`a - b` without the whole turns of continuous joints."""
        return np.where(self.wraps, (a - b + np.pi) % (2 * np.pi) - np.pi, a - b)


def arm_joints(robot: Robot) -> tuple[str, ...]:
    """Those that trajectories move: `controlled_joints`, or else all; never the gripper's."""
    gripper = robot.gripper.joint if robot.gripper else None
    return tuple(name for name in robot.controlled_joints or robot.joint_names if name != gripper)

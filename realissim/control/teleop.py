"""What the ways of steering by hand share: a plane to keep to, a dragged target, and a button for the gripper."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from realissim.geometry import poses
from realissim.scene.robot import Robot

DRAG_SPEEDS = (0.25, 1.0)  # m/s and rad/s
LEASH = (0.08, 0.5)  # m and rad by which a command may be ahead of the tool
_NOTABLE_TRAVEL = 0.05  # of a gripper's range


class Steering(NamedTuple):
    """For one robot, in one tick."""

    pose: np.ndarray | None = None  # X_WT of the tool
    twist: np.ndarray | None = None
    gripper: float | None = None  # the position of its joint


def shortened(motion: np.ndarray, linear: float, angular: float) -> np.ndarray:
    """A 6-vector whose two parts keep their directions and are no longer than that."""
    parts = zip(np.split(motion, 2), (linear, angular), strict=True)
    return np.concatenate([part * min(1, most / max(float(np.linalg.norm(part)), 1e-12)) for part, most in parts])


def height_over(ground: np.ndarray, point: np.ndarray) -> float:
    return float(ground[:3] @ point + ground[3])


def at_height(ground: np.ndarray, point: np.ndarray, height: float) -> np.ndarray:
    return point + (height - height_over(ground, point)) * ground[:3]


def level_orientation(ground: np.ndarray) -> np.ndarray:
    """Of the frame nearest to the world's whose z is the ground's normal."""
    return poses.make(orientation=(*np.cross((0, 0, 1), ground[:3]), 1 + ground[2] + 1e-12))[3:]


def towards(X_command: np.ndarray, X_goal: np.ndarray, X_tool: np.ndarray, seconds: float) -> np.ndarray:
    """The next command on the way to a dragged goal, which a flick of the mouse can put anywhere."""
    step = shortened(poses.displacement(X_command, X_goal), *(speed * seconds for speed in DRAG_SPEEDS))
    X_next = poses.displace(X_command, step)
    # It waits for a blocked tool, and is not drawn back to it, which could take it off its plane.
    before, after = (
        np.linalg.norm(poses.displacement(X_tool, pose).reshape(2, 3), axis=1) for pose in (X_command, X_next)
    )
    return poses.displace(X_command, step * np.repeat((after <= LEASH) | (after < before), 3))


class GripperSwitch:
    """One button that reverses the fingers' last move, whoever commanded it. Some grippers close at their upper end."""

    def __init__(self, robot: Robot, joint: str) -> None:
        self.joint = joint
        self._lower, self._upper = next((each.lower, each.upper) for each in robot.joints if each.name == joint)
        self._mark = (self._lower + self._upper) / 2
        self._went_up = True

    def watch(self, position: float) -> None:
        if abs(position - self._mark) > _NOTABLE_TRAVEL * (self._upper - self._lower):
            self._went_up, self._mark = position > self._mark, position

    def press(self) -> float:
        """The position to command."""
        self._went_up = not self._went_up
        return self._upper if self._went_up else self._lower


def gripper_switch(robot: Robot) -> GripperSwitch | None:
    return GripperSwitch(robot, robot.gripper.joint) if robot.gripper else None

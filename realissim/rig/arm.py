"""The rig's arm, `arm.urdf`, whose base is at the world's origin: its tools, names and inverse kinematics."""

from __future__ import annotations

import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

URDF = Path(__file__).with_name("arm.urdf")
GRIPPER_URDF = URDF.with_name("gripper.urdf")
NAME = "arm"
JOINTS = ("base_yaw", "shoulder", "elbow", "wrist_pitch", "wrist_roll")
TOOL_LINK = "tip"  # the lowest point of the pusher, or between the ends of the fingers
FINGER, MIMIC_FINGER = "finger", "finger_mimic"  # the gripper's joints; each is at half the opening
OPENING, GRIP_FORCE = 0.09, 20.0  # m and N, at most
PUSHER_RADIUS = 0.008  # m
COMMAND_LIMITS = {"velocity": 1.5, "acceleration": 8.0, "jerk": 150.0}  # in rad and s, for each of `JOINTS`

_SHOULDER_HEIGHT, _LIMB_LENGTH, _WRIST_TO_TIP = 0.2, 0.3, 0.2  # m; upper arm and forearm are equally long


def description(has_gripper: bool) -> str:
    """The URDF, with the gripper or the pusher."""
    text = URDF.read_text()
    if not has_gripper:
        return text
    robot = ElementTree.fromstring(text.replace('link="pusher"', 'link="hand"'))
    robot[:] = [*(part for part in robot if part.get("name") != "pusher"), *ElementTree.parse(GRIPPER_URDF).getroot()]
    return ElementTree.tostring(robot, encoding="unicode") + "\n"


def joints_for_tip(position: np.ndarray, facing: float = 0.0, lean: float = 0.0) -> np.ndarray:
    """The elbow-up joint positions that put the tip at a world position, turned by `facing` rad.

    The tool is upright, or its top leans away from the base by `lean` rad.
    """
    x, y, z = position
    reach = math.hypot(x, y) + _WRIST_TO_TIP * math.sin(lean)
    rise = z + _WRIST_TO_TIP * math.cos(lean) - _SHOULDER_HEIGHT
    stretch = math.hypot(reach, rise) / (2 * _LIMB_LENGTH)
    if stretch > 1:
        raise ValueError(f"the arm cannot reach {np.round(position, 3)}")
    yaw, elbow = math.atan2(y, x), 2 * math.acos(stretch)
    shoulder = -math.atan2(rise, reach) - elbow / 2
    return np.array([yaw, shoulder, elbow, lean - shoulder - elbow, facing - yaw])


def tip_orientation(position: np.ndarray, facing: float, lean: float) -> np.ndarray:
    """The quaternion that `joints_for_tip` gives the tip."""
    yaw = math.atan2(position[1], position[0])
    return Rotation.from_euler("ZYZ", (yaw, lean, facing - yaw)).as_quat()

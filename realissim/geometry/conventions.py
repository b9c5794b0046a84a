"""Other people's conventions, converted once at the file or library boundary."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from realissim.geometry import poses


def xyzw_from_wxyz(quaternions: ArrayLike) -> np.ndarray:
    return np.roll(np.asarray(quaternions), -1, axis=-1)


def wxyz_from_xyzw(quaternions: ArrayLike) -> np.ndarray:
    return np.roll(np.asarray(quaternions), 1, axis=-1)


def rgb_from_bgr(colors: ArrayLike) -> np.ndarray:
    return np.ascontiguousarray(np.asarray(colors)[..., ::-1])


def srgb_from_linear(colors: ArrayLike) -> np.ndarray:
    """From linear light in 0..1, as glTF stores colours, to what a camera reports."""
    linear = np.clip(np.asarray(colors, float), 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def optical_from_blender(X_WC: np.ndarray) -> np.ndarray:
    """The optical frame [..., 7] of a camera in Blender's or OpenGL's axes (x right, y up, z backward), and back."""
    return poses.compose(X_WC, poses.make(orientation=(1, 0, 0, 0)))


def optical_from_camera_link(X_WC: np.ndarray) -> np.ndarray:
    """The optical frame [..., 7] of a camera in ROS's body axes (x forward, y left, z up)."""
    return poses.compose(X_WC, poses.make(orientation=(-1, 1, -1, 1)))


def quaternion_from_rpy(rpy: ArrayLike) -> np.ndarray:
    """From URDF's roll, pitch and yaw about the fixed x, y and z axes."""
    roll, pitch, yaw = poses.quaternion_from_rotvec(np.diag(np.asarray(rpy, float)))
    return poses.multiply_quaternions(yaw, poses.multiply_quaternions(pitch, roll))

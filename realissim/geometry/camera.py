"""The pinhole camera. Its frame is optical (x right, y down, z forward) and pixel centres are at integers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Intrinsics:
    """An undistorted camera; all values in pixels."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_matrix(cls, K: np.ndarray, width: int, height: int) -> Intrinsics:
        return cls(int(width), int(height), float(K[0, 0]), float(K[1, 1]), float(K[0, 2]), float(K[1, 2]))

    @classmethod
    def from_fov(cls, fov: float, width: int, height: int) -> Intrinsics:
        """`fov` is horizontal, in radians."""
        focal = float(width / 2 / np.tan(fov / 2))
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resized(self, width: int, height: int) -> Intrinsics:
        """The same view on another pixel grid."""
        sx, sy = width / self.width, height / self.height
        return Intrinsics(
            width, height, self.fx * sx, self.fy * sy, (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        )

    def cropped(self, left: int, top: int, width: int, height: int) -> Intrinsics:
        return Intrinsics(width, height, self.fx, self.fy, self.cx - left, self.cy - top)

    def project(self, points_C: np.ndarray) -> np.ndarray:
        """Pixels [..., 2] of points [..., 3] in front of the camera."""
        return points_C[..., :2] / points_C[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)

    def unproject(self, pixels: np.ndarray, depth: np.ndarray | float) -> np.ndarray:
        """Points [..., 3] of pixels [..., 2] at a depth along z."""
        rays = (pixels - np.array([self.cx, self.cy])) / (self.fx, self.fy)
        return np.concatenate([rays, np.ones_like(rays[..., :1])], -1) * np.asarray(depth)[..., None]

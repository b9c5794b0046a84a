"""`Shot`: a capture as the scan works on it. Once the ground is found, poses are in the table's frame T."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.geometry.sampling import sample
from realissim.scanning.captures import Capture
from realissim.scanning.pictures import grown
from realissim.scene.description import Scene
from realissim.scene.shapes import Gaussians
from realissim.splatting.renderer import View
from realissim.splatting.warp_renderer import WarpRenderer

DROP = 0.03  # m under the plane, from which a point is off the table
KNOWN_MARGIN = 0.012  # m by which a robot may be off where its joints say, or where a camera's pose says


@dataclass(eq=False)
class Shot:
    """Replace it to change its pose. Pictures are [H, W]."""

    name: str
    camera: str
    intrinsics: Intrinsics
    X_TC: np.ndarray
    X_CL: np.ndarray  # [L, 7] of the links
    rgb: np.ndarray  # [H, W, 3] float32 0..1, divided by `gain`
    depth: np.ndarray  # m along z; 0 where there is none, and on what is known
    mask: np.ndarray | None  # bool: where the user's segmenter sees an object
    known: np.ndarray  # bool: a robot or an object that has a shape already, or no picture
    known_depth: np.ndarray  # m, of those; 0 where there is no picture
    gain: np.ndarray  # [3] of this camera, relative to the others
    roughness: float = 0.004  # 1/m: the depth's standard deviation over its square
    waviness: float = 0.002  # 1/m: what is left of that in `heights`; stereo sensors err in waves, which stay

    @property
    def has_depth(self) -> bool:
        return bool(self.depth.any())

    @cached_property
    def rays(self) -> np.ndarray:
        """[H, W, 3] per metre of depth."""
        pixels = np.moveaxis(np.indices(self.depth.shape)[::-1], 0, -1)
        return (self.intrinsics.unproject(pixels, 1.0) @ poses.rotation_matrix(self.X_TC[3:]).T).astype(np.float32)

    @cached_property
    def points(self) -> np.ndarray:
        return self.rays * self.depth[..., None] + self.X_TC[:3].astype(np.float32)

    @cached_property
    def noise(self) -> np.ndarray:
        """m of depth. Drivers round it to millimetres."""
        return np.maximum(self.roughness * self.depth**2, 0.0003)

    @cached_property
    def steady(self) -> np.ndarray:
        """Whether a pixel has depth and is not at a jump in it, where sensors mix the two sides."""
        median = cv2.medianBlur(self.depth, 3)
        spread = cv2.dilate(self.depth, None) - cv2.erode(np.where(self.depth > 0, self.depth, 1e3), None)  # type: ignore
        slope = 12 * self.depth / self.intrinsics.fx
        return (self.depth > 0) & (np.abs(self.depth - median) < 4 * self.noise) & (spread < slope + 5 * self.noise)

    @cached_property
    def heights(self) -> np.ndarray:
        """m above the table, with less noise; NaN where not `steady`."""
        plain = np.where(self.steady, self.points[..., 2], 0).astype(np.float32)
        around = cv2.blur(plain, (3, 3)) / (cv2.blur(self.steady * np.float32(1), (3, 3)) + np.float32(1e-6))
        return np.where(self.steady, cv2.medianBlur(np.where(self.steady, plain, around), 3), np.nan)

    @cached_property
    def tolerance(self) -> np.ndarray:
        """m of `heights` within which a pixel may show the table."""
        return np.maximum(4 * self.waviness * self.depth**2 * np.abs(self.rays[..., 2]), 0.003)

    @cached_property
    def on_table(self) -> np.ndarray:
        return np.abs(self.heights) <= self.tolerance

    @cached_property
    def under_table(self) -> np.ndarray:
        return (self.depth > 0) & (self.points[..., 2] < -DROP - 2 * self.tolerance)

    def project(self, points_T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels [N, 2], and depths [N] that are 0 outside the picture."""
        k, points = self.intrinsics, (points_T - self.X_TC[:3]) @ poses.rotation_matrix(self.X_TC[3:])
        depth = points[:, 2].copy()
        points[:, 2] = np.maximum(depth, 1e-3)
        pixels = k.project(points)
        x, y = pixels.T
        return pixels, depth * ((depth > 1e-3) & (x > -0.5) & (x < k.width - 0.5) & (y > -0.5) & (y < k.height - 0.5))

    def shows(self, picture: np.ndarray, points_T: np.ndarray) -> np.ndarray:
        """[N] whether each point falls on a true pixel of a boolean picture."""
        pixels, depth = self.project(points_T)
        return (depth > 0) & (sample(picture.astype(np.uint8), pixels, nearest=True) > 0)


def make_shots(scene: Scene, captures: Sequence[Capture]) -> list[Shot]:
    """In the world's frame, with the robots and the scene's placed objects taken out."""
    placed = [item for item in scene.objects if item.pose is not None]
    skins = [_as_placed(item.gaussians) for item in placed]
    renderer = WarpRenderer([*skins, *(link.gaussians for link in scene.links)])
    X_WO = np.array([item.pose for item in placed]).reshape(-1, 7)
    shots, counts = [], Counter[str]()
    for capture in captures:
        frame, X_WP = capture.frame, np.vstack([X_WO, capture.X_WL])
        renderer.render([View(frame.intrinsics, capture.X_WC, tuple(range(len(X_WP))), X_WP)])
        image = renderer.image(0)
        depth = np.zeros_like(image.depth) if frame.depth is None else frame.depth.copy()
        known, known_depth = _known(depth, np.where(image.alpha > 0.4, image.depth, np.inf), frame.intrinsics)
        if frame.valid is not None:
            known, known_depth = known | (frame.valid == 0), known_depth * (frame.valid > 0)
        depth[known] = 0
        counts[frame.camera] += 1
        name = frame.camera + (f"-{counts[frame.camera]}" if counts[frame.camera] > 1 else "")
        X_CL = poses.compose(poses.invert(capture.X_WC), capture.X_WL)
        rgb, mask = frame.rgb / np.float32(255), None if frame.mask is None else frame.mask > 0
        pictures = rgb, depth, mask, known, known_depth
        shots.append(Shot(name, frame.camera, frame.intrinsics, capture.X_WC, X_CL, *pictures, np.ones(3)))
    return shots


def _as_placed(skin: Gaussians) -> Gaussians:
    """A deformable starts in its shape at rest."""
    return replace(skin, bonds=None)


def _known(measured: np.ndarray, rendered: np.ndarray, k: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
    """What lies in front of the known things stays, and so does what lies well behind their rim."""
    covered = np.isfinite(rendered)
    if not covered.any():
        return covered, np.zeros_like(measured)
    size = 2 * int(np.clip(KNOWN_MARGIN * k.fx / np.median(rendered[covered]), 2, 12)) + 1
    rim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
    nearest = cv2.erode(np.minimum(rendered, 1e3).astype(np.float32), rim)
    farthest = cv2.dilate(np.where(covered, rendered, 0).astype(np.float32), rim)
    in_front = (measured > 0) & (measured < nearest - KNOWN_MARGIN)
    behind = (measured > farthest + KNOWN_MARGIN) & ~grown(covered, 1)
    return (farthest > 0) & ~in_front & ~behind, np.where(farthest > 0, nearest, 0)

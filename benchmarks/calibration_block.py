"""Where each camera of `real-pusht` alone puts the block: a 200 x 200 x 40 mm T on the table, fitted to its colour.

It shares neither the block's model nor any measurement with `calibrate`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.optimize import minimize

from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.observation import Frame

# Bar and stem, about the T's centroid; m.
_BOXES = np.array(
    [
        list(itertools.product(x, np.add(y, 0.0679), (0, 0.04)))
        for x, y in (((-0.1, 0.1), (-0.05, 0)), ((-0.025, 0.025), (-0.2, -0.05)))
    ]
)
_FINE = 4  # samples along each side of a pixel
_UNCOVERED = 0.3  # what the model costs where there is no orange, which the arm may hide
LEAST_VISIBLE = 0.6


class _Mask:
    def __init__(self, frame: Frame, X_WC: np.ndarray, ground: np.ndarray) -> None:
        red, green, blue = np.moveaxis(frame.rgb.astype(np.float32), 2, 0)
        orange = ((red - np.maximum(green, blue) - 55) / 50).clip(0, 1)
        rows, columns = np.nonzero(cv2.erode((orange > 0.5).astype(np.uint8), np.ones((3, 3))))
        self.is_empty = len(rows) < 50
        if not self.is_empty:
            self._corner = np.maximum([columns.min() - 40, rows.min() - 40], 0)
            self._orange = orange[self._corner[1] : rows.max() + 40, self._corner[0] : columns.max() + 40]
        self._lens, self._X_CW, self._ground = frame.intrinsics, poses.invert(X_WC), ground

    def _model(self, place: np.ndarray) -> np.ndarray:
        x, y, yaw = place
        points = _BOXES @ poses.rotation_matrix(poses.quaternion_from_rotvec(np.array([0, 0, yaw]))).T + (x, y, 0)
        points[..., 2] -= (points[..., :2] @ self._ground[:2] + self._ground[3]) / self._ground[2]
        pixels = self._lens.project(poses.transform_points(self._X_CW, points)) - self._corner
        fine = np.zeros(np.multiply(self._orange.shape, _FINE), np.uint8)
        for corners in np.round(16 * ((pixels + 0.5) * _FINE - 0.5)).astype(np.int32):
            cv2.fillConvexPoly(fine, cv2.convexHull(corners), 255, shift=4)
        return cv2.resize(fine, self._orange.shape[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)

    def cost(self, place: np.ndarray) -> float:
        spill = self._orange - self._model(place)
        return float(np.maximum(spill, -_UNCOVERED * spill).sum())

    def visible(self, place: np.ndarray) -> float:
        model = self._model(place)
        return float((model * self._orange).sum() / max(model.sum(), 1))

    def fit(self, place: np.ndarray) -> np.ndarray:
        for size in (0.015, 0.004):
            simplex = place + np.vstack([np.zeros(3), np.diag([size, size, 8 * size])])
            options = {"initial_simplex": simplex, "xatol": 5e-4, "fatol": 1}
            place = minimize(self.cost, place, method="Nelder-Mead", options=options).x
        return place


def disagreements(scene: Scene, moments: Sequence[Sequence[Frame]], near: np.ndarray) -> np.ndarray:
    """[N, cameras] m from each camera's position of the block to their mean, where all see most of it.

    `near` [moments, 2] is where the search starts.
    """
    X_WC, rows = {camera.name: camera.pose for camera in scene.cameras}, []
    for frames, center in zip(moments, near, strict=True):
        masks = [_Mask(frame, X_WC[frame.camera], scene.ground) for frame in frames]
        if any(mask.is_empty for mask in masks):
            continue
        starts = [np.array([*center, yaw]) for yaw in np.radians(range(0, 360, 20))]
        start, found = min(starts, key=lambda place: sum(mask.cost(place) for mask in masks)), []
        for mask in masks[::-1]:
            if mask.visible(place := mask.fit(start)) < LEAST_VISIBLE:
                break
            found.insert(0, place[:2])
        else:
            rows.append(np.linalg.norm(found - np.mean(found, axis=0), axis=1))
    return np.reshape(rows, (-1, len(scene.cameras)))

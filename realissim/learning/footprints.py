"""What the objects of one world cover on the table, as distances on a grid."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from realissim.geometry import poses
from realissim.scene.batches import States
from realissim.scene.description import Scene, SceneObject

CELL = 0.001  # m; a large scene gets larger ones
_MOST_CELLS = 700  # along a side
_SUBCELL_BITS = 4


@dataclass(frozen=True, eq=False)
class Footprint:
    corner: np.ndarray  # [2] m: x and y of the first cell
    cell: float  # m
    grid: np.ndarray  # [y, x] m from the nearest object; zero within one

    @classmethod
    def of(cls, scene: Scene, states: States, margin: float, only: SceneObject | None = None) -> Footprint:
        """From the first row. It is exact up to `margin` from the objects."""
        shapes = [shape for item in ([only] if only else scene.objects) if (shape := _shape(item, states))]
        points = np.concatenate([each[0] for each in shapes])
        border = margin + max(float(each[2].max()) for each in shapes) + 0.01
        corner, size = points.min(0) - border, np.ptp(points, axis=0) + 2 * border
        cell = max(CELL, float(size.max()) / _MOST_CELLS)
        free = np.ones(np.ceil(size[::-1] / cell).astype(int) + 1, np.uint8)
        for positions, faces, radii in shapes:
            spots = np.round((positions - corner) / cell * 2**_SUBCELL_BITS).astype(np.int32)
            for face in faces:
                cv2.fillConvexPoly(free, spots[face], (0,), shift=_SUBCELL_BITS)
            for spot, radius in zip(spots[radii > 0].tolist(), radii[radii > 0], strict=True):
                cv2.circle(free, spot, round(radius / cell * 2**_SUBCELL_BITS), (0,), -1, shift=_SUBCELL_BITS)
        return cls(corner, cell, cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * cell)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """[...] m for points [..., 2]."""
        cells = np.rint((points - self.corner) / self.cell).astype(int).clip(0, np.array(self.grid.shape[::-1]) - 1)
        return self.grid[cells[..., 1], cells[..., 0]]

    def ring(self, distance: float, spacing: float) -> np.ndarray:
        """[K, 2]: points around the objects at that distance, evenly spaced."""
        contours, _ = cv2.findContours((self.grid <= distance).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        rings = []
        for contour in contours:
            line = np.r_[contour[:, 0], contour[:1, 0]] * self.cell + self.corner
            along = np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]
            stops = np.linspace(0, along[-1], max(round(along[-1] / spacing), 1), endpoint=False)
            rings.append(np.c_[np.interp(stops, along, line[:, 0]), np.interp(stops, along, line[:, 1])])
        return np.concatenate(rings)

    def inwards(self, points: np.ndarray) -> np.ndarray:
        """[K] rad: the headings from points [K, 2] to the nearest object."""
        offsets = 4 * self.cell * np.eye(2)[:, None]
        dx, dy = self.distances(points - offsets) - self.distances(points + offsets)
        return np.arctan2(dy, dx)


def _shape(item: SceneObject, states: States) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Points [N, 2], the triangles between them, and their radii [N]; None for an object that is not there."""
    faces = np.zeros((0, 3), int) if item.surface is None else item.surface.faces
    if item.name in states.particles:
        return states.particles[item.name][0, :, :2], faces, item.particles.radii
    X_WO = states.poses[item.name][0] if item.name in states.poses else item.pose if item.kind == "static" else None
    if X_WO is None:
        return None
    if item.surface is None:
        return poses.transform_points(X_WO, item.particles.positions)[:, :2], faces, item.particles.radii
    return poses.transform_points(X_WO, item.surface.vertices)[:, :2], faces, np.zeros(len(item.surface.vertices))

"""How far the table reaches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, HalfspaceIntersection

from realissim.scanning.grid import Grid
from realissim.scanning.pictures import closed, opened
from realissim.scanning.shots import DROP, Shot

REACH = 1.5  # m from the centre
CELL = 0.005  # m
BEYOND = 0.25  # m that the table is taken to go on where no camera shows its edge
SHORTEST_EDGE = 0.06  # m
USUAL_HEIGHT = 0.75  # m, if no floor is seen


@dataclass(frozen=True, eq=False)
class Tabletop:
    outline: np.ndarray  # [N, 2] convex, anticlockwise
    has_edge: bool  # a camera shows where it ends, on one side at least
    height: float  # m above the floor

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """[N] m from the nearest side, positive within the outline."""
        sides = ConvexHull(self.outline).equations
        return -(points[:, :2] @ sides[:, :2].T + sides[:, 2]).max(1)


def find_tabletop(shots: Sequence[Shot], center: np.ndarray) -> Tabletop:
    grid = Grid.around(center[None, :2], REACH, CELL)
    points = grid.points()
    table, void = np.zeros((2, len(points)), int)
    for shot in filter(lambda shot: shot.has_depth, shots):
        table += shot.shows(shot.on_table, points)
        void += shot.shows(_void(shot), points)
    top, void = opened(closed((table > void / 2).reshape(grid.shape), 2), 2), ((void > 0) & (table == 0))
    labels, _ = ndimage.label(top)
    nearness = np.exp(-((points - center) ** 2).sum(1) / 0.3**2)
    own = labels == 1 + np.bincount(labels.ravel(), nearness, 2)[1:].argmax()
    cells = np.argwhere(own if own.sum() > 9 else nearness.reshape(grid.shape) > 0.5)[:, ::-1]
    hull = grid.xy(cv2.approxPolyDP(cv2.convexHull(cells.astype(np.int32)), 2, closed=True)[:, 0])
    seen = grid.xy(cells)
    inner, low, high = seen.mean(0), seen.min(0) - BEYOND, seen.max(0) + BEYOND
    sides = [[-1, 0, low[0]], [0, -1, low[1]], [1, 0, -high[0]], [0, 1, -high[1]]]
    for start, end in zip(hull, np.roll(hull, -1, 0), strict=True):
        if (length := np.linalg.norm(end - start)) < SHORTEST_EDGE:
            continue
        normal = np.array([end[1] - start[1], start[0] - end[0]]) / length
        normal *= np.sign(normal @ (start - inner))
        beyond = void.reshape(grid.shape)[grid.index(np.linspace(start, end, 100) + 0.03 * normal)]
        if beyond.mean() * length > 0.7 * SHORTEST_EDGE:
            sides.append([*normal, -np.percentile(seen @ normal, 99.95) - CELL])
    corners = HalfspaceIntersection(np.array(sides), inner).intersections
    return Tabletop(corners[ConvexHull(corners).vertices], len(sides) > 4, _height(shots))


def _void(shot: Shot) -> np.ndarray:
    """Where a ray goes on through the table's plane: it ends below, or nothing returns though the plane is in range."""
    to_plane = shot.X_TC[2] / np.maximum(-shot.rays[..., 2], 1e-3)
    silent = opened((shot.depth == 0) & ~shot.known, 4) & (to_plane < shot.depth.max() + 0.1)
    return silent | opened(closed(shot.under_table, 1), 1)


def _height(shots: Sequence[Shot]) -> float:
    below = np.concatenate([-shot.points[shot.under_table, 2] for shot in shots])
    return float(np.clip(np.percentile(below, 60), DROP, 10)) if len(below) > 300 else USUAL_HEIGHT

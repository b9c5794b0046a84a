"""`Grid`: the table seen from above."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Grid:
    """Its pictures have x along the columns and y along the rows."""

    origin: np.ndarray  # [2] m, the centre of the first cell
    cell: float  # m
    shape: tuple[int, int]

    @classmethod
    def around(cls, xy: np.ndarray, margin: float, cell: float, most: int = 1000) -> Grid:
        """With larger cells if a side would have more than `most`."""
        size = np.ptp(xy, axis=0) + 2 * margin
        cell = max(cell, float(size.max()) / most)
        columns, rows = (np.ceil(size / cell).astype(int) + 1).tolist()
        return cls(xy.min(0) - margin, cell, (rows, columns))

    def points(self, height: float | np.ndarray = 0.0) -> np.ndarray:
        """[rows x columns, 3] of the cells."""
        rows, columns = np.indices(self.shape).reshape(2, -1)
        return np.c_[self.xy(np.c_[columns, rows]), np.broadcast_to(height, self.shape).ravel()]

    def xy(self, pixels: np.ndarray) -> np.ndarray:
        return self.origin + self.cell * pixels

    def pixels(self, points: np.ndarray) -> np.ndarray:
        return (points[..., :2] - self.origin) / self.cell

    def index(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns of the nearest cells."""
        columns, rows = np.rint(self.pixels(points)).clip(0, np.array(self.shape[::-1]) - 1).astype(int).T
        return rows, columns

    def holds(self, points: np.ndarray) -> np.ndarray:
        pixels = self.pixels(points)
        return ((pixels > -0.5) & (pixels < np.array(self.shape[::-1]) - 0.5)).all(-1)

    def sums(self, points: np.ndarray, values: np.ndarray | float = 1.0) -> np.ndarray:
        inside = self.holds(points)
        cells = np.ravel_multi_index(self.index(points[inside]), self.shape)
        weights = np.broadcast_to(values, len(points))[inside]
        return np.bincount(cells, weights, self.shape[0] * self.shape[1]).reshape(self.shape).astype(np.float32)

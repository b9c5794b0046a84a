"""Ropes, cloths and soft bodies as plain data, and ways to draw them at random."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import trimesh

from realissim.geometry import poses
from realissim.rig.shapes import Shape

ROPE_LINK, CLOTH_CELL, SOFT_CELL = 0.017, 0.015, 0.016  # m, roughly
CLOTH_RADIUS, SOFT_RADIUS = 0.0015, 0.001  # m


@dataclass(frozen=True, eq=False)
class Deformable:
    name: str
    kind: str  # "rope", "cloth" or "soft"
    frame: np.ndarray  # X_WO [7] on the table under its middle
    points: np.ndarray  # [N, 3] m in the world: its nodes at the start, which is also its shape at rest
    cells: np.ndarray  # [M, 2, 3 or 4] nodes of each link, triangle or tetrahedron
    radius: float  # m by which its surface stands off the cells
    texture: np.ndarray  # [H, W, 3] uint8
    uv: np.ndarray | None  # [N, 2] as in OBJ; a rope shows the whole texture on each link
    mass: float  # kg
    friction: float  # against the table
    young: float  # Pa; a rope or cloth only bends with it, and does not stretch

    @property
    def top(self) -> np.ndarray:
        """A point [3] on the upper surface, as a user would pick it."""
        upper = self.points[self.points[:, 2] > self.points[:, 2].max() - 1e-6]
        return upper[np.linalg.norm(upper - upper.mean(0), axis=1).argmin()] + np.array([0, 0, self.radius])

    @property
    def shape(self) -> Shape:
        """A cloth's middle sheet or a soft body's surface, in its `frame`."""
        assert self.uv is not None
        points = poses.transform_points(poses.invert(self.frame), self.points)
        if self.kind == "cloth":
            return Shape(points, self.cells, (), self.texture, self.uv[self.cells])
        sides = self.cells[:, [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]].reshape(-1, 3)
        outer = sides[trimesh.grouping.group_rows(np.sort(sides, axis=1), require_count=1)]
        nodes, faces = np.unique(outer.ravel(), return_inverse=True)
        low, high = points.min(0), points.max(0)
        vertices = points[nodes] + self.radius * (2 * points[nodes] - low - high) / (high - low)
        return Shape(vertices, faces.reshape(-1, 3), (), self.texture, self.uv[outer])


def rope(rng: np.random.Generator, X_WO: np.ndarray, length: float, texture: np.ndarray) -> Deformable:
    """It winds gently along the x axis of `X_WO`, a frame on the table under its middle."""
    count, radius = round(length / ROPE_LINK), round(rng.uniform(0.006, 0.011), 4)
    along = np.linspace(0, 1, count)
    headings = rng.uniform(0.15, 0.4) * np.sin(rng.uniform(4, 9) * along + rng.uniform(0, 2 * np.pi))
    steps = length / count * np.c_[np.cos(headings), np.sin(headings), 0 * along]
    line = np.cumsum([np.zeros(3), *steps], axis=0)
    points = poses.transform_points(X_WO, line - line.mean(0) + (0, 0, radius))
    cells, mass = np.arange(count)[:, None] + (0, 1), round(rng.uniform(600, 900) * np.pi * radius**2 * length, 3)
    friction, young = round(rng.uniform(0.45, 0.7), 2), _spread(rng, 1e4, 1e5)
    return Deformable("rope", "rope", X_WO, points, cells, radius, texture, None, mass, friction, young)


def cloth(rng: np.random.Generator, X_WO: np.ndarray, size: np.ndarray, texture: np.ndarray) -> Deformable:
    """A flat rectangle, centred on `X_WO`, a frame on the table."""
    uv, index = _grid(size, CLOTH_CELL)
    a, b, c, d = (corner.ravel() for corner in (index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]))
    flipped = np.sum(np.divmod(a, index.shape[1]), axis=0)[:, None] % 2  # so that neither diagonal folds first
    cells = np.where(flipped, np.stack([a, b, c, a, c, d], 1), np.stack([a, b, d, b, c, d], 1)).reshape(-1, 3)
    points = poses.transform_points(X_WO, np.c_[(uv - 0.5) * size, np.full(len(uv), CLOTH_RADIUS)])
    mass, friction = round(rng.uniform(0.5, 0.8) * float(size.prod()), 4), round(rng.uniform(0.65, 0.8), 2)
    return Deformable(
        "cloth", "cloth", X_WO, points, cells, CLOTH_RADIUS, texture, uv, mass, friction, _spread(rng, 2e2, 1e3)
    )


def soft(rng: np.random.Generator, X_WO: np.ndarray, size: np.ndarray, texture: np.ndarray) -> Deformable:
    """A block with corners that are more or less round, standing on `X_WO`, a frame on the table."""
    unit, index = _grid(size, SOFT_CELL)
    strides = np.array(index.strides) // index.itemsize
    paths = np.array([np.cumsum([0, *order]) for order in permutations(strides)])  # six tetrahedra fill a cube
    cells = (index[:-1, :-1, :-1].reshape(-1, 1, 1) + paths).reshape(-1, 4)
    inverted = np.linalg.det(unit[cells[:, 1:]] - unit[cells[:, :1]]) < 0
    cells[inverted] = cells[inverted][:, [1, 0, 2, 3]]
    plan = 2 * unit[:, :2] - 1
    plan *= np.sqrt(1 - rng.uniform(0, 0.3) * plan[:, ::-1] ** 2)
    points = poses.transform_points(X_WO, np.c_[plan / 2, unit[:, 2]] * size + (0, 0, SOFT_RADIUS))
    uv = 0.02 + 0.64 * unit[:, :2] + 0.32 * unit[:, 2:]  # projected aslant, so that the sides are printed too
    mass, friction = round(rng.uniform(350, 500) * float(size.prod()), 3), round(rng.uniform(0.35, 0.5), 2)
    return Deformable(
        "sponge", "soft", X_WO, points, cells, SOFT_RADIUS, texture, uv, mass, friction, _spread(rng, 5e3, 2e4)
    )


def _grid(size: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes [N, D] in the unit square or cube, and their indices arranged as the grid."""
    counts = np.round(size / cell).astype(int) + 1
    return np.indices(counts.tolist()).reshape(len(counts), -1).T / (counts - 1), np.arange(counts.prod()).reshape(
        counts
    )


def _spread(rng: np.random.Generator, low: float, high: float) -> float:
    return float(round(low * (high / low) ** rng.uniform(), -2))

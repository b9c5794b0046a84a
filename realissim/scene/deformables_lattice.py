"""Fills a solid with cells of eight particles: a grid along its own sides, whose outer nodes move onto its surface."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, cKDTree
from scipy.spatial.transform import Rotation

from realissim.scene.mesh import Samples
from realissim.scene.solid import Solid

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T  # of a cell, in the order of its particles
LEAST_FILLING = 0.25  # of a cell that is kept
SKIN = 0.03  # spacings: the radius of the particles, which touch the surface from within
SAMPLES = 20_000

_SIDES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])  # outwards


@dataclass(frozen=True, eq=False)
class Lattice:
    positions: np.ndarray  # [P, 3] m
    cells: np.ndarray  # [E, 8]
    faces: np.ndarray  # [F, 3] of the boundary, wound outwards
    radius: float  # m


def fitted_lattice(solid: Solid, most: int) -> Lattice:
    """With `most` particles at most."""
    samples = solid.shell.mesh.sample(SAMPLES)
    axes = tightest_axes(solid.shell.surface.vertices)
    local = solid.shell.surface.vertices @ axes
    low, extent = local.min(0), np.ptp(local, axis=0)
    spacing = max(np.cbrt(solid.mass_shape.volume / most), extent.max() / 40)
    probes = (np.indices((3, 3, 3)).reshape(3, -1).T + 0.5) / 3
    while True:
        shape = np.maximum(np.rint(extent / spacing), 1).astype(int)
        grid = np.moveaxis(np.indices(tuple(shape)), 0, -1)
        points = (low + (grid.reshape(-1, 1, 3) + probes) * extent / shape) @ axes.T
        filling = solid.contains(points.reshape(-1, 3)).reshape(*shape, -1).mean(-1)
        pieces = ndimage.label(filling >= min(LEAST_FILLING, filling.max()))[0]
        kept = grid[pieces == np.bincount(pieces[pieces > 0]).argmax()]
        nodes, cells = np.unique((kept[:, None] + CORNERS).reshape(-1, 3), axis=0, return_inverse=True)
        if len(nodes) <= most:
            break
        spacing *= 1.04
    cells = cells.reshape(-1, 8)
    sides = cells[:, _SIDES].reshape(-1, 4)
    _, first, counts = np.unique(np.sort(sides, 1), axis=0, return_index=True, return_counts=True)
    sides = sides[first[counts == 1]]
    radius = SKIN * float(np.min(extent / shape))
    positions = _fitted((low + nodes * extent / shape) @ axes.T, cells, sides, samples, radius)
    return Lattice(positions, cells.astype(np.int32), sides[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3), radius)


def tightest_axes(points: np.ndarray) -> np.ndarray:
    """[3, 3], as columns: the axes of a small box around the points."""
    hull = points[ConvexHull(points, qhull_options="QJ").vertices]
    hull = hull[:: len(hull) // 500 + 1]
    turns = np.concatenate([np.zeros((1, 3)), *(np.outer(np.arange(-8, 9) / 8, axis) for axis in np.eye(3))])
    axes = np.stack([np.eye(3), np.linalg.eigh(np.cov(points.T))[1]])
    axes[1, :, 2] *= np.linalg.det(axes[1])
    margin = 0.01 * np.ptp(hull, axis=0).max()  # so that a flat sheet has a volume too
    for angle in np.repeat([np.pi / 4, 0.1, 0.015], 4):
        tried = axes[:, None] @ Rotation.from_rotvec(angle * turns).as_matrix()
        volumes = (np.ptp(hull @ tried, axis=2) + margin).prod(-1)
        axes = tried[[0, 1], volumes.argmin(1)]
    return axes[volumes.min(1).argmin()]


def cell_volumes(corners: np.ndarray) -> np.ndarray:
    """Of cells [..., 8, 3], whose sides may be warped."""
    a, b, c, d = np.moveaxis((corners - corners.mean(-2, keepdims=True))[..., _SIDES, :], -2, 0)
    return ((a + b + c + d) * np.cross(c - a, d - b)).sum((-1, -2)) / 24


def _fitted(grid: np.ndarray, cells: np.ndarray, sides: np.ndarray, samples: Samples, radius: float) -> np.ndarray:
    """Alternates between taking the outer nodes to the surface, and letting every cell regain its shape."""
    outer, tree, positions = np.unique(sides), cKDTree(samples.points), grid.copy()
    offsets = grid[cells] - grid[cells].mean(1, keepdims=True)
    facing = np.zeros_like(grid)
    np.add.at(facing, cells, offsets)
    facing = facing[outer] / (np.linalg.norm(facing[outer], axis=1, keepdims=True) + 1e-12)
    for number in range(8):
        if number:
            goals = np.zeros_like(grid)
            np.add.at(goals, cells, positions[cells].mean(1, keepdims=True) + offsets)
            positions = (positions + goals / np.bincount(cells.ravel())[:, None]) / 2
        # Looking from a little outside keeps a node on its own side of a thin part, and in a corner.
        nearest = tree.query(positions[outer] + 8 * radius * facing)[1]
        normals = samples.normals[tree.query(samples.points[nearest], k=6)[1]].mean(1)
        positions[outer] = samples.points[nearest] - radius * normals
    return positions

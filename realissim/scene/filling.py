"""Fills a solid with particles.

The outer ones touch the surface from within, and sit in its corners and along its edges, so that a body rests and
tips where the real one does. A plain grid would leave up to a spacing of air.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree
from trimesh.triangles import closest_point

from realissim.scene.mesh import Mesh, Samples
from realissim.scene.shapes import Particles
from realissim.scene.solid import SHEET_THICKNESS, Solid

SURFACE_CELLS = 400  # the surface's area in squared spacings, for an object small enough
MAX_SPACING = 0.02  # m, so that a large fixture still stops a small object...
MAX_CELLS = 4000  # ...unless its area or its volume would take more cells than this
CLOSEST = 0.85  # spacings between the centres of two particles, at least

_SAMPLES_PER_CELL = 40
_SEEDS_PER_CELL = 10
_CANDIDATES = 6
_PUSHES = 6
_SLACK = 0.01  # of a radius


def fill(solid: Solid) -> Particles:
    mesh = solid.shell.mesh
    spacing = max(
        min(np.sqrt(mesh.area / SURFACE_CELLS), MAX_SPACING),
        np.sqrt(mesh.area / MAX_CELLS),
        np.cbrt(solid.mass_shape.volume / MAX_CELLS),
    )
    cells = mesh.area / spacing**2
    seeds = mesh.sample(round(cells * _SEEDS_PER_CELL))
    if solid.is_sheet:
        centres, radii = seeds.points, np.full(len(seeds.points), min(SHEET_THICKNESS, spacing) / 2)
    else:
        wall = _Wall(mesh, round(cells * _SAMPLES_PER_CELL))
        snug, failed = _snug_spheres(seeds, wall, spacing / 2)
        thin, thin_radii = _shrunk_spheres(seeds.points[failed], seeds.normals[failed], wall, spacing / 2)
        inner = _inner_spheres(solid, wall.tree, spacing)
        centres = np.concatenate([snug, thin, inner])
        radii = np.r_[np.full(len(snug), spacing / 2), thin_radii, np.full(len(inner), spacing / 2)]
    kept = _spread(centres, CLOSEST * spacing)
    return Particles(centres[kept], radii[kept])


class _Wall:
    """Finds the nearest point of a mesh: samples name the triangles nearby, and those are measured exactly."""

    def __init__(self, mesh: Mesh, sample_count: int) -> None:
        samples = mesh.sample(sample_count)
        self.tree, self._faces, self._mesh = cKDTree(samples.points, balanced_tree=False), samples.faces, mesh

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each point, the vector to the surface and the outward normal there."""
        faces = self._faces[self.tree.query(points, k=_CANDIDATES)[1]]
        # trimesh's tolerances are absolute, and too coarse for small triangles in metres.
        triangles = 1000 * (self._mesh.triangles[faces] - points[:, None, None]).reshape(-1, 3, 3)
        vectors = closest_point(triangles, np.zeros((len(triangles), 3))).reshape(-1, _CANDIDATES, 3) / 1000
        best = np.arange(len(points)), np.nan_to_num((vectors**2).sum(2), nan=np.inf).argmin(1)
        return vectors[best], self._mesh.normals[faces[best]]


def _snug_spheres(seeds: Samples, wall: _Wall, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Full-size spheres under the seeds, pushed clear of every wall, corners first; and the seeds with no room."""
    centres = seeds.points - radius * seeds.normals
    touched = seeds.normals[:, :, None] * seeds.normals[:, None, :]
    moving = np.arange(len(centres))
    for _ in range(_PUSHES):
        vectors, normals = wall.nearest(centres[moving])
        depth = (vectors * normals).sum(1)
        crossing = (np.linalg.norm(vectors, axis=1) < radius * (1 - _SLACK)) | (depth < radius / 2)
        moving, normals, depth = moving[crossing], normals[crossing], depth[crossing]
        if not len(moving):
            break
        centres[moving] -= (radius - depth)[:, None] * normals
        touched[moving] += normals[:, :, None] * normals[:, None, :]
    settled = np.delete(np.arange(len(centres)), moving)
    walls = (np.linalg.eigvalsh(touched[settled]) > 0.2).sum(1)
    return centres[settled[np.argsort(-walls, kind="stable")]], moving


def _shrunk_spheres(
    points: np.ndarray, normals: np.ndarray, wall: _Wall, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The largest spheres that touch the surface at `points` and stay within it, largest first."""
    radii, shrinking = np.full(len(points), radius), np.arange(len(points))
    for _ in range(2 * _PUSHES):
        if not len(shrinking):
            break
        inward = -radii[shrinking, None] * normals[shrinking]
        vectors, _ = wall.nearest(points[shrinking] + inward)
        crossing = np.linalg.norm(vectors, axis=1) < radii[shrinking] * (1 - _SLACK)
        shrinking, chords = shrinking[crossing], (inward + vectors)[crossing]
        # The sphere that touches at the seed and passes through the point that was inside the last one.
        radii[shrinking] = (chords**2).sum(1) / (-2 * (chords * normals[shrinking]).sum(1))
    order = np.argsort(-radii, kind="stable")
    return (points - radii[:, None] * normals)[order], radii[order]


def _inner_spheres(solid: Solid, tree: cKDTree, spacing: float) -> np.ndarray:
    # Finer than the spacing, so that some fit between the outer spheres.
    step = max(CLOSEST * spacing * 0.501, np.cbrt(np.prod(tree.maxes - tree.mins) / 1e6))
    axes = [np.arange(low + step / 2, high, step) for low, high in zip(tree.mins, tree.maxes, strict=True)]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 3)
    grid = grid[solid.contains(grid)]
    return grid[np.isinf(tree.query(grid, distance_upper_bound=spacing)[0])]


def _spread(points: np.ndarray, distance: float) -> list[int]:
    """Takes each point in turn unless one already taken is within `distance`."""
    tree, free, taken = cKDTree(points), np.ones(len(points), bool), []
    for index in range(len(points)):
        if free[index]:
            taken.append(index)
            free[tree.query_ball_point(points[index], distance)] = False
    return taken

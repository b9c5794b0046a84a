"""Fills a solid with particles.

The outer ones touch the surface from within, and sit in its corners and along its edges, so that a body rests and
tips where the real one does. A plain grid would leave up to a spacing of air.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from realissim.scene.mesh import Samples
from realissim.scene.shapes import Particles
from realissim.scene.solid import SHEET_THICKNESS, Solid

SURFACE_CELLS = 400  # the surface's area in squared spacings, for an object small enough
MAX_SPACING = 0.02  # m, so that a large fixture still stops a small object...
MAX_CELLS = 4000  # ...unless its area or its volume would take more cells than this
CLOSEST = 0.85  # spacings between the centres of two particles, at least

_SAMPLES_PER_CELL = 60
_SAMPLES_PER_SEED = 5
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
    seeds = mesh.sample(round(cells * _SAMPLES_PER_CELL / _SAMPLES_PER_SEED))
    if solid.is_sheet:
        centres, radii = seeds.points, np.full(len(seeds.points), min(SHEET_THICKNESS, spacing) / 2)
    else:
        wall = mesh.sample(round(cells * _SAMPLES_PER_CELL))
        tree = cKDTree(wall.points, balanced_tree=False)
        snug, failed = _snug_spheres(seeds, wall, tree, spacing / 2)
        thin, thin_radii = _shrunk_spheres(seeds.points[failed], seeds.normals[failed], tree, spacing / 2)
        inner = _inner_spheres(solid, tree, spacing)
        centres = np.concatenate([snug, thin, inner])
        radii = np.r_[np.full(len(snug), spacing / 2), thin_radii, np.full(len(inner), spacing / 2)]
    kept = _spread(centres, CLOSEST * spacing)
    return Particles(centres[kept], radii[kept])


def _snug_spheres(seeds: Samples, wall: Samples, tree: cKDTree, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Full-size spheres under the seeds, pushed clear of every wall, corners first; and the seeds with no room."""
    centres = seeds.points - radius * seeds.normals
    touched = seeds.normals[:, :, None] * seeds.normals[:, None, :]
    moving = np.arange(len(centres))
    for _ in range(_PUSHES):
        distance, nearest = tree.query(centres[moving])
        normals = wall.normals[nearest]
        depth = ((wall.points[nearest] - centres[moving]) * normals).sum(1)
        crossing = (distance < radius * (1 - _SLACK)) | (depth < 0)
        moving, normals, depth = moving[crossing], normals[crossing], depth[crossing]
        centres[moving] -= (radius - depth)[:, None] * normals
        touched[moving] += normals[:, :, None] * normals[:, None, :]
    settled = np.delete(np.arange(len(centres)), moving)
    walls = (np.linalg.eigvalsh(touched[settled]) > 0.2).sum(1)
    return centres[settled[np.argsort(-walls, kind="stable")]], moving


def _shrunk_spheres(
    points: np.ndarray, normals: np.ndarray, tree: cKDTree, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The largest spheres that touch the surface at `points` and stay within it, largest first."""
    radii = np.full(len(points), radius)
    for _ in range(2 * _PUSHES):
        distance, nearest = tree.query(points - radii[:, None] * normals)
        crossing = distance < radii * (1 - _SLACK)
        chord = points[crossing] - tree.data[nearest[crossing]]
        radii[crossing] = (chord**2).sum(1) / (2 * (chord * normals[crossing]).sum(1))
    # Samples are too sparse to bound a sphere in a very thin wall, but the far side's plane does.
    for _ in range(_PUSHES):
        _, nearest = tree.query(points - radii[:, None] * normals, k=8)
        depth = ((points[:, None] - tree.data[nearest]) * normals[:, None]).sum(2)
        far_side = np.where(depth > 0.2 * radii[:, None], depth, 0).max(1)
        radii = np.where(far_side > 0, np.minimum(radii, far_side / 2), radii)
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

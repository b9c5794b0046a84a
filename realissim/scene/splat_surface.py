"""The closed surface of an object that is given as Gaussians alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import ConvexHull, cKDTree

from realissim.geometry.isosurface import zero_surface
from realissim.scene.mesh import Mesh
from realissim.scene.shapes import Gaussians, Surface
from realissim.scene.splat_dust import Dust, Grid, dust_of

SEALED = 4  # voxels: holes of up to this radius are closed

_HOLLOW = 0.7  # an object is open on a side if, without a lid there, it has less than this share of its volume
_RESTING_SIDES = 6
_NEIGHBOURS = 24  # grains that place and colour a vertex
_FARTHEST = 3.0  # voxels from a vertex to its grains; beyond, it spans a hole
_THINNEST = 0.3  # voxels from the middle of a wall to its surface
_CROSS = ndimage.generate_binary_structure(3, 1)


@dataclass(frozen=True, eq=False)
class SplatSurface:
    surface: Surface
    colors: np.ndarray  # [V, 3]
    unseen: np.ndarray  # [V] bool: it closes a hole
    up: np.ndarray | None  # away from the side that was open, if one was


def closed_surface(gaussians: Gaussians, up: np.ndarray | None, *, is_sheet: bool = False) -> SplatSurface:
    """No camera sees the side that an object stands on, so that side gets a flat lid if it is open.

    Without `up` it may be any side. A sheet gets none.
    """
    dust, step = dust_of(gaussians)
    grid = Grid.around(dust.points, step, SEALED + 4)
    walls = grid.walls(dust)
    roomy = ~_grown(walls, SEALED)
    inside, floor = _enclosed(walls, roomy), None
    volume = inside.sum() / _HOLLOW
    for side in [] if is_sheet else _resting_sides(dust) if up is None else [up]:
        height = float(np.quantile(dust.points @ side, 0.002))
        above = grid.heights(side) - height
        lidded = _enclosed(walls | (above < 0), roomy & (above > SEALED * step))
        # The lid reaches only as far as the object stands over it.
        lidded = _opened(lidded & (above > -step), walls)
        if lidded.sum() > volume:
            inside, floor, volume = lidded, (side, height), lidded.sum()
    field = ndimage.gaussian_filter(np.where(inside, np.float32(-1), np.float32(1)), 0.6)
    vertices, faces = zero_surface(field)
    vertices, colors, unseen = _fitted(vertices, faces, inside, dust, grid)
    if floor is not None:
        side, height = floor
        vertices -= np.minimum(vertices @ side - height, 0)[:, None] * side
    return SplatSurface(Surface(vertices, faces), colors, unseen, None if floor is None else floor[0])


def _grown(voxels: np.ndarray, count: int, within: np.ndarray | None = None) -> np.ndarray:
    return ndimage.binary_dilation(voxels, _CROSS, count, within)


def _enclosed(walls: np.ndarray, roomy: np.ndarray) -> np.ndarray:
    """What a ball cannot reach from outside, less the corners between that ball and the walls."""
    regions, count = ndimage.label(roomy)
    is_outside = np.zeros(count + 1, bool)
    for axis in range(3):
        is_outside[regions.take([0, -1], axis)] = True
    return ~_grown(is_outside[regions] & roomy, 2 * SEALED, ~walls)


def _opened(inside: np.ndarray, walls: np.ndarray) -> np.ndarray:
    return ndimage.binary_opening(inside, _CROSS, 2) | walls


def _resting_sides(dust: Dust) -> list[np.ndarray]:
    """Which way is up when the object lies on each of the largest sides of its convex hull."""
    points = dust.points[:: len(dust.points) // 5000]
    hull = ConvexHull(points, qhull_options="QJ")
    areas, normals, sides = Mesh.plain(points[hull.simplices]).areas, hull.equations[:, :3], []
    alike = normals @ normals.T > np.cos(np.radians(10))
    while len(sides) < _RESTING_SIDES and areas.any():
        members = alike[(alike @ areas).argmax()]
        side = -(areas * members) @ normals
        sides.append(side / np.linalg.norm(side))
        areas = areas * (normals @ sides[-1] > -np.cos(np.radians(30)))
    return sides


def _fitted(
    vertices: np.ndarray, faces: np.ndarray, inside: np.ndarray, dust: Dust, grid: Grid
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Moves vertices [V, 3], in voxels, onto the outermost dust. Returns them in metres, their colours and `unseen`."""
    points = (dust.points - grid.origin) / grid.step
    distances, nearest = cKDTree(points, balanced_tree=False).query(vertices, _NEIGHBOURS)
    unseen = distances[:, 0] > _FARTHEST
    shifts = np.where(unseen[:, None], 0, points[nearest].mean(1) - vertices)
    edges = sparse.coo_matrix((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel()))).tocsr()
    around = sparse.diags(1 / np.asarray(edges.sum(1)).ravel()) @ edges
    # The two sides of a wall as thin as one Gaussian must not meet.
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces, Mesh.plain(vertices[faces]).area_vectors[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    probes = vertices - np.arange(0.125, 2 * _FARTHEST + 1, 0.25)[:, None, None] * normals
    within = ndimage.map_coordinates(inside.astype(np.float32), probes.T, order=1).T > 0.5
    within[:2] = True
    room = np.maximum(0.25 * np.cumprod(within, 0).sum(0) / 2 - _THINNEST, 0)
    shifts += np.maximum(-(shifts * normals).sum(1) - room, 0)[:, None] * normals
    vertices = vertices + 0.5 * shifts + 0.5 * (around @ shifts)
    for share in (0.5, -0.53) * 3:  # Taubin's smoothing, which does not shrink
        vertices += share * (around @ vertices - vertices)
    return grid.origin + grid.step * vertices, dust.colors[nearest].mean(1), unseen

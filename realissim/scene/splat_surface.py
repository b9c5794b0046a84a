"""The closed surface of an object that is given as Gaussians alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import ConvexHull, cKDTree

from realissim.geometry.isosurface import zero_surface
from realissim.scene.mesh import Mesh
from realissim.scene.shapes import Gaussians, Surface
from realissim.scene.skin import skin
from realissim.scene.splat_dust import Dust, Grid, dust_of
from realissim.scene.winding import Shell

SEALED = 4  # voxels: holes of up to this radius are closed
MOST_KEPT = 4000  # Gaussians; more are merged, since tracking draws them several times a tick

_HOLLOW = 0.7  # an object is open on a side if, without a lid there, it has less than this share of its volume
_RESTING_SIDES = 6
_NEIGHBOURS = 24  # grains that place and colour a vertex
_FARTHEST = 3.0  # voxels from a vertex to its grains; beyond, it spans a hole
_THINNEST = 0.3  # voxels from the middle of a wall to its surface
_CALMING = 4  # rounds of smoothing the normals
_UNFOLDINGS = 12
_FLAT = 0.92  # the median cosine of a flat side's normals; a lying cylinder has 0.87
_SPURS = 2.5  # voxels
_CROSS = ndimage.generate_binary_structure(3, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class _RoughMesh(Mesh):
    """Its normals leave out the roughness of a trained splat, which would cut a skin's patches into splinters."""

    vertex_normals: np.ndarray  # [F, 3 corners, 3]

    @cached_property
    def normals(self) -> np.ndarray:
        return _unit(self.vertex_normals.sum(1))


@dataclass(frozen=True, eq=False)
class SplatSurface:
    shell: Shell
    gaussians: Gaussians  # without floaters; if they were many, merged into one for each patch of the surface
    up: np.ndarray | None  # away from the side that was open, if one was


def surface_of(gaussians: Gaussians, up: np.ndarray | None, *, is_sheet: bool = False) -> SplatSurface:
    """No camera sees the side that an object stands on, so that side gets a flat lid if it is open.

    Without `up` it may be any side. A sheet gets none.
    """
    dust, step = dust_of(gaussians)
    grid = Grid.around(dust.points, step, SEALED + 4)
    walls = grid.walls(dust)
    roomy = ~_grown(walls, SEALED)
    inside, floor = _enclosed(walls, roomy), None
    volume = inside.sum() / _HOLLOW
    sides = [] if is_sheet else _resting_sides(dust)
    for side in sides if up is None or is_sheet else [up]:
        height = float(np.quantile(dust.points @ side, 0.002))
        above = grid.heights(side) - height
        lidded = _enclosed(walls | (above < 0), roomy & (above > SEALED * step))
        # The opening trims the lid to where the object stands over it.
        lidded = ndimage.binary_opening(lidded & (above > -step), _CROSS, 2) | walls
        if lidded.sum() > volume:
            inside, floor, volume = lidded, (side, height), lidded.sum()
    field = ndimage.gaussian_filter(np.where(inside, np.float32(-1), np.float32(1)), 0.6)
    vertices, faces = zero_surface(field)
    edges = sparse.coo_matrix((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel()))).tocsr()
    around = sparse.diags(1 / np.asarray(edges.sum(1)).ravel()) @ edges  # takes the mean of a vertex's neighbours
    vertices, sources, unseen = _fitted(vertices, _normals(vertices, faces, around), around, inside, dust, grid)
    if floor is not None:
        side, height = floor
        vertices -= np.minimum(vertices @ side - height, 0)[:, None] * side
    normals = _normals(vertices, faces, around, _CALMING)
    for side in sides:
        vertices = _planed(vertices, normals, side, _SPURS * step)
    vertices = _unfolded(vertices, faces, normals, around)
    surface = Surface(vertices, faces)
    plain = replace(Mesh.plain(vertices[faces]), colors=gaussians.colors[sources].mean(1)[faces])
    shell = Shell(_RoughMesh(**vars(plain), vertex_normals=normals[faces]), surface, np.empty((0, 3, 3)), 1)
    merged = skin(shell, inset=0)  # the surface is in the middle of the outer Gaussians, so already within the outline
    tree, own = cKDTree(vertices), np.unique(dust.sources)
    shown = replace(merged, lit=True, unseen=unseen[tree.query(merged.means)[1]])
    if len(own) <= MOST_KEPT:
        guessed = normals[tree.query(gaussians.means)[1]]
        known = np.where(gaussians.normals.any(1, keepdims=True), gaussians.normals, guessed)
        shown = _with_lids(replace(gaussians, normals=known.astype(np.float32)), own, shown)
    return SplatSurface(shell, shown, None if floor is None else floor[0])


def _with_lids(gaussians: Gaussians, chosen: np.ndarray, merged: Gaussians) -> Gaussians:
    """The chosen Gaussians, and those of `merged` that close holes."""
    names = ("means", "orientations", "scales", "opacities", "colors", "normals")
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(gaussians, name)[chosen], getattr(merged, name)[merged.unseen]]) for name in names
    }
    return replace(gaussians, **arrays, unseen=np.arange(len(arrays["means"])) >= len(chosen))


def _grown(voxels: np.ndarray, count: int, within: np.ndarray | None = None) -> np.ndarray:
    return ndimage.binary_dilation(voxels, _CROSS, count, within)


def _enclosed(walls: np.ndarray, roomy: np.ndarray) -> np.ndarray:
    """What a ball cannot reach from outside, less the corners between that ball and the walls."""
    regions, count = ndimage.label(roomy)
    is_outside = np.zeros(count + 1, bool)
    for axis in range(3):
        is_outside[regions.take([0, -1], axis)] = True
    return ~_grown(is_outside[regions] & roomy, 2 * SEALED, ~walls)


def _resting_sides(dust: Dust) -> list[np.ndarray]:
    """Which way is up when the object lies on each of the largest sides of its convex hull."""
    points = dust.points[:: len(dust.points) // 5000]
    hull = ConvexHull(points, qhull_options="QJ")
    areas, normals = Mesh.plain(points[hull.simplices]).areas, hull.equations[:, :3]
    sides: list[np.ndarray] = []
    alike = normals @ normals.T > np.cos(np.radians(10))
    while len(sides) < _RESTING_SIDES and areas.any():
        members = alike[(alike @ areas).argmax()]
        side = -(areas * members) @ normals
        sides.append(side / np.linalg.norm(side))
        areas = areas * (normals @ sides[-1] > -np.cos(np.radians(30)))
    return sides


def _normals(vertices: np.ndarray, faces: np.ndarray, around: sparse.spmatrix, smoothings: int = 0) -> np.ndarray:
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces, Mesh.plain(vertices[faces]).area_vectors[:, None])
    for _ in range(smoothings):
        normals = around @ normals
    return _unit(normals)


def _planed(vertices: np.ndarray, normals: np.ndarray, up: np.ndarray, most: float) -> np.ndarray:
    """Cuts spurs of up to `most` metres off a side that is flat but for them, or it would rest on those, askew."""
    facing = -normals @ up
    points = vertices[facing > 0.8]
    if len(points) < 30 or np.median(facing[facing > 0.5]) < _FLAT:
        return vertices
    for _ in range(3):
        heights = points @ up
        near = points[np.abs(heights - np.quantile(heights, 0.5, method="lower")) < most / 2]
        axis = np.linalg.eigh((near - near.mean(0)).T @ (near - near.mean(0)))[1][:, 0]
        up = axis if axis @ up > 0 else -axis
    depths = np.maximum(np.quantile(near @ up, 0.3) - vertices @ up, 0)
    return vertices + depths[:, None] * up if depths.max() < most else vertices


def _unfolded(vertices: np.ndarray, faces: np.ndarray, normals: np.ndarray, around: sparse.spmatrix) -> np.ndarray:
    """Relaxes the corners of triangles that have flipped over."""
    outwards = normals[faces].sum(1)
    for _ in range(_UNFOLDINGS):
        corners = faces[(Mesh.plain(vertices[faces]).area_vectors * outwards).sum(1) <= 0]
        if not len(corners):
            break
        vertices[corners] = (around @ vertices)[corners]
    return vertices


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30)


def _fitted(
    vertices: np.ndarray, normals: np.ndarray, around: sparse.spmatrix, inside: np.ndarray, dust: Dust, grid: Grid
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Moves vertices [V, 3], in voxels, onto the outermost dust.

    Returns them in metres, the Gaussians [V, n] that each lies on, and whether it spans a hole instead.
    """
    points = (dust.points - grid.origin) / grid.step
    distances, nearest = cKDTree(points, balanced_tree=False).query(vertices, _NEIGHBOURS)
    unseen = distances[:, 0] > _FARTHEST
    shifts = np.where(unseen[:, None], 0, points[nearest].mean(1) - vertices)
    # The two sides of a wall as thin as one Gaussian must not meet.
    probes = vertices - np.arange(0.125, 2 * _FARTHEST + 1, 0.25)[:, None, None] * normals
    within = ndimage.map_coordinates(inside.astype(np.float32), probes.T, order=1).T > 0.5
    within[:2] = True
    room = np.maximum(0.25 * np.cumprod(within, 0).sum(0) / 2 - _THINNEST, 0)
    along = (shifts * normals).sum(1, keepdims=True)
    # A short slide sharpens an edge, and a long one would drag a lid over its rim.
    slides = shifts - along * normals
    slides *= np.clip(2 - np.linalg.norm(slides, axis=1, keepdims=True), 0, 1)
    shifts = slides + np.maximum(along, -room[:, None]) * normals
    vertices = vertices + 0.5 * shifts + 0.5 * (around @ shifts)
    for share in (0.5, -0.53) * 3:  # Taubin's smoothing, which does not shrink
        vertices += share * (around @ vertices - vertices)
    return grid.origin + grid.step * vertices, dust.sources[nearest], unseen

"""An object's solid: what stands under its seen surface, less what any view shows to be empty."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, cKDTree

from realissim.geometry.isosurface import zero_surface
from realissim.scanning.outlines import Outline
from realissim.scanning.pictures import grown, opened, signed_distance
from realissim.scene.shapes import Surface

MOST_VOXELS = 350_000
TRUNCATION = 3  # voxels
FLOOR = 0.003  # m given to the unseen bottom of a cup
FACE_COUNTS = (40, 100, 250, 600, 1500)
MESH_ERROR = 0.13  # voxels, on average
SPUR_HEIGHT, SPUR_SHARE = 0.014, 0.05  # m, and of the footprint; a larger foot is taken to be real
GAP = 0.0002  # m between objects that touch


@dataclass(frozen=True, eq=False)
class Volume:
    """A signed distance in metres, right near its zero and negative inside."""

    origin: np.ndarray
    voxel: float
    values: np.ndarray  # [X, Y, Z]
    base: float  # m, the height of what it stands on
    seen: cKDTree  # x and y of the seen surface

    def points(self) -> np.ndarray:
        return (self.origin + self.voxel * np.indices(self.values.shape).reshape(3, -1).T).astype(np.float32)

    def at(self, points: np.ndarray) -> np.ndarray:
        far = TRUNCATION * self.voxel
        return ndimage.map_coordinates(self.values, ((points - self.origin) / self.voxel).T, order=1, cval=far)


def carve(outlines: Sequence[Outline], supports: np.ndarray, pitch: float, base: float) -> Volume:
    """`supports` [K, 4] are planes behind which it lies, and `pitch` is the size of a pixel on it."""
    points = np.vstack([outline.points for outline in outlines])
    normals = np.vstack([outline.normals for outline in outlines])
    low, high = np.append(points[:, :2].min(0), base), np.maximum(points.max(0), (-np.inf, -np.inf, base + pitch))
    voxel = max(0.7 * pitch, float(np.cbrt(np.prod(high - low + 6 * pitch) / MOST_VOXELS)))
    shape, far = tuple(np.ceil((high - low) / voxel).astype(int) + 7), TRUNCATION * voxel
    volume = Volume(low - 2.5 * voxel, voxel, np.zeros(shape, np.float32), base, cKDTree(points[:, :2]))
    grid, tree = volume.points(), cKDTree(points)

    hull = _behind(grid, _hull(points, base, pitch), far) - 0.25 * pitch
    values, near = hull.copy(), np.flatnonzero(hull < far)
    for outline in outlines:
        values[near] = np.maximum(values[near], outline.emptiness(grid[near]) - 0.05 * pitch)
    values = ndimage.median_filter(
        values.clip(-far, far).reshape(shape), footprint=ndimage.generate_binary_structure(3, 2)
    )
    values = np.maximum(values, _bare_columns(volume, values, hull.reshape(shape), tree, pitch)).ravel()

    # A wall that is thinner than the noise would be carved away from its two sides.
    distances = cKDTree(points - normals * voxel).query(grid[near], k=3, distance_upper_bound=far)[0]
    values[near] = np.minimum(values[near], distances[:, -1] - 1.2 * voxel)
    values = np.maximum(values, _behind(grid, np.vstack([supports, [0, 0, -1, base]]), far)).reshape(shape)
    return _rounded_below(_without_spurs(replace(volume, values=values)), points)


def _hull(points: np.ndarray, base: float, pitch: float) -> np.ndarray:
    """The planes [K, 4] of the convex solid under the points."""
    feet = np.c_[points[:, :2], np.full(len(points), base - 5 * pitch)]
    return ConvexHull(np.vstack([points, feet]), qhull_options="QJ").equations


def _behind(points: np.ndarray, planes: np.ndarray, far: float) -> np.ndarray:
    result = np.full(len(points), -far, np.float32)
    for some in np.array_split(planes.astype(np.float32), len(planes) // 32 + 1):
        result = np.maximum(result, (some[:, :3] @ points.T + some[:, 3:]).max(0))
    return result


def _bare_columns(volume: Volume, values: np.ndarray, hull: np.ndarray, tree: cKDTree, pitch: float) -> np.ndarray:
    """What is left in a hollow is only hidden: its top is neither a seen surface nor under something that hides it."""

    def top(field: np.ndarray) -> np.ndarray:
        return field.shape[2] - 1 - (field < 0)[..., ::-1].argmax(2)

    occupied, levels = (values < 0).any(2), top(values)
    tops = volume.origin + volume.voxel * np.dstack([*np.indices(levels.shape), levels + 0.5])
    seen = np.isfinite(tree.query(tops, distance_upper_bound=0.8 * pitch + 0.6 * volume.voxel)[0])
    bare = opened(~occupied | (~seen & (levels < top(hull) - 2)), 1)
    field = -ndimage.gaussian_filter(signed_distance(bare), 0.8) * volume.voxel + 0.5 * volume.voxel * ~occupied
    heights = volume.origin[2] + volume.voxel * np.arange(values.shape[2]) - volume.base
    enclosed = ndimage.binary_fill_holes(~bare) & bare
    return np.where(
        enclosed[..., None], np.minimum(field[..., None], heights - FLOOR), field[..., None] - 0.3 * volume.voxel
    )


def _without_spurs(volume: Volume) -> Volume:
    """A few points of a neighbour or of the table leave a low spur, onto which other objects would climb."""
    inside = volume.values < 0
    heights = volume.origin[2] + volume.voxel * np.arange(inside.shape[2]) - volume.base
    tops = (inside * heights).max(2)
    body = tops > min(SPUR_HEIGHT, 0.35 * tops.max())
    labels, _ = ndimage.label(inside.any(2) & ~grown(body, 1), np.ones((3, 3)))
    spurs = (labels > 0) & (np.bincount(labels.ravel()) < SPUR_SHARE * body.sum())[labels]
    return replace(volume, values=np.where((grown(spurs, 1) & ~body)[..., None], np.abs(volume.values), volume.values))


def _rounded_below(volume: Volume, points: np.ndarray) -> Volume:
    """A ball or a lying can curves in below as it does above. That is assumed unless the seen points say otherwise."""
    heights = volume.origin[2] + volume.voxel * np.arange(volume.values.shape[2])
    inside = (volume.values < 0).any((0, 1))
    if not inside.any():
        return volume
    top = heights[inside].max() + volume.voxel / 2
    grid, lower = volume.points(), heights < (volume.base + top) / 2
    grid[:, 2] = volume.base + top - grid[:, 2]
    mirrored = replace(
        volume,
        values=np.where(lower, np.maximum(volume.values, volume.at(grid).reshape(volume.values.shape)), volume.values),
    )
    removed = 1 - np.count_nonzero(mirrored.values < 0) / np.count_nonzero(volume.values < 0)
    low = points[points[:, 2] < volume.base + 0.35 * (top - volume.base)]
    cut_off = np.mean(mirrored.at(low) > volume.voxel) if len(low) > 10 else 1.0
    undercut = np.count_nonzero(volume.values[..., 4] < 0) < 0.9 * (volume.values < 0).sum((0, 1)).max()
    return mirrored if undercut and removed > 0.01 and cut_off < 0.05 else volume


def apart(volumes: Sequence[Volume]) -> list[Volume]:
    """Where two overlap, the space is that one's which was seen above it; or else each gives up half."""
    result = []
    for volume in volumes:
        values, near = volume.values.ravel().copy(), np.flatnonzero(volume.values < volume.voxel)
        own, points = values[near], volume.points()[near]
        for other in volumes:
            if other is not volume and (both := (theirs := other.at(points)) < other.voxel).any():
                ours, others = (item.seen.query(points[both, :2])[0] for item in (volume, other))
                beyond = (own[both] - theirs[both] + GAP) / 2 + 2 * (ours - others)
                values[near[both]] = np.maximum(values[near[both]], np.minimum(beyond, GAP - theirs[both]))
        result.append(replace(volume, values=values.reshape(volume.values.shape)))
    return result


def surface_of(volume: Volume) -> Surface | None:
    """With as few triangles as keep its shape, which also keeps edges sharp. None if nothing is left of it."""
    import fast_simplification

    values = np.pad(volume.values, 1, constant_values=volume.voxel)
    labels, count = ndimage.label(values < 0)
    if not count or (sizes := np.bincount(labels.ravel())[1:]).max() < 8:
        return None
    kept = ndimage.binary_fill_holes(np.append(False, sizes > 0.1 * sizes.max())[labels])
    dense, triangles = zero_surface(np.where(kept, -1, 1) * np.maximum(np.abs(values), 1e-3 * volume.voxel))
    tree, middle = cKDTree(dense), dense.mean(0)
    scale = np.ptp(dense, axis=0).max()  # the library's thresholds are for a mesh of about unit size
    for wanted in FACE_COUNTS:
        vertices, faces = fast_simplification.simplify(
            (dense - middle) / scale, triangles, target_count=min(wanted, len(triangles) - 1), agg=5
        )
        vertices = vertices * scale + middle
        corners = vertices[faces]
        areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        probes = (np.random.default_rng(0).dirichlet(np.ones(3), (len(faces), 16)) @ corners).reshape(-1, 3)
        errors = np.abs(ndimage.map_coordinates(values, probes.T, order=1, mode="nearest")) / volume.voxel
        if np.average(errors, weights=areas.repeat(16)) < MESH_ERROR and tree.query(probes)[0].max() < 2:
            break
    vertices = volume.origin + volume.voxel * (vertices - 1)
    vertices[vertices[:, 2] < volume.base + 0.5 * volume.voxel, 2] = volume.base  # so that it does not rock
    return Surface(vertices, faces.astype(np.int32))

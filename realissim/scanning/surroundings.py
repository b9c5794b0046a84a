"""Gaussians for all that stays: the table top, what stands around it, and a floor and backdrop that close the view."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from realissim.geometry.sampling import sample
from realissim.scanning.grid import Grid
from realissim.scanning.pictures import filled, grown, opened, shrunk
from realissim.scanning.shots import Shot
from realissim.scanning.tabletop import Tabletop
from realissim.scene.shapes import Gaussians

WIDTH = 0.68  # a Gaussian's standard deviation, in spacings; less would leave gaps
FINE_REACH = 0.42  # m from the centre, within which the table has its finest cells; they double with the distance
FINEST = 0.0035  # m
MOST_CLUTTER = 20_000
ROOM = 3.5  # m, the radius of the backdrop
DIRECTIONS = (48, 96)  # in which the floor and the backdrop have a Gaussian: from below to above, and around

Patch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # of N discs: centres, normals, spacings and colours


def surroundings(
    shots: Sequence[Shot], taken: Sequence[np.ndarray], top: Tabletop, center: np.ndarray, pitch: float
) -> Gaussians:
    """`taken`: for each shot, the pixels of objects and robots."""
    free = [~(shot.known | grown(mask, 2)) for shot, mask in zip(shots, taken, strict=True)]
    patches = [*_table(shots, free, top, center, max(1.5 * pitch, FINEST)), _clutter(shots, free, top, pitch)]
    patches.append(_room(shots, free, top, center))
    means, normals, spacings, colors = (np.concatenate(column) for column in zip(*patches, strict=True))
    across = np.cross(normals, np.where(np.abs(normals[:, :1]) < 0.9, (1.0, 0, 0), (0, 1.0, 0)))
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    orientations = Rotation.from_matrix(np.stack([across, np.cross(normals, across), normals], -1)).as_quat()
    scales = spacings[:, None] * (WIDTH, WIDTH, 0.02)
    arrays = means, orientations, scales, np.full(len(means), 0.99), colors.clip(0, 1), normals
    means, orientations, scales, opacities, colors, normals = (array.astype(np.float32) for array in arrays)
    return Gaussians(means, orientations, scales, opacities, colors, normals, lit=True)


def _from_above(shots: Sequence[Shot], free: Sequence[np.ndarray], grid: Grid) -> np.ndarray:
    """The table's colours; the views that resolve a spot best count most."""
    points = grid.points()
    sums = np.zeros((len(points), 4), np.float32)
    for shot, mask in zip(shots, free, strict=True):
        standing = opened(np.abs(shot.heights) > 1.5 * shot.tolerance, 1)
        usable = mask & ~grown(standing, 3) & (grown(shot.on_table, 2) | (not shot.has_depth))
        pixels, depth = shot.project(points)
        # Fading out towards a view's borders hides the seams.
        inset = cv2.distanceTransform(np.pad(usable, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        weight = (
            (depth > 0)
            * (sample(inset, pixels) / 6).clip(0, 1) ** 2
            * (shot.X_TC[2] * shot.intrinsics.fx**2 / (depth**3 + 1e-6) / 1e5) ** 2
        )
        weight *= 1 if shot.has_depth else 0.01
        sums += weight[:, None] * np.c_[sample(shot.rgb, pixels), np.ones(len(points))]
    maps = sums.reshape(*grid.shape, 4)
    seen = maps[..., 3] > 1e-9
    return filled(maps[..., :3] / (maps[..., 3:] + 1e-12), seen) if seen.any() else np.full((*grid.shape, 3), 0.5)


def _table(
    shots: Sequence[Shot], free: Sequence[np.ndarray], top: Tabletop, center: np.ndarray, cell: float
) -> list[Patch]:
    source = Grid.around(top.outline, 0.02, cell / 1.5, 700)
    picture, patches, inner = _from_above(shots, free, source), [], -1.0
    for level in range(4):
        size, outer = cell * 2**level, FINE_REACH * 1.6**level if level < 3 else np.inf
        points = Grid.around(top.outline, 0, size, 10_000).points()
        distance, clearance = np.linalg.norm(points - center, axis=1), top.clearance(points)
        points = points[(distance > inner - size / 2) & (distance <= outer) & (clearance > 0.5 * size)]
        # Blending blurs a little by itself.
        smooth = cv2.GaussianBlur(picture, (0, 0), 0.3 * size / source.cell)
        colors = sample(smooth.astype(np.float32), source.pixels(points))
        patches.append((points, np.tile([0.0, 0, 1], (len(points), 1)), np.full(len(points), size), colors))
        inner = outer
    return patches


def _clutter(shots: Sequence[Shot], free: Sequence[np.ndarray], top: Tabletop, pitch: float) -> Patch:
    """What has depth and is neither table nor floor, thinned to a cell that grows with the distance."""
    rows = []
    for shot, mask in zip(shots, free, strict=True):
        off = np.abs(shot.heights) > 1.5 * shot.tolerance
        chosen = opened(off & mask & (np.abs(shot.heights + top.height) > 2 * shot.tolerance + 0.02), 1)
        smooth = cv2.blur(shot.points * shot.steady[..., None], (5, 5)) / (
            cv2.blur(shot.steady * np.float32(1), (5, 5))[..., None] + 1e-6
        )
        normals = np.cross(*np.gradient(smooth, axis=(0, 1)))
        normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-12
        sights = shot.rays / np.linalg.norm(shot.rays, axis=2, keepdims=True)
        normals = np.where(shrunk(shot.steady, 3)[..., None], normals, -sights)
        slant = np.abs((normals * sights).sum(-1)).clip(0.3)
        rows.append(np.dstack([shot.points, normals, shot.rgb, 1.5 * shot.depth / shot.intrinsics.fx / slant])[chosen])
    table = np.vstack(rows).astype(float)
    for coarseness in 1.5 ** np.arange(12):
        levels = np.ceil(np.log2(coarseness * table[:, 9] / pitch))
        cells = np.floor(table[:, :3] / (pitch * 2 ** levels[:, None])) @ [1, 2**12, 2**24] + levels * 2**40
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        if len(counts) <= MOST_CLUTTER:
            break
    means = np.stack([np.bincount(cell, column, len(counts)) for column in np.c_[table, levels].T], 1) / counts[:, None]
    normals = means[:, 3:6] + (0, 0, 1e-6)
    return (
        means[:, :3],
        normals / np.linalg.norm(normals, axis=1, keepdims=True),
        pitch * 2 ** means[:, 10],
        means[:, 6:9],
    )


def _room(shots: Sequence[Shot], free: Sequence[np.ndarray], top: Tabletop, center: np.ndarray) -> Patch:
    """The floor out to a dome. They show what lay beyond the depth's range, and carry it on where unseen."""
    rings, around = DIRECTIONS
    radii = ROOM * (np.arange(rings) + 0.5) / rings
    elevations = np.pi / 2 * (np.arange(rings // 2) + 0.5) / (rings // 2)
    distance = np.r_[radii, ROOM * np.cos(elevations)][:, None]
    height = np.r_[0 * radii, ROOM * np.sin(elevations)][:, None] - top.height
    angles = np.linspace(0, 2 * np.pi, around, endpoint=False)
    points = center + np.dstack(
        np.broadcast_arrays(distance * np.cos(angles), distance * np.sin(angles), height)
    ).reshape(-1, 3)
    sums = np.zeros((len(points), 4), np.float32)
    for shot, mask in zip(shots, free, strict=True):
        far = mask & ~grown(shot.steady & (shot.heights > 0.05 - top.height), 4) & shot.has_depth
        blurred = cv2.blur(np.dstack([shot.rgb, np.ones_like(shot.depth)]) * far[..., None], (15, 15))
        pixels, depth = shot.project(points)
        sums += (depth > 0)[:, None] * sample(blurred, pixels)
    sums = np.tile(sums.reshape(-1, around, 4), (1, 3, 1))  # so that it closes on itself
    colors = (
        filled(sums[..., :3] / (sums[..., 3:] + 1e-9), 3 * sums[..., 3])
        if sums.any()
        else np.full_like(sums[..., :3], 0.25)
    )
    inward = center - (0, 0, top.height) - points
    normals = np.where(points[:, 2:] + top.height > 1e-6, inward / ROOM, (0, 0, 1))
    spacings = np.maximum(
        2 * np.pi * distance / around, np.r_[[ROOM / rings] * rings, [np.pi * ROOM / rings] * (rings // 2)][:, None]
    )
    return points, normals, spacings.repeat(around), colors[:, around:-around].reshape(-1, 3)

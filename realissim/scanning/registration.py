"""Makes levelled views agree in colour, and in where things stand on the table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from realissim.geometry.sampling import sample
from realissim.scanning.grid import Grid
from realissim.scanning.shots import Shot

HALF_SIDE = 0.35  # m of table around the centre that are compared
CELL = 0.003  # m
FARTHEST = 0.03  # m that a view is shifted
NOTICEABLE = 0.002  # m; a shorter shift is within the method's own error
BETTER = 0.8  # of the misfit, which a shift must undercut
HEIGHT_STEP = 0.015  # m that count as much as a change of 0.15 in colour


def match_colors(shots: Sequence[Shot], center: np.ndarray) -> list[Shot]:
    """Divides each by its gain, which is found on the parts of the table that several show."""
    points = Grid.around(center[None, :2], 2 * HALF_SIDE, 0.01).points()
    seen = np.array([shot.shows(shot.on_table if shot.has_depth else ~shot.known, points) for shot in shots])
    logs = np.log(np.array([sample(shot.rgb, shot.project(points)[0]) for shot in shots]) + 0.01)
    rows, ratios = [1e-3 * np.eye(len(shots))], [np.zeros((len(shots), 3))]
    for a, b in zip(*np.triu_indices(len(shots), 1), strict=True):
        if (both := seen[a] & seen[b]).sum() > 50:
            rows.append(np.eye(len(shots))[[a]] - np.eye(len(shots))[[b]])
            ratios.append(np.median(logs[a, both] - logs[b, both], 0)[None])
    gains = np.exp(np.linalg.lstsq(np.vstack(rows), np.vstack(ratios), rcond=None)[0]).astype(np.float32)
    return [replace(shot, rgb=shot.rgb / gain, gain=gain) for shot, gain in zip(shots, gains, strict=True)]


def match_places(shots: Sequence[Shot], center: np.ndarray) -> list[Shot]:
    """Slides each along the table to where its picture from above fits the others'. Their median place stays."""
    grid = Grid.around(center[None, :2], HALF_SIDE, CELL)
    maps = {index: _from_above(shot, grid) for index, shot in enumerate(shots) if shot.has_depth}
    rows, offsets = [1e-3 * np.eye(len(shots))], [np.zeros((len(shots), 2))]
    for a, b in [(a, b) for a in maps for b in maps if a < b <= a + 3]:
        if (offset := _offset(maps[a], maps[b])) is not None:
            rows.append(np.eye(len(shots))[[a]] - np.eye(len(shots))[[b]])
            offsets.append(offset[None])
    shifts = -np.linalg.lstsq(np.vstack(rows), np.vstack(offsets), rcond=None)[0]
    shifts[list(maps)] -= np.median(shifts[list(maps)], 0)
    if np.linalg.norm(shifts, axis=1).max() < NOTICEABLE / 2:
        return list(shots)
    return [replace(shot, X_TC=shot.X_TC + np.pad(xy, (0, 5))) for shot, xy in zip(shots, shifts, strict=True)]


def _from_above(shot: Shot, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Colour and height [rows, columns, 4] of the level surfaces, and where there are any. Walls differ by view."""
    heights = np.nan_to_num(shot.heights, nan=-1.0).astype(np.float32)
    rise = cv2.dilate(heights, np.ones((3, 3))) - cv2.erode(heights, np.ones((3, 3)))
    level = shot.steady & (rise < shot.tolerance) & (heights > -shot.tolerance)
    drop = (heights * ~shot.on_table - shot.X_TC[2])[level] / np.minimum(shot.rays[level, 2], -1e-3)
    points = shot.X_TC[:3] + shot.rays[level] * drop[:, None]
    values = np.c_[shot.rgb[level], 0.15 * np.log1p(points[:, 2].clip(0) / HEIGHT_STEP), np.ones(len(points))]
    sums = cv2.GaussianBlur(np.dstack([grid.sums(points, column) for column in values.T]), (0, 0), 0.8)
    return sums[..., :4] / (sums[..., 4:] + 1e-6), (sums[..., 4] > 0.15).astype(np.float32)


def _offset(a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]) -> np.ndarray | None:
    """[2] m by which `a` has things farther along than `b`; zero unless that is clear, None with too little shared."""
    reach = round(FARTHEST / CELL)
    inner = (slice(reach, -reach),) * 2

    def correlated(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
        return cv2.matchTemplate(np.ascontiguousarray(whole), np.ascontiguousarray(part[inner]), cv2.TM_CCORR)

    (values_a, seen_a), (values_b, seen_b) = a, b
    shared = correlated(seen_a, seen_b)
    if shared[reach, reach] < 1000:
        return None
    squares = correlated((values_a**2).sum(-1) * seen_a, seen_b) + correlated(seen_a, (values_b**2).sum(-1) * seen_b)
    misfit = (squares - 2 * correlated(values_a * seen_a[..., None], values_b * seen_b[..., None])) / shared.clip(1)
    # Along wood grain and straight edges all shifts fit alike, and the shortest is taken.
    steps = np.arange(-reach, reach + 1)
    misfit = misfit * (1 + 0.15 * (steps**2 + steps[:, None] ** 2) / reach**2) + 1e-6
    row, column = np.unravel_index(misfit[1:-1, 1:-1].argmin(), (2 * reach - 1,) * 2)
    patch = misfit[row : row + 3, column : column + 3]
    fine = [0.5 * (low - high) / max(low - 2 * middle + high, 1e-12) for low, middle, high in (patch[1], patch[:, 1])]
    offset = CELL * (np.array([column, row]) + 1 - reach + np.clip(fine, -1, 1))
    return offset * (patch[1, 1] < BETTER * misfit[reach, reach] and np.linalg.norm(offset) > NOTICEABLE)

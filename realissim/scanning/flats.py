"""Finds things that are too thin for depth to show: they differ from the table by colour."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from realissim.geometry.sampling import sample
from realissim.scanning.grid import Grid
from realissim.scanning.pictures import closed, extended, filled, grown, opened, shrunk, tint, window_around
from realissim.scanning.shots import Shot
from realissim.scanning.splitting import Cloud

ODD = 4.5  # standard deviations from the table's colour
STRIPE = 0.008  # m; a gap of the table's colour, as in a print, is bridged up to twice this
NARROWEST = 0.003  # m, halved
LARGEST_SHARE = 0.25  # of the map, which a patch of one brightness may cover
THINNEST = 0.001  # m
FAINTEST = 0.0012  # m, the least step that depth alone is trusted with


@dataclass(frozen=True, eq=False)
class Flat:
    grid: Grid
    area: np.ndarray  # bool
    heights: np.ndarray  # m, of its upper side


def odd_colors(shot: Shot) -> np.ndarray:
    """[H, W] 0..1: how unlike the table each pixel is. A darker shade of its colour may be a shadow, and is not."""
    rgb = cv2.GaussianBlur(shot.rgb, (0, 0), 0.7)
    logs = np.log(rgb + 0.03)
    hue, brightness = logs[..., ::2] - logs[..., 1:2], logs.mean(-1)
    table = shot.on_table if shot.on_table.sum() > 500 else ~shot.known
    some_hue, some_brightness = hue[table][::7], brightness[table][::7]
    middle, spread = np.median(some_hue, 0), np.eye(2) * 0.03**2
    for _ in range(4):
        usual = ((some_hue - middle) @ np.linalg.inv(spread) * (some_hue - middle)).sum(1) < 9
        if usual.sum() < 10:
            break
        middle, spread = some_hue[usual].mean(0), np.cov(some_hue[usual].T) + 0.012**2 * np.eye(2)
    unlike = np.sqrt(((hue - middle) @ np.linalg.inv(spread) * (hue - middle)).sum(-1).clip(0))
    median, upper = np.percentile(some_brightness, (50, 84))
    # Noise and coloured light move the hue more in the dark.
    unlike *= np.exp(0.7 * (brightness - median).clip(-1, 0))
    brighter = (brightness - median) / max(upper - median, 0.035)
    return (np.maximum(unlike, brighter) - ODD + 1).clip(0, 2).astype(np.float32) / 2


class FlatMap:
    """The table from above, as all views show it where nothing stands in the way."""

    def __init__(self, shots: Sequence[Shot], blocked: Sequence[np.ndarray], grid: Grid) -> None:
        """`blocked`: for each shot, the pixels of things that are not flat."""
        self.grid, self.shots = grid, shots
        self._open = [
            ~(shot.known | grown(mask | shot.under_table, 3)) for shot, mask in zip(shots, blocked, strict=True)
        ]
        self._odd = []
        for shot in shots:
            raised = shot.heights > shot.tolerance
            self._odd.append(np.maximum(odd_colors(shot), raised) if shot.mask is None else shot.mask * np.float32(1))
        self.rgb, odd, self._seen = self._blend(grid, 0.002, self._odd)
        self.odd = odd > 0.5
        self.patches = self._patches(self.odd | grown(self._slightly_raised(), 1))

    def _blend(self, grid: Grid, height: float | np.ndarray, odd: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        """Colour, the mean of those of `odd` that are given, and whether a cell is seen."""
        points = grid.points(height)
        sums = np.zeros((len(points), 6), np.float32)
        for shot, open_pixels, picture in zip(self.shots, self._open, odd, strict=True):
            pixels, depth = shot.project(points)
            weight = (
                shot.shows(open_pixels, points) * shot.X_TC[2] / (depth**3 + 1e-6) * (1 if shot.has_depth else 0.01)
            )
            sums[:, :4] += weight[:, None] * np.c_[sample(shot.rgb, pixels), np.ones(len(points))]
            if picture is not None:
                sums[:, 4:] += weight[:, None] * np.c_[sample(picture, pixels), np.ones(len(points))]
        maps = sums.reshape(*grid.shape, 6)
        return [maps[..., :3] / (maps[..., 3:4] + 1e-9), maps[..., 4] / (maps[..., 5] + 1e-9), maps[..., 3] > 0]

    def _slightly_raised(self) -> np.ndarray:
        """Over many pixels of several views, depth shows a step that is within the noise of each."""
        if any(shot.mask is not None for shot in self.shots):
            return np.zeros(self.grid.shape, bool)
        points = np.vstack(
            [shot.points[free & shot.on_table] for shot, free in zip(self.shots, self._open, strict=True)]
        )
        total, count = (cv2.GaussianBlur(self.grid.sums(points, v), (0, 0), 2.5) for v in (points[:, 2], 1.0))
        dense = count > 0.4 * np.median(count[count > 0]) if count.any() else count > 0
        heights = total / (count + 1e-9)
        return dense & (heights > max(FAINTEST, 8 * np.median(np.abs(heights[dense])) if dense.any() else 0))

    def _patches(self, odd: np.ndarray) -> np.ndarray:
        """Labels. What an object hides counts as part of a patch that surrounds it."""
        thick = opened(closed(odd, 1), NARROWEST / self.grid.cell / 2)
        whole = closed(thick, STRIPE / self.grid.cell)
        return ndimage.label(whole)[0]

    def patch_at(self, point: np.ndarray, reach: float) -> np.ndarray | None:
        """The nearest patch within `reach`, or else the area of one brightness around the point, if it ends."""
        if not self.grid.holds(point):
            return None
        cell = self.grid.index(point[None])
        around = ndimage.binary_fill_holes(self.patches > 0)
        if around.any() and ndimage.distance_transform_edt(~around)[cell] * self.grid.cell < reach:
            return self.patches == extended(self.patches, self.patches > 0)[cell]
        rgb = cv2.GaussianBlur(self.rgb, (0, 0), 0.002 / self.grid.cell)
        own, table = rgb[cell][0], np.median(rgb[self._seen], 0)
        if not self._seen[cell] or (contrast := np.linalg.norm(own - table)) < 0.15 * np.linalg.norm(table):
            return None
        labels = ndimage.label(opened(self._seen & (np.linalg.norm(rgb - own, axis=2) < 0.4 * contrast), 2))[0]
        area = labels == labels[cell]
        return area if labels[cell] and area.sum() < LARGEST_SHARE * self._seen.sum() else None

    def masked(self, masks: Mapping[int, np.ndarray]) -> np.ndarray:
        """The area within the user's masks, given by shot."""
        pictures = [masks[i].astype(np.float32) if i in masks else None for i in range(len(self.shots))]
        return self._blend(self.grid, 0.002, pictures)[1] > 0.5

    def cloud(self, area: np.ndarray) -> tuple[Cloud, Callable[[np.ndarray], np.ndarray]]:
        """Some of an area's cells, and what turns labels of those into a picture, with -1 outside the area."""
        chosen = np.zeros_like(area)
        chosen[::2, ::2] = area[::2, ::2]
        chosen = chosen if chosen.any() else area

        def picture(labels: np.ndarray) -> np.ndarray:
            sparse = np.zeros(area.shape, int)
            sparse[chosen] = labels
            return np.where(area, extended(sparse, chosen), -1)

        return Cloud(self.grid.points()[chosen.ravel()], tint(self.rgb[chosen]), 2 * self.grid.cell), picture

    def pixels_of(self, area: np.ndarray, shot: int, height: float = 0.002) -> np.ndarray:
        """[H, W] whether a shot's pixels show this area."""
        view = self.shots[shot]
        drop = (height - view.X_TC[2]) / np.minimum(view.rays[..., 2], -1e-3)
        points = (view.X_TC[:3] + view.rays * drop[..., None]).reshape(-1, 3)
        return (area[self.grid.index(points)] & self.grid.holds(points)).reshape(drop.shape) & self._open[shot]

    def has_depth_on(self, area: np.ndarray) -> bool:
        """If not, it may be something far beyond the table's edge."""
        shown = [shot.steady[self.pixels_of(area, index)] for index, shot in enumerate(self.shots) if shot.has_depth]
        return bool(2 * sum(map(np.sum, shown)) > sum(map(len, shown)))

    def measured(self, area: np.ndarray, *, exact: bool = False, rounded: bool = False) -> Flat:
        """With its height and, unless its outline is `exact`, with that at the edge in the pictures.

        A `rounded` thing, such as a rope, is widest halfway up, and what it encloses is not part of it.
        """
        area = area if exact or rounded else ndimage.binary_fill_holes(area)
        corners = self.grid.xy(np.array([[part.start, part.stop] for part in window_around(area, 0)[::-1]]).T)
        grid = Grid.around(corners, 0.015, self.grid.cell / 2, 500)
        fine = sample(area.astype(np.float32), self.grid.pixels(grid.points())).reshape(grid.shape) > 0.5
        heights, band = self._heights(area, grid), 2 * self.grid.cell / grid.cell
        contrast = self._contrast(grid, heights * (0.6 if rounded else 1), ~grown(fine, band / 2))
        seen = np.isfinite(contrast)
        if not exact and (fine & seen).any():
            # Blur has widened it. The edge is where it differs from the table half as much as just within.
            contrast[~(fine & seen)] = 0
            strong = contrast > 0.5 * cv2.dilate(contrast, np.ones((2 * round(band) + 1,) * 2))
            strong &= contrast > 0.15 * np.percentile(contrast[fine], 75)
            whole = closed(opened(strong, 1) | (fine & ~seen), band if rounded else STRIPE / grid.cell)
            sharp = fine & (whole if rounded else whole | shrunk(fine, 1.5 * band))
            fine = sharp if sharp.sum() > 0.2 * fine.sum() else fine
        return Flat(grid, fine, heights)

    def _contrast(self, grid: Grid, heights: np.ndarray, around: np.ndarray) -> np.ndarray:
        """With the table `around`, in the view that shows least: each also sees the near side beyond the edge."""
        points, least = grid.points(heights), np.full(grid.shape, np.inf, np.float32)
        for shot, open_pixels in zip(self.shots, self._open, strict=True):
            seen = shot.shows(open_pixels, points).reshape(grid.shape)
            if shot.has_depth and (seen & around).any():
                rgb = sample(shot.rgb, shot.project(points)[0]).reshape(*grid.shape, 3)
                least[seen] = np.minimum(least, np.linalg.norm(rgb - filled(rgb, seen & around), axis=2))[seen]
        return least

    def _heights(self, area: np.ndarray, grid: Grid) -> np.ndarray:
        """Level, but for wrinkles that stand out of the noise."""
        inner = shrunk(area, 2) if shrunk(area, 2).any() else area
        points = np.vstack([s.points[self.pixels_of(inner, i) & s.steady] for i, s in enumerate(self.shots)])
        if len(points) < 10:
            return np.full(grid.shape, THINNEST, np.float32)
        level = max(float(np.median(points[:, 2])), THINNEST)
        total, count = (cv2.GaussianBlur(grid.sums(points, v), (0, 0), 0.004 / grid.cell) for v in (points[:, 2], 1.0))
        smooth = filled((total / (count + 1e-9))[..., None], count / (0.3 * np.median(count[count > 0])))[..., 0]
        return np.maximum(level + (smooth - level) * (np.abs(smooth - level) / 0.002 - 1).clip(0, 1), THINNEST)

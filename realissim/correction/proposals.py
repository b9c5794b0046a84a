"""Proposes poses for a body anywhere in the cameras' view, from where its colours are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
import warp as wp

from realissim.correction import search_kernels as kernels
from realissim.correction.appearance import Appearance
from realissim.correction.background import Backgrounds
from realissim.correction.comparison import Exposure
from realissim.correction.quarry import Quarry
from realissim.geometry import poses
from realissim.splatting.buffers import Buffer, Launcher

MAP_WIDTH = 240  # cells
PEAKS = 3  # per camera
SEEDS = 4
MIN_PEAK = 0.08  # of evidence, by which a body-sized patch must exceed what is around it
MAX_RANGE = 4.0  # m
MIN_SCORE = 0.05  # of `search_kernels.score`


@dataclass(frozen=True, eq=False)
class Seed:
    position: np.ndarray  # [3] in the world
    grounded: bool  # else it is on something, or held


@dataclass(frozen=True, eq=False)
class Proposal:
    X_WO: np.ndarray
    grounded: bool
    likeliest: bool  # of the poses that fill the same space


def _nearest_meeting(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, float]:
    """Of two rays [2, 3] (origin, direction): the point midway where they pass each other, and the gap there."""
    lengths = np.linalg.lstsq(np.array([first[1], -second[1]]).T, second[0] - first[0], rcond=None)[0]
    a, b = first[0] + lengths[0] * first[1], second[0] + lengths[1] * second[1]
    return (a + b) / 2, float(np.linalg.norm(a - b)) if lengths.min() > 0 else np.inf


class Proposer:
    """One body's. `look` keeps the evidence of one instant, so that the rest can be spread over several ticks."""

    def __init__(self, quarry: Quarry, ground: np.ndarray, backgrounds: Backgrounds, device: str) -> None:
        self._quarry, self._ground = quarry, ground
        self._maps, self._cells = Buffer(kernels.Map, device), Buffer(wp.vec4, device)
        self._climbs, spots = Buffer(kernels.Climb, device), Buffer(kernels.Spot, device)
        table = spots.reserve(len(quarry.points))
        table["position"], table["normal"], table["color"] = quarry.points, quarry.normals, quarry.color_of
        spots.upload(len(table))
        self._measure_prevalence = Launcher(kernels.measure_prevalence, backgrounds.pictures, self._maps)
        self._map_evidence = Launcher(kernels.map_evidence, backgrounds.pictures, self._maps, self._cells)
        self._climb = Launcher(kernels.climb_hills, self._maps, self._cells, spots, self._climbs)
        self._views = 0

    def look(
        self, exposures: Sequence[Exposure], looks: Sequence[Appearance], taken: Sequence[list[np.ndarray]]
    ) -> list[Seed]:
        """Where to start, the best first. `taken` holds, per exposure, the pixels of the bodies that are elsewhere."""
        table, grids, size = self._maps.reserve(len(exposures)), [], 0
        for i, (exposure, look) in enumerate(zip(exposures, looks, strict=True)):
            k, step = exposure.intrinsics, max(round(exposure.intrinsics.width / MAP_WIDTH), 1)
            width, height = -(-k.width // step), -(-k.height // step)
            view = (poses.invert(exposure.X_WC), (k.fx / step, k.fy / step), (k.cx / step, k.cy / step))
            palette = (self._quarry.palette(look), self._quarry.colors, look.loosened().tolerance)
            plate = look.confirmed and exposure.fixed
            table[i] = (exposure.camera, step, width, height, size, *view, *palette, plate, 0)
            grids.append((size, height, width, step))
            size += width * height
        self._views = len(exposures)
        self._maps.upload(self._views)
        self._cells.reserve(size)
        self._measure_prevalence(self._views)
        self._map_evidence((self._views, max(grid[1] for grid in grids)))
        cells, contrasts = self._cells.read(size), []
        for exposure, look, others, (first, height, width, step) in zip(exposures, looks, taken, grids, strict=True):
            evidence = cells[first : first + height * width].reshape(height, width, kernels.COLORS)
            for pixels in filter(len, others):
                cv2.fillConvexPoly(evidence, cv2.convexHull((pixels.clip(-1e4, 1e4) / step).astype(np.int32)), 0)
            best = np.maximum.reduce([evidence[..., k] for k in range(self._quarry.colors)])
            if self._quarry.colors > 1:
                # Until a camera has seen the body, some of its declared colours may be off.
                share = 0.3 if look.confirmed else 0.6
                evidence += share * (best[..., None] - evidence)
            contrasts.append(self._contrast(best, exposure, step))
        self._cells.upload(size)
        return self._seeds(exposures, contrasts, [grid[3] for grid in grids])

    def _on_ground(self, ray: np.ndarray) -> np.ndarray | None:
        """Where a ray is as high as the resting body's centre."""
        descent = -ray[1] @ self._ground[:3]
        length = (ray[0] @ self._ground[:3] + self._ground[3] - self._quarry.heights[0]) / max(descent, 1e-6)
        return ray[0] + length * ray[1] if 0 < length < MAX_RANGE else None

    def _contrast(self, evidence: np.ndarray, exposure: Exposure, step: int) -> np.ndarray:
        """By how much a patch of the body's size stands out from its surroundings."""
        centre = self._on_ground(np.array([exposure.X_WC[:3], poses.rotate(exposure.X_WC[3:], np.eye(3)[2])]))
        distance = 1.0 if centre is None else np.linalg.norm(centre - exposure.X_WC[:3])
        side = int(np.clip(self._quarry.extent.radius * exposure.intrinsics.fx / (step * distance), 2, 40)) | 1
        near = cv2.blur(cv2.blur(evidence, (side, side)), (side, side))
        return near - cv2.blur(evidence, (4 * side + 1, 4 * side + 1))

    def _seeds(self, exposures: Sequence[Exposure], contrasts: list[np.ndarray], steps: list[int]) -> list[Seed]:
        radius, rays = self._quarry.extent.radius, []
        for exposure, contrast, step in zip(exposures, contrasts, steps, strict=True):
            left = contrast.copy()
            for _ in range(PEAKS):
                _, peak, _, cell = cv2.minMaxLoc(left)
                if peak < MIN_PEAK:
                    break
                ray = poses.rotate(exposure.X_WC[3:], exposure.intrinsics.unproject(np.multiply(cell, step), 1.0))
                rays.append((exposure.camera, np.array([exposure.X_WC[:3], ray])))
                hit = self._on_ground(rays[-1][1])
                distance = 1.0 if hit is None else np.linalg.norm(hit - exposure.X_WC[:3])
                cv2.circle(left, cell, int(min(1.5 * radius * exposure.intrinsics.fx / (step * distance), 200)) + 1, 0, -1)
        seeds = [Seed(hit, True) for _, ray in rays if (hit := self._on_ground(ray)) is not None]
        for (camera, ray), (other_camera, other) in combinations(rays, 2):
            point, gap = _nearest_meeting(ray, other) if camera != other_camera else (ray[0], np.inf)
            if gap < 0.7 * radius and point @ self._ground[:3] + self._ground[3] > self._quarry.heights.min() + 0.015:
                seeds.append(Seed(point, False))
        if not seeds:
            return []
        points, strength = np.array([seed.position for seed in seeds]), np.zeros(len(seeds))
        for exposure, contrast, step in zip(exposures, contrasts, steps, strict=True):
            points_C = poses.transform_points(poses.invert(exposure.X_WC), points)
            points_C[:, 2] = np.maximum(points_C[:, 2], 1e-3)
            x, y = (exposure.intrinsics.project(points_C) / step).round().astype(int).T
            inside = (x >= 0) & (y >= 0) & (x < contrast.shape[1]) & (y < contrast.shape[0])
            strength[inside] += contrast[y[inside], x[inside]].clip(0)
        strength *= [1.0 if seed.grounded else 0.75 for seed in seeds]
        kept: list[Seed] = []
        for seed in (seeds[i] for i in np.argsort(-strength) if strength[i] > 0.3 * strength.max()):
            if all(o.grounded != seed.grounded or np.linalg.norm(o.position - seed.position) > radius for o in kept):
                kept.append(seed)
        return kept[:SEEDS]

    def propose(self, seed: Seed, previous: np.ndarray) -> list[Proposal]:
        """The best poses near a seed. Of those that look alike, the one nearest to the orientation `previous` leads."""
        quarry, up = self._quarry, self._ground[:3]
        orientations, heights = quarry.orientations(up, None if seed.grounded else previous)
        table = self._climbs.reserve(len(orientations))
        table["position"] = seed.position
        if seed.grounded:
            table["position"] += np.outer(heights - seed.position @ up - self._ground[3], up)
        table["orientation"], table["up"], table["stride"] = orientations, up, 0.4 * quarry.extent.radius
        table["moves"], table["maps"], table["spots"] = 6 if seed.grounded else 8, self._views, len(quarry.points)
        self._climbs.upload(len(table))
        self._climb(len(table))
        climbs = self._climbs.read(len(table))
        best = climbs["score"].max()
        if best < MIN_SCORE:
            return []
        climbs = climbs[np.argsort(-climbs["score"])][: (climbs["score"] > 0.7 * best).sum()]
        if __import__("os").environ.get("DBG"): print("propose", seed, climbs["score"][:5].round(2))
        chosen = quarry.candidates(poses.make(climbs["position"], climbs["orientation"]), previous)
        if seed.grounded:
            chosen = [(quarry.laid_down(X_WB, self._ground), likeliest) for X_WB, likeliest in chosen]
        X_BO = poses.make(-quarry.extent.center)
        return [Proposal(poses.compose(X_WB, X_BO), seed.grounded, likeliest) for X_WB, likeliest in chosen]

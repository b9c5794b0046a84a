"""Finds roughly where and when one camera sees a set of outlines, from degrees and tenths of a second away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from realissim.geometry import poses
from realissim.identification.camera_edges import find_edges
from realissim.identification.camera_outlines import Probes
from realissim.identification.camera_views import Guess, Views
from realissim.scene.observation import Frame

PRIOR = np.array([0.02] * 3 + [np.radians(2)] * 3 + [0.1])  # m, rad, s by which a scene's camera may be off
_VIEWS = 12
_CELL, _CELLS = np.radians(0.45), 16  # turns are tried in such steps, to so many on either side
_LATENCIES = np.arange(-0.2, 0.301, 0.025)  # s
_DIRECTIONS = 6
_MOST_VOTES = 1200
_PEAKS, _ATTEMPTS = 3, 3
_FEWEST_PROBES = 30
_SCHEDULE = ((18, 6.0), (12, 3.5), (8, 2.0), (5, 1.0), (4, 0.7))  # px of reach and of spread, at a focal length of 400
_SHARE = 0.5
_CLEARLY_BETTER = 1.1
_LEAST_EVIDENCE, _LEAST_EVIDENCE_EACH = 25.0, 0.05


@dataclass(frozen=True, eq=False)
class Found:
    values: np.ndarray  # [7], a row of `Guess.cameras`
    evidence: float  # summed over the probes
    count: int  # of the probes

    @property
    def convincing(self) -> bool:
        """A wrong place has negative evidence, unless a few parts happen to match."""
        return self.evidence > max(_LEAST_EVIDENCE, _LEAST_EVIDENCE_EACH * self.count)


def zoom_of(frames: Sequence[Frame]) -> float:
    """By which distances in px that suit a focal length of 400 are scaled."""
    return float(np.clip(np.median([frame.intrinsics.fx for frame in frames]) / 400, 0.7, 2))


def search(views: Views, guess: Guess, camera: int, *, links: bool, objects: bool, timed: bool = True) -> Found:
    """With the links, the objects where `guess` has them, or both. Unless `timed`, the latency stays."""
    own = np.flatnonzero(views.cameras == camera)
    own = own[np.unique(np.linspace(0, len(own) - 1, _VIEWS).astype(int))] if len(own) else own

    def probes_at(values: np.ndarray) -> Probes:
        probes = views.probes(guess.with_camera(camera, values), own)
        return probes[np.where(probes.parts >= views.outlines.first_link, links, objects)]

    def refined(values: np.ndarray, probes: Probes, first_stage: int = 0) -> Found:
        return _refined(views, guess.with_camera(camera, values), camera, probes, first_stage, timed)

    def agree(first: np.ndarray, second: np.ndarray, probes: Probes) -> bool:
        a, b = (views.pixels(guess.with_camera(camera, values), probes) for values in (first, second))
        cell = _CELL * views.frames[probes.views[0]].intrinsics.fx
        return bool(np.quantile(np.linalg.norm(a - b, axis=1), 0.9) < 2 * cell)

    center = guess.cameras[camera]
    if len(probes := probes_at(center)) < _FEWEST_PROBES:
        return Found(center, 0.0, len(probes))
    best = refined(center, probes)
    # A peak gets only the turn right, so the votes are counted again from where it leads.
    for _ in range(_ATTEMPTS):
        voters = probes[np.arange(0, len(probes), len(probes) // _MOST_VOTES + 1)]
        peaks = _peaks(views, guess.with_camera(camera, center), camera, voters, _LATENCIES if timed else np.zeros(1))
        if not (settled := best.convincing and agree(peaks[0], best.values, voters)):
            rival = max((refined(values, probes) for values in peaks), key=lambda found: found.evidence)
            settled = center is best.values and rival.evidence < _CLEARLY_BETTER * abs(best.evidence)
            best = rival if rival.evidence > best.evidence else best
        # From the new place, other edges of the meshes are their outlines.
        if len(probes := probes_at(best.values)) < _FEWEST_PROBES:
            return Found(best.values, 0.0, len(probes))
        best = refined(best.values, probes, 2)
        center = best.values
        if settled:
            break
    return best


def _peaks(views: Views, guess: Guess, camera: int, probes: Probes, latencies: np.ndarray) -> list[np.ndarray]:
    """The turns and latencies at which most probes land on an edge of their own direction."""
    chosen, slots = np.unique(probes.views, return_inverse=True)
    k = views.frames[chosen[0]].intrinsics
    small = k.resized(max(round(k.width / k.fx / _CELL), 4), max(round(k.height / k.fy / _CELL), 4))
    maps = np.array([_edge_maps(views.frames[view].rgb, (small.width, small.height)) for view in chosen])
    side = 2 * _CELLS + 1
    windows = sliding_window_view(np.pad(maps, [(0, 0)] * 2 + [(side, side)] * 2), (side, side), (2, 3))
    normals = views.project(guess, probes).normals
    directions = np.round(np.arctan2(normals[:, 1], normals[:, 0]) / np.pi * _DIRECTIONS).astype(int) % _DIRECTIONS
    votes = np.zeros((len(latencies), side, side))
    for table, latency in zip(votes, latencies, strict=True):
        cells = small.project(k.unproject(views.pixels(guess, probes, -latency), 1.0)).round() + _CELLS + 1
        x, y = cells.clip(0, np.array(windows.shape[3:1:-1]) - 1).astype(int).T
        table[:] = windows[slots, directions, y, x].sum(0, dtype=np.int32)
    # Where nothing moves, all latencies tie, and the scene's wins.
    votes = ndimage.gaussian_filter(votes, (0, 0.7, 0.7)) * (1 - 0.1 * np.abs(latencies))[:, None, None]
    places = np.argwhere(votes == ndimage.maximum_filter(votes, (5, 7, 7)))
    places = places[np.argsort(-votes[tuple(places.T)])[:_PEAKS]]
    X_MC, starts = poses.displace(views.mounts[camera].X_MC, guess.cameras[camera, :6]), []
    for late, y, x in places:
        turn = poses.quaternion_from_rotvec(np.array([(y - _CELLS) / small.fy, (_CELLS - x) / small.fx, 0]))
        moved = poses.displacement(views.mounts[camera].X_MC, poses.compose(X_MC, poses.make(orientation=turn)))
        starts.append(np.append(moved, guess.cameras[camera, 6] + latencies[late]))
    return starts


def _edge_maps(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[directions, H, W] int8: how much more of an edge of each direction there is than nearby."""
    picture = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    dx, dy = cv2.Sobel(picture, -1, 1, 0, scale=1 / 8), cv2.Sobel(picture, -1, 0, 1, scale=1 / 8)
    xx, xy, yy = (np.einsum("hwc,hwc->hw", a, b) / 3 for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    strength, maps = np.sqrt(xx + yy), []
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        c, s = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        aligned = (c * c * xx + 2 * c * s * xy + s * s * yy) / (xx + yy + 1e-3)
        edges = strength / (strength + 8) * (aligned * aligned) ** 2
        maps.append(120 * (edges - cv2.blur(edges, (13, 13))))
    return np.array(maps).astype(np.int8)


def _refined(views: Views, guess: Guess, camera: int, probes: Probes, first_stage: int, timed: bool) -> Found:
    zoom, evidence = zoom_of([views.frames[probes.views[0]]]), 0.0
    for reach, spread in _SCHEDULE[first_stage:]:
        seen = views.project(guess, probes)
        edges = find_edges(views.frames, probes, seen.pixels, seen.normals, round(reach * zoom), probes.parts)
        slopes, step = seen.camera_slopes * (*[1] * 6, timed), np.zeros(7)
        for _ in range(6):
            match = edges.match(seen.pixels + (slopes @ step)[:, None] * seen.normals, spread * zoom, _SHARE)
            # The probes share their errors, so that all of them count as a few hundred.
            weighted = slopes.T * (match.chance / (spread * zoom) ** 2 * min(200 / len(probes), 1))
            gradient = weighted @ match.errors - (guess.cameras[camera] + step) / PRIOR**2
            step += np.linalg.solve(weighted @ slopes + np.diag(PRIOR**-2), gradient)
            step[6] *= timed
            evidence = float(match.evidence.sum())
        guess = guess.with_camera(camera, guess.cameras[camera] + step)
    return Found(guess.cameras[camera], evidence, len(probes))

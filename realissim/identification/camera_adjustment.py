"""One robust bundle adjustment of all cameras, their clocks and the objects' poses, to the outlines in the frames."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from realissim.identification.camera_edges import Match, find_edges
from realissim.identification.camera_outlines import Probes
from realissim.identification.camera_search import zoom_of
from realissim.identification.camera_unknowns import Unknowns
from realissim.identification.camera_views import Guess, Views

# Per stage: px of reach and the least px of spread, at a focal length of 400; whether outlines are taken anew.
_STAGES = ((14, 4.0, True), (9, 2.2, False), (6, 1.2, True), (4, 0.5, False), (4, 0.2, False))
_ROUNDS = 3  # of matching and solving in each stage
_SPREAD_OF_FOUND = 1.0  # px at most, for links in the cameras that the search has aligned with them
_SPOT = 8.0  # px: probes on one spot of a camera's picture share their blemishes, such as a shadow or a glint
_SHARED = 0.5  # of the variance of a probe's own error
_FOLDS = 5
_HELD = 1e-5  # m, rad or s to which a sum of the cameras' changes is held at zero


@dataclass(frozen=True, eq=False)
class Adjusted:
    guess: Guess
    covariance: np.ndarray  # [7 C, 7 C] of `guess.cameras`
    scatter: np.ndarray  # the same by the jackknife, from fits that each leave out a stretch of time
    probes: Probes
    match: Match
    offsets: np.ndarray  # [N] px from each probe to its edge, shared errors included


def adjust(views: Views, guess: Guess, sees_links: np.ndarray, uses: np.ndarray, held: np.ndarray) -> Adjusted:
    """Of the cameras [C], those in `uses` count. The changes marked in `held` [C, 7] add up to zero in each column."""
    unknowns = Unknowns(views)
    values = np.zeros(len(unknowns.sigmas))
    values[unknowns.cameras], values[unknowns.stays] = guess.cameras, guess.stays
    expected = np.zeros_like(values)
    expected[unknowns.stays] = views.start().stays
    part_count, zoom = views.outlines.first_link + len(views.scene.links), zoom_of(views.frames)
    path = []
    for reach, least_spread, anew in _STAGES:
        if anew:
            probes = views.probes(guess, np.flatnonzero(uses[views.cameras]))
            probes = probes[(probes.parts < views.outlines.first_link) | sees_links[views.cameras[probes.views]]]
            cameras, on_link = views.cameras[probes.views], probes.parts >= views.outlines.first_link
            looks = cameras * part_count + probes.parts
            kinds = cameras * part_count + np.minimum(probes.parts, views.outlines.first_link)
            sightings = probes.views * part_count + probes.parts
            shares, spreads = np.full(len(probes), 0.5), np.zeros(len(probes))
        least = zoom * np.where(on_link, min(least_spread, _SPREAD_OF_FOUND), least_spread)
        seen = views.project(guess, probes)
        blocks = unknowns.slopes(probes, seen, _offsets(views, guess))
        applied = np.where(np.arange(len(values)) < unknowns.first_linear, values, 0)
        pixels = seen.pixels + _moved(blocks, values - applied)[:, None] * seen.normals
        edges = find_edges(views.frames, probes, pixels, seen.normals, round(reach * zoom), looks)
        crowding = _crowding(looks, seen.pixels / zoom)
        for _ in range(_ROUNDS):
            spreads = np.maximum(spreads, least)
            match = edges.match(seen.pixels + _moved(blocks, values - applied)[:, None] * seen.normals, spreads, shares)
            system = _System(blocks, match.chance / (crowding * spreads**2), match.errors, unknowns, held)
            values += system.step(values - expected)
            typical = _means(match.chance, edges.usable, looks, 0.5)
            shares = _means(match.chance, edges.usable, sightings, typical).clip(0.02, 0.95)
            spreads = np.minimum(np.sqrt(_means(match.squares, match.chance, kinds, least**2)), 1.5 * zoom)
        covariance = system.covariance()
        if least_spread < 2:
            unknowns.widen(values, np.diag(covariance))
        path.append(values[unknowns.cameras].ravel())
        guess = replace(guess, cameras=values[unknowns.cameras], stays=values[unknowns.stays])
    own, weights, refits = unknowns.cameras.ravel(), match.chance / (crowding * spreads**2), []
    match = edges.match(seen.pixels + _moved(blocks, values - applied)[:, None] * seen.normals, spreads, shares)
    shared = _moved(blocks, np.where(np.arange(len(values)) < unknowns.first_linear, 0, values))
    moments = np.unique(views.moments[probes.views], return_inverse=True)[1]
    for left_out in range(_FOLDS):
        kept = moments * _FOLDS // (moments.max(initial=0) + 1) != left_out
        refits.append(_System(blocks, weights * kept, match.errors, unknowns, held).step(values - expected)[own])
    scatter = np.cov(refits, rowvar=False) * (_FOLDS - 1) ** 2 / _FOLDS
    scatter += np.outer(path[-1] - path[-3], path[-1] - path[-3])  # what has not settled may have further to go
    return Adjusted(guess, covariance[np.ix_(own, own)], scatter, probes, match, match.errors + shared)


def _crowding(looks: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """[N] by which each probe counts less. A robot's base is the same measurement in every frame."""
    spots = np.c_[looks, pixels.clip(0, 1023 * _SPOT) // _SPOT] @ (1 << 20, 1 << 10, 1)
    _, spot, counts = np.unique(spots, return_inverse=True, return_counts=True)
    return 1 + _SHARED * counts[spot]


def _offsets(views: Views, guess: Guess) -> np.ndarray:
    times = (views.times(guess) - views.times(guess)[0]) / 1e9
    return times - (np.bincount(views.moments, times) / np.maximum(np.bincount(views.moments), 1))[views.moments]


def _moved(blocks: list[tuple[slice, np.ndarray, np.ndarray]], change: np.ndarray) -> np.ndarray:
    """[N] px by which a change of the unknowns moves the probes."""
    return np.concatenate([np.zeros(0), *(slopes @ change[columns] for _, columns, slopes in blocks)])


def _means(values: np.ndarray, weights: np.ndarray, groups: np.ndarray, default: np.ndarray | float) -> np.ndarray:
    """[N] the weighted mean of each one's group, to which the default adds as much as a few members."""
    return (np.bincount(groups, values * weights)[groups] + 4 * default) / (np.bincount(groups, weights)[groups] + 4)


class _System:
    """The normal equations, over the unknowns that something moves, each in units of its standard deviation."""

    def __init__(
        self,
        blocks: list[tuple[slice, np.ndarray, np.ndarray]],
        weights: np.ndarray,
        errors: np.ndarray,
        unknowns: Unknowns,
        held: np.ndarray,
    ) -> None:
        self._sigmas = unknowns.sigmas.copy()
        self._used = np.unique(np.concatenate([unknowns.cameras.ravel(), *(columns for _, columns, _ in blocks)]))
        size, place = len(self._used), np.zeros(len(self._sigmas), int)
        place[self._used] = np.arange(size)
        information, self._gradient = np.zeros(size * size), np.zeros(size)
        for rows, columns, slopes in blocks:
            weighted, own = slopes.T * weights[rows], place[columns]
            information[(size * own[:, None] + own).ravel()] += (weighted @ slopes).ravel()
            self._gradient[own] += weighted @ errors[rows]
        self._sums = np.zeros((7, size))
        self._sums[np.arange(7), place[unknowns.cameras]] = held / _HELD
        scales = self._sigmas[self._used]
        whole = (information.reshape(size, size) + self._sums.T @ self._sums) * np.outer(scales, scales) + np.eye(size)
        self._factor = cho_factor(whole, check_finite=False)

    def step(self, deviations: np.ndarray) -> np.ndarray:
        """From values that are `deviations` away from what is expected of them."""
        step, scales, own = -deviations, self._sigmas[self._used], deviations[self._used]
        gradient = (self._gradient - self._sums.T @ (self._sums @ own)) * scales - own / scales
        step[self._used] = scales * cho_solve(self._factor, gradient, check_finite=False)
        return step

    def covariance(self) -> np.ndarray:
        covariance, scales = np.diag(self._sigmas**2), self._sigmas[self._used]
        inverse = cho_solve(self._factor, np.eye(len(scales)), check_finite=False)
        covariance[np.ix_(self._used, self._used)] = inverse * np.outer(scales, scales)
        return covariance

"""Decides which of the adjusted values are determined, and which of those differ enough to replace the scene's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from realissim.identification.calibration_file import COVERAGE_SIGMAS
from realissim.identification.camera_alignment import Alignment
from realissim.identification.camera_search import PRIOR

_DETERMINED = 0.4  # of its prior standard deviation, under which a value counts as determined
_BY_CHANCE = 0.01  # that a right pose or latency is replaced
# m, rad and s that no number of frames removes: an outline's place within a pixel, and a stamp's within an exposure.
_FLOOR = np.array([4e-4] * 3 + [np.radians(0.04)] * 3 + [5e-4])
POSE, LATENCY = slice(0, 6), slice(6, 7)


@dataclass(frozen=True, eq=False)
class Verdict:
    """Each is [C, 7], as `Guess.cameras`."""

    changes: np.ndarray  # zero for what stays as it was
    determined: np.ndarray
    low: np.ndarray
    high: np.ndarray


def judge(alignment: Alignment) -> Verdict:
    held, adjusted = alignment.held, alignment.adjusted
    if adjusted is None:
        nothing = np.zeros(held.shape)
        return Verdict(nothing, nothing > 0, nothing, nothing)
    values = adjusted.guess.cameras
    covariance = adjusted.covariance + adjusted.scatter + np.diag(np.tile(_FLOOR**2, len(values)))
    sigmas = np.sqrt(np.diag(covariance)).reshape(values.shape)
    # Of n changes that add up to zero, the prior alone leaves each a share 1 - 1/n of its variance.
    freedom = np.where(held, 1 - 1 / np.maximum(held.sum(0), 1), 1)
    determined = (sigmas < _DETERMINED * PRIOR * np.sqrt(freedom)) & alignment.uses[:, None]

    changed = np.zeros_like(determined)
    for group in (POSE, LATENCY):
        differs = np.zeros(len(values), bool)
        for camera in np.flatnonzero(determined[:, group].any(1)):
            own = (7 * camera + np.arange(7))[group][determined[camera, group]]
            deviation = values.ravel()[own]
            distance = deviation @ np.linalg.solve(covariance[np.ix_(own, own)], deviation)
            differs[camera] = distance > chdtri(len(own), _BY_CHANCE)
        if held[:, group].any():  # for their mean to stay, they change together
            differs[:] = differs.any()
        changed[:, group] = determined[:, group] & differs[:, None]

    changes = _given_the_rest(values.ravel(), adjusted.covariance, changed.ravel()).reshape(values.shape)
    low, high = values - COVERAGE_SIGMAS * sigmas, values + COVERAGE_SIGMAS * sigmas
    return Verdict(changes, determined, np.minimum(low, changes), np.maximum(high, changes))


def _given_the_rest(values: np.ndarray, covariance: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The best values of the `free` ones while the others are zero, so that the cameras still agree."""
    pull = covariance[np.ix_(free, ~free)] @ np.linalg.solve(covariance[np.ix_(~free, ~free)], values[~free])
    result = np.zeros_like(values)
    result[free] = values[free] - pull
    return result

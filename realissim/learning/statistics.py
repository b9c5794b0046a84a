"""Exact statistics of success and failure. They hold for any number of trials, where normal approximations do not."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, betaincinv

CONFIDENCE = 0.95
LEAST_POINTS = 3  # for a correlation: through two points there is always a line


def interval(successes: int, trials: int) -> tuple[float, float]:
    """Clopper and Pearson's (1934) for the success rate. It covers the true rate at least as often as it says."""
    tail, failures = (1 - CONFIDENCE) / 2, trials - successes
    low = betaincinv(successes, failures + 1, tail) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return float(low), float(high)


def paired_p(wins: int, losses: int) -> float:
    """McNemar's exact test, two-sided, from the starts at which only the one or only the other succeeded."""
    return 1.0 if wins == losses else min(2 * float(bdtr(min(wins, losses), wins + losses, 0.5)), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted by Holm's (1979) rule, so that a level holds for all of the tests together."""
    order, adjusted = np.argsort(p_values), np.zeros(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


def pearson(twin: ArrayLike, real: ArrayLike) -> float | None:
    """None for too few points, and when one side is the same everywhere."""
    x, y = np.asarray(twin, float), np.asarray(real, float)
    if len(x) < LEAST_POINTS or not (np.ptp(x) and np.ptp(y)):
        return None
    return float(np.corrcoef(x, y)[0, 1])


def pearson_interval(r: float, points: int) -> tuple[float, float] | None:
    """By Fisher's transformation, which is approximate and needs four points that are not on one line."""
    if points <= LEAST_POINTS or abs(r) > 1 - 1e-9:
        return None
    center, half = math.atanh(r), 1.96 / math.sqrt(points - 3)
    return math.tanh(center - half), math.tanh(center + half)


def mmrv(twin: ArrayLike, real: ArrayLike) -> float | None:
    """SIMPLER's mean maximum rank violation (Li et al., arXiv 2405.05941), 0..1. None for a single policy.

    Each policy is charged the largest real difference to one that it beats on one side only. So a tie in the twin
    charges the really better of the two, as in their code.
    """
    x, y = np.asarray(twin, float), np.asarray(real, float)
    if len(x) < 2:
        return None
    is_violated = (x[:, None] > x) != (y[:, None] > y)
    return float((is_violated * np.abs(y[:, None] - y)).max(1).mean())

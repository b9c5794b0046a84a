"""Fits a step of the joints into what limits and obstacles allow."""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from realissim.control.obstacles import Bounds


def within(vector: np.ndarray, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Shortened to fit, with its direction kept."""
    allowed = np.where(vector < 0, -least, most)
    over = np.abs(vector) > allowed + 1e-12
    return (vector * (allowed[over] / np.abs(vector[over])).min(initial=1)).clip(least, most)


def deflected(
    step: np.ndarray, metric: np.ndarray, bounds: Bounds, least: np.ndarray, most: np.ndarray, easing: float = 0.0
) -> np.ndarray:
    """The nearest step that keeps the bounds and regains up to `easing` metres of clearance; zero if none is found."""
    scale, eye = np.abs(most - least).max() + 1e-12, np.eye(len(step))
    rows = np.r_[bounds.rows, eye, -eye]
    missing = (np.r_[np.minimum(-bounds.room, easing), least, -most] - rows @ step) / scale
    if missing.max() <= 1e-9:
        return step
    # Lawson and Hanson's least-distance programming: the shortest y with G y >= h, by non-negative least squares.
    to_step = np.linalg.inv(np.linalg.cholesky(metric)).T
    system, unit = np.c_[rows @ to_step, missing].T, np.r_[np.zeros(len(step)), 1]
    try:
        residual = system @ nnls(system, unit, maxiter=30 * len(rows))[0] - unit
    except (RuntimeError, np.linalg.LinAlgError):
        return np.zeros_like(step)
    if -residual[-1] < 1e-6:  # the bounds contradict each other
        return deflected(step, metric, bounds, least, most) if easing else np.zeros_like(step)
    return (step - scale * to_step @ residual[:-1] / residual[-1]).clip(least, most)

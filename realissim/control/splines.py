"""A trajectory as ros2_control's trajectory controller runs it: a quintic between each two points."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import comb, perm

import numpy as np

_PIECES = 8  # of each segment, for bounds that are nearly tight
# From the values, slopes and curvatures at 0 and at 1 to the coefficients of the powers.
_HERMITE = np.linalg.inv([[perm(k, d) * end ** max(k - d, 0) for k in range(6)] for end in (0, 1) for d in range(3)])
_DERIVATIVE = np.diag(np.arange(1.0, 6), 1)
_TO_BERNSTEIN = np.array([[comb(i, k) / comb(5, k) for k in range(6)] for i in range(6)])
# A polynomial lies between its Bernstein coefficients. These give them for each piece, of each derivative.
_HULLS = np.array(
    [
        np.concatenate(
            [
                _TO_BERNSTEIN @ [[comb(k, i) * p ** max(k - i, 0) / _PIECES**k for k in range(6)] for i in range(6)]
                for p in range(_PIECES)
            ]
        )
        @ np.linalg.matrix_power(_DERIVATIVE, order)
        for order in range(4)
    ]
)


@dataclass(frozen=True, eq=False)
class Spline:
    """Before its first point and after its last, it stays there."""

    times_ns: np.ndarray  # [N] int64, increasing, at least two
    states: np.ndarray  # [N, 3, joints]: positions, velocities, accelerations

    @cached_property
    def _spans(self) -> np.ndarray:
        return np.diff(self.times_ns) / 1e9

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """[segments, 6, joints], in the share of the segment that has passed."""
        ends = np.concatenate([self.states[:-1], self.states[1:]], 1)
        ends[:, [0, 3]] -= self.states[:-1, :1]  # so that a joint at rest has no rounding error to differentiate
        coefficients = _HERMITE @ (ends * (self._spans[:, None] ** [0, 1, 2, 0, 1, 2])[..., None])
        coefficients[:, 0] = self.states[:-1, 0]
        return coefficients

    def at(self, times_ns: np.ndarray) -> np.ndarray:
        """The states [times, 3, joints]."""
        segments = np.clip(np.searchsorted(self.times_ns, times_ns, "right") - 1, 0, len(self._spans) - 1)
        spans, coefficients = self._spans[segments], self._coefficients[segments]
        powers = np.clip((times_ns - self.times_ns[segments]) / 1e9 / spans, 0, 1)[:, None] ** np.arange(6)
        weights = np.stack([powers, powers @ _DERIVATIVE, powers @ _DERIVATIVE @ _DERIVATIVE], 1)
        states = weights @ coefficients / (spans[:, None] ** np.arange(3))[..., None]
        states[times_ns >= self.times_ns[-1]] = self.states[-1]
        return states

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds [4, joints] on position, velocity, acceleration and jerk, at every instant."""
        hulls = _HULLS @ self._coefficients[:, None] / (self._spans[:, None] ** np.arange(4))[..., None, None]
        return hulls.min((0, 2)), hulls.max((0, 2))

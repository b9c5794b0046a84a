"""A commanded trajectory as the simulated robot runs it."""

from __future__ import annotations

import numpy as np

from realissim.control.commands import Trajectory
from realissim.control.limits import Limits

_PIECES = 4096  # into which a curved trajectory is cut, with 4 to 64 in each segment
_SHORTEST = 1e-8  # s, of a piece: one of no duration cannot be interpolated


class Path:
    """It starts at the arm's `positions`. Where it is faster than the limits it takes longer, and keeps its shape."""

    def __init__(
        self, trajectory: Trajectory, late: float, limits: Limits, positions: np.ndarray, velocities: np.ndarray
    ) -> None:
        """`late` seconds of the trajectory have passed. The joints that it does not name stay."""
        named = [index for index, name in enumerate(trajectory.names) if name in limits.names]
        columns = [limits.names.index(trajectory.names[index]) for index in named]
        first = min(int(np.searchsorted(trajectory.times, late)), len(trajectory.times) - 1)
        times = np.r_[0, np.maximum(trajectory.times[first:] - late, 1e-6)]
        points = np.tile(positions, (len(times), 1))
        points[1:, columns] = trajectory.positions[first:, named]
        source = np.arange(first, len(trajectory.times))
        if trajectory.velocities is not None:
            slopes = np.zeros_like(points)
            slopes[0, columns], slopes[1:, columns] = velocities[columns], trajectory.velocities[first:, named]
            pieces = min(max(_PIECES // len(source), 4), 64)
            times, points = _cubic(times, points, slopes.clip(-limits.velocity, limits.velocity), pieces)
            source = source.repeat(pieces)
        self._source = source  # for each piece, the trajectory's point that it leads to
        self._points = points.clip(np.minimum(limits.lower, positions), np.maximum(limits.upper, positions))
        travel = np.abs(np.diff(self._points, axis=0))
        spans = np.maximum(np.diff(times), (travel / limits.velocity).max(1, initial=_SHORTEST))
        self._times = np.r_[0, spans.cumsum()]
        self._left = np.r_[travel[::-1].cumsum(0)[::-1], np.zeros_like(travel[:1])]
        self.trajectory, self.elapsed = trajectory, 0.0

    @property
    def is_over(self) -> bool:
        return self.elapsed >= self._times[-1]

    @property
    def end(self) -> np.ndarray:
        return self._points[-1]

    @property
    def setpoint(self) -> np.ndarray:
        """Where the arm is to be now."""
        return self._at(self._points, self.elapsed)

    @property
    def last_point(self) -> int | None:
        """The index of the trajectory's point that was last passed."""
        passed = self._source[-1] if self.is_over else self._source[self._piece(self.elapsed)] - 1
        return int(passed) if passed >= 0 else None

    def advance(self, dt: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where it was, its velocity in these `dt` seconds, and how far each joint had yet to go."""
        before, left = self._at(self._points, self.elapsed), self._at(self._left, self.elapsed)
        self.elapsed += dt
        return before, (self._at(self._points, self.elapsed) - before) / dt, left

    def _piece(self, time: float) -> int:
        return min(int(np.searchsorted(self._times, time + 1e-9)), len(self._times) - 1) - 1

    def _at(self, values: np.ndarray, time: float) -> np.ndarray:
        piece = self._piece(time)
        share = min((time - self._times[piece]) / (self._times[piece + 1] - self._times[piece]), 1)
        return values[piece] + share * (values[piece + 1] - values[piece])


def _cubic(times: np.ndarray, points: np.ndarray, slopes: np.ndarray, pieces: int) -> tuple[np.ndarray, np.ndarray]:
    s, spans = np.arange(1, pieces + 1)[:, None] / pieces, np.diff(times)[:, None, None]
    start, change = points[:-1, None], np.diff(points, axis=0)[:, None]
    bulge = spans * s * (1 - s) * ((1 - s) * slopes[:-1, None] - s * slopes[1:, None])
    inner = (start + change * s * s * (3 - 2 * s) + bulge).reshape(-1, points.shape[1])
    return np.r_[0, (times[:-1, None, None] + spans * s).ravel()], np.concatenate([points[:1], inner])

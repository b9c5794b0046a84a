"""The twin's recent poses, so that a frame is compared with the instant at which it was taken."""

from __future__ import annotations

from bisect import bisect_left

import numpy as np

from realissim.geometry import poses


class History:
    def __init__(self, span_ns: int) -> None:
        self._span_ns = span_ns
        self._times: list[int] = []
        self._poses = np.zeros((0, 0, 7))  # [ticks, parts, 7]

    def append(self, time_ns: int, X_WP: np.ndarray) -> None:
        first = max(bisect_left(self._times, time_ns - self._span_ns) - 1, 0)
        end = bisect_left(self._times, time_ns)
        self._poses = np.concatenate([self._poses[first:end], X_WP[None]]) if end > first else X_WP[None].copy()
        self._times = [*self._times[first:end], time_ns]

    def covers(self, time_ns: int) -> bool:
        return time_ns >= self._times[-1] - self._span_ns

    def at(self, time_ns: int) -> np.ndarray:
        """[parts, 7]; the first or last poses outside the span."""
        after = bisect_left(self._times, time_ns)
        if after in (0, len(self._times)):
            return self._poses[min(after, len(self._times) - 1)].copy()
        start, end = self._times[after - 1 : after + 1]
        return poses.interpolate(self._poses[after - 1], self._poses[after], (time_ns - start) / (end - start))

    def shift(self, displacements: np.ndarray, pivots: np.ndarray) -> None:
        """Moves the whole past of the first parts with their present, or a late frame would correct them twice."""
        count = len(displacements)
        self._poses[:, :count] = poses.displace(self._poses[:, :count], displacements, pivots)

    def translate(self, shifts: np.ndarray) -> None:
        """As `shift`, for all parts and without turning them."""
        self._poses[..., :3] += shifts

    def overwrite(self, parts: int | slice | np.ndarray, X_WP: np.ndarray) -> None:
        """These parts have always been there."""
        self._poses[:, parts] = X_WP

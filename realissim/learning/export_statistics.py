"""The statistics by which LeRobot scales features, gathered in bounded memory."""

from __future__ import annotations

from typing import Any

import numpy as np

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_KEPT = 2**23  # numbers from which quantiles are taken
_LEVELS = np.arange(256) / 255


class VectorStatistics:
    """All is exact, but the quantiles of a very large export: they come from every second, fourth... row."""

    def __init__(self) -> None:
        self._count, self._stride = 0, 1
        self._kept: list[np.ndarray] = []
        self._mean = self._squares = np.zeros(1)
        self._min, self._max = np.full(1, np.inf), np.full(1, -np.inf)

    def add(self, values: np.ndarray) -> VectorStatistics:
        rows = values.reshape(len(values), -1).astype(float)
        self._kept.append(rows[-self._count % self._stride :: self._stride].copy())
        share, shift = len(rows) / (self._count + len(rows)), rows.mean(0) - self._mean
        self._squares = self._squares + len(rows) * rows.var(0) + shift**2 * self._count * share
        self._mean, self._count = self._mean + share * shift, self._count + len(rows)
        self._min, self._max = np.minimum(self._min, rows.min(0)), np.maximum(self._max, rows.max(0))
        while self._count * rows.shape[1] > _KEPT * self._stride:
            self._kept, self._stride = [np.concatenate(self._kept)[::2].copy()], 2 * self._stride
        return self

    def as_json(self) -> dict[str, Any]:
        quantiles = np.quantile(np.concatenate(self._kept), list(_QUANTILES.values()), axis=0)
        values = {"min": self._min, "max": self._max, "mean": self._mean, "std": np.sqrt(self._squares / self._count)}
        values |= dict(zip(_QUANTILES, quantiles, strict=True))
        return {key: array.tolist() for key, array in values.items()} | {"count": [self._count]}


class PictureStatistics:
    """By channel, from 0 to 1, each of the shape [3, 1, 1]."""

    def __init__(self) -> None:
        self._count, self._histograms = 0, np.zeros((3, 256))

    def add(self, rgb: np.ndarray) -> None:
        self._count += 1
        self._histograms += [np.bincount(rgb[..., channel].ravel(), minlength=256) for channel in range(3)]

    def merge(self, other: PictureStatistics) -> None:
        self._count += other._count
        self._histograms += other._histograms

    def as_json(self) -> dict[str, Any]:
        shares = self._histograms / self._histograms.sum(1, keepdims=True)
        mean, below = shares @ _LEVELS, shares.cumsum(1)
        values = {
            "min": _LEVELS[(shares > 0).argmax(1)],
            "max": _LEVELS[255 - (shares[:, ::-1] > 0).argmax(1)],
            "mean": mean,
            "std": np.sqrt((shares * (_LEVELS - mean[:, None]) ** 2).sum(1)),
        }
        values |= {key: _LEVELS[(below >= share).argmax(1)] for key, share in _QUANTILES.items()}
        return {key: array.reshape(3, 1, 1).tolist() for key, array in values.items()} | {"count": [self._count]}

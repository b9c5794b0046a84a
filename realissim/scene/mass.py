"""How mass is spread over a body."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class MassShape:
    """Mass properties that hold for any uniform density."""

    volume: float  # m^3
    center: np.ndarray  # [3] m
    unit_inertia: np.ndarray  # [3, 3] m^2: inertia about the centre per kilogram

    @classmethod
    def from_covariance(cls, volume: float, center: np.ndarray, covariance: np.ndarray) -> MassShape:
        return cls(float(volume), center, np.trace(covariance) * np.eye(3) - covariance)

    @classmethod
    def from_cubes(cls, centres: np.ndarray, volumes: np.ndarray) -> MassShape:
        weights = volumes / volumes.sum()
        center = weights @ centres
        own = weights @ volumes ** (2 / 3) / 12 * np.eye(3)
        return cls.from_covariance(volumes.sum(), center, (centres - center).T * weights @ (centres - center) + own)

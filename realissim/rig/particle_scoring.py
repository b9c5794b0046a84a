"""Scores a deformable's particles against its true material points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from realissim.errors import UserError

NEIGHBOURS = 4  # particles that carry each material point


@dataclass(frozen=True)
class ShapeScore:
    """One deformable's figures. Its material points are tied to the nearest particles at the first tick."""

    mean_mm: float
    p95_mm: float
    max_mm: float
    shape_mm: float  # the error left after a rigid alignment, while it is at least half as deformed as it ever is
    shape_if_rigid_mm: float  # the same for a tracker that keeps the first shape
    binding_mm: float  # from a material point to the nearest particle at the first tick, on average
    coverage_pct: float  # of the truth's duration, between the first tick and the last

    def __str__(self) -> str:
        return (
            f"mean {self.mean_mm:.2f} mm, p95 {self.p95_mm:.2f} mm, max {self.max_mm:.2f} mm, "
            f"shape {self.shape_mm:.2f} mm ({self.shape_if_rigid_mm:.2f} if rigid)"
        )


def score_particles(
    name: str, true_times: np.ndarray, true_points: np.ndarray, times: np.ndarray, particles: np.ndarray
) -> ShapeScore:
    """Compares at each of the truth's instants within the run, interpolating between ticks."""
    if particles.ndim != 3 or particles.shape[::2] != (len(times), 3) or not particles.size:
        raise UserError(f"`{name}` needs particles [N, 3] for each of the {len(times)} times, not {particles.shape}.")
    if not (np.isfinite(particles).all() and (np.diff(times) > 0).all()):
        raise UserError(f"The particles of `{name}` hold NaN, or their times do not increase.")
    covered = (true_times >= times[0] - 1e-6) & (true_times <= times[-1] + 1e-6)
    if len(times) < 2 or not covered.any():
        raise UserError(
            f"The particles of `{name}` span none of the truth's {true_times[0]:.3f} to {true_times[-1]:.3f} s. "
            "Times must be on the recording's clock."
        )
    start = np.array([max(times[0], true_times[0])])
    (origins,), (anchors,) = _interpolated(true_times, true_points, start), _interpolated(times, particles, start)
    distances, nearest = KDTree(anchors).query(origins, list(range(1, min(NEIGHBOURS, len(anchors)) + 1)))
    weights = 1 / (distances + 1e-9)
    travel = _interpolated(times, particles[:, nearest] - anchors[nearest], true_times[covered])
    estimate = origins + (travel * (weights / weights.sum(1, keepdims=True))[..., None]).sum(2)

    points = true_points[covered].astype(float)
    errors_mm = 1000 * np.linalg.norm(estimate - points, axis=2)
    deformation_mm = _unaligned_mm(points[:1], points)
    deformed = deformation_mm >= deformation_mm.max() / 2
    return ShapeScore(
        mean_mm=float(errors_mm.mean()),
        p95_mm=float(np.percentile(errors_mm, 95)),
        max_mm=float(errors_mm.max()),
        shape_mm=float(_unaligned_mm(estimate[deformed], points[deformed]).mean()),
        shape_if_rigid_mm=float(deformation_mm[deformed].mean()),
        binding_mm=float(1000 * distances[:, 0].mean()),
        coverage_pct=float(100 * np.ptp(times.clip(true_times[0], true_times[-1])) / np.ptp(true_times)),
    )


def _interpolated(times: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    place = np.interp(at, times, np.arange(len(times)))
    before = np.minimum(place.astype(int), len(times) - 2)
    fraction = (place - before).reshape(-1, *[1] * (values.ndim - 1))
    return (1 - fraction) * values[before] + fraction * values[before + 1]


def _unaligned_mm(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each of [T, N, 3], the mean distance that the best rigid motion of the points leaves (Kabsch)."""
    points, targets = (each - each.mean(1, keepdims=True) for each in (points, targets))
    u, _, vt = np.linalg.svd(points.swapaxes(1, 2) @ targets)
    u[:, :, 2] *= np.sign(np.linalg.det(u @ vt))[:, None]
    return 1000 * np.linalg.norm(points @ u @ vt - targets, axis=2).mean(1)

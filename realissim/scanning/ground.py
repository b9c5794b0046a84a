"""Finds the table's plane, and makes the views agree on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scanning.shots import Shot
from realissim.scene.fields import MAX_GROUND_TILT

SAMPLES = 4000  # points of each view
TRIALS = 300
ON_PLANE = 0.008  # m
LEAST_SHARE = 0.3  # of the weight of the points
LEAST_WIDTH = 0.025  # m, their standard deviation across the plane
AROUND_OBJECTS = 0.25  # m
WORKSPACE = 0.3  # m from the centre, at which two planes are compared
AGREES = 0.0007  # m


@dataclass(frozen=True, eq=False)
class Ground:
    plane: np.ndarray  # [4] in the world
    X_WT: np.ndarray  # the table's frame: turned least from the world's, with its origin under the world's
    center: np.ndarray  # [3] in the table's frame: where the cameras look


def find_ground(shots: Sequence[Shot], near: np.ndarray, given: np.ndarray) -> tuple[Ground, list[Shot]]:
    """The shots come back in the table's frame, each tilted and lifted so that its own table lies at z = 0.

    The `given` plane is kept if it is as good as the one found.
    """
    rng = np.random.default_rng(0)
    samples = [_samples(shot, near, rng) for shot in shots]
    points, weights = (np.concatenate(column) for column in zip(*samples, strict=True))
    common = _consensus(points, weights, np.array([shot.X_TC[:3] for shot in shots]), rng)
    center = np.average(points, 0, weights * (np.abs(_heights(common, points)) < ON_PLANE))
    own = [_refined(common, *sample) for sample in samples]
    # Two views that agree outvote a third.
    planes = np.array([plane for plane in own if plane is not None] or [common])
    normal = np.median(planes[:, :3], 0) / np.linalg.norm(np.median(planes[:, :3], 0))
    plane = np.append(normal, np.median(planes @ np.append(center, 1)) - normal @ center)
    plane = given if gap_between(plane, given, center) < AGREES else plane
    X_WT = poses.make((0, 0, -plane[3] / plane[2]), _turn(np.array([0, 0, 1.0]), plane[:3]))
    levelled = []
    for shot, seen in zip(shots, own, strict=True):
        X_WC = shot.X_TC
        if seen is not None and gap_between(seen, plane, center) > AGREES:
            X_WC = poses.compose(_onto(seen, plane, center), X_WC)
        levelled.append(_with_roughness(replace(shot, X_TC=poses.compose(poses.invert(X_WT), X_WC))))
    return Ground(plane, X_WT, poses.transform_points(poses.invert(X_WT), center) * (1, 1, 0)), levelled


def gap_between(a: np.ndarray, b: np.ndarray, center: np.ndarray) -> float:
    """m, the most within the workspace."""
    return float(abs(_heights(a - b, center)) + WORKSPACE * np.linalg.norm(a[:3] - b[:3]))


def _heights(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ plane[:3] + plane[3]


def _turn(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.append(np.cross(start, end), 1 + start @ end)


def _onto(seen: np.ndarray, plane: np.ndarray, center: np.ndarray) -> np.ndarray:
    """The least motion that lays one plane on the other."""
    turn = poses.make(orientation=_turn(seen[:3], plane[:3]))[3:]
    start, end = (center - p[:3] * _heights(p, center) for p in (seen, plane))
    return poses.make(end - poses.rotate(turn, start), turn)


def _samples(shot: Shot, near: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The table is what lies close, mid-picture and around the objects; a floor or a wall may well be larger."""
    chosen = rng.permutation(np.flatnonzero(shot.steady))[:SAMPLES]
    rows, columns = np.unravel_index(chosen, shot.depth.shape)
    points, (height, width) = shot.points[rows, columns].astype(float), shot.depth.shape
    weights = (
        np.exp(-4 * ((rows / height - 0.5) ** 2 + (columns / width - 0.5) ** 2))
        / (0.3 + shot.depth[rows, columns]) ** 2
    )
    if len(near):
        weights *= 0.1 + np.exp(-((points[:, None] - near) ** 2).sum(-1).min(1) / (2 * AROUND_OBJECTS**2))
    return points, weights


def _consensus(points: np.ndarray, weights: np.ndarray, eyes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    best, best_share = np.zeros(4), 0.0
    if len(points) >= 100:
        weights = weights / weights.sum()
        a, b, c = points[rng.choice(len(points), (3, TRIALS), p=weights)]
        normals = np.cross(b - a, c - a)
        normals *= np.sign(normals[:, 2:]) / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)
        for plane in np.c_[normals, -(normals * a).sum(1)]:
            if plane[2] > np.cos(MAX_GROUND_TILT) and (_heights(plane, eyes) > 0).all():
                share = weights @ (np.abs(_heights(plane, points)) < 2 * ON_PLANE)
                best, best_share = (plane, share) if share > best_share else (best, best_share)
    if best_share < LEAST_SHARE or (plane := _refined(best, points, weights)) is None:
        raise UserError(
            f"No table was found: the best level plane under the cameras holds {best_share:.0%} of the depth points. "
            "Let the cameras see more of the bare table, and check their poses and that the world's z is up."
        )
    return plane


def _refined(plane: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """None if too little of the plane is seen."""
    for reach in ON_PLANE * np.array([4, 3, 2, 1.5, 1, 1, 0.7, 0.7]):
        trust = weights * (1 - (_heights(plane, points) / reach) ** 2).clip(0) ** 2
        if np.count_nonzero(trust) < 50 or trust.sum() < 0.3 * LEAST_SHARE * weights.sum():
            return None
        center = np.average(points, 0, trust)
        variances, axes = np.linalg.eigh(np.cov(points.T, aweights=trust))
        if variances[1] < LEAST_WIDTH**2:
            return None
        normal = axes[:, 0] * np.sign(axes[2, 0])
        plane = np.append(normal, -normal @ center)
    return plane


def _with_roughness(shot: Shot) -> Shot:
    """Measured on the table, so it includes how far the sensor bends it."""
    near = (np.abs(shot.heights) < 2 * ON_PLANE) & (shot.rays[..., 2] < -0.2)
    if near.sum() < 100:
        return shot
    errors = np.array([shot.points[near, 2], shot.heights[near]]) / shot.rays[near, 2] / shot.depth[near] ** 2
    roughness, waviness = (1.48 * np.median(np.abs(errors), axis=1)).tolist()
    return replace(shot, roughness=roughness, waviness=waviness)

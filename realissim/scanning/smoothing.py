"""Takes the sensor's noise out of an object's points: flat faces become exact planes, and the rest is smoothed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

NEIGHBOURS = 28
MOST_POINTS = 12_000  # from which the surface is estimated
MOST_PLANES = 24
LEAST_SHARE = 0.015  # of the points, for a plane
ALIGNED = np.cos(np.radians(22))
SNAP = np.radians(3)  # a face this close to upright or level, and no clearly better for being askew, is made so


@dataclass(frozen=True, eq=False)
class Smooth:
    """A surface, as points with outward normals."""

    points: np.ndarray  # [N, 3]
    normals: np.ndarray  # [N, 3]
    supports: np.ndarray  # [K, 4] the planes of the faces that have the whole object behind them

    def around(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point and the normal of the surface nearest to each."""
        nearest = cKDTree(self.points).query(points)[1]
        return self.points[nearest], self.normals[nearest]


def smooth(points: np.ndarray, sights: np.ndarray, noise: float) -> Smooth:
    """`sights` [N, 3] are unit vectors from the cameras to the points, along which the noise (m) lies."""
    if len(points) > MOST_POINTS:
        chosen = np.random.default_rng(0).permutation(len(points))[:MOST_POINTS]
        points, sights = points[chosen], sights[chosen]
    neighbours = cKDTree(points).query(points, k=min(NEIGHBOURS, len(points)))[1]
    once, normals = _flattened(points, sights, neighbours)
    neighbours = cKDTree(once).query(once, k=neighbours.shape[1])[1]
    twice, normals = _flattened(once, sights, neighbours)
    # Smoothing shrinks what is curved; the second round's shrinking shows by how much.
    result = twice + 2 * normals * ((once - twice) * normals).sum(1)[neighbours].mean(1, keepdims=True)
    planes, members = _planes(points, sights, once, normals, neighbours, max(0.5 * noise, 0.0004))
    if len(planes):
        result, normals = _onto_planes(points, sights, result, normals, planes, members, max(noise, 0.0005))
    beyond = (result @ planes[:, :3].T + planes[:, 3] > max(noise, 0.001)).mean(0)
    return Smooth(result, normals, planes[beyond < 0.01])


def _flattened(points: np.ndarray, sights: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    around = points[neighbours]
    centers = around.mean(1)
    around = around - centers[:, None]
    normals = np.linalg.eigh(around.transpose(0, 2, 1) @ around)[1][..., 0]
    normals *= -np.sign((normals * (sights + sights[neighbours].mean(1))).sum(1, keepdims=True) + 1e-12)
    return points + normals * ((centers - points) * normals).sum(1, keepdims=True), normals


def _planes(
    raw: np.ndarray, sights: np.ndarray, points: np.ndarray, normals: np.ndarray, neighbours: np.ndarray, reach: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """[K, 4], largest first, and the points on each."""
    rng, free = np.random.default_rng(0), np.ones(len(points), bool)
    steady = normals[neighbours].mean(1)
    steady /= np.linalg.norm(steady, axis=1, keepdims=True) + 1e-12
    planes, members, least = [], [], max(LEAST_SHARE * len(points), 25)
    for _ in range(MOST_PLANES):
        left = np.flatnonzero(free)
        if len(left) < least:
            break
        tried = rng.choice(left, 60)
        offsets = (points[neighbours[tried]].mean(1) * steady[tried]).sum(1)
        near = np.abs(points[left] @ steady[tried].T - offsets) < 1.5 * reach
        fits = near & (normals[left] @ steady[tried].T > ALIGNED)
        own, normal = left[fits[:, fits.sum(0).argmax()]], steady[tried[fits.sum(0).argmax()]]
        for _ in range(3):
            if len(own) >= least:
                plane = _fitted(points[own], normal)
                gaps = points[left] @ plane[:3] + plane[3]
                own = left[(np.abs(gaps) < 1.5 * reach) & (normals[left] @ plane[:3] > ALIGNED)]
        if len(own) < least:
            break
        free[own] = False
        if not _is_curved(points[own], plane, reach):
            planes.append(_squared_up(raw[own], sights[own], plane, reach))
            members.append(own)
            free &= (np.abs(points @ plane[:3] + plane[3]) > 3 * reach) | (normals @ plane[:3] < ALIGNED)
    return np.reshape(planes, (-1, 4)), members


def _fitted(points: np.ndarray, roughly: np.ndarray) -> np.ndarray:
    center = points.mean(0)
    normal = np.linalg.eigh((points - center).T @ (points - center))[1][:, 0]
    normal *= np.sign(normal @ roughly)
    return np.append(normal, -normal @ center)


def _is_curved(points: np.ndarray, plane: np.ndarray, reach: float) -> bool:
    """Whether a paraboloid explains much of what the plane leaves, or the points are too narrow a strip to tell."""
    centred = points - points.mean(0)
    u, v = (centred @ np.linalg.eigh(centred.T @ centred)[1][:, 1:]).T
    terms, gaps = np.c_[np.ones(len(u)), u, v, u * u, u * v, v * v], points @ plane[:3] + plane[3]
    explained = terms @ np.linalg.lstsq(terms, gaps, rcond=None)[0]
    return bool(u.std() < 2 * reach or explained.var() > max(0.3 * gaps.var(), (0.15 * reach) ** 2))


def _squared_up(raw: np.ndarray, sights: np.ndarray, plane: np.ndarray, reach: float) -> np.ndarray:
    """Fitted to the raw points, which smoothing has not rounded off."""
    normal = plane[:3].copy()
    for square in (normal * (1, 1, 0), normal * (0, 0, 1)):
        if (length := np.linalg.norm(square)) > np.cos(SNAP):
            spreads = [(raw @ candidate).var() for candidate in (normal, square / length)]
            normal = square / length if spreads[1] - spreads[0] < (0.3 * reach) ** 2 else normal
    return np.append(normal, -np.average(raw @ normal, weights=1 / (0.1 + (sights @ normal) ** 2)))


def _onto_planes(
    raw: np.ndarray,
    sights: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    planes: np.ndarray,
    members: list[np.ndarray],
    noise: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Points in and beside a face move onto it, which sharpens the edges that smoothing has rounded."""
    costs = np.full((len(planes), len(raw)), np.inf)
    for cost, plane, own in zip(costs, planes, members, strict=True):
        tree = cKDTree(points[own])
        spacing = np.median(tree.query(points[own][::10], k=5)[0][:, -1])
        apart = tree.query(points, distance_upper_bound=3 * spacing)[0]
        gaps = np.abs(points @ plane[:3] + plane[3])
        near = (gaps < noise) & (sights @ plane[:3] < 0.05) & (normals @ plane[:3] > 0.4)
        cost[near] = (gaps + 0.3 * apart)[near]
    best, moved = planes[costs.argmin(0)], np.isfinite(costs.min(0))[:, None]
    flat = points - best[:, :3] * ((points * best[:, :3]).sum(1) + best[:, 3])[:, None]
    return np.where(moved, flat, points), np.where(moved, best[:, :3], normals)

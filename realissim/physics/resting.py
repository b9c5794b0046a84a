"""The ways in which an object can lie on a level support."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from realissim.physics.hull import hull_sides
from realissim.physics.particle_skin import contact_surface
from realissim.scene.description import SceneObject

MAX_ORIENTATIONS = 12
MIN_SEPARATION = np.radians(25)  # between the orientations of a round thing, which has no end of them


class Resting(NamedTuple):
    down: np.ndarray  # [3] unit, in O
    height: float  # m, of the centre of mass above the support
    share: float  # of all directions from the centre of mass, those that pass through this side


def resting_orientations(item: SceneObject) -> list[Resting]:
    """The stable sides of the convex hull, the largest share first. There is always at least one."""
    points = np.asarray(contact_surface(item).vertices, float) - item.center_of_mass
    sides = hull_sides(points)
    stable = [side for side in sides if _passes_through(side.normal, side.triangles)]
    found = [
        Resting(side.normal, float((points @ side.normal).max()), _solid_angle(side.triangles) / (4 * np.pi))
        for side in stable or [min(sides, key=lambda side: side.offset)]
    ]
    kept: list[Resting] = []
    for resting in sorted(found, key=lambda resting: -resting.share):
        if all(resting.down @ other.down < np.cos(MIN_SEPARATION) for other in kept):
            kept.append(resting)
    if len(kept) <= MAX_ORIENTATIONS:
        return kept
    # Of too many, take those that are both likely and unlike the ones already taken.
    downs, shares = np.array([resting.down for resting in kept]), np.array([resting.share for resting in kept])
    chosen = [0]
    while len(chosen) < MAX_ORIENTATIONS:
        chosen.append(int((shares * (1 - (downs @ downs[chosen].T).max(1))).argmax()))
    return [kept[index] for index in sorted(chosen)]


def _passes_through(direction: np.ndarray, triangles: np.ndarray) -> bool:
    """Whether the line from the origin along `direction` meets one of the triangles, whatever their winding."""
    turns = np.cross(triangles, np.roll(triangles, -1, 1)) @ direction
    return bool(((turns >= -1e-12).all(1) | (turns <= 1e-12).all(1)).any())


def _solid_angle(triangles: np.ndarray) -> float:
    rays = triangles / (np.linalg.norm(triangles, axis=-1, keepdims=True) + 1e-30)
    return float(2 * np.arctan2(np.abs(np.linalg.det(rays)), 1 + (rays * np.roll(rays, 1, 1)).sum((1, 2))).sum())

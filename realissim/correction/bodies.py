"""The few numbers about a body's shape that correction needs in every tick."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from realissim.correction.symmetry import spin_axes
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.description import SceneObject
from realissim.scene.shapes import Gaussians, Particles

PLAIN = 0.03  # the spread of colours under which a body has no pattern
PRINTED = 0.2  # the share of a scanned surface that stands out, from which it has one
SCAN_ROUGHNESS = 0.1  # of the radius
NEAR = 0.03  # m; nearer points are projected as if they were this far


def outermost(points: np.ndarray, count: int) -> np.ndarray:
    """[count, 3]: the farthest point in each of so many directions."""
    return points[(points @ np.random.default_rng(0).normal(size=(3, count))).argmax(0)]


def _is_plain(skin: Gaussians) -> bool:
    if skin.unseen is None or skin.unseen.all():
        return bool(skin.colors.std(0).max() < PLAIN)
    # A scan's colours hold the light, which goes by the normal, and along its edges some of the background.
    areas = np.sort(skin.scales, 1)[:, 1:].prod(1) * ~skin.unseen
    normals, weights = skin.normals.astype(float), np.sqrt(areas)[:, None]
    terms = np.c_[normals, (normals[:, :, None] * normals[:, None]).reshape(-1, 9)]
    shaded = terms @ np.linalg.lstsq(terms * weights, skin.colors * weights, rcond=None)[0]
    return bool(np.average(np.linalg.norm(skin.colors - shaded, axis=1) > 4 * PLAIN, weights=areas) < PRINTED)


@dataclass(frozen=True, eq=False)
class Extent:
    center: np.ndarray  # [3] the centre of mass, in the object's frame
    corners: np.ndarray  # [N, 3] its outermost points in many directions
    radius: float  # m, root mean square from the centre: turns an angle into a typical distance
    color: np.ndarray  # [3] its mean albedo
    particles: Particles
    spin_axes: np.ndarray  # [0..3, 3] about which it can turn without looking any different

    @classmethod
    def of(cls, body: SceneObject) -> Extent:
        means = body.gaussians.means.astype(float)
        points = means if body.surface is None else body.surface.vertices.astype(float)
        corners = np.unique(outermost(points, 80), axis=0)
        radius = float(np.sqrt(((means - body.center_of_mass) ** 2).sum(1).mean()))
        axes, roughness = np.zeros((0, 3)), 0.0 if body.gaussians.unseen is None else SCAN_ROUGHNESS
        if _is_plain(body.gaussians):
            axes = spin_axes(means - body.center_of_mass, body.inertia, roughness)
        return cls(body.center_of_mass, corners, radius, body.gaussians.colors.mean(0), body.particles, axes)

    @property
    def metric(self) -> np.ndarray:
        """[6]: metres per unit of each component of a displacement."""
        return np.array([1, 1, 1, self.radius, self.radius, self.radius])

    def pixels(self, intrinsics: Intrinsics, X_CO: np.ndarray) -> np.ndarray:
        """[N, 2] of the corners; empty when the body is behind the camera."""
        points = poses.transform_points(X_CO, self.corners)
        if points[:, 2].max() < NEAR:
            return np.zeros((0, 2))
        points[:, 2] = np.maximum(points[:, 2], NEAR)
        return intrinsics.project(points)

    def overlap(self, X_WO: np.ndarray, other: Extent, X_WOther: np.ndarray) -> float:
        """The share of this body's particles that lie in the other."""
        points = self.particles.positions[:: max(len(self.particles) // 64, 1)]
        points = poses.transform_points(poses.compose(poses.invert(X_WOther), X_WO), points)
        gaps = np.linalg.norm(points[:, None] - other.particles.positions, axis=2) - 1.4 * other.particles.radii
        return float((gaps.min(1) < 0).mean())

    def support_on_plane(self, X_WO: np.ndarray, up: np.ndarray) -> np.ndarray:
        """[6, 6] as `Simulator.support` would give it, were the body lying on a plane with this normal."""
        arms = poses.rotate(X_WO[3:], self.corners - self.center)
        heights = arms @ up
        touching = arms[heights < heights.min() + 0.15 * self.radius]
        rows = np.c_[np.tile(up, (len(touching), 1)), np.cross(touching, up)]
        return rows.T @ rows / len(rows)

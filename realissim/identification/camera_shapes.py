"""The meshes whose outlines cameras are fitted to."""

from __future__ import annotations

import numpy as np
import warp as wp
from scipy import ndimage

from realissim.geometry import poses
from realissim.geometry.isosurface import zero_surface
from realissim.scene.description import SceneObject
from realissim.scene.shapes import Surface

DENTS = 32  # smooth bumps by which an object's true surface may differ from its mesh
_VOXELS = 72  # along the longest side of an object that is only Gaussians
_SEALED = 3  # voxels: gaps of up to this radius are closed
_MOST_GAUSSIANS = 4000


class Shape:
    def __init__(self, surface: Surface) -> None:
        self.vertices, faces = surface.vertices.astype(float), surface.faces.astype(np.int64)
        self.mesh = wp.Mesh(
            wp.array(self.vertices, wp.vec3, device="cpu"), wp.array(faces.ravel(), wp.int32, device="cpu")
        )
        self.center = (self.vertices.min(0) + self.vertices.max(0)) / 2
        self.radius = float(np.linalg.norm(self.vertices - self.center, axis=1).max())
        a, b, c = self.vertices[faces].transpose(1, 0, 2)
        normals = np.cross(b - a, c - a)
        self._planes = np.c_[normals, -(normals * a).sum(1)].astype(np.float32)

        # Each edge once, with the face that it runs anticlockwise around and the face beyond it, or -1.
        starts, ends, count = faces.ravel(), np.roll(faces, -1, 1).ravel(), len(self.vertices)
        keys = starts * count + ends
        order = np.argsort(keys)
        twins = order[np.searchsorted(keys[order], ends * count + starts).clip(max=len(keys) - 1)]
        paired = keys[twins] == ends * count + starts
        kept = np.flatnonzero(~paired | (starts < ends))
        self._edges, self._faces = np.c_[starts, ends][kept], (kept // 3, np.where(paired, twins // 3, -1)[kept])

        self._dents, self._dent_width = _spread(np.r_[self.vertices, (a + b) / 2, (b + c) / 2], DENTS)

    def contour(self, eye_P: np.ndarray) -> np.ndarray:
        """[E, 2, 3] the edges at which the surface turns away from the eye. Outwards is along edge x ray."""
        facing = self._planes @ np.append(eye_P, 1).astype(np.float32) > 0
        own, beyond = self._faces
        chosen = np.flatnonzero((facing.take(own) != facing.take(beyond)) | (beyond < 0))
        edges = self._edges[chosen]
        return self.vertices[np.where(facing[own[chosen], None], edges[:, ::-1], edges)]

    def dent_weights(self, points_P: np.ndarray) -> np.ndarray:
        """[N, DENTS] how far each point moves outwards with each dent."""
        squared = ((points_P[:, None] - self._dents) ** 2).sum(2)
        weights = np.exp((squared.min(1, keepdims=True) - squared) / (2 * self._dent_width**2))
        return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _spread(points: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """`count` of the points, far from each other, and about how far."""
    points = points[:: len(points) // 4000 + 1]
    chosen, gaps = [], np.full(len(points), np.inf)
    for _ in range(count):
        chosen.append(points[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(points - chosen[-1], axis=1))
    return np.array(chosen), float(max(gaps.max(), 0.1 * np.ptp(points, axis=0).max()))


def object_surface(item: SceneObject) -> Surface:
    """Its mesh, or else the surface around its particles and the opaque cores of its Gaussians."""
    if item.surface is not None:
        return item.surface
    gaussians, particles = item.gaussians, item.particles
    largest = np.argsort(-gaussians.opacities * gaussians.scales.prod(1) / gaussians.scales.min(1))[:_MOST_GAUSSIANS]
    balls = np.arange(len(particles))[:: len(particles) // _MOST_GAUSSIANS + 1]
    step = (np.ptp(particles.positions, axis=0).max() + 2 * particles.radii.max()) / _VOXELS
    margin = 6 * step + particles.radii.max()
    low = particles.positions.min(0) - margin
    density = np.zeros(np.ceil((particles.positions.max(0) + margin - low) / step).astype(int) + 1)

    def add(mean: np.ndarray, axes: np.ndarray, scales: np.ndarray, opacity: float) -> None:
        center, scales = (mean - low) / step, np.maximum(scales / step, 0.6)
        reach = 2.5 * np.linalg.norm(axes * scales, axis=1)
        first, end = (bound.clip(0, density.shape).astype(int) for bound in (center - reach, center + reach + 2))
        window = tuple(map(slice, first, end))
        offsets = (np.moveaxis(np.mgrid[window], 0, -1) - center) @ (axes / scales)
        density[window] += opacity * np.exp(-0.5 * (offsets**2).sum(-1))

    for i, axes in zip(largest, poses.rotation_matrix(gaussians.orientations[largest]), strict=True):
        add(gaussians.means[i], axes, gaussians.scales[i], gaussians.opacities[i])
    for i in balls:
        add(particles.positions[i], np.eye(3), np.full(3, 0.6 * particles.radii[i]), 1.0)
    solid = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(density > 0.5, _SEALED + 3), iterations=_SEALED))
    vertices, faces = zero_surface(0.5 - ndimage.gaussian_filter(solid.astype(np.float32), 0.9))
    return Surface(low + step * (vertices - _SEALED - 3), faces)

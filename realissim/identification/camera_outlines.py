"""Probes: points on the outlines of links and rigid objects that a camera should see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import warp as wp

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.identification import camera_kernels
from realissim.identification.camera_shapes import Shape, object_surface
from realissim.scene.description import Scene

NEAR = 0.03  # m; what is nearer to the lens is neither probed nor hides anything, as the camera's own housing
SPACING = 3.0  # px between probes, at least
MOST_ON_LINKS, MOST_ON_OBJECT = 160, 80  # probes in a picture
_MOST_RAYS = 900  # for a picture
_CLEARANCES = (0.2, 2.5)  # px outside a probe at which rays must pass
_FREE_DEPTH = 0.008  # m by which those rays must get beyond it
_BURIED = 0.002  # m under the ground


@dataclass(frozen=True, eq=False)
class Probes:
    """In the order of their views, and then of their parts."""

    views: np.ndarray  # [N]
    parts: np.ndarray  # [N]
    points: np.ndarray  # [N, 3] m in the part's frame
    tangents: np.ndarray  # [N, 3] unit, in the part's frame; outwards is along tangent x ray

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, chosen: np.ndarray) -> Probes:
        return Probes(*(array[chosen] for array in vars(self).values()))

    @classmethod
    def joined(cls, pieces: Sequence[Probes]) -> Probes:
        empty = cls(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 3)), np.zeros((0, 3)))
        return cls(*(np.concatenate([vars(piece)[name] for piece in (empty, *pieces)]) for name in vars(empty)))


class Outlines:
    """The parts are the scene's bodies, its fixtures and then its links."""

    def __init__(self, scene: Scene) -> None:
        surfaces = [object_surface(item) for item in (*scene.bodies, *scene.fixtures)]
        self.first_link, self._ground = len(surfaces), scene.ground
        links = [link.visual or link.surface for link in scene.links]
        self.shapes = {part: Shape(s) for part, s in enumerate([*surfaces, *links]) if s is not None and len(s.faces)}

    def probes(self, view: int, k: Intrinsics, X_WC: np.ndarray, X_WP: np.ndarray, shown: np.ndarray) -> Probes:
        """For parts at `X_WP` [P, 7], of which those `shown` [P] are there."""
        X_CP = poses.compose(poses.invert(X_WC), X_WP)
        R_CP, eyes = poses.rotation_matrix(X_CP[:, 3:]), poses.invert(X_CP)[:, :3]
        found = {
            part: shape.contour(eyes[part])
            for part, shape in self.shapes.items()
            if shown[part] and _may_see(k, R_CP[part] @ shape.center + X_CP[part, :3], shape.radius)
        }
        if not found:
            return Probes.joined([])
        parts, edges = np.repeat(list(found), [len(own) for own in found.values()]), np.vstack(list(found.values()))
        edges_C = np.vstack([own.reshape(-1, 3) @ R_CP[part].T + X_CP[part, :3] for part, own in found.items()])
        edges_C = edges_C.reshape(-1, 2, 3)
        edge, along = _samples(k, edges_C)
        (starts, ends), parts = edges_C[edge].transpose(1, 0, 2), parts[edge]
        points_C = starts + along * (ends - starts)
        pixels, outwards = k.project(points_C), _unit(np.cross(ends - starts, points_C))
        kept = np.flatnonzero(
            ((pixels > 0) & (pixels < (k.width - 1, k.height - 1))).all(1)
            & (poses.transform_points(X_WC, points_C) @ self._ground[:3] + self._ground[3] > -_BURIED)
        )
        for clearance in _CLEARANCES:
            beside = points_C[kept] + clearance / k.fx * points_C[kept, 2:] * outwards[kept]
            kept = kept[~self.blocked(np.zeros(3), beside + _FREE_DEPTH * _unit(beside), X_CP, shown)]
        kept = kept[np.sort(np.unique((pixels[kept] // SPACING) @ (1, k.width), return_index=True)[1])]
        groups = np.minimum(parts[kept], self.first_link)
        for group in np.unique(groups):
            own = np.flatnonzero(groups == group)
            most = MOST_ON_LINKS if group == self.first_link else MOST_ON_OBJECT
            groups[np.random.default_rng(view).permutation(own)[most:]] = -1
        kept = kept[groups >= 0]
        starts, ends = edges[edge[kept]].transpose(1, 0, 2)
        return Probes(
            np.full(len(kept), view), parts[kept], starts + along[kept] * (ends - starts), _unit(ends - starts)
        )

    def blocked(self, eye: np.ndarray, ends: np.ndarray, X_WP: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """[N] whether a part lies between the eye and each of `ends` [N, 3]."""
        parts = [part for part in self.shapes if shown[part]]
        if not parts or not len(ends):
            return np.zeros(len(ends), bool)
        meshes = wp.array([self.shapes[part].mesh.id for part in parts], wp.uint64, device="cpu")
        X_PW = wp.array(poses.invert(X_WP[parts]), wp.transform, device="cpu")
        result = wp.zeros(len(ends), int, device="cpu")
        arguments = [meshes, X_PW, wp.vec3(*eye), NEAR, wp.array(ends, wp.vec3, device="cpu"), result]
        wp.launch(camera_kernels.find_blocked, len(ends), arguments, device="cpu")
        return result.numpy() > 0


def _may_see(k: Intrinsics, center_C: np.ndarray, radius: float) -> bool:
    inwards = np.array([[k.fx, 0, k.cx], [0, k.fy, k.cy], [-k.fx, 0, k.width - k.cx], [0, -k.fy, k.height - k.cy]])
    return bool((_unit(inwards) @ center_C > -radius).all())


def _samples(k: Intrinsics, edges_C: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edge [N] of each point, and how far along it [N, 1] that is: evenly spaced in the picture."""
    x, y, z = edges_C.T.astype(np.float32, order="C")  # each [2 ends, E]
    nearness = 1 / np.maximum(z, NEAR)
    u, v = (k.fx * x * nearness + k.cx).clip(0, k.width), (k.fy * y * nearness + k.cy).clip(0, k.height)
    inside = (z.min(0) > NEAR) & (u.max(0) > 0) & (u.min(0) < k.width) & (v.max(0) > 0) & (v.min(0) < k.height)
    lengths = (np.hypot(u[1] - u[0], v[1] - v[0]) * inside).astype(float)
    ends, total = lengths.cumsum(), lengths.sum()
    step = max(0.7 * SPACING, total / _MOST_RAYS)
    marks = np.arange(step / 2, total - 1e-6, step)
    edge = np.searchsorted(ends, marks)
    return edge, (1 - (ends[edge] - marks) / lengths[edge])[:, None]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)

"""Draws what `Renderer` draws, for fixed cameras and plain rigid props, in a fraction of software OpenGL's time.

OpenGL draws the empty room once for each camera. The arm, the props and their shadows are then ray-cast over it.
"""

from __future__ import annotations

from contextlib import closing
from typing import Any

import numpy as np
import warp as wp
from scipy.spatial import ConvexHull

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.rig import ray_kernels
from realissim.rig.backend import import_mujoco
from realissim.rig.model import HIDDEN, TABLE_CENTER, TABLE_HALF_SIDE, VISIBLE
from realissim.rig.renderer import Renderer
from realissim.rig.world import World

_MOST_SOLIDS = 31  # they are bits of an integer
_FACES = np.r_[np.eye(3), -np.eye(3)]


class RayTracer(Renderer):
    """Depth and labels, and colour from any other place or in other light, still come from OpenGL."""

    def __init__(self, world: World) -> None:
        layout, model = world.layout, world.model
        is_plain = all(prop.shape.texture is None for prop in layout.props)
        if not is_plain or layout.deformables or layout.board or layout.has_hand:
            raise ValueError("only the arm and plain rigid props can be ray-cast")
        groups = model.geom_group.copy()
        model.geom_group[model.geom_bodyid > 0] = HIDDEN
        with closing(Renderer(world)) as empty:
            fixed = [camera for camera in layout.cameras if camera.parent_link is None]
            self._rooms = {(c.intrinsics, c.pose.tobytes()): empty.color(c.intrinsics, c.pose) for c in fixed}
        model.geom_group[:] = groups
        super().__init__(world)
        self._build_solids()
        self._view = view = ray_kernels.View()
        view.sun, view.fill = (wp.vec3(-each / np.linalg.norm(each)) for each in model.light_dir)
        view.strengths = wp.vec3(model.vis.headlight.ambient[0], *model.light_diffuse[:, 0])
        view.table = wp.vec4(*np.subtract(TABLE_CENTER, TABLE_HALF_SIDE), *np.add(TABLE_CENTER, TABLE_HALF_SIDE))
        wp.load_module(ray_kernels, device="cpu")  # now, so that no picture waits for the compiler

    def color(self, intrinsics: Intrinsics, X_WC: np.ndarray) -> np.ndarray:
        room = self._rooms.get((intrinsics, X_WC.tobytes()))
        if room is None or self._world.brightness != 1:
            return super().color(intrinsics, X_WC)
        data, view, picture = self._world.data, self._view, room.copy()
        R_WG = data.geom_xmat.reshape(-1, 3, 3)[self._geoms]
        solids, planes = self._solids.numpy(), self._planes.numpy()  # they share their memory
        solids["center"] = data.geom_xpos[self._geoms] + np.einsum("sij,sj->si", R_WG, self._centers_G)
        solids["axis"] = R_WG[:, :, 2] * self._is_cylinder[:, None]
        planes[:, :3] = np.einsum("pij,pj->pi", R_WG[self._owners], self._normals_G)
        view.eye = wp.vec3(X_WC[:3])
        view.rays = wp.mat33(poses.rotation_matrix(X_WC[3:]) @ np.linalg.inv(intrinsics.matrix))
        view.spread = ray_kernels.TILE / np.sqrt(2) / min(intrinsics.fx, intrinsics.fy)
        tiles = [-(-side // ray_kernels.TILE) for side in picture.shape[:2]]
        pixels = wp.array(picture, dtype=wp.uint8, device="cpu", copy=False)
        wp.launch(ray_kernels.draw, tiles, [view, self._solids, self._planes, pixels], device="cpu")
        return picture

    def _build_solids(self) -> None:
        model = self._world.model
        geoms = np.flatnonzero((model.geom_group == VISIBLE) & (model.geom_bodyid > 0))
        parts = [(geom, *part) for geom in geoms for part in self._parts(model.geom(geom))]
        if len(parts) > _MOST_SOLIDS:
            raise ValueError(f"only {_MOST_SOLIDS} convex parts can be ray-cast")
        owners, centers, radii, bounds, planes = zip(*parts, strict=True)
        self._geoms, self._centers_G, counts = np.array(owners), np.array(centers), [len(each) for each in planes]
        self._is_cylinder = (np.array(radii) > 0) & (np.array(counts) > 0)
        self._owners, self._normals_G = np.repeat(np.arange(len(parts)), counts), np.concatenate(planes)[:, :3]
        self._planes = wp.array(np.concatenate(planes), dtype=wp.vec4, device="cpu")
        self._solids = wp.zeros(len(parts), dtype=ray_kernels.Solid, device="cpu")
        solids = self._solids.numpy()
        solids["radius"], solids["bound"], solids["color"] = radii, bounds, 255 * self._colors(self._geoms)
        solids["first_plane"], solids["end_plane"] = np.cumsum(counts) - counts, np.cumsum(counts)

    def _colors(self, geoms: np.ndarray) -> np.ndarray:
        model = self._world.model
        rgba = [model.geom_rgba[g] if (m := model.geom_matid[g]) < 0 else model.mat_rgba[m] for g in geoms]
        return np.array(rgba)[:, :3]

    def _parts(self, geom: Any) -> list[tuple[np.ndarray, float, float, np.ndarray]]:
        """In the geom's frame, each with its centre, radius, bound, and planes [P, 4] as normals and offsets."""
        kinds, size, origin = import_mujoco().mjtGeom, geom.size, np.zeros(3)
        if geom.type[0] == kinds.mjGEOM_SPHERE:
            return [(origin, size[0], size[0], np.zeros((0, 4)))]
        if geom.type[0] == kinds.mjGEOM_CYLINDER:
            return [(origin, size[0], geom.rbound[0], np.c_[_FACES[[2, 5]], size[[1, 1]]])]
        if geom.type[0] == kinds.mjGEOM_BOX:
            return [(origin, 0.0, geom.rbound[0], np.c_[_FACES, np.tile(size, 2)])]
        name = self._world.model.body(geom.bodyid[0]).name
        shape = next(prop.shape for prop in self._world.layout.props if prop.name == name)
        X_GO, parts = poses.invert(poses.make(geom.pos, geom.quat[[1, 2, 3, 0]])), []
        for corners in (poses.transform_points(X_GO, part) for part in shape.convex_parts):
            arms = corners - corners.mean(0)
            planes = np.unique(ConvexHull(arms).equations.round(6) + 0.0, axis=0) * (1, 1, 1, -1)
            parts.append((corners.mean(0), 0.0, float(np.linalg.norm(arms, axis=1).max()), planes))
        return parts

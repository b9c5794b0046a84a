"""Draws a `World` from meshes with OpenGL, as an ideal pinhole camera would see it."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.rig.backend import import_mujoco, opengl_error
from realissim.rig.world import World

NEAR, FAR = 0.02, 10.0  # m


class Renderer:
    """Draws pictures up to the size of the layout's largest camera. Use it on one thread, and close it."""

    def __init__(self, world: World) -> None:
        mujoco = self._mujoco = import_mujoco()
        self._world, model = world, world.model
        with ExitStack() as resources:
            try:
                self._gl = mujoco.GLContext(model.vis.global_.offwidth, model.vis.global_.offheight)
                resources.callback(self._gl.free)
                self._gl.make_current()
                self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
            except Exception as error:  # each backend fails with exceptions of its own
                raise opengl_error(error) from error
            resources.callback(self._context.free)
            resources.callback(self._gl.make_current)
            self._resources = resources.pop_all()
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nflex)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._options, self._any_view = mujoco.MjvOption(), mujoco.MjvCamera()
        self._body_labels = np.zeros(model.nbody, np.uint8)
        for label, prop in enumerate(world.layout.props, start=1):
            self._body_labels[model.body(prop.name).id] = label
        for name, bodies in world.rope_bodies.items():
            self._body_labels[bodies] = 1 + world.layout.names.index(name)
        self._options.flags[mujoco.mjtVisFlag.mjVIS_FLEXEDGE] = False

    def close(self) -> None:
        self._resources.close()

    def color(self, intrinsics: Intrinsics, X_WC: np.ndarray) -> np.ndarray:
        """Anti-aliased RGB [H, W, 3] uint8."""
        rgb = np.empty((intrinsics.height, intrinsics.width, 3), np.uint8)
        self._draw(intrinsics, X_WC, rgb, None)
        return np.ascontiguousarray(rgb[::-1])

    def depth_and_labels(self, intrinsics: Intrinsics, X_WC: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At pixel centres: metres along z (0: nothing), and the object seen, counted from 1 (0: none)."""
        ids = np.empty((intrinsics.height, intrinsics.width, 3), np.uint8)
        nearness = np.empty(ids.shape[:2], np.float32)  # 1 at NEAR and 0 at FAR, linear in 1/z
        self._draw(intrinsics, X_WC, ids, nearness)
        depth = np.where(nearness > 0, NEAR * FAR / (NEAR + nearness * (FAR - NEAR)), 0).astype(np.float32)
        world, labels = self._world, np.zeros(self._scene.ngeom + 1, np.uint8)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.objtype == self._mujoco.mjtObj.mjOBJ_FLEX:
                labels[geom.segid + 1] = 1 + world.layout.names.index(world.flexes[geom.objid])
            else:
                labels[geom.segid + 1] = self._body_labels[world.model.geom_bodyid[geom.objid]]
        return depth[::-1].copy(), labels[ids[::-1, :, 0] + 256 * ids[::-1, :, 1].astype(int)]

    def _draw(self, intrinsics: Intrinsics, X_WC: np.ndarray, rgb: np.ndarray, depth: np.ndarray | None) -> None:
        mujoco, scene, world = self._mujoco, self._scene, self._world
        mujoco.mj_comPos(world.model, world.data)
        mujoco.mj_flex(world.model, world.data)
        mujoco.mj_camlight(world.model, world.data)
        everything = mujoco.mjtCatBit.mjCAT_STATIC.value | mujoco.mjtCatBit.mjCAT_DYNAMIC.value
        mujoco.mjv_updateScene(world.model, world.data, self._options, None, self._any_view, everything, scene)
        self._aim(intrinsics, X_WC)
        for light in scene.lights[: scene.nlight]:
            for strength in (light.ambient, light.diffuse, light.specular):
                strength *= world.brightness
        flags = mujoco.mjtRndFlag
        scene.flags[flags.mjRND_SEGMENT] = scene.flags[flags.mjRND_IDCOLOR] = depth is not None
        scene.flags[flags.mjRND_SHADOW] = depth is None
        viewport = mujoco.MjrRect(0, 0, intrinsics.width, intrinsics.height)
        self._gl.make_current()
        mujoco.mjr_render(viewport, scene, self._context)
        mujoco.mjr_readPixels(rgb, depth, viewport, self._context)

    def _aim(self, intrinsics: Intrinsics, X_WC: np.ndarray) -> None:
        # The frustum passes through the picture's outer edges, half a pixel beyond the first and last centres.
        edges = np.array([[0, 0], [intrinsics.width, intrinsics.height]]) - 0.5
        (left, top, _), (right, bottom, _) = intrinsics.unproject(edges, NEAR)
        axes = poses.rotation_matrix(X_WC[3:])
        for eye in self._scene.camera:
            eye.pos, eye.forward, eye.up = X_WC[:3], axes[:, 2], -axes[:, 1]
            eye.frustum_center, eye.frustum_width = (left + right) / 2, (right - left) / 2
            eye.frustum_top, eye.frustum_bottom = -top, -bottom
            eye.frustum_near, eye.frustum_far = NEAR, FAR

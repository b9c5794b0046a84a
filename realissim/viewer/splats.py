"""The Gaussians in the browser. A rigid part is sent once and then only moved."""

from __future__ import annotations

import numpy as np
import viser

from realissim.geometry import poses
from realissim.scene.bonds import deformed
from realissim.scene.description import Scene
from realissim.scene.lighting import shading
from realissim.scene.shapes import Gaussians
from realissim.twin.parts import object_parts, placed_parts
from realissim.twin.snapshot import Snapshot
from realissim.viewer.style import place

RESHADE = 0.996  # the cosine of half the turn after which a part's shading is sent again: 10 degrees
FAINT = 0.06  # opacity of objects while their particles are shown
SEE_THROUGH = 0.2  # of robots while a target is shown, which they would hide
_LARGEST = 40.0  # standard deviation in a part's own unit


class Cloud:
    """One part."""

    def __init__(self, api: viser.SceneApi, path: str, gaussians: Gaussians) -> None:
        self._api, self._path, self._gaussians = api, path, gaussians
        # viser keeps covariances as float16, in which square millimetres would round to nothing.
        self._unit = float(gaussians.scales.max()) / _LARGEST
        self._node: viser.GaussianSplatHandle | None = None
        self._sent: tuple[np.ndarray, np.ndarray, float] | None = None  # shape or turn, colours and opacity

    def hide(self) -> None:
        if self._node is not None:
            place(self._node, None)

    def move(self, X_WP: np.ndarray, colors: np.ndarray | None = None, opacity: float = 1.0) -> None:
        own, turn = self._gaussians, X_WP[3:]
        colors = own.colors if colors is None else colors
        sent = self._sent_with(colors, opacity)
        if sent is None or not (own.lit or abs(sent @ turn) > RESHADE):
            axes = poses.rotation_matrix(own.orientations) * own.scales[:, None]
            self._send(own.means, axes, poses.rotate(turn, own.normals), colors, opacity)
            self._sent = turn, colors, opacity
        place(self._node, X_WP)

    def deform(self, particle_poses: np.ndarray, colors: np.ndarray | None, opacity: float) -> None:
        colors = self._gaussians.colors if colors is None else colors
        sent = self._sent_with(colors, opacity)
        if sent is None or np.abs(sent - particle_poses)[:, :3].max() > 1e-4:
            self._send(*deformed(self._gaussians, particle_poses), colors, opacity)
            self._sent = particle_poses, colors, opacity
        place(self._node, poses.IDENTITY)

    def _sent_with(self, colors: np.ndarray, opacity: float) -> np.ndarray | None:
        return self._sent[0] if self._sent and self._sent[1] is colors and self._sent[2] == opacity else None

    def _send(
        self, means: np.ndarray, axes: np.ndarray, normals_W: np.ndarray, colors: np.ndarray, opacity: float
    ) -> None:
        own, axes = self._gaussians, axes / self._unit
        shaded = (colors if own.lit else colors * shading(normals_W)).clip(0, 1)
        covariances = (axes @ axes.transpose(0, 2, 1)).clip(-6e4, 6e4)
        arrays = means / self._unit, covariances, shaded, opacity * own.opacities[:, None]
        if self._node is None:
            self._node = self._api.add_gaussian_splats(self._path, *arrays, scale=self._unit, visible=False)
        else:
            self._node.set_gaussians(*arrays)


class Splats:
    """Under /objects, /robots and /surroundings. Nodes are numbered, because viser splits a name at its slashes."""

    def __init__(self, api: viser.SceneApi, scene: Scene) -> None:
        self._scene = scene
        self._names = {part: name for name, part in object_parts(scene).items()}
        self._clouds = {
            part: Cloud(api, f"/{'objects' if part in self._names else 'robots'}/{part}", gaussians)
            for part, gaussians in enumerate(scene.gaussians)
            if gaussians
        }
        if scene.surroundings:
            Cloud(api, "/surroundings/scan", scene.surroundings).move(poses.IDENTITY)

    def update(self, snapshot: Snapshot, faint: bool, faint_robots: bool) -> None:
        placed = placed_parts(self._scene, snapshot)
        for part, cloud in self._clouds.items():
            name = self._names.get(part, "")
            opacity = FAINT if faint and (name in snapshot.objects or name in snapshot.deformables) else 1.0
            if faint_robots and not name:
                opacity = SEE_THROUGH
            if part not in placed:
                cloud.hide()
            elif item := snapshot.deformables.get(name):
                cloud.deform(np.c_[item.particles, item.particle_orientations], snapshot.colors.get(name), opacity)
            else:
                cloud.move(placed[part], snapshot.colors.get(name), opacity)

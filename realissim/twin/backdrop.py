"""What a virtual camera sees behind all that moves: the scanned surroundings over a plain table."""

from __future__ import annotations

import numpy as np
import warp as wp

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.description import Scene
from realissim.scene.lighting import LIGHT
from realissim.splatting.buffers import Buffer
from realissim.splatting.renderer import View
from realissim.splatting.warp_renderer import WarpRenderer
from realissim.twin import virtual_kernels as kernels

PLAIN_TABLE = (0.66, 0.63, 0.58)  # RGB


def table_color(scene: Scene) -> np.ndarray:
    """[3] RGB: the typical colour of the scanned table, if there is one."""
    if (scanned := scene.surroundings) is not None:
        on_table = np.abs(scanned.means @ scene.ground[:3] + scene.ground[3]) < kernels.TABLE_ROUGHNESS
        if on_table.any():
            return np.median(scanned.colors[on_table], axis=0)
    return np.array(PLAIN_TABLE)


class Backdrops:
    """Keeps each camera's backdrop until that camera moves."""

    def __init__(self, scene: Scene, device: str) -> None:
        self._device = device
        self._renderer = WarpRenderer([scene.surroundings], device)
        self._kept: dict[str, tuple[tuple[Intrinsics, bytes] | None, Buffer]] = {}
        corners = np.zeros((0, 2)) if scene.table is None else scene.table.outline
        inwards = (np.roll(corners, -1, 0) - corners) @ np.array([[0, 1], [-1, 0]])
        self._sides = Buffer.holding(np.c_[inwards, -(inwards * corners).sum(1)], wp.vec3, device)
        self._ground = ground = kernels.Ground()
        ground.plane, ground.color = wp.vec4(*scene.ground), wp.vec3(*table_color(scene))
        ground.height, ground.sides = 0.0 if scene.table is None else scene.table.height, len(corners)

    def of(self, camera: str, intrinsics: Intrinsics, X_WC: np.ndarray) -> Buffer:
        """A `Backdrop` for each pixel."""
        seen_from, buffer = self._kept.get(camera) or (None, Buffer(kernels.Backdrop, self._device))
        if seen_from != (outlook := (intrinsics, X_WC.tobytes())):
            renderer = self._renderer
            renderer.render([View(intrinsics, X_WC, (0,), poses.IDENTITY[None], light=LIGHT)])
            buffer.reserve(intrinsics.width * intrinsics.height)
            arguments = [renderer.viewports.array, renderer.pixels.array, self._ground, self._sides.array, buffer.array]
            wp.launch(kernels.paint_backdrop, (intrinsics.height, intrinsics.width), arguments, device=self._device)
            self._kept[camera] = outlook, buffer
        return buffer

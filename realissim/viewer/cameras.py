"""Real and virtual cameras: a frustum in the scene, and a picture in the panel."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import viser

from realissim.geometry.camera import Intrinsics
from realissim.scene.description import Scene, VirtualCamera
from realissim.twin.virtual import VirtualCameras, camera_pose
from realissim.twin.warmup import prepare_kernels
from realissim.viewer.overlay import overlaid
from realissim.viewer.style import REAL_CAMERA, VIRTUAL_CAMERA, Color, place
from realissim.viewer.tick import Shot, Tick

PICTURE_SIDE = 384  # px, at most


def _shrunk(lens: Intrinsics) -> Intrinsics:
    scale = min(PICTURE_SIDE / max(lens.width, lens.height), 1)
    return lens.resized(max(round(lens.width * scale), 1), max(round(lens.height * scale), 1))


class _Camera:
    def __init__(self, server: viser.ViserServer, path: str, caption: str, color: Color, size: float) -> None:
        self._frustum = server.scene.add_camera_frustum(
            path, 1.0, 1.0, scale=size, thickness=1.5, thickness_units="screen", color=color, visible=False
        )
        self._picture = server.gui.add_image(
            np.zeros((1, 1, 3), np.uint8), label=caption, format="jpeg", jpeg_quality=85, visible=False
        )
        self.pictured: object = None  # what the picture was made from

    def aim(self, lens: Intrinsics, X_WC: np.ndarray | None) -> None:
        self._frustum.fov, self._frustum.aspect = 2 * math.atan(lens.height / 2 / lens.fy), lens.width / lens.height
        place(self._frustum, X_WC)

    def show(self, rgb: np.ndarray | None) -> None:
        if rgb is not None:
            self._picture.image = rgb
        self._picture.visible = rgb is not None


class Cameras:
    """Under /cameras, with the pictures in the open container of the panel."""

    def __init__(self, server: viser.ViserServer, scene: Scene) -> None:
        prepare_kernels()  # it starts Warp quietly
        self._scene = scene
        self._real = {
            camera.name: _Camera(server, f"/cameras/real{number}", camera.name, REAL_CAMERA, 0.03)
            for number, camera in enumerate(scene.cameras)
        }
        self._virtual = {
            camera: _Camera(server, f"/cameras/virtual{number}", f"{camera.name} (virtual)", VIRTUAL_CAMERA, 0.015)
            for number, camera in enumerate(scene.virtual_cameras)
        }
        self._for_overlays = VirtualCameras(replace(scene, surroundings=None))
        self._for_views = VirtualCameras(scene) if scene.surroundings and self._virtual else self._for_overlays
        self._turns: Iterator[str | VirtualCamera] = itertools.cycle([*self._real, *self._virtual])

    def aim(self, tick: Tick) -> None:
        for name, view in self._real.items():
            if name in tick.shots and name in tick.snapshot.cameras:
                view.aim(tick.shots[name].frame.intrinsics, tick.snapshot.cameras[name].X_WC)
        for camera, view in self._virtual.items():
            view.aim(camera.intrinsics, camera_pose(self._scene, camera, tick.snapshot))

    def renew_a_picture(self, tick: Tick, overlay: bool) -> None:
        """The next in turn that is out of date."""
        for camera in itertools.islice(self._turns, len(self._real) + len(self._virtual)):
            if isinstance(camera, VirtualCamera):
                if (view := self._virtual[camera]).pictured is not tick:
                    view.pictured = tick
                    return view.show(self._view(camera, tick))
            elif (shot := tick.shots.get(camera)) and (view := self._real[camera]).pictured != (shot, overlay):
                view.pictured = shot, overlay
                return view.show(self._picture(shot, overlay))
        return None

    def _view(self, camera: VirtualCamera, tick: Tick) -> np.ndarray | None:
        images = self._for_views.render(tick.snapshot, [replace(camera, intrinsics=_shrunk(camera.intrinsics))])
        return images[camera.name].rgb if images else None

    def _picture(self, shot: Shot, overlay: bool) -> np.ndarray:
        lens, report = _shrunk(shot.frame.intrinsics), shot.snapshot.cameras.get(shot.frame.camera)
        rgb = cv2.resize(shot.frame.rgb, (lens.width, lens.height), interpolation=cv2.INTER_AREA)
        if not overlay or report is None:
            return rgb
        (twin,) = self._for_overlays.render(shot.snapshot, [VirtualCamera("", lens, report.X_WC)]).values()
        return overlaid(rgb, twin, self._scene, shot.snapshot)

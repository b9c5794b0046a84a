"""Virtual cameras: the whole twin, drawn from a snapshot. They share nothing with the loop, so any thread may draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.description import Scene, VirtualCamera
from realissim.scene.lighting import LIGHT
from realissim.scene.state import Status
from realissim.splatting.renderer import View
from realissim.splatting.warp_renderer import WarpRenderer
from realissim.twin.snapshot import Snapshot

BACKDROP = 0.25  # the grey where there is nothing


@dataclass(frozen=True, eq=False)
class VirtualImage:
    rgb: np.ndarray  # [H, W, 3] uint8
    depth: np.ndarray  # [H, W] float32 m along z; 0 where nothing is
    labels: np.ndarray  # [H, W] uint16: as `label_names` numbers them; 0 for the surroundings and for nothing
    intrinsics: Intrinsics
    X_WC: np.ndarray  # [7]


def label_names(scene: Scene) -> dict[int, str]:
    """The objects from 1, in the order of the scene file, and then each "robot/link"."""
    return dict(enumerate([*(item.name for item in scene.objects), *scene.link_index], 1))


def camera_pose(scene: Scene, camera: VirtualCamera, snapshot: Snapshot) -> np.ndarray | None:
    """`X_WC`; None while the camera rides on a robot whose joints are unknown."""
    if camera.parent_link is None:
        return camera.pose
    X_WL = _link_poses(scene, snapshot).get(scene.link_index[camera.parent_link])
    return None if X_WL is None else poses.compose(X_WL, camera.pose)


def _link_poses(scene: Scene, snapshot: Snapshot) -> dict[int, np.ndarray]:
    known, first = {}, 0
    for robot in scene.robots:
        if robot.name in snapshot.robots:
            known |= dict(enumerate(snapshot.robots[robot.name].link_poses, first))
        first += len(robot.links)
    return known


class VirtualCameras:
    """One thread at a time."""

    def __init__(self, scene: Scene, device: str = "cpu") -> None:
        self._scene = scene
        self._renderer = WarpRenderer((*scene.gaussians, scene.surroundings), device)
        self._first_link = len(scene.bodies) + len(scene.fixtures)
        self._parts = {item.name: part for part, item in enumerate((*scene.bodies, *scene.fixtures))}
        self._parts |= {
            item.name: part for part, item in enumerate(scene.deformables, self._first_link + len(scene.links))
        }
        self._labels = np.zeros(len(scene.gaussians) + 2, np.uint16)  # by the renderer's label
        self._labels[[self._parts[item.name] + 1 for item in scene.objects]] = np.arange(len(scene.objects)) + 1
        self._labels[self._first_link + 1 :][: len(scene.links)] = np.arange(len(scene.links)) + len(scene.objects) + 1
        self._colors = {item.name: item.gaussians.colors for item in scene.objects}

    def render(self, snapshot: Snapshot, cameras: Sequence[VirtualCamera]) -> dict[str, VirtualImage]:
        """By name, without the cameras whose pose is unknown."""
        for item in self._scene.objects:
            if (colors := snapshot.colors.get(item.name, item.gaussians.colors)) is not self._colors[item.name]:
                self._renderer.recolor(self._parts[item.name], colors)
                self._colors[item.name] = colors
        placed, particles = self._placed(snapshot), self._particles(snapshot)
        views = {
            camera.name: View(camera.intrinsics, X_WC, tuple(placed), np.array(list(placed.values())), particles, LIGHT)
            for camera in cameras
            if (X_WC := camera_pose(self._scene, camera, snapshot)) is not None
        }
        self._renderer.render(list(views.values()))
        return {name: self._image(index, view) for index, (name, view) in enumerate(views.items())}

    def _placed(self, snapshot: Snapshot) -> dict[int, np.ndarray]:
        """The pose of each part that is shown."""
        placed = {len(self._scene.gaussians): poses.IDENTITY}
        placed |= {self._parts[item.name]: item.pose for item in self._scene.fixtures if item.pose is not None}
        for name, item in (*snapshot.objects.items(), *snapshot.deformables.items()):
            if item.status is not Status.LOCATING:
                placed[self._parts[name]] = item.pose
        return placed | {self._first_link + link: X_WL for link, X_WL in _link_poses(self._scene, snapshot).items()}

    def _particles(self, snapshot: Snapshot) -> np.ndarray:
        items = [snapshot.deformables[item.name] for item in self._scene.deformables]
        return np.vstack([np.zeros((0, 7)), *(np.c_[item.particles, item.particle_orientations] for item in items)])

    def _image(self, index: int, view: View) -> VirtualImage:
        image = self._renderer.image(index)
        rgb = (image.over(BACKDROP).clip(0, 1) * 255 + 0.5).astype(np.uint8)
        depth = np.where(image.alpha >= 0.5, image.depth, 0).astype(np.float32)
        return VirtualImage(rgb, depth, self._labels[image.labels], view.intrinsics, view.X_WC)

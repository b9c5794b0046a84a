"""`TaskView`: pictures of a task for people, with its goal drawn in."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.learning.task import Task
from realissim.scene.batches import States
from realissim.scene.description import VirtualCamera
from realissim.twin.batch_cameras import BatchCameras, chosen_cameras
from realissim.twin.looks import Looks

GOAL_COLOR = np.array([60, 200, 90])  # RGB
_GOAL_OPACITY = 0.5
_OVERVIEW_FOV = 0.9  # rad
_OVERVIEW_FROM = np.array([0.63, 0.0, 0.78])  # the direction from the objects to the camera
_LEAST_RADIUS = 0.25  # m around the objects that an overview shows


class TaskView:
    """Through `camera`, or the scene's first fixed virtual camera, or one that is placed to see the task."""

    def __init__(
        self,
        task: Task,
        size: tuple[int, int] = (256, 256),
        camera: str | VirtualCamera | None = None,
        device: str = "cpu",
    ) -> None:
        scene, (width, height) = task.scene, size
        fixed = (each for each in scene.virtual_cameras if each.parent_link is None)
        (chosen,) = chosen_cameras(scene, camera or next(fixed, None) or _overview(task))
        lens = chosen.intrinsics
        zoom = min(width / lens.width, height / lens.height)  # so that all that the camera sees stays in view
        lens = Intrinsics(width, height, zoom * lens.fx, zoom * lens.fy, (width - 1) / 2, (height - 1) / 2)
        self.camera, self._cameras = replace(chosen, intrinsics=lens), BatchCameras(scene, device)
        self._goal = goal = task.goal()
        names = {*goal.poses, *goal.particles} if goal else set()
        self._goal_labels = [label for label, item in enumerate(scene.objects, 1) if item.name in names]
        self._marked_from, self._marks = b"", (np.zeros(0, bool),) * 2

    def render(self, states: States, looks: Looks | None = None) -> np.ndarray:
        """[N, height, width, 3] uint8 RGB. The goal lies on the table in green, and its outline shows through all."""
        (pictures,) = self._cameras.render(states, self.camera, labels=True, looks=looks).values()
        if self._goal is not None and pictures.labels is not None:
            for rgb, labels, X_WC in zip(pictures.rgb, pictures.labels, pictures.X_WC, strict=True):
                area, outline = self._goal_marks(self._goal, X_WC)
                marked = outline | (area & (labels == 0))
                rgb[marked] = rgb[marked] * (1 - _GOAL_OPACITY) + GOAL_COLOR * _GOAL_OPACITY
        return pictures.rgb

    def _goal_marks(self, goal: States, X_WC: np.ndarray) -> tuple[np.ndarray, ...]:
        if self._marked_from != X_WC.tobytes():
            camera = VirtualCamera("", self.camera.intrinsics, X_WC)
            labels = self._cameras.render(goal, camera, labels=True)[""].labels
            area = np.isin(labels, self._goal_labels)[0]  # type: ignore[arg-type]
            inside = cv2.erode(area.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
            self._marked_from, self._marks = X_WC.tobytes(), (area, area & ~inside)
        return self._marks


def _overview(task: Task) -> VirtualCamera:
    """It faces the first robot across the objects, and sees the goal and a few starts."""
    scene, shown = task.scene, [task.goal() or States(), *map(task.start, range(4))]
    places = [array[..., :3].reshape(-1, 3) for each in shown for array in (each.poses | each.particles).values()]
    points = np.vstack(places or [robot.pose[:3] for robot in scene.robots] or [np.zeros(3)])
    center = (points.min(0) + points.max(0)) / 2
    radius = max(1.5 * float(np.linalg.norm(points - center, axis=1).max()), _LEAST_RADIUS)
    x, y, _ = center - scene.robots[0].pose[:3] if scene.robots else (1, 0, 0)
    direction = poses.rotate(poses.quaternion_from_rotvec(np.array([0, 0, np.arctan2(y, x)])), _OVERVIEW_FROM)
    X_WC = poses.look_at(center + direction * radius / np.sin(_OVERVIEW_FOV / 2), center)
    return VirtualCamera("overview", Intrinsics.from_fov(_OVERVIEW_FOV, 256, 256), X_WC)

"""Draws a scene over a camera's picture, where a wrong pose, unit or axis shows at a glance."""

from __future__ import annotations

import cv2
import numpy as np

from realissim.cli.doctor.evidence import Sight
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.description import Scene
from realissim.splatting.renderer import View
from realissim.splatting.warp_renderer import WarpRenderer

OBJECT, FIXTURE, ROBOT, GRID = (255, 0, 255), (255, 160, 0), (0, 255, 255), (255, 255, 255)  # RGB
_AXES = {"x": (255, 40, 40), "y": (40, 220, 40), "z": (60, 110, 255)}
_GRID_STEP, _GRID_LINES = 0.1, 10  # m; to each side of the middle
_WORLD_AXIS, _OBJECT_AXIS, _NEAR = 0.2, 0.05, 0.02  # m
_WIDTH = 960  # px of the longer side, so that lines and text have one size for all cameras


class Overlay:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        placed = [
            poses.compose(item.pose, poses.make(item.particles.positions))
            for item in scene.deformables
            if item.pose is not None
        ]
        self._particles = np.concatenate([np.zeros((0, 7)), *placed])
        self._renderer = WarpRenderer(
            [item.gaussians for item in scene.objects] + [link.gaussians for link in scene.links]
        )

    def draw(self, sight: Sight) -> np.ndarray:
        """[H, W, 3] uint8 RGB."""
        given = sight.frame.intrinsics
        scale = _WIDTH / max(given.width, given.height)
        intrinsics = given.resized(max(round(given.width * scale), 1), max(round(given.height * scale), 1))
        shrinking = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        picture = cv2.resize(sight.frame.rgb, (intrinsics.width, intrinsics.height), interpolation=shrinking)
        if sight.X_WC is None:
            _write(picture, "This camera's pose is unknown: its robot's joints are not heard.", (8, 20), GRID)
            return picture
        scene, pen = self._scene, _Pen(picture, intrinsics, sight.X_WC)
        placed = {index: item.pose for index, item in enumerate(scene.objects) if item.pose is not None}
        placed |= {len(scene.objects) + index: X_WL for index, X_WL in sight.X_WL.items()}
        labels = np.zeros(picture.shape[:2], np.int32)
        if placed:
            X_WP = np.array(list(placed.values()))
            self._renderer.render([View(intrinsics, sight.X_WC, tuple(placed), X_WP, self._particles)])
            labels = self._renderer.image(0).labels

        plain = picture.copy()
        for start, end in _grid(scene.ground, sight.X_WC):
            pen.line(start, end, GRID, 1)
        picture[:] = np.where(labels[..., None] > 0, plain, cv2.addWeighted(picture, 0.45, plain, 0.55, 0))
        _outline(picture, labels > len(scene.objects), ROBOT)
        pen.axes(poses.IDENTITY, _WORLD_AXIS, lettered=True)
        for index, item in enumerate(scene.objects):
            if item.pose is not None and (shown := labels == index + 1).any():
                color = FIXTURE if item.kind == "static" else OBJECT
                _outline(picture, shown, color)
                pen.axes(item.pose, _OBJECT_AXIS, lettered=False)
                left, top, _, _ = cv2.boundingRect(shown.astype(np.uint8))
                _write(picture, item.name, (left, max(top - 6, 14)), color)
        _write(picture, f"{sight.frame.camera}   grid: {100 * _GRID_STEP:.0f} cm", (8, intrinsics.height - 10), GRID)
        return picture


class _Pen:
    """Draws lines given in the world."""

    def __init__(self, picture: np.ndarray, intrinsics: Intrinsics, X_WC: np.ndarray) -> None:
        self._picture, self._intrinsics, self._X_CW = picture, intrinsics, poses.invert(X_WC)

    def line(self, start: np.ndarray, end: np.ndarray, color: tuple[int, int, int], width: int, text: str = "") -> None:
        ends = poses.transform_points(self._X_CW, np.array([start, end]))
        behind = ends[:, 2] < _NEAR
        if behind.all():
            return
        if behind.any():
            ends[behind] = ends[0] + (ends[1] - ends[0]) * (_NEAR - ends[0, 2]) / (ends[1, 2] - ends[0, 2])
        pixels = self._intrinsics.project(ends).clip(-1e7, 1e7)
        first, last = np.rint(16 * pixels).astype(int).tolist()
        cv2.line(self._picture, first, last, color, width, cv2.LINE_AA, shift=4)
        if text and not behind[1]:
            _write(self._picture, text, (last[0] // 16 + 4, last[1] // 16), color)

    def axes(self, X_WF: np.ndarray, length: float, lettered: bool) -> None:
        tips = poses.transform_points(X_WF, length * np.eye(3))
        for tip, (letter, color) in zip(tips, _AXES.items(), strict=True):
            self.line(X_WF[:3], tip, color, 2, letter if lettered else "")


def _grid(ground: np.ndarray, X_WC: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Lines on the ground at round world coordinates, around the point that the camera looks at."""
    up = ground[:3]
    across = np.eye(3)[0 if abs(up[0]) < 0.9 else 1]
    across = across - up * (up @ across)
    basis = np.array([across, np.cross(up, across)]) / np.linalg.norm(across)
    axis, height = poses.rotation_matrix(X_WC[3:])[:, 2], up @ X_WC[:3] + ground[3]
    target = X_WC[:3] + axis * abs(height) / max(-(axis @ up), 0.3)
    middle = np.round(basis @ target / _GRID_STEP) * _GRID_STEP @ basis - ground[3] * up
    reach = _GRID_STEP * _GRID_LINES
    return [
        (middle + offset * side - reach * along, middle + offset * side + reach * along)
        for along, side in (basis, basis[::-1])
        for offset in np.linspace(-reach, reach, 2 * _GRID_LINES + 1)
    ]


def _outline(picture: np.ndarray, shown: np.ndarray, color: tuple[int, int, int]) -> None:
    contours, _ = cv2.findContours(shown.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, contours, -1, color, 2)


def _write(picture: np.ndarray, text: str, origin: tuple[int, int], color: tuple[int, int, int]) -> None:
    for shift, ink in ((1, (0, 0, 0)), (0, color)):
        place = (origin[0] + shift, origin[1] + shift)
        cv2.putText(picture, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.55, ink, 1, cv2.LINE_AA)

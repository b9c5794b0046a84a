"""What a real camera adds to an ideal picture: its own clock, colour gain, noise and faults."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np

from realissim.rig.layout import RigCamera
from realissim.rig.renderer import Renderer
from realissim.rig.world import World

JITTER = 0.001  # s by which an exposure may miss its beat
DEPTH_NOISE = 0.002  # m at 1 m; it grows with the square of the distance, as a stereo camera's does
RAW_DEPTH_NOISE, RAW_DEPTH_RANGE = 0.0047, 3.0  # m at 1 m, which is 2 mm at 0.65 m; and m
EDGE_STEP = 0.02  # neighbouring depths that differ by this fraction make an edge
EDGE_HOLES, SCATTERED_HOLES = 0.6, 0.01  # the fractions of pixels without depth at edges and elsewhere


@dataclass(frozen=True, eq=False)
class Picture:
    camera: RigCamera
    time_ns: int  # on the world's clock
    rgb: np.ndarray  # [H, W, 3] uint8
    depth: np.ndarray | None = None  # [H, W] float32 m along z; 0 where unknown
    mask: np.ndarray | None = None  # [H, W] uint8; 255 on objects that can move


class Sensor:
    def __init__(self, camera: RigCamera, rng: np.random.Generator) -> None:
        self.camera = camera
        self.frozen = False  # it repeats its last picture under new stamps
        self.silent = False  # it delivers nothing
        self._rng = rng
        self._beat = 0
        self._due = camera.phase
        self._last: Picture | None = None
        self._on_the_way: deque[Picture] = deque()
        # Each picture takes a window of this at random, which is far cheaper than new numbers.
        self._noise = rng.standard_normal(12 * camera.intrinsics.width * camera.intrinsics.height, np.float32)

    def poll(self, world: World, renderer: Renderer, wanted: bool = True) -> Picture | None:
        """The picture that is due now, if any and if `wanted`. Call it after every step of the world."""
        if (taken := self._take(world, renderer, wanted)) is not None:
            self._on_the_way.append(replace(taken, time_ns=taken.time_ns + round(self.camera.latency * 1e9)))
        if self._on_the_way and self._on_the_way[0].time_ns <= world.time_ns:
            return self._on_the_way.popleft()
        return None

    def _take(self, world: World, renderer: Renderer, wanted: bool) -> Picture | None:
        if world.time_ns / 1e9 < self._due:
            return None
        self._beat += 1
        self._due = self.camera.phase + self._beat / self.camera.rate + self._rng.uniform(-JITTER, JITTER)
        if self.silent or not wanted:
            return None
        if self.frozen and self._last is not None:
            return replace(self._last, time_ns=world.time_ns)
        self._last = self._expose(world, renderer)
        return self._last

    def _expose(self, world: World, renderer: Renderer) -> Picture:
        camera, X_WC = self.camera, world.camera_pose(self.camera.name)
        ideal = cv2.transform(renderer.color(camera.intrinsics, X_WC), np.diag(camera.gain))
        rgb = cv2.addWeighted(ideal, 1, self._unit_noise(ideal.shape), camera.noise, 0, dtype=cv2.CV_8U)
        picture = Picture(camera, world.time_ns, rgb)
        has_depth = camera.has_depth and not (camera.depth_once and self._last is not None)
        if has_depth or camera.has_mask:
            depth, labels = renderer.depth_and_labels(camera.intrinsics, X_WC)
            if has_depth:
                picture = replace(picture, depth=self._measured(depth))
            if camera.has_mask:
                fixtures = [label for label, prop in enumerate(world.layout.props, start=1) if prop.kind == "static"]
                picture = replace(picture, mask=np.where(np.isin(labels, [0, *fixtures]), 0, 255).astype(np.uint8))
        return picture

    def _measured(self, depth: np.ndarray) -> np.ndarray:
        noise = RAW_DEPTH_NOISE if self.camera.raw_depth else DEPTH_NOISE
        measured = depth + noise * depth**2 * self._unit_noise(depth.shape)
        if self.camera.raw_depth:
            steps = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
            chance = np.where(steps > EDGE_STEP * depth, EDGE_HOLES, SCATTERED_HOLES)
            measured[(self._rng.random(depth.shape) < chance) | (depth > RAW_DEPTH_RANGE)] = 0
        return measured

    def _unit_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        size = int(np.prod(shape))
        start = self._rng.integers(self._noise.size - size)
        return self._noise[start : start + size].reshape(shape)

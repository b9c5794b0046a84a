"""One task in many worlds: the loop under the environments, demonstrations and evaluations."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.learning.policy import targets_for
from realissim.learning.randomization import Randomization
from realissim.learning.task import Observations, Task
from realissim.learning.variations import PHYSICAL, Variations
from realissim.scene.batches import States
from realissim.scene.description import VirtualCamera
from realissim.twin.batch_cameras import BatchCameras, chosen_cameras
from realissim.twin.worlds import TICK, Worlds


class Judge:
    """Decides, step by step, when episodes have succeeded or run out of time. The same rule holds in live trials."""

    def __init__(self, task: Task, count: int) -> None:
        self._task = task
        self.steps, self._held = np.zeros(count, int), np.zeros(count, int)
        self.succeeded = np.zeros(count, bool)

    def reset(self, where: np.ndarray | slice = slice(None)) -> None:
        self.steps[where], self._held[where], self.succeeded[where] = 0, 0, False

    def see(self, states: States) -> None:
        """After each step. An episode that is over keeps its verdict."""
        running = ~self.is_over
        self.steps += running
        self._held = np.where(self._task.success(states), self._held + 1, 0)
        self.succeeded |= running & (self._held > round(self._task.hold * self._task.rate))

    @property
    def is_over(self) -> np.ndarray:
        return self.succeeded | (self.steps >= round(self._task.time_limit * self._task.rate))


class TaskWorlds:
    """`states` are those after the last `reset` or `step`.

    An episode depends on its seed and its actions alone: not on its world, nor on what ran there or runs beside it.
    """

    def __init__(
        self,
        task: Task,
        count: int,
        cameras: Sequence[str | VirtualCamera] = (),
        device: str = "cpu",
        randomization: Randomization | Mapping[str, Any] | Path | str | None = None,
    ) -> None:
        self.task, self.count, self.cameras = task, count, tuple(chosen_cameras(task.scene, cameras))
        ranges = Randomization.load({} if randomization is None else randomization)
        self.worlds, self.judge = Worlds(task.scene, count, device), Judge(task, count)
        self.states, self.variations = self.worlds.states(), Variations(ranges, task.scene, count)
        self._ticks = max(math.ceil(1 / (task.rate * TICK) - 1e-6), 1)  # in a step
        self._delays = np.zeros(count, int)  # ticks
        steps = math.ceil(ranges.latency[1] * task.rate) + 1 if ranges.latency else 1
        self._told = np.full((steps, count, len(task.action_low)), np.nan)  # the newest actions first
        self._is_frozen, self._is_drawn = np.zeros(count, bool), np.zeros(count, bool)
        self._painter = BatchCameras(task.scene, device) if self.cameras else None
        self._pictures = {
            camera.name: np.zeros((count, camera.intrinsics.height, camera.intrinsics.width, 3), np.uint8)
            for camera in self.cameras
        }

    def reset(self, seeds: Sequence[int], where: np.ndarray | None = None, starts: States | None = None) -> None:
        """All worlds, or those whose indices are `where`. `starts` replace those that the task draws for the seeds."""
        rows = np.arange(self.count)[slice(None) if where is None else where]
        if len(seeds) != len(rows) or min(seeds, default=0) < 0:
            raise UserError(f"The seeds are {list(seeds)!r:.60}. Give one of 0 or more for each of {len(rows)} worlds.")
        if not len(rows):
            return
        starts = starts or States.concatenate([self.task.start(seed) for seed in seeds])
        self.worlds.set_states(starts, None if np.array_equal(rows, np.arange(self.count)) else rows)
        self.variations.draw(seeds, rows)
        if any((parameters := {kind: self.variations.named(kind) for kind in PHYSICAL}).values()):
            self.worlds.set_parameters(**parameters)
        if (latencies := self.variations.values.get("latency")) is not None:
            self._delays[rows] = np.rint(latencies[rows] * self.task.rate * self._ticks)
        self._told[:, rows], self._is_frozen[rows], self._is_drawn[rows] = np.nan, False, False
        self.judge.reset(rows)
        self._read_states()

    def freeze(self, where: np.ndarray) -> None:
        """Until they are reset, these worlds keep their states and pictures, and their robots stop."""
        self._is_frozen[where] = True

    def observe(self) -> Observations:
        """The arrays are the caller's to keep."""
        if self._painter is not None and len(rows := np.flatnonzero(~self._is_drawn)):
            looks = self.variations.looks(rows)
            drawn = self._painter.render(self.states[rows], self.cameras, colors=self.worlds.colors, looks=looks)
            for name, pictures in drawn.items():
                self._pictures[name][rows] = pictures.rgb
            self._is_drawn[rows] = True
        return self.task.observe(self.states) | {f"images/{name}": rgb.copy() for name, rgb in self._pictures.items()}

    def step(self, actions: np.ndarray) -> None:
        """A row of NaN tells that world's robot nothing, and it brakes."""
        self._told[1:], self._told[0] = self._told[:-1], actions
        self._told[:, self._is_frozen] = np.nan
        if self._delays.any():
            for tick in range(self._ticks):
                heard = self._told[-((tick - self._delays) // self._ticks), np.arange(self.count)]
                self.worlds.step(1 / self.task.rate / self._ticks, targets_for(self.task, heard))
        else:
            self.worlds.step(1 / self.task.rate, targets_for(self.task, self._told[0]))
        self._read_states()
        self._is_drawn &= self._is_frozen
        self.judge.see(self.states)

    def _read_states(self) -> None:
        states = self.worlds.states()
        if self._is_frozen.any():
            states = States.concatenate([states, self.states])[np.arange(self.count) + self.count * self._is_frozen]
        self.states = states

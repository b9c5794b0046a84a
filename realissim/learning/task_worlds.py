"""One task in many worlds: the loop under the environments, demonstrations and evaluations."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from realissim.learning.task import Observations, Task
from realissim.scene.batches import States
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
    """`states` are those after the last `reset` or `step`."""

    def __init__(self, task: Task, count: int, cameras: Sequence[str] = (), device: str = "cpu") -> None:
        self.task, self.count, self.cameras = task, count, tuple(cameras)
        self.worlds, self.judge = Worlds(task.scene, count, device), Judge(task, count)
        self.states = self.worlds.states()
        self._ticks = max(math.ceil(1 / (task.rate * TICK) - 1e-6), 1)

    def reset(self, seeds: Sequence[int], where: np.ndarray | None = None, starts: States | None = None) -> None:
        """All worlds, or those whose indices are `where`. `starts` replace those that the task draws for the seeds."""
        starts = starts or States.concatenate([self.task.start(seed) for seed in seeds])
        self.worlds.set_states(starts, where)
        self.judge.reset(slice(None) if where is None else where)
        self.states = self.worlds.states()

    def observe(self) -> Observations:
        pictures = self.worlds.render(self.cameras) if self.cameras else {}
        return self.task.observe(self.states) | {f"images/{name}": each.rgb for name, each in pictures.items()}

    def step(self, actions: np.ndarray) -> None:
        """A row of NaN tells that world's robot nothing, and it brakes."""
        self.worlds.step(1 / self.task.rate, self.task.targets(actions))
        self.states = self.worlds.states()
        self.judge.see(self.states)

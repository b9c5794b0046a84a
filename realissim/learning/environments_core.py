"""What the single and the vector environment share: their keywords, spaces, rewards and infos."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import logger, spaces
from gymnasium.error import ResetNeeded

from realissim.errors import UserError
from realissim.learning.randomization import Randomization
from realissim.learning.registry import TaskSpec, made_task
from realissim.learning.task import Observations, Task
from realissim.learning.task_worlds import TaskWorlds
from realissim.learning.views import TaskView
from realissim.scene.batches import States
from realissim.scene.description import Scene
from realissim.scene.loader import load_scene
from realissim.scene.names import suggestion
from realissim.twin.batch_cameras import Cameras, chosen_cameras

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}
_OBSERVATIONS = ("state", "images", "both")
_DRAWN_SEEDS = (2**32, 2**63)  # above those that people type, so that training never meets the starts of an evaluation
_LARGEST = float(np.finfo(np.float32).max)


class Episodes:
    """The reward is 1 at success. A task with a `cost` adds how much that fell in the step."""

    def __init__(
        self,
        count: int,
        *,
        task: str | Task | type[Task] = "pusht",
        scene: Scene | Path | str | None = None,
        task_options: Mapping[str, Any] | None = None,
        observations: str = "state",
        cameras: Cameras = None,
        randomization: Randomization | Mapping[str, Any] | Path | str | None = None,
        render_mode: str | None = None,
        render_size: tuple[int, int] = (256, 256),
        device: str = "cpu",
        **unknown: Any,
    ) -> None:
        for key in unknown:
            known = list(inspect.signature(Episodes).parameters)[1:-1]
            raise UserError(f"There is no keyword `{key}`. {suggestion(key, known)} The task's go in `task_options`.")
        if observations not in _OBSERVATIONS:
            raise UserError(f"`observations` is {observations!r}. Give one of {', '.join(map(repr, _OBSERVATIONS))}.")
        if observations == "state" and cameras:
            raise UserError(
                "`cameras` are given, but the observations are 'state'. Add observations='images' or 'both'."
            )
        if render_mode not in (None, *METADATA["render_modes"]):
            raise UserError(f"`render_mode` is {render_mode!r}. Give 'rgb_array' or None.")
        if np.shape(render_size) != (2,) or not all(isinstance(side, int) and 0 < side <= 8192 for side in render_size):
            raise UserError(f"`render_size` is {render_size!r}. Give a width and a height, from 1 to 8192 pixels.")
        self.task = task = _made(task, scene, task_options)
        self.render_mode, self._render_size, self._device = render_mode, render_size, device
        self.metadata = METADATA | {"render_fps": int(task.rate) if float(task.rate).is_integer() else task.rate}
        shown = [] if observations == "state" else chosen_cameras(task.scene, cameras or None)
        if not cameras:
            shown = ([camera for camera in shown if camera.parent_link] or shown)[:1]
        self._worlds, self._hides_objects = (
            TaskWorlds(task, count, shown, device, randomization),
            observations == "images",
        )
        self.has_begun, self._seeds, self._costs = False, np.zeros(count, np.int64), np.zeros(count)
        self.action_space = spaces.Box(np.array(task.action_low, np.float32), np.array(task.action_high, np.float32))
        boxes: dict[str, spaces.Space] = {
            key: spaces.Box(-_LARGEST, _LARGEST, array.shape[1:], np.float32)
            for key, array in self._shown(task.observe(task.start(0))).items()
        }
        for camera in shown:
            shape = (camera.intrinsics.height, camera.intrinsics.width, 3)
            boxes[f"images/{camera.name}"] = spaces.Box(0, 255, shape, np.uint8)
        self.observation_space = spaces.Dict(boxes)

    @property
    def steps(self) -> np.ndarray:
        return self._worlds.judge.steps

    def begin(self, seeds: Sequence[int], rows: np.ndarray, start: States | None) -> None:
        if start is not None:
            needed = self.task.start(0)
            for key in ("poses", "joints", "particles"):
                if not isinstance(start, States) or not getattr(start, key).keys() >= getattr(needed, key).keys():
                    names = ", ".join([*needed.poses, *needed.particles, *needed.joints])
                    raise UserError(f"The option `start` must be `States` with all of: {names}.")
        self._worlds.reset(seeds, rows, start)
        self.has_begun, self._seeds[rows], self._costs = True, seeds, self._cost()

    def step(self, given: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rewards, and who is terminated and truncated. Actions beyond the bounds are clipped."""
        self._require_reset("step")
        try:
            actions = np.array(given, float)
        except (TypeError, ValueError):
            raise UserError(f"The action is {given!r:.60}. Give an array of numbers of the shape {shape}.") from None
        if actions.shape != shape:
            raise UserError(f"The action has the shape {actions.shape}. Give {shape}.")
        actions, judge = actions.reshape(self._worlds.count, -1), self._worlds.judge
        if len(bad := np.flatnonzero(~np.isfinite(actions).all(1))):
            raise UserError(f"The action of world {bad[0]} is {actions[bad[0]].tolist()}. Give finite numbers.")
        before, had_succeeded = self._costs, judge.succeeded.copy()
        self._worlds.step(actions.clip(self.task.action_low, self.task.action_high))
        self._costs = self._cost()
        rewards = before - self._costs + (judge.succeeded & ~had_succeeded)
        return rewards, judge.succeeded.copy(), judge.is_over & ~judge.succeeded

    def observe(self) -> Observations:
        return self._shown(self._worlds.observe())

    def infos(self) -> dict[str, np.ndarray]:
        worlds = self._worlds
        return self.task.errors(worlds.states) | {
            "is_success": worlds.judge.succeeded.copy(),
            "seed": self._seeds.copy(),
        }

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            logger.warn("Nothing is rendered without render_mode='rgb_array'.")
            return None
        self._require_reset("render")
        return self._view.render(self._worlds.states, self._worlds.variations.looks(np.arange(self._worlds.count)))

    @cached_property
    def _view(self) -> TaskView:
        return TaskView(self.task, self._render_size, device=self._device)

    def _shown(self, observations: Observations) -> Observations:
        return {
            key: array if key.startswith("images/") else np.array(array, np.float32)
            for key, array in observations.items()
            if not (self._hides_objects and key == "objects")
        }

    def _cost(self) -> np.ndarray:
        cost = getattr(self.task, "cost", None)
        return np.zeros(self._worlds.count) if cost is None else np.array(cost(self._worlds.states), float)

    def _require_reset(self, action: str) -> None:
        if not self.has_begun:
            raise ResetNeeded(f"Call `reset` before `{action}`.")


def checked_seed(seed: Any) -> int | None:
    if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < _DRAWN_SEEDS[1]):
        raise UserError(f"The seed is {seed!r}. Give a whole number from 0 to 2**63 - 1, or None.")
    return None if seed is None else int(seed)


def next_seed(given: int | None, generator: np.random.Generator) -> int:
    return int(generator.integers(*_DRAWN_SEEDS)) if given is None else given


def checked_options(options: Mapping[str, Any] | None, known: Sequence[str]) -> dict[str, Any]:
    for key in options or {}:
        if key not in known:
            raise UserError(f"`reset` has no option '{key}'. {suggestion(str(key), list(known))}")
    return dict(options or {})


def _made(task: Any, scene: Scene | Path | str | None, options: Mapping[str, Any] | None) -> Task:
    if isinstance(task, Task):
        if scene is not None or options:
            raise UserError("The `task` is made already, so it takes no `scene` or `task_options`. Give its class.")
        return task
    loaded = scene if scene is None or isinstance(scene, Scene) else load_scene(Path(scene))
    if isinstance(task, str):
        return TaskSpec(task, None, dict(options or {})).load(loaded)
    name = getattr(task, "__name__", f"{task!r:.60}")
    return made_task(task, name, loaded, options or {})

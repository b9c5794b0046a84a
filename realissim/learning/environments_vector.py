"""A task as a Gymnasium vector environment: all of its worlds are stepped and drawn together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from realissim.errors import UserError
from realissim.learning.environments_core import METADATA, Episodes, checked_options, checked_seed, next_seed
from realissim.learning.task import Observations

Infos = dict[str, Any]


class TaskVectorEnv(VectorEnv):
    """World `i` runs the episodes that a `TaskEnv` runs from the same seed. It takes that one's keywords."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            modes = ", ".join(repr(mode.value) for mode in AutoresetMode)
            raise UserError(f"`autoreset_mode` is {autoreset_mode!r}. Give one of {modes}.") from None
        if max_episode_steps is not None and not (isinstance(max_episode_steps, int) and max_episode_steps > 0):
            raise UserError(f"`max_episode_steps` is {max_episode_steps!r}. Give a whole number above 0.")
        self._episodes = episodes = Episodes(num_envs, **options)
        self.task, self.num_envs, self.render_mode = episodes.task, num_envs, episodes.render_mode
        self.metadata = episodes.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = episodes.observation_space, episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._most_steps, self._ended = max_episode_steps or np.inf, np.zeros(num_envs, bool)
        self._generators = [seeding.np_random()[0] for _ in range(num_envs)]

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        """A single seed gives `seed + i` to world `i`. The options are "reset_mask", and "start": `States`."""
        options = checked_options(options, ("reset_mask", "start"))
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise UserError(f"`reset_mask` must be {self.num_envs} booleans, of which at least one is true.")
        if not (mask.all() or self._episodes.has_begun):
            raise ResetNeeded("Reset all worlds before resetting some of them.")
        if isinstance(seed, Sequence | np.ndarray):
            if len(seeds := [checked_seed(each) for each in seed]) != self.num_envs:
                raise UserError(f"{len(seeds)} seeds were given for {self.num_envs} worlds. Give one, or one for each.")
        else:
            super().reset(seed=(first := checked_seed(seed)))
            seeds = [None if first is None else first + world for world in range(self.num_envs)]
        self._begin(np.flatnonzero(mask), seeds, options.get("start"))
        return self._episodes.observe(), _masked(self._episodes.infos(), mask)

    def step(self, actions: np.ndarray) -> tuple[Observations, np.ndarray, np.ndarray, np.ndarray, Infos]:
        episodes, finals = self._episodes, {}
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise ResetNeeded(
                f"The worlds {np.flatnonzero(self._ended).tolist()} have ended. Reset them by `reset_mask`."
            )
        rewards, terminated, truncated = episodes.step(actions, self.action_space.shape or ())
        truncated |= episodes.steps >= self._most_steps
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            rows = np.flatnonzero(self._ended)
            rewards[rows], terminated[rows], truncated[rows] = 0, False, False
        self._ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            rows = np.flatnonzero(self._ended)
            finals = self._finals(rows) if len(rows) else {}
        if self.autoreset_mode is not AutoresetMode.DISABLED and len(rows):
            self._begin(rows, [None] * self.num_envs)
        infos = _masked(episodes.infos(), np.ones(self.num_envs, bool)) | finals
        return episodes.observe(), rewards, terminated, truncated, infos

    def render(self) -> tuple[np.ndarray, ...] | None:
        return None if (pictures := self._episodes.render()) is None else tuple(pictures)

    def _begin(self, rows: np.ndarray, seeds: Sequence[int | None], start: Any = None) -> None:
        for row in rows:
            if seeds[row] is not None:
                self._generators[row] = seeding.np_random(seeds[row])[0]
        self._episodes.begin([next_seed(seeds[row], self._generators[row]) for row in rows], rows, start)
        self._ended[rows] = False

    def _finals(self, rows: np.ndarray) -> Infos:
        last, observations = self._episodes.observe(), np.full(self.num_envs, None, object)
        observations[rows] = [{key: array[row] for key, array in last.items()} for row in rows]
        infos = _masked(self._episodes.infos(), self._ended)
        return _masked({"final_obs": observations, "final_info": infos}, self._ended)


def _masked(infos: Infos, mask: np.ndarray) -> Infos:
    """Gymnasium's form: beside each key, "_key" says which worlds have it."""
    return infos | {f"_{key}": mask.copy() for key in infos}

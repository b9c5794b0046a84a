"""A task as a Gymnasium environment."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from realissim.learning.environments_core import METADATA, Episodes, checked_options, checked_seed, next_seed
from realissim.learning.task import Observations


class TaskEnv(gymnasium.Env):
    """One world. `reset(seed=s)` starts the episode that `evaluate` and `trials` start for the seed `s`."""

    metadata = METADATA

    def __init__(self, **options: Any) -> None:
        self._episodes = episodes = Episodes(1, **options)
        self.task, self.metadata, self.render_mode = episodes.task, episodes.metadata, episodes.render_mode
        self.observation_space, self.action_space = episodes.observation_space, episodes.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        """The option "start" takes one row of `States`, such as a recorded tick, in place of the task's start."""
        start, seed = checked_options(options, ("start",)).get("start"), checked_seed(seed)
        super().reset(seed=seed)
        self._episodes.begin([next_seed(seed, self.np_random)], np.arange(1), start)
        return self._observation(), self._info()

    def step(self, action: np.ndarray) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        rewards, terminated, truncated = self._episodes.step(action, self.action_space.shape or ())
        return self._observation(), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), self._info()

    def render(self) -> np.ndarray | None:
        return None if (pictures := self._episodes.render()) is None else pictures[0]

    def _observation(self) -> Observations:
        return {key: array[0] for key, array in self._episodes.observe().items()}

    def _info(self) -> dict[str, Any]:
        return {key: array[0].item() for key, array in self._episodes.infos().items()}

"""`Task`: what a user implements to have their own job planned for, learnt, evaluated and deployed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from realissim.scene.batches import States, Targets
from realissim.scene.description import Scene

# "robot" [N, R] and "objects" [N, O] float32, and "images/<camera>" [N, height, width, 3] uint8 RGB.
Observations = dict[str, np.ndarray]


class Task(ABC):
    """Every method takes a batch, of worlds or of ticks, and keeps no state.

    The same task runs in forked worlds, over recorded episodes and on a live twin's topics. Its constructor takes a
    `Scene`, or None for its own, and then `options` as keywords.
    """

    name: str  # as files keep it; by default the class's
    text: str  # the instruction, as episodes and data sets keep it
    scene: Scene
    action_low: np.ndarray  # [A]; actions are clipped to these
    action_high: np.ndarray
    rate: float = 10.0  # Hz at which actions are taken
    time_limit: float = 30.0  # s
    hold: float = 0.5  # s for which `success` must last

    def __init_subclass__(cls, **keywords: Any) -> None:
        # Under an inherited name, its checkpoints would be run as the task that it was derived from.
        super().__init_subclass__(**keywords)
        if "name" not in vars(cls):
            cls.name = cls.__name__

    @property
    def options(self) -> dict[str, Any]:
        """JSON values that make this same task again, also on another scene with the same objects and robots."""
        return {}

    @property
    def criterion(self) -> str:
        """What counts as a success, in words, for reports."""
        return self.text

    @abstractmethod
    def start(self, seed: int) -> States:
        """One row, with every object and robot. It depends on the seed alone."""

    @abstractmethod
    def observe(self, states: States) -> Observations:
        """The keys "robot", what the robot knows of itself, and "objects", which a policy on images goes without."""

    @abstractmethod
    def targets(self, actions: np.ndarray) -> Targets:
        """What the robots are told for actions [N, A], which are finite."""

    @abstractmethod
    def actions(self, targets: Targets) -> np.ndarray:
        """The reverse, for recorded targets. Those have both the joints and the tool pose of every robot."""

    @abstractmethod
    def success(self, states: States) -> np.ndarray:
        """[N] bool, from geometry."""

    def errors(self, states: States) -> dict[str, np.ndarray]:
        """[N] each, for reports. A name ends in its unit, as in "position_mm"."""
        return {}

    def goal(self) -> States | None:
        """One row with the objects where they should end, to be drawn; None if there is no such picture."""
        return None

    def features(self, history: Observations) -> np.ndarray:
        """[N, F] what `train`'s network reads, from the last observations [N, H, ...]. "objects" may be absent.

        A task that knows a symmetry needs far fewer demonstrations if it takes that out here and in `action_frame`.
        """
        vectors = [history[key] for key in ("robot", "objects") if key in history]
        return np.concatenate([each.reshape(len(each), -1) for each in vectors], 1)

    def action_frame(self, history: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Origins [N, A] and orthonormal axes [N, A, A]: the network gives `x`, for the action `origin + axes @ x`."""
        count, size = len(history["robot"]), len(self.action_low)
        return np.zeros((count, size)), np.broadcast_to(np.eye(size), (count, size, size))

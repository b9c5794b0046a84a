"""`Policy`: what is evaluated and deployed."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from realissim.errors import UserError
from realissim.learning.task import Observations, Task
from realissim.scene.batches import States, Targets


class Policy:
    """Acts in a batch of worlds. Subclass it, or give any function from observations to actions in its place."""

    cameras: tuple[str, ...] = ()  # the virtual cameras whose pictures it reads
    progress: np.ndarray | None = None  # [W] 0..1: its own estimate after the last call; shown, but never judged by

    def reset(self, seeds: Sequence[int]) -> None:
        """Before an episode in each of these worlds. All that is random in a world should follow from its seed."""

    def see(self, states: States) -> None:
        """Before each call, for a planner or an expert that needs more than the task observes."""

    def __call__(self, observations: Observations) -> np.ndarray:
        """Called once a step. Gives actions [W, A], or chunks [W, T, A] whose first action is taken."""
        raise NotImplementedError


class FunctionPolicy(Policy):
    """Takes `cameras` and `reset` from the function, if it has them."""

    def __init__(self, function: Callable[[Observations], np.ndarray]) -> None:
        self._function, self.cameras = function, tuple(getattr(function, "cameras", ()))

    def reset(self, seeds: Sequence[int]) -> None:
        if (reset := getattr(self._function, "reset", None)) is not None:
            reset(seeds)

    def __call__(self, observations: Observations) -> np.ndarray:
        return self._function(observations)


def act(policy: Policy, task: Task, observations: Observations, states: States) -> np.ndarray:
    """[W, A] within the task's bounds. A row that is not finite is all NaN: that robot is told nothing."""
    policy.see(states)
    given, shape = policy(observations), (len(observations["robot"]), len(task.action_low))
    try:
        actions = np.array(given, float)
    except (TypeError, ValueError):
        raise UserError(f"The policy gave {given!r:.80}, which is no array of numbers.") from None
    first = actions[:, 0] if actions.ndim == 3 and actions.shape[1] else actions
    if first.shape != shape:
        raise UserError(f"The policy gave actions of the shape {actions.shape}. The task {task.name} needs {shape}.")
    return np.where(np.isfinite(first).all(1, keepdims=True), first.clip(task.action_low, task.action_high), np.nan)


def targets_for(task: Task, actions: np.ndarray) -> Targets:
    """A row of NaN tells the robots nothing, whatever the task would make of it."""
    is_told = np.isfinite(actions).all(1, keepdims=True)
    targets = task.targets(np.where(is_told, actions, task.action_low))
    joints, tools = (
        {name: np.where(is_told, rows, np.nan) for name, rows in arrays.items()}
        for arrays in (targets.joints, targets.tools)
    )
    return Targets(joints, tools)

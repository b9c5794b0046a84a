"""Episodes as the samples that a policy learns from."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from realissim.errors import UserError
from realissim.learning.registry import recorded_task
from realissim.learning.task import Observations, Task
from realissim.learning.task_episodes import check_fits, known_rows, recorded_actions
from realissim.recording.episodes import Episode, find_episodes, open_episode
from realissim.scene.batches import States

_LONG = 0.95  # progress is 0 where more time is left than this share of the episodes take in all


@dataclass(frozen=True, eq=False)
class Samples:
    """One row a step, the episodes one after the other."""

    states: States
    observations: Observations
    actions: np.ndarray  # [N, A]
    progress: np.ndarray  # [N] 0..1
    first: np.ndarray  # [N] the row at which each row's stretch of an episode starts
    last: np.ndarray  # [N] and ends
    is_real: np.ndarray  # [N] bool: from a twin that cameras corrected
    seeds: tuple[int, ...]
    lengths: np.ndarray  # [E] rows of each episode

    def __len__(self) -> int:
        return len(self.actions)

    def history(self, rows: np.ndarray, length: int) -> Observations:
        past = np.maximum(rows[:, None] + np.arange(1 - length, 1), self.first[rows, None])
        return {key: values[past] for key, values in self.observations.items()}

    def chunks(self, rows: np.ndarray, length: int) -> np.ndarray:
        return self.actions[np.minimum(rows[:, None] + np.arange(length), self.last[rows, None])]

    def episodes(self) -> dict[str, int]:
        is_real = self.is_real[self.lengths.cumsum()[self.lengths > 0] - 1]
        return {"simulated": int((~is_real).sum()), "real": int(is_real.sum())}

    def digest(self) -> str:
        arrays = (*self.observations.values(), self.actions, self.first, self.is_real)
        return hashlib.sha256(b"".join(np.ascontiguousarray(each).tobytes() for each in arrays)).hexdigest()


def demonstrations(paths: Sequence[Path], say: Callable[[str], None]) -> list[Episode]:
    """All but the failures."""
    episodes = [open_episode(path) for path in find_episodes(paths)]
    kept = [each for each in episodes if each.outcome != "failure"]
    if not kept:
        found = f"only {len(episodes)} failed episodes" if episodes else "no episode"
        raise UserError(f"{', '.join(map(str, paths))} holds {found}. Record some, or make some with `realissim plan`.")
    if len(kept) < len(episodes):
        say(f"{len(episodes) - len(kept)} failed episodes are left out.")
    return kept


def samples_of(episodes: Sequence[Episode], task: Task, warn: Callable[[str], None]) -> Samples:
    needed, states, actions, begins = task.start(0), [], [], []
    for episode in episodes:
        for text in episode.warnings:
            warn(text)
        at_rate = episode.resampled(task.rate)
        check_fits(at_rate, task, needed)
        # A guessed or contradicted pose would teach the policy to act on something that was not there.
        rows = np.flatnonzero(known_rows(at_rate))
        states.append(at_rate.states[rows])
        actions.append(recorded_actions(at_rate, task)[rows])
        begins.append(np.diff(rows, prepend=-2) > 1)  # a history or a chunk across a gap would hold a jump
    if not any(len(each) for each in actions):
        raise UserError("In every step of these episodes an object is `locating` or `lost`. Record others.")
    if others := [each for each in episodes if _is_for_another(each, task)]:
        warn(f"{len(others)} episodes, such as {others[0].path}, were made for another task or goal than this one.")
    lengths = np.array([len(each) for each in actions])
    firsts, ends = np.flatnonzero(np.concatenate(begins)), lengths.cumsum() - 1
    stretches = np.diff(firsts, append=lengths.sum())
    first, last = firsts.repeat(stretches), (firsts + stretches - 1).repeat(stretches)
    whole = States.concatenate(states)
    if 2 * (missed := np.count_nonzero(~task.success(whole[ends[lengths > 0]]))) > np.count_nonzero(lengths):
        warn(f"{missed} episodes do not end in the task's success. If they had another goal, give it with --option.")
    seeds = {seed for each in episodes if isinstance(seed := each.metadata.get("seed"), int)}
    samples = Samples(
        states=whole,
        observations=task.observe(whole),
        actions=np.concatenate(actions).clip(task.action_low, task.action_high),
        progress=(1 - (ends.repeat(lengths) - np.arange(len(last))) / np.quantile(lengths, _LONG)).clip(0, 1),
        first=first,
        last=last,
        is_real=np.array([each.source != "simulated" for each in episodes]).repeat(lengths),
        seeds=tuple(sorted(seeds)),
        lengths=lengths,
    )
    if len(bad := np.flatnonzero(~np.isfinite(np.hstack([*samples.observations.values(), samples.actions])).all(1))):
        episode = episodes[np.searchsorted(lengths.cumsum(), bad[0], "right")]
        raise UserError(f"The task's observations or actions for {episode.path} are not finite. Leave it out.")
    return samples


def _is_for_another(episode: Episode, task: Task) -> bool:
    known = recorded_task(episode)
    return bool(known) and (known["name"], known["options"].get("goal")) != (task.name, task.options.get("goal"))


class Sampler:
    """Draws among some rows, so that real ones make up `real_share` if there are both kinds."""

    def __init__(self, is_real: np.ndarray, real_share: float | None) -> None:
        self._real, self._simulated = np.flatnonzero(is_real), np.flatnonzero(~is_real)
        is_mixed = len(self._real) and len(self._simulated)
        self._share = real_share if is_mixed and real_share is not None else float(is_real.mean())

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        real = rng.binomial(count, self._share)
        return np.r_[rng.choice(self._real, real), rng.choice(self._simulated, count - real)].astype(int)

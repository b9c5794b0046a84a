"""The states from which every policy is run: drawn from seeds, or taken from episodes and real trials."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from realissim.errors import UserError
from realissim.learning.evaluation_files import digest
from realissim.learning.task import Task
from realissim.learning.trial_results import TRIALS, read_trials
from realissim.recording.episodes import find_episodes, open_episode
from realissim.scene.batches import States

_SPEEDS = {"poses": "twists", "joints": "joint_velocities", "particles": "particle_twists"}


@dataclass(frozen=True, eq=False)
class StartState:
    name: str
    seed: int  # for all that is random in the policy and the world
    states: States  # one row
    kind: str = "seeded"  # or "episode", or "trial"
    drawn_by: int | None = None  # the seed that led to this start, if one did

    @property
    def digest(self) -> str:
        return digest(self.seed, self.states)


def placement(states: States) -> str:
    """By this a real trial finds the start that was taken from it."""
    return digest(states.poses, states.joints, states.particles)


def seeded_starts(task: Task, first: int, count: int) -> list[StartState]:
    return [StartState(f"seed {seed}", seed, task.start(seed), drawn_by=seed) for seed in range(first, first + count)]


def recorded_starts(
    task: Task, paths: Sequence[Path], tick: int | None, first: int, most: int | None, warn: Callable[[str], None]
) -> list[StartState]:
    """Those without a seed of their own get one, counted from `first`. The same start twice would count twice."""
    example, found = task.start(0), dict[str, StartState]()
    for name, kind, seed, states in itertools.chain.from_iterable(_recorded(path, tick, warn) for path in paths):
        states = _fitted(states, example, name, task)
        start = StartState(name, first + len(found) if seed is None else seed, states, kind, seed)
        found.setdefault(digest(seed, states), start)
        if len(found) == most:
            break
    if most is not None and len(found) < most:
        warn(f"{most} starts were asked for, and the recordings hold {len(found)}.")
    starts = list(found.values())
    if len({Path(start.name).name for start in starts}) == len(starts):
        return [replace(start, name=Path(start.name).name) for start in starts]
    return starts


def _recorded(
    path: Path, tick: int | None, warn: Callable[[str], None]
) -> Iterator[tuple[str, str, int | None, States]]:
    starts: list[tuple[str, str, int | None, States]] = []
    logs = [path] if path.suffix == ".jsonl" else sorted(path.rglob(TRIALS)) if tick is None else []
    for results in map(read_trials, logs):
        name = results.path.parent if results.path.name == TRIALS else results.path
        for number, trial in enumerate(results.trials, 1):
            if trial.start is None:
                warn(f"Trial {number} of {results.path} has no measured start, and is left out.")
                continue
            try:
                starts.append((f"{name} trial {number}", "trial", trial.seed, trial.start.states()))
            except ValueError:
                raise UserError(
                    f"The start of trial {number} in {results.path} is damaged. Remove that line."
                ) from None
    if not logs:
        for episode in map(open_episode, find_episodes(path)):
            for text in episode.warnings:
                warn(text)
            is_known = np.all([np.ones(len(episode), bool), *(s != "locating" for s in episode.statuses.values())], 0)
            row = int(is_known.argmax()) if tick is None else tick
            if not -len(episode) <= row < len(episode):
                warn(f"{episode.path} has only {len(episode)} ticks, and is left out.")
            elif not is_known[row]:
                warn(f"{episode.path} is left out: an object had not been located at that tick.")
            else:
                seed = episode.metadata.get("seed")
                seed = seed if type(seed) is int and seed >= 0 else None
                starts.append((str(episode.path), "episode", seed, episode.states[row]))
    if not starts:
        raise UserError(
            f"{path} gives no start. Name episodes, a folder of them, or the results of `realissim trials`."
        )
    yield from starts


def _fitted(states: States, example: States, name: str, task: Task) -> States:
    """With every speed, since a batch keeps only what all of its rows have."""
    fields = {}
    for kind, speed in _SPEEDS.items():
        own, wanted = ({n: a.shape for n, a in getattr(each, kind).items()} for each in (states, example))
        if other := sorted({n for n, _ in own.items() ^ wanted.items()}):
            raise UserError(
                f"{name} does not fit {task.scene.path or 'the scene'}: they differ in the {kind} of "
                f"{', '.join(other)}. Give the scene that it was recorded in with --scene."
            )
        fields[kind] = {n: getattr(states, kind)[n] for n in wanted}
        shapes = wanted if kind == "joints" else {n: (*shape[:-1], 6) for n, shape in wanted.items()}
        fields[speed] = {n: getattr(states, speed).get(n, np.zeros(shape)) for n, shape in shapes.items()}
    if any(abs(np.linalg.norm(X_WO[0, 3:]) - 1) > 0.01 for X_WO in states.poses.values()):
        raise UserError(f"{name} has a pose whose quaternion is not of unit length. Mend it, or leave it out.")
    return States(**fields)

"""Many policies from the same starts: which blocks there are, and running those that are not stored yet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from realissim.learning.demonstrations import write_played
from realissim.learning.evaluation_entries import Entry, source_digest
from realissim.learning.evaluation_files import digest, versions
from realissim.learning.evaluation_rollouts import BLOCK, Block, Rollout, Setup, Verdict
from realissim.learning.evaluation_starts import StartState
from realissim.learning.evaluation_store import FORMAT, Store, Summary
from realissim.learning.task import Task
from realissim.learning.workers import Workers, run_blocks
from realissim.scene.batches import States
from realissim.scene.names import topic_token


@dataclass(eq=False)
class Evaluation:
    task: Task
    setup: Setup
    entries: Sequence[Entry]
    starts: Sequence[StartState]
    store: Store
    attached: Sequence[Path] = ()  # files that users' code reads
    refusals: dict[str, str] = field(default_factory=dict)  # by the policy's key: why it was not evaluated
    _done: dict[str, Summary] = field(default_factory=dict)  # by the block's key

    @cached_property
    def conditions(self) -> str:
        """A digest of what all trials share."""
        task, scene = self.task, replace(self.setup.scene, path=None, origin=None)
        rules = (task.name, task.options or self.setup.task.options, task.rate, task.time_limit, task.hold)
        return digest(rules, scene, self.setup.randomization)

    @cached_property
    def blocks(self) -> dict[str, list[Block]]:
        """By the policy's key."""
        code = (FORMAT, versions(), source_digest(self.setup.task.name), list(self.attached))
        shared, blocks = digest(self.conditions, self.setup.task.options, code), dict[str, list[Block]]()
        for first in range(0, len(self.starts), BLOCK):
            own = self.starts[first : first + BLOCK]
            seeds, states = tuple(each.seed for each in own), States.concatenate([each.states for each in own])
            for entry in self.entries:
                block = Block(digest(shared, entry.key, seeds, states), entry.source, seeds, states)
                blocks.setdefault(entry.key, []).append(block)
        return blocks

    def missing(self) -> list[Block]:
        """A stored block with a fault is among them: its cause, such as a full memory, may be gone."""
        every = [block for blocks in self.blocks.values() for block in blocks]
        for block in every:
            summary = self._done.get(block.key) or self.store.summary(block.key)
            if summary is not None and not any(verdict.fault for verdict in summary.verdicts):
                self._done[block.key] = summary
        return [block for block in every if block.key not in self._done]

    def run(self, workers: Workers, warn: Callable[[str], None], on_trials: Callable[[int], None]) -> None:
        """Closes the workers. `on_trials` is told how many have been run so far."""
        keys, count = {entry.source: entry.key for entry in self.entries}, 0
        with closing(workers):
            for block, outcome in run_blocks(workers, self.missing(), warn):
                if outcome.refusal is None:
                    self._done[block.key] = self.store.add(block.key, outcome)
                else:
                    self.refusals.setdefault(keys[block.policy], outcome.refusal)
                on_trials(count := count + len(block.seeds))

    @property
    def evaluated(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.key not in self.refusals]

    @property
    def machines(self) -> list[str]:
        return sorted({summary.machine for summary in self._done.values()})

    def verdicts(self, entry: Entry) -> list[Verdict]:
        """By start."""
        return [verdict for block in self.blocks[entry.key] for verdict in self._done[block.key].verdicts]

    def rollout(self, entry: Entry, start: int) -> Rollout:
        return self.store.rollout(self.blocks[entry.key][start // BLOCK].key, start % BLOCK)

    def write_episodes(self, folder: Path) -> None:
        """One for each trial without a fault. Their names follow from their contents, so that none is there twice."""
        task = self.task
        for entry in self.evaluated:
            for index, (start, verdict) in enumerate(zip(self.starts, self.verdicts(entry), strict=True)):
                name = f"{topic_token(entry.label)[-80:]}-{index:04d}-{self.blocks[entry.key][index // BLOCK].key[:8]}"
                if verdict.fault or (folder / name).exists():
                    continue
                rollout = self.rollout(entry, index)
                about = {"task": {"name": task.name, "options": task.options}, "policy": entry.name}
                metadata = about | {"start": start.name} | ({} if start.drawn_by is None else {"seed": start.seed})
                write_played(folder, task, rollout.states, rollout.actions, verdict.success, name, metadata)

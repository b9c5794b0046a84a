"""Keeps each block's rollouts under its key, so that a run can go on after a kill. A damaged one is just run again."""

from __future__ import annotations

import io
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np

from realissim.learning.evaluation_rollouts import Outcome, Rollout, Verdict
from realissim.reporting.page import HTML, JSON, write_whole
from realissim.scene.batches import States

FORMAT = 1  # part of every key, so that a release never meets another's files
FOLDER = "rollouts"


@dataclass(frozen=True)
class Summary:
    verdicts: list[Verdict]
    machine: str


class Store:
    """With `overwrite`, earlier rollouts and their report are not used, and go when the first new ones come."""

    def __init__(self, out: Path, overwrite: bool = False) -> None:
        self._folder, self._is_stale = out / FOLDER, overwrite

    def add(self, key: str, outcome: Outcome) -> Summary:
        summary = Summary([rollout.verdict for rollout in outcome.rollouts], outcome.machine)
        arrays = {"format": np.array(FORMAT), "summary": np.array(json.dumps(asdict(summary)))}
        for row, rollout in enumerate(outcome.rollouts):
            arrays |= {f"{row}/actions": rollout.actions, f"{row}/progress": rollout.progress}
            for kind, named in vars(rollout.states).items():
                arrays |= {f"{row}/{kind}/{name}": array for name, array in named.items()}
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
        if self._is_stale:
            self._clear()
        write_whole(self._path(key), file.getvalue())
        return summary

    def summary(self, key: str) -> Summary | None:
        # A damaged archive raises errors of many types, and the answer to each is the same.
        with suppress(Exception), self._path(key).open("rb") as file, np.load(file) as archive:
            if not self._is_stale and archive.zip.testzip() is None:
                stored = json.loads(str(archive["summary"]))
                return Summary([Verdict(**each) for each in stored["verdicts"]], stored["machine"])
        return None

    def rollout(self, key: str, row: int) -> Rollout:
        with np.load(self._path(key)) as archive:
            named = {
                kind: {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}
                for kind, prefix in ((field.name, f"{row}/{field.name}/") for field in fields(States))
            }
            verdict = Verdict(**json.loads(str(archive["summary"]))["verdicts"][row])
            return Rollout(verdict, States(**named), archive[f"{row}/actions"], archive[f"{row}/progress"])

    def _clear(self) -> None:
        out = self._folder.parent
        for path in (*self._folder.glob(f"{'[0-9a-f]' * 32}.npz"), out / JSON, out / HTML):
            path.unlink(missing_ok=True)
        self._is_stale = False

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.npz"

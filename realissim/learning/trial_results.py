"""Results of real trials: one JSON line that says what was tried, then a line a trial. docs/evaluation.md has more."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, ValidationError

from realissim.errors import UserError
from realissim.learning.lerobot_folder import policy_folder
from realissim.scene import files
from realissim.scene.batches import States
from realissim.twin.particle_archive import append_whole

FORMAT = 1
TRIALS = "trials.jsonl"  # the file's name in a folder of results
MAX_BYTES = 2**28
_CONTENT = "realissim trials"
_R = TypeVar("_R", bound="Record")


class Record(BaseModel):
    """Keys that a later release adds are passed over."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls: type[_R], values: Any, place: str) -> _R:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = "".join(f"{part}: " for part in first["loc"])
            raise UserError(f"{place}: {key}{first['msg']}. Mend or remove that line.") from None


class Series(Record):
    """What all trials of a file share."""

    evidence: Literal["rig", "hardware"]
    policy: str  # as the user named it
    digest: str | None = None  # `policy_digest`, by which a policy is known again after it was moved
    task: str | None = None  # `Task.name`
    options: dict[str, Any] = {}  # `Task.options`


class Start(Record):
    """Where things were when the policy took over, by name, as in `States`."""

    poses: dict[str, list[float]] = {}
    joints: dict[str, list[float]] = {}
    particles: dict[str, list[list[float]]] = {}

    @classmethod
    def of(cls, states: States) -> Start:
        """From the first row."""
        return cls(**{key: {n: a[0].tolist() for n, a in getattr(states, key).items()} for key in cls.model_fields})

    def states(self) -> States:
        return States(**{key: {n: np.array([a]) for n, a in arrays.items()} for key, arrays in self})


class Trial(Record):
    seed: NonNegativeInt | None = None  # of the start that was asked for
    success: bool  # the verdict as given; `evaluate` counts a trial with a takeover or a disarm as a failure
    seconds: NonNegativeFloat | None = None  # from the policy's start to the verdict
    errors: dict[str, float] = {}  # `Task.errors` at the end
    takeovers: NonNegativeInt = 0
    disarms: NonNegativeInt = 0
    judged_by: Literal["twin", "operator", "rig"] = "operator"  # the tracked geometry, a person, or the rig's own state
    twin_success: bool | None = None  # what the tracked geometry said, whoever judged
    progress: float | None = None  # the policy's own last estimate
    start: Start | None = None  # as measured
    episode: str | None = None  # a path, relative to the file's folder
    note: str = ""


@dataclass(frozen=True)
class TrialResults:
    path: Path
    series: Series
    trials: tuple[Trial, ...]


def read_trials(path: Path) -> TrialResults:
    """From the file, or the folder that holds it. A last line that a kill cut short is passed over."""
    path = path / TRIALS if path.is_dir() else path
    *lines, last = files.read_text(path, MAX_BYTES).split("\n")
    lines += [last] if _parsed(last) is not None else []
    header = _parsed(lines[0]) if lines else None
    if header is None or header.get("content") != _CONTENT or not isinstance(header.get("format"), int):
        raise UserError(f"{path} holds no results of `realissim trials`. Give its {TRIALS}, or a .csv of your own.")
    if header["format"] > FORMAT:
        raise UserError(f"{path} has the format {header['format']}, and this release reads {FORMAT}. Update realissim.")
    numbered = [(number, line) for number, line in enumerate(lines[1:], 2) if line.strip()]
    trials = tuple(Trial.checked(_parsed(line), f"{path}:{number}") for number, line in numbered)
    return TrialResults(path, Series.checked(header, f"{path}:1"), trials)


class TrialLog:
    """A context manager that adds trials to a file, or goes on with one of the same series. `trials` are all so far.

    The file appears with the first trial, and each is on the disk when `add` returns.
    """

    def __init__(self, path: Path, series: Series) -> None:
        self.path, self.series = path, series
        self._file: Any = None
        self.trials: list[Trial] = []
        if path.exists():
            self._open()

    def __enter__(self) -> TrialLog:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def add(self, trial: Trial) -> None:
        file = self._file or self._open()
        header = {"content": _CONTENT, "format": FORMAT} | self.series.model_dump()
        try:
            lines = [] if file.seek(0, os.SEEK_END) else [header]
            append_whole(file, "".join(json.dumps(each) + "\n" for each in [*lines, trial.model_dump()]).encode())
            os.fsync(file.fileno())
        except OSError as error:
            raise UserError(
                f"Cannot write {self.path}: {error.strerror}. Make room or choose another folder."
            ) from None
        self.trials.append(trial)

    def _open(self) -> Any:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            file: Any = self.path.open("a+b", buffering=0)
        except OSError as error:
            raise UserError(f"Cannot write {self.path}: {error.strerror}. Choose another folder.") from None
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if data := self.path.read_bytes():
                self._resume(read_trials(self.path))
                whole, _, last = data.rpartition(b"\n")
                if last and _parsed(last.decode(errors="replace")) is None:
                    file.truncate(len(whole) + 1)
                elif last:
                    append_whole(file, b"\n")
        except BaseException as error:
            file.close()
            if isinstance(error, BlockingIOError):
                raise UserError(f"Another run is writing {self.path}. End it, or choose another folder.") from None
            raise
        self._file = file
        return file

    def _resume(self, found: TrialResults) -> None:
        old, new = (json.loads(series.model_dump_json()) for series in (found.series, self.series))
        keys = ("evidence", "digest" if old["digest"] or new["digest"] else "policy", "task", "options")
        if other := [key.replace("digest", "policy") for key in keys if old[key] != new[key]]:
            raise UserError(f"{self.path} holds trials with other {' and '.join(other)}. Choose another folder.")
        self.trials = list(found.trials)


def policy_digest(name: str | Path) -> str | None:
    """SHA-256 of a checkpoint, of a policy's folder, or of "file.py:name". None for a policy that is no file."""
    path, (source, _, attribute) = Path(name).expanduser(), str(name).rpartition(":")
    digest = hashlib.sha256()
    if not path.exists() and source.endswith(".py"):
        path = Path(source).expanduser()
        digest.update(attribute.encode() + b"\0")
    elif path.is_dir():
        with suppress(UserError):
            path = policy_folder(path)  # a LeRobot run stands for its last checkpoint
    elif not (path.is_file() and path.suffix):
        return None
    for each in visible_files(path):
        if path.is_dir():
            digest.update(os.fsencode(each.relative_to(path)) + b"\0")
        with each.open("rb") as file:
            while data := file.read(2**20):
                digest.update(data)
    return digest.hexdigest() if path.exists() else None


def visible_files(path: Path) -> list[Path]:
    """The file itself, or those under a folder without the hidden ones and Python's caches."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    shown = (each for each in sorted(path.iterdir()) if not each.name.startswith((".", "__pycache__")))
    return [file for each in shown for file in visible_files(each)]


def _parsed(line: str) -> dict[str, Any] | None:
    try:
        values = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return values if isinstance(values, dict) else None

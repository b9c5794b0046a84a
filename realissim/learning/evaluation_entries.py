"""The policies that an evaluation compares, and what their files say about their training."""

from __future__ import annotations

import importlib.util
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from realissim.errors import UserError
from realissim.learning.evaluation_files import absolute, code_files, digest, split
from realissim.learning.lerobot_folder import policy_folder, read_saved_policy
from realissim.learning.registry import CHECKPOINT_SUFFIX
from realissim.learning.trial_results import policy_digest


@dataclass(frozen=True)
class Training:
    task: str
    options: dict[str, Any]
    step: int | None = None
    seeds: Collection[int] | None = None  # of its demonstrations' starts; None: not known


@dataclass(frozen=True)
class Entry:
    name: str  # as given
    source: str  # for `load_policy`, from any folder
    digest: str | None  # as real trials have it
    key: str  # it also changes with the code that the policy may import
    training: Training | None = None
    label: str = ""  # the end of its name that tells it from the others


def find_entries(names: Sequence[str]) -> list[Entry]:
    """A folder of `train` stands for its checkpoints, by step. A policy that is given twice counts once."""
    found: dict[str, Entry] = {}
    for name in names:
        entries = [_entry(each) for each in _expanded(name)]
        for entry in sorted(entries, key=lambda each: (each.training and each.training.step) or 0):
            found.setdefault(entry.key, entry)
    names = [entry.name for entry in found.values()]
    return [replace(entry, label=_label(entry.name, names)) for entry in found.values()]


def source_digest(name: str) -> str:
    """Of the code behind "file.py:name" or "module:name"."""
    files, (module, colon, attribute) = code_files(name), name.rpartition(":")
    if colon and not files:
        with suppress(ImportError, ValueError, AttributeError):
            files = [path for path in [Path(importlib.util.find_spec(module).origin)] if path.is_file()]  # type: ignore[union-attr, arg-type]
    return digest(attribute, files)


def _expanded(name: str) -> list[str]:
    folder = Path(name).expanduser()
    if not folder.is_dir() or (folder / "config.json").exists():
        return [name]
    if checkpoints := sorted(folder.glob(f"[!.]*{CHECKPOINT_SUFFIX}")):
        return [str(Path(name, each.name)) for each in checkpoints]
    try:
        policy_folder(folder)
    except UserError:
        raise UserError(
            f"{name} holds no policy: no {CHECKPOINT_SUFFIX} checkpoint of `train`, and no config.json of LeRobot's."
        ) from None
    return [name]


def _entry(name: str) -> Entry:
    path, attribute = split(name)
    source, content = absolute(name), policy_digest(name)
    if path is not None and path.is_dir():
        saved = read_saved_policy(path)
        training = saved.task and Training(saved.task["name"], saved.task["options"])
        return Entry(name, str(saved.folder.resolve()), content, digest(content), training or None)
    if name.endswith(CHECKPOINT_SUFFIX):
        from realissim.learning.checkpoints import read_description

        about = read_description(Path(name).expanduser())
        training = Training(about.task.name, dict(about.task.options), about.step, frozenset(about.seeds))
        return Entry(name, source, content, digest(content), training)
    if path is not None and not path.is_file():
        raise UserError(f"{path} does not exist.")
    if name != "planner" and (":" not in name or (path is not None and not attribute)):
        raise UserError(
            f"{name} is no policy. Give a {CHECKPOINT_SUFFIX} checkpoint, a folder of them, a LeRobot policy's folder, "
            "`planner`, or a function of yours as file.py:name."
        )
    return Entry(name, source, content, digest(content or name, source_digest(name)))


def _label(name: str, names: Sequence[str]) -> str:
    own, *others = (Path(each.removesuffix(CHECKPOINT_SUFFIX)).parts for each in [name, *names])
    least = 2 if own[-1:] == ("pretrained_model",) else 1
    for count in range(least, len(own)):
        if sum(parts[-count:] == own[-count:] for parts in others) == 1:
            return "/".join(own[-count:])
    return name.removesuffix(CHECKPOINT_SUFFIX)

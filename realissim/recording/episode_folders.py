"""An episode's folder, and folders of episodes."""

from __future__ import annotations

import errno
import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from realissim.errors import UserError
from realissim.recording.episode_header import CONTENT, FORMAT, Header

HEADER, TICKS, FRAMES, SCENES = "episode.json", "ticks.bin", "frames.bin", "scenes"


def is_episode(path: Path) -> bool:
    return os.access(path / HEADER, os.F_OK)


def episode_folder(given: Path | str) -> Path:
    path = Path(given).expanduser()
    path = path.parent if path.name == HEADER else path
    if not is_episode(path):
        if not path.exists():
            raise UserError(f"The episode {path} does not exist.")
        raise UserError(f"{path} is no episode: it holds no {HEADER}. `realissim episodes list` shows a folder's.")
    return path


def read_header(path: Path) -> Header:
    file = path / HEADER
    try:
        values = dict(json.loads(file.read_bytes()))
        if values.get("content") != CONTENT:
            raise ValueError("it is another kind of file")
        if (version := values["format"]) > FORMAT:
            raise UserError(
                f"{file} has format {version}, newer than this version reads ({FORMAT}). Upgrade realissim."
            )
        return Header(**values)
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{file}: {first['loc'][0]}: {first['msg']}. Mend it, or move the episode away.") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise UserError(f"{file} is damaged ({error}). Mend it, or move the episode away.") from None


def change_header(path: Path, **changes: Any) -> Header:
    """In one step, so that a kill or a full disk leaves the old one."""
    header, draft = read_header(path).changed(**changes), path / f".{HEADER}.{secrets.token_hex(4)}"
    with blaming_disk(path):
        try:
            with draft.open("wb") as file:
                file.write(header.as_bytes())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path / HEADER)
        finally:
            draft.unlink(missing_ok=True)
    return header


def find_episodes(paths: Path | str | Iterable[Path | str]) -> list[Path]:
    """The episodes among these paths and under them, sorted, without those that are discarded."""
    return [path for path in all_episodes(paths) if not read_header(path).discarded]


def all_episodes(paths: Path | str | Iterable[Path | str]) -> list[Path]:
    found: dict[Path, Path] = {}
    for given in [paths] if isinstance(paths, Path | str) else paths:
        path = Path(given).expanduser()
        path = path.parent if path.name == HEADER else path
        if not path.is_dir():
            problem = "is a file" if path.exists() else "does not exist"
            raise UserError(f"{path} {problem}. Name an episode's folder, or a folder of episodes.")
        for episode, real in _under(path, path.resolve(), set()):
            found.setdefault(real, episode)
    # One without a tick is waiting for its first, or was killed before it.
    return sorted(path for path in found.values() if not (path / TICKS).is_file() or (path / TICKS).stat().st_size)


def _under(path: Path, real: Path, seen: set[Path]) -> Iterator[tuple[Path, Path]]:
    if is_episode(path):
        yield path, real
    elif real not in seen:
        seen.add(real)
        try:
            entries = [entry for entry in os.scandir(path) if entry.is_dir()]
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from None
        for entry in entries:
            if entry.name not in (SCENES, "lost+found") and not entry.name.startswith("."):
                inner = real / entry.name
                yield from _under(path / entry.name, inner.resolve() if entry.is_symlink() else inner, seen)


def create_episode(folder: Path, name: str | None, fill: Callable[[Path], object]) -> Path:
    """The episode appears with all that `fill` has written, or not at all. By default it is named after the time."""
    if name is not None and (Path(name).name != name or name[:1] in ("", ".") or name == SCENES or "\0" in name):
        raise UserError(f"An episode cannot be named {name!r}. Give a folder's name that does not start with a dot.")
    while True:
        try:
            with drafted(target := folder / (name or timely_name())) as draft:
                fill(draft)
            return target
        except FileExistsError:
            if not os.path.lexists(target):
                raise
            if name is not None:
                raise UserError(f"{target} exists already. Give the episode another name.") from None


def timely_name() -> str:
    """In UTC, so that the order of names is that of time."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 10**6)
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(seconds))}-{microseconds:06d}"


@contextmanager
def drafted(target: Path) -> Iterator[Path]:
    """A hidden folder that becomes `target`. Raises `FileExistsError` rather than replace anything."""
    (draft := target.with_name(f".draft-{secrets.token_hex(8)}")).mkdir(parents=True)
    try:
        yield draft
        try:
            draft.rename(target)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.ENOTDIR):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None
            raise
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise


@contextmanager
def blaming_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        mend = "Free some space, or record into another folder." if is_full else "Choose another folder."
        raise UserError(f"{path} cannot be written: {error.strerror}. {mend}") from None

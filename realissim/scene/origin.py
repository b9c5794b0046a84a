"""What a scene was loaded from, so that it can be stored elsewhere without building it again."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Stamps = dict[Path, tuple[int, int]]  # size and time of change, by absolute path

_noted: ContextVar[Stamps | None] = ContextVar("noted", default=None)


@dataclass(frozen=True, eq=False)
class Origin:
    content: dict[str, Any]  # of the scene file, as the schema read it
    folder: Path  # where its relative paths start; absolute
    files: Stamps  # all that were read for it, as they were then


def normal(path: Path) -> Path:
    """Absolute and without `..`. Links stay, since a mesh's textures are looked for beside the link."""
    plain = Path(os.path.normpath(path.absolute()))
    return plain if ".." not in path.parts or plain.resolve() == path.resolve() else path.resolve()


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def note(paths: Iterable[Path]) -> None:
    if (noted := _noted.get()) is not None:
        for path in paths:
            with suppress(OSError):
                if path.is_file():
                    noted[normal(path)] = stamp(path)


@contextmanager
def noting() -> Iterator[Stamps]:
    """Gathers what is noted on this thread."""
    token = _noted.set(noted := Stamps())
    try:
        yield noted
    finally:
        _noted.reset(token)

"""Keeps built shapes on disk, because importing the mesh libraries alone takes longer than the rest of a start.

An entry is used only while the code that built it and every file that it was built from are unchanged. A cache that
is unwritable or corrupt costs time and nothing else.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from realissim.scene import origin
from realissim.scene.shapes import Gaussians, Particles, Surface

MAX_ENTRIES = 256

Entry = dict[str, Any]  # of arrays, numbers and shapes

_SHAPES = {shape.__name__: shape for shape in (Gaussians, Particles, Surface)}


def cached(recipe: str, build: Callable[[set[Path]], Entry]) -> Entry:
    """What `build` returns. It adds the files that it reads to its argument; `recipe` spells out its other inputs."""
    name = hashlib.sha256(f"{_code_digest()}{recipe!a}".encode()).hexdigest()[:32]
    # A damaged archive raises errors of many types, and the answer to each is to build again.
    with contextlib.suppress(Exception), (_folder() / f"{name}.npz").open("rb") as file, np.load(file) as archive:
        arrays = dict(archive)
        if arrays.pop("digest") == _digest(paths := [Path(source) for source in arrays.pop("sources")]):
            origin.note(paths)
            return _unflatten(arrays)
    sources: set[Path] = set()
    entry = build(sources)
    origin.note(sources)
    with contextlib.suppress(OSError, RuntimeError):
        paths = sorted(source.absolute() for source in sources)
        _store(name, {**_flatten(entry), "sources": np.array(paths, str), "digest": _digest(paths)})
    return entry


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "realissim" / "shapes"


@functools.cache
def _code_digest() -> str:
    here = Path(__file__).parent
    return _digest(sorted([*here.glob("*.py"), *here.parent.glob("geometry/*.py")]))


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b"absent")
    return digest.hexdigest()


def _store(name: str, arrays: dict[str, Any]) -> None:
    folder = _folder()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        np.savez(file, **arrays)
    Path(file.name).replace(folder / f"{name}.npz")
    for old in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)[:-MAX_ENTRIES]:
        old.unlink()


def _flatten(entry: Entry) -> dict[str, Any]:
    arrays = {}
    for name, value in entry.items():
        if dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                if (content := getattr(value, field.name)) is not None:
                    arrays[f"{name}.{type(value).__name__}.{field.name}"] = content
        else:
            arrays[name] = value
    return arrays


def _unflatten(arrays: dict[str, np.ndarray]) -> Entry:
    entry: Entry = {}
    shapes: dict[tuple[str, str], dict[str, Any]] = {}
    for key, array in arrays.items():
        value = array if array.ndim else array.item()
        if "." in key:
            name, shape, field = key.split(".")
            shapes.setdefault((name, shape), {})[field] = value
        else:
            entry[key] = value
    return entry | {name: _SHAPES[shape](**fields) for (name, shape), fields in shapes.items()}

"""Which files and code an evaluation rests on, and digests that tell when they have changed."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import importlib.metadata
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import realissim
from realissim.learning.trial_results import visible_files

_LIBRARIES = ("numpy", "scipy", "torch", "warp-lang")  # those whose arithmetic is in the results
_PACKAGES = ("control", "geometry", "learning", "physics", "scene", "splatting", "twin")  # and those of ours


def split(name: str) -> tuple[Path | None, str]:
    """The file or folder in the name of a policy or a task, if there is one, and the rest of the name."""
    source, colon, attribute = name.rpartition(":")
    if (path := Path(name).expanduser()).is_dir() or (path.suffix and path.is_file()):
        return path, ""
    return (Path(source).expanduser(), colon + attribute) if source.endswith(".py") else (None, name)


def absolute(name: str) -> str:
    path, rest = split(name)
    return name if path is None else f"{path.resolve()}{rest}"


def code_files(name: str) -> list[Path]:
    """For "file.py:name": that file, and the modules and packages beside it, which it may import."""
    path, rest = split(name)
    if path is None or not rest:
        return []
    folder = path.resolve().parent
    packages = [each.parent for each in folder.glob("*/__init__.py") if each.parent.name != realissim.__name__]
    found = [*folder.glob("*.py"), *(file for package in packages for file in package.rglob("*.py"))]
    return sorted(file for file in found if file.is_file())


def forgetting_imports(name: str) -> Callable[[], None]:
    """Gives what undoes the imports of a policy's own files from now on: the next may have others of the same names."""
    files, modules, paths = set(map(str, code_files(name))), set(sys.modules), set(sys.path)
    folders = {str(Path(file).parent) for file in files}

    def forget() -> None:
        for key in sys.modules.keys() - modules:
            if getattr(sys.modules[key], "__dict__", {}).get("__file__") in files:
                del sys.modules[key]
        sys.path[:] = [path for path in sys.path if path in paths or path not in folders]

    return forget


def needed_files(name: str) -> list[Path]:
    """Absolute paths."""
    path, rest = split(name)
    return code_files(name) if path is None or rest else visible_files(path.resolve())


def digest(*values: Any) -> str:
    """Of arrays, plain values and dataclasses of those. A path stands for its file's contents."""
    hashed = hashlib.sha256()
    for part in _parts(values):
        hashed.update(len(part).to_bytes(8, "little"))
        hashed.update(part)
    return hashed.hexdigest()[:32]


def _parts(value: Any) -> Iterator[bytes]:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        yield b"[%d" % len(value)
        for item in value:
            yield from _parts(item)
    elif isinstance(value, np.ndarray):
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    else:
        yield value.read_bytes() if isinstance(value, Path) else ascii(value).encode()


def versions() -> dict[str, str]:
    """Without the suffixes of builds, such as "+cpu"."""
    found = {"realissim": realissim.__version__}
    for name in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name).partition("+")[0]
    return found


@functools.cache
def machine() -> str:
    """What can change results although the versions agree: the processor, and edits to a checkout."""
    processor = platform.machine()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        processor = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    sources = sorted(file for name in _PACKAGES for file in Path(realissim.__file__).with_name(name).glob("*.py"))
    return f"{processor}, source {digest(sources)[:8]}"

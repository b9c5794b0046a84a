"""A trained policy on disk: one safetensors file, whose metadata says what it is."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from realissim.errors import UserError

FORMAT = 1
_KEY = "realissim"
MISSING_EXTRA = "Trained policies need torch and safetensors. Install them with: pip install 'realissim[learn]'"


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True)


class TrainedTask(_Entry):
    name: str
    options: dict[str, Any]
    rate: float = Field(gt=0)  # Hz


class Shape(_Entry):
    """Of the network."""

    robot: int = Field(ge=0)  # sizes of the task's observations, features and actions
    objects: int = Field(ge=0)
    features: int = Field(ge=1)
    action: int = Field(ge=1)
    cameras: dict[str, tuple[int, int]] = {}  # height and width
    history: int = Field(2, ge=1, le=64)  # observations
    chunk: int = Field(8, ge=1, le=256)  # actions that it gives at once
    width: int = Field(128, ge=8, le=4096)


class Description(_Entry):
    format: int = FORMAT
    task: TrainedTask
    shape: Shape
    step: int
    seeds: tuple[int, ...] = ()  # of the simulated episodes that it has learnt from
    episodes: dict[str, int] = {}  # how many, "simulated" and "real"


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray], about: str) -> None:
    """The file is whole or absent."""
    from safetensors.numpy import save

    from realissim.reporting.page import write_whole

    write_whole(path, save({name: np.ascontiguousarray(array) for name, array in tensors.items()}, {_KEY: about}))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        from safetensors import SafetensorError, safe_open
    except ImportError:
        raise UserError(MISSING_EXTRA) from None
    if not path.is_file():
        raise UserError(f"The checkpoint {path} does not exist.")
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise UserError(
            f"{path} is no whole safetensors file ({error}). Copy it again, or use an earlier one."
        ) from None


def read_about(path: Path) -> dict[str, Any]:
    with _opened(path) as file:
        text = (file.metadata() or {}).get(_KEY, "")
    try:
        about = json.loads(text)
        is_newer = about["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} was not written by `realissim train`. Give a LeRobot policy as its folder.") from None
    if is_newer:
        raise UserError(f"{path} has the format {about['format']}, and this release reads {FORMAT}. Upgrade realissim.")
    return dict(about)


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    with _opened(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118, it is no mapping


def read_description(path: Path) -> Description:
    try:
        return Description.model_validate(read_about(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UserError(
            f"{path} is no policy's checkpoint ({where}: {first['msg']}). Give a step-*.safetensors."
        ) from None

"""`Randomization`: the ranges within which episodes differ from their scene."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.scene.description import Material
from realissim.scene.document import Document
from realissim.scene.names import suggestion

FORMAT = 1
LONGEST_LATENCY = 5.0  # s
_STIFFNESSES = [each.name for each in fields(Material) if each.name != "poisson_ratio"]

Range = tuple[float, float]


@dataclass(frozen=True)
class Randomization:
    """Each value is drawn evenly from its range, once an episode. What is left out stays as the scene has it.

    `friction`, `mass`, `stiffness` and `color` take factors `(low, high)` for all objects, or a mapping from names to
    factors or to `{"absolute": (low, high)}`. The cameras' limits are one number for all, or a mapping from names.
    """

    friction: Range | Mapping[str, Any] | None = None
    mass: Range | Mapping[str, Any] | None = None  # absolute: kg
    stiffness: Range | Mapping[str, Any] | None = None  # of deformables; factors only
    latency: Range | None = None  # s by which the robots hear of an action late
    color: Range | Mapping[str, Any] | None = None  # for each channel; also of a robot; absolute: two RGB, 0..1
    surroundings_color: Range | None = None  # factors for each channel of the table and all else that stays
    light: Range | None = None  # factors on the brightness of everything
    light_direction: float | None = None  # rad by which the lamp may turn about each axis
    camera_position: float | Mapping[str, float] | None = None  # m by which a camera may shift along each axis
    camera_rotation: float | Mapping[str, float] | None = None  # rad by which it may turn about each axis

    def __post_init__(self) -> None:
        for key, given in vars(self).items():
            if given is not None:
                object.__setattr__(self, key, _checked(key, given))

    @classmethod
    def load(cls, source: Randomization | Mapping[str, Any] | Path | str) -> Randomization:
        """From a mapping or a YAML file with these keys, or from what `calibrate` wrote (its folder or its JSON)."""
        if isinstance(source, Randomization):
            return source
        if isinstance(source, Mapping):
            return cls._from_keys(source)
        if not isinstance(source, str | Path):
            raise UserError(f"{source!r:.60} is no randomization. Give a `Randomization`, a mapping or a file.")
        if (path := Path(source).expanduser()).is_dir() or path.suffix == ".json":
            return cls._from_calibration(path)
        document = Document(path)
        if not isinstance(content := document.content, dict):
            raise document.error((), "holds no ranges. Write lines such as `friction: [0.8, 1.2]`.")
        if (version := content.pop("format", str(FORMAT))) != str(FORMAT):
            raise document.error(("format",), f"is {version}, and this version reads {FORMAT}. Update realissim.")
        with document.at():
            return cls._from_keys(content)

    @classmethod
    def _from_keys(cls, values: Mapping[str, Any]) -> Randomization:
        known = [each.name for each in fields(cls)]
        for key in values:
            if key not in known:
                raise UserError(f"'{key}' cannot be randomised. {suggestion(str(key), known)}")
        return cls(**values)

    @classmethod
    def _from_calibration(cls, path: Path) -> Randomization:
        """The 95% intervals of what was determined."""
        from realissim.identification.calibration_file import Estimate, read_calibration

        calibration = read_calibration(path)
        values: dict[str, Any] = {}
        for name, estimates in calibration.objects.items():
            for key, estimate in estimates.items():
                if not isinstance(estimate, Estimate) or estimate.interval is None:
                    continue
                # An interval may reach below zero, which no world can have.
                low, high = max(estimate.interval[0], estimate.value / 100), estimate.interval[1]
                if key in ("friction", "mass"):
                    values.setdefault(key, {})[name] = {"absolute": (low, high)}
                elif key in _STIFFNESSES and estimate.value > 0:
                    values.setdefault("stiffness", {}).setdefault(name, (low / estimate.value, high / estimate.value))
        if delays := [each for robot in calibration.robots.values() if (each := robot.following_delay.interval)]:
            values["latency"] = tuple(np.clip([np.min(delays), np.max(delays)], 0, LONGEST_LATENCY))
        for key in ("position", "rotation"):
            axes = [axis.interval for camera in calibration.cameras.values() for axis in getattr(camera, key)]
            if widths := [high - low for low, high in filter(None, axes)]:
                values[f"camera_{key}"] = min(max(widths) / 2, math.pi)
        if not values:
            raise UserError(
                f"{path} determines nothing that can be randomised. Follow its advice, and calibrate again."
            )
        return cls(**values)


def _checked(key: str, given: Any) -> Any:
    """With tuples and floats, so that equal ranges compare equal and can be written as JSON."""
    check: Callable[[str, Any], Any] = _limit if key.startswith(("camera_", "light_")) else _range
    if not isinstance(given, Mapping) or key in ("latency", "surroundings_color", "light", "light_direction"):
        return check(key, given)
    checked: dict[str, Any] = {}
    for name, own in given.items():
        if check is _range and key != "stiffness" and isinstance(own, Mapping) and list(own) == ["absolute"]:
            checked[name] = {"absolute": _range(f"{key}.{name}.absolute", own["absolute"])}
        else:
            checked[name] = check(f"{key}.{name}", own)
    return checked


def _range(where: str, given: Any) -> tuple:
    key, values = where.partition(".")[0], _numbers(given)
    if key == "color" and where.endswith(".absolute"):
        if values.shape != (2, 3) or not ((values[0] >= 0) & (values[0] <= values[1]) & (values[1] <= 1)).all():
            raise _refusal(where, given, "the lowest and the highest [r, g, b], within 0 and 1")
        return tuple(map(tuple, values.tolist()))
    is_positive, most = key in ("mass", "stiffness"), LONGEST_LATENCY if key == "latency" else math.inf
    if values.shape != (2,) or not 0 <= values[0] <= values[1] <= most or (is_positive and values[0] == 0):
        bounds = f"0 {'<' if is_positive else '<='} low <= high{f' <= {most:g} s' if key == 'latency' else ''}"
        raise _refusal(where, given, f"[low, high] with {bounds}")
    return tuple(values.tolist())


def _limit(where: str, given: Any) -> float:
    if (value := _numbers(given)).shape or not 0 <= value <= math.pi:
        raise _refusal(where, given, f"one number from 0 to pi, in {'m' if 'position' in where else 'rad'}")
    return float(value)


def _numbers(given: Any) -> np.ndarray:
    """Empty unless all are finite numbers."""
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        return np.zeros(0)
    return values if np.isfinite(values).all() else np.zeros(0)


def _refusal(where: str, given: Any, wanted: str) -> UserError:
    return UserError(f"The randomization's `{where}` is {given!r:.60}. Give {wanted}.")

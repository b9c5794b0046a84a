"""The kinds of value in a scene file, each with its check and its normal form."""

from __future__ import annotations

import cmath
import math
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from realissim.scene import limits
from realissim.scene.names import is_legible, suggestion

QUATERNION_TOLERANCE = 0.05  # of its length; covers [0, 0, 0.7, 0.7]
MAX_GROUND_TILT = math.radians(60)


class WrongKey(ValueError):
    """Blames a key inside the mapping that is being checked."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        for key in content:
            if key in cls.model_fields:
                continue
            if key.isdigit():
                raise WrongKey(key, "unknown key. If it is the end of a number, use a point for decimals.")
            if ":" in key:
                raise WrongKey(key, "unknown key. Put a space after the colon.")
            raise WrongKey(key, f"unknown key. {suggestion(key, cls.model_fields)}")
        return {key: value for key, value in content.items() if value is not None}


def _numbers(*names: str, form: str = "") -> BeforeValidator:
    """A list of as many values as `names`, or a mapping of them, as ROS tools print."""

    def check(value: Any) -> Any:
        if isinstance(value, dict) and set(value) == set(names):
            return [value[name] for name in names]
        if not isinstance(value, list | tuple) or len(value) != len(names):
            raise ValueError(
                f"must be {len(names)} numbers, [{', '.join(names)}]{form}. "
                "Put commas between them and use points for decimals."
            )
        return value

    return BeforeValidator(check)


def within(low: float, high: float, mend: str) -> AfterValidator:
    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"{value} is outside {low:g} to {high:g}. {mend}")
        return value

    return AfterValidator(check)


def _unit_quaternion(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    length = math.hypot(*quaternion)
    if abs(length - 1) > QUATERNION_TOLERANCE:
        raise ValueError(f"has length {length:.3g}. Give a unit quaternion [x, y, z, w]; no rotation is [0, 0, 0, 1].")
    return tuple(value / length for value in quaternion)


def _upward_plane(plane: tuple[float, ...]) -> tuple[float, ...]:
    length = math.copysign(math.hypot(*plane[:3]), plane[2])
    if length == 0 or plane[2] / length < math.cos(MAX_GROUND_TILT):
        raise ValueError("is not a floor in a world whose z is up. A table at height h is [0, 0, 1, -h].")
    if abs(plane[3] / length) > limits.MAX_COORDINATE:
        raise ValueError(f"lies {abs(plane[3] / length):g} m from the origin. Give d in metres.")
    return tuple(value / length + 0.0 for value in plane)


def _unit_color(color: tuple[float, ...]) -> tuple[float, ...]:
    if all(0 <= value <= 1 for value in color):
        return color
    if all(0 <= value <= 255 and value.is_integer() for value in color):
        return tuple(value / 255 for value in color)
    raise ValueError("is no colour. Give red, green and blue all in 0 to 1, or all as whole numbers in 0 to 255.")


def _convex(corners: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
    """Anticlockwise."""
    points = [complex(*corner) for corner in corners]
    sides = [b - a for a, b in zip(points, points[1:] + points[:1], strict=True)]
    if len(sides) >= 3 and all(sides):
        turns = [cmath.phase(b / a) for a, b in zip(sides, sides[1:] + sides[:1], strict=True)]
        if math.isclose(abs(sum(turns)), math.tau) and all(-1e-9 < turn / sum(turns) < 0.5 for turn in turns):
            return corners if sum(turns) > 0 else corners[::-1]
    raise ValueError("is no convex polygon. List at least three corners [x, y], each once, in order around it.")


def _text(text: str) -> str:
    if not is_legible(text):
        raise ValueError(f"{text!r} is blank or holds control characters. In double quotes, write / for \\.")
    return text


def _absolute_topic(topic: str) -> str:
    if not topic.strip("/ ") or " " in topic.strip():
        raise ValueError(f"{topic!r} is no topic name. Copy it from `ros2 topic list`.")
    return "/" + topic.strip("/ ")


Text = Annotated[str, AfterValidator(_text)]
Topic = Annotated[Text, AfterValidator(_absolute_topic)]
Topics = Annotated[tuple[Topic, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Coordinate = Annotated[float, within(-limits.MAX_COORDINATE, limits.MAX_COORDINATE, "Give metres, not millimetres.")]
Point = Annotated[tuple[Coordinate, ...], _numbers("x", "y", "z")]
Corner = Annotated[tuple[Coordinate, ...], _numbers("x", "y")]
Outline = Annotated[tuple[Corner, ...], AfterValidator(_convex)]
Scale = Annotated[float, within(1e-6, 1e6, "It multiplies the file's lengths: 0.001 for millimetres.")]
Quaternion = Annotated[
    tuple[float, ...], _numbers("x", "y", "z", "w", form=", a quaternion"), AfterValidator(_unit_quaternion)
]
Plane = Annotated[tuple[float, ...], _numbers("a", "b", "c", "d"), AfterValidator(_upward_plane)]
Color = Annotated[tuple[float, ...], _numbers("r", "g", "b"), AfterValidator(_unit_color)]
Friction = Annotated[float, within(0, 10, "It is Coulomb's coefficient, usually 0.2 to 1.")]
Stiffness = Annotated[float, within(1e-12, 1e12, "Give a positive number in SI units.")]
ImageSide = Annotated[int, within(1, limits.MAX_IMAGE_SIDE, "Give the size in pixels.")]
ImageSize = Annotated[tuple[ImageSide, ...], _numbers("width", "height")]

"""rclpy's message classes, and conversions to them."""

from __future__ import annotations

import array
import importlib
from functools import cache
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time

from realissim.recording.messages import SECOND, TF_MESSAGE


@cache
def message_class(type: str) -> Any:
    """For a name such as "sensor_msgs/msg/Image"; None if its package is not installed."""
    package, _, name = type.rpartition("/")
    try:
        return getattr(importlib.import_module(package.replace("/", ".")), name)
    except ImportError:
        return None


def has_tf() -> bool:
    """The `ros` extra has no tf2_msgs."""
    return message_class(TF_MESSAGE) is not None


def time_message(time_ns: int) -> Time:
    sec, nanosec = divmod(time_ns, SECOND)
    return Time(sec=sec, nanosec=nanosec)


def from_recorded(type: str, recorded: Any) -> Any:
    """The rclpy form of a message that a recording gave."""
    message = message_class(type)()
    if type == TF_MESSAGE:
        message.transforms = [from_recorded("geometry_msgs/msg/TransformStamped", t) for t in recorded.transforms]
    else:
        _fill(message, recorded)
    return message


def _fill(message: Any, recorded: Any) -> None:
    for name in message.get_fields_and_field_types():
        target, value = getattr(message, name), getattr(recorded, name)
        if isinstance(target, array.array):  # assigning would copy an image byte by byte, in Python
            target.frombytes(np.ascontiguousarray(value, target.typecode).view(np.uint8).data)
        elif isinstance(target, np.ndarray):
            target[:] = value
        elif isinstance(target, bool | int | float | str | list):
            setattr(message, name, type(target)(value))
        else:
            _fill(target, value)

"""What a robot can be told. Each kind checks itself when it is made, so none that exists is malformed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene.fields import QUATERNION_TOLERANCE

_LARGEST = 1e4  # rad, m, s or N: beyond any real use, and far from overflowing
_MOST_POINTS = 20_000


class Refused(UserError):
    """A command that is not obeyed, in whole or in part. What the robot was doing goes on."""


def _numbers(what: str, values: ArrayLike, shape: tuple[int, ...], need: str) -> np.ndarray:
    try:
        array = np.array(values, float)
    except ValueError:  # rows of different lengths
        array = np.zeros(())
    if array.shape != shape:
        raise Refused(f"its {what} do not fit. Give {need}.")
    if not (np.abs(array) <= _LARGEST).all():
        raise Refused(f"its {what} hold NaN, infinity or a number beyond {_LARGEST:g}. Give finite values in SI units.")
    return array


def _names(names: Sequence[str]) -> tuple[str, ...]:
    if not 0 < len(names) == len(set(names)):
        raise Refused("it names no joint, or one twice. Name each joint that it is for, once.")
    return tuple(names)


class JointTarget:
    """Joints that it does not name keep their targets. Of `efforts`, only the gripper's is used."""

    def __init__(self, names: Sequence[str], positions: ArrayLike, efforts: Sequence[float] = ()) -> None:
        self.names = _names(names)
        self.positions = _numbers("positions", positions, (len(names),), "one for each name")
        self.efforts = _numbers("efforts", efforts or np.zeros(len(names)), (len(names),), "one for each name, or none")


class Trajectory:
    """`times` are seconds from its start, which is `delay` seconds after it is received."""

    def __init__(
        self,
        names: Sequence[str],
        times: Sequence[float],
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
        delay: float = 0.0,
    ) -> None:
        self.names, shape = _names(names), (len(times), len(names))
        if not 0 < len(times) <= _MOST_POINTS:
            raise Refused(f"it has {len(times)} points. Give from 1 to {_MOST_POINTS}.")
        self.times = _numbers("times", times, shape[:1], "one for each point")
        if self.times[0] < 0 or (np.diff(self.times) <= 0).any():
            raise Refused("its times do not increase from zero or more. Give each point a later time than the last.")
        self.positions = _numbers("positions", positions, shape, "every point one for each name")
        self.velocities = None
        if velocities is not None:
            self.velocities = _numbers("velocities", velocities, shape, "every point one for each name, or none any")
        if not -self.times[-1] <= delay <= _LARGEST:
            when = "ends in the past" if delay < 0 else "starts in the far future"
            raise Refused(f"it {when}. Stamp it by the twin's clock, or with zero for now.")
        self.delay = delay


class ToolPose:
    def __init__(self, X_WT: ArrayLike) -> None:
        pose = _numbers("position and orientation", X_WT, (7,), "seven numbers")
        if abs(np.linalg.norm(pose[3:]) - 1) > QUATERNION_TOLERANCE:
            raise Refused(f"its quaternion has length {np.linalg.norm(pose[3:]):.3g}. Give a unit quaternion.")
        self.X_WT = poses.make(pose[:3], pose[3:])


class ToolTwist:
    """The velocity of the tool's origin, then its angular velocity, in the world's axes or the tool's."""

    def __init__(self, twist: ArrayLike, in_tool_axes: bool = False) -> None:
        self.twist, self.in_tool_axes = _numbers("velocities", twist, (6,), "six numbers"), in_tool_axes


@dataclass(frozen=True)
class Stop:
    """The arm brakes. The gripper keeps its target."""


@dataclass(frozen=True)
class Grip:
    position: float  # of the gripper's joint
    effort: float  # N


Command = JointTarget | Trajectory | ToolPose | ToolTwist | Stop

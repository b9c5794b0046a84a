"""The rig's trajectory controller, which behaves as that of ros2_control on Jazzy. It is free of ROS."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from realissim.recording.messages import SECOND, stamp_of
from realissim.rig.acceptance import offset_ns, why_rejected
from realissim.rig.model import STEP_NS

_AHEAD = 40  # steps that are sampled at once
_POWERS, _ORDERS = np.arange(6), np.arange(4)[:, None]
_FACTORS = np.array([[math.perm(power, order) for power in range(6)] for order in range(4)])


def _derivatives_of_powers(fraction: float | np.ndarray) -> np.ndarray:
    """[..., 4, 6]: the powers 0 to 5, and their first three derivatives."""
    return _FACTORS * fraction ** np.maximum(_POWERS - _ORDERS, 0)


# For ends that give 1, 2 or 3 rows (position, velocity, acceleration): from those to a polynomial's coefficients.
_HERMITE = {
    rows: np.linalg.inv(np.vstack([_derivatives_of_powers(end)[:rows, : 2 * rows] for end in (0.0, 1.0)]))
    for rows in (1, 2, 3)
}


class ControllerSettings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    delay: float = Field(
        default=0.0, ge=0, le=10, description="Seconds that a trajectory takes to reach the controller."
    )
    speed_scaling: float = Field(
        default=1.0, ge=0, le=1, description="How fast it plays one, as a pendant's slider sets it."
    )
    interpolate_from_desired_state: bool = Field(
        default=True, description="Else each one starts from the measured state."
    )


class _Knot(NamedTuple):
    time_ns: int
    state: np.ndarray  # [1 to 3, J]: positions, then velocities and accelerations if they were given


class TrajectoryController:
    """Each message that it accepts replaces the one before. Call `update` once for each step of the world."""

    def __init__(self, joints: Sequence[str], positions: np.ndarray) -> None:
        self.settings = ControllerSettings()
        self.accepted = self.rejected = 0
        self.rejection = ""  # the reason for the last one
        self.desired = _padded(np.array([positions], float))  # [3, J], for the end of the coming step
        self.peaks = np.zeros(3)  # of any joint's desired velocity, acceleration and jerk
        self._joints = list(joints)
        self._on_the_way: deque[tuple[int, Any]] = deque()
        self._knots = [_Knot(0, self.desired)]
        self._played_ns = 0  # the time in the trajectory, which speed scaling slows
        self._samples: dict[tuple[int, float], list[np.ndarray]] = {}  # `desired` and rates, by that time and scaling

    def send(self, message: Any, now_ns: int) -> None:
        self._on_the_way.append((now_ns + round(self.settings.delay * SECOND), message))

    def update(self, now_ns: int, positions: np.ndarray, velocities: np.ndarray) -> np.ndarray:
        """The joint targets, given the measured state."""
        self._played_ns += round(STEP_NS * self.settings.speed_scaling)
        while self._on_the_way and self._on_the_way[0][0] <= now_ns:
            _, message = self._on_the_way.popleft()
            if reason := why_rejected(message, self._joints, now_ns):
                self.rejected, self.rejection = self.rejected + 1, reason
                continue
            if self.settings.interpolate_from_desired_state:
                start = _Knot(now_ns - STEP_NS, self.desired)  # the real one also dates it a cycle back
            else:
                start = _Knot(now_ns, _padded(np.array([positions, velocities])))
            self._knots, self._played_ns = self._knots_of(message, start, now_ns), now_ns
            self.accepted, self._samples = self.accepted + 1, {}
        if (key := (self._played_ns + STEP_NS, self.settings.speed_scaling)) not in self._samples:
            self._sample(key[0])
        self.desired, rates = self._samples[key]
        np.maximum(self.peaks, rates, out=self.peaks)
        return self.desired[0]

    def _knots_of(self, message: Any, start: _Knot, now_ns: int) -> list[_Knot]:
        order = [list(message.joint_names).index(name) for name in self._joints]
        knots = []
        for point in message.points:
            rows = [point.positions, point.velocities, point.accelerations]
            given = next((index for index, row in enumerate(rows) if not len(row)), 3)
            knots.append(_Knot((stamp_of(message) or now_ns) + offset_ns(point), np.array(rows[:given])[:, order]))
        # If the first point is due already, the targets jump onto the trajectory.
        return [start, *knots] if knots[0].time_ns > start.time_ns else knots

    def _sample(self, time_ns: int) -> None:
        """Fills `_samples` from that time on, within one segment. Doing each step alone costs more than the physics."""
        scaling, after = self.settings.speed_scaling, bisect_right(self._knots, time_ns, key=lambda knot: knot.time_ns)
        times = time_ns + round(STEP_NS * scaling) * np.arange(_AHEAD)
        if after == len(self._knots):
            samples = np.tile(np.pad(_padded(self._knots[-1].state), ((0, 1), (0, 0))), (_AHEAD, 1, 1))
        else:
            (start_ns, start), (end_ns, end) = self._knots[after - 1 : after + 1]
            rows, times = min(len(start), len(end)), times[times < end_ns]  # linear, cubic or quintic
            scales = ((end_ns - start_ns) / SECOND) ** _ORDERS
            coefficients = _HERMITE[rows] @ np.vstack([start[:rows] * scales[:rows], end[:rows] * scales[:rows]])
            fractions = (times - start_ns)[:, None, None] / (end_ns - start_ns)
            samples = _derivatives_of_powers(fractions)[..., : 2 * rows] @ coefficients / scales
        rates = np.abs(samples * scaling**_ORDERS).max(2)[:, 1:]
        self._samples = {(at, scaling): rest for at, *rest in zip(times.tolist(), samples[:, :3], rates, strict=True)}


def _padded(state: np.ndarray) -> np.ndarray:
    return state if len(state) == 3 else np.vstack([state, np.zeros((3 - len(state), state.shape[1]))])

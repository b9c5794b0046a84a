"""One robot's joint states, buffered per joint so that they may come in any order and in any number of messages."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from realissim.recording import health
from realissim.recording.clocks import JUMP, Clocks
from realissim.recording.freezing import Activity
from realissim.recording.health import Health
from realissim.recording.messages import MS, stamp_of
from realissim.recording.topics import robot_subscriptions
from realissim.scene.robot import Robot

_MAX_SAMPLES = 1024  # per joint: a second at 1 kHz
_MAX_EXTRAPOLATION = 12 * MS  # bridges the gap to the next message at 100 Hz
_MIN_BASELINE = 4 * MS  # over less, a stamp's jitter would pass for speed
_MAX_GAP = 100 * MS  # no speed is drawn from samples further apart, or kept for longer
_WAIT_FOR_JOINTS = 250 * MS
_MOVED = 1e-3  # rad or m; above encoder noise

Samples = deque[tuple[int, float]]


class RobotInput:
    """`receive` may run on another thread than the rest."""

    def __init__(self, robot: Robot, clocks: Clocks | None = None, activity: Activity | None = None) -> None:
        self.robot = robot
        self.subscriptions = tuple(robot_subscriptions(robot))
        clocks = clocks or Clocks()
        self._clocks = {item.topic: clocks.stream("joint_states") for item in self.subscriptions}
        self._activity, self._lock = activity or Activity(), threading.Lock()
        self._samples: dict[str, Samples] = {name: deque(maxlen=_MAX_SAMPLES) for name in robot.joint_names}
        self._defaults = robot.start_positions
        self._given: np.ndarray | None = None
        self._resting = self._defaults  # where it was when it last counted as moving
        self._first_ns: int | None = None
        self._foreign_names: list[str] = []
        self._used = self._corrupt = 0

    def receive(self, topic: str, message: Any, received_ns: int) -> None:
        names, positions = message.name, np.asarray(message.position, float).tolist()
        with self._lock:
            if self._samples.keys().isdisjoint(names):  # another robot's, and perhaps on another clock
                self._foreign_names = list(names) or ["without names"]
                return
            time_ns, jumped, _ = self._clocks[topic].map(stamp_of(message), received_ns)
            pairs = zip(names, positions, strict=True) if len(names) == len(positions) else ()
            usable = [(self._samples[name], q) for name, q in pairs if name in self._samples and math.isfinite(q)]
            for samples, position in usable:
                if jumped:
                    samples.clear()
                while samples and samples[-1][0] >= time_ns:
                    samples.pop()
                samples.append((time_ns, position))
            self._used, self._corrupt = self._used + bool(usable), self._corrupt + (not usable)
            if usable and self._first_ns is None:
                self._first_ns = received_ns

    def positions(self, now_ns: int) -> np.ndarray | None:
        """In the order of `Robot.joint_names`; None until they are known."""
        with self._lock:
            if any(clock.undecided for clock in self._clocks.values()):
                return self._given  # else it would leap through the scene before the restart is announced
            if self._is_waiting(now_ns):
                return None
            pairs = zip(self._samples.values(), self._defaults, strict=True)
            self._given = given = np.array([_at(samples, now_ns) if samples else default for samples, default in pairs])
        if np.abs(given - self._resting).max(initial=0) > _MOVED:
            self._resting = given
            self._activity.note("robot", self.robot.name, now_ns)
        return given

    def heard_ns(self, joints: Sequence[str]) -> int | None:
        """The time of the oldest of these joints' newest positions; None if one of them has none."""
        with self._lock:
            samples = [self._samples[name] for name in joints]
            return min(own[-1][0] for own in samples) if all(samples) else None

    def health(self, now_ns: int) -> Health:
        if not self._clocks:
            return Health(self.robot.name, "robot", "", health.OK, "It has no joints to follow.")
        with self._lock:
            topic, clock = max(self._clocks.items(), key=lambda item: item[1].count)
            state, message = self._state(topic, now_ns)
            unheard = [name for name, samples in self._samples.items() if not samples]
            warnings = [text for item in self._clocks.items() for text in health.timing_warnings(*item)]
            if state != health.STALE:
                warnings += self._silent_joints(now_ns)
            if unheard and not self._is_waiting(now_ns):
                warnings.append(
                    f"No position has come for {', '.join(unheard)}, so the twin keeps a default. Publish it, or add "
                    f"its topic to {self.subscriptions[0].key}."
                )
            return Health(
                self.robot.name,
                "robot",
                topic,
                state,
                message,
                tuple(warnings),
                rate_hz=clock.rate_hz,
                received=self._used + self._corrupt,
                used=self._used,
                corrupt=self._corrupt,
                lost=sum(item.lost for item in self._clocks.values()),
                skew_s=clock.skew_ns / 1e9,
                delay_s=clock.delay_ns / 1e9,
                age_s=health.age_s(clock, now_ns),
            )

    def _is_waiting(self, now_ns: int) -> bool:
        if self._given is not None or all(self._samples.values()):
            return False
        return self._first_ns is None or abs(now_ns - self._first_ns) < _WAIT_FOR_JOINTS

    def _state(self, topic: str, now_ns: int) -> tuple[str, str]:
        if self._first_ns is None:
            if self._corrupt:
                return health.UNUSABLE, f"The joint states on {topic} hold no finite position for each name."
            if self._foreign_names:
                return health.UNUSABLE, (
                    f"{topic} has the joints {', '.join(self._foreign_names[:8])}, but the URDF has "
                    f"{', '.join(self.robot.joint_names[:8])}. Use the URDF that the robot's driver uses."
                )
            return health.WAITING, health.never_heard(topic, self.subscriptions[0].key)
        if health.is_silent(self._clocks[topic], now_ns):
            return health.STALE, health.gone_silent(topic, self._clocks[topic], now_ns)
        if self._is_waiting(now_ns):
            return health.WAITING, f"Some joints have not come on {topic} yet."
        return health.OK, f"{self._clocks[topic].rate_hz:.0f} Hz on {topic}."

    def _silent_joints(self, now_ns: int) -> list[str]:
        silent = [name for name, samples in self._samples.items() if samples and now_ns - samples[-1][0] > 4 * JUMP]
        return [f"Positions of {', '.join(silent)} have stopped coming, so the twin keeps the last."] if silent else []


def _at(samples: Samples, time_ns: int) -> float:
    end_ns, end = samples[-1]
    if time_ns > end_ns + _MAX_GAP or time_ns < end_ns - JUMP:  # the latter: the twin's clock has jumped back
        return end
    extrapolates, newer = time_ns >= end_ns, (end_ns, end)
    for start_ns, start in reversed(samples):
        if start_ns <= (end_ns - _MIN_BASELINE if extrapolates else time_ns):
            break
        newer = (start_ns, start)
    else:
        return end if extrapolates else newer[1]
    if not extrapolates:
        end_ns, end = newer
    if abs(end - start) > math.pi or end_ns - start_ns > _MAX_GAP:  # a continuous joint that wrapped, or an outage
        return end
    return start + (end - start) * (min(time_ns, end_ns + _MAX_EXTRAPOLATION) - start_ns) / (end_ns - start_ns)

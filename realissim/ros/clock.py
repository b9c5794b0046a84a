"""The twin's clock, and the grid of ticks on it. Times are in ns."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from rclpy.node import Node

from realissim.recording.clocks import JUMP
from realissim.recording.messages import MS, SECOND
from realissim.ros.feed import Feed

_MAX_GAP = 60 * SECOND  # a longer step is the clock's doing, and no backlog of ticks
_PHASES = 64  # tried in a period
_SLEW = 1 / 16  # of a period: the most by which one tick comes early or late
_MARGIN = 2 * MS  # after the frames, for their jitter and drift
_WORTH_MOVING = 0.7  # the mean square of the frames' waits must fall to this share
_FEWEST_ARRIVALS = 10


class RosTime:
    """The system's time, or /clock while the node's `use_sim_time` is set.

    The node's own clock moves only as fast as its executor is served, so /clock is read here.
    """

    def __init__(self, node: Node) -> None:
        self._node_clock: Any = node.get_clock()
        self._feed = Feed(node, "/clock", ["rosgraph_msgs/msg/Clock"], depth=1)
        self._simulated_ns = 0

    @property
    def is_simulated(self) -> bool:
        return bool(self._node_clock.ros_time_is_active)

    def now(self) -> int | None:
        """None until simulated time has started."""
        if not self.is_simulated:
            return time.time_ns()
        self._feed.listen()
        for message, *_ in self._feed.take():
            self._simulated_ns = message.clock.sec * SECOND + message.clock.nanosec
        return self._simulated_ns or None

    def wait(self, seconds: float) -> None:
        """Until simulated time moves on, or for that long."""
        Feed.wait([self._feed], seconds)


class Tick(NamedTuple):
    time_ns: int
    missed: int = 0  # ticks skipped just before it
    jumped: bool = False  # the clock went back, or leapt


class TickGrid:
    """Ticks fall on multiples of the period, plus a phase. An overdue one is skipped, so lateness never adds up."""

    def __init__(self, rate: float) -> None:
        self.rate = rate  # Hz; may be changed
        self._last: tuple[int, int] | None = None  # the last tick, and the period then
        self._phase_ns = self._wanted_phase_ns = 0
        self._was_paused = False

    @property
    def period_ns(self) -> int:
        return round(SECOND / self.rate)

    def wait_ns(self, now_ns: int) -> int:
        """Until the grid's next point."""
        return self.period_ns - (now_ns - self._phase_ns) % self.period_ns

    def pause(self) -> None:
        """The next tick counts as a jump, and those before it are not missed."""
        self._was_paused = True

    def due(self, now_ns: int) -> Tick | None:
        """The latest tick up to `now_ns`, unless it has been given."""
        period_ns = self.period_ns
        tick = Tick(now_ns - (now_ns - self._phase_ns) % period_ns)
        if self._last is not None:
            last_ns, last_period_ns = self._last
            if not -JUMP <= now_ns - last_ns <= _MAX_GAP:
                tick = tick._replace(jumped=True)
            elif tick.time_ns <= last_ns + period_ns * _SLEW:
                return None
            elif self._was_paused:
                tick = tick._replace(jumped=True)
            elif period_ns == last_period_ns:
                tick = tick._replace(missed=round((tick.time_ns - last_ns) / period_ns) - 1)
        self._last, self._was_paused = (tick.time_ns, period_ns), False
        to_go = (self._wanted_phase_ns - self._phase_ns + period_ns // 2) % period_ns - period_ns // 2
        most = int(period_ns * _SLEW)
        self._phase_ns += min(max(to_go, -most), most)
        return tick

    def follow(self, arrivals_ns: Sequence[int]) -> None:
        """Moves the ticks, a little each time, to just after these frames; else a frame waits up to a whole period."""
        if len(arrivals_ns) < _FEWEST_ARRIVALS:
            return
        period_ns = self.period_ns
        phases = self._wanted_phase_ns + np.arange(_PHASES) * period_ns // _PHASES
        waits = (phases[:, None] - np.array(arrivals_ns) - _MARGIN) % period_ns + _MARGIN
        costs = np.square(waits, dtype=float).mean(1)
        if costs.min() < _WORTH_MOVING * costs[0]:
            self._wanted_phase_ns = int(phases[costs.argmin()]) % period_ns

    def unfollow(self) -> None:
        self._wanted_phase_ns = 0

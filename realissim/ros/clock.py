"""The twin's clock, and the grid of ticks on it. Times are in ns."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from rclpy.node import Node

from realissim.recording.clocks import JUMP
from realissim.recording.messages import SECOND
from realissim.ros.feed import Feed

_MAX_GAP = 60 * SECOND  # a longer step is the clock's doing, and no backlog of ticks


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


class Tick(NamedTuple):
    time_ns: int
    missed: int = 0  # ticks skipped just before it
    jumped: bool = False  # the clock went back, or leapt


class TickGrid:
    """Ticks fall on multiples of the period. One that is overdue is skipped, so lateness never adds up."""

    def __init__(self, rate: float) -> None:
        self.rate = rate  # Hz; may be changed
        self._last: tuple[int, int] | None = None  # the last tick, and the period then

    @property
    def period_ns(self) -> int:
        return round(SECOND / self.rate)

    def wait_ns(self, now_ns: int) -> int:
        """Until the next multiple of the period."""
        return self.period_ns - now_ns % self.period_ns

    def due(self, now_ns: int) -> Tick | None:
        """The latest tick up to `now_ns`, unless it has been given."""
        period_ns = self.period_ns
        tick = Tick(now_ns - now_ns % period_ns)
        if self._last is not None:
            last_ns, last_period_ns = self._last
            if not -JUMP <= now_ns - last_ns <= _MAX_GAP:
                tick = tick._replace(jumped=True)
            elif tick.time_ns <= last_ns:
                return None
            elif period_ns == last_period_ns:
                tick = tick._replace(missed=(tick.time_ns - last_ns) // period_ns - 1)
        self._last = tick.time_ns, period_ns
        return tick

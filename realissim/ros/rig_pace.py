"""What holds the stand-in rig's clock back: the wall's clock, and a twin that it waits for."""

from __future__ import annotations

import time
from collections.abc import Callable

from rclpy.node import Node

from realissim.errors import UserError
from realissim.recording.messages import MS, SECOND, stamp_of
from realissim.ros.feed import Feed

MAX_CATCH_UP, NOTABLE_LAG = 0.1, 1.0  # s on the wall's clock
TICK_NS, LONGEST_PERIOD_NS = 10 * MS, 100 * MS  # on the rig's: what a tick may take, and a twin's period at most
PATIENCE, POLL = 60.0, 0.2  # s on the wall's


class Pace:
    """Holds the rig's clock to `speed` times the wall's. Time that it loses stays lost, but for a picture's worth."""

    def __init__(self, speed: float, say: Callable[[str], None]) -> None:
        self._speed, self._say = speed, say
        self._first_ns: int | None = None
        self._started = self._lost = 0.0  # s on the wall's clock

    def delay(self, stamp_ns: int) -> float:
        """The seconds until that stamp is due."""
        if self._first_ns is None:
            self._first_ns, self._started = stamp_ns, time.monotonic()
        early = self._started + self._lost + (stamp_ns - self._first_ns) / SECOND / self._speed - time.monotonic()
        lost_before, self._lost = self._lost, self._lost + max(-early - MAX_CATCH_UP, 0)
        if lost_before <= NOTABLE_LAG < self._lost:
            self._say("The rig cannot keep up, so its clock runs slow. Nodes that use it need use_sim_time:=true.")
        return max(early, 0)


class Lockstep:
    """Waits for each tick of a twin or a policy, so that however loaded the machine is, it seems to keep its rate."""

    def __init__(self, node: Node, status_topic: str) -> None:
        try:
            self._ticks = Feed(node, status_topic, ["diagnostic_msgs/msg/DiagnosticArray"], depth=10)
        except Exception:  # the class differs between releases
            raise UserError(f"'{status_topic}' is no topic name. Give the twin's, such as /twin/status.") from None
        self._last_ns: int | None = None  # the newest tick
        self._period_ns = LONGEST_PERIOD_NS

    def wait(self, stamp_ns: int, is_stopping: Callable[[], bool]) -> None:
        """Not for a twin that has yet to tick, has left, or hangs."""
        deadline = time.monotonic() + PATIENCE
        while not is_stopping():
            for arrival in self._ticks.take():
                tick_ns = stamp_of(arrival.message)
                if self._last_ns is not None and tick_ns > self._last_ns:
                    self._period_ns = min(self._period_ns, tick_ns - self._last_ns)
                self._last_ns = tick_ns
            if self._last_ns is not None and stamp_ns <= self._last_ns + self._period_ns + TICK_NS:
                return
            is_there = self._ticks.node.count_publishers(self._ticks.topic) > 0
            if is_there and self._last_ns is None:
                self._ticks.follow()
            if not is_there or self._last_ns is None or time.monotonic() > deadline:
                self._last_ns, self._period_ns = None, LONGEST_PERIOD_NS
                return
            Feed.wait([self._ticks], POLL)

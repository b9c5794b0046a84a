"""Maps each stream's stamps to the twin's clock, and notices when time starts over. Times are in ns."""

from __future__ import annotations

import statistics
import threading
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from realissim.recording.messages import MS, SECOND

MAX_DELAY = 500 * MS  # a message that seems to take longer is stamped by another clock
MAX_LEAD = 120 * MS  # simulated time moves in steps of up to 0.1 s, so honest stamps can be ahead of it
JUMP = 500 * MS  # a step back that is no mere reordering
_PATIENCE = 500 * MS  # for this long, late messages are taken for a backlog and equal stamps for duplicates
_VOTE_GRACE, _VOTE_TIME = 50 * MS, 200 * MS  # after one stream jumps: old messages may still come; all must have jumped


def agrees(delay_ns: int) -> bool:
    """Whether receive time minus stamp can be a transport delay."""
    return -MAX_LEAD <= delay_ns <= MAX_DELAY


class Stamp(NamedTuple):
    time_ns: int  # on the twin's clock
    jumped: bool = False  # the stream started over: what it sent before is void
    repeated: bool = False  # the same stamp as the message before


class _Offset:
    """How far one wrong clock is behind the twin's: the least delay of the last seconds, so that it follows drift."""

    def __init__(self, delay_ns: int, now_ns: int) -> None:
        self.value_ns = self._least = self._least_before = delay_ns
        self._since_ns = now_ns

    def update(self, delay_ns: int, now_ns: int) -> None:
        if now_ns - self._since_ns > SECOND:
            self._least_before, self._least, self._since_ns = self._least, delay_ns, now_ns
        self._least = min(self._least, delay_ns)
        least = min(self._least, self._least_before)
        if abs(least - self.value_ns) > MS:  # following every tremor would spoil the stamps' exact spacing
            self.value_ns = least


@dataclass
class _Vote:
    """One stream has jumped back. If all the others follow, the source is looping; if one goes on, it is not."""

    start_ns: int
    jumped: set[StreamClock]
    awaited: set[StreamClock]


class Clocks:
    """What the streams of one scene know about time together. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._streams: list[StreamClock] = []
        self._usual_delay: dict[str, float] = {}  # by kind, learnt from the streams whose stamps can be trusted
        self._now_ns: int | None = None
        self._vote: _Vote | None = None
        self._restarted = False
        self._restart_ns: int | None = None

    def stream(self, kind: str) -> StreamClock:
        """Streams of one kind have like delays. Only "image" and "joint_states" can declare a restart."""
        with self._lock:
            self._streams.append(StreamClock(self, kind))
            return self._streams[-1]

    def restarted(self, now_ns: int) -> bool:
        """Whether time started over since the last call."""
        with self._lock:
            self._advance(now_ns)
            restarted, self._restarted = self._restarted, False
            return restarted

    def _advance(self, now_ns: int) -> None:
        if self._now_ns is not None and now_ns < self._now_ns - JUMP:
            for stream in self._streams:
                stream._start_over(now_ns)
            self._restart(now_ns)
            self._now_ns = now_ns
        elif self._now_ns is None or now_ns > self._now_ns:
            self._now_ns = now_ns
        if self._vote is not None and now_ns - self._vote.start_ns > _VOTE_TIME:
            self._restart(now_ns)

    def _restart(self, now_ns: int) -> None:
        self._vote, self._restarted, self._restart_ns = None, True, now_ns

    def _count_vote(self, stream: StreamClock, jumped: bool, now_ns: int) -> None:
        vote, before_ns = self._vote, stream.received_ns
        if not jumped or before_ns is None:
            if vote is not None and stream in vote.awaited and now_ns - vote.start_ns > _VOTE_GRACE:
                self._vote = None
            return
        if self._restart_ns is not None and before_ns < self._restart_ns:
            return  # a straggler of the last restart
        if vote is None:
            alive = {
                s for s in self._streams if s._votes and s.received_ns is not None and s.received_ns > before_ns - JUMP
            }
            vote = self._vote = _Vote(now_ns, set(), alive)
        vote.jumped.add(stream)
        vote.awaited.discard(stream)
        if not vote.awaited:
            self._restart(now_ns)

    def _offset_for(self, delay_ns: int, now_ns: int) -> _Offset:
        """Streams on the same wrong clock share one offset, so that their relative timing stays exact."""
        known = (stream._offset for stream in self._streams if stream._offset is not None)
        near = (offset for offset in known if abs(delay_ns - offset.value_ns) < MAX_DELAY // 2)
        return next(near, None) or _Offset(delay_ns, now_ns)


class StreamClock:
    """The timing of one topic."""

    def __init__(self, clocks: Clocks, kind: str) -> None:
        self._clocks, self._kind = clocks, kind
        self.count = 0
        self.lost = 0  # estimated from gaps between stamps
        self.period_ns = 0  # the usual gap; 0 until known
        self.delay_ns = 0  # from the mapped stamp to reception, smoothed
        self.received_ns: int | None = None  # of the latest message
        self.unstamped = False  # stamps are zero or stuck, so receive times stand in
        self._gaps: deque[int] = deque(maxlen=32)
        self._offset: _Offset | None = None  # None: the stamps are on the twin's clock
        self._stamp_ns: int | None = None
        self._time_ns: int | None = None
        self._stamp_since_ns = 0
        self._late_since_ns: int | None = None
        self._started_over = False

    @property
    def skew_ns(self) -> int:
        """What is added to stamps: positive if their clock is behind the twin's."""
        offset = self._offset
        return 0 if offset is None or self.unstamped else offset.value_ns

    @property
    def rate_hz(self) -> float:
        gaps = tuple(self._gaps)
        return len(gaps) * 1e9 / sum(gaps) if gaps else 0.0

    @property
    def undecided(self) -> bool:
        """It has just jumped back, and it is not yet known whether all streams will."""
        vote = self._clocks._vote
        return vote is not None and self in vote.jumped

    def map(self, stamp_ns: int, received_ns: int) -> Stamp:
        """To be called once for each message."""
        with self._clocks._lock:
            self._clocks._advance(received_ns)
            repeated = stamp_ns == self._stamp_ns and stamp_ns != 0
            if not repeated:
                self._stamp_since_ns = received_ns
            self.unstamped = stamp_ns == 0 or received_ns - self._stamp_since_ns > _PATIENCE
            usual_delay = round(self._clocks._usual_delay.get(self._kind, 0))
            jumped = False
            if self.unstamped:
                time_ns = received_ns - usual_delay
            else:
                jumped = self._stamp_ns is not None and stamp_ns < self._stamp_ns - JUMP
                if self._votes:
                    self._clocks._count_vote(self, jumped, received_ns)
                if not repeated:
                    self._follow_clock(
                        received_ns - stamp_ns, usual_delay, received_ns, jumped or self._stamp_ns is None
                    )
                time_ns, self._stamp_ns = stamp_ns + self.skew_ns, stamp_ns
            jumped, self._started_over = jumped or self._started_over, False
            self._measure(time_ns, received_ns, jumped)
            return Stamp(time_ns, jumped, repeated)

    @property
    def _votes(self) -> bool:
        return self._kind in ("image", "joint_states") and not self.unstamped

    def _follow_clock(self, delay_ns: int, usual_delay_ns: int, now_ns: int, is_new: bool) -> None:
        mapped_delay_ns = delay_ns - self.skew_ns
        if mapped_delay_ns <= MAX_DELAY or is_new:
            self._late_since_ns = None
        elif self._late_since_ns is None:
            self._late_since_ns = now_ns
        late_for_good = self._late_since_ns is not None and now_ns - self._late_since_ns > _PATIENCE
        # Coming back takes a clearer agreement than staying, so that a clock at the limit does not flicker.
        if is_new or late_for_good or mapped_delay_ns < -MAX_LEAD or agrees(2 * delay_ns):
            self._late_since_ns = self._offset = None
            if not agrees(delay_ns):
                self._offset = self._clocks._offset_for(delay_ns - usual_delay_ns, now_ns)
        if self._late_since_ns is not None:
            return
        if self._offset is not None:
            self._offset.update(delay_ns - usual_delay_ns, now_ns)
        else:  # follow the lower edge of the delays, as offsets do
            usual = self._clocks._usual_delay.get(self._kind, max(delay_ns, 0))
            self._clocks._usual_delay[self._kind] = usual + (max(delay_ns, 0) - usual) * (
                0.3 if delay_ns < usual else 0.02
            )

    def _measure(self, time_ns: int, received_ns: int, jumped: bool) -> None:
        gap = 0 if self._time_ns is None or jumped else time_ns - self._time_ns
        if gap > 0 and (gap < SECOND or gap < 3 * self.period_ns or not self._gaps):  # a longer gap is an outage
            if len(self._gaps) >= 8 and gap > 1.7 * self.period_ns:
                self.lost += round(gap / self.period_ns) - 1
            self._gaps.append(gap)
            if len(self._gaps) <= 8 or self.count % 8 == 0:
                self.period_ns = statistics.median_low(self._gaps)
        delay_ns = received_ns - time_ns
        self.delay_ns = delay_ns if self.count == 0 else self.delay_ns + (delay_ns - self.delay_ns) // 8
        self.count, self._time_ns, self.received_ns = self.count + 1, time_ns, received_ns

    def _start_over(self, now_ns: int) -> None:
        self._stamp_ns = self._offset = self._late_since_ns = None
        self._started_over = True
        if self.received_ns is not None:
            self.received_ns = now_ns

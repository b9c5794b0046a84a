"""Holds one camera's latest undecoded images, and pairs colour with depth and mask by time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from realissim.recording.clocks import JUMP, Clocks
from realissim.recording.messages import MS, SECOND, stamp_of
from realissim.recording.topics import Subscription

_KEPT = 8  # messages per topic: enough to span `_MAX_WAIT` at 60 Hz
_MAX_WAIT = 100 * MS  # for the depth or mask of a picture
_MAX_MISMATCH = 20 * MS  # between the stamps of a pair; less where half a frame period is less
_MAX_AGE = SECOND


class Held(NamedTuple):
    message: Any
    time_ns: int  # its stamp on the twin's clock
    received_ns: int
    same_stamp: bool  # as the message before it


def nearest_partner(picture: Held, candidates: Sequence[Held], tolerance_ns: int) -> Held | None:
    nearest = min(candidates, key=lambda item: abs(item.time_ns - picture.time_ns), default=None)
    return nearest if nearest is not None and abs(nearest.time_ns - picture.time_ns) <= tolerance_ns else None


FindPartner = Callable[[Held, Sequence[Held], int], Held | None]


class ImageStream:
    """The colour, depth or mask of one camera, from the scene's topic or, while that is silent, from an alternate."""

    def __init__(self, subscription: Subscription, clocks: Clocks) -> None:
        self.topic, self.key = subscription.topic, subscription.key
        self.clock = clocks.stream(subscription.role)
        self.held: deque[Held] = deque(maxlen=_KEPT)

    def receive(self, subscription: Subscription, message: Any, received_ns: int) -> None:
        if subscription.topic != self.topic:
            last_ns = self.clock.received_ns
            if subscription.alternate and last_ns is not None and received_ns - last_ns < SECOND:
                return
            self.topic = subscription.topic
        time_ns, jumped, repeated = self.clock.map(stamp_of(message), received_ns)
        if jumped:
            self.held.clear()
        self.held.append(Held(message, time_ns, received_ns, repeated))


class FrameQueue:
    """Not thread-safe."""

    def __init__(self, streams: dict[str, ImageStream], find_partner: FindPartner) -> None:
        self._find_partner = find_partner
        self._colour = streams["image"]
        self._extras = {role: stream for role, stream in streams.items() if role != "image"}
        self._taken_ns: int | None = None

    def take(self, now_ns: int) -> tuple[Held, dict[str, Held]] | None:
        """The newest picture that waits for nothing, with its partners by role. Older pictures are dropped."""
        held = self._colour.held
        if self._colour.clock.undecided:
            return None
        for index in reversed(range(len(held))):
            picture = held[index]
            if not self._is_current(picture, now_ns):
                continue
            partners = {role: self._partner(stream, picture) for role, stream in self._extras.items()}
            if any(self._awaits(self._extras[role], picture, now_ns) for role in partners if partners[role] is None):
                continue
            for _ in range(index + 1):
                held.popleft()
            self._taken_ns = picture.time_ns
            return picture, {role: partner for role, partner in partners.items() if partner is not None}
        return None

    def _is_current(self, picture: Held, now_ns: int) -> bool:
        overtaken = self._taken_ns is not None and 0 < self._taken_ns - picture.time_ns < JUMP
        return not overtaken and abs(now_ns - picture.time_ns) < _MAX_AGE

    def _partner(self, stream: ImageStream, picture: Held) -> Held | None:
        tolerance = min(_MAX_MISMATCH, self._colour.clock.period_ns // 2 or _MAX_MISMATCH)
        return self._find_partner(picture, stream.held, tolerance)

    def _awaits(self, stream: ImageStream, picture: Held, now_ns: int) -> bool:
        """Only for a partner that is due, and that usually comes soon enough."""
        clock = stream.clock
        if not stream.held or not clock.period_ns or now_ns - picture.received_ns >= _MAX_WAIT:
            return False
        if clock.delay_ns - self._colour.clock.delay_ns >= _MAX_WAIT:
            return False
        lead_ns = picture.time_ns - stream.held[-1].time_ns
        turns = round(lead_ns / clock.period_ns)
        is_its_turn = turns >= 1 and abs(lead_ns - turns * clock.period_ns) <= _MAX_MISMATCH
        return is_its_turn and lead_ns <= clock.period_ns + 2 * _MAX_WAIT

"""Chooses the clock that a recording is replayed on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from realissim.recording.clocks import JUMP, MAX_LEAD, agrees
from realissim.recording.messages import SECOND, Message, stamp_of
from realissim.recording.topics import Subscription

_PROBE_TIME, _PROBE_BYTES = 2 * SECOND, 64 << 20  # how much is read to decide


def on_twin_clock(messages: Iterator[Message], subscriptions: Sequence[Subscription]) -> Iterator[Message]:
    """The messages, with `received_ns` on the clock that results are reported on.

    That is the recorder's, unless no camera or robot stamps by it, as when simulated time is recorded on a wall
    clock. Results are compared with stamps, so then it is the clock of the joint states, or else of the first camera.
    """
    sources = [item for role in ("joint_states", "image") for item in subscriptions if item.role == role]
    topics = list(dict.fromkeys(item.topic for item in sources))
    head: list[Message] = []
    delays: dict[str, int] = {}
    first_ns, size = None, 0
    for item in messages:
        head.append(item)
        if item.topic not in topics:
            continue
        first_ns = item.received_ns if first_ns is None else first_ns
        size += len(getattr(item.message, "data", ()))
        if stamp_ns := stamp_of(item.message):
            if agrees(item.received_ns - stamp_ns):
                delays.clear()
                break
            delays.setdefault(item.topic, item.received_ns - stamp_ns)
        if item.received_ns - first_ns > _PROBE_TIME or size > _PROBE_BYTES:
            break
    stream = chain((head.pop(0) for _ in range(len(head))), messages)
    reference = next((topic for topic in topics if topic in delays), None)
    return stream if reference is None else _on_stamps(stream, reference, delays[reference], set(topics))


def _on_stamps(messages: Iterator[Message], reference: str, delay_ns: int, sources: set[str]) -> Iterator[Message]:
    """The clock is set by each stamp on `reference`, and runs with the recorder's in between. It never runs back."""
    looped_ns = 0  # added to stamps, so that time goes on when they start over
    period_ns = 0
    last_stamp_ns = now_ns = None
    for item in messages:
        time_ns = item.received_ns - delay_ns
        stamp_ns = stamp_of(item.message) if item.topic in sources else 0
        if item.topic == reference and stamp_ns and stamp_ns != last_stamp_ns:
            if last_stamp_ns is not None and stamp_ns < last_stamp_ns - JUMP:
                looped_ns = time_ns - stamp_ns
            elif last_stamp_ns is not None:
                period_ns = min(max(stamp_ns - last_stamp_ns, 0), MAX_LEAD)
            time_ns, last_stamp_ns = stamp_ns + looped_ns, stamp_ns
            delay_ns = item.received_ns - time_ns
        elif last_stamp_ns is not None:
            # A simulation may run slowly or pause, so the clock waits for the next stamp. Only a stream that is on
            # another clock, or that outlives the reference, takes it further.
            limit_ns = last_stamp_ns + looped_ns + period_ns
            if stamp_ns and stamp_ns + looped_ns > limit_ns - JUMP:
                limit_ns = max(limit_ns, stamp_ns + looped_ns)
            elif item.topic in sources and time_ns > limit_ns + JUMP:
                limit_ns = time_ns
            time_ns = min(time_ns, limit_ns)
        now_ns = time_ns if now_ns is None else max(now_ns, time_ns)
        yield item._replace(received_ns=now_ns)

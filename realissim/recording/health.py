"""How well a camera or a robot is being heard."""

from __future__ import annotations

from dataclasses import dataclass

from realissim.recording.clocks import StreamClock
from realissim.recording.messages import MS

WAITING = "waiting"  # something it needs has not arrived yet
OK = "ok"
STALE = "stale"  # it has gone silent
FROZEN = "frozen"  # the camera resends one picture
UNUSABLE = "unusable"  # messages arrive, but nothing can be made of them

_MIN_SILENCE, _SUSPECT_DELAY, _SUSPECT_LEAD = 500 * MS, 200 * MS, 20 * MS
_SUSPECT_LOSS = 0.1


@dataclass(frozen=True)
class Health:
    name: str
    kind: str  # "camera" or "robot"
    topic: str  # the one in use
    state: str
    message: str  # the cause of the state, and its mend
    warnings: tuple[str, ...] = ()  # what is wrong without stopping it
    rate_hz: float = 0.0
    received: int = 0
    used: int = 0
    dropped: int = 0  # overtaken by a newer message, or unusable through no fault of its own
    corrupt: int = 0
    lost: int = 0  # never received, estimated from gaps between stamps
    skew_s: float = 0.0  # added to its stamps: positive if their clock is behind the twin's
    delay_s: float = 0.0  # from stamp to reception
    age_s: float | None = None  # since the last message; None before the first


def age_s(clock: StreamClock, now_ns: int) -> float | None:
    return None if clock.received_ns is None else max(now_ns - clock.received_ns, 0) / 1e9


def is_silent(clock: StreamClock, now_ns: int) -> bool:
    return clock.received_ns is not None and now_ns - clock.received_ns > max(_MIN_SILENCE, 3 * clock.period_ns)


def never_heard(topic: str, key: str) -> str:
    return f"No message on {topic} yet. Check that its driver runs, and that {key} names its topic."


def gone_silent(topic: str, clock: StreamClock, now_ns: int) -> str:
    return f"No message on {topic} for {age_s(clock, now_ns):.1f} s. Check its driver and its cable."


def timing_warnings(topic: str, clock: StreamClock) -> list[str]:
    warnings, mend = [], "Synchronise the clocks (chrony or PTP), and set use_sim_time alike in all nodes."
    if clock.unstamped and clock.count > 1:
        warnings.append(f"Stamps on {topic} are zero or stuck, so receive times stand in. Have the driver stamp them.")
    elif skew := clock.skew_ns:
        side = "behind" if skew > 0 else "ahead of"
        warnings.append(
            f"Stamps on {topic} are {abs(skew) / 1e9:.3f} s {side} the twin's clock, and are shifted. {mend}"
        )
    elif clock.delay_ns < -_SUSPECT_LEAD:
        warnings.append(f"Messages on {topic} arrive {-clock.delay_ns / MS:.0f} ms before their stamps. {mend}")
    elif clock.delay_ns > _SUSPECT_DELAY:
        warnings.append(
            f"Messages on {topic} arrive {clock.delay_ns / MS:.0f} ms after their stamps. If the transport is not "
            "that slow, synchronise the clocks."
        )
    if clock.count >= 30 and (loss := clock.lost / (clock.count + clock.lost)) > _SUSPECT_LOSS:
        warnings.append(
            f"About {loss:.0%} of the messages on {topic} are missing. Check the publisher's QoS and DDS buffer sizes."
        )
    return warnings

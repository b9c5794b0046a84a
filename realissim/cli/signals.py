"""Ctrl-C and SIGTERM, which mean the same here."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = (signal.SIGINT, signal.SIGTERM)
_ECHO = 1.0  # s in which another signal is the same one, passed on by a parent such as `ros2 launch`


class Stopped(BaseException):
    """Not an `Exception`, so that nothing on its way takes it for a failure."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number  # as shells report a signal


def raise_on_stop() -> None:
    def stop(number: int, _: object) -> None:
        raise Stopped(number)

    for number in _STOPS:
        signal.signal(number, stop)


@contextmanager
def deferred(on_stop: Callable[[], None] = lambda: None) -> Iterator[list[Stopped]]:
    """The first signal is only added to the list, so that the block can end in good order. A second one is raised."""
    received: list[Stopped] = []
    first_at = 0.0

    def note(number: int, _: object) -> None:
        nonlocal first_at
        if not received:
            first_at = time.monotonic()
            received.append(Stopped(number))
            on_stop()
        elif time.monotonic() - first_at > _ECHO:
            raise Stopped(number)

    before = {number: signal.signal(number, note) for number in _STOPS}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

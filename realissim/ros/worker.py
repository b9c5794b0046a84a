"""A thread for outputs that must not hold up a tick."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress

_NICENESS = 5  # added to the loop's: when cores are short, a tick gets about three times a worker's share


class Worker:
    """Runs one job at a time, and of those that wait only the newest. The thread starts with the first."""

    def __init__(self, name: str, on_error: Callable[[str], object]) -> None:
        self._on_error, self._last_error = on_error, ""
        self._changed = threading.Condition()
        self._job: Callable[[], None] | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def submit(self, job: Callable[[], None]) -> bool:
        """Returns at once, and says whether this job took the place of another."""
        with self._changed:
            replaced, self._job = self._job, job
            self._changed.notify()
        if self._thread.ident is None:
            self._thread.start()
        return replaced is not None

    def close(self) -> None:
        """Waits for the job in progress."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join()

    def _work(self) -> None:
        if sys.platform == "linux":  # where niceness is a thread's, not the process's
            with suppress(OSError):
                os.nice(_NICENESS)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._job is not None or self._is_closed)
                job, self._job = self._job, None
            if job is None or self._is_closed:
                return
            try:
                job()
            except Exception:  # a picture that fails is no reason to leave a robot without poses
                if (error := traceback.format_exc()) != self._last_error:
                    self._last_error = error
                    self._on_error(f"{self._thread.name} is not published: {error}")

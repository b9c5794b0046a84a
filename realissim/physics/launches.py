"""Launches of a kernel that has a thread per world. Warp runs those one after the other on the CPU."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

import warp as wp

MAX_THREADS = 8


def thread_count() -> int:
    """The cores that this process may use, or `OMP_NUM_THREADS`, which worker processes set to 1."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    if given.isdecimal() and int(given) > 0:
        return min(int(given), MAX_THREADS)
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MAX_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS - 1, "physics")


os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


class SplitLaunch:
    """The kernel's last argument is the first of its worlds. A thread is worth starting for `least` worlds."""

    def __init__(self, kernel: Any, worlds: int, inputs: list[Any], device: str, least: int) -> None:
        parts = max(min(thread_count(), worlds // least), 1) if wp.get_device(device).is_cpu else 1
        self.parts = [
            wp.launch(kernel, end - first, [*inputs, first], device=device, record_cmd=True)
            for first, end in pairwise(worlds * part // parts for part in range(parts + 1))
        ]

    def launch(self) -> None:
        others = [_pool().submit(part.launch) for part in self.parts[1:]]
        try:
            self.parts[0].launch()
        finally:
            wait(others)
        for other in others:
            other.result()

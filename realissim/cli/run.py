"""`realissim run --out`: the live nodes, writing results as `track` does."""

from __future__ import annotations

import gc
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from realissim.cli import console, signals
from realissim.ros.stack import Stack
from realissim.scene.observation import Observation
from realissim.twin.film import Film
from realissim.twin.results import FILM, Results
from realissim.twin.snapshot import Snapshot
from realissim.twin.twin import Twin

FILM_RATE = 10.0  # Hz


class Keeper(ExitStack):
    """Its `on_tick` writes a live run to results and, if asked, to a film. Enter it before the stack's first tick."""

    def __init__(self, results: Results, video: bool) -> None:
        super().__init__()
        self._results = results
        self._film = Film(results.folder / FILM, FILM_RATE, live=True) if video else None
        self._now_ns = 0
        self._busy_since: float | None = None

    def __enter__(self) -> Keeper:
        self.enter_context(self._results)
        if self._film:
            self.enter_context(self._film)
        return self

    def watch(self, stack: Stack) -> None:
        self._results.watch(lambda: stack.inputs.health(self._now_ns))

    def on_tick(self, twin: Twin, observation: Observation, snapshot: Snapshot) -> None:
        # The loop sleeps between ticks, so its thread's CPU time is what decoding, stepping and publishing cost.
        busy = 0.0 if self._busy_since is None else time.thread_time() - self._busy_since
        self._now_ns = snapshot.time_ns
        self._results.add(snapshot, busy)
        if self._film:
            self._film.add(twin, observation, snapshot)
        self._busy_since = time.thread_time()


def run_and_keep(
    scene_path: Path, mode: str, rate: float, namespace: str, ros_args: Sequence[str], results: Results, video: bool
) -> None:
    keeper = Keeper(results, video)
    stack = Stack(scene_path, mode=mode, rate=rate, namespace=namespace, ros_args=ros_args, on_tick=keeper.on_tick)
    keeper.watch(stack)
    with signals.deferred(stack.request_stop), keeper:
        try:
            freeze_heap()
            stack.spin()
        finally:
            stack.stop()
        results.complete = True  # a live run has no other end than being stopped
    console.report(results.summary(), results.folder, video)
    click.echo(f"{stack.missed} of {stack.ticks + stack.missed} ticks were missed.")


def freeze_heap() -> None:
    """Else a full garbage collection walks all that was imported, and takes several ticks."""
    gc.collect()
    gc.freeze()

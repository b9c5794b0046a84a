"""Runs blocks on workers, and runs a block again when its worker dies. These workers are processes on this machine."""

from __future__ import annotations

import multiprocessing
import os
import queue
import signal
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Protocol

from realissim.errors import UserError
from realissim.learning.evaluation_rollouts import Block, Outcome, Runner, Setup

TRIES = 3
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


class WorkerLost(Exception):
    """The message says how."""


class Workers(Protocol):
    count: int  # of blocks that may be under way

    def submit(self, block: Block) -> Future[Any]: ...

    def outcome(self, done: Future[Any]) -> Outcome:
        """Or raises `WorkerLost`."""

    def close(self) -> None:
        """Also ends what is under way."""


def run_blocks(
    workers: Workers, blocks: Sequence[Block], warn: Callable[[str], None]
) -> Iterator[tuple[Block, Outcome]]:
    """In the order in which they end. After a refusal, the policy's other blocks are left out."""
    waiting, losses = deque(blocks), Counter[str]()
    running: dict[Future[Any], Block] = {}
    while waiting or running:
        while waiting and len(running) < workers.count:
            block = waiting.popleft()
            running[workers.submit(block)] = block
        for done in wait(running, return_when=FIRST_COMPLETED).done:
            block = running.pop(done)
            try:
                outcome = workers.outcome(done)
            except WorkerLost as loss:
                losses[block.key] += 1
                if losses[block.key] < TRIES:
                    warn(f"A worker was lost ({loss}). Its trials are run again.")
                    waiting.appendleft(block)
                    continue
                advice = "If memory ran out, use fewer --workers; else look for a crash in the policy."
                outcome = Outcome(refusal=f"Its worker was lost {TRIES} times at the same starts ({loss}). {advice}")
            if outcome.refusal is not None:
                waiting = deque(each for each in waiting if each.policy != block.policy)
            yield block, outcome


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class InlineWorker:
    """This process, where a debugger works."""

    count = 1

    def __init__(self, setup: Setup) -> None:
        self._runner = Runner(setup)

    def submit(self, block: Block) -> Future[Outcome]:
        done: Future[Outcome] = Future()
        done.set_result(self._runner.run(block))
        return done

    def outcome(self, done: Future[Outcome]) -> Outcome:
        return done.result()

    def close(self) -> None:
        self._runner.close()


class LocalWorkers:
    """A `ProcessPoolExecutor` would lose all blocks with one worker, and could not say which of them was to blame."""

    def __init__(self, setup: Setup, count: int) -> None:
        self.count, self._setup = count, setup
        self._threads, self._lock, self._is_closed = ThreadPoolExecutor(count, "evaluate"), threading.Lock(), False
        self._idle: queue.SimpleQueue[tuple[Any, Any]] = queue.SimpleQueue()
        self._processes: list[Any] = []

    def submit(self, block: Block) -> Future[Outcome]:
        return self._threads.submit(self._run, block)

    def outcome(self, done: Future[Outcome]) -> Outcome:
        return done.result()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for process in self._processes:
                process.kill()
        self._threads.shutdown()
        for process in self._processes:
            process.join()
        while not self._idle.empty():
            self._idle.get()[1].close()

    def _run(self, block: Block) -> Outcome:
        try:
            (process, pipe), messages = self._idle.get_nowait(), [block]
        except queue.Empty:
            (process, pipe), messages = self._start(), [self._setup, block]  # type: ignore[list-item]
        try:
            for message in messages:
                pipe.send(message)
            # A child of the policy's may hold the pipe open after the worker's death.
            while not pipe.poll(1.0):
                if not process.is_alive() and not pipe.poll():
                    raise EOFError
            answer = pipe.recv()
        except (EOFError, OSError):
            pipe.close()
            process.join(5.0)
            code = process.exitcode or 0
            raise WorkerLost(signal.strsignal(-code) if code < 0 else f"exit status {code}") from None
        self._idle.put((process, pipe))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _start(self) -> tuple[Any, Any]:
        context = multiprocessing.get_context("spawn")  # a fork would inherit thread pools, and locks that they hold
        with self._lock:
            if self._is_closed:
                raise WorkerLost("the run has ended")
            ours, theirs = context.Pipe()
            process, before = context.Process(target=_serve, args=(theirs,)), {n: os.getenv(n) for n in _ONE_THREAD}
            os.environ.update(dict.fromkeys(_ONE_THREAD, "1"))
            try:
                process.start()
            finally:
                theirs.close()
                for name, value in before.items():
                    os.environ.pop(name) if value is None else os.environ.update({name: value})
            self._processes.append(process)
        return process, ours


def portable(error: Exception) -> Exception:
    """One that any process can rebuild. Call it while the error is handled."""
    return UserError(str(error)) if isinstance(error, UserError) else RuntimeError(traceback.format_exc())


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent decides
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        setup, runner = pipe.recv(), None
        while True:
            block = pipe.recv()
            try:
                runner = runner or Runner(setup)
                answer: Outcome | Exception = runner.run(block)
            except Exception as error:
                answer = portable(error)
            pipe.send(answer)


def _end_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)

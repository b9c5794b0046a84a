"""Records the ticks of a running twin as episodes."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from realissim.errors import UserError
from realissim.recording.episode_files import EpisodeFiles, Row
from realissim.recording.episode_folders import change_header
from realissim.recording.episode_header import Header, make_header
from realissim.recording.episode_stream import EpisodeStream
from realissim.scene.description import Scene
from realissim.scene.observation import Observation
from realissim.scene.state import State
from realissim.twin.record_rows import Rows
from realissim.twin.record_settings import RecorderSettings
from realissim.twin.snapshot import Snapshot

if TYPE_CHECKING:
    from realissim.twin.driving import Driving

VERDICTS: dict[str, dict[str, Any]] = {
    "success": {"outcome": "success", "discarded": False},
    "failure": {"outcome": "failure", "discarded": False},
    "discard": {"discarded": True},
}


@dataclass(frozen=True)
class Progress:
    """Of the episode that is being recorded, or else of the last one."""

    state: str = "idle"  # "recording", "saving", "saved" or "failed"
    path: Path | None = None
    seconds: float = 0.0
    dropped_ticks: int = 0
    dropped_frames: int = 0
    ending: str = ""
    verdict: str = "unknown"  # or one of `VERDICTS`
    problem: str = ""


@dataclass
class _Take:
    stream: EpisodeStream
    rows: Rows
    saved: Future[Path]  # done once the latest verdict is on the disk too
    first_ns: int | None = None
    seconds: float = 0.0
    ending: str = ""
    verdict: str = "unknown"


class Recorder:
    """Thread-safe, and only `close` waits. A refusal is a `UserError`: raised at once, or by the future returned."""

    def __init__(self, scene: Scene, mode: str, settings: RecorderSettings | None = None) -> None:
        self.scene, self.mode, self.settings = scene, mode, settings or RecorderSettings()
        self._lock, self._clerk = threading.RLock(), ThreadPoolExecutor(1, "recorder clerk")
        self._take: _Take | None = None
        self._unsaved: list[Future[Path]] = []
        self._unheard: list[str] = []
        self._is_closed = False

    def start(self, settings: RecorderSettings | None = None) -> Future[Path]:
        """The episode begins with the next tick. The future is done when its folder exists."""
        with self._lock:
            if self._running():
                raise UserError("An episode is being recorded already. Stop it first.")
            self._take, settings = None, settings or self.settings  # no verdict on this one must reach the last
            if self._is_closed:
                raise UserError("The twin has ended.")
            if self._unheard:
                raise UserError(
                    f"The joints of {', '.join(self._unheard)} have not been heard. Start its driver first."
                )
            header = _header(self.scene, self.mode, text=settings.text, metadata=settings.parsed_metadata)
            stream = EpisodeStream(Path(settings.folder).expanduser().absolute(), self.scene, header)
            rows = Rows(self.scene, is_live=header.source == "live", keep_frames=settings.keep_frames)
            self._take = _Take(stream, rows, stream.closed)
            self._unsaved = [*(future for future in self._unsaved if not future.done()), stream.closed]
            return stream.opened

    def add(
        self, observation: Observation, snapshot: Snapshot, driving: Driving | None = None, state: State | None = None
    ) -> None:
        """After each tick, whether it records or not."""
        with self._lock:
            self._unheard = _unheard(self.scene, snapshot)
            if (take := self._running()) is None:
                return
            try:
                if ending := take.rows.why_end(observation, snapshot):
                    self._end(take, ending)
                elif not self._unheard:
                    take.first_ns = snapshot.time_ns if take.first_ns is None else take.first_ns
                    take.seconds = (snapshot.time_ns - take.first_ns) / 1e9
                    if row := take.rows.add(observation, snapshot, driving, state):
                        take.stream.add(row)
            except Exception as error:  # a twin that leads a robot must not end with its recorder
                take.stream.fail(error)

    def stop(self, verdict: str | None = None) -> Future[Path]:
        """Ends the episode, unless it has ended. One of `VERDICTS` replaces any earlier one.

        The future is done when all is on the disk.
        """
        with self._lock:
            if (take := self._take) is None:
                raise UserError("No episode has been started.")
            if self._running():
                take.verdict = verdict or self.settings.outcome
                self._end(take, "stopped")
            elif verdict is not None:
                take.saved = self._clerk.submit(self._judge, take, verdict)
            return take.saved

    def interrupt(self, ending: str) -> None:
        """The ticks that follow, if any, do not continue those before."""
        with self._lock:
            if (take := self._running()) and (take.first_ns is not None or self._is_closed):
                self._end(take, ending)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.interrupt("shutdown")
        wait(self._unsaved)
        self._clerk.shutdown()

    def progress(self) -> Progress:
        if (take := self._take) is None:
            return Progress()
        stream, saved = take.stream, take.saved
        state, problem = "recording" if stream.is_open else "saving", ""
        if saved.done():
            state, problem = ("failed", str(error)) if (error := saved.exception()) else ("saved", "")
        dropped = stream.dropped["ticks"], stream.dropped["frames"]
        return Progress(state, stream.path, take.seconds, *dropped, take.ending, take.verdict, problem)

    def _running(self) -> _Take | None:
        return self._take if self._take is not None and self._take.stream.is_open else None

    @staticmethod
    def _end(take: _Take, ending: str) -> None:
        if row := take.rows.last():
            take.stream.add(row)
        take.ending = ending
        take.stream.end(ending, **VERDICTS.get(take.verdict, {}))

    @staticmethod
    def _judge(take: _Take, verdict: str) -> Path:
        wait([take.stream.closed])
        path = take.stream.path or take.stream.closed.result()
        change_header(path, **VERDICTS[verdict])
        take.verdict = verdict
        return path


def write_ticks(
    folder: Path | str,
    scene: Scene,
    ticks: Iterable[tuple[Observation, Snapshot]],
    *,
    mode: str = "mirror",
    text: str = "",
    outcome: str = "unknown",
    metadata: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Path:
    """Writes ticks that were kept in memory as an episode with frames, and returns when it is on the disk.

    It starts once all robots are heard and ends where the clock jumps. Its actions are the later joint positions.
    """
    header = _header(scene, mode, text=text, outcome=outcome, metadata=metadata)
    rows = Rows(scene, is_live=header.source == "live", keep_frames=True)
    made: list[Row | None] = []
    ending = ""
    for observation, snapshot in ticks:
        if ending := rows.why_end(observation, snapshot):
            break
        if not _unheard(scene, snapshot):
            made.append(rows.add(observation, snapshot))
    if not (whole := [row for row in (*made, rows.last()) if row is not None]):
        raise UserError("None of these ticks has the joints of all robots, so there is no episode.")
    files, stopped = EpisodeFiles(Path(folder).expanduser(), scene, header, name), "write failed"
    try:
        files.add_rows(whole)
        for kept in (kept for row in whole for kept in row.frames):
            files.add_frame(kept)
        stopped = ending or "stopped"
    finally:
        files.close(ending=stopped)
    return files.path


def _header(scene: Scene, mode: str, **values: Any) -> Header:
    return make_header(scene, mode=mode, source="simulated" if mode == "offline" else "live", **values)


def _unheard(scene: Scene, snapshot: Snapshot) -> list[str]:
    return [robot.name for robot in scene.robots if robot.name not in snapshot.robots]

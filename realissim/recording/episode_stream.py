"""Writes an episode on threads of its own, so that neither encoding nor the disk holds up the caller."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from realissim.errors import UserError
from realissim.recording.episode_files import EpisodeFiles, Row
from realissim.recording.episode_frames import KeptFrame
from realissim.recording.episode_header import Header
from realissim.scene.description import Scene

FLUSH_PERIOD = 0.2  # s of ticks that a kill may lose
MOST_TICKS = 1000  # that wait for the disk
MOST_FRAME_TICKS = 30  # whose frames wait for it

_log = logging.getLogger(__name__)


class EpisodeStream:
    """No method waits. `opened` and `closed` give the episode's path, or raise `UserError`.

    When writing fails, the episode ends by itself with all that was written, and `problem` says why.
    """

    def __init__(self, folder: Path, scene: Scene, header: Header) -> None:
        self.opened: Future[Path] = Future()
        self.closed: Future[Path] = Future()
        self.path: Path | None = None  # while there is an episode on the disk
        self.problem = ""
        self.dropped = {"ticks": 0, "frames": 0}
        self._rows: deque[Row] = deque()
        self._frames: deque[Sequence[KeptFrame]] = deque()
        self._changes: dict[str, Any] = {}
        self._ended, self._has_frames, self._lock = threading.Event(), threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, args=(folder, scene, header), name="recorder", daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return not self._ended.is_set()

    def add(self, row: Row) -> None:
        """What there is no room for is dropped and counted."""
        if len(self._rows) >= MOST_TICKS:
            self.dropped["ticks"] += 1
        else:
            self._rows.append(row._replace(frames=()))
        if len(self._frames) >= MOST_FRAME_TICKS:
            self.dropped["frames"] += len(row.frames)
        elif row.frames:
            self._frames.append(row.frames)
            self._has_frames.set()

    def end(self, ending: str, **changes: Any) -> None:
        """`changes` are to the header. Only the first call counts."""
        with self._lock:
            if self.is_open:
                self._changes = {"ending": ending, **changes}
                self._ended.set()
                self._has_frames.set()

    def fail(self, error: Exception) -> None:
        """Ends the episode, with that as its `problem`."""
        if not isinstance(error, UserError):  # the twin runs on, but nobody must believe that it still records
            _log.error("The recorder has failed.", exc_info=error)
        self.problem = self.problem or (str(error) if isinstance(error, UserError) else repr(error))
        self.end("write failed")

    def _run(self, folder: Path, scene: Scene, header: Header) -> None:
        try:
            files = EpisodeFiles(folder, scene, header)
        except Exception as error:
            self.fail(error)
            self.opened.set_exception(UserError(self.problem))
        else:
            self.path = files.path
            self.opened.set_result(files.path)
            self._write(files)
        self._rows.clear()
        self._frames.clear()
        if self.problem or self.path is None:
            kept = f" What came before is kept in {self.path}." if self.path else ""
            self.closed.set_exception(UserError(self.problem + kept))
        else:
            self.closed.set_result(self.path)

    def _write(self, files: EpisodeFiles) -> None:
        encoder = threading.Thread(target=self._write_frames, args=(files,), name="recorder frames", daemon=True)
        encoder.start()
        try:
            is_last = False
            while not is_last:
                is_last = self._ended.wait(FLUSH_PERIOD)
                if rows := [self._rows.popleft() for _ in range(len(self._rows))]:
                    files.add_rows(rows)
        except Exception as error:
            self.fail(error)
        encoder.join()
        try:
            dropped = {key: count for key, count in self.dropped.items() if count}
            files.close(dropped=dropped, **self._changes | ({"ending": "write failed"} if self.problem else {}))
        except Exception as error:
            self.fail(error)
        if not (files.ticks and files.path.is_dir()):
            self.path = None

    def _write_frames(self, files: EpisodeFiles) -> None:
        try:
            while self.is_open or self._frames:
                if not self._frames:
                    self._has_frames.wait(FLUSH_PERIOD)
                    self._has_frames.clear()
                    continue
                for kept in self._frames.popleft():
                    files.add_frame(kept)
        except Exception as error:
            self.fail(error)

"""Writes an episode piece by piece. What has been added stays readable, whatever happens next."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from realissim.errors import UserError
from realissim.recording import episode_folders as folders
from realissim.recording.episode_blocks import Columns
from realissim.recording.episode_folders import FRAMES, HEADER, TICKS, blaming_disk
from realissim.recording.episode_frames import KeptFrame, frame_block
from realissim.recording.episode_header import Header
from realissim.recording.episode_scenes import store_scene
from realissim.recording.episode_ticks import TIME, colors_block, joined, ticks_block
from realissim.scene.description import Scene

_RESERVE = ".reserve"  # a file whose space takes the last header, should the disk fill up
_SPARE_BYTES = 16384


class Row(NamedTuple):
    columns: Columns  # of one tick
    frames: Sequence[KeptFrame] = ()
    colors: Mapping[str, np.ndarray] | None = None  # None: as before


class EpisodeFiles:
    """Its methods wait for the disk, and raise `UserError`. Frames may be added on another thread than ticks."""

    def __init__(self, folder: Path, scene: Scene, header: Header, name: str | None = None) -> None:
        self._scene, self.ticks, self.frames = scene, 0, 0
        self._first_ns = self._last_ns = 0

        def fill(draft: Path) -> None:
            (draft / HEADER).write_bytes(text := header.as_bytes())
            (draft / _RESERVE).write_bytes(os.urandom(len(text) + _SPARE_BYTES))  # zeros may take no space
            (draft / TICKS).touch()

        with blaming_disk(folder):
            header = header.model_copy(update={"scene": store_scene(folder, scene)})
            self.path = folders.create_episode(folder, name, fill)

    def add_rows(self, rows: Sequence[Row]) -> None:
        """Without their frames."""
        columns = joined([row.columns for row in rows])
        colors = [colors_block(row.columns[TIME][0], row.colors) for row in rows if row.colors is not None]
        self._append(TICKS, b"".join([ticks_block(self._scene, columns), *colors]))
        times = columns[TIME].tolist()
        self._first_ns, self._last_ns = self._first_ns if self.ticks else times[0], times[-1]
        self.ticks += len(times)

    def add_frame(self, kept: KeptFrame) -> None:
        self._append(FRAMES, frame_block(kept))
        self.frames += 1

    def close(self, **changes: Any) -> None:
        """`changes` are to the header. An episode without a tick is removed."""
        if not self.ticks:
            shutil.rmtree(self.path, ignore_errors=True)
            raise UserError("No tick was recorded, so there is no episode.")
        with blaming_disk(self.path):
            (self.path / _RESERVE).unlink(missing_ok=True)
            for name in (TICKS, FRAMES):
                with suppress(FileNotFoundError), (self.path / name).open("r+b") as file:
                    os.fsync(file.fileno())
        seconds = (self._last_ns - self._first_ns) / 1e9
        folders.change_header(self.path, ticks=self.ticks, frames=self.frames, seconds=seconds, **changes)

    def _append(self, name: str, data: bytes) -> None:
        # Opened each time, so that a folder that was removed is noticed.
        with blaming_disk(self.path), (self.path / name).open("ab", buffering=0) as file:
            size, rest = file.tell(), memoryview(data)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(size)  # else a later block would lie behind half of this one
                raise

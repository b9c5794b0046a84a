"""Keeps the last seconds of a running twin, to save those around a divergence as an episode."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from realissim.errors import UserError
from realissim.identification.cause import Cause
from realissim.identification.divergence import Divergence
from realissim.recording.episode_folders import timely_name
from realissim.scene.description import Scene
from realissim.scene.observation import Frame, Observation
from realissim.twin.recorder import write_ticks
from realissim.twin.snapshot import Snapshot

BEFORE, AFTER = 3.0, 2.0  # s: a prediction of 2 s fits in on either side, with time to find the objects first
MOST_BYTES = 512 << 20  # of frames; three 640x480 colour cameras at 30 Hz just fit
PREFIX = "divergence-"
_SPAN = BEFORE + AFTER + 1  # s; a divergence is noticed a little late

Tick = tuple[Observation, Snapshot]


@dataclass(frozen=True, eq=False)
class Clip:
    divergence: Divergence
    ticks: tuple[Tick, ...]

    def save(self, folder: Path, scene: Scene, mode: str, cause: Cause | None, most: int) -> Path:
        """Refuses once the folder holds `most`, whoever saved them. It deletes nothing."""
        if sum(1 for _ in folder.glob(f"{PREFIX}*")) >= most:
            raise UserError(f"{folder} holds {most} divergences. Move them away, or raise `max_divergences`.")
        about = {"time": self.divergence.time, "object": self.divergence.object, "error_m": self.divergence.error}
        metadata = {"divergence": about | {"cause": cause and cause.kind, "fault": cause and cause.fault}}
        return write_ticks(folder, scene, self.ticks, mode=mode, metadata=metadata, name=PREFIX + timely_name())


def _size(frame: Frame) -> int:
    return sum(array.nbytes for array in (frame.rgb, frame.depth, frame.mask) if array is not None)


class Keeper:
    """Where all frames would not fit into `most_bytes`, it keeps each camera's at a lower rate."""

    def __init__(self, scene: Scene, most_bytes: int = MOST_BYTES) -> None:
        self._rate = most_bytes / _SPAN / max(len(scene.cameras), 1)  # bytes a second, for each camera
        self._ticks: deque[Tick] = deque()
        self._due: dict[str, float] = {}  # s from which a camera's next frame is kept
        self._divergence: Divergence | None = None

    def add(self, observation: Observation, snapshot: Snapshot) -> Clip | None:
        """Returns a clip once its last tick has come."""
        now = observation.time_ns / 1e9
        frames = tuple(frame for frame in observation.frames if now >= self._due.get(frame.camera, now))
        for frame in frames:
            cost = _size(frame) / self._rate
            self._due[frame.camera] = max(self._due.get(frame.camera, now), now - cost) + cost
        self._ticks.append((replace(observation, frames=frames), snapshot))
        while self._ticks[0][0].time_ns / 1e9 < now - _SPAN:
            self._ticks.popleft()
        return self.cut() if self._divergence is not None and now >= self._divergence.time + AFTER else None

    def mark(self, divergence: Divergence) -> None:
        self._divergence = self._divergence or divergence

    def cut(self) -> Clip | None:
        """The clip of the marked divergence, as far as it has got."""
        divergence, self._divergence = self._divergence, None
        if divergence is None:
            return None
        ticks = tuple(tick for tick in self._ticks if tick[0].time_ns / 1e9 - divergence.time >= -BEFORE)
        return Clip(divergence, ticks) if ticks else None

    def clear(self) -> None:
        self._ticks.clear()
        self._due, self._divergence = {}, None

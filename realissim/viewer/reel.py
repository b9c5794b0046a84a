"""An episode as the ticks that the viewer and films draw."""

from __future__ import annotations

import math
from dataclasses import replace

from realissim.recording.episode_frames import Entry
from realissim.recording.episodes import Episode
from realissim.scene.description import Scene
from realissim.scene.state import CameraSnapshot
from realissim.twin.recorded import Playback
from realissim.viewer.tick import Shot, Tick


class Reel:
    """Its `scene` has only the real cameras whose frames were kept. One thread at a time."""

    def __init__(self, episode: Episode, scene: Scene) -> None:
        self.episode, self.warnings, self._playback = episode, list(episode.warnings), Playback(episode, scene)
        self.seconds = (episode.times_ns - episode.times_ns[0]) / 1e9
        self._frames = episode.kept_frames(self.warnings) if episode.has_frames else None
        kept = self._frames.cameras if self._frames else {}
        self.scene = replace(scene, cameras=tuple(camera for camera in scene.cameras if camera.name in kept))
        self._shots: dict[Entry, Shot | None] = {}

    def index_at(self, seconds: float) -> int:
        """Of the last tick by then."""
        return max(int(self.seconds.searchsorted(seconds + 1e-4, "right")) - 1, 0)

    def tick(self, index: int) -> Tick:
        snapshot = self._playback[index]
        entries = self._frames.newest(snapshot.time_ns) if self._frames else ()
        self._shots = {entry: self._shots.get(entry) or self._shot(entry) for entry in entries}
        shots = {entry.camera: shot for entry, shot in self._shots.items() if shot is not None}
        cameras = {name: report for shot in shots.values() for name, report in shot.snapshot.cameras.items()}
        return Tick(replace(snapshot, cameras=cameras), shots, arrived=math.inf)  # it never counts as stalled

    def control(self, index: int) -> str:
        """Who commanded, in a few words."""
        episode = self.episode
        words = [f"{robot}: {who[index]}" for robot, who in episode.commanders.items() if who[index] != "none"]
        if episode.mode == "lead":
            words.append("was armed" if episode.armed[index] else "was disarmed")
        return ", ".join(words)

    def _shot(self, entry: Entry) -> Shot | None:
        if self._frames is None or (kept := self._frames.read(entry)) is None:
            return None
        snapshot = self._playback[int(self.episode.times_ns.searchsorted(entry.tick_ns))]
        cameras = {} if kept.X_WC is None else {entry.camera: CameraSnapshot(kept.X_WC, 0.0, False, 0.0, 1.0)}
        return Shot(kept.frame, replace(snapshot, cameras=cameras))

"""Small copies of some frames, since the moments worth showing are known only after the recording has been tracked."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from realissim.geometry.camera import Intrinsics
from realissim.scene.batches import States
from realissim.scene.observation import Observation
from realissim.twin.snapshot import Snapshot
from realissim.twin.twin import Twin

MOST_SHOTS = 600  # for each camera, whatever the recording's length
WIDTH = 640  # px, at most


@dataclass(frozen=True, eq=False)
class Shot:
    camera: str
    time: float  # s on the twin's clock, of the exposure
    intrinsics: Intrinsics
    X_WC: np.ndarray  # [7] as tracking had corrected it
    jpeg: np.ndarray
    states: States  # the objects at the exposure, as this frame corrected them

    def picture(self) -> np.ndarray:
        """[H, W, 3] RGB."""
        return np.ascontiguousarray(np.asarray(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR))[..., ::-1])


def _states_at(twin: Twin, time_ns: int) -> States:
    scene, cameras = twin.scene, twin.estimator.cameras
    X_WP = cameras.history.at(time_ns)
    particles = cameras.particle_history.at(time_ns) if scene.deformables else np.zeros((0, 7))
    return States(
        {body.name: X_WP[None, index] for index, body in enumerate(scene.bodies) if twin.state.body_active[0, index]},
        particles={
            item.name: particles[None, own] for item, own in zip(scene.deformables, scene.particle_slices, strict=True)
        },
    )


class Album:
    def __init__(self) -> None:
        self._shots: dict[str, list[Shot]] = {}
        self._period = 0.12  # s

    def see(self, twin: Twin, observation: Observation, snapshot: Snapshot) -> None:
        for frame in observation.frames:
            shots, time, k = self._shots.setdefault(frame.camera, []), frame.time_ns / 1e9, frame.intrinsics
            if frame.camera not in snapshot.cameras or (shots and abs(time - shots[-1].time) < self._period):
                continue
            scale = min(WIDTH / max(k.width, k.height), 1)
            size = max(round(k.width * scale), 1), max(round(k.height * scale), 1)
            small = cv2.cvtColor(cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
            X_WC, states = snapshot.cameras[frame.camera].X_WC, _states_at(twin, frame.time_ns)
            shots.append(Shot(frame.camera, time, k.resized(*size), X_WC, jpeg, states))
            if len(shots) > MOST_SHOTS:
                self._shots, self._period = {name: own[::2] for name, own in self._shots.items()}, 2 * self._period

    def nearest(self, camera: str, time: float) -> Shot | None:
        return min(self._shots.get(camera, ()), key=lambda shot: abs(shot.time - time), default=None)

    def around(self, time: float) -> list[Shot]:
        """One of each camera that was delivering then."""
        shots = (self.nearest(camera, time) for camera in sorted(self._shots))
        return [shot for shot in shots if shot is not None and abs(shot.time - time) < 2 * self._period]

"""What the doctor has heard from a scene's cameras and robots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from realissim.cli import console
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.recording.health import Health
from realissim.recording.replay import replay
from realissim.recording.source import open_recording
from realissim.scene.description import Camera, Scene
from realissim.scene.observation import Frame, Observation
from realissim.twin.summary import InputLog

if TYPE_CHECKING:
    from realissim.ros.listener import Heard

_RATE = 120.0  # Hz: above that of cameras, so that every picture is decoded
_HEALTH_EVERY = 12  # ticks


@dataclass(frozen=True, eq=False)
class Sight:
    """One picture, and where the scene says things were when it was taken."""

    frame: Frame
    X_WC: np.ndarray | None  # None: the camera rides on a robot whose joints are unknown
    X_WL: dict[int, np.ndarray]  # by index into `Scene.links`, of the robots whose joints are known


@dataclass
class Evidence:
    scene: Scene
    sights: dict[str, Sight] = field(default_factory=dict)  # by camera
    inputs: defaultdict[tuple[str, str], InputLog] = field(default_factory=lambda: defaultdict(InputLog))
    warnings: list[str] = field(default_factory=list)
    is_live: bool = False
    qos: dict[str, str] = field(default_factory=dict)  # by topic, as its publishers offer it
    unheard: dict[str, str] = field(default_factory=dict)  # why nothing came, by the topic's key in the scene file

    def add_observation(self, observation: Observation) -> None:
        """Keeps each camera's earliest picture that shows the robots, because declared poses hold at the start."""
        for frame in observation.frames:
            kept = self.sights.get(frame.camera)
            if kept is not None and len(kept.X_WL) == len(self.scene.links):
                continue
            X_WL = _link_poses(self.scene, observation)
            if kept is None or len(X_WL) > len(kept.X_WL):
                camera = next(camera for camera in self.scene.cameras if camera.name == frame.camera)
                self.sights[frame.camera] = Sight(frame, _camera_pose(self.scene, camera, frame, X_WL), X_WL)

    def add_health(self, report: Sequence[Health], elapsed: float) -> None:
        for item in report:
            self.inputs[item.kind, item.name].add(item, elapsed)


def from_recording(scene: Scene, path: Path) -> Evidence:
    evidence = Evidence(scene)
    with (
        open_recording(path, scene) as recording,
        replay(recording, scene, _RATE) as ticks,
        console.progress("Reading", ticks.expected_ticks) as advance,
    ):
        try:
            for count, observation in enumerate(ticks, 1):
                evidence.add_observation(observation)
                if count % _HEALTH_EVERY == 0:
                    evidence.add_health(ticks.health(), _HEALTH_EVERY / _RATE)
                    advance(count)
        except UserError:
            if evidence.sights or not scene.cameras:  # else no camera worked, and the health of each says why
                raise
        advance(ticks.expected_ticks)
        evidence.add_health(ticks.health(), 0)
        evidence.warnings += recording.warnings
    return evidence


def from_topics(scene: Scene, heard: Heard) -> Evidence:
    evidence = Evidence(scene, is_live=True)
    evidence.add_observation(heard.observation)
    evidence.add_health(heard.health, 0)
    for report in heard.topics:
        if report.publishers:
            evidence.qos[report.topic] = "; ".join(dict.fromkeys(map(str, report.publishers)))
        if report.problem:
            evidence.unheard.setdefault(report.key, report.problem)
        if report.role == "image" and len(report.publishers) > 1:
            evidence.warnings.append(
                f"{report.topic} has {len(report.publishers)} publishers, whose pictures would be mixed. Stop all but "
                "one. (A driver that was killed is counted for some seconds more.)"
            )
    return evidence


def _link_poses(scene: Scene, observation: Observation) -> dict[int, np.ndarray]:
    X_WL: dict[int, np.ndarray] = {}
    first = 0
    for robot in scene.robots:
        if robot.name in observation.joints:
            X_WL.update(enumerate(robot.link_poses(observation.joints[robot.name]), first))
        first += len(robot.links)
    return X_WL


def _camera_pose(scene: Scene, camera: Camera, frame: Frame, X_WL: dict[int, np.ndarray]) -> np.ndarray | None:
    if camera.pose is None:
        return frame.X_WC
    if camera.parent_link is None:
        return camera.pose
    X_WP = X_WL.get(scene.link_index[camera.parent_link])
    return None if X_WP is None else poses.compose(X_WP, camera.pose)

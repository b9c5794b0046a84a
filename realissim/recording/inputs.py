"""Everything a scene listens to. Live topics and recordings both go through here."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from realissim.recording.camera_input import CameraInput, ImageTools
from realissim.recording.clocks import Clocks
from realissim.recording.freezing import Activity
from realissim.recording.health import Health
from realissim.recording.robot_input import RobotInput
from realissim.recording.topics import TF, TF_STATIC, scene_subscriptions
from realissim.recording.transforms import Transforms
from realissim.scene.description import Scene
from realissim.scene.observation import Observation


class Inputs:
    """Messages in, observations out. Times are ns on the twin's clock: a node's, or a recording's receive times.

    `receive` only stores, and may run on other threads than `observe`, which decodes.
    """

    def __init__(self, scene: Scene, tools: ImageTools | None = None) -> None:
        self.subscriptions = tuple(scene_subscriptions(scene))
        self._clocks, activity = Clocks(), Activity()
        self.transforms = Transforms(scene, self._clocks)
        self.cameras = {c.name: CameraInput(c, self._clocks, self.transforms, activity, tools) for c in scene.cameras}
        self.robots = {robot.name: RobotInput(robot, self._clocks, activity) for robot in scene.robots}
        self._sources: list[CameraInput | RobotInput] = [*self.cameras.values(), *self.robots.values()]
        self._receivers: dict[str, list[Callable[[Any, int], None]]] = {
            topic: [partial(self.transforms.receive, static=topic == TF_STATIC)] for topic in (TF, TF_STATIC)
        }
        for source in self._sources:
            for topic in {item.topic for item in source.subscriptions}:
                self._receivers.setdefault(topic, []).append(partial(source.receive, topic))

    def receive(self, topic: str, message: Any, received_ns: int) -> None:
        """Gives a message to all who listen to `topic`, as `subscriptions` spells it."""
        for receive in self._receivers.get(topic, ()):
            receive(message, received_ns)

    def observe(self, now_ns: int) -> Observation:
        restarted = self._clocks.restarted(now_ns)
        joints = {name: q for name, robot in self.robots.items() if (q := robot.positions(now_ns)) is not None}
        frames = tuple(frame for camera in self.cameras.values() if (frame := camera.frame(now_ns)) is not None)
        return Observation(now_ns, frames, joints, restarted)

    def health(self, now_ns: int) -> tuple[Health, ...]:
        """Of each camera, then of each robot."""
        return tuple(source.health(now_ns) for source in self._sources)

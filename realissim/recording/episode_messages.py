"""An episode that kept its frames, as the messages that drivers would have sent on a scene's topics."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.recording import messages
from realissim.recording.episode_frames import KeptFrame
from realissim.recording.episode_scenes import stored_description
from realissim.recording.episodes import Episode, open_episode
from realissim.recording.messages import CAMERA_INFO, IMAGE, JOINT_STATE, TF_MESSAGE, Message
from realissim.recording.topics import TF, TopicInfo, absolute, raw_topic, robot_subscriptions
from realissim.scene.description import Camera, Scene, SceneObject
from realissim.scene.robot import Robot

_UNMOVED = 0.01  # m by which a deformable's particles may be off the scene's and still be tracked from there


def open_with_frames(path: Path) -> Episode:
    if not (episode := open_episode(path)).has_frames:
        mend = "Record with the parameter `keep_frames`." if episode.source == "live" else "It is simulated."
        raise UserError(
            f"The episode {path} kept no camera frames, so it is no recording. {mend} `realissim replay` and "
            "`realissim render` show it without them."
        )
    return episode


class EpisodeMessages:
    """Cameras and robots are matched by name. Stamps are the drivers', so the scene's latency is taken off once."""

    def __init__(self, path: Path, scene: Scene) -> None:
        self._episode, self._scene = open_with_frames(path), scene
        self.warnings, self.ticks_ns = list(self._episode.warnings), self._episode.times_ns.tolist()
        self.start_ns, self.end_ns = self.ticks_ns[0], self.ticks_ns[-1]
        self._frames = self._episode.kept_frames(self.warnings)
        self._cameras = self._matched_cameras()
        self._robots = [self._checked(robot) for robot in scene.robots if robot_subscriptions(robot)]
        counts = Counter(
            (topic, type)
            for entry in self._frames.entries
            if entry.camera in self._cameras
            for topic, type in _topics(self._cameras[entry.camera], entry.parts).values()
        )
        for robot in self._robots:
            counts[absolute(robot.joint_states_topics[0]), JOINT_STATE] += len(self.ticks_ns)
        self.topics = {topic: TopicInfo(type, count) for (topic, type), count in counts.items()}
        if dropped := self._episode.header.dropped.get("frames"):
            self.warnings.append(f"{path} lacks {dropped} frames, for which the disk or the encoder was too slow.")

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        streams = [*(self._joints(robot) for robot in self._robots), self._pictures(set(topics))]
        return (item for item in heapq.merge(*streams, key=lambda item: item.received_ns) if item.topic in topics)

    def close(self) -> None:
        """Nothing stays open between readings."""

    def _matched_cameras(self) -> dict[str, Camera]:
        where, kept, path = self._scene.path or "The scene", self._frames.cameras, self._episode.path
        has = f"Cameras are matched by name, and it has: {', '.join(kept) or 'none'}."
        cameras = {camera.name: camera for camera in self._scene.cameras if camera.name in kept}
        if not cameras:
            raise UserError(f"{where}: cameras: {path} has no frames of any that is named. {has}")
        for camera in self._scene.cameras:
            if camera.name not in kept:
                self.warnings.append(f"{where}: cameras.{camera.name}: {path} has no frames of it. {has}")
        return cameras

    def _checked(self, robot: Robot) -> Robot:
        if robot.name not in (measured := self._episode.measured_joints):
            raise UserError(
                f"{self._scene.path or 'The scene'}: robots.{robot.name}: {self._episode.path} has no such robot. It "
                f"has: {', '.join(measured) or 'none'}. To track without the robot, remove it."
            )
        return robot

    def _joints(self, robot: Robot) -> Iterator[Message]:
        topic = absolute(robot.joint_states_topics[0])
        names = self._episode.header.joint_names.get(robot.name, robot.joint_names)
        for time_ns, positions in zip(self.ticks_ns, self._episode.measured_joints[robot.name], strict=True):
            if np.isfinite(positions).all():
                yield Message(topic, JOINT_STATE, time_ns, messages.joint_state(time_ns, names, positions))

    def _pictures(self, wanted: set[str]) -> Iterator[Message]:
        for entry in self._frames.entries:
            topics = _topics(self._cameras[entry.camera], entry.parts) if entry.camera in self._cameras else {}
            if wanted.intersection(topic for topic, _ in topics.values()) and (kept := self._frames.read(entry)):
                for role, (topic, type) in topics.items():
                    yield Message(topic, type, entry.tick_ns, self._message(role, kept))

    def _message(self, role: str, kept: KeptFrame) -> object:
        frame, stamp_ns, name = kept.frame, kept.stamp_ns, f"{kept.frame.camera}_optical_frame"
        if role == "tf":
            return messages.transforms(frame.time_ns, [(self._scene.world_frame, name, np.asarray(frame.X_WC))])
        if role.endswith("info"):
            return messages.camera_info(stamp_ns, name, frame.intrinsics)
        if role != "image":
            return messages.image(stamp_ns, name, getattr(frame, role), "32FC1" if role == "depth" else "mono8")
        pixels, encoding = (frame.rgb[..., 0], "mono8") if frame.monochrome else (frame.rgb, "rgb8")
        image = messages.image(stamp_ns, name, pixels, encoding)
        image.valid = frame.valid
        return image


def _topics(camera: Camera, parts: Collection[str]) -> dict[str, tuple[str, str]]:
    """By role, with their types. The picture comes last, so that it never waits for the rest."""
    topics = {"info": (absolute(camera.info_topic), CAMERA_INFO)}
    if camera.pose is None and "tf_pose" in parts:
        topics["tf"] = TF, TF_MESSAGE
    if camera.depth_topic and "depth" in parts:
        if camera.depth_info_topic:
            topics["depth_info"] = absolute(camera.depth_info_topic), CAMERA_INFO
        topics["depth"] = raw_topic(camera.depth_topic), IMAGE
    if camera.mask_topic and "mask" in parts:
        topics["mask"] = raw_topic(camera.mask_topic), IMAGE
    return topics | {"image": (raw_topic(camera.image_topic), IMAGE)}


def robot_descriptions(path: Path, robots: Collection[str]) -> dict[str, str]:
    scene_path = open_episode(path).scene_path
    return {name: stored_description(scene_path, name) for name in robots}


def at_start_of(path: Path, scene: Scene) -> Scene:
    """The scene with its objects where the episode found them, since it may have begun long after the twin did."""
    episode = open_with_frames(path)
    first = episode.states[0]

    def placed(item: SceneObject) -> SceneObject:
        if item.name not in episode.statuses or not episode.header.describes(item):
            return item
        if episode.statuses[item.name][0] in ("locating", "lost"):
            return replace(item, pose=None)
        if item.kind == "rigid" and item.name in first.poses:
            return replace(item, pose=poses.make(*np.split(first.poses[item.name][0], [3])))
        if item.pose is None or item.name not in first.particles:
            return item
        seen, declared = (
            first.particles[item.name][0, :, :3],
            poses.transform_points(item.pose, item.particles.positions),
        )
        is_unmoved = seen.shape == declared.shape and np.linalg.norm(seen - declared, axis=1).max() < _UNMOVED
        return item if is_unmoved else replace(item, pose=None)

    return replace(scene, objects=tuple(item if item.kind == "static" else placed(item) for item in scene.objects))

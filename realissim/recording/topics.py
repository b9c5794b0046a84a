"""Which topics a scene listens to, and what to tell the user when a recording lacks them."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from realissim.errors import UserError
from realissim.recording.messages import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, JOINT_STATE, TF_MESSAGE
from realissim.scene.description import Camera, Scene
from realissim.scene.robot import Robot

TF, TF_STATIC = "/tf", "/tf_static"
_TRANSPORTS = ("/compressed", "/compressedDepth")
_MAX_LISTED = 30


class TopicInfo(NamedTuple):
    type: str
    count: int  # type: ignore[assignment]  # hides tuple.count


@dataclass(frozen=True)
class Subscription:
    topic: str
    type: str  # such as "sensor_msgs/msg/Image"
    owner: str  # the name of the camera or robot; empty for TF
    role: str  # "image", "info", "depth", "depth_info", "mask", "joint_states" or "tf"
    alternate: bool = False  # not the scene's topic but its raw or compressed form, used if only that one exists

    @property
    def key(self) -> str:
        """Where the scene file names it."""
        return f"{'robots' if self.role == 'joint_states' else 'cameras'}.{self.owner}.{self.role}_topic"


def absolute(topic: str) -> str:
    return "/" + topic.strip("/")


def raw_topic(topic: str) -> str:
    topic = absolute(topic)
    return topic.rpartition("/")[0] if topic.endswith(_TRANSPORTS) else topic


def camera_subscriptions(camera: Camera) -> list[Subscription]:
    found = []
    for role in ("image", "info", "depth", "depth_info", "mask"):
        if not (given := getattr(camera, f"{role}_topic")):
            continue
        if role.endswith("info"):
            found.append(Subscription(absolute(given), CAMERA_INFO, camera.name, role))
            continue
        raw = raw_topic(given)
        compressed = raw + ("/compressedDepth" if role == "depth" else "/compressed")
        for index, topic in enumerate(dict.fromkeys([absolute(given), raw, compressed])):
            found.append(Subscription(topic, IMAGE if topic == raw else COMPRESSED_IMAGE, camera.name, role, index > 0))
    return found


def robot_subscriptions(robot: Robot) -> list[Subscription]:
    topics = robot.joint_states_topics if robot.joint_names else ()
    return [Subscription(absolute(topic), JOINT_STATE, robot.name, "joint_states") for topic in topics]


def scene_subscriptions(scene: Scene) -> list[Subscription]:
    """A topic that two robots share is listed for each. TF is listed only if a camera needs it."""
    found = [item for camera in scene.cameras for item in camera_subscriptions(camera)]
    found += [item for robot in scene.robots for item in robot_subscriptions(robot)]
    if any(camera.pose is None or camera.depth_topic for camera in scene.cameras):
        found += [Subscription(topic, TF_MESSAGE, "", "tf") for topic in (TF, TF_STATIC)]
    return found


def choose_topics(scene: Scene, path: Path, recorded: Mapping[str, TopicInfo]) -> tuple[set[str], list[str]]:
    """The recorded topics to read for a scene, and a warning for each missing one that tracking can do without."""

    def has(item: Subscription) -> bool:
        info = recorded.get(item.topic)
        return info is not None and info.count > 0 and info.type in _types(item)

    chosen = {topic for topic in (TF, TF_STATIC) if topic in recorded and recorded[topic].type == TF_MESSAGE}
    warnings, blind = [], []
    for camera in scene.cameras:
        roles: dict[str, list[Subscription]] = {}
        for item in camera_subscriptions(camera):
            roles.setdefault(item.role, []).append(item)
        present = {role: next(filter(has, options), None) for role, options in roles.items()}
        if lacking := next((role for role in ("image", "info") if present[role] is None), None):
            blind.append(roles[lacking][0])
            continue
        for role, found in present.items():
            if found is None:
                warnings.append(f"{_missing(scene, path, roles[role][0], recorded)} Going on without it.")
            else:
                chosen.add(found.topic)
    if blind and len(blind) == len(scene.cameras):
        raise UserError(f"{_missing(scene, path, blind[0], recorded)} {listing(recorded)}")
    warnings += [f"{_missing(scene, path, item, recorded)} Going on without this camera." for item in blind]
    for robot in scene.robots:
        wanted = robot_subscriptions(robot)
        if wanted and not any(map(has, wanted)):
            raise UserError(
                f"{_missing(scene, path, wanted[0], recorded)} To track without the robot, remove it from the scene. "
                f"{listing(recorded)}"
            )
        chosen.update(item.topic for item in wanted if has(item))
        warnings += [
            f"{_missing(scene, path, item, recorded)} Going on without it." for item in wanted if not has(item)
        ]
    return chosen, warnings


def listing(recorded: Mapping[str, TopicInfo]) -> str:
    names = sorted(name for name, info in recorded.items() if info.count)
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return f"Its topics are: {', '.join(names[:_MAX_LISTED]) or 'none'}{more}."


def _types(item: Subscription) -> tuple[str, ...]:
    # A recording states each topic's type, so there a compressed image may have any name.
    return (IMAGE, COMPRESSED_IMAGE) if item.type in (IMAGE, COMPRESSED_IMAGE) else (item.type,)


def _missing(scene: Scene, path: Path, item: Subscription, recorded: Mapping[str, TopicInfo]) -> str:
    if item.topic not in recorded:
        cause = f"is not in {path}"
    elif recorded[item.topic].type not in _types(item):
        cause = f"holds {recorded[item.topic].type} in {path}, not {item.type}"
    else:
        cause = f"has no messages in {path} (did the recorder's QoS match the publisher's?)"
    taken = {other.topic for other in scene_subscriptions(scene)}
    spare = [name for name, info in recorded.items() if info.count and info.type in _types(item) and name not in taken]
    closest = difflib.get_close_matches(item.topic, spare, 1, 0.3)
    mend = f"Did you mean {closest[0]}?" if closest else "Record that topic, or correct the key."
    return f"{scene.path or 'The scene'}: {item.key}: {item.topic} {cause}. {mend}"

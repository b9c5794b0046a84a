"""Opens a recording of any kind as a stream of messages."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Protocol

from realissim.errors import UserError
from realissim.recording.episode_folders import HEADER, SCENES, is_episode
from realissim.recording.messages import STRING, Message
from realissim.recording.topics import TopicInfo, absolute, choose_topics, listing
from realissim.recording.video_folder import VideoFolder
from realissim.scene.description import Scene

__all__ = ["Message", "Recording", "open_recording", "read_robot_descriptions", "scene_at_start"]


class _Reader(Protocol):
    start_ns: int
    end_ns: int
    topics: dict[str, TopicInfo]
    warnings: list[str]

    def messages(self, topics: Collection[str]) -> Iterator[Message]: ...

    def close(self) -> None: ...


class Recording:
    """An open recording, and a context manager that closes it."""

    def __init__(
        self, path: Path, reader: _Reader, scene_topics: Collection[str], ticks_ns: Sequence[int] = ()
    ) -> None:
        self.path = path
        self.start_ns, self.end_ns = reader.start_ns, reader.end_ns  # the first and the last receive time
        self.topics = reader.topics  # all that it holds
        self.scene_topics = frozenset(scene_topics)  # those that `messages` gives
        self.warnings = reader.warnings  # damage found while reading is added
        self.ticks_ns = ticks_ns  # of an episode: when the twin that recorded it ticked
        self._reader = reader

    def messages(self, topics: Collection[str] | None = None) -> Iterator[Message]:
        """The scene's topics and TF, or those given, in receive order. Each call starts from the beginning."""
        return self._reader.messages(self.scene_topics if topics is None else topics)

    def close(self) -> None:
        self._reader.close()

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_recording(path: Path | str, scene: Scene) -> Recording:
    """Opens a rosbag2 folder, an .mcap, .db3 or ROS 1 .bag file, an episode or an Embodied Gaussians folder."""
    path = _located(path)
    if is_episode(path):
        from realissim.recording.episode_messages import EpisodeMessages

        episode = EpisodeMessages(path, scene)
        return Recording(path, episode, episode.topics, episode.ticks_ns)
    if (path / "cameras.json").is_file():
        folder = VideoFolder(path, scene)
        return Recording(path, folder, folder.topics)
    bag = _open_bag(path)
    try:
        chosen, warnings = choose_topics(scene, path, bag.topics)
    except UserError:
        bag.close()
        raise
    bag.warnings += warnings
    return Recording(path, bag, chosen)


def read_robot_descriptions(path: Path | str, topics: Mapping[str, str]) -> dict[str, str]:
    """Each robot's URDF text, from the first message on its topic."""
    if not topics:
        return {}
    path, found = _located(path), {}
    if is_episode(path):
        from realissim.recording.episode_messages import robot_descriptions

        return robot_descriptions(path, topics)
    if (path / "cameras.json").is_file():
        raise UserError(f"robots.{next(iter(topics))}.urdf: {path} records no robot description. Name a URDF file.")
    with closing(_open_bag(path)) as bag:
        for robot, topic in topics.items():
            topic = absolute(topic)
            recorded = topic in bag.topics and bag.topics[topic].type == STRING
            if not recorded or (first := next(bag.messages({topic}), None)) is None:
                raise UserError(
                    f"robots.{robot}.urdf: {path} has no robot description on {topic}. Record that topic or name a "
                    f"URDF file. {listing(bag.topics)}"
                )
            found[robot] = str(first.message.data)
    return found


def scene_at_start(path: Path | str, scene: Scene) -> Scene:
    """With the objects where they are as the recording begins. Only an episode knows that better than the scene."""
    if not is_episode(path := _located(path)):
        return scene
    from realissim.recording.episode_messages import at_start_of

    return at_start_of(path, scene)


def _located(given: Path | str) -> Path:
    path = Path(given).expanduser()
    if not path.exists():
        raise UserError(f"The recording {path} does not exist.")
    if (path / SCENES).is_dir() and (inside := next(filter(is_episode, sorted(path.iterdir())), None)):
        raise UserError(f"{path} is a folder of episodes. Name one of them, such as {inside}.")
    return path.parent if path.name in ("metadata.yaml", "cameras.json", HEADER) else path


def _open_bag(path: Path) -> _Reader:
    from realissim.recording.bag import Bag  # its libraries are not needed for videos

    try:
        return Bag(path)
    except OSError as error:
        raise UserError(f"The recording {error.filename or path} cannot be read: {error.strerror}.") from None

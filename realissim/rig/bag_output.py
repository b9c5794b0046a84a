"""Writes the rig's output as a rosbag2, on the topics of its scene file."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from realissim.recording.bag_writer import BagWriter
from realissim.recording.messages import Message
from realissim.rig.picture_messages import TYPES, picture_messages
from realissim.rig.scene_file import JOINT_STATES_TOPIC, camera_topics
from realissim.rig.sensor import Picture

IMAGE_DELAY_NS, JOINT_DELAY_NS = 6_000_000, 500_000  # from a stamp to the message's arrival


class BagOutput:
    """Messages are written in order of arrival, which differs from the order of their stamps."""

    def __init__(self, folder: Path, epoch_ns: int) -> None:
        self._resources = ExitStack()
        self._bag = self._resources.enter_context(BagWriter(folder))
        self._epoch_ns = epoch_ns
        self._in_transit: list[tuple[int, int, Callable[[int], None]]] = []
        self._serial = count()

    def add_picture(self, picture: Picture) -> None:
        stamp = self._epoch_ns + picture.time_ns
        self._send(stamp, IMAGE_DELAY_NS, partial(self._write_picture, picture, stamp))

    def add_joints(self, time_ns: int, names: tuple[str, ...], positions: np.ndarray) -> None:
        stamp = self._epoch_ns + time_ns
        self._send(stamp, JOINT_DELAY_NS, partial(self._bag.joint_states, JOINT_STATES_TOPIC, stamp, names, positions))

    def close(self) -> None:
        with self._resources:
            self._deliver(float("inf"))

    def _send(self, now_ns: int, delay_ns: int, write: Callable[[int], None]) -> None:
        heapq.heappush(self._in_transit, (now_ns + delay_ns, next(self._serial), write))
        self._deliver(now_ns)

    def _deliver(self, until_ns: float) -> None:
        while self._in_transit and self._in_transit[0][0] <= until_ns:
            received_ns, _, write = heapq.heappop(self._in_transit)
            write(received_ns)

    def _write_picture(self, picture: Picture, stamp_ns: int, received_ns: int) -> None:
        topics = camera_topics(picture.camera)
        for key, message in picture_messages(picture, stamp_ns):
            self._bag.write(Message(topics[key], TYPES[key], received_ns, message))

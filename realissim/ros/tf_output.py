"""Publishes the twin's objects, links and cameras on /tf, each directly under the world frame."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from std_msgs.msg import Header

from realissim.recording.messages import TF_MESSAGE
from realissim.recording.topics import TF
from realissim.ros.frame_names import FrameNames
from realissim.ros.messages import message_class, time_message
from realissim.ros.outputs import Outlet, known_objects, set_transform
from realissim.scene.description import Scene
from realissim.twin.snapshot import Snapshot
from realissim.twin.virtual import camera_pose


class TfOutput:
    """Needs tf2_msgs."""

    def __init__(self, node: Node, scene: Scene) -> None:
        self._scene, self._names = scene, FrameNames(node.get_namespace())
        self._outlet = Outlet(node, message_class(TF_MESSAGE), TF)
        self._header = Header(frame_id=scene.world_frame)
        self._edges: dict[str, TransformStamped] = {}  # kept, since making one costs more than filling it

    @property
    def frames(self) -> Container[str]:
        """All that have been published, now or later."""
        return self._edges

    def publish(self, snapshot: Snapshot) -> None:
        self._outlet.offer(self._message, snapshot)

    def _message(self, snapshot: Snapshot) -> Any:
        self._header.stamp = time_message(snapshot.time_ns)
        transforms = []
        for frame, X_WF in dict(self._poses(snapshot)).items():
            if X_WF is not None and np.isfinite(X_WF).all():
                if frame not in self._edges:
                    self._edges[frame] = TransformStamped(header=self._header, child_frame_id=frame)
                set_transform(self._edges[frame].transform, X_WF)
                transforms.append(self._edges[frame])
        return message_class(TF_MESSAGE)(transforms=transforms)

    def _poses(self, snapshot: Snapshot) -> Iterator[tuple[str, np.ndarray | None]]:
        scene, names = self._scene, self._names
        yield from ((names.object(name), item.pose) for name, item in known_objects(snapshot).items())
        yield from ((names.object(item.name), item.pose) for item in scene.fixtures)
        for robot in scene.robots:
            if (heard := snapshot.robots.get(robot.name)) is not None:
                prefix = names.robot(robot.name)
                yield from zip((f"{prefix}/{link.name}" for link in robot.links), heard.link_poses, strict=True)
        yield from ((names.camera(name), item.X_WC) for name, item in snapshot.cameras.items())
        # Last, so that one with a real camera's name has the frame, as it has the topics.
        yield from ((names.camera(item.name), camera_pose(scene, item, snapshot)) for item in scene.virtual_cameras)

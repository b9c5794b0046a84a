"""Publishes the forces that objects exert on the robots' links, as physics predicts them."""

from __future__ import annotations

import numpy as np
from geometry_msgs.msg import WrenchStamped
from rclpy.node import Node

from realissim.geometry import poses
from realissim.ros.frame_names import FrameNames
from realissim.ros.messages import time_message
from realissim.ros.outputs import Outlet
from realissim.scene.description import Scene
from realissim.scene.names import topic_token
from realissim.twin.snapshot import Snapshot

_UNTOUCHED = np.zeros(6)


class Contacts:
    """A topic for each link that can touch anything. It speaks in every tick, so that it pairs with the others."""

    def __init__(self, node: Node, scene: Scene) -> None:
        frames = FrameNames(node.get_namespace())
        self._links = [
            (
                robot.name,
                index,
                f"{robot.name}/{link.name}",
                f"{frames.robot(robot.name)}/{link.name}",
                Outlet(node, WrenchStamped, f"robots/{topic_token(robot.name)}/contacts/{topic_token(link.name)}"),
            )
            for robot in scene.robots
            for index, link in enumerate(robot.links)
            if link.surface is not None
        ]

    def publish(self, snapshot: Snapshot) -> None:
        for robot, index, key, frame, outlet in self._links:
            if robot in snapshot.robots and outlet.subscribers:
                X_WL, wrench_W = snapshot.robots[robot].link_poses[index], snapshot.contacts.get(key, _UNTOUCHED)
                if np.isfinite(wrench_W).all() and np.isfinite(X_WL).all():
                    outlet.offer(wrench_stamped, snapshot.time_ns, frame, X_WL, wrench_W)


def wrench_stamped(time_ns: int, frame: str, X_WL: np.ndarray, wrench_W: np.ndarray) -> WrenchStamped:
    """In the link's own frame, as a sensor there would give it: a message's torque is about its frame's origin."""
    message = WrenchStamped()
    message.header.stamp, message.header.frame_id = time_message(time_ns), frame
    f, t = message.wrench.force, message.wrench.torque
    f.x, f.y, f.z, t.x, t.y, t.z = (wrench_W.reshape(2, 3) @ poses.rotation_matrix(X_WL[3:])).ravel().tolist()
    return message

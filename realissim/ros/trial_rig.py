"""The stand-in rig's part in trials: it places objects, and knows where they truly are."""

from __future__ import annotations

from dataclasses import replace

from geometry_msgs.msg import Transform
from rclpy.node import Node
from sensor_msgs.msg import MultiDOFJointState

from realissim.recording.topics import absolute
from realissim.ros.feed import Feed
from realissim.ros.outputs import Outlet, set_transform
from realissim.ros.policy_messages import POSES, rigid_rows
from realissim.scene.batches import Arrays, States
from realissim.scene.description import Scene

TRUTH, PLACE = "/rig/truth", "/rig/place"


def is_rig(node: Node, scene: Scene) -> bool | None:
    """Whether the rig alone reports every robot's joints, so that no real one is led. None until some node does."""

    def senders(topic: str) -> set[bytes]:
        """By participant, since nodes may share a name."""
        return {bytes(info.endpoint_gid[:12]) for info in node.get_publishers_info_by_topic(topic)}

    drivers = [senders(absolute(topic)) for robot in scene.robots for topic in robot.joint_states_topics]
    if not all(drivers):
        return None
    return len(rigs := senders(TRUTH)) == 1 and all(each == rigs for each in drivers)


class StandIn:
    def __init__(self, node: Node) -> None:
        self._truth, self._place = Feed(node, TRUTH, [POSES], depth=1), Outlet(node, MultiDOFJointState, PLACE)
        self._truth.listen(reliable=True)
        self._poses: Arrays = {}

    @property
    def is_connected(self) -> bool:
        self.true(States())
        return bool(self._poses and self._place.subscribers)

    def true(self, states: States) -> States:
        """With the newest true poses in place of the twin's."""
        for arrival in self._truth.take():
            self._poses = rigid_rows(arrival.message, arrival.message.joint_names)[0]
        return replace(states, poses=self._poses)

    def place(self, states: States) -> None:
        message = MultiDOFJointState(joint_names=list(states.poses), transforms=[Transform() for _ in states.poses])
        for transform, X_WO in zip(message.transforms, states.poses.values(), strict=True):
            set_transform(transform, X_WO[0])
        self._place.offer(lambda: message)

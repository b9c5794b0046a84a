"""Publishes a person's steering on the twin's `teleop` topics, which override a policy and expire when silent."""

from __future__ import annotations

from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped, TwistStamped, Vector3
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header

from realissim.control.teleop import Steering
from realissim.ros.feed import Feed
from realissim.ros.outputs import Outlet, pose_stamped
from realissim.scene.description import Scene
from realissim.scene.names import topic_token
from realissim.scene.robot import Robot


class Teleop:
    """`node` is in the twin's namespace."""

    def __init__(self, node: Node, scene: Scene) -> None:
        self._robots = {robot.name: _Outlets(node, scene, robot) for robot in scene.robots}
        self._armed_feed = Feed(node, "armed", ["diagnostic_msgs/msg/DiagnosticStatus"], depth=1, may_latch=True)
        self._armed: tuple[bool, str] | None = None

    def publish(self, steering: Mapping[str, Steering]) -> None:
        for name, each in steering.items():
            self._robots[name].publish(each)

    def armed(self) -> tuple[bool, str] | None:
        """Whether the real robot follows, and the twin's words for it. None until the twin has said."""
        if self._armed is None:
            self._armed_feed.follow(in_advance=False)
        for arrival in self._armed_feed.take():
            self._armed = arrival.message.level == DiagnosticStatus.OK, arrival.message.message
        return self._armed


class _Outlets:
    def __init__(self, node: Node, scene: Scene, robot: Robot) -> None:
        base = f"robots/{topic_token(robot.name)}/teleop"
        self._header = Header(frame_id=scene.world_frame)  # no stamp, so that it suits any clock
        self._gripper_joints = [robot.gripper.joint] if robot.gripper else []
        self._pose = Outlet(node, PoseStamped, f"{base}/tool_command")
        self._twist = Outlet(node, TwistStamped, f"{base}/tool_twist")
        self._joints = Outlet(node, JointState, f"{base}/joint_command")

    def publish(self, steering: Steering) -> None:
        if steering.pose is not None:
            self._pose.offer(pose_stamped, self._header, steering.pose)
        if steering.twist is not None:
            message = TwistStamped(header=self._header)
            parts = (Vector3(x=x, y=y, z=z) for x, y, z in steering.twist.reshape(2, 3).tolist())
            message.twist.linear, message.twist.angular = parts
            self._twist.offer(lambda: message)
        if steering.gripper is not None:
            self._joints.offer(lambda: JointState(name=self._gripper_joints, position=[steering.gripper]))

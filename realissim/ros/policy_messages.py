"""From the twin's messages to rows of `States`, and from `Targets` to its commands."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory

from realissim.control.limits import arm_joints
from realissim.errors import UserError
from realissim.ros.messages import time_message
from realissim.ros.outputs import NO_EVENTS, pose_stamped
from realissim.scene.batches import Arrays, Targets
from realissim.scene.description import Scene, SceneObject
from realissim.scene.names import topic_token
from realissim.scene.robot import Robot

POSE, TWIST = "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/TwistStamped"
POSES, STATUSES = "sensor_msgs/msg/MultiDOFJointState", "diagnostic_msgs/msg/DiagnosticArray"
_COMMANDS = {"tool_command": PoseStamped, "joint_command": JointState, "joint_trajectory": JointTrajectory}
_ACK_WAIT = 0.5  # s for the last command to get out
_MEND = "Give the scene that the twin runs."


def rigid_rows(message: Any, names: Collection[str]) -> tuple[Arrays, Arrays]:
    """Poses [1, 7] and twists [1, 6] of those objects of a `MultiDOFJointState`."""
    poses, twists = {}, {}
    for name, transform in zip(message.joint_names, message.transforms, strict=False):
        p, q = transform.translation, transform.rotation
        poses[name] = np.array([[p.x, p.y, p.z, q.x, q.y, q.z, q.w]])
    for name, twist in zip(message.joint_names, message.twist, strict=False):
        v, w = twist.linear, twist.angular
        twists[name] = np.array([[v.x, v.y, v.z, w.x, w.y, w.z]])
    return {n: poses[n] for n in names if n in poses}, {n: twists[n] for n in names if n in twists}


def joint_rows(message: Any, robot: Robot) -> tuple[Any, Any]:
    """Positions and velocities."""
    if tuple(message.name) != robot.joint_names:
        raise UserError(f"The twin's robot {robot.name} has other joints: {', '.join(message.name)}. {_MEND}")
    return message.position, message.velocity


def deformable_row(item: SceneObject, cloud: Any, pose: Any) -> np.ndarray:
    """[1, P, 7]. No topic has the rotations of single particles, so each gets that of the whole."""
    if cloud.width != len(item.particles):
        raise UserError(f"The twin's {item.name} has {cloud.width} particles, not {len(item.particles)}. {_MEND}")
    points, q = np.frombuffer(cloud.data, "<f4").reshape(cloud.width, -1)[:, :3], pose.pose.orientation
    return np.c_[points, np.tile([q.x, q.y, q.z, q.w], (len(points), 1))][None]


class Commander:
    """`node` is in the twin's namespace."""

    def __init__(self, node: Node, scene: Scene) -> None:
        self._scene, self._moving = scene, set[str]()
        self._publishers: dict[tuple[str, str], Any] = {
            (robot.name, leaf): node.create_publisher(
                type, f"robots/{topic_token(robot.name)}/{leaf}", 10, event_callbacks=NO_EVENTS
            )
            for robot in scene.robots
            for leaf, type in _COMMANDS.items()
        }

    @property
    def is_heard(self) -> bool:
        """Also a stop would be."""
        return all(publisher.get_subscription_count() for publisher in self._publishers.values())

    def send(self, targets: Targets, time_ns: int) -> None:
        """The first row, under the stamp of the tick that it answers. A robot that is told nothing brakes."""
        header = Header(stamp=time_message(time_ns), frame_id=self._scene.world_frame)
        for robot in self._scene.robots:
            name, arm = robot.name, arm_joints(robot)
            has_pose = name in targets.tools and bool(np.isfinite(targets.tools[name][0]).all())
            free = [*(() if has_pose else arm), *([robot.gripper.joint] if robot.gripper else [])]
            given = (
                zip(robot.joint_names, targets.joints[name][0].tolist(), strict=True) if name in targets.joints else ()
            )
            joints = {joint: position for joint, position in given if joint in free and np.isfinite(position)}
            if has_pose or not joints.keys().isdisjoint(arm):
                self._moving.add(name)
            else:
                self._stop(name)
            if has_pose:
                self._publishers[name, "tool_command"].publish(pose_stamped(header, targets.tools[name][0]))
            if joints:
                message = JointState(header=header, name=list(joints), position=list(joints.values()))
                self._publishers[name, "joint_command"].publish(message)

    def stop(self) -> None:
        """Brakes the arms that it has set moving. Grippers keep their targets."""
        for name in list(self._moving):
            self._stop(name)

    def forget(self) -> None:
        """The twin has discarded the commands, or someone else has the robots: a stop would only disturb them."""
        self._moving.clear()

    def close(self) -> None:
        self.stop()
        for publisher in self._publishers.values():
            with suppress(NotImplementedError):  # by some middlewares
                publisher.wait_for_all_acked(Duration(seconds=_ACK_WAIT))

    def _stop(self, name: str) -> None:
        if name in self._moving:
            self._publishers[name, "joint_trajectory"].publish(JointTrajectory())
            self._moving.remove(name)

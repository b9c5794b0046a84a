"""Publishes a snapshot's objects and robots. A message is built only if someone subscribes to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped, Transform, Twist, Wrench
from nav_msgs.msg import Odometry
from rclpy.event_handler import PublisherEventCallbacks
from rclpy.node import Node
from sensor_msgs.msg import JointState, MultiDOFJointState, PointCloud2, PointField
from std_msgs.msg import Header, String

from realissim.geometry import poses
from realissim.recording.messages import STRING
from realissim.ros.descriptions import with_absolute_meshes
from realissim.ros.feed import Offer
from realissim.ros.frame_names import FrameNames
from realissim.ros.messages import time_message
from realissim.scene.description import Scene
from realissim.scene.names import topic_token
from realissim.scene.robot import Robot
from realissim.scene.state import Status
from realissim.twin.snapshot import ObjectSnapshot, RobotSnapshot, Snapshot

_DEPTH = 10
_FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate(("x", "y", "z", "rgb"))
]
NO_EVENTS = PublisherEventCallbacks(use_default_callbacks=False)  # each would slow the executor down


class Outlet:
    """A reliable publisher, which suits every subscriber's reliability."""

    def __init__(self, node: Node, type: Any, topic: str) -> None:
        self._publisher = node.create_publisher(type, topic, _DEPTH, event_callbacks=NO_EVENTS)

    @property
    def subscribers(self) -> int:
        return int(self._publisher.get_subscription_count())

    def offer(self, build: Callable[..., Any], *arguments: Any) -> None:
        if self.subscribers:
            self._publisher.publish(build(*arguments))


def latch(node: Node, topic: str, message: Any) -> None:
    """Publishes it once, also for those who subscribe later."""
    latched_publisher(node, type(message), topic).publish(message)


def latched_publisher(node: Node, type: Any, topic: str) -> Any:
    qos = Offer(STRING, reliable=True, latched=True).qos(1)
    return node.create_publisher(type, topic, qos, event_callbacks=NO_EVENTS)


class Outputs:
    def __init__(self, node: Node, scene: Scene) -> None:
        self._world_frame = scene.world_frame
        self._frames = FrameNames(node.get_namespace())
        self._objects = {
            body.name: [
                Outlet(node, type, f"objects/{topic_token(body.name)}/{leaf}")
                for type, leaf in ((PoseStamped, "pose"), (Odometry, "odom"), (PointCloud2, "particles"))
            ]
            for body in (*scene.bodies, *scene.deformables)
        }
        self._robots = {robot.name: _RobotOutputs(node, scene, robot) for robot in scene.robots}
        self._state = Outlet(node, MultiDOFJointState, "state")

    def publish(self, snapshot: Snapshot) -> None:
        header = Header(stamp=time_message(snapshot.time_ns), frame_id=self._world_frame)
        known = known_objects(snapshot)
        for name, item in known.items():
            pose, odom, particles = self._objects[name]
            pose.offer(pose_stamped, header, item.pose)
            odom.offer(odometry, header, self._frames.object(name), item)
            particles.offer(point_cloud, header, item.particles)
        self._state.offer(multi_dof_state, header, {n: item for n, item in known.items() if n in snapshot.objects})
        for name, robot in snapshot.robots.items():
            if is_finite(robot):
                self._robots[name].publish(header, robot)


class _RobotOutputs:
    def __init__(self, node: Node, scene: Scene, robot: Robot) -> None:
        base = f"robots/{topic_token(robot.name)}"
        self._joints = Outlet(node, JointState, f"{base}/joint_states")
        self._tool: tuple[Outlet, int] | None = None
        if robot.tool_link is not None:
            index = [link.name for link in robot.links].index(robot.tool_link)
            self._tool = Outlet(node, PoseStamped, f"{base}/tool_pose"), index
        if robot.description:
            latch(node, f"{base}/robot_description", String(data=with_absolute_meshes(scene, robot)))

    def publish(self, header: Header, robot: RobotSnapshot) -> None:
        self._joints.offer(joint_state, header, robot)
        if self._tool is not None:
            outlet, index = self._tool
            outlet.offer(pose_stamped, header, robot.link_poses[index])


def known_objects(snapshot: Snapshot) -> dict[str, ObjectSnapshot]:
    """Rigid or deformable: those with a pose to publish."""
    items = (*snapshot.objects.items(), *snapshot.deformables.items())
    return {name: item for name, item in items if item.status != Status.LOCATING and is_finite(item)}


def is_finite(item: ObjectSnapshot | RobotSnapshot) -> bool:
    """The twin promises it. A robot acts on these topics, so it is checked again at the door."""
    return all(np.isfinite(value).all() for value in vars(item).values() if isinstance(value, np.ndarray))


def pose_stamped(header: Header, X_WO: np.ndarray) -> PoseStamped:
    message = PoseStamped(header=header)
    set_pose(message.pose, X_WO)
    return message


def odometry(header: Header, child_frame: str, item: ObjectSnapshot) -> Odometry:
    message = Odometry(header=header, child_frame_id=child_frame)
    set_pose(message.pose.pose, item.pose)
    message.pose.covariance[:] = item.covariance.ravel()
    to_child = np.zeros((6, 6))  # the message has its twist in the child's axes
    to_child[:3, :3] = to_child[3:, 3:] = poses.rotation_matrix(item.pose[3:]).T
    message.twist.twist = _twist(to_child @ item.twist)
    message.twist.covariance[:] = (to_child @ item.twist_covariance @ to_child.T).ravel()
    return message


def point_cloud(header: Header, points: np.ndarray, colors: np.ndarray | None = None) -> PointCloud2:
    """`colors` [N, 3] are RGB in 0..1."""
    rows = np.zeros((len(points), 3 if colors is None else 4), "<f4")
    rows[:, :3] = points
    if colors is not None:
        rows.view(np.uint8)[:, 12:15] = colors[:, ::-1].clip(0, 1) * 255 + 0.5  # packed as PCL and RViz expect
    count, fields = rows.shape
    message = PointCloud2(header=header, height=1, width=count, fields=_FIELDS[:fields], is_dense=True)
    message.point_step, message.row_step = 4 * fields, rows.nbytes
    message.data.frombytes(rows.tobytes())
    return message


def multi_dof_state(header: Header, objects: dict[str, ObjectSnapshot]) -> MultiDOFJointState:
    return MultiDOFJointState(
        header=header,
        joint_names=list(objects),
        transforms=[_transform(item.pose) for item in objects.values()],
        twist=[_twist(item.twist) for item in objects.values()],
        wrench=[_wrench(item.visual_force) for item in objects.values()],
    )


def joint_state(header: Header, robot: RobotSnapshot) -> JointState:
    return JointState(
        header=header,
        name=list(robot.joint_names),
        position=robot.positions.astype(float).tolist(),
        velocity=robot.velocities.astype(float).tolist(),
    )


def set_pose(message: Pose, pose: np.ndarray) -> None:
    p, q = message.position, message.orientation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = map(float, pose)


def set_transform(message: Transform, pose: np.ndarray) -> None:
    p, q = message.translation, message.rotation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = map(float, pose)


def _transform(pose: np.ndarray) -> Transform:
    message = Transform()
    set_transform(message, pose)
    return message


def _twist(values: np.ndarray) -> Twist:
    message = Twist()
    v, w = message.linear, message.angular
    v.x, v.y, v.z, w.x, w.y, w.z = map(float, values)
    return message


def _wrench(values: np.ndarray) -> Wrench:
    message = Wrench()
    f, t = message.force, message.torque
    f.x, f.y, f.z, t.x, t.y, t.z = map(float, values)
    return message

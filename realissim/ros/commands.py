"""The topics on which robots are commanded."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from rclpy.node import Node

from realissim.control.arbiter import Source
from realissim.control.commands import Command, JointTarget, Refused, Stop, ToolPose, ToolTwist, Trajectory
from realissim.recording.messages import SECOND, frame_of, stamp_of
from realissim.ros.feed import Feed
from realissim.ros.frame_names import FrameNames
from realissim.scene.description import Scene
from realissim.scene.names import topic_token
from realissim.scene.robot import Robot

_JOINTS, _POSE, _TWIST = "sensor_msgs/msg/JointState", "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/TwistStamped"
_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
_TOPICS = {"joint_command": _JOINTS, "tool_command": _POSE, "tool_twist": _TWIST}
_TOPICS |= {f"teleop/{leaf}": type for leaf, type in _TOPICS.items()} | {"joint_trajectory": _TRAJECTORY}
_DEPTH = 64
_OLDEST_NS = SECOND  # a command that took longer to get here is not what its sender wants now
_FOLLOW_PERIOD, _REPEAT_AFTER = 0.2, 10.0  # s

Submit = Callable[[str, Command, Source, int], None]


class _Channel(NamedTuple):
    robot: Robot
    leaf: str
    feed: Feed


class CommandInputs:
    def __init__(self, node: Node, scene: Scene) -> None:
        self._world_frame, self._frames = scene.world_frame.lstrip("/"), FrameNames(node.get_namespace())
        self._log: Any = node.get_logger()
        self._channels = [
            _Channel(robot, leaf, Feed(node, f"robots/{topic_token(robot.name)}/{leaf}", [type], _DEPTH))
            for robot in scene.robots
            for leaf, type in _TOPICS.items()
        ]
        for channel in self._channels:
            channel.feed.listen(reliable=True)  # a command may be sent only once
        self._followed = 0.0
        self._logged: dict[tuple[str, str], float] = {}

    def follow(self) -> None:
        """Keeps up with best-effort publishers. Call it often: it keeps its own pace."""
        if time.monotonic() - self._followed >= _FOLLOW_PERIOD:
            self._followed = time.monotonic()
            for channel in self._channels:
                channel.feed.follow(in_advance=False)

    def discard(self) -> bool:
        """Drops what has come, and says whether anything had."""
        return sum(len(channel.feed.take()) for channel in self._channels) > 0

    def deliver(self, submit: Submit, now_ns: int, is_simulated: bool) -> None:
        """In the order in which they came. On the system's clock, each is dated to then."""
        system_ns = time.time_ns()
        arrivals = [(arrival, channel) for channel in self._channels for arrival in channel.feed.take()]
        for arrival, channel in sorted(arrivals, key=lambda item: item[0].received_ns):
            age_ns = 0 if is_simulated or not arrival.received_ns else max(system_ns - arrival.received_ns, 0)
            source = Source(channel.feed.topic, channel.leaf.startswith("teleop/"), arrival.sender)
            try:
                if age_ns > _OLDEST_NS:
                    raise Refused("it came while the twin was not ticking.")
                submit(
                    channel.robot.name,
                    self._command(channel, arrival.message, now_ns - age_ns),
                    source,
                    now_ns - age_ns,
                )
            except Refused as refusal:
                self._report(channel.feed.topic, str(refusal))

    def _command(self, channel: _Channel, message: Any, now_ns: int) -> Command:
        type, stamp_ns = _TOPICS[channel.leaf], stamp_of(message) or now_ns
        if type == _TRAJECTORY:
            return _trajectory(message, (stamp_ns - now_ns) / 1e9)
        if now_ns - stamp_ns > _OLDEST_NS:
            raise Refused(f"its stamp is {(now_ns - stamp_ns) / 1e9:.1f} s old. Use the twin's clock, or zero for now.")
        if type == _JOINTS:
            _check_unused("velocities", [message.velocity], len(message.name))
            return JointTarget(message.name, message.position, message.effort)
        frame, tool = frame_of(message), channel.robot.tool_link
        frames = [self._world_frame]
        if type == _TWIST and tool is not None:
            frames += [tool, f"{self._frames.robot(channel.robot.name)}/{tool}"]
        if frame and frame not in frames:
            raise Refused(f"it is in the frame {frame!r:.60}. Give it in {' or '.join(frames)}.")
        if type == _TWIST:
            v, w = message.twist.linear, message.twist.angular
            return ToolTwist([v.x, v.y, v.z, w.x, w.y, w.z], in_tool_axes=frame not in ("", self._world_frame))
        p, q = message.pose.position, message.pose.orientation
        return ToolPose([p.x, p.y, p.z, q.x, q.y, q.z, q.w])

    def _report(self, topic: str, reason: str) -> None:
        """Each kind of refusal once in a while, since commands come in streams."""
        now, key = time.monotonic(), (topic, re.sub(r"'.*'|[\d.]+", "", reason))
        self._logged = {other: at for other, at in self._logged.items() if now - at < _REPEAT_AFTER}
        if key not in self._logged:
            self._logged[key] = now
            self._log.warning(f"A command on {topic} is refused: {reason}")


def _trajectory(message: Any, delay: float) -> Command:
    if not (points := message.points):
        return Stop()
    times = [point.time_from_start.sec + point.time_from_start.nanosec / 1e9 for point in points]
    velocities = [point.velocities for point in points] if any(point.velocities for point in points) else None
    unused = (values for point in points for values in (point.accelerations, point.effort))
    _check_unused("accelerations or efforts", unused, len(message.joint_names))
    return Trajectory(message.joint_names, times, [point.positions for point in points], velocities, delay)


def _check_unused(what: str, arrays: Iterable[Sequence[float]], count: int) -> None:
    """A sender that gets these wrong cannot be trusted with the rest."""
    if not all(len(values) in (0, count) and all(map(math.isfinite, values)) for values in arrays):
        raise Refused(f"its {what} hold NaN or infinity, or do not fit. Give a finite value for each name, or none.")

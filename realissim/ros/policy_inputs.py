"""A twin as a policy sees it: through its public topics, one stamp at a time. Times are ns on the twin's clock."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from rclpy.node import Node

from realissim.control.arbiter import HANDOVER_NS
from realissim.control.reasons import Reason
from realissim.errors import UserError
from realissim.recording.images import raw_pixels
from realissim.recording.messages import IMAGE, JOINT_STATE, MS, stamp_of
from realissim.ros.feed import Feed
from realissim.ros.policy_messages import POSE, POSES, STATUSES, TWIST, deformable_row, joint_rows, rigid_rows
from realissim.scene.batches import Arrays, States
from realissim.scene.description import Scene, VirtualCamera
from realissim.scene.names import topic_token

STALE_NS = 500 * MS
_KEPT = 32  # messages of each topic
_TELEOP = {"joint_command": JOINT_STATE, "tool_command": POSE, "tool_twist": TWIST}
_UNHEARD = Reason("waiting", "the twin has not said whether it is armed.", is_fault=False)


@dataclass(frozen=True, eq=False)
class Seen:
    time_ns: int
    states: States  # one row, without the objects that have no pose yet
    statuses: dict[str, str]  # of each object that can move
    images: Arrays = field(default_factory=dict)  # of all cameras that are watched, or of none

    def doubt(self) -> Reason | None:
        """Why nothing should be done or judged by it."""
        for name, status in self.statuses.items():
            if status in ("locating", "lost"):
                return Reason(f"object_{status}", f"the object {name} is {status}. Put it where the cameras see it.")
        return None


class _Stream:
    def __init__(self, node: Node, topic: str, type: str) -> None:
        self.feed, self.kept = Feed(node, topic, [type], _KEPT), dict[int, Any]()  # by stamp, in order of arrival
        self.feed.listen(reliable=True)

    def take(self) -> list[int]:
        """Returns the new stamps."""
        new = {stamp_of(arrival.message): arrival.message for arrival in self.feed.take()}
        if new:
            self.kept = dict([*self.kept.items(), *new.items()][-_KEPT:])
        return list(new)


class TwinFeed:
    """`node` is in the twin's namespace. The counters let a reader notice what began and ended between two looks."""

    def __init__(self, node: Node, scene: Scene) -> None:
        self.now_ns = 0  # the newest tick
        self.disarmed: Reason | None = _UNHEARD  # None while the real robot follows
        self.breaks = self.disarms = self.takeovers = 0  # gaps and jumps in the ticks; `armed` ending; teleoperation
        self._node, self._scene = node, scene
        self._status, self._state = _Stream(node, "status", STATUSES), _Stream(node, "state", POSES)
        robots = {robot.name: f"robots/{topic_token(robot.name)}" for robot in scene.robots}
        self._joints = {name: _Stream(node, f"{base}/joint_states", JOINT_STATE) for name, base in robots.items()}
        self._deformables = {
            item.name: [
                _Stream(node, f"objects/{topic_token(item.name)}/{leaf}", type)
                for leaf, type in (("particles", "sensor_msgs/msg/PointCloud2"), ("pose", POSE))
            ]
            for item in scene.deformables
        }
        self._armed = Feed(node, "armed", ["diagnostic_msgs/msg/DiagnosticStatus"], 10, may_latch=True)
        self._teleop = [
            Feed(node, f"{base}/teleop/{leaf}", [type], 1) for base in robots.values() for leaf, type in _TELEOP.items()
        ]
        for feed in self._teleop:
            feed.listen()
        self._teleop_ns: int | None = None
        self._images: dict[str, _Stream] = {}
        self._given_ns = self._pictured_ns = self._picture_period_ns = 0
        self._lacking = [self._status]

    def watch(self, cameras: Sequence[VirtualCamera]) -> None:
        """These and no others, since the twin draws what is subscribed."""
        for stream in self._images.values():
            stream.feed.close()
        self._images = {c.name: _Stream(self._node, f"cameras/{topic_token(c.name)}/image_raw", IMAGE) for c in cameras}
        self._pictured_ns, self._lacking = 0, [self._status]
        self._picture_period_ns = max((round(1e9 / camera.rate) for camera in cameras), default=0)

    @property
    def is_teleoperated(self) -> bool:
        return self._teleop_ns is not None and 0 <= self.now_ns - self._teleop_ns <= HANDOVER_NS

    @property
    def lacking(self) -> str:
        """The topics that are waited for."""
        return ", ".join(stream.feed.topic for stream in self._lacking)

    def wait(self, seconds: float) -> None:
        """Until something has come that may complete a tick."""
        Feed.wait([stream.feed for stream in (self._status, *self._lacking)], seconds)

    def drain(self) -> None:
        for stamp_ns in self._status.take():
            if self.now_ns and not 0 < stamp_ns - self.now_ns <= STALE_NS:
                self.breaks += 1
                self._status.kept = (
                    {stamp_ns: self._status.kept[stamp_ns]} if stamp_ns < self.now_ns else self._status.kept
                )
                self._given_ns = self._pictured_ns = 0
            self.now_ns = stamp_ns
        deformables = (stream for streams in self._deformables.values() for stream in streams)
        for stream in (self._state, *self._joints.values(), *deformables, *self._images.values()):
            stream.take()
        if self.disarmed is _UNHEARD and self.now_ns:
            self._armed.follow(in_advance=False)
        for arrival in self._armed.take():
            values, text = {item.key: item.value for item in arrival.message.values}, arrival.message.message
            is_armed = values.get("armed") == "true"
            self.disarms += self.disarmed is None and not is_armed
            self.disarmed = None if is_armed else Reason(values.get("reason", ""), f"the twin is {text}", False)
        if sum(len(feed.take()) for feed in self._teleop):
            self.takeovers += not self.is_teleoperated
            self._teleop_ns = self.now_ns

    def take(self) -> Seen | None:
        """The newest tick that is whole and has not been given. Pictures come late, so one that has them goes first."""
        self.drain()
        self._lacking, stamps = [self._status], sorted(self._status.kept, reverse=True)
        for stamp_ns in stamps if self._images else ():
            is_pictured = all(stamp_ns in stream.kept for stream in self._images.values())
            if is_pictured and stamp_ns > self._pictured_ns and (seen := self._assembled(stamp_ns)) is not None:
                self._pictured_ns, self._given_ns = stamp_ns, max(stamp_ns, self._given_ns)
                images = {name: raw_pixels(each.kept[stamp_ns])[0][None].copy() for name, each in self._images.items()}
                return replace(seen, images=images)
        for stamp_ns in (each for each in stamps if each > self._given_ns):
            if self._images and -MS <= stamp_ns - self._pictured_ns - self._picture_period_ns <= STALE_NS:
                self._lacking = list(self._images.values())
            elif (seen := self._assembled(stamp_ns)) is not None:
                self._given_ns = stamp_ns
                return seen
        return None

    def _assembled(self, stamp_ns: int) -> Seen | None:
        scene = self._scene
        entries = {
            each.name: each.message for each in self._status.kept[stamp_ns].status if each.hardware_id == "object"
        }
        for item in (*scene.bodies, *scene.deformables):
            if item.name not in entries:
                raise UserError(f"The twin has no object '{item.name}'. Give the scene that it runs, not {scene.path}.")
        soft = {n: streams for n, streams in self._deformables.items() if entries[n] not in ("locating", "lost")}
        needed = (self._state, *self._joints.values(), *(stream for streams in soft.values() for stream in streams))
        if lacking := [stream for stream in needed if stamp_ns not in stream.kept]:
            self._lacking = lacking
            return None
        poses, twists = rigid_rows(self._state.kept[stamp_ns], [body.name for body in scene.bodies])
        joints = {robot.name: joint_rows(self._joints[robot.name].kept[stamp_ns], robot) for robot in scene.robots}
        particles = {
            item.name: deformable_row(item, *(stream.kept[stamp_ns] for stream in soft[item.name]))
            for item in scene.deformables
            if item.name in soft
        }
        positions, velocities = ({name: np.array([rows[i]]) for name, rows in joints.items()} for i in range(2))
        return Seen(stamp_ns, States(poses, positions, particles, twists, velocities), entries)

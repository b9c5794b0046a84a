"""The node `teleop`, which steers one of a twin's robots from `Joy` messages."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from realissim.control.joystick import DEVICES, Joystick
from realissim.control.teleop import gripper_switch
from realissim.errors import UserError
from realissim.recording.messages import JOINT_STATE, SECOND
from realissim.ros import parameters
from realissim.ros.context import RosContext, on_interrupt
from realissim.ros.descriptions import load_with_descriptions
from realissim.ros.feed import Feed
from realissim.ros.teleop import Teleop
from realissim.scene.description import Scene
from realissim.scene.names import suggestion, topic_token
from realissim.scene.robot import Robot

PERIOD = 0.02  # s


class JoyTeleop:
    """Call `update` every `PERIOD`. It keeps the wall's time, as the operator does."""

    def __init__(self, context: RosContext, scene_path: Path, device: str, robot: str | None = None) -> None:
        node = context.node("teleop")
        scene = load_with_descriptions(scene_path, node)
        self._robot, self._serve = _chosen(scene, robot), context.serve
        self._log: Any = node.get_logger()
        topic, defaults = DEVICES[device]
        self._gripper = gripper_switch(self._robot)
        self._joystick = Joystick(defaults, scene.ground, self._gripper)
        parameters.declare(node, defaults, lambda settings: setattr(self._joystick, "settings", settings))
        base = f"robots/{topic_token(self._robot.name)}"
        self._joy = Feed(node, topic, ["sensor_msgs/msg/Joy"], depth=100)
        self._tool = Feed(node, f"{base}/tool_pose", ["geometry_msgs/msg/PoseStamped"], depth=1)
        self._joints = Feed(node, f"{base}/joint_states", [JOINT_STATE], depth=1)
        for feed in (self._joy, self._tool, self._joints):
            feed.listen()
        self._teleop = Teleop(node, scene)
        self._X_WT: np.ndarray | None = None
        self._said = ""

    def update(self) -> None:
        self._watch_twin()
        now = time.monotonic()
        for message, _, received_ns, _ in self._joy.take():
            # What waited while this process was held up is not taken for fresh.
            age = max(time.time_ns() - received_ns, 0) / SECOND if received_ns else 0.0
            self._joystick.hear(message.axes, message.buttons, now - age)
        self._teleop.publish({self._robot.name: self._joystick.steer(self._X_WT, now)})
        line = f"{self._joy.topic}: {self._joystick.state}."
        if self._X_WT is None:
            line += f" No twin has been heard on {self._tool.topic}."
        elif (armed := self._teleop.armed()) is not None:
            line += f" The real robot {'FOLLOWS' if armed[0] else 'does not follow'}."
        if line != self._said:
            self._log.info(line)
            self._said = line
        self._serve()

    def _watch_twin(self) -> None:
        for arrival in self._tool.take():
            p, q = arrival.message.pose.position, arrival.message.pose.orientation
            self._X_WT = np.array([p.x, p.y, p.z, q.x, q.y, q.z, q.w])
        for arrival in self._joints.take():
            positions = dict(zip(arrival.message.name, arrival.message.position, strict=False))
            if self._gripper is not None and self._gripper.joint in positions:
                self._gripper.watch(positions[self._gripper.joint])


def run_teleop(scene_path: Path, device: str, robot: str | None, namespace: str, ros_args: Sequence[str]) -> None:
    """Until SIGINT or SIGTERM."""
    interruptions: list[None] = []
    with closing(RosContext(ros_args, namespace)) as context:
        teleop = JoyTeleop(context, scene_path, device, robot)
        with on_interrupt(lambda: interruptions.append(None)):
            while not interruptions:
                teleop.update()
                time.sleep(PERIOD)


def _chosen(scene: Scene, name: str | None) -> Robot:
    robots = {robot.name: robot for robot in scene.robots if robot.tool_link}
    if not robots:
        raise UserError(f"{scene.path} has no robot with a `tool_link`, which is what gets steered. Name that link.")
    if name is None and len(robots) > 1:
        raise UserError(f"{scene.path} has several robots. Choose with --robot from: {', '.join(robots)}.")
    if name is not None and name not in robots:
        raise UserError(f"{scene.path} has no robot `{name}` with a `tool_link`. {suggestion(name, robots)}")
    return robots[name or next(iter(robots))]

"""Forwards what a gripper is told, rather than where its simulated fingers are: that would give no squeeze."""

from __future__ import annotations

from functools import partial
from typing import Any

from rclpy.action import ActionClient
from rclpy.node import Node

from realissim.control.commands import Grip
from realissim.control.limits import Limits
from realissim.control.reasons import Reason
from realissim.ros.messages import message_class
from realissim.scene.robot import Robot

_PLAIN, _PARALLEL = "control_msgs/action/GripperCommand", "control_msgs/action/ParallelGripperCommand"
_LEAST_CHANGE = 0.004  # rad, or a millimetre: some grippers finish each goal before they start the next
_PAUSE_NS = 100_000_000  # between goals
_ANSWER_NS = 2_000_000_000


class GripperClient:
    def __init__(self, node: Node, robot: Robot) -> None:
        assert robot.gripper is not None
        self._node, self._name, self._gripper = node, robot.name, robot.gripper
        self._least_change = _LEAST_CHANGE * float(Limits.of(robot, [robot.gripper.joint]).unit[0])
        self._client: Any = None
        self._type = ""
        self.handicap = ""  # why it can never be commanded
        if self._gripper.action is None:
            self.handicap = f"The gripper of {robot.name} cannot follow. Add robots.{robot.name}.gripper.action."
        elif message_class(_PLAIN) is None:
            self.handicap = f"The gripper of {robot.name} cannot follow. Install ROS's control_msgs for its action."
        self.forget()

    def forget(self) -> None:
        """The real gripper is left as it is, so that it drops nothing."""
        self._sent: tuple[Grip, int] | None = None
        self._pending: Any = None  # the answer to the last goal
        self._is_rejected = False

    def follow(self) -> None:
        """Takes whichever action the server offers. To be called now and then."""
        if self.handicap:
            return
        # Only a server publishes feedback. The graph's list of actions would also hold our own client's.
        servers = self._node.get_publishers_info_by_topic(f"{self._gripper.action}/_action/feedback")
        offered = {server.topic_type.removesuffix("_FeedbackMessage") for server in servers}
        type = next((type for type in (_PLAIN, _PARALLEL) if type in offered and message_class(type)), "")
        if type != self._type:
            self.close()
            self._type = type
            self._client = ActionClient(self._node, message_class(type), str(self._gripper.action)) if type else None

    def send(self, grip: Grip | None, now_ns: int) -> Reason | None:
        """Call it each tick while armed. Returns why the robot must be disarmed, if so."""
        server = f"the action server {self._gripper.action}"
        if self._is_rejected:
            return Reason("gripper", f"{server} rejected a goal for the gripper of {self._name}. See its log.")
        if self._sent is not None:
            last, sent_ns = self._sent
            if self._pending is not None and now_ns - sent_ns > _ANSWER_NS:
                return Reason("gripper", f"{server} does not answer. Check the driver of {self._name}'s gripper.")
            is_same = grip is None or (
                abs(grip.position - last.position) < self._least_change and grip.effort == last.effort
            )
            if is_same or self._pending is not None or now_ns - sent_ns < _PAUSE_NS:
                return None
        if grip is None:
            return None
        if self.handicap:
            return Reason("gripper", f"a gripper was commanded. {self.handicap}")
        if self._client is None or not self._client.server_is_ready():
            return Reason("gripper", f"the gripper of {self._name} was commanded, and {server} is missing. Start it.")
        self._sent, self._pending = (grip, now_ns), self._client.send_goal_async(self._goal(grip))
        self._pending.add_done_callback(partial(self._on_answer, self._pending))
        return None

    def close(self) -> None:
        if self._client is not None:
            self._client.destroy()

    def _on_answer(self, asked: Any, answer: Any) -> None:
        """How a goal ends does not count: some drivers call every grasp of an object a failure."""
        if asked is self._pending:
            self._pending, self._is_rejected = None, not answer.result().accepted

    def _goal(self, grip: Grip) -> Any:
        goal = message_class(self._type).Goal()
        if self._type == _PLAIN:
            goal.command.position, goal.command.max_effort = grip.position, grip.effort
        else:
            goal.command.name, goal.command.position, goal.command.effort = (
                [self._gripper.joint],
                [grip.position],
                [grip.effort],
            )
        return goal

"""The action server of the rig's gripper. It needs control_msgs."""

from __future__ import annotations

import math
from typing import Any

from control_msgs.action import GripperCommand, ParallelGripperCommand
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.node import Node
from sensor_msgs.msg import JointState

from realissim.rig import arm
from realissim.rig.gripper import Gripper
from realissim.rig.scene_file import GRIPPER_ACTION


class GripperServer:
    """A goal succeeds when the fingers arrive or stall, and the squeeze lasts until the next. A new one aborts it."""

    def __init__(self, node: Node, gripper: Gripper, is_parallel: bool) -> None:
        self._gripper, self._is_parallel, self._log = gripper, is_parallel, node.get_logger()
        self._goal: Any = None
        self._server = ActionServer(
            node,
            ParallelGripperCommand if is_parallel else GripperCommand,
            GRIPPER_ACTION,
            self._conclude,
            goal_callback=self._judge,
            handle_accepted_callback=self._start,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def report(self) -> None:
        """To be called now and then."""
        gripper = self._gripper
        if self._goal is None:
            return
        if self._goal.is_cancel_requested:
            gripper.command(gripper.position)
        if gripper.has_arrived or gripper.is_stalled:
            self._end()

    def close(self) -> None:
        self._server.destroy()

    def _command_of(self, request: Any) -> tuple[float, float, float]:
        """Position, effort and speed."""
        command = request.command
        if not self._is_parallel:
            return command.position, command.max_effort, 0.0
        is_ours = len(command.position) == 1 and list(command.name) in ([], [arm.FINGER])
        return command.position[0] if is_ours else math.nan, (*command.effort, 0.0)[0], (*command.velocity, 0.0)[0]

    def _judge(self, request: Any) -> GoalResponse:
        position, effort, speed = self._command_of(request)
        if 0 <= position <= arm.OPENING / 2 and effort >= 0 and speed >= 0:
            return GoalResponse.ACCEPT
        self._log.error(
            f"Rejected a gripper goal. Give `{arm.FINGER}` one position from 0 to {arm.OPENING / 2} m, "
            "and no negative effort or velocity."
        )
        return GoalResponse.REJECT

    def _start(self, goal: Any) -> None:
        if self._goal is not None:
            self._end()
        self._goal = goal
        self._gripper.command(*self._command_of(goal.request))

    def _end(self) -> None:
        """A goal is only executed once its outcome is known, so that no callback waits for the world."""
        goal, self._goal, gripper = self._goal, None, self._gripper
        outcome = {"stalled": gripper.is_stalled, "reached_goal": gripper.has_arrived and not goal.is_cancel_requested}
        if self._is_parallel:
            state = JointState(name=[arm.FINGER], position=[gripper.position], effort=[gripper.effort])
            goal.outcome = ParallelGripperCommand.Result(state=state, **outcome)
        else:
            goal.outcome = GripperCommand.Result(position=gripper.position, effort=gripper.effort, **outcome)
        goal.execute()

    def _conclude(self, goal: Any) -> Any:
        if goal.is_cancel_requested:
            goal.canceled()
        elif goal.outcome.stalled or goal.outcome.reached_goal:
            goal.succeed()
        else:
            goal.abort()
        return goal.outcome

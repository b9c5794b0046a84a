"""The stand-in rig as a robot that takes commands, as one under ros2_control does."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from pydantic import Field
from rclpy.node import Node

from realissim.errors import UserError
from realissim.recording.messages import MS
from realissim.rig import arm
from realissim.rig.controller import ControllerSettings, TrajectoryController
from realissim.rig.gripper import Gripper
from realissim.rig.placing import place_by_hand
from realissim.rig.scene_file import COMMAND_TOPIC
from realissim.rig.world import World
from realissim.ros import parameters
from realissim.ros.feed import Feed, Offer
from realissim.ros.messages import message_class
from realissim.ros.policy_messages import POSES, rigid_rows

if TYPE_CHECKING:
    from realissim.ros.rig_gripper import GripperServer

TRAJECTORY, STATUS = "trajectory_msgs/msg/JointTrajectory", "diagnostic_msgs/msg/DiagnosticStatus"
SERVICE_PERIOD_NS, GRAPH_PERIOD_NS = 20 * MS, 200 * MS


class RobotSettings(ControllerSettings):
    parallel_gripper: bool = Field(
        default=False,
        description="Serve ParallelGripperCommand, not GripperCommand.",
        json_schema_extra={"readOnly": True},
    )


class Robot:
    """`serve` runs one of the node's callbacks that is ready."""

    def __init__(self, node: Node, world: World, serve: Callable[[], None]) -> None:
        self._world, self._serve = world, serve
        self._log: Any = node.get_logger()
        self._controller = TrajectoryController(arm.JOINTS, world.joint_positions[: len(arm.JOINTS)])
        parameters.declare(node, RobotSettings(), lambda settings: setattr(self._controller, "settings", settings))
        self._commands = Feed(node, COMMAND_TOPIC, [TRAJECTORY], depth=10)
        self._places = Feed(node, "~/place", [POSES], depth=10)
        self._places.listen(reliable=True)
        self._status = node.create_publisher(DiagnosticStatus, "~/controller", Offer(STATUS, True, True).qos(1))
        self._reported: tuple[int, int] | None = None
        self._gripper = Gripper(world) if world.layout.has_gripper else None
        self._server: GripperServer | None = None
        if self._gripper and message_class("control_msgs/action/GripperCommand") is None:
            self._log.warning("control_msgs is not installed, so the gripper takes no commands. `make dev` builds it.")
        elif self._gripper:
            from realissim.ros import rig_gripper

            self._server = rig_gripper.GripperServer(node, self._gripper, node.get_parameter("parallel_gripper").value)

    def update(self, stamp_ns: int) -> None:
        """Sets the world's joint targets. Call it before every step."""
        world, controller, count = self._world, self._controller, len(arm.JOINTS)
        if world.time_ns % GRAPH_PERIOD_NS == 0:
            self._commands.follow()
        for arrival in self._commands.take():
            controller.send(arrival.message, stamp_ns)
        rejected = controller.rejected
        targets = controller.update(stamp_ns, world.joint_positions[:count], world.joint_velocities[:count])
        if controller.rejected > rejected:
            self._log.error(f"Rejected a trajectory, since {controller.rejection}.")
        world.set_joint_targets(np.append(targets, self._gripper.update()) if self._gripper else targets)
        if world.time_ns % SERVICE_PERIOD_NS == 0:
            self._place()
            self._report()
            self._serve()

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
        self._log.info(f"Accepted {self._controller.accepted} trajectories and rejected {self._controller.rejected}.")

    def _place(self) -> None:
        for arrival in self._places.take():
            for name, X_WO in rigid_rows(arrival.message, arrival.message.joint_names)[0].items():
                try:
                    place_by_hand(self._world, name, X_WO[0])
                except UserError as error:
                    self._log.error(f"Nothing is placed, since {error}.")

    def _report(self) -> None:
        if self._server is not None:
            self._server.report()
        controller = self._controller
        if self._reported != (controller.accepted, controller.rejected):
            self._reported = controller.accepted, controller.rejected
            values = {"accepted": controller.accepted, "rejected": controller.rejected}
            values |= zip(("peak_velocity", "peak_acceleration", "peak_jerk"), controller.peaks.round(3), strict=True)
            entries = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
            level = DiagnosticStatus.WARN if controller.rejected else DiagnosticStatus.OK
            self._status.publish(
                DiagnosticStatus(level=level, name="controller", message=controller.rejection, values=entries)
            )

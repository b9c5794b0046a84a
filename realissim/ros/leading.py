"""Mode lead: all that is ever sent to a real robot leaves through here."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from realissim.control.follower import JITTER
from realissim.control.limits import arm_joints
from realissim.control.reasons import ENDED, REQUESTED, Reason
from realissim.control.splines import Spline
from realissim.errors import UserError
from realissim.recording.inputs import Inputs
from realissim.recording.messages import SECOND
from realissim.ros.clock import RosTime, Tick
from realissim.ros.gripper import GripperClient
from realissim.ros.modes import Mode
from realissim.ros.outputs import NO_EVENTS
from realissim.scene.description import Scene
from realissim.scene.observation import Observation
from realissim.twin.driving import Lead
from realissim.twin.snapshot import Snapshot
from realissim.twin.twin import Twin

_LEAST_GAP_NS = 15_000_000  # between trajectories, however fast the twin ticks
_TRIES = 3
_FOLLOW_PERIOD = 0.5  # s
_ACK_WAIT = 0.5  # s for the last messages to get out, when the twin ends


class LeadMode(Mode):
    def __init__(
        self, node: Node, scene: Scene, clock: RosTime, twin: Twin, inputs: Inputs, most_error: Callable[[], float]
    ) -> None:
        self._lead, self._most_error = Lead(scene), most_error
        self.driving, self.arming = self._lead, self._lead.arming
        super().__init__(node, scene, clock, twin, inputs, self.arming.reason)
        self._publishers: dict[str, Any] = {}
        led = [robot for robot in scene.robots if robot.name in self.arming.followers]
        for robot in led:
            try:
                # Only the newest is worth sending again.
                self._publishers[robot.name] = node.create_publisher(
                    JointTrajectory, str(robot.command_topic), 1, event_callbacks=NO_EVENTS
                )
            except Exception:  # the class differs between releases
                raise UserError(
                    f"robots.{robot.name}.command_topic: '{robot.command_topic}' is no valid topic."
                ) from None
        self._grippers = {robot.name: GripperClient(node, robot) for robot in led if robot.gripper}
        for gripper in self._grippers.values():
            if gripper.handicap:
                self._log.warning(gripper.handicap)
        if not scene.cameras:
            self._log.warning("The scene has no cameras, so nothing checks where its objects are.")
        # A robot that is only mirrored is an obstacle, so it must be heard too.
        self._watched = {robot.name: joints for robot in scene.robots if (joints := arm_joints(robot))}
        self._planned_ns, self._followed = 0, 0.0

    def tick(self, tick: Tick, observation: Observation) -> tuple[Observation, Snapshot]:
        tracked, lead = self._twin.step(observation), self._lead
        self.arming.max_following_error = self._most_error()
        joints_ns = {name: self._inputs.robots[name].heard_ns(joints) for name, joints in self._watched.items()}
        if reason := self.arming.observe(lead.evidence(observation, tracked, joints_ns), observation.restarted):
            self.disarm(reason)
        self._deliver(lead, tick)
        lead.move(observation)
        for name, gripper in self._grippers.items():
            if self.arming.is_armed and (reason := gripper.send(lead.robots[name].arbiter.grip, tick.time_ns)):
                self.disarm(reason)
        if not 0 <= (now_ns := self._now()) - self._planned_ns < _LEAST_GAP_NS:
            self._planned_ns = now_ns
            self._send(self.arming.plans(now_ns))
        return observation, lead.show(self._twin, observation, tracked)

    def follow(self) -> None:
        super().follow()
        if time.monotonic() - self._followed > _FOLLOW_PERIOD:
            self._followed = time.monotonic()
            for gripper in self._grippers.values():
                gripper.follow()

    def reset(self) -> str:
        if self.arming.is_armed:
            return "The twin cannot be reset while it is armed. Disarm it with `set_armed` first."
        self._lead.reset()
        self.arming.forget()
        return super().reset()

    def arm(self) -> Reason | None:
        if self.arming.is_armed:
            return None
        if (refusal := self.arming.arm(self._now())) is None:
            self._commands.discard()
            for name, publisher in self._publishers.items():
                if not publisher.get_subscription_count():
                    self._log.warning(f"Nobody subscribes to {publisher.topic_name} yet, so {name} will not follow.")
            for gripper in self._grippers.values():
                gripper.forget()
                gripper.follow()
        elif refusal == self.arming.reason:  # a client may well ask until it works
            return refusal
        self.arming.reason = refusal
        self._announce(refusal)
        return refusal

    def disarm(self, reason: Reason = REQUESTED) -> None:
        was_armed = self.arming.is_armed
        if was_armed or reason is REQUESTED:
            # A fault stays on show until the next arming.
            self._send(self.arming.disarm(self._now(), reason if was_armed else self.arming.reason or reason))
            self._commands.discard()
        if was_armed:
            self._announce(reason)

    def interrupt(self, reason: Reason) -> None:
        self.disarm(reason)
        self.arming.forget()

    def close(self) -> None:
        if self.arming.is_armed:
            self.disarm(ENDED)
            for publisher in (*self._publishers.values(), self._armed):
                with suppress(NotImplementedError):  # by some middlewares
                    publisher.wait_for_all_acked(Duration(seconds=_ACK_WAIT))
        for gripper in self._grippers.values():
            gripper.close()

    def _send(self, plans: Mapping[str, Spline]) -> None:
        """The controller starts a message when it arrives. So one that was held up here is timed anew, or dropped."""
        for name, plan in plans.items():
            follower = self.arming.followers[name]
            message = _message(follower.limits.names, plan)
            for _ in range(_TRIES):
                if (spline := follower.splice(plan, now_ns := self._now())) is None:
                    break
                for point, time_ns in zip(message.points, spline.times_ns[1:].tolist(), strict=True):
                    point.time_from_start.sec, point.time_from_start.nanosec = divmod(time_ns - now_ns, SECOND)
                if 0 <= self._now() - now_ns <= JITTER * SECOND:
                    self._publishers[name].publish(message)
                    self.arming.record(name, spline)
                    break


def _message(names: Sequence[str], plan: Spline) -> JointTrajectory:
    """Its stamp is zero, for "now": with a time in it, a clock that is off would make the robot jump."""
    points = [JointTrajectoryPoint(positions=p, velocities=v, accelerations=a) for p, v, a in plan.states[1:].tolist()]
    return JointTrajectory(joint_names=list(names), points=points)

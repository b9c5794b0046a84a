"""What a tick does in each mode. All have the same topics and services, so a policy cannot tell them apart."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_srvs.srv import SetBool

from realissim.control.reasons import REQUESTED, Reason
from realissim.errors import UserError
from realissim.recording.inputs import Inputs
from realissim.ros.clock import RosTime, Tick
from realissim.ros.commands import CommandInputs
from realissim.ros.outputs import latched_publisher
from realissim.scene.description import Scene
from realissim.scene.observation import Observation
from realissim.twin.snapshot import Snapshot
from realissim.twin.twin import Twin

if TYPE_CHECKING:
    from realissim.twin.driving import Driving

MODES = ("mirror", "lead", "offline")


def check_mode(mode: str) -> None:
    if mode not in MODES:
        raise UserError(f"There is no mode '{mode}'. Use mirror, lead or offline.")


def offline_scene(scene: Scene) -> Scene:
    for body in (*scene.bodies, *scene.deformables):
        if body.pose is None:
            raise UserError(
                f"{scene.path}: objects.{body.name} has no `pose`, and offline no camera can locate it. Give it one."
            )
    return replace(scene, cameras=())


class Mode:
    """The command topics, `armed` and `set_armed`, for a twin that leads no robot. It runs on the loop's thread."""

    driving: Driving | None = None  # the simulated robots, where they take commands

    def __init__(
        self, node: Node, scene: Scene, clock: RosTime, twin: Twin, inputs: Inputs, reason: Reason | None
    ) -> None:
        self._clock, self._twin, self._inputs, self._reason = clock, twin, inputs, reason
        self._log: Any = node.get_logger()
        self._commands = CommandInputs(node, scene)
        self._armed = latched_publisher(node, DiagnosticStatus, "armed")
        self._armed.publish(_status(reason))
        node.create_service(SetBool, "set_armed", self._set_armed)

    def tick(self, tick: Tick, observation: Observation) -> tuple[Observation, Snapshot]:
        """What the twin was given, and what it shows."""
        raise NotImplementedError

    def follow(self) -> None:
        """Keeps up with the ROS graph. Call it often."""
        self._commands.follow()

    def reset(self) -> str:
        """Returns why not, if it is refused."""
        self._commands.discard()
        self._twin.reset()
        return ""

    def arm(self) -> Reason | None:
        """Returns why not, if it is refused."""
        return self._reason

    def disarm(self, reason: Reason = REQUESTED) -> None:
        pass

    def interrupt(self, reason: Reason) -> None:
        """No more ticks are coming for now."""

    def close(self) -> None:
        pass

    def _now(self) -> int:
        return self._clock.now() or 0

    def _deliver(self, driving: Driving, tick: Tick) -> None:
        if tick.jumped:
            self._commands.discard()
            driving.flush()
        self._commands.deliver(
            driving.submit, tick.time_ns if self._clock.is_simulated else self._now(), self._clock.is_simulated
        )

    def _announce(self, reason: Reason | None) -> None:
        self._armed.publish(status := _status(reason))
        if reason is not None and reason.is_fault:
            self._log.error(f"The twin is {status.message}")
        else:
            self._log.info(f"The twin is {status.message}")

    def _set_armed(self, request: Any, response: Any) -> Any:
        refusal = self.arm() if request.data else None
        if not request.data:
            self.disarm()
        response.success = refusal is None
        response.message = f"Not armed: {refusal.text}" if refusal else "Armed." if request.data else "Disarmed."
        return response


class MirrorMode(Mode):
    def __init__(self, node: Node, scene: Scene, clock: RosTime, twin: Twin, inputs: Inputs) -> None:
        reason = Reason("mirror", "in mode mirror the twin follows the robot. Start it with --mode lead.", False)
        super().__init__(node, scene, clock, twin, inputs, reason)
        self._has_told = False

    def tick(self, tick: Tick, observation: Observation) -> tuple[Observation, Snapshot]:
        if self._commands.discard() and not self._has_told:
            self._has_told = True
            self._log.warning("Commands are ignored in mode mirror. Start the twin with --mode lead or --mode offline.")
        return observation, self._twin.step(observation)


class OfflineMode(Mode):
    def __init__(self, node: Node, scene: Scene, clock: RosTime, twin: Twin, inputs: Inputs) -> None:
        from realissim.twin.driving import Offline  # only a twin that takes commands waits for their kernels

        self.driving = self._offline = Offline(scene)
        reason = Reason("offline", "in mode offline there is no real robot. Commands need no arming.", False)
        super().__init__(node, scene, clock, twin, inputs, reason)

    def tick(self, tick: Tick, observation: Observation) -> tuple[Observation, Snapshot]:
        self._deliver(self._offline, tick)
        return self._offline.step(self._twin, tick.time_ns, observation.restarted)

    def arm(self) -> Reason | None:
        """It succeeds, so that a client written for mode lead runs unchanged; `armed` says that no robot follows."""
        self.disarm()
        return None

    def disarm(self, reason: Reason = REQUESTED) -> None:
        """A client that stops the robot this way in mode lead stops it here too."""
        self._commands.discard()
        self._offline.flush()

    def reset(self) -> str:
        self._offline.reset()
        return super().reset()


def _status(reason: Reason | None) -> DiagnosticStatus:
    level = (
        DiagnosticStatus.OK if reason is None else DiagnosticStatus.ERROR if reason.is_fault else DiagnosticStatus.WARN
    )
    values = {"armed": str(reason is None).lower(), "reason": reason.code if reason else ""}
    return DiagnosticStatus(
        level=level,
        name="armed",
        message=f"disarmed: {reason.text}" if reason else "armed",
        values=[KeyValue(key=key, value=value) for key, value in values.items()],
    )

"""The twin's services that trials use. Each call goes on ticking until it is answered."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool, Trigger

from realissim.errors import UserError
from realissim.ros.policy_link import Link

_TYPES = {"set_armed": SetBool, "relocate": Trigger}
_RECORDER = {"record": SetBool, "recorder/set_parameters": SetParameters}
_RECORDER |= {f"recorder/{verdict}": Trigger for verdict in ("success", "failure", "discard")}
_ARMING_TRIES, _ARMING_PAUSE = 6, 0.15  # s


class Services:
    def __init__(self, link: Link, records: bool) -> None:
        self._link, self.has_armed, self.is_recording = link, False, False
        types = _TYPES | (_RECORDER if records else {})
        self._clients = {name: link.node.create_client(type, name) for name, type in types.items()}

    def arm(self) -> str:
        """Returns why not. It tries for under a second, so the robot moves at the operator's word or not at all."""
        feed, self.has_armed = self._link.feed, True
        for _ in range(_ARMING_TRIES):
            if (answer := self._call("set_armed", SetBool.Request(data=True))).success:
                is_told = any(feed.disarmed is None for _ in self._link.during(1.0))
                return "" if is_told else "It was disarmed again at once."
            self._link.wait(_ARMING_PAUSE)
        return str(answer.message)

    def disarm(self) -> None:
        self._link.commander.stop()
        self._call("set_armed", SetBool.Request(data=False))
        self.has_armed = False

    def relocate(self) -> None:
        self._call("relocate", Trigger.Request())

    def start_recording(self, folder: Path, text: str, metadata: Mapping[str, Any]) -> None:
        values = {"folder": str(folder.absolute()), "text": text, "metadata": json.dumps(metadata)}
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        results = self._call("recorder/set_parameters", SetParameters.Request(parameters=parameters)).results
        for result in (result for result in results if not result.successful):
            raise UserError(f"The trial cannot be recorded: {result.reason}")
        if not (answer := self._call("record", SetBool.Request(data=True))).success:
            self._call("record", SetBool.Request(data=False))  # an episode that a killed run left running is kept
            answer = self._call("record", SetBool.Request(data=True))
        if not answer.success:
            raise UserError(f"The trial cannot be recorded: {answer.message}")
        self.is_recording = True

    def stop_recording(self) -> Path | None:
        """None if it failed, which is no reason to lose the trial."""
        answer, self.is_recording = self._call("record", SetBool.Request(data=False)), False
        if not answer.success:
            self._link.log.warning(f"The trial's episode is not kept: {answer.message}")
        return Path(answer.message) if answer.success else None

    def label(self, verdict: str) -> None:
        """The last episode, with success, failure or discard."""
        if not (answer := self._call(f"recorder/{verdict}", Trigger.Request())).success:
            self._link.log.warning(f"The trial's episode is not labelled: {answer.message}")

    def close(self) -> None:
        """Leaves the robot disarmed and no episode running, without a tick: the twin may be gone."""
        self._link.commander.stop()
        if self.has_armed:
            self._link.call_last(self._clients["set_armed"], SetBool.Request(data=False))
        if self.is_recording:
            self._link.call_last(self._clients["recorder/discard"], Trigger.Request())

    def _call(self, name: str, request: Any) -> Any:
        if (answer := self._link.call(self._clients[name], request)) is None:
            raise UserError(f"The twin does not answer on {self._link.node.resolve_service_name(name)}. See its log.")
        return answer

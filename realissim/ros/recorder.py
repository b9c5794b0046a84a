"""The node `recorder`: its parameters, the services that start, end and judge an episode, and its diagnostics."""

from __future__ import annotations

from collections.abc import Callable
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.task import Future
from std_srvs.srv import SetBool, Trigger

from realissim.errors import UserError
from realissim.ros import parameters, status
from realissim.ros.context import RosContext
from realissim.scene.description import Scene
from realissim.twin.record_settings import RecorderSettings
from realissim.twin.recorder import VERDICTS, Progress, Recorder


class RecorderNode:
    """It runs on the loop's thread. An answer that has to wait for the disk is sent later, so the ticks go on."""

    def __init__(self, context: RosContext) -> None:
        self.node = context.node("recorder", has_clock=False)
        self._settings, self._log = RecorderSettings(), self.node.get_logger()
        self._recorder: Recorder | None = None
        self._awaited: list[tuple[futures.Future[Path], Any]] = []
        self._logged = ""
        parameters.declare(self.node, self._settings, self._apply)

    def attach(self, scene: Scene, mode: str) -> Recorder:
        self._recorder = recorder = Recorder(scene, mode, self._settings)

        async def record(request: Any, response: Any) -> Any:
            return await self._answer(recorder.start if request.data else recorder.stop, response)

        def judge(verdict: str) -> Any:
            async def handle(_: Any, response: Any) -> Any:
                return await self._answer(partial(recorder.stop, verdict), response)

            return handle

        self.node.create_service(SetBool, "record", record)
        for verdict in VERDICTS:
            self.node.create_service(Trigger, f"~/{verdict}", judge(verdict))
        return recorder

    def follow(self) -> None:
        """Call it often."""
        for pair in [pair for pair in self._awaited if pair[0].done()]:
            self._awaited.remove(pair)
            pair[1].set_result(None)
        progress = self._progress()
        if progress.state in ("idle", "saving") or (progress.state == "recording" and progress.path is None):
            return
        if (text := _sentence(progress)) != self._logged:
            self._logged = text
            if progress.problem:
                self._log.error(text)
            elif progress.state == "saved" and (progress.ending != "stopped" or _losses(progress)):
                self._log.warning(text)
            else:
                self._log.info(text)

    def close(self) -> None:
        if self._recorder is not None:
            self._recorder.close()
            self.follow()

    def entry(self) -> DiagnosticStatus:
        """For /diagnostics."""
        progress = self._progress()
        values: dict[str, float | int | str | None] = {"state": progress.state}
        if progress.state != "idle":
            values |= {"episode": str(progress.path or "") or None, "ending": progress.ending or None}
            values |= {key: getattr(progress, key) for key in ("seconds", "dropped_ticks", "dropped_frames")}
        losses = _losses(progress) if progress.state == "recording" else ""
        level = status.ERROR if progress.problem else status.WARN if losses else status.OK
        message = f"{progress.state}: {cause}" if (cause := progress.problem or losses) else progress.state
        return status.entry("recorder", "recorder", level, message, values)

    def _progress(self) -> Progress:
        return Progress() if self._recorder is None else self._recorder.progress()

    def _apply(self, settings: RecorderSettings) -> None:
        self._settings = settings
        if self._recorder is not None:
            self._recorder.settings = settings

    async def _answer(self, action: Callable[[], futures.Future[Path]], response: Any) -> Any:
        try:
            if not (written := action()).done():
                ready: Any = Future()
                self._awaited.append((written, ready))
                await ready
            response.success, response.message = True, str(written.result())
        except UserError as error:
            response.success, response.message = False, str(error)
        return response


def _losses(progress: Progress) -> str:
    counts = {"ticks": progress.dropped_ticks, "frames": progress.dropped_frames}
    dropped = " and ".join(f"{count} {what}" for what, count in counts.items() if count)
    return dropped and f"{dropped} were dropped, because the disk or the encoder is too slow."


def _sentence(progress: Progress) -> str:
    if progress.problem:
        return f"Recording has failed: {progress.problem}"
    if progress.state == "recording":
        return f"Recording {progress.path}"
    verdict = "discarded" if progress.verdict == "discard" else f"outcome {progress.verdict}"
    return (
        f"Recorded {progress.path}: {progress.seconds:.1f} s, {progress.ending}, {verdict}. {_losses(progress)}".strip()
    )

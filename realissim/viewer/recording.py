"""The panel's controls for recording episodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from realissim.errors import UserError
from realissim.twin.recorder import Progress, Recorder
from realissim.viewer.status import notice
from realissim.viewer.style import BAD, DOUBTFUL, GOOD, WAITING
from realissim.viewer.tick import Tick

if TYPE_CHECKING:
    from realissim.viewer.server import Server

_COLORS: dict[str, Any] = {"success": "teal", "failure": "orange", "discard": "gray"}
_VERDICTS = {"success": "success", "failure": "failure", "discard": "discarded", "unknown": "no outcome"}


def record_controls(server: Server, recorder: Recorder) -> RecordControls | None:
    if server.is_private:
        return RecordControls(server, recorder)
    # There is no password, and a recording can fill the disk.
    server.gui.add_html(notice("Episodes can be recorded here only while the viewer is on loopback.", WAITING))
    return None


class RecordControls:
    """They show and steer the same recorder as the services do."""

    def __init__(self, server: Server, recorder: Recorder) -> None:
        self._recorder, self._settings, gui = recorder, recorder.settings, server.gui
        self._refusal: tuple[str, tuple[object, ...]] | None = None  # shown until the recorder does something else
        with gui.add_folder("Episode"):
            self._text: Any = gui.add_text("Task", self._settings.text)
            self._frames: Any = gui.add_checkbox("Keep frames", self._settings.keep_frames)
            self._frames.visible = bool(recorder.scene.cameras)
            # Two buttons, so that a double click or a second browser cannot undo the first.
            self._record = gui.add_button("Record", color="red")
            self._stop = gui.add_button("Stop", visible=False)
            self._verdicts = {
                verdict: gui.add_button(verdict.capitalize(), color=color, disabled=True)
                for verdict, color in _COLORS.items()
            }
            self._state = gui.add_html("")
        self._record.on_click(self._handler(self._start))
        self._stop.on_click(self._handler(recorder.stop))
        for verdict, button in self._verdicts.items():
            button.on_click(self._handler(recorder.stop, verdict))

    def update(self, tick: Tick | None) -> Tick | None:
        progress, settings, before = self._recorder.progress(), self._recorder.settings, self._settings
        if settings.text != before.text:
            self._text.value = settings.text
        if settings.keep_frames != before.keep_frames:
            self._frames.value = settings.keep_frames
        self._settings, is_recording = settings, progress.state == "recording"
        self._record.visible, self._stop.visible = not is_recording, is_recording
        self._text.disabled = self._frames.disabled = is_recording
        for button in self._verdicts.values():
            button.disabled = progress.path is None
        text, when = self._refusal or ("", ())
        self._state.content = (notice(text, BAD) if when == _moment(progress) else "") + _described(progress)
        return tick

    def _start(self) -> None:
        own = {"text": self._text.value, "keep_frames": self._frames.value}
        self._recorder.start(self._recorder.settings.model_copy(update=own))

    def _handler(self, action: Callable[..., object], *arguments: str) -> Callable[[object], None]:
        def handle(_: object) -> None:
            try:
                action(*arguments)
            except UserError as error:
                self._refusal = str(error), _moment(self._recorder.progress())

        return handle


def _moment(progress: Progress) -> tuple[object, ...]:
    return progress.state, progress.path


def _described(progress: Progress) -> str:
    if progress.state == "idle":
        return ""
    if progress.problem:
        return notice(f"Recording has failed: {progress.problem}", BAD)
    if progress.state == "recording":
        state = notice(f"● Recording, {progress.seconds:.0f} s", BAD)
    elif progress.state == "saving":
        state = notice("Saving.", WAITING)
    else:
        state = notice(f"Saved {progress.seconds:.1f} s: {_VERDICTS[progress.verdict]}", GOOD)
        state += notice(f"Ended early: {progress.ending}", DOUBTFUL) if progress.ending != "stopped" else ""
    if progress.dropped_ticks or progress.dropped_frames:
        state += notice(f"Dropped: {progress.dropped_ticks} ticks, {progress.dropped_frames} frames", DOUBTFUL)
    return state + (notice(f"{progress.path.parent.name}/{progress.path.name}", WAITING) if progress.path else "")

"""The panel's status table, as HTML."""

from __future__ import annotations

import html
import math
import time

from realissim.scene.description import Scene
from realissim.scene.state import Status
from realissim.viewer.style import BAD, DOUBTFUL, GOOD, STATUS_COLORS, WAITING, Color
from realissim.viewer.tick import Tick

SILENT = 1.0  # s without a frame from a camera
STALLED = 2.0  # s without a tick

_CELL = "padding:1px 8px 1px 0;vertical-align:top"


def notice(text: str, color: Color) -> str:
    return f'<div style="padding:4px 12px;font-size:13px;font-weight:600;color:rgb{color}">{html.escape(text)}</div>'


def status_table(scene: Scene, tick: Tick | None) -> str:
    if tick is None:
        return notice("Waiting for the first tick.", WAITING)
    snapshot = tick.snapshot
    rows = [
        _row(name, item.status.value, STATUS_COLORS[item.status], item.residual * (item.status is Status.TRACKED))
        for name, item in (*snapshot.objects.items(), *snapshot.deformables.items())
    ]
    rows += [_row(camera.name, *_camera_status(camera.name, tick)) for camera in scene.cameras]
    rows += [_row(robot.name, "no joints yet", WAITING) for robot in scene.robots if robot.name not in snapshot.robots]
    table = f'<table style="width:calc(100% - 16px);margin:2px 4px 8px 12px;font-size:13px">{"".join(rows)}</table>'
    if tick.armed is not None:
        table = _arming(*tick.armed) + table
    if (age := time.monotonic() - tick.arrived) > STALLED:
        return notice(f"No tick for {age:.0f} s. This is the last.", BAD) + f'<div style="opacity:0.4">{table}</div>'
    return table


def _arming(is_armed: bool, words: str) -> str:
    return notice("ARMED: the real robot follows.", BAD) if is_armed else notice(words[:1].upper() + words[1:], WAITING)


def _camera_status(name: str, tick: Tick) -> tuple[str, Color, float]:
    if name not in tick.shots:
        return "no picture yet", WAITING, 0
    if (age := (tick.snapshot.time_ns - tick.shots[name].snapshot.time_ns) / 1e9) > SILENT:
        return f"no picture for {age:.0f} s", BAD, 0
    if (camera := tick.snapshot.cameras.get(name)) is None:
        return "not used yet", WAITING, 0
    if camera.bumped:
        return f"bumped by {math.degrees(camera.misalignment):.1f}°", BAD, camera.residual
    return ("confirms nothing", DOUBTFUL, 0) if camera.useless else ("ok", GOOD, camera.residual)


def _row(name: str, state: str, color: Color, residual: float = 0) -> str:
    return (
        f'<tr><td style="{_CELL};overflow-wrap:anywhere">{html.escape(name)}</td>'
        f'<td style="{_CELL};color:rgb{color}">● {state}</td>'
        f'<td style="{_CELL};text-align:right;opacity:0.6">{f"{residual:.1f} px" if residual else ""}</td></tr>'
    )

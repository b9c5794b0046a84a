"""The entries of `status` and /diagnostics."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from std_msgs.msg import Header

from realissim.recording import health
from realissim.recording.health import Health
from realissim.ros.messages import time_message
from realissim.ros.outputs import is_finite
from realissim.scene.state import Status
from realissim.twin.snapshot import CameraSnapshot, ObjectSnapshot, Snapshot

OK, WARN, ERROR, STALE = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR, DiagnosticStatus.STALE
_OBJECT_LEVELS = {Status.TRACKED: OK, Status.PREDICTED: WARN, Status.LOCATING: WARN, Status.LOST: ERROR}
INACTIVE = "inactive"  # a camera, by its lifecycle
_SOURCE_LEVELS = {health.OK: OK, health.WAITING: WARN, INACTIVE: WARN, health.STALE: STALE}
_MAX_MISSED = 0.03  # the share of ticks

Values = Mapping[str, float | int | str | None]


def array(time_ns: int, entries: Iterable[DiagnosticStatus]) -> DiagnosticArray:
    return DiagnosticArray(header=Header(stamp=time_message(time_ns)), status=list(entries))


def status_entries(snapshot: Snapshot, sources: Sequence[Health]) -> list[DiagnosticStatus]:
    """Objects, cameras, robots. Each is named as in the scene; a name already taken gets its kind as a prefix."""
    entries = {name: _object_entry(name, item) for name, item in (snapshot.objects | snapshot.deformables).items()}
    for source in sources:
        name = f"{source.kind}/{source.name}" if source.name in entries else source.name
        entries[name] = _source_entry(
            name, source, snapshot.cameras.get(source.name if source.kind == "camera" else "")
        )
    return list(entries.values())


def loop_entry(rate: float, durations: Sequence[float], missed: int, totals: Values, idle: str) -> DiagnosticStatus:
    """On the ticks since the last report, which took `durations` s. `idle` says why there were none."""
    values = {"rate_hz": rate, "recent_ticks": len(durations), "recent_missed": missed, **totals}
    if not durations:
        return entry("loop", "loop", WARN, idle, values)
    values |= {"tick_mean_ms": 1000 * sum(durations) / len(durations), "tick_max_ms": 1000 * max(durations)}
    if missed > max(1, _MAX_MISSED * (missed + len(durations))):
        message = f"late: {missed} of the last {missed + len(durations)} ticks were missed. Lower `rate` or the load."
        return entry("loop", "loop", WARN, message, values)
    return entry("loop", "loop", OK, health.OK, values)


def virtual_entry(name: str, durations: Sequence[float], skipped: int) -> DiagnosticStatus:
    """On a virtual camera's pictures since the last report, which took `durations` s."""
    values: dict[str, float] = {"recent_pictures": len(durations), "recent_skipped": skipped}
    if durations:
        values["picture_mean_ms"] = 1000 * sum(durations) / len(durations)
    if skipped > max(1, _MAX_MISSED * (skipped + len(durations))):
        message = f"late: {skipped} of its last pictures were skipped. Lower its `size`, its `rate` or the load."
        return entry(f"cameras/{name}", "virtual camera", WARN, message, values)
    return entry(f"cameras/{name}", "virtual camera", OK, health.OK, values)


def _object_entry(name: str, item: ObjectSnapshot) -> DiagnosticStatus:
    if not is_finite(item):
        return entry(name, "object", ERROR, Status.LOST.value, {"cause": "Its state is not finite. Call `reset`."})
    variances = np.diagonal(item.covariance).clip(0)
    values = {
        "residual_px": item.residual,
        "visible": item.visible,
        "position_sigma_m": math.sqrt(variances[:3].sum()),
        "rotation_sigma_rad": math.sqrt(variances[3:].sum()),
    }
    return entry(name, "object", _OBJECT_LEVELS[item.status], item.status.value, values)


def _source_entry(name: str, source: Health, camera: CameraSnapshot | None) -> DiagnosticStatus:
    state, cause, level = source.state, source.message, _SOURCE_LEVELS.get(source.state, ERROR)
    if state == health.OK and camera is not None and camera.bumped:
        state, cause, level = "bumped", "It has moved, and counts for less. Calibrate its pose again.", WARN
    elif state == health.OK and camera is not None and camera.useless:
        state, cause, level = "useless", "It confirms no object, while others do. Check its pose with `doctor`.", WARN
    elif state == health.OK and source.warnings:
        level = WARN
    values: dict[str, float | int | str | None] = {"state": state, "warnings": " ".join(source.warnings) or None}
    for key in ("topic", "rate_hz", "age_s", "delay_s", "skew_s", "received", "used", "dropped", "corrupt", "lost"):
        values[key] = getattr(source, key)
    if camera is not None:
        values |= {"residual_px": camera.residual, "misalignment_rad": camera.misalignment}
        values |= {"brightness": camera.brightness, "bumped": str(camera.bumped).lower()}
    return entry(name, source.kind, level, state if state == health.OK else f"{state}: {cause}", values)


def entry(name: str, kind: str, level: bytes, message: str, values: Values) -> DiagnosticStatus:
    pairs = [
        KeyValue(key=key, value=f"{value:.4g}" if isinstance(value, float | np.floating) else str(value))
        for key, value in values.items()
        if value is not None and (isinstance(value, str) or math.isfinite(value))
    ]
    return DiagnosticStatus(level=level, name=name, message=message, hardware_id=kind, values=pairs)

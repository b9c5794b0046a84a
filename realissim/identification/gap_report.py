"""report.json of `realissim gap`, format 1. Times are s on the recording's clock; None was not measured."""

from __future__ import annotations

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from realissim.errors import UserError
from realissim.identification.cause import Cause
from realissim.reporting.page import JSON
from realissim.scene import files

FORMAT = 1
CONTENT = "realissim gap"
_MAX_BYTES = 1 << 30

Series = tuple[float | None, ...]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Errors(_Model):
    """Of some predictions: the mean distance of an object's points from where they were tracked."""

    count: int
    mean_mm: float | None
    max_mm: float | None


class Horizon(_Model):
    seconds: float
    contact: Errors  # a robot touched the object in that time
    free: Errors


class ObjectGap(_Model):
    tracked: float  # the share of ticks
    open_loop: tuple[Horizon, ...]  # with the scene as it is
    physics_only: tuple[Horizon, ...]  # with the cameras corrected, and without the times at which it was disturbed
    prediction_starts: tuple[float, ...]
    errors_1s_mm: Series  # of the prediction from each of those times
    visual_force_n: Series  # at `GapReport.times`


class CameraGap(_Model):
    mean_residual_px: float | None
    misalignment_deg: float | None  # the turn that tracking needed, at the end
    latency_error_ms: float | None  # the fitted latency less the scene's
    residual_px: Series  # at `GapReport.times`
    brightness: Series


class GapReport(_Model):
    content: str = CONTENT
    format: int = FORMAT
    scene: str
    recording: str
    causes: tuple[Cause, ...]
    notes: tuple[str, ...] = ()  # what could not be judged, and warnings about the recording
    objects: dict[str, ObjectGap]
    cameras: dict[str, CameraGap]
    times: tuple[float, ...]


def read_gap_report(path: Path | str) -> GapReport:
    """From a report.json, or the folder that `gap` wrote."""
    path = Path(path, JSON) if Path(path).is_dir() else Path(path)
    mend = "Give a file that `realissim gap` wrote."
    try:
        content = json.loads(files.read_text(path, _MAX_BYTES))
    except (ValueError, RecursionError):
        raise UserError(f"{path} is not JSON. {mend}") from None
    if not isinstance(content, dict) or content.get("content") != CONTENT:
        raise UserError(f"{path} is not a gap report. {mend}")
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise UserError(f"{path} has format {version}, and this version reads up to {FORMAT}. Update realissim.")
    try:
        return GapReport.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}. {mend}") from None

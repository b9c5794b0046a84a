"""calibration.json, format 1: what `calibrate` found, with 95% intervals. Units are SI."""

from __future__ import annotations

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from realissim.errors import UserError
from realissim.scene import files

FORMAT = 1
FILE_NAME = "calibration.json"
COVERAGE_SIGMAS = 1.96  # standard deviations to either end of a 95% interval
_MAX_BYTES = 4 << 20


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(_Model):
    """One number: fitted, with an interval, or left as it was, with advice."""

    value: float  # what holds from now on
    before: float  # what the input scene said
    interval: tuple[float, float] | None = None  # None: the recordings do not determine it
    advice: str = ""  # why not, and the motion that would reveal it

    @classmethod
    def fitted(cls, value: float, low: float, high: float, before: float) -> Estimate:
        return cls(value=float(value), before=float(before), interval=(float(low), float(high)))

    @classmethod
    def undetermined(cls, before: float, advice: str) -> Estimate:
        return cls(value=float(before), before=float(before), advice=advice)

    @property
    def determined(self) -> bool:
        return self.interval is not None

    @model_validator(mode="after")
    def _ordered(self) -> Estimate:
        if self.interval is not None and not self.interval[0] <= self.value <= self.interval[1]:
            raise ValueError("the interval must run from low to high, and hold the value")
        return self


Triple = tuple[Estimate, Estimate, Estimate]


class CameraCalibration(_Model):
    """Axes are those of the world, or of the camera's `parent_link`. Of a camera that moves by TF: its own."""

    position: Triple  # m
    rotation: Triple  # rad, the rotation vector that turns the input scene's orientation into the new one
    latency: Estimate  # s
    color_gain: Triple  # of red, green and blue, over the geometric mean of the cameras
    relative: bool = False  # no robot pinned it, so the pose's intervals hold only against the other cameras
    relative_latency: bool = False  # likewise


class RobotCalibration(_Model):
    following_delay: Estimate  # s by which the joints trail those of the simulated robot
    friction: Estimate | None = None  # of its links against objects


class Calibration(_Model):
    format: int = FORMAT
    recordings: tuple[str, ...] = ()
    cameras: dict[str, CameraCalibration] = Field(default_factory=dict)
    robots: dict[str, RobotCalibration] = Field(default_factory=dict)
    objects: dict[str, dict[str, Estimate | Triple]] = Field(default_factory=dict)  # by the keys of the scene file
    notes: tuple[str, ...] = ()

    def text(self) -> str:
        return self.model_dump_json(indent=1) + "\n"


def read_calibration(path: Path | str) -> Calibration:
    """From a calibration.json, or the folder that `calibrate` wrote."""
    path = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
    mend = "Give a file that `realissim calibrate` wrote."
    try:
        content = json.loads(files.read_text(path, _MAX_BYTES))
    except (ValueError, RecursionError):
        raise UserError(f"{path} is not JSON. {mend}") from None
    version = content.get("format") if isinstance(content, dict) and "cameras" in content else None
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{path} is not a calibration. {mend}")
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, and this version reads up to {FORMAT}. Update realissim.")
    try:
        return Calibration.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}. {mend}") from None

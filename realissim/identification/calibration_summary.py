"""A calibration in words."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from realissim.identification.calibration_file import Calibration, Estimate
from realissim.identification.camera_fit import CameraFit

_UNITS = {  # by key: the unit shown, and how many of it the SI unit has
    "position": ("mm", 1e3),
    "center_of_mass": ("mm", 1e3),
    "rotation": ("degrees", 180 / math.pi),
    "latency": ("ms", 1e3),
    "following_delay": ("ms", 1e3),
    "mass": ("kg", 1),
    "youngs_modulus": ("Pa", 1),
}
_WIDTH, _INDENT = 118, 21


@dataclass(frozen=True)
class _Row:
    key: str
    axes: Sequence[Estimate]
    reported: bool = False  # the scene has no key for it


def summary(calibration: Calibration, fits: Mapping[str, CameraFit]) -> str:
    lines = ["Values with their 95% intervals."]
    for name, camera in calibration.cameras.items():
        fit, adrift = fits[name], fits[name].mount.follows_tf
        lines.append(f"Camera {name}: {_headline(fit)}")
        rows = [_Row("position", camera.position, adrift), _Row("rotation", camera.rotation, adrift)]
        lines += _table([*rows, _Row("latency", [camera.latency]), _Row("color_gain", camera.color_gain, True)])
    for name, robot in calibration.robots.items():
        rows = [_Row("following_delay", [robot.following_delay], True)]
        lines += [f"Robot {name}", *_table(rows + ([_Row("friction", [robot.friction])] if robot.friction else []))]
    for name, values in calibration.objects.items():
        rows = [_Row(key, [each] if isinstance(each, Estimate) else each) for key, each in values.items()]
        lines += [f"Object {name}", *_table(rows)]
    return "\n".join(lines)


def _headline(fit: CameraFit) -> str:
    changes = [f"off by {1000 * fit.shift:.1f} mm and {math.degrees(fit.turn):.2f} degrees"] * fit.pose_changed
    changes += [f"{1000 * abs(fit.change[6]):.0f} ms {'late' if fit.change[6] > 0 else 'early'}"] * fit.latency_changed
    if not fit.residual_after:
        return "left as it was"
    if not changes:
        return f"left as it was; outlines are {fit.residual_after:.2f} px off"
    return f"{', '.join(changes)}; outlines were {fit.residual_before:.2f} px off, now {fit.residual_after:.2f}"


def _table(rows: Sequence[_Row]) -> Iterator[str]:
    told: set[str] = set()
    for row in rows:
        unit, scale = _UNITS.get(row.key, ("", 1))
        text = "not determined"
        if any(axis.determined for axis in row.axes):
            text = f"{', '.join(_value(axis, scale) for axis in row.axes)} {unit}".rstrip()
            if row.reported:
                text += "; only reported"
            elif all(axis.value == axis.before for axis in row.axes):
                text += "; as it was"
            elif row.key != "rotation":
                text += f"; was {', '.join(f'{scale * axis.before:.4g}' for axis in row.axes)}"
        elif not row.reported:
            text += ", and left as it was"
        advice = [each for each in dict.fromkeys(axis.advice for axis in row.axes) if each and each not in told]
        told.update(advice)
        label = f"  {row.key}".ljust(_INDENT)
        yield textwrap.fill(
            ". ".join([text, " ".join(advice)]) if advice else text,
            _WIDTH,
            initial_indent=label,
            subsequent_indent=" " * _INDENT,
        )


def _value(estimate: Estimate, scale: float) -> str:
    if estimate.interval is None:
        return "not determined"
    value, low, high = (scale * each for each in (estimate.value, *estimate.interval))
    # Two digits of the interval's width
    decimals = max(1 - math.floor(math.log10(high - low)), 0) if high > low else 3
    value, low, high = (round(each, decimals) + 0.0 for each in (value, low, high))
    return f"{value:.{decimals}f} ({low:.{decimals}f} to {high:.{decimals}f})"

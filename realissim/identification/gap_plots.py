"""The figures of a gap report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from realissim.identification.gap_report import GapReport
from realissim.reporting.figures import COLORS, embedded, figure

KIND_COLORS = {"physics": "#0072b2", "perception": "#009e73", "latency": "#cc79a7", "environment": "#d55e00"}
_MANY_TICKS = 3000  # from which a picture is smaller than a drawing
_LONGEST_NAME = 24


def _label(name: str) -> str:
    """With a space, since a legend leaves out what starts with an underscore."""
    return " " + (name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…")


def _lines(axes: Any, title: str, series: Mapping[str, tuple[Sequence[float], Sequence[Any]]], least: float) -> None:
    """The axis reaches at least to `least`, so that noise looks as small as it is."""
    for index, (name, (times, values)) in enumerate(series.items()):
        style = ("-", "--", ":")[index // len(COLORS) % 3]
        axes.plot(times, np.array(values, float), style, linewidth=1.1, label=_label(name))
    axes.set_title(title, loc="left", fontsize=9)
    axes.set_ylim(0, max(axes.get_ylim()[1], least))
    if series:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1.1), ncols=1 + len(series) // 7, handletextpad=0.2)


def _bridged(times: np.ndarray, values: Sequence[float | None]) -> tuple[Sequence[float], Sequence[float]]:
    """Without the ticks between a slow camera's frames. A longer pause stays a break in the line."""
    array = np.array(values, float)
    known = np.flatnonzero(np.isfinite(array))
    ticks = np.union1d(known, known[:-1][np.diff(times[known]) > 0.3] + 1)
    return times[ticks].tolist(), array[ticks].tolist()


def timeline(report: GapReport) -> str:
    origin, causes = report.times[0], report.causes
    times = np.array(report.times) - origin
    heights = [0.2 * len(causes) + 0.1] * bool(causes) + [1.2, 1.2, 1.2, 0.8]
    with figure(10, sum(heights) + 1.7) as drawn:
        *top, errors, forces, residuals, light = drawn.subplots(len(heights), sharex=True, height_ratios=heights)
        for axes in top:
            for row, cause in enumerate(causes):
                bars = [(start - origin, max(end - start, times[-1] / 300)) for start, end in cause.spans]
                axes.broken_barh(bars, (row - 0.35, 0.7), color=KIND_COLORS[cause.kind])
            axes.set_yticks(range(len(causes)), [f"{_label(cause.subject)}: {cause.fault}" for cause in causes])
            axes.set_ylim(len(causes) - 0.5, -0.5)
            axes.yaxis.tick_right()
            axes.tick_params(axis="y", length=0)
            axes.grid(False, axis="y")
            axes.set_title("Causes", loc="left", fontsize=9)
        objects, cameras = report.objects.items(), report.cameras.items()
        series: dict[str, Any] = {n: (np.array(o.prediction_starts) - origin, o.errors_1s_mm) for n, o in objects}
        _lines(errors, "Open-loop error after 1 s, by the time at which it starts (mm)", series, 20)
        _lines(forces, "Visual force (N)", {name: (times.tolist(), o.visual_force_n) for name, o in objects}, 0)
        _lines(residuals, "Residual (px)", {name: _bridged(times, c.residual_px) for name, c in cameras}, 1)
        series = {name: _bridged(times, camera.brightness) for name, camera in cameras}
        _lines(light, "Brightness, relative to the first frame", series, 1.3)
        light.set(xlabel="Seconds", xlim=(0, times[-1]))
        return embedded(drawn, raster=len(times) > _MANY_TICKS)

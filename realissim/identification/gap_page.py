"""report.html of `realissim gap`."""

from __future__ import annotations

from pathlib import Path

from realissim.identification import gap_plots
from realissim.identification.gap_report import GapReport
from realissim.identification.gap_stills import Still, Stills
from realissim.reporting.page import render


def gap_page(report: GapReport, stills: Stills) -> str:
    shows_physics = any(cause.kind == "physics" for cause in report.causes)
    return render(
        Path(__file__).with_name("templates") / "gap.html",
        report=report,
        origin=report.times[0],
        colors=gap_plots.KIND_COLORS,
        timeline=gap_plots.timeline(report),
        stills=[stills.of(cause) for cause in report.causes],
        worst=[] if shows_physics else _worst(report, stills),
        is_explained=any(item.open_loop != item.physics_only for item in report.objects.values()),
    )


def _worst(report: GapReport, stills: Stills) -> list[Still]:
    predictions = [
        (error, start, name)
        for name, item in report.objects.items()
        for start, error in zip(item.prediction_starts, item.errors_1s_mm, strict=True)
        if error is not None
    ]
    if not predictions:
        return []
    _, start, name = max(predictions)
    return stills.prediction(start, [name])

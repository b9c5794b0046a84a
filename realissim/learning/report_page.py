"""An evaluation's report.html, made from the contents of its report.json."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from realissim.learning.evaluation_real import shown
from realissim.learning.films import Film
from realissim.learning.report import CLAIM
from realissim.learning.report_evidence import PLACES
from realissim.reporting.figures import COLORS, GREY, embedded, figure
from realissim.reporting.page import data_uri, render

_LONGEST_LABEL = 32  # characters in a figure
_GRID_COLUMNS = 60


def report_page(report: Mapping[str, Any], films: Sequence[Film]) -> str:
    ranked = sorted(report["policies"], key=lambda policy: policy["rank"])
    starts = range(len(report["starts"]))
    return render(
        Path(__file__).with_name("templates") / "evaluation.html",
        report=report,
        ranked=ranked,
        options={name: shown(value) for name, value in report["task"]["options"].items()},
        ranges={name: shown(value) for name, value in (report["randomization"] or {}).items()},
        grids=[starts[first : first + _GRID_COLUMNS] for first in starts[::_GRID_COLUMNS]],
        over_time=_over_time(ranked[: len(COLORS)], report["task"]["time_limit"]),
        curves=len(COLORS),
        scatters=[_scatter(comparison) for comparison in report["real"]],
        films=[(film, data_uri(film.video, "video/mp4"), data_uri(film.poster, "image/jpeg")) for film in films],
        places=PLACES,
        claim=CLAIM,
    )


def _over_time(policies: Sequence[Mapping[str, Any]], time_limit: float) -> str | None:
    if not any(policy["successes"] for policy in policies):
        return None
    with figure(8, 2.8) as drawn:
        axes, lines = drawn.subplots(), []
        for policy in policies:
            times = sorted(result["seconds"] for result in policy["results"] if result["success"])
            shares = 100 * np.r_[0 : len(times) + 1, len(times)] / policy["trials"]
            lines += axes.step([0, *times, max([time_limit, *times])], shares, where="post")
        axes.set(xlabel="Time (s)", ylabel="Succeeded by then (%)", xlim=(0, time_limit), ylim=(-2, 102))
        drawn.legend(lines, [_short(policy["label"]) for policy in policies], loc="outside right upper")
        return embedded(drawn)


def _scatter(comparison: Mapping[str, Any]) -> str:
    with figure(7, 4.2) as drawn:
        axes, points, rows = drawn.subplots(), [], comparison["policies"]
        axes.plot([0, 100], [0, 100], "--", color=GREY, linewidth=1)
        for row, (marker, color) in zip(rows, itertools.cycle(itertools.product("osD^v", COLORS))):
            x, y = (100 * row[side]["rate"] for side in ("real", "twin"))
            axes.hlines(y, *np.multiply(100, row["real"]["interval"]), color=color, alpha=0.4, linewidth=1)
            axes.vlines(x, *np.multiply(100, row["twin"]["interval"]), color=color, alpha=0.4, linewidth=1)
            points += axes.plot(x, y, marker, color=color, markeredgecolor="white", markersize=8)
        axes.set(xlim=(-3, 103), ylim=(-3, 103), aspect="equal", ylabel="Success in the twin (%)")
        axes.set_xlabel(f"Success {PLACES[comparison['evidence']]} (%)")
        axes.legend(points, [_short(row["label"]) for row in rows], loc="upper left", bbox_to_anchor=(1.02, 1))
        return embedded(drawn)


def _short(label: str) -> str:
    """Matplotlib leaves out a label that starts with an underscore, and XML cannot hold every character."""
    label = "".join(letter if letter.isprintable() else "?" for letter in label)
    return f" {label}" if len(label) <= _LONGEST_LABEL else f" \u2026{label[1 - _LONGEST_LABEL :]}"

"""Matplotlib figures in the reports' style, without pyplot and so without a window or global state."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.figure import Figure

from realissim.reporting.page import data_uri

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#6b7280"

_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser sets the text, and has the letters of every script
    "svg.hashsalt": "realissim",  # the same figure gives the same bytes
    "text.parse_math": False,  # a name may hold dollar signs
}


@contextmanager
def figure(width: float = 7.0, height: float = 3.0) -> Iterator[Figure]:
    """In inches. Draw, and call `embedded`, inside the block."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def embedded(drawn: Figure, *, raster: bool = False) -> str:
    """For the `src` of an `img`, in which an SVG can run nothing. `raster` suits pictures and very many points."""
    file = io.BytesIO()
    if raster:
        drawn.savefig(file, format="png", dpi=150)
        return data_uri(file.getvalue(), "image/png")
    drawn.savefig(file, format="svg", metadata={"Date": None})
    return data_uri(file.getvalue(), "image/svg+xml")

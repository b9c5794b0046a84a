"""A cause of the gap, and the spans of time in which it acts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, computed_field

Kind = Literal["physics", "perception", "latency", "environment"]
Span = tuple[float, float]  # s on the twin's clock


class Cause(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    kind: Kind
    subject: str  # an object, a camera or a robot, named as in the scene
    fault: str  # one word that tells the causes of a kind apart
    summary: str
    spans: tuple[Span, ...]  # in order
    size: float
    unit: str  # of `size`
    evidence: tuple[str, ...]
    advice: str
    peak: float  # s: when it shows best

    @computed_field  # type: ignore[prop-decorator]
    @property
    def start(self) -> float:
        return self.spans[0][0]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def end(self) -> float:
        return self.spans[-1][1]


def runs(times: np.ndarray, active: np.ndarray, shortest: float = 0.0, bridged: float = 0.0) -> list[slice]:
    """The stretches in which `active` [T] holds, but for pauses of up to `bridged` s, and that last `shortest` s."""
    ticks = np.flatnonzero(active)
    breaks = np.flatnonzero((np.diff(ticks) > 1) & (np.diff(times[ticks]) > bridged)) + 1
    groups = np.split(ticks, breaks) if len(ticks) else []
    return [slice(int(g[0]), int(g[-1]) + 1) for g in groups if times[g[-1]] - times[g[0]] >= shortest]


def spans_of(times: np.ndarray, stretches: Iterable[slice]) -> tuple[Span, ...]:
    return tuple((float(times[each][0]), float(times[each][-1])) for each in stretches)


def within(times: np.ndarray, spans: Iterable[Span], margin: float = 0.0) -> np.ndarray:
    """[T] bool."""
    inside = np.zeros(len(times), bool)
    for start, end in spans:
        inside |= (times >= start - margin) & (times <= end + margin)
    return inside


def duration(spans: Sequence[Span]) -> float:
    return sum(end - start for start, end in spans)

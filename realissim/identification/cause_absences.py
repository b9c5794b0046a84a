"""What the twin went without for a while: a robot's joints, or an object that it did not find."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from realissim.identification.cause import Cause, duration, runs, spans_of, within
from realissim.identification.cause_sources import EDGE_OUTAGE, Healths
from realissim.identification.measure_shapes import Shapes
from realissim.identification.measures import Measures
from realissim.recording import health
from realissim.scene.description import Scene
from realissim.scene.state import Status

UNFOUND = 1.5  # s; the search at the start takes under one
_HEALTH_LEAD = 0.5  # s by which a recording's health may be ahead of its tick
_AROUND = 0.5  # s around a disturbance, in which an object may be lost through it


def robot_outages(scene: Scene, healths: Healths) -> list[Cause]:
    """While its joints are not heard, the twin's robot stands still or is absent, whatever the real one does."""
    causes, times = [], np.array([time for time, _ in healths])
    for robot in scene.robots if healths else ():
        own = [next(each for each in row if (each.kind, each.name) == ("robot", robot.name)) for _, row in healths]
        stretches = runs(times, np.array([each.state != health.OK for each in own]))
        spans = tuple(
            (max(times[s.start] - (own[s.start].age_s or 0), times[0]), min(times[s][-1] + _HEALTH_LEAD, times[-1]))
            for s in stretches
            if s.start > 0 or times[s][-1] - times[0] > EDGE_OUTAGE
        )
        spans = tuple(span for span in spans if span[1] < times[-1] or span[1] - span[0] > EDGE_OUTAGE)
        if spans:
            # The spans err on the long side; the age of the last message is exact.
            seconds = sum(own[s.stop - 1].age_s or 0 for s in stretches if s.start > 0) or duration(spans)
            causes.append(
                Cause(
                    kind="latency",
                    subject=robot.name,
                    fault="silent",
                    summary=f"The robot's joint states were missing for about {seconds:.1f} s.",
                    spans=spans,
                    size=seconds,
                    unit="s",
                    evidence=(f"Its status said: {own[stretches[-1].stop - 1].message}",),
                    advice="Check the robot's driver, its network and the scene's `joint_states_topic`.",
                    peak=sum(spans[0]) / 2,
                )
            )
    return causes


def unfound(shapes: Shapes, measures: Measures, known: Sequence[Cause]) -> list[Cause]:
    """The objects that are `locating` or `lost` for long, unless the environment is `known` to be why."""
    causes, times = [], measures.times
    for name, statuses in zip(shapes.names, measures.statuses.T, strict=True):
        explained = [
            span for each in known if (each.kind, each.subject) == ("environment", name) for span in each.spans
        ]
        missing = np.isin(statuses, [Status.LOCATING.value, Status.LOST.value])
        stretches = runs(times, missing & ~within(times, explained, _AROUND), UNFOUND)
        if spans := spans_of(times, stretches if (statuses == Status.TRACKED.value).any() else [slice(None)]):
            causes.append(
                Cause(
                    kind="perception",
                    subject=name,
                    fault="unfound",
                    summary=f"The cameras did not find the object for {duration(spans):.1f} s.",
                    spans=spans,
                    size=duration(spans),
                    unit="s",
                    evidence=(f"It was `tracked` in {np.mean(statuses == Status.TRACKED.value):.0%} of the ticks.",),
                    advice="Check its shape and colour, and that it is in view, with `realissim doctor`.",
                    peak=sum(spans[0]) / 2,
                )
            )
    return causes

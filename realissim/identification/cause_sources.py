"""Faults of cameras that tracking shows by itself: outages, bumps, changes of light and misalignment."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from realissim.identification.cause import Cause, Span, duration, runs, spans_of, within
from realissim.identification.measures import Measures
from realissim.recording import health
from realissim.recording.health import Health
from realissim.scene.description import Scene

OUTAGE = 0.5  # s without a frame, and at least three of the camera's periods: its status is then `stale`
EDGE_OUTAGE = 1.0  # s at either end, since the topics of a recording do not start and stop together
LIGHT = 1.3  # the factor of brightness that counts; exposure control and passing shadows stay well below it
MISALIGNED = np.radians(0.5)  # 6 mm at 0.7 m. Cameras that agree show under 0.1 degrees
_SHORTEST_LIGHT = 0.3  # s

Healths = Sequence[tuple[float, Sequence[Health]]]  # with the time of each, in seconds


def camera_causes(scene: Scene, measures: Measures, healths: Healths = ()) -> list[Cause]:
    causes = []
    for index, camera in enumerate(scene.cameras):
        own = [
            (time, each) for time, row in healths for each in row if (each.kind, each.name) == ("camera", camera.name)
        ]
        causes += _outages(camera.name, measures.times, measures.framed[:, index], own)
        causes += _bump(camera.name, measures, index) + _light(camera.name, measures, index)
    return causes


def _outages(name: str, times: np.ndarray, framed: np.ndarray, healths: list[tuple[float, Health]]) -> list[Cause]:
    heard = times[framed]
    edges = np.r_[times[0], heard, times[-1]]
    limits = np.full(len(edges) - 1, max(OUTAGE, 3 * np.median(np.diff(heard))) if len(heard) > 2 else OUTAGE)
    limits[[0, -1]] = max(limits[0], EDGE_OUTAGE)
    by_fault: dict[str, list[Span]] = {}
    said: dict[str, str] = {}
    for gap in np.flatnonzero(np.diff(edges) > limits):
        span = float(edges[gap]), float(edges[gap + 1])
        seen = [each for time, each in healths if span[0] <= time <= span[1] and each.state != health.OK]
        states = {each.state for each in seen}
        fault = next((state for state in (health.FROZEN, health.UNUSABLE) if state in states), "silent")
        by_fault.setdefault(fault, []).append(span)
        if told := [each.message for each in seen if fault in (each.state, "silent")]:
            said[fault] = told[-1]
    summaries = {
        "silent": ("sent no pictures", "Check its cable, its driver and the bandwidth of its USB port or network."),
        health.FROZEN: ("kept sending the same picture", "Restart its driver, and check its cable."),
        health.UNUSABLE: ("sent pictures that could not be used", "Run `realissim doctor` on the scene."),
    }
    return [
        Cause(
            kind="perception",
            subject=name,
            fault=fault,
            summary=f"The camera {summaries[fault][0]} for {duration(spans):.1f} s.",
            spans=tuple(spans),
            size=duration(spans),
            unit="s",
            evidence=(
                f"The longest time without a new frame was {max(end - start for start, end in spans):.1f} s.",
                *([f"Its status said: {said[fault]}"] if fault in said else []),
            ),
            advice=summaries[fault][1],
            peak=sum(max(spans, key=lambda span: span[1] - span[0])) / 2,
        )
        for fault, spans in by_fault.items()
    ]


def _bump(name: str, measures: Measures, camera: int) -> list[Cause]:
    if not measures.bumped[:, camera].any():
        return []
    (bumped, *_), times = runs(measures.times, measures.bumped[:, camera]), measures.times
    angles = np.degrees(measures.misalignments[:, camera])
    after, before = float(np.median(angles[bumped])), angles[: bumped.start]
    evidence = f"Tracking has to turn it by {after:.1f} degrees to make it agree"
    if np.isfinite(before).any():
        evidence += f", and by {np.nanmedian(before):.1f} until then"
    return [
        Cause(
            kind="perception",
            subject=name,
            fault="bumped",
            summary=f"The camera was bumped, and is {after:.1f} degrees off since.",
            spans=spans_of(times, [bumped]),
            size=after,
            unit="deg",
            evidence=(f"{evidence}.",),
            advice="Fasten its mount. Then make a new recording, and run `realissim calibrate` on that.",
            peak=min(times[bumped.start] + 0.2, times[-1]),
        )
    ]


def _light(name: str, measures: Measures, camera: int) -> list[Cause]:
    times, brightness = measures.times, np.nan_to_num(measures.brightness[:, camera], nan=1.0)
    change = np.abs(np.log(brightness))
    if not (spans := spans_of(times, runs(times, change > np.log(LIGHT), _SHORTEST_LIGHT, _SHORTEST_LIGHT))):
        return []
    changed = within(times, spans)
    peak = int((np.minimum(change, np.percentile(change[changed], 75)) * changed).argmax())
    percent, residuals = 100 * (brightness[peak] - 1), measures.residuals[:, camera]
    evidence = [f"Its background was {brightness[peak]:.2f} times as bright as in its first frame."]
    if np.isfinite(residuals[changed]).any() and np.isfinite(residuals[~changed]).any():
        now, else_ = np.nanmean(residuals[changed]), np.nanmean(residuals[~changed])
        evidence.append(f"Its residual was {now:.2f} px then, and {else_:.2f} px otherwise.")
    return [
        Cause(
            kind="perception",
            subject=name,
            fault="light",
            summary=f"The camera's picture became {abs(percent):.0f}% {'brighter' if percent > 0 else 'darker'}.",
            spans=spans,
            size=percent,
            unit="%",
            evidence=tuple(evidence),
            advice="Keep the light steady, and switch off the camera's automatic exposure.",
            peak=times[peak],
        )
    ]


def misaligned(scene: Scene, measures: Measures) -> list[Cause]:
    """The cameras that disagree with the others, as far as tracking tells without a fit."""
    causes, times = [], measures.times
    for index, camera in enumerate(scene.cameras):
        angles = measures.misalignments[measures.framed[:, index], index]
        angle = float(np.nanmedian(angles)) if np.isfinite(angles).any() else 0.0
        if measures.useless[-1, index]:
            fault, size, unit = "useless", float(times[-1] - times[0]), "s"
            summary = "The camera confirms no object: its pose is far off, or it looks elsewhere."
            evidence = "No frame of it matched an object that the other cameras tracked."
            advice = "Look at its overlay from `realissim doctor`, and measure its pose with `realissim extrinsics`."
        elif angle > MISALIGNED and not measures.bumped[-1, index]:
            fault, size, unit = "calibration", float(np.degrees(angle)), "deg"
            summary = f"The camera's pose is off by about {size:.1f} degrees."
            evidence = f"Tracking has to turn it by {size:.1f} degrees to make it agree with the other cameras."
            advice = "Run `realissim calibrate`, which fits its `pose`."
        else:
            continue
        causes.append(
            Cause(
                kind="perception",
                subject=camera.name,
                fault=fault,
                summary=summary,
                spans=spans_of(times, [slice(None)]),
                size=size,
                unit=unit,
                evidence=(evidence,),
                advice=advice,
                peak=times[len(times) // 2],
            )
        )
    return causes

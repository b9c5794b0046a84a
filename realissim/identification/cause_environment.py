"""Finds where something that is not in the scene moved an object, covered it or took it away.

No friction makes a body at rest start to move, or a sliding one speed up. So that is told from motion alone, without
the simulation, and wrong physics cannot pass for it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from realissim.geometry import poses
from realissim.identification.cause import Cause, Span, duration, runs, spans_of, within
from realissim.identification.measure_shapes import Shapes
from realissim.identification.measures import Measures, distances
from realissim.scene.state import Status

MOVED = 0.01  # m: several times what tracking wanders on real footage
STILL = 0.008  # m/s: twice the speed that such noise has over `_BASELINE`
COVERED, COVERED_FOR = 0.3, 0.3  # the share of an object in one camera, and s. The scene's own things give under 0.15
MISSING_FOR = 1.0  # s; a search takes a fraction of that
SETTLING = 0.5  # s after an object is first tracked, in which its pose and the cameras' are still being corrected
_BASELINE = 0.2  # s over which speeds are taken
_TOUCH = 0.015  # m between two surfaces within which they may touch, given errors of shape and calibration
_AFTERMATH = 0.3  # s around a touch to which it may reach, with stamps that are late
_FALL = 0.004  # m that a body's centre must sink for gravity to explain its speed


def seen_points(measures: Measures) -> np.ndarray:
    """[T, O, POINTS, 3] with only what the cameras confirm: until then, an object is where it was last seen."""
    tracked, ticks = measures.tracked, np.arange(len(measures.times))[:, None]
    last = np.maximum.accumulate(np.where(tracked, ticks, tracked.argmax(0)), axis=0)
    return measures.points[last, np.arange(tracked.shape[1])]


def _around(times: np.ndarray, before: float, after: float) -> tuple[np.ndarray, np.ndarray]:
    """[T] the ticks that lie so many seconds either way, and at least the neighbours."""
    ticks = np.arange(len(times))
    early = np.minimum(np.searchsorted(times, times - before), ticks - 1).clip(0)
    return early, np.maximum(np.searchsorted(times, times + after, "right") - 1, ticks + 1).clip(0, ticks[-1])


def speeds(times: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[T, O] m/s of points [T, O, N, 3]."""
    early, late = _around(times, _BASELINE / 2, _BASELINE / 2)
    return distances(points[late], points[early]) / (times[late] - times[early]).clip(1e-3)[:, None]


def _widened(times: np.ndarray, active: np.ndarray, seconds: float) -> np.ndarray:
    return within(times, spans_of(times, runs(times, active)), seconds)


def _by_robots(shapes: Shapes, measures: Measures, index: int) -> np.ndarray:
    """[T] bool: a link that moves is at the object."""
    times, points = measures.times, measures.points[:, index]
    (early, late), touched = _around(times, _BASELINE / 2, _BASELINE / 2), np.zeros(len(times), bool)
    for link, X_WL in enumerate(measures.link_poses.swapaxes(0, 1)):
        ticks = np.flatnonzero(np.isfinite(X_WL[early, 0]) & (X_WL[early] != X_WL[late]).any(1))
        near = shapes.near_link(link, X_WL[ticks], points[ticks], _TOUCH + shapes.slack[index]).any(1)
        if len(ticks := ticks[near]):
            center = points[ticks].mean(1)
            carried = poses.compose(X_WL[late[ticks]], poses.invert(X_WL[early[ticks]]))
            travel = np.linalg.norm(poses.transform_points(carried, center) - center, axis=1)
            touched[ticks] |= travel > STILL / 4 * _BASELINE
    return touched


def _provoked(shapes: Shapes, measures: Measures, speed: np.ndarray, index: int) -> np.ndarray:
    """[T] bool: something in the scene may have set the object going."""
    times, points = measures.times, measures.points
    touched = _by_robots(shapes, measures, index)
    for other in set(range(len(shapes.names))) - {index}:
        reach = _TOUCH + np.hypot(shapes.slack[index], shapes.slack[other])
        low, high = points[:, other].min(1) - reach, points[:, other].max(1) + reach
        boxed = ((points[:, index] > low[:, None]) & (points[:, index] < high[:, None])).all(2).any(1)
        ticks = np.flatnonzero(boxed & (speed[:, other] > STILL))
        gaps = np.linalg.norm(points[ticks, index, :, None] - points[ticks, other, None], axis=3)
        near = np.zeros(len(times), bool)
        near[ticks] = gaps.min((1, 2), initial=np.inf) < reach
        for meeting in runs(times, near, bridged=_BASELINE):
            # Of two that move together the first counts as the mover, or each would excuse the other.
            lead = slice(int(np.searchsorted(times, times[meeting.start] - _BASELINE)), meeting.start + 1)
            touched[meeting] |= speed[lead, other].sum() >= 0.5 * speed[lead, index].sum()
    provoked = _widened(times, touched, _AFTERMATH)
    for unseen in runs(times, ~measures.tracked[:, index]):  # what it did meanwhile shows when it is seen again
        if provoked[unseen].any():
            provoked |= within(times, spans_of(times, [unseen]), _AFTERMATH)
    return provoked


def _falls(times: np.ndarray, points: np.ndarray, up: np.ndarray, excused: np.ndarray, is_covered: bool) -> np.ndarray:
    """[T] bool: it sinks after what was excused, or drops or topples where it is with no hand in sight."""
    (early, late), centers = _around(times, _AFTERMATH, _AFTERMATH), points.mean(1)
    falls, size = np.zeros(len(times), bool), 2 * np.linalg.norm(points[0] - centers[0], axis=1).max()
    for fall in runs(times, (centers[early] - centers[late]) @ up > _FALL):
        aside = np.linalg.norm(np.cross(centers[fall][-1] - centers[fall.start], up))
        falls[fall] = excused[max(fall.start - 1, 0)] or (not is_covered and aside < 0.75 * size)
    return falls


def _foreign_motion(times: np.ndarray, points: np.ndarray, speed: np.ndarray, excused: np.ndarray) -> list[slice]:
    """The stretches in which it goes faster than it has since it was last excused, and gets somewhere by that."""
    early, late = _around(times, 0.75 * _BASELINE, 0.75 * _BASELINE)
    allowed = np.maximum.reduce([speed[early], speed, speed[late]])  # a bounce looks like a moment of rest
    for free in runs(times, ~excused):
        allowed[free] = np.minimum.accumulate(allowed[free])
    found = []
    for stretch in runs(times, speed > 1.5 * allowed + STILL, bridged=2 * _BASELINE):
        coasting = allowed[stretch.start] * (times[stretch] - times[stretch.start])
        if (distances(points[stretch], points[stretch.start]) - coasting).max() > MOVED:
            found.append(stretch)
    return found


def environment_causes(shapes: Shapes, measures: Measures, blind: Sequence[Span] = ()) -> list[Cause]:
    """`blind` are the times at which other faults may make an object seem to move by itself."""
    causes: list[Cause] = []
    times, seen = measures.times, seen_points(measures)
    speed, unsure = speeds(times, seen), within(times, blind, _AFTERMATH)
    for index, name in enumerate(shapes.names):
        tracked, lost = measures.tracked[:, index], measures.statuses[:, index] == Status.LOST.value
        if not tracked.any():
            continue
        covers = _covers(shapes, measures, index, unsure)
        absences = [each for each in runs(times, lost, MISSING_FOR) if tracked[: each.start].any()]
        if absences or distances(seen[:, index], seen[0, index]).max() > MOVED / 2:
            excused = _provoked(shapes, measures, speed, index) | unsure | (times < times[tracked][0] + SETTLING)
            excused |= _falls(times, seen[:, index], shapes.scene.ground[:3], excused, bool(covers))
            if moves := _foreign_motion(times, seen[:, index], speed[:, index], excused):
                causes.append(_moved(name, times, seen[:, index], speed[:, index], tracked, moves))
            if absences := [each for each in absences if not excused[each.start]]:
                causes.append(_removed(name, spans_of(times, absences)))
        causes += covers
    return causes


def _moved(
    name: str, times: np.ndarray, points: np.ndarray, speed: np.ndarray, tracked: np.ndarray, moves: list[slice]
) -> Cause:
    reaches = [1000 * float(distances(points[each], points[each.start]).max()) for each in moves]
    largest = moves[int(np.argmax(reaches))]
    evidence = [
        f"For {times[each][-1] - times[each.start]:.1f} s it moved by {reach:.0f} mm, "
        + (f"at up to {speed[each].max():.2f} m/s" if tracked[each].all() else "partly unseen")
        + ", with no moving robot link or object at it."
        for reach, each in sorted(zip(reaches, moves, strict=True), key=lambda pair: -pair[0])[:5]
    ]
    return Cause(
        kind="environment",
        subject=name,
        fault="moved",
        summary=f"Something that is not in the scene moved the object by up to {max(reaches):.0f} mm.",
        spans=spans_of(times, moves),
        size=max(reaches),
        unit="mm",
        evidence=tuple(evidence),
        advice="If it was a robot or a tool, add it to the scene. If it was a person, do not train on these seconds.",
        peak=times[largest.start + int(speed[largest].argmax())],
    )


def _removed(name: str, spans: tuple[Span, ...]) -> Cause:
    return Cause(
        kind="environment",
        subject=name,
        fault="removed",
        summary=f"The object was gone for {duration(spans):.1f} s.",
        spans=spans,
        size=duration(spans),
        unit="s",
        evidence=("The cameras showed its place empty, though no moving robot link or object had been at it.",),
        advice="Keep it in view of the cameras, or take it out of the scene.",
        peak=spans[0][0] + MISSING_FOR / 2,
    )


def _covers(shapes: Shapes, measures: Measures, index: int, unsure: np.ndarray) -> list[Cause]:
    times, evidence = measures.times, []
    shares = np.zeros((len(times), len(shapes.scene.cameras)))
    for camera, entry in enumerate(shapes.scene.cameras):
        share = measures.covered[:, index, camera]
        if measures.useless[-1, camera] or not (looks := np.flatnonzero(np.isfinite(share) & ~unsure)).size:
            continue
        for stretch in runs(times[looks], share[looks] > COVERED, COVERED_FOR, COVERED_FOR / 2):
            own = slice(looks[stretch][0], looks[stretch][-1] + 1)
            shares[own, camera] = np.interp(times[own], times[looks], share[looks]).clip(1e-3)
        if (hidden := shares[:, camera] > 0).any():
            seconds = duration(spans_of(times, runs(times, hidden)))
            evidence.append(
                f"In {entry.name}, up to {shares[:, camera].max():.0%} of it showed neither its own colours, the "
                f"background nor anything in the scene, for {seconds:.1f} s."
            )
    if not evidence:
        return []
    spans = spans_of(times, runs(times, shares.sum(1) > 0, bridged=COVERED_FOR))
    if unseen := duration(spans_of(times, runs(times, within(times, spans) & ~measures.tracked[:, index]))):
        evidence.append(f"No camera could confirm its pose for {unseen:.1f} s of that.")
    cause = Cause(
        kind="environment",
        subject=shapes.names[index],
        fault="covered",
        summary=f"Something that is not in the scene covered the object for {duration(spans):.1f} s.",
        spans=spans,
        size=100 * shares.max(),
        unit="%",
        evidence=tuple(evidence),
        advice="If it is always there, add it to the scene or the robot's URDF. Else add a camera that sees past it.",
        peak=times[shares.sum(1).argmax()],
    )
    return [cause]

"""The gap of a running twin: its measures over the last seconds, their likely cause, and large divergences."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realissim.identification import cause_sources
from realissim.identification.cause import Cause, runs, spans_of
from realissim.identification.cause_absences import robot_outages
from realissim.identification.cause_environment import COVERED, SETTLING, environment_causes
from realissim.identification.cause_sources import Healths
from realissim.identification.divergence_shadow import HORIZONS, Run, Shadow
from realissim.identification.measure_shapes import Shapes
from realissim.identification.measures import Measures, Reading

MEMORY = 4.0  # s that causes are looked for in
NOTABLE = 0.01  # m of open-loop error from which a cause is looked for
WRONG_PHYSICS = 0.02  # m from which it is put down to physics: well-modelled pushes reach 0.016 at their worst
_PARTICLES_A_BODY = 40  # that take as long to step
_RECENT = 1.0  # s over which forces and residuals are averaged


@dataclass(frozen=True)
class Divergence:
    time: float  # s on the twin's clock, at which the error first passed the threshold
    object: str
    error: float  # m then


@dataclass(frozen=True)
class Standing:
    """Of one object or camera."""

    values: dict[str, float]  # NaN where unknown
    cause: Cause | None


class GapWatch:
    """It reads no clock, and is not thread-safe."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes, self._shadow = shapes, Shadow(shapes)
        scene = shapes.scene
        work = len(scene.bodies) + sum(len(item.particles) for item in scene.deformables) / _PARTICLES_A_BODY
        self._pause = HORIZONS[-1] * max(round(work) - 1, 0)  # s, so that any scene costs about as much as one body
        self.forget()

    def forget(self) -> None:
        """The next tick does not continue the last."""
        self._measures: Measures | None = None
        self._runs: deque[Run] = deque(maxlen=1)  # the last that has ended
        self._shadow.run = None
        self._first_tracked = np.full(len(self._shapes.names), np.inf)
        self._diverged, self._ended = False, -np.inf

    def add(self, readings: Sequence[Reading], threshold: float, may_pause: bool = False) -> Divergence | None:
        """Returns a divergence once: the next must wait until a whole prediction has stayed within `threshold` m."""
        fresh, shadow, found = Measures.of(self._shapes, readings), self._shadow, None
        self._measures = fresh if self._measures is None else self._measures.since(fresh.times[-1] - MEMORY).then(fresh)
        for reading, time, points, tracked in zip(readings, fresh.times, fresh.points, fresh.tracked, strict=True):
            self._first_tracked[tracked & np.isinf(self._first_tracked)] = time
            if (run := shadow.run) is not None:
                ended = shadow.advance(reading, points, tracked)
                if not self._diverged and (run.errors[-1] > threshold).any():
                    self._diverged, index = True, int(np.nanargmax(run.errors[-1]))
                    found = Divergence(float(time), self._shapes.names[index], float(run.errors[-1][index]))
                if ended is not None:
                    self._runs.append(ended)
                    self._ended = time
                    self._diverged &= ended.error_at(HORIZONS[-1]) is None or bool(ended.peaks.max() > threshold)
            is_due = shadow.run is None and time >= self._ended + may_pause * self._pause
            if is_due and (judged := time > self._first_tracked + SETTLING).any():
                shadow.start(reading, points, judged)
        return found

    def standings(self, healths: Healths = ()) -> tuple[dict[str, Standing], dict[str, Standing]]:
        """Of each object, and of each camera."""
        if (measures := self._measures) is None:
            return {}, {}
        scene, recent = self._shapes.scene, measures.since(measures.times[-1] - _RECENT)
        faults = cause_sources.camera_causes(scene, measures, healths) + cause_sources.misaligned(scene, measures)
        cameras = {}
        for camera, residuals in zip(scene.cameras, recent.residuals.T, strict=True):
            own = max((each for each in faults if each.subject == camera.name), key=lambda c: c.end, default=None)
            known = residuals[np.isfinite(residuals)]
            cameras[camera.name] = Standing({"residual_px": float(known.mean()) if len(known) else np.nan}, own)
        latest, objects = [*filter(None, [self._shadow.run]), *self._runs], {}
        causes = self._object_causes(measures, [run for run in latest if run.times[-1] >= measures.times[0]], healths)
        for index, name in enumerate(self._shapes.names):
            values = {"visual_force_n": float(recent.forces[:, index].mean())}
            for horizon in HORIZONS:
                errors = [error[index] for run in latest if (error := run.error_at(horizon)) is not None]
                values[f"open_loop_{horizon:g}s_m"] = float(errors[0]) if errors else np.nan
            objects[name] = Standing(values, causes.get(name))
        return objects, cameras

    def _object_causes(self, measures: Measures, latest: list[Run], healths: Healths) -> dict[str, Cause]:
        """Explained away in order: missing joint states, the environment, a bumped camera, latency, and physics."""
        shapes, times = self._shapes, measures.times
        worst = {
            name: run
            for index, name in enumerate(shapes.names)
            if (run := max(latest, key=lambda run: run.peaks[index], default=None)) and run.peaks[index] > NOTABLE
        }
        if not worst and not (measures.covered > COVERED).any():
            return {}
        outages = robot_outages(shapes.scene, healths)
        bumps = [(time, time) for time in times[1:][(measures.bumped[1:] & ~measures.bumped[:-1]).any(1)]]
        settling = spans_of(times, runs(times, times < self._first_tracked.min() + SETTLING))
        blind = [*bumps, *settling, *(span for each in outages for span in each.spans)]
        causes = {each.subject: each for each in reversed(environment_causes(shapes, measures, blind))}
        is_disturbed = any(each.fault != "covered" for each in causes.values())  # one object may push the others
        for name, run in worst.items():
            if outages:
                causes[name] = outages[0]
            elif name not in causes and not bumps and not is_disturbed:
                own = _lag_or_physics(name, shapes.names.index(name), run)
                causes |= {name: own} if own else {}
        return causes


def _lag_or_physics(name: str, index: int, run: Run) -> Cause | None:
    error, lag = 1000 * float(run.peaks[index]), 1000 * run.lag(index)
    if not lag and run.peaks[index] < WRONG_PHYSICS:
        return None
    late = f"The {'cameras' if lag > 0 else 'joint states'} seem about {abs(lag):.0f} ms late"
    return Cause(
        kind="latency" if lag else "physics",
        subject=name,
        fault="late" if lag else "unexplained",
        summary=f"{late}, which makes {error:.0f} mm." if lag else f"Physics alone was {error:.0f} mm off.",
        spans=((run.times[0], run.times[-1]),),
        size=lag or error,
        unit="ms" if lag else "mm",
        evidence=(),
        advice="Record this, and run `realissim gap` to be sure.",
        peak=run.times[-1],
    )

"""A copy of the twin that runs beside it without cameras, for two seconds at a time."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from realissim.identification.measure_shapes import Shapes
from realissim.identification.measures import Reading, distances
from realissim.physics.simulator import SimulationError, Simulator
from realissim.twin.robots import MAX_LINK_SPEED
from realissim.twin.twin import MAX_STEP

HORIZONS = (0.5, 1.0, 2.0)  # s
_LAGS = np.arange(-0.2, 0.201, 0.02)  # s that are tried
_LAG_EXPLAINS = 0.6  # the share of an error that a lag must take away


@dataclass(eq=False)
class Run:
    """One prediction, as far as it has got."""

    times: list[float]  # s on the twin's clock
    predicted: list[np.ndarray]  # [O, POINTS, 3] each
    seen: list[np.ndarray]
    errors: list[np.ndarray] = field(default_factory=list)  # [O] m each; NaN for an object that is not tracked

    @property
    def peaks(self) -> np.ndarray:
        """[O] m."""
        return np.nan_to_num(self.errors).max(0)

    def error_at(self, horizon: float) -> np.ndarray | None:
        """[O] m, or None before that time."""
        tick = int(np.searchsorted(self.times, self.times[0] + horizon - 1e-3))
        return self.errors[tick] if tick < len(self.times) else None

    def lag(self, index: int) -> float:
        """s by which the object is seen to do what was predicted later, if that explains its error; else 0."""
        times, valid = np.array(self.times), np.isfinite(self.errors)[:, index]
        predicted, seen = (np.array([each[index, :8] for each in path]) for path in (self.predicted, self.seen))
        at = np.interp(times[valid] - _LAGS[:, None], times, np.arange(len(times)))
        before, share = at.astype(int), (at % 1)[..., None, None]
        shifted = (1 - share) * predicted[before] + share * predicted[np.minimum(before + 1, len(times) - 1)]
        errors = distances(shifted, seen[valid]).sum(1)
        is_explained = errors.min() < (1 - _LAG_EXPLAINS) * errors[np.abs(_LAGS).argmin()]
        return float(_LAGS[errors.argmin()]) if is_explained else 0.0


class Shadow:
    """It starts from the twin's state, and its robots move as the real ones did."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes, self._simulator = shapes, Simulator(shapes.scene)
        self.run: Run | None = None
        self._last: Reading | None = None
        self._judged = np.zeros(len(shapes.names), bool)

    def start(self, reading: Reading, points: np.ndarray, judged: np.ndarray) -> None:
        """`judged` [O] are the objects whose start is known well enough."""
        self._simulator.set_state(reading.state)
        self._last, self._judged = reading, judged
        self.run = Run([reading.time_ns / 1e9], [points], [points], [np.where(judged, 0.0, np.nan)])

    def advance(self, reading: Reading, points: np.ndarray, tracked: np.ndarray) -> Run | None:
        """Returns the run if it has ended: at the last horizon, or where this tick does not continue it."""
        run, last, state = self.run, self._last, reading.state
        assert run is not None and last is not None
        self._last, self.run, dt = reading, None, (reading.time_ns - last.time_ns) / 1e9
        travel = np.abs(state.link_poses - last.state.link_poses)[..., :3].max(initial=0)
        if (
            not 0 < dt <= MAX_STEP
            or travel > MAX_LINK_SPEED * dt
            or (state.link_active != last.state.link_active).any()
        ):
            return run
        try:
            self._simulator.step(dt, state.link_poses)
        except SimulationError:  # without cameras, a robot may crush what the real one has missed
            return run
        run.times.append(reading.time_ns / 1e9)
        run.predicted.append(self._shapes.points(self._simulator.state())[0])
        run.seen.append(points)
        run.errors.append(np.where(self._judged & tracked, distances(run.predicted[-1], points), np.nan))
        if run.times[-1] - run.times[0] > HORIZONS[-1] - 1e-3:
            return run
        self.run = run
        return None

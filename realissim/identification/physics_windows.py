"""The stretches of a recording in which objects move, and how far a replay of one may honestly be off."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular
from scipy.ndimage import maximum_filter1d

from realissim.geometry import poses
from realissim.identification.rollouts_course import STEP, Course, Motion, distance, movers
from realissim.scene.description import Scene
from realissim.scene.state import State

AROUND = 4  # steps to either side, within which...
LEAST_MOVE = 0.002  # m: ...an object that moves has gone this far
LEAST_TRAVEL = 0.005  # m in a window
LONGEST = 48  # steps; pushing is unstable, so a longer replay says more about its start than about physics
LONGEST_UNSEEN = 12  # steps
LIFTED = 0.015  # m by which a body's lowest point rises or falls if it leaves what it lay on
JUMP = 4.0  # m/s; what moves faster was found elsewhere

# What separates a replay with the right parameters from the tracked motion, as standard deviations.
JITTER, OFFSET = 0.0007, 0.0015  # m: from step to step, and throughout a window
TIME_JITTER, TIME_OFFSET = 0.004, 0.012  # s, likewise
STRAYING = 0.007  # m over the root of the metres travelled: 2 mm after 8 cm
# The tracker leans on the physics that is in doubt. Where that is wrong it trails or overshoots for a few ticks, by
# several times the corrections that it makes meanwhile. Where a slide ends, it is right again.
TRAILING, TRAILING_STEPS = 5.0, 7
USUAL_CORRECTION = 0.0007  # m, from noise alone
DEFORMABLE_DOUBT = 4.0  # times these: points on one object err together, and its model is coarser


@dataclass(frozen=True, eq=False)
class Sighting:
    """One object that moves in a window."""

    index: int  # in `movers`
    rows: np.ndarray  # [N] steps into the window at which it is tracked
    seen: Motion  # [N]
    whitening: np.ndarray  # [F, N, N] for each of its `differences`
    weights: np.ndarray  # [N] how well each row is known; they add up to 1
    travel: float  # m
    top_speed: float  # m/s
    is_lifted: bool  # a body that is carried or falls

    def residuals(self, scene: Scene, replayed: Motion) -> np.ndarray:
        """Independent, and of unit variance."""
        apart = differences(scene, self.index, self.seen, replayed[self.rows])
        return (self.whitening @ apart.T[..., None]).ravel()

    def error(self, scene: Scene, replayed: Motion) -> float:
        """m, the mean over points and steps."""
        return float(
            self.weights @ distance(self.seen.points(scene, self.index), replayed[self.rows].points(scene, self.index))
        )


@dataclass(frozen=True, eq=False)
class Window:
    course: Course
    first: int
    steps: int
    start: State
    sightings: tuple[Sighting, ...]


def radius_of(scene: Scene, body: int) -> float:
    return float(np.linalg.norm(np.ptp(scene.bodies[body].bounds, axis=0)) / 12**0.5)


def differences(scene: Scene, index: int, a: Motion, b: Motion) -> np.ndarray:
    """[N, F] m: a body's shift and its turn at its radius, or the shifts of a deformable's points."""
    if index >= len(scene.bodies):
        return (b.points(scene, index) - a.points(scene, index)).reshape(len(a.particles), -1)
    moves = poses.displacement(a.body_poses[:, index], b.body_poses[:, index], scene.bodies[index].bounds.mean(0))
    return moves * np.repeat([1, radius_of(scene, index)], 3)


def windows_of(scene: Scene, course: Course) -> list[Window]:
    """Each starts at rest, or else where a long motion is slowest."""
    count, steps = len(movers(scene)), np.arange(len(course))
    if not count or len(course) < 2 * AROUND:
        return []
    points = [course.motion.points(scene, index) for index in range(count)]
    speeds = np.array([np.r_[0, distance(own[1:], own[:-1])] / STEP for own in points]).T
    nearby = np.clip(steps[:, None] + np.arange(-AROUND, AROUND + 1), 0, steps[-1])
    moves = np.array([distance(own[nearby], own[:, None]).max(1) > LEAST_MOVE for own in points]).T
    moving = (moves & np.logical_or.accumulate(course.tracked)).any(1)
    windows = []
    for first, end in np.flatnonzero(np.diff(moving, prepend=False, append=False)).reshape(-1, 2):
        for start, last in pairwise(_cuts(speeds.max(1), first, end - 1)):
            found = (_sighting(scene, course, index, start, last, speeds[:, index]) for index in range(count))
            if sightings := tuple(each for each in found if each is not None):
                length = max(each.rows[-1] for each in sightings)
                windows.append(Window(course, start, length, _start(scene, course, start), sightings))
    return windows


def _cuts(speeds: np.ndarray, first: int, last: int) -> list[int]:
    if last - first <= LONGEST:
        return [first, last]
    margin = LONGEST // 3
    cut = first + margin + int(np.argmin(speeds[first + margin : last - margin]))
    return _cuts(speeds, first, cut)[:-1] + _cuts(speeds, cut, last)


def _start(scene: Scene, course: Course, step: int) -> State:
    """Speeds come from the poses: those of the twin owe too much to the physics that is in doubt."""
    state, X_WO = course.state(step), course.states.body_poses
    before, after = max(step - 1, 0), min(step + 1, len(course) - 1)
    for index, body in enumerate(scene.bodies):
        move = poses.displacement(X_WO[before, index], X_WO[after, index], body.center_of_mass)
        is_known = course.tracked[before : after + 1, index].all()
        state.body_twists[0, index] = is_known * move / ((after - before) * STEP)
    return state


def _sighting(scene: Scene, course: Course, index: int, first: int, last: int, speeds: np.ndarray) -> Sighting | None:
    """It ends at a jump, or where the object is unseen for long."""
    tracked, speeds = course.tracked[first : last + 1, index], speeds[first : last + 1]
    rows = np.flatnonzero(tracked & np.logical_and.accumulate(speeds < JUMP))
    rows = rows[np.logical_and.accumulate(np.diff(rows, prepend=0) <= LONGEST_UNSEEN)]
    if len(rows) < AROUND or rows[0] > 0:
        return None
    seen = course.motion[first + rows]
    points = seen.points(scene, index)
    reached = distance(points, points[0])
    if reached.max() < LEAST_TRAVEL:
        return None
    travel = np.r_[0, np.cumsum(distance(points[1:], points[:-1]))]
    rates = differences(scene, index, seen[:-1], seen[1:]) / (np.diff(rows)[:, None] * STEP)
    rates = (np.r_[rates[:1], rates] + np.r_[rates, rates[-1:]]).T / 2
    variances = JITTER**2 + (TIME_JITTER * speeds[rows]) ** 2
    if index < len(scene.bodies):
        corrections = maximum_filter1d(course.corrections[:, index], TRAILING_STEPS)[first + rows]
        variances += (TRAILING * np.maximum(corrections - USUAL_CORRECTION, 0)) ** 2
    covariance = np.diag(variances) + OFFSET**2 + STRAYING**2 * np.minimum.outer(travel, travel)
    factors = np.linalg.cholesky(covariance + TIME_OFFSET**2 * rates[:, :, None] * rates[:, None])
    whitening = np.array([solve_triangular(factor, np.eye(len(rows)), lower=True) for factor in factors])
    doubt = 1 if index < len(scene.bodies) else DEFORMABLE_DOUBT
    weights = variances**-0.5 / np.sum(variances**-0.5)
    top_speed, is_lifted = float(speeds[rows].max()), index < len(scene.bodies) and _is_lifted(scene, index, seen)
    return Sighting(index, rows, seen, whitening / doubt, weights, float(reached.max()), top_speed, is_lifted)


def _is_lifted(scene: Scene, body: int, seen: Motion) -> bool:
    points = poses.transform_points(seen.body_poses[:, body, None], scene.bodies[body].particles.positions)
    return bool(np.ptp((points @ scene.ground[:3]).min(1)) > LIFTED)

"""`Course`: a trace at even steps, in the simulator's arrays, with the robots' way between its ticks."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline

from realissim.geometry import poses
from realissim.identification.trace import RATE, Trace
from realissim.scene.batches import link_poses, to_state
from realissim.scene.description import Scene, SceneObject
from realissim.scene.state import State

STEP = 1 / RATE  # s
STRIDES = 2  # straight moves of the links in a step; with one, the peak speed of a shove is lost
LONGEST_GAP = 3.5 * STEP  # between two ticks; nothing is known within a longer one
SAMPLE_POINTS = 24


def movers(scene: Scene) -> tuple[SceneObject, ...]:
    """The order of every per-object array: M of them."""
    return (*scene.bodies, *scene.deformables)


@dataclass(frozen=True, eq=False)
class Motion:
    """Of all objects, over any leading axes."""

    body_poses: np.ndarray  # [..., B, 7]
    particles: np.ndarray  # [..., P, 3] m

    def __getitem__(self, rows: slice | np.ndarray) -> Motion:
        return Motion(self.body_poses[rows], self.particles[rows])

    def points(self, scene: Scene, index: int) -> np.ndarray:
        """[..., N, 3] m: material points, spread over one of `movers`."""
        item = movers(scene)[index]
        chosen = np.unique(np.linspace(0, len(item.particles) - 1, SAMPLE_POINTS).round().astype(int))
        if index < len(scene.bodies):
            return poses.transform_points(self.body_poses[..., index, None, :], item.particles.positions[chosen])
        return self.particles[..., scene.particle_slices[index - len(scene.bodies)].start + chosen, :]


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The mean over points [..., N, 3]."""
    return np.linalg.norm(a - b, axis=-1).mean(-1)


@dataclass(frozen=True, eq=False)
class Course:
    """T steps of `STEP`."""

    ticks: np.ndarray  # [T] the nearest of the trace
    states: State  # its worlds are the steps
    tracked: np.ndarray  # [T, M] bool
    corrections: np.ndarray  # [T, B] m by which the cameras moved each body; zero in a trace without snapshots
    link_way: np.ndarray  # [T - 1, STRIDES, L, 7]: where the links are after each stride

    def __len__(self) -> int:
        return len(self.ticks)

    @property
    def motion(self) -> Motion:
        return Motion(self.states.body_poses, self.states.particle_poses[..., :3])

    def state(self, step: int) -> State:
        """A copy, as one world."""
        return State(**{name: array[[step]] for name, array in vars(self.states).items()})

    @classmethod
    def of(cls, scene: Scene, trace: Trace) -> Course:
        seen = trace.times
        times = np.arange(int(seen[-1] / STEP + 1.01)) * STEP
        place = np.interp(times, seen, np.arange(len(seen)))
        before, after = np.floor(place + 1e-3).astype(int), np.ceil(place - 1e-3).astype(int)
        ticks, share = place.round().astype(int), (place - before)[:, None, None]

        given = to_state(scene, trace.states)
        states = State(**{name: array[ticks] for name, array in vars(given).items()})
        moves = poses.displacement(given.body_poses[before], given.body_poses[after])
        states.body_poses = poses.displace(given.body_poses[before], share * moves)
        particles = given.particle_poses[..., :3]
        states.particle_poses[..., :3] = particles[before] + share * (particles[after] - particles[before])
        states.particle_twists[1:, :, :3] = np.diff(states.particle_poses[..., :3], axis=0) / STEP

        confirmed = np.array([trace.tracked[item.name] for item in movers(scene)], bool).reshape(-1, len(seen)).T
        tracked = confirmed[before] & confirmed[after] & (seen[after] - seen[before] < LONGEST_GAP)[:, None]
        # Until the cameras have once confirmed a body, its pose is a guess, and it must not be in another's way.
        states.body_active &= np.logical_or.accumulate(tracked)[:, : len(scene.bodies)]

        fine = np.arange((len(times) - 1) * STRIDES + 1) * STEP / STRIDES
        joints = {name: _smoothly(fine, seen, positions) for name, positions in trace.states.joints.items()}
        X_WL = link_poses(scene, joints, len(fine))[0]
        way = X_WL[1:].reshape(len(times) - 1, STRIDES, len(scene.links), 7)
        return cls(ticks, replace(states, link_poses=X_WL[::STRIDES]), tracked, _corrections(scene, trace)[ticks], way)


def _corrections(scene: Scene, trace: Trace) -> np.ndarray:
    """From the visual forces: the steady ones that would have moved each body as far in its tick."""
    accelerations = np.zeros((len(trace.times), len(scene.bodies)))
    for row, snapshot in zip(accelerations, trace.snapshots, strict=False):
        for index, body in enumerate(scene.bodies):
            force, torque = snapshot.objects[body.name].visual_force.reshape(2, 3) / body.mass
            row[index] = np.sqrt(force @ force + torque @ torque / (np.trace(body.inertia) / (2 * body.mass)))
    return accelerations * np.diff(trace.times, prepend=0)[:, None] ** 2 / 2


def _smoothly(times: np.ndarray, seen: np.ndarray, positions: np.ndarray) -> np.ndarray:
    distinct = np.r_[True, np.diff(seen) > 0]
    if distinct.sum() < 2:
        return positions[[0] * len(times)]
    return CubicSpline(seen[distinct], np.unwrap(positions[distinct], axis=0))(times)

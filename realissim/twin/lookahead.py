"""Where the objects will be once the real robots have caught up with the simulated ones.

Tracking must use the real robots: they are what the cameras see, and what has pushed the objects so far. So each tick
a second world starts from the tracked state, and runs the part of the simulated robots' way that the real ones have
yet to go. Nothing flows back, so a wrong prediction lasts only as long as the delay.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from realissim.control.limits import Limits
from realissim.control.proximity import Proximity
from realissim.geometry import poses
from realissim.physics.simulator import Simulator
from realissim.scene.description import Scene
from realissim.scene.state import State

_LONGEST_DELAY = 0.6  # s
_LONGEST_WITH_DEFORMABLES = 0.1  # s: they cost too much for more, so a longer way is run faster
_NOISE = 0.003  # s of travel at full speed, within which two places on the way are equally near
_CAUGHT_UP = 2e-4  # m or half rad
_NEAR = 0.02  # m


class Lookahead:
    def __init__(self, scene: Scene, proximity: Proximity, device: str = "cpu") -> None:
        self._scene, self._proximity, self._simulator = scene, proximity, Simulator(scene, 1, device)
        self._limits = {robot.name: Limits.of(robot, robot.joint_names) for robot in scene.robots}
        self._radii = np.array([_radius(body.particles.positions - body.center_of_mass) for body in scene.bodies])
        self._centers = np.array([body.center_of_mass for body in scene.bodies]).reshape(-1, 3)
        self._way: deque[tuple[float, Mapping[str, np.ndarray]]] = deque()  # the time to each place, and its joints

    def forget(self) -> None:
        self._way.clear()

    def predict(
        self, state: State, real: Mapping[str, np.ndarray], simulated: Mapping[str, np.ndarray], dt: float
    ) -> State | None:
        """From the tracked `state`, with both sets of joints in this tick. None: the objects stay as they are."""
        way = self._way
        way.append((dt, simulated))
        while len(way) > 1 and (
            sum(duration for duration, _ in way) > _LONGEST_DELAY
            or self._distance(real, way[1][1]) <= self._distance(real, way[0][1]) + _NOISE
        ):
            way.popleft()
        ahead = list(way)[1:] or [way[0]]
        durations = np.array([duration for duration, _ in ahead])
        durations[0] = np.clip(self._distance(real, ahead[0][1]), durations[0], 3 * durations[0])
        X_WL = np.tile(state.link_poses, (len(ahead), 1, 1))
        first = 0
        for robot in self._scene.robots:
            if all(robot.name in joints for _, joints in ahead):
                X_WL[:, first : first + len(robot.links)] = robot.link_poses(
                    np.array([j[robot.name] for _, j in ahead])
                )
            first += len(robot.links)
        moves = np.abs(poses.displacement(state.link_poses, X_WL)).max((0, 2)) > _CAUGHT_UP
        bodies, particles = self._in_reach(state, np.r_[state.link_poses, X_WL], moves & state.link_active[0])
        if not (bodies.any() or particles.any()) or durations.min() <= 0:
            return None
        if self._scene.deformables:
            durations *= min(_LONGEST_WITH_DEFORMABLES / durations.sum(), 1)
        self._simulator.amend(replace(state, body_active=bodies[None]))
        for duration, targets in zip(durations, X_WL, strict=True):
            self._simulator.step(float(duration), targets[None])
        later = self._simulator.state()
        later.body_poses[0, ~bodies], later.body_twists[0, ~bodies] = (
            state.body_poses[0, ~bodies],
            state.body_twists[0, ~bodies],
        )
        later.particle_poses[0, ~particles] = state.particle_poses[0, ~particles]
        later.particle_twists[0, ~particles] = state.particle_twists[0, ~particles]
        return replace(later, body_active=state.body_active)

    def link_wrenches(self) -> np.ndarray:
        """[L, 6] at the end of the last prediction."""
        return self._simulator.link_wrenches()[0]

    def _distance(self, real: Mapping[str, np.ndarray], place: Mapping[str, np.ndarray]) -> float:
        """In seconds at full speed."""
        times = [
            limits.difference(real[name], place[name]) / limits.velocity
            for name, limits in self._limits.items()
            if name in real and name in place
        ]
        return float(np.linalg.norm(np.concatenate([[0], *times])))

    def _in_reach(self, state: State, X_WL: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bodies [B] and particles [P] of the objects that the links may move, also through one another.

        The others keep their tracked state: one in a person's hand would otherwise be predicted to fall.
        """
        links = np.flatnonzero(moving & self._proximity.is_solid[: len(moving)])
        clouds = [state.particle_poses[0, own, :3] for own in self._scene.particle_slices]
        centers = np.r_[
            poses.transform_points(state.body_poses[0], self._centers), np.reshape([c.mean(0) for c in clouds], (-1, 3))
        ]
        radii = np.r_[self._radii, [_radius(cloud - cloud.mean(0)) for cloud in clouds]]
        swept = poses.transform_points(X_WL[:, links], self._proximity.centers[links])
        gaps = np.linalg.norm(swept[..., None, :] - centers, axis=-1) - self._proximity.radii[links, None] - radii
        touch = np.linalg.norm(centers[:, None] - centers, axis=-1) < radii[:, None] + radii
        is_there = np.r_[state.body_active[0], np.ones(len(clouds), bool)]
        reached = (gaps < 0).any((0, 1)) & is_there
        for _ in centers:
            reached |= touch[reached].any(0) & is_there
        count = len(self._radii)
        return reached[:count], reached[count:].repeat([len(cloud) for cloud in clouds] or 0)


def _radius(points: np.ndarray) -> float:
    return float(np.linalg.norm(points, axis=1).max()) + _NEAR

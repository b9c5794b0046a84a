"""Restores the ticks of an episode: as snapshots to draw, or as worlds to go on from."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.recording.episodes import Episode, open_episode
from realissim.scene.description import Scene, SceneObject
from realissim.scene.state import Status
from realissim.twin.snapshot import DeformableSnapshot, ObjectSnapshot, RobotSnapshot, Snapshot

if TYPE_CHECKING:
    from realissim.twin.worlds import Worlds


def fork_episode(
    episode: Episode | Path | str, tick: int, count: int = 1, *, scene: Scene | None = None, device: str = "cpu"
) -> Worlds:
    """`count` worlds in the state of that tick, with its speeds and learnt colours; by default in the episode's scene.

    A rigid object that the twin had not found yet is not there.
    """
    from realissim.twin.worlds import Worlds

    episode = episode if isinstance(episode, Episode) else open_episode(episode)
    if not -len(episode) <= tick < len(episode):
        raise UserError(f"{episode.path} has no tick {tick}. Give one from 0 to {len(episode) - 1}.")
    episode.check_fits(scene := scene or episode.load_scene())
    states = episode.states[tick]
    for name, statuses in episode.statuses.items():
        if statuses[tick] == Status.LOCATING.value:
            states.poses.pop(name, None)
            states.twists.pop(name, None)
    worlds = Worlds(scene, count, device)
    worlds.set_states(states)
    worlds.colors = _fitting_colors(episode, scene, tick)
    return worlds


def _fitting_colors(episode: Episode, scene: Scene, tick: int) -> dict[str, np.ndarray]:
    """Another scene may give an object another skin."""
    counts = {item.name: len(item.gaussians) for item in scene.objects}
    return {name: rgb for name, rgb in episode.colors(tick).items() if counts.get(name) == len(rgb)}


class Playback:
    """An episode's ticks as snapshots. Covariances and the forces on single particles are zero."""

    def __init__(self, episode: Episode, scene: Scene) -> None:
        episode.check_fits(scene)
        self._episode, self._scene = episode, scene

    def __iter__(self) -> Iterator[Snapshot]:
        return (self[tick] for tick in range(len(self._episode)))

    def __getitem__(self, tick: int) -> Snapshot:
        episode, scene, robots = self._episode, self._scene, {}
        for robot in scene.robots:
            if robot.name in episode.states.joints:
                joints = episode.states.joints[robot.name][tick]
                velocities = self._value("joint_velocities", robot.name, tick, 0 * joints)
                robots[robot.name] = RobotSnapshot(robot.joint_names, joints, velocities, robot.link_poses(joints))
        return Snapshot(
            time_ns=int(episode.times_ns[tick]),
            objects={body.name: self._body(body, tick) for body in scene.bodies},
            robots=robots,
            cameras={},
            deformables={item.name: self._deformable(item, tick) for item in scene.deformables},
            colors=_fitting_colors(episode, scene, tick),
            contacts={name: wrenches[tick] for name, wrenches in episode.states.contacts.items()},
        )

    def _value(self, group: str, name: str, tick: int, default: np.ndarray) -> np.ndarray:
        return default if (column := self._episode.columns.get((group, name))) is None else column[tick]

    def _body(self, item: SceneObject, tick: int) -> ObjectSnapshot:
        X_WO = self._value("poses", item.name, tick, poses.IDENTITY)
        return self._object(item.name, tick, X_WO, poses.transform_points(X_WO, item.particles.positions))

    def _deformable(self, item: SceneObject, tick: int) -> DeformableSnapshot:
        rest = np.c_[item.particles.positions, np.tile(poses.IDENTITY[3:], (len(item.particles), 1))]
        rows = self._value("particles", item.name, tick, rest)
        X_WO = self._value("fits", item.name, tick, poses.make(rows[:, :3].mean(0)))
        common = vars(self._object(item.name, tick, X_WO, rows[:, :3]))
        return DeformableSnapshot(**common, particle_orientations=rows[:, 3:], particle_forces=np.zeros((len(rows), 3)))

    def _object(self, name: str, tick: int, X_WO: np.ndarray, particles: np.ndarray) -> ObjectSnapshot:
        statuses, certain = self._episode.statuses.get(name), np.zeros((6, 6))
        twist, force = (self._value(group, name, tick, np.zeros(6)) for group in ("twists", "visual_forces"))
        residual, visible = (float(self._value(group, name, tick, np.zeros(()))) for group in ("residuals", "visible"))
        status = Status.LOCATING if statuses is None else Status(statuses[tick])
        return ObjectSnapshot(X_WO, twist, certain, certain, force, particles, status, residual, visible)

"""States and commands by name, with one leading axis: N worlds at one instant, or one world at N instants."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.state import State

Arrays = dict[str, np.ndarray]
_B = TypeVar("_B", bound="_Batch")


class _Batch:
    """Every field maps names to arrays with the same leading axis."""

    def __len__(self) -> int:
        return next((len(array) for arrays in vars(self).values() for array in arrays.values()), 0)

    def __getitem__(self: _B, rows: int | slice | Sequence[int] | np.ndarray) -> _B:
        """The leading axis is kept, also for one row."""
        index: Any = [rows] if isinstance(rows, int | np.integer) else rows
        return type(self)(**{key: {n: a[index] for n, a in arrays.items()} for key, arrays in vars(self).items()})

    @classmethod
    def concatenate(cls: type[_B], parts: Sequence[_B]) -> _B:
        """With the names that all parts have."""
        fields = {key: [vars(part)[key] for part in parts] for key in vars(parts[0])}
        return cls(
            **{
                key: {n: np.concatenate([each[n] for each in own]) for n in own[0] if all(n in each for each in own)}
                for key, own in fields.items()
            }
        )


@dataclass(frozen=True, eq=False)
class States(_Batch):
    """A rigid object or a robot that is left out is not there yet. A speed that is left out is zero."""

    poses: Arrays = field(default_factory=dict)  # rigid object -> [N, 7] X_WO
    joints: Arrays = field(default_factory=dict)  # robot -> [N, J], in the order of its `joint_names`
    particles: Arrays = field(default_factory=dict)  # deformable -> [N, P, 7]: position, and rotation from rest
    twists: Arrays = field(default_factory=dict)  # rigid object -> [N, 6] of its frame's origin, in world axes
    joint_velocities: Arrays = field(default_factory=dict)  # robot -> [N, J]
    particle_twists: Arrays = field(default_factory=dict)  # deformable -> [N, P, 6]
    contacts: Arrays = field(default_factory=dict)  # "robot/link" -> [N, 6] N, N m on it, about its origin, world axes


@dataclass(frozen=True, eq=False)
class Targets(_Batch):
    """What the robots are told. NaN says nothing. Where a row has a tool pose, only the gripper's joint counts."""

    joints: Arrays = field(default_factory=dict)  # robot -> [N, J]
    tools: Arrays = field(default_factory=dict)  # robot -> [N, 7] X_WT of its `tool_link`


def link_poses(scene: Scene, joints: Arrays, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`X_WL` [N, L, 7], and which links [N, L] belong to a robot in `joints`."""
    X_WL, is_known = np.tile(poses.IDENTITY, (count, len(scene.links), 1)), np.zeros((count, len(scene.links)), bool)
    first = 0
    for robot in scene.robots:
        own = slice(first, first := first + len(robot.links))
        if robot.name in joints:
            X_WL[:, own], is_known[:, own] = robot.link_poses(joints[robot.name]), True
    return X_WL, is_known


def link_contacts(scene: Scene, wrenches: np.ndarray, robots: Container[str]) -> Arrays:
    """`wrenches` [..., L, 6] by name, for the links of these `robots` that have a collision shape."""
    solid = [(robot.name, link.name) for robot in scene.robots for link in robot.links if link.surface is not None]
    names = [f"{robot}/{link}" for robot, link in solid if robot in robots]
    return {name: wrenches[..., scene.link_index[name], :] for name in names}


def to_state(scene: Scene, states: States) -> State:
    """For the simulator. A deformable that is left out is where the scene has it."""
    count, bodies = max(len(states), 1), len(scene.bodies)
    X_WO, twists = np.tile(poses.IDENTITY, (count, bodies, 1)), np.zeros((count, bodies, 6))
    for index, body in enumerate(scene.bodies):
        X_WO[:, index] = states.poses.get(body.name, poses.IDENTITY)
        if body.name in states.twists:
            twists[:, index] = _shifted(states.twists[body.name], X_WO[:, index], body.center_of_mass)
    is_active = np.tile(np.array([body.name in states.poses for body in scene.bodies], bool), (count, 1))
    total = sum(len(item.particles) for item in scene.deformables)
    particles, particle_twists = np.zeros((count, total, 7)), np.zeros((count, total, 6))
    for item, own in zip(scene.deformables, scene.particle_slices, strict=True):
        if item.name in states.particles:
            particles[:, own] = states.particles[item.name]
        else:
            X_WD = poses.IDENTITY if item.pose is None else item.pose
            particles[:, own, :3], particles[:, own, 3:] = (
                poses.transform_points(X_WD, item.particles.positions),
                X_WD[3:],
            )
        particle_twists[:, own] = states.particle_twists.get(item.name, 0)
    return State(X_WO, twists, is_active, *link_poses(scene, states.joints, count), particles, particle_twists)


def from_state(scene: Scene, state: State, joints: Arrays, joint_velocities: Arrays | None = None) -> States:
    """It shares arrays with its arguments."""
    bodies = [(index, body) for index, body in enumerate(scene.bodies) if state.body_active[:, index].all()]
    deformables = list(zip(scene.deformables, scene.particle_slices, strict=True))
    return States(
        poses={body.name: state.body_poses[:, index] for index, body in bodies},
        joints=joints,
        particles={item.name: state.particle_poses[:, own] for item, own in deformables},
        twists={
            body.name: _shifted(state.body_twists[:, index], state.body_poses[:, index], -body.center_of_mass)
            for index, body in bodies
        },
        joint_velocities=joint_velocities or {},
        particle_twists={item.name: state.particle_twists[:, own] for item, own in deformables},
    )


def _shifted(twists: np.ndarray, X_WO: np.ndarray, by_O: np.ndarray) -> np.ndarray:
    """The twists [N, 6] of the point that lies `by_O` further on in the body."""
    arms = poses.rotate(X_WO[:, 3:], np.broadcast_to(by_O, (len(X_WO), 3)))
    return np.c_[twists[:, :3] + np.cross(twists[:, 3:], arms), twists[:, 3:]]

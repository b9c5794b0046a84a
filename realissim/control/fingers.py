"""Stops a gripper's fingers at the object between them, with the squeeze that lets physics hold it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from realissim.control.ik import Jacobians
from realissim.control.limits import Limits
from realissim.control.proximity import Proximity
from realissim.geometry import poses
from realissim.scene.description import Scene, SceneObject
from realissim.scene.robot import Robot

SQUEEZE = 0.001  # m by which two fingers together overlap a rigid object
SQUASH = 0.3  # the share of its thickness by which they squeeze a rope or a soft body. On cloth they close.
_SPEED = 0.25  # rad/s, unless `joint_limits` has one: 6 cm/s for a finger that slides, as real ones do
_OPPOSED = -0.75  # the cosine between two contacts that grip
_REACH = 0.008  # m
_MOST_CONTACTS = 200


class Fingers:
    def __init__(self, scene: Scene, robot: Robot, proximity: Proximity, links: slice) -> None:
        assert robot.gripper is not None
        limits = Limits.of(robot, [robot.gripper.joint])
        is_given = getattr(robot.joint_limits.get(robot.gripper.joint), "max_velocity", None) is not None
        slides = limits.unit[0] != 1
        self.speed = float(
            limits.velocity[0] if is_given or not slides else min(limits.velocity[0], _SPEED * limits.unit[0])
        )
        self.column = int(limits.columns[0])
        self._scene, self._proximity, self._links = scene, proximity, links
        self._jacobians = Jacobians(robot, limits.names)
        # The fingers, and the links that are fixed to the hand: one of them may be a jaw that does not move.
        chains = [set(robot.chain(link.name)) | {robot.gripper.joint} for link in robot.links]
        of_finger = chains[int(self._jacobians.above.sum(1).argmax())]
        self._hand = [i for i, chain in enumerate(chains) if chain == of_finger and proximity.is_solid[links.start + i]]
        bodies = [shape for shape in range(proximity.first_body, len(proximity.is_solid)) if proximity.is_solid[shape]]
        self._pairs = np.array([(links.start + link, body) for link in self._hand for body in bodies], int).reshape(
            -1, 2
        )

    def step(self, X_WL: np.ndarray, wanted: float, particles: Mapping[str, np.ndarray]) -> float:
        """As much of the `wanted` change of the joint as the objects allow. `particles` are theirs, in the world."""
        twists = self._jacobians.at_origin(X_WL)[..., 0] * wanted
        centers = poses.transform_points(X_WL, self._proximity.centers[self._links])
        travel = np.linalg.norm(twists[:, :3] + np.cross(twists[:, 3:], centers), axis=1)
        reach = _REACH + 2 * (travel + np.linalg.norm(twists[:, 3:], axis=1) * self._proximity.radii[self._links]).max()
        found, share = self._proximity.contacts(self._links, X_WL[None], self._pairs, reach), 1.0
        links, bodies = self._pairs[found.pairs].T
        for body in np.unique(bodies):
            own = np.flatnonzero(bodies == body)
            own = own[np.argsort(found.gaps[own])[:_MOST_CONTACTS]]
            play = found.gaps[own, None] + found.gaps[own] + SQUEEZE
            share = min(
                share, _share(twists[links[own] - self._links.start], found.points[own], found.normals[own], play)
            )
        for item in self._scene.objects:
            if item.name in particles and (
                item.kind in ("rope", "soft") or (item.kind == "rigid" and not item.surface)
            ):
                share = min(share, self._share_on_particles(item, particles[item.name], X_WL, twists, reach))
        return wanted * share

    def _share_on_particles(
        self, item: SceneObject, points: np.ndarray, X_WL: np.ndarray, twists: np.ndarray, reach: float
    ) -> float:
        rows, reach = np.zeros((0, 6)), reach + float(item.particles.radii.max())
        for link in self._hand:
            gaps, normals = self._proximity.distances(self._links.start + link, X_WL[link], points, reach)
            near = np.flatnonzero(gaps < reach)
            rows = np.r_[rows, np.c_[np.full(len(near), link), near, gaps[near], normals[near]]]
        rows = rows[np.argsort(rows[:, 2])[:_MOST_CONTACTS]]
        links, index, gaps, normals = rows[:, 0].astype(int), rows[:, 1].astype(int), rows[:, 2], rows[:, 3:]
        radii, points = item.particles.radii[index], points[index]
        if item.kind == "soft":  # it gives way, so what counts is how much nearer its particles are than at rest
            rest = item.particles.positions[index]
            apart, at_rest = (np.linalg.norm(where[:, None] - where, axis=-1) for where in (points, rest))
            play = gaps[:, None] + gaps + apart - (1 - SQUASH) * at_rest
        elif item.kind == "rope":
            width = gaps[:, None] + gaps + np.abs(((points[:, None] - points) * normals).sum(-1))
            play = width - (1 - SQUASH) * (radii[:, None] + radii)
        else:
            play = (gaps - radii)[:, None] + gaps - radii + SQUEEZE
        return _share(twists[links], points, normals, play)


def _share(twists: np.ndarray, points: np.ndarray, normals: np.ndarray, play: np.ndarray) -> float:
    """Of a step with these `twists`, after which two opposed contacts have used up their `play` [N, N]."""
    approach = -((twists[:, :3] + np.cross(twists[:, 3:], points)) * normals).sum(1)
    closing = approach[:, None] + approach
    grips = (normals @ normals.T < _OPPOSED) & (closing > 0.5 * np.abs(approach).max(initial=1e-9))
    return float(np.clip((play[grips] / closing[grips]).min(initial=1), 0, 1))

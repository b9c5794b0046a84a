"""Sums up a deformable's particles as one pose, twist and force."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from realissim.correction.estimator import LEAST_SPEED_ERROR, UNSEEN_SPEED_ERROR
from realissim.geometry import poses
from realissim.scene.state import State, Status
from realissim.twin.snapshot import DeformableSnapshot

if TYPE_CHECKING:
    from realissim.correction.deformables.follower import Follower


def to_origin(arm: np.ndarray) -> np.ndarray:
    """[6, 6] from a twist at the centre of mass, which lies `arm` from the origin, to that at the origin."""
    x, y, z = arm
    result = np.eye(6)
    result[:3, 3:] = [[0, -z, y], [z, 0, -x], [-y, x, 0]]
    return result


def _best_turn(moments: np.ndarray) -> np.ndarray:
    """The quaternion that best takes vectors a to b, given the sum of their outer products b a^T (Horn's method)."""
    table = np.empty((4, 4))
    table[:3, :3], table[3, 3] = moments + moments.T - np.trace(moments) * np.eye(3), np.trace(moments)
    table[3, :3] = table[:3, 3] = (moments - moments.T)[[2, 0, 1], [1, 2, 0]]
    quaternion = np.linalg.eigh(table)[1][:, -1]
    return quaternion * np.copysign(1, quaternion[3])


def deformable_snapshot(follower: Follower, state: State, applied: np.ndarray, dt: float) -> DeformableSnapshot:
    """`applied` [P, 3] is how far the correction moved all particles."""
    item, verdict, own = follower.item, follower.verdict, follower.own
    assert item.elements is not None and item.element_sizes is not None
    shares = np.bincount(item.elements.ravel(), item.element_sizes.repeat(item.elements.shape[1]))
    shares = shares / shares.sum()
    particles, velocities = state.particle_poses[0, own], state.particle_twists[0, own, :3]
    center, thickness = shares @ particles[:, :3], item.particles.radii.max() ** 2 / 4
    arms = particles[:, :3] - center
    # The particles' own orientations settle the roll of a straight rope.
    rolled = thickness * np.einsum("n,nij->ij", shares, poses.rotation_matrix(particles[:, 3:]))
    turn = _best_turn(arms.T * shares @ (item.particles.positions - item.center_of_mass) + rolled)
    spread = arms.T * shares @ arms + thickness * np.eye(3)
    by_inertia = np.linalg.inv(np.trace(spread) * np.eye(3) - spread)
    twist = np.r_[shares @ velocities, by_inertia @ (shares @ np.cross(arms, velocities))]
    forces = item.mass * shares[:, None] * 2 * applied[own] / max(dt, 1e-3) ** 2 * (dt > 0)

    arm, per_error = poses.rotate(turn, item.center_of_mass), np.eye(6)
    per_error[3:, 3:] = by_inertia
    shift = to_origin(arm)
    per_error = shift @ per_error @ shift.T
    speed_error = LEAST_SPEED_ERROR + follower.surprise / max(dt, 0.01)
    return DeformableSnapshot(
        pose=np.r_[center - arm, turn],
        twist=shift @ twist,
        covariance=per_error * follower.error**2,
        twist_covariance=per_error * (speed_error if verdict.status is Status.TRACKED else UNSEEN_SPEED_ERROR) ** 2,
        visual_force=np.r_[forces.sum(0), np.cross(arms, forces).sum(0)],
        particles=particles[:, :3].copy(),
        status=verdict.status,
        residual=verdict.residual,
        visible=verdict.visible,
        particle_orientations=particles[:, 3:].copy(),
        particle_forces=forces,
    )

"""What one tick hands to topics, files and policies."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from realissim.scene.state import CameraSnapshot, Status


@dataclass(frozen=True, eq=False)
class ObjectSnapshot:
    """All values are finite. 6-vectors are linear then angular, in world axes."""

    pose: np.ndarray  # [7] X_WO: position, then quaternion xyzw
    twist: np.ndarray  # [6] m/s of the object frame's origin, rad/s
    covariance: np.ndarray  # [6, 6] of the origin's position and of small rotations about the world axes
    twist_covariance: np.ndarray  # [6, 6]
    visual_force: np.ndarray  # [6] N, N m about the centre of mass: what the cameras added to physics in this tick
    particles: np.ndarray  # [N, 3] m, in the world
    status: Status
    residual: float  # px: the typical distance between the rendered and the seen outline; 0 when unseen
    visible: float  # 0..1: the share of the outline that the best camera confirms


@dataclass(frozen=True, eq=False)
class DeformableSnapshot(ObjectSnapshot):
    """Pose and twist are those of the rigid motion that fits the particles best."""

    particle_orientations: np.ndarray  # [N, 4] xyzw: from the object's frame at rest to the world
    particle_forces: np.ndarray  # [N, 3] N, the visual force on each


@dataclass(frozen=True, eq=False)
class RobotSnapshot:
    joint_names: tuple[str, ...]
    positions: np.ndarray  # [J] rad or m
    velocities: np.ndarray  # [J]
    link_poses: np.ndarray  # [links, 7] X_WL


@dataclass(frozen=True, eq=False)
class Snapshot:
    time_ns: int
    objects: dict[str, ObjectSnapshot]  # the rigid objects
    robots: dict[str, RobotSnapshot]  # those whose joints have been heard
    cameras: dict[str, CameraSnapshot]  # those that have delivered a frame
    deformables: dict[str, DeformableSnapshot] = field(default_factory=dict)
    # [N, 3] RGB of the Gaussians of each object that has learnt colours; the same read-only array until they change.
    colors: dict[str, np.ndarray] = field(default_factory=dict)
    # "robot/link" -> [6] N, N m that objects exert on it, about its origin, in world axes; as physics predicts them.
    contacts: dict[str, np.ndarray] = field(default_factory=dict)

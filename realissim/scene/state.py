"""What changes from tick to tick. W counts worlds, B `Scene.bodies` and L `Scene.links`.

P counts the particles of all `Scene.deformables`, one object after the other.
Every 6-vector is linear then angular, in world axes, at the body's centre of mass.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

import numpy as np


class Status(str, Enum):
    LOCATING = "locating"  # the pose is a guess
    TRACKED = "tracked"  # the cameras confirm the pose
    PREDICTED = "predicted"  # unseen: physics alone
    LOST = "lost"  # the cameras contradict the pose


@dataclass(eq=False)
class State:
    """A batch of worlds at one instant, on the host."""

    body_poses: np.ndarray  # [W, B, 7] X_WO
    body_twists: np.ndarray  # [W, B, 6] m/s, rad/s
    body_active: np.ndarray  # [W, B] bool; an inactive body stays where it is and touches nothing
    link_poses: np.ndarray  # [W, L, 7] X_WL
    link_active: np.ndarray  # [W, L] bool; False until the robot's joints are known
    # A particle's pose is its position, and the rotation from its object's frame at rest to the world.
    particle_poses: np.ndarray = field(default_factory=lambda: np.zeros((1, 0, 7)))  # [W, P, 7]
    particle_twists: np.ndarray = field(default_factory=lambda: np.zeros((1, 0, 6)))  # [W, P, 6]


@dataclass(frozen=True, eq=False)
class ParticleCorrection:
    """Per particle of the deformables, a spring towards where the cameras see it."""

    displacement: np.ndarray  # [W, P, 3] m
    stiffness: np.ndarray  # [W, P, 3, 3] 1/m^2, the inverse covariance; zero leaves the particle to its material
    velocity_change: np.ndarray  # [W, P, 3] m/s


@dataclass(frozen=True, eq=False)
class Correction:
    """The visual forces of one tick: per body, a spring towards where the cameras see it. It acts once."""

    displacement: np.ndarray  # [W, B, 6] m, rad: from the predicted pose to the seen one
    stiffness: np.ndarray  # [W, B, 6, 6] the inverse covariance of the seen pose; zero leaves the body to physics
    twist_change: np.ndarray  # [W, B, 6] m/s, rad/s
    particles: ParticleCorrection | None = None


@dataclass(frozen=True, eq=False)
class CameraSnapshot:
    """What tracking has learnt about a camera."""

    X_WC: np.ndarray  # [7] the pose in use, with the learnt error taken out
    misalignment: float  # rad between the given pose and the one in use
    bumped: bool  # it has moved since the start, and counts for less
    residual: float  # px, as for objects
    brightness: float  # of its pictures, relative to the first
    useless: bool = False  # it has never confirmed an object, though other cameras have for a while

"""A snapshot as one row of `States`."""

from __future__ import annotations

import numpy as np

from realissim.scene.batches import States
from realissim.twin.snapshot import Snapshot


def states_of(snapshot: Snapshot) -> States:
    """With the guess for an object that is still `locating`. A snapshot has no speeds of single particles."""
    return States(
        poses={name: item.pose[None] for name, item in snapshot.objects.items()},
        joints={name: robot.positions[None] for name, robot in snapshot.robots.items()},
        particles={
            name: np.c_[item.particles, item.particle_orientations][None] for name, item in snapshot.deformables.items()
        },
        twists={name: item.twist[None] for name, item in snapshot.objects.items()},
        joint_velocities={name: robot.velocities[None] for name, robot in snapshot.robots.items()},
        contacts={name: wrench[None] for name, wrench in snapshot.contacts.items()},
    )

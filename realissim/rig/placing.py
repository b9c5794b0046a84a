"""A person who puts a prop where they are asked to, about."""

from __future__ import annotations

import zlib

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.backend import import_mujoco
from realissim.rig.world import World

SLIP = np.array([0.003, 0.003, 0, 0, 0, np.radians(2)])  # m and rad, at most
_FURTHEST = 10.0  # m


def place_by_hand(world: World, name: str, X_WO: np.ndarray) -> None:
    """The slip follows from the pose that is asked for, so that every policy meets the same start."""
    if name not in (names := [prop.name for prop in world.layout.props if prop.kind == "rigid"]):
        raise UserError(f"there is no rigid object {name!r:.60}. There is: {', '.join(names)}")
    if not ((np.abs(X_WO) < _FURTHEST).all() and abs(np.linalg.norm(X_WO[3:]) - 1) < 0.01):
        raise UserError(f"the pose of {name} is not a position near the table and a unit quaternion")
    rng, before = np.random.default_rng(zlib.crc32(X_WO.round(5).tobytes())), world.prop_pose(name)
    world.place_prop(name, poses.displace(poses.make(X_WO[:3], X_WO[3:]), rng.uniform(-1, 1, 6) * SLIP))
    model, data = world.model, world.data
    import_mujoco().mj_collision(model, data)
    touching = [{model.body(body).name for body in pair} for pair in model.geom_bodyid[data.contact.geom]]
    if any(name in pair and any(other.startswith(f"{arm.NAME}/") for other in pair) for pair in touching):
        world.place_prop(name, before)
        raise UserError(f"the arm is where {name} is wanted")

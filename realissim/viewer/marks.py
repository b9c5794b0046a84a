"""What is drawn on the moving objects: particles, visual forces and names."""

from __future__ import annotations

import numpy as np
import viser

from realissim.geometry import poses
from realissim.scene.description import SceneObject
from realissim.scene.state import Status
from realissim.twin.snapshot import DeformableSnapshot, ObjectSnapshot
from realissim.viewer.style import FORCE, STATUS_COLORS, place

ARROW_SCALE = 0.05  # m of arrow for each m/s^2 that a force gives to what it acts on
SHORTEST, LONGEST = 0.006, 0.15  # m; a shorter arrow is not drawn
MOST_ARROWS, PARTICLE_SHARE = 60, 0.2  # on one deformable, and their size beside that of a rigid object's
CLEARANCE = 0.008  # m above an object, whose Gaussians would hide an arrow inside it


def force_arrows(item: SceneObject, state: ObjectSnapshot) -> np.ndarray:
    """[N, 2, 3] tails and tips in the world: one for a rigid object, and the strongest of a deformable's."""
    if isinstance(state, DeformableSnapshot):
        tails = state.particles + np.outer(item.particles.radii + CLEARANCE, (0, 0, 1))
        arrows, size = ARROW_SCALE * state.particle_forces * len(tails) / item.mass, PARTICLE_SHARE
    else:
        tails = poses.transform_points(state.pose, item.center_of_mass[None])
        tails[:, 2] = (state.particles[:, 2] + item.particles.radii).max() + CLEARANCE
        arrows, size = ARROW_SCALE * state.visual_force[None, :3] / item.mass, 1.0
    lengths = np.linalg.norm(arrows, axis=1)
    shown = np.argsort(-lengths)[: min((size * lengths > SHORTEST).sum(), MOST_ARROWS)]
    tips = tails[shown] + size * arrows[shown] * np.minimum(LONGEST / lengths[shown, None], 1)
    return np.stack([tails[shown], tips], 1).astype(np.float32)


class Marks:
    """Of one object, under /particles, /forces and /names."""

    def __init__(self, api: viser.SceneApi, number: int, item: SceneObject) -> None:
        self._item = item
        self._particles = api.add_point_cloud(
            f"/particles/{number}",
            item.particles.positions,
            STATUS_COLORS[Status.TRACKED],
            point_size=2 * float(np.median(item.particles.radii)),
            point_shape="circle",
            precision="float32",
            visible=False,
        )
        shaft = 0.002 if item.kind == "rigid" else 0.001  # m
        self._arrows = api.add_arrows(
            f"/forces/{number}",
            np.eye(3)[None, :2],
            FORCE,
            shaft_radius=shaft,
            head_radius=2.5 * shaft,
            head_length=5 * shaft,
            visible=False,
        )
        self._name = api.add_label(f"/names/{number}", item.name, anchor="bottom-center", visible=False)

    def update(self, state: ObjectSnapshot, particles: bool) -> None:
        found = state.status is not Status.LOCATING
        if particles:
            self._particles.colors = np.array(STATUS_COLORS[state.status], np.uint8)
            if is_deformable := isinstance(state, DeformableSnapshot):
                self._particles.points = state.particles.astype(np.float32)
            place(self._particles, (poses.IDENTITY if is_deformable else state.pose) if found else None)
        if len(arrows := force_arrows(self._item, state)):
            self._arrows.points = arrows
        self._arrows.visible = len(arrows) > 0
        self._name.text = self._item.name + ("" if state.status is Status.TRACKED else f": {state.status.value}")
        above = np.append(state.particles[:, :2].mean(0), state.particles[:, 2].max() + 0.05)
        place(self._name, poses.make(above) if found else None)

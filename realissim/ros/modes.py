"""What each mode makes of a scene."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from realissim.errors import UserError
from realissim.scene.description import Scene
from realissim.scene.robot import Robot

MODES = ("mirror", "offline")


def check_mode(mode: str) -> None:
    if mode == "lead":
        raise UserError("This version does not command robots, so it has no mode 'lead'. Use mirror or offline.")
    if mode not in MODES:
        raise UserError(f"There is no mode '{mode}'. Use mirror or offline.")


def offline_scene(scene: Scene) -> Scene:
    for body in (*scene.bodies, *scene.deformables):
        if body.pose is None:
            raise UserError(
                f"{scene.path}: objects.{body.name} has no `pose`, and offline no camera can locate it. Give it one."
            )
    return replace(scene, cameras=())


def default_joints(robot: Robot) -> np.ndarray:
    """Zero, or the limit nearest to it."""
    nearest_zero = {joint.name: min(max(0.0, joint.lower), joint.upper) for joint in robot.joints}
    return np.array([nearest_zero[name] for name in robot.joint_names])

"""Catches poses that are well-formed but cannot be meant, which would otherwise give a plausible wrong answer."""

from __future__ import annotations

import numpy as np

from realissim.errors import UserError
from realissim.geometry import conventions, poses
from realissim.scene.description import Scene, SceneObject

MAX_SINKING = 0.015  # m that a body may start below the ground: real calibrations are about that far out
MAX_ELEVATION = np.radians(10)  # of a camera's axis, unless an object is up there
NEAR_AXIS = np.radians(45)


def check_camera(X_WC: np.ndarray, scene: Scene) -> None:
    """Refuses a fixed camera that cannot see the table."""
    up = scene.ground[:3]
    height = up @ X_WC[:3] + scene.ground[3]
    centres = [poses.transform_points(b.pose, b.center_of_mass) for b in scene.bodies if b.pose is not None]
    targets = np.reshape(centres, (-1, 3))
    if height < 0:
        raise UserError(
            f"the camera is {-height:.3g} m under the ground. Give the camera's pose in the world, not the world's "
            "in the camera (OpenCV's extrinsics), and check `ground`."
        )
    alignment = _alignment(X_WC, targets)
    looks_up = _axis(X_WC) @ up > np.sin(MAX_ELEVATION) and alignment < np.cos(NEAR_AXIS)
    if looks_up or (0 < len(targets) == len(scene.bodies) and alignment < 0):
        raise UserError(f"the camera faces away from the table. {_likely_mend(X_WC, targets, up)}")


def check_object(item: SceneObject, ground: np.ndarray) -> None:
    """Refuses a body that starts in the ground. A fixture may reach below it, as a table's legs do."""
    if item.pose is None or item.kind == "static":
        return
    heights = poses.transform_points(item.pose, item.particles.positions) @ ground[:3] + ground[3]
    depth = (item.particles.radii - heights).max()
    if depth > min(MAX_SINKING, max(0.4 * np.ptp(heights), MAX_SINKING / 3)):
        raise UserError(
            f"the object reaches {depth * 1000:.0f} mm under the ground. The pose is that of its file's origin: raise "
            f"it by {depth:.3f} m, check `ground` and that the orientation is [x, y, z, w], or remove `pose` to have "
            "the object located."
        )


def _axis(X_WC: np.ndarray) -> np.ndarray:
    return poses.rotation_matrix(X_WC[3:])[:, 2]


def _alignment(X_WC: np.ndarray, targets: np.ndarray) -> float:
    """The cosine of the angle from the optical axis to the target nearest to it."""
    rays = targets - X_WC[:3]
    return float((rays @ _axis(X_WC) / (np.linalg.norm(rays, axis=1) + 1e-9)).max(initial=-1))


def _likely_mend(X_WC: np.ndarray, targets: np.ndarray, up: np.ndarray) -> str:
    rule = "The pose is that of the optical frame (x right, y down, z forward), with the quaternion as [x, y, z, w]."
    readings = {
        "is written w first": poses.make(X_WC[:3], conventions.xyzw_from_wxyz(X_WC[3:])),
        "has Blender's or OpenGL's axes (z backward)": conventions.optical_from_blender(X_WC),
        "is that of `camera_link` (x forward)": conventions.optical_from_camera_link(X_WC),
    }
    scores = {k: _alignment(X, targets) if len(targets) else -_axis(X) @ up for k, X in readings.items()}
    best = max(scores, key=lambda reading: scores[reading])
    if not len(targets) or scores[best] < np.cos(NEAR_AXIS):
        return f"{rule} Blender's axes, `camera_link` and a quaternion with w first are the usual causes."
    return f"{rule} If this one {best}, use `orientation: {(readings[best][3:].round(6) + 0.0).tolist()}`."


def check_center_of_mass(item: SceneObject) -> None:
    lower, upper = item.bounds
    if ((item.center_of_mass < lower) | (item.center_of_mass > upper)).any():
        span = f"{lower.round(4).tolist()} to {upper.round(4).tolist()}"
        raise UserError(f"lies outside the object, which spans {span}. Give metres in the object's own frame.")

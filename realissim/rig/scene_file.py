"""Writes the scene file that a careful user would write for a rig, with its meshes and URDF."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from realissim.geometry import poses
from realissim.rig import arm, shapes
from realissim.rig.layout import Layout, Prop, RigCamera

JOINT_STATES_TOPIC = "/joint_states"


@dataclass(frozen=True)
class Known:
    """What the scene file's author knows."""

    shapes: bool = True  # else each object is given by `near`, to be scanned
    start_poses: bool = True
    camera_poses: bool = True


def pose_entry(pose: np.ndarray) -> dict[str, list[float]]:
    rounded = (pose.round(6) + 0.0).tolist()  # adding zero turns -0.0 into 0.0
    return {"position": rounded[:3], "orientation": rounded[3:]}


def mount_entry(pose: np.ndarray, parent_link: str | None) -> dict[str, Any]:
    return {"pose": pose_entry(pose), **({"parent_link": f"{arm.NAME}/{parent_link}"} if parent_link else {})}


def camera_topics(camera: RigCamera) -> dict[str, str]:
    topics = {"image_topic": "color/image_raw/compressed", "info_topic": "color/camera_info"}
    if camera.has_depth:
        topics["depth_topic"] = "aligned_depth_to_color/image_raw"
    if camera.has_mask:
        topics["mask_topic"] = "mask"
    return {key: f"/{camera.name}/{topic}" for key, topic in topics.items()}


def write_scene(layout: Layout, folder: Path, rng: np.random.Generator, known: Known) -> None:
    shutil.copyfile(arm.URDF, folder / arm.URDF.name)
    objects = {}
    for prop in layout.props:
        if known.shapes:
            shapes.write_obj(prop.shape, folder / f"{prop.name}.obj")
            objects[prop.name] = _object_entry(prop, rng, known.start_poses)
        else:
            objects[prop.name] = _near_entry(prop.kind, poses.transform_points(prop.pose, prop.shape.top))
    robot = {
        "urdf": arm.URDF.name,
        "joint_states_topic": JOINT_STATES_TOPIC,
        "pose": pose_entry(poses.IDENTITY),
        "tool_link": arm.TOOL_LINK,
        "friction": arm.FRICTION,
    }
    describe = _camera_entry if known.camera_poses else camera_topics
    cameras = {camera.name: describe(camera) for camera in layout.cameras}
    scene = {
        "format": 1,
        "world_frame": "world",
        "ground": [0, 0, 1, 0],
        "cameras": cameras,
        "robots": {arm.NAME: robot},
        "objects": objects,
    }
    (folder / "scene.yaml").write_text(yaml.safe_dump(scene, sort_keys=False, default_flow_style=None, width=120))


def _camera_entry(camera: RigCamera) -> dict[str, Any]:
    return camera_topics(camera) | mount_entry(camera.pose, camera.parent_link)


def _near_entry(kind: str, point: np.ndarray) -> dict[str, Any]:
    return {"kind": kind, "near": (point.round(3) + 0.0).tolist()}


def _object_entry(prop: Prop, rng: np.random.Generator, gives_start_pose: bool) -> dict[str, Any]:
    """Colour, mass, friction and start pose are guesses; the mesh and a fixture's pose are exact."""

    def guessed(value: float) -> float:
        return round(float(value * (1 + rng.choice([-1, 1]) * rng.uniform(0.08, 0.2))), 2)

    entry: dict[str, Any] = {"kind": prop.kind, "mesh": f"{prop.name}.obj"}
    if prop.shape.texture is None:
        entry["color"] = (prop.color + rng.uniform(-0.04, 0.04, 3)).clip(0, 1).round(2).tolist()
    if prop.kind == "static":
        return {**entry, "pose": pose_entry(prop.pose)}
    entry |= {"mass": guessed(prop.mass), "friction": guessed(prop.friction)}
    if gives_start_pose:
        slip = rng.uniform(-1, 1, 6) * (0.003, 0.003, 0, 0, 0, np.radians(2))
        entry["pose"] = pose_entry(poses.displace(prop.pose, slip))
    return entry

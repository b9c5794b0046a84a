"""Writes the scene file that a careful user would write for a rig, with its meshes and URDF."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from realissim.geometry import poses
from realissim.rig import arm, shapes
from realissim.rig.deformables import Deformable
from realissim.rig.layout import Layout, Prop, RigCamera

JOINT_STATES_TOPIC = "/joint_states"
COMMAND_TOPIC, GRIPPER_ACTION = "/arm_controller/joint_trajectory", "/gripper/gripper_cmd"
LIMITS_FILE = "joint_limits.yaml"


@dataclass(frozen=True)
class Known:
    """What the scene file's author knows."""

    shapes: bool = True  # else each object is given by `near`, to be scanned
    start_poses: bool = True
    camera_poses: bool = True
    objects: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # keys that take the place of guesses
    virtual_cameras: Mapping[str, Any] = field(default_factory=dict)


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
    """Writes `scene.yaml`. Deformables that it leaves to a scan are declared from their shapes in `declared.yaml`."""
    (folder / arm.URDF.name).write_text(arm.description(layout.has_gripper))
    if layout.takes_commands:
        _write_limits(folder / LIMITS_FILE)
    if not known.shapes:
        points = {prop.name: (prop.kind, poses.transform_points(prop.pose, prop.shape.top)) for prop in layout.props}
        points |= {deformable.name: (deformable.kind, deformable.top) for deformable in layout.deformables}
        objects = {name: {"kind": kind, "near": (top.round(3) + 0.0).tolist()} for name, (kind, top) in points.items()}
        _write_yaml(folder / "scene.yaml", layout, known, objects)
    if known.shapes or layout.deformables:
        objects = {prop.name: _declare_prop(prop, folder, rng, known.start_poses) for prop in layout.props}
        objects |= {deformable.name: _declare_deformable(deformable, folder, rng) for deformable in layout.deformables}
        _write_yaml(folder / ("scene.yaml" if known.shapes else "declared.yaml"), layout, known, objects)


def _write_limits(path: Path) -> None:
    entry: dict[str, Any] = {}
    for quantity, limit in arm.COMMAND_LIMITS.items():
        entry |= {f"has_{quantity}_limits": True, f"max_{quantity}": limit}
    path.write_text(yaml.safe_dump({"joint_limits": {joint: dict(entry) for joint in arm.JOINTS}}, sort_keys=False))


def _write_yaml(path: Path, layout: Layout, known: Known, objects: dict[str, Any]) -> None:
    robot = {
        "urdf": arm.URDF.name,
        "joint_states_topic": JOINT_STATES_TOPIC,
        "pose": pose_entry(poses.IDENTITY),
        "tool_link": arm.TOOL_LINK,
        "friction": layout.arm_friction,
    }
    if layout.takes_commands:
        start = dict(zip(layout.joints, (layout.start_joints.round(4) + 0.0).tolist(), strict=True))
        robot |= {"command_topic": COMMAND_TOPIC, "joint_limits": LIMITS_FILE, "start_joints": start}
    if layout.has_gripper:
        action = {"action": GRIPPER_ACTION} if layout.takes_commands else {}
        robot["gripper"] = {"joint": arm.FINGER, **action, "effort": arm.GRIP_FORCE}
    cameras = {
        camera.name: camera_topics(camera) | (_declare_mount(camera) if known.camera_poses else {})
        for camera in layout.cameras
    }
    scene = {
        "format": 1,
        "world_frame": "world",
        "ground": [0, 0, 1, 0],
        "cameras": cameras,
        **({"virtual_cameras": known.virtual_cameras} if known.virtual_cameras else {}),
        "robots": {arm.NAME: robot},
        "objects": {name: entry | known.objects.get(name, {}) for name, entry in objects.items()},
    }
    path.write_text(yaml.safe_dump(scene, sort_keys=False, default_flow_style=None, width=120))


def _declare_mount(camera: RigCamera) -> dict[str, Any]:
    return mount_entry(camera.pose if camera.declared_pose is None else camera.declared_pose, camera.parent_link)


def _guessed(value: float, rng: np.random.Generator, digits: int = 2) -> float:
    return round(float(value * (1 + rng.choice([-1, 1]) * rng.uniform(0.08, 0.2))), digits)


def _guessed_color(color: np.ndarray, rng: np.random.Generator) -> list[float]:
    return (color + rng.uniform(-0.04, 0.04, 3)).clip(0, 1).round(2).tolist()


def _declare_prop(prop: Prop, folder: Path, rng: np.random.Generator, gives_start_pose: bool) -> dict[str, Any]:
    """Colour, mass, friction and start pose are guesses; the mesh and a fixture's pose are exact."""
    entry: dict[str, Any] = {"kind": prop.kind, "mesh": f"{prop.name}.obj"}
    shapes.write_obj(prop.shape, folder / entry["mesh"])
    if prop.shape.texture is None:
        entry["color"] = _guessed_color(prop.color, rng)
    if prop.kind == "static":
        return {**entry, "pose": pose_entry(prop.pose)}
    entry |= {"mass": _guessed(prop.mass, rng), "friction": prop.declared_friction or _guessed(prop.friction, rng)}
    if gives_start_pose:
        slip = rng.uniform(-1, 1, 6) * (0.003, 0.003, 0, 0, 0, np.radians(2))
        entry["pose"] = pose_entry(poses.displace(prop.pose, slip))
    return entry


def _declare_deformable(deformable: Deformable, folder: Path, rng: np.random.Generator) -> dict[str, Any]:
    """Shape and place are exact, mass and friction are guesses, and the stiffness is left to the defaults."""
    entry: dict[str, Any] = {"kind": deformable.kind}
    if deformable.kind == "rope":
        color = _guessed_color(deformable.texture.mean((0, 1)) / 255, rng)
        entry |= {"polyline": deformable.points.round(5).tolist(), "radius": deformable.radius, "color": color}
    else:
        entry |= {"mesh": f"{deformable.name}.obj", "pose": pose_entry(deformable.frame)}
        shapes.write_obj(deformable.shape, folder / entry["mesh"])
    if deformable.kind == "cloth":
        entry["thickness"] = 2 * deformable.radius
    return entry | {"mass": _guessed(deformable.mass, rng, 3), "friction": _guessed(deformable.friction, rng)}

"""An RViz layout for a scene. No one file suits all, since topics are named after objects, robots and cameras."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import yaml

from realissim.errors import UserError
from realissim.recording.topics import absolute
from realissim.ros.context import checked_namespace
from realissim.ros.frame_names import FrameNames
from realissim.scene.names import topic_token
from realissim.scene.schema import read_scene_file

Entry = dict[str, Any]


def open_rviz(scene_path: Path, namespace: str, ros_args: Sequence[str]) -> NoReturn:
    """Becomes rviz2."""
    text = layout(scene_path, namespace)
    if (program := shutil.which("rviz2")) is None:
        raise UserError(
            "rviz2 is not on the path. Source a ROS installation that has it, or use `realissim run --viewer`."
        )
    with tempfile.NamedTemporaryFile("w", prefix="realissim-", suffix=".rviz", delete=False) as file:
        file.write(text)
    os.execv(program, [program, "-d", file.name, *ros_args])


def write_layout(scene_path: Path, namespace: str, out: Path, overwrite: bool) -> None:
    text = layout(scene_path, namespace)
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists. Name another file, or pass --overwrite.")
    out.write_text(text)


def layout(scene_path: Path, namespace: str) -> str:
    """The text of an .rviz file. Only the scene's names are read, so its meshes and descriptions need not be there."""
    scene, base = read_scene_file(scene_path), checked_namespace(namespace).rstrip("/")
    moving = [name for name, entry in scene.objects.items() if entry.kind != "static"]
    images = []
    for name, camera in scene.cameras.items():
        # Best effort hears a driver of either kind.
        images.append(_display("Image", f"{name} (real)", _topic(absolute(camera.image_topic), "Best Effort")))
        if name not in scene.virtual_cameras:
            images.append(_display("Image", f"{name} (twin)", _topic(f"{base}/cameras/{topic_token(name)}/image_raw")))
    images += [
        _display("Image", f"{name} (virtual)", _topic(f"{base}/cameras/{topic_token(name)}/image_raw"))
        for name in scene.virtual_cameras
    ]
    displays = [
        _display("Grid", "Grid", {"Cell Size": 0.1, "Plane Cell Count": 20}),
        _display("MarkerArray", "Objects, status and visual forces", _topic(f"{base}/markers")),
        _cloud("Gaussians", _topic(f"{base}/gaussians"), "RGB8"),
        _cloud("Surroundings", _topic(f"{base}/surroundings", durability="Transient Local"), "RGB8"),
        _group(
            "Particles",
            [_cloud(name, _topic(f"{base}/objects/{topic_token(name)}/particles"), "FlatColor") for name in moving],
        ),
        _group("Robots", [_robot(name, base) for name in scene.robots]),
        _group("Cameras", images),
        _display("TF", "TF", {"Marker Scale": 0.2, "Enabled": False, "Value": False}),
    ]
    view = {"Class": "rviz_default_plugins/Orbit", "Name": "Current View", "Distance": 1.5, "Pitch": 0.6, "Yaw": 0.6}
    manager = {
        "Class": "",
        "Name": "root",
        "Enabled": True,
        "Value": True,
        "Global Options": {"Fixed Frame": scene.world_frame, "Background Color": "48; 48; 48", "Frame Rate": 30},
        "Displays": displays,
        "Tools": [{"Class": f"rviz_default_plugins/{name}"} for name in ("MoveCamera", "FocusCamera", "Measure")],
        "Views": {"Current": view | {"Focal Point": {"X": 0.4, "Y": 0.0, "Z": 0.1}}},
    }
    panels = [{"Class": "rviz_common/Displays", "Name": "Displays"}]
    window = {"Width": 1400, "Height": 1000}
    return yaml.safe_dump(
        {"Panels": panels, "Visualization Manager": manager, "Window Geometry": window}, sort_keys=False
    )


def _display(kind: str, name: str, properties: Entry) -> Entry:
    return {"Class": f"rviz_default_plugins/{kind}", "Name": name, "Enabled": True, "Value": True, **properties}


def _group(name: str, displays: list[Entry]) -> Entry:
    return {"Class": "rviz_common/Group", "Name": name, "Enabled": True, "Displays": displays}


def _topic(name: str, reliability: str = "Reliable", durability: str = "Volatile", key: str = "Topic") -> Entry:
    qos = {"History Policy": "Keep Last", "Depth": 5, "Reliability Policy": reliability}
    return {key: {"Value": name, **qos, "Durability Policy": durability}}


def _cloud(name: str, topic: Entry, coloring: str) -> Entry:
    style = {"Style": "Flat Squares", "Size (m)": 0.003, "Position Transformer": "XYZ", "Color Transformer": coloring}
    return _display("PointCloud2", name, topic | style)


def _robot(name: str, base: str) -> Entry:
    description = f"{base}/robots/{topic_token(name)}/robot_description"
    topic = _topic(description, durability="Transient Local", key="Description Topic")
    return _display(
        "RobotModel", name, {"Description Source": "Topic", "TF Prefix": FrameNames(base).robot(name), **topic}
    )

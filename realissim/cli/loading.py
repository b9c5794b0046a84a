"""Loads a scene whose robots may take their URDF from a recording."""

from __future__ import annotations

from pathlib import Path

from realissim.recording.source import read_robot_descriptions
from realissim.scene.description import Scene
from realissim.scene.loader import description_topics, load_scene


def scene_for_recording(scene_path: Path, recording_path: Path) -> Scene:
    return load_scene(scene_path, read_robot_descriptions(recording_path, description_topics(scene_path)))

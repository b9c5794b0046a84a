"""Collects what really happened in a rig, and writes `truth.npz` and `truth.json`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from realissim.geometry import poses
from realissim.rig.scene_file import mount_entry
from realissim.rig.world import World

POINTS = 48  # material points on each prop's surface


class TruthLog:
    def __init__(self, world: World, epoch_ns: int) -> None:
        self._world, self._epoch_ns = world, epoch_ns
        self._times: list[float] = []
        self._poses: dict[str, list[np.ndarray]] = {prop.name: [] for prop in world.layout.props}
        self._nodes: dict[str, list[np.ndarray]] = {deformable.name: [] for deformable in world.layout.deformables}

    def sample(self) -> None:
        self._times.append((self._epoch_ns + self._world.time_ns) / 10**9)
        for name, track in self._poses.items():
            track.append(self._world.prop_pose(name))
        for name, track in self._nodes.items():
            track.append(self._world.nodes(name))

    def write(self, folder: Path, events: list[dict[str, Any]], **notes: Any) -> None:
        """`events` are on the world's clock."""
        layout, epoch = self._world.layout, self._epoch_ns / 10**9
        arrays: dict[str, Any] = {"time": np.array(self._times)}
        for prop in layout.props:
            track = arrays[f"{prop.name}.pose"] = np.array(self._poses[prop.name])
            points = poses.transform_points(track[:, None], prop.shape.surface_points(POINTS))
            arrays[prop.name] = points.astype(np.float32)
        arrays |= {name: np.array(track, np.float32) for name, track in self._nodes.items()}
        np.savez_compressed(folder / "truth.npz", **arrays)
        notes |= {
            "latency_s": 0.0,
            "objects": {
                prop.name: {"mass": prop.mass, "friction": prop.friction, "center_of_mass": [*prop.center_of_mass]}
                for prop in layout.props
                if prop.kind == "rigid"
            },
            "cameras": {
                camera.name: mount_entry(camera.pose, camera.parent_link)
                | {"gain": camera.gain, "latency_s": camera.latency}
                for camera in layout.cameras
            },
            "events": [{**event, "start": epoch + event["start"], "end": epoch + event["end"]} for event in events],
        }
        for deformable in layout.deformables:
            keys = ("kind", "mass", "friction", "radius", "young")
            notes["objects"][deformable.name] = {key: getattr(deformable, key) for key in keys}
        if (board := layout.board) is not None:
            pattern = {key: getattr(board, key) for key in ("squares", "square", "marker", "dictionary")}
            notes["board"] = pattern | mount_entry(board.pose, board.parent_link)
        (folder / "truth.json").write_text(json.dumps(notes, indent=1) + "\n")

"""Reads a run's folder back as snapshots, one at a time. They hold what drawing needs; twists and forces are zero."""

from __future__ import annotations

import csv
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene.description import Scene, SceneObject
from realissim.scene.state import Status
from realissim.twin import state_log
from realissim.twin.results import POSES, STATES, SUMMARY, parse_time
from realissim.twin.snapshot import DeformableSnapshot, ObjectSnapshot, RobotSnapshot, Snapshot

SAME_SIZE = 0.15  # of an object's length; versions may fill the same mesh with other particles


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / POSES).is_file():
            raise UserError(f"{folder} holds no {POSES}. Name a folder that `track` or `run --out` wrote.")
        self.has_states = (folder / STATES).is_file()  # the first version wrote only the rigid objects' poses
        try:
            self.summary: Mapping[str, Any] = dict(json.loads((folder / SUMMARY).read_bytes()))
        except (OSError, ValueError, TypeError):  # nothing that is drawn depends on it
            self.summary = {}

    def snapshots(self, scene: Scene) -> Iterator[Snapshot]:
        """Raises `UserError` at the first tick that is damaged or does not fit the scene."""
        path = self.folder / (STATES if self.has_states else POSES)
        restorer = _Restorer(scene, self.folder)
        with path.open(encoding="utf-8", newline="") as file, _blaming(path):
            lines = (line for line in file if line.endswith("\n"))  # a kill may cut the last one short
            for tick in restorer.ticks(lines) if self.has_states else _ticks_of_poses(lines):
                yield restorer.snapshot(tick)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, csv.Error) as error:
        raise UserError(f"{path} is damaged ({type(error).__name__}: {error}). Track the recording again.") from error


def _ticks_of_poses(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    count = 0  # of objects
    for time, rows in itertools.groupby(csv.DictReader(lines), lambda row: row["time"]):
        objects = {
            row["object"]: {
                "status": row["status"],
                "pose": [row[key] for key in ("x", "y", "z", "qx", "qy", "qz", "qw")],
            }
            for row in rows
        }
        if len(objects) >= (count := count or len(objects)):
            yield {"time_ns": parse_time(time), "objects": objects, "robots": {}}


def _finite(values: Any, *shape: int) -> np.ndarray:
    if not np.isfinite(array := np.array(values, float).reshape(shape)).all():
        raise ValueError("a number is not finite")
    return array


class _Restorer:
    def __init__(self, scene: Scene, folder: Path) -> None:
        self._scene, self._folder = scene, folder
        self._objects = {item.name: item for item in (*scene.bodies, *scene.deformables)}
        self._robots = {robot.name: robot for robot in scene.robots}
        self._colors: dict[str, np.ndarray] = {}

    def ticks(self, lines: Iterator[str]) -> Iterator[dict[str, Any]]:
        header = json.loads(next(lines, ""))
        if header["content"] != state_log.CONTENT:
            raise ValueError("it is another kind of file")
        if header["format"] > state_log.FORMAT:
            raise UserError(
                f"{self._folder / STATES} has format {header['format']}, newer than this version reads "
                f"({state_log.FORMAT}). Upgrade realissim."
            )
        for body in self._scene.bodies:
            if body.name in header["sizes"]:
                size = state_log.size_of(body.particles.positions)
                allowed = SAME_SIZE * np.ptp(size, axis=0).max() + body.particles.radii.max()
                if np.abs(_finite(header["sizes"][body.name], 2, 3) - size).max() > allowed:
                    raise self._mismatch(f"its '{body.name}' has another size or origin")
        return map(json.loads, lines)

    def snapshot(self, tick: Mapping[str, Any]) -> Snapshot:
        self._require_same("objects", tick["objects"].keys(), self._objects.keys())
        objects = {name: self._object(item, tick["objects"][name]) for name, item in self._objects.items()}
        return Snapshot(
            time_ns=int(tick["time_ns"]),
            objects={name: item for name, item in objects.items() if not isinstance(item, DeformableSnapshot)},
            robots={name: self._robot(name, joints) for name, joints in tick["robots"].items()},
            cameras={},
            deformables={name: item for name, item in objects.items() if isinstance(item, DeformableSnapshot)},
            colors=dict(self._colors),
        )

    def _object(self, item: SceneObject, entry: Mapping[str, Any]) -> ObjectSnapshot:
        if "colors" in entry:
            self._recolor(item, entry["colors"])
        pose, status, still, certain = _finite(entry["pose"], 7), Status(entry["status"]), np.zeros(6), np.zeros((6, 6))
        motion = pose, still, certain, certain, still
        if ("particles" in entry) == (item.kind == "rigid"):
            raise self._mismatch(f"its '{item.name}' is not `kind: {item.kind}`")
        if item.kind == "rigid":
            return ObjectSnapshot(*motion, poses.transform_points(pose, item.particles.positions), status, 0.0, 0.0)
        rows = _finite(state_log.unpacked(entry["particles"], "<f4"), -1, 7)
        if len(rows) != len(item.particles):
            raise self._mismatch(f"its '{item.name}' has {len(rows)} particles, not {len(item.particles)}")
        return DeformableSnapshot(*motion, rows[:, :3], status, 0.0, 0.0, rows[:, 3:], np.zeros((len(rows), 3)))

    def _recolor(self, item: SceneObject, change: Mapping[str, Any] | None) -> None:
        colors = self._colors.pop(item.name, item.gaussians.colors).copy()
        if change is None:
            return
        if change["count"] != len(colors):
            raise self._mismatch(f"its '{item.name}' has {change['count']} Gaussians, not {len(colors)}")
        colors[state_log.unpacked(change["at"], "<u4")] = _finite(state_log.unpacked(change["rgb"], "<f4"), -1, 3)
        self._colors[item.name] = colors

    def _robot(self, name: str, joints: Mapping[str, float]) -> RobotSnapshot:
        if (robot := self._robots.get(name)) is None:
            raise self._mismatch(f"it has a robot '{name}'")
        self._require_same(f"joints of '{name}'", joints.keys(), robot.joint_names)
        positions = _finite([joints[joint] for joint in robot.joint_names], len(joints))
        return RobotSnapshot(robot.joint_names, positions, np.zeros_like(positions), robot.link_poses(positions))

    def _require_same(self, what: str, stored: Collection[str], declared: Collection[str]) -> None:
        if set(stored) != set(declared):
            theirs, ours = (", ".join(names) or "none" for names in (stored, declared))
            raise self._mismatch(f"the {what} in it are {theirs}, and in the scene {ours}")

    def _mismatch(self, how: str) -> UserError:
        return UserError(
            f"The run in {self._folder} belongs to another scene than {self._scene.path or 'this one'}: {how}. "
            "Give the scene that was tracked; virtual cameras, fixtures and surroundings may be added to it."
        )

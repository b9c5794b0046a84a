"""An episode's ticks as columns: one row a tick, under the keys (group, object or robot)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields

import numpy as np

from realissim.errors import UserError
from realissim.recording.episode_blocks import Columns, packed
from realissim.scene.batches import Arrays, States, Targets
from realissim.scene.description import Scene
from realissim.scene.names import suggestion
from realissim.scene.robot import Robot

TIME, ARMED = ("time", ""), ("armed", "")
STATE_GROUPS = tuple(field.name for field in fields(States))
POSE_GROUPS = ("poses", "particles", "tools", "fits")
# Stored as their places in these lists, so entries may only be added at the end.
CODES = {
    "statuses": ("locating", "tracked", "predicted", "lost"),
    "command_kinds": ("none", "joints", "trajectory", "tool", "twist"),
    "commanders": ("none", "policy", "teleop"),
}
_TRAJECTORY, _TWIST = (CODES["command_kinds"].index(kind) for kind in ("trajectory", "twist"))


def group(columns: Columns, wanted: str) -> Arrays:
    return {name: array for (own, name), array in columns.items() if own == wanted}


def is_moving(kinds: np.ndarray) -> np.ndarray:
    """Where a command's target is no goal to reach some time, but where the robot should be at the next tick."""
    return (kinds == _TRAJECTORY) | (kinds == _TWIST)


def columns_of(states: States) -> Columns:
    return {(key, name): array for key in STATE_GROUPS for name, array in getattr(states, key).items()}


def ticks_block(scene: Scene, columns: Columns) -> bytes:
    """Adds the tools' poses, so that readers need no scene. Numbers are stored as float32, which physics uses too."""
    columns = dict(columns)
    for robot in scene.robots:
        if robot.tool_link is not None and ("joints", robot.name) in columns:
            _add_tools(robot, columns)
    return packed({"kind": "ticks"}, {key: a.astype("<f4") if a.dtype.kind == "f" else a for key, a in columns.items()})


def colors_block(time_ns: int, colors: Mapping[str, np.ndarray]) -> bytes:
    arrays = {("colors", name): np.rint(255 * rgb.clip(0, 1)).astype(np.uint8) for name, rgb in colors.items()}
    return packed({"kind": "colors", "time_ns": int(time_ns)}, arrays)


def _add_tools(robot: Robot, columns: Columns) -> None:
    name, tool = robot.name, [link.name for link in robot.links].index(str(robot.tool_link))
    joints = columns["joints", name]
    columns["tools", name] = robot.link_poses(joints)[:, tool]
    if (told := columns.get(("commanded_joints", name))) is not None:
        tools = np.array(columns.get(("commanded_tools", name), np.full((len(joints), 7), np.nan)))
        chain = [robot.joint_names.index(joint) for joint in robot.chain(str(robot.tool_link))]
        if (rows := np.isnan(tools[:, 0]) & np.isfinite(told[:, chain]).any(1)).any():
            tools[rows] = robot.link_poses(np.where(np.isnan(told), joints, told)[rows])[:, tool]
            columns["commanded_tools", name] = tools


def joined(parts: Sequence[Columns]) -> Columns:
    """Where a part lacks a column, nothing touched and nothing was commanded. Raises `ValueError` on a misfit."""
    if len(parts) == 1:
        return dict(parts[0])
    columns = {}
    for key, example in {key: array for part in parts for key, array in part.items()}.items():
        absent = np.nan if key[0].startswith("commanded_") or key[0] == "measured_joints" else 0
        columns[key] = np.concatenate(
            [
                part[key] if key in part else np.full((len(part[TIME]), *example.shape[1:]), absent, example.dtype)
                for part in parts
            ]
        )
    return columns


def simulated_columns(scene: Scene, times_ns: Sequence[int] | np.ndarray, states: States, targets: Targets) -> Columns:
    """Raises `UserError` unless all fits the scene. `targets` may lack the last row."""
    times = np.asarray(times_ns)
    if times.ndim != 1 or not len(times) or times.dtype.kind not in "iu" or (times[1:] <= times[:-1]).any():
        raise UserError("An episode's `times_ns` must be one or more whole nanoseconds, each later than the last.")
    count, columns = len(times), {key: np.asarray(array, float) for key, array in columns_of(states).items()}
    for key, arrays in (("commanded_joints", targets.joints), ("commanded_tools", targets.tools)):
        for name, given in arrays.items():
            array = np.asarray(given, float)
            is_short = array.ndim == 2 and len(array) == count - 1
            columns[key, name] = np.r_[array, np.full((1, array.shape[1]), np.nan)] if is_short else array
    _check(scene, columns, count)
    for robot in scene.robots:
        kinds = np.zeros(count, np.uint8)
        for key, kind in (("commanded_joints", "joints"), ("commanded_tools", "tool")):
            if (key, robot.name) in columns:
                kinds[np.isfinite(columns[key, robot.name]).any(1)] = CODES["command_kinds"].index(kind)
        if ("joints", robot.name) in columns:
            columns["command_kinds", robot.name], columns["commanders", robot.name] = kinds, kinds.clip(0, 1)
    for item in (*scene.bodies, *scene.deformables):
        status = "predicted" if item.name in states.poses or item.name in states.particles else "locating"
        columns["statuses", item.name] = np.full(count, CODES["statuses"].index(status), np.uint8)
    return {TIME: times.astype("<i8"), **columns}


def shapes_in(scene: Scene) -> dict[str, dict[str, tuple[int, ...]]]:
    """Of a row, by group and name."""
    joints: dict[str, tuple[int, ...]] = {robot.name: (len(robot.joint_names),) for robot in scene.robots}
    return {
        "poses": {body.name: (7,) for body in scene.bodies},
        "twists": {body.name: (6,) for body in scene.bodies},
        "particles": {item.name: (len(item.particles), 7) for item in scene.deformables},
        "particle_twists": {item.name: (len(item.particles), 6) for item in scene.deformables},
        "contacts": dict.fromkeys(scene.link_index, (6,)),
        "commanded_tools": {robot.name: (7,) for robot in scene.robots if robot.tool_link},
        **dict.fromkeys(("joints", "joint_velocities", "commanded_joints"), joints),
    }


def _check(scene: Scene, columns: Columns, count: int) -> None:
    shapes = shapes_in(scene)
    for (key, name), array in columns.items():
        is_target = key.startswith("commanded_")
        what = f"targets.{key.partition('_')[2]}" if is_target else f"states.{key}"
        if name not in shapes[key]:
            raise UserError(f"{what} names '{name}', which is none of the scene's. {suggestion(name, shapes[key])}")
        if array.shape != (shape := (count, *shapes[key][name])):
            raise UserError(f"{what}['{name}'] has the shape {array.shape}. Give {shape}: a row for each time.")
        if (np.abs(array) > 1e30).any() or (not is_target and np.isnan(array).any()):
            raise UserError(f"{what}['{name}'] holds {'infinity' if is_target else 'NaN or infinity'}.")
        if is_target and ("joints", name) not in columns:
            raise UserError(f"{what} names '{name}', whose joints are not in the states. Add them.")
        if key == "commanded_tools" and (np.isnan(array).any(1) != np.isnan(array).all(1)).any():
            raise UserError(f"{what}['{name}'] has a row that is partly NaN. Give a pose, or all NaN.")

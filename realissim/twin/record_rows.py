"""Turns ticks into the rows of an episode."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from realissim.control.commands import ToolPose, ToolTwist
from realissim.control.paths import Path
from realissim.geometry import poses
from realissim.recording.episode_blocks import Columns
from realissim.recording.episode_files import Row
from realissim.recording.episode_frames import KeptFrame
from realissim.recording.episode_ticks import ARMED, CODES, TIME, columns_of
from realissim.scene.description import Scene
from realissim.scene.observation import Observation
from realissim.scene.state import State
from realissim.twin.batching import states_of
from realissim.twin.snapshot import Snapshot

if TYPE_CHECKING:
    from realissim.control.motion import SimulatedRobot
    from realissim.twin.driving import Driving

_COLORS_PERIOD_NS = 2 * 10**9  # learnt colours change a little in most ticks


class Rows:
    """A row holds what was commanded after its tick, so each is given out one tick late."""

    def __init__(self, scene: Scene, *, is_live: bool, keep_frames: bool) -> None:
        self._scene, self._is_live, self._keep_frames = scene, is_live, keep_frames
        self._latencies_ns = {camera.name: round(camera.latency * 1e9) for camera in scene.cameras}
        self._held: tuple[Row, Snapshot] | None = None
        self._colors: dict[str, np.ndarray] = {}
        self._colors_ns: int | None = None

    def why_end(self, observation: Observation, snapshot: Snapshot) -> str:
        """Empty unless this tick cannot belong to the same episode as the last."""
        if self._held is not None and (observation.restarted or snapshot.time_ns <= self._held[1].time_ns):
            return "clock jumped"
        items = (*snapshot.objects.values(), *snapshot.deformables.values())
        arrays = [*(a for item in items for a in (item.pose, item.twist)), *snapshot.contacts.values()]
        return "" if np.isfinite(np.concatenate([[0], *arrays])).all() else "not finite"

    def add(
        self, observation: Observation, snapshot: Snapshot, driving: Driving | None = None, state: State | None = None
    ) -> Row | None:
        """Returns the row of the tick before. Only `state` knows the speeds of single particles."""
        if self._held is not None and driving is not None:
            for robot in driving.robots.values():
                self._held[0].columns.update(_commands(robot, self._held[1], snapshot.time_ns))
        columns = _columns(snapshot)
        columns[ARMED] = np.array([driving is not None and driving.is_armed], np.uint8)
        for item, own in zip(self._scene.deformables, self._scene.particle_slices, strict=True):
            if state is not None:
                columns["particle_twists", item.name] = state.particle_twists[:1, own].copy()
        if self._is_live:
            columns |= {("measured_joints", name): np.array([q], float) for name, q in observation.joints.items()}
        X_WC = {name: camera.X_WC for name, camera in snapshot.cameras.items()}
        frames = [
            KeptFrame(each, snapshot.time_ns, each.time_ns + self._latencies_ns[each.camera], X_WC.get(each.camera))
            for each in (observation.frames if self._keep_frames else ())
        ]
        before, self._held = self.last(), (Row(columns, frames, self._new_colors(snapshot)), snapshot)
        return before

    def last(self) -> Row | None:
        """The row that is still held back."""
        return None if self._held is None else self._held[0]

    def _new_colors(self, snapshot: Snapshot) -> dict[str, np.ndarray] | None:
        colors, before = snapshot.colors, self._colors
        if colors.keys() == before.keys() and (
            all(colors[name] is before[name] for name in colors)
            or snapshot.time_ns - (self._colors_ns or 0) < _COLORS_PERIOD_NS
        ):
            return None
        self._colors, self._colors_ns = dict(colors), snapshot.time_ns
        return self._colors


def _code(key: str, word: str) -> np.ndarray:
    return np.array([CODES[key].index(word)], np.uint8)


def _columns(snapshot: Snapshot) -> Columns:
    columns = {TIME: np.array([snapshot.time_ns], "<i8"), **columns_of(states_of(snapshot))}
    for name, item in (snapshot.objects | snapshot.deformables).items():
        columns["statuses", name] = _code("statuses", item.status.value)
        columns["visual_forces", name] = item.visual_force[None]
        columns["residuals", name] = np.array([item.residual], float)
        columns["visible", name] = np.array([item.visible], float)
    columns |= {("fits", name): item.pose[None] for name, item in snapshot.deformables.items()}
    for name in snapshot.robots:
        columns["command_kinds", name] = _code("command_kinds", "none")
        columns["commanders", name] = _code("commanders", "none")
    return columns


def _commands(simulated: SimulatedRobot, before: Snapshot, now_ns: int) -> Columns:
    """What the robot obeyed on its way from `before` to now."""
    robot, arbiter, goal = simulated.robot, simulated.arbiter, simulated.arbiter.current_goal
    columns, kind = {}, "none"

    def among_joints(which: np.ndarray | int, positions: np.ndarray | float) -> np.ndarray:
        row = np.full((1, len(robot.joint_names)), np.nan)
        row[0, which] = positions
        return row

    if isinstance(goal, np.ndarray | Path):
        kind, arm = ("trajectory", goal.setpoint) if isinstance(goal, Path) else ("joints", goal)
        columns["commanded_joints"] = among_joints(simulated.limits.columns, arm)
    elif isinstance(goal, ToolPose):
        kind, columns["commanded_tools"] = "tool", goal.X_WT[None]
    elif isinstance(goal, ToolTwist):
        tool = [link.name for link in robot.links].index(str(robot.tool_link))
        X_WT, twist = before.robots[robot.name].link_poses[tool], goal.twist
        if goal.in_tool_axes:
            twist = poses.rotate(X_WT[3:], twist.reshape(2, 3)).ravel()
        kind, columns["commanded_tools"] = "twist", poses.displace(X_WT, twist * (now_ns - before.time_ns) / 1e9)[None]
    if arbiter.grip is not None and robot.gripper is not None:
        columns["commanded_grips"] = among_joints(robot.joint_names.index(robot.gripper.joint), arbiter.grip.position)
    columns["command_kinds"] = _code("command_kinds", kind)
    columns["commanders"] = _code("commanders", arbiter.commander(now_ns))
    return {(key, robot.name): array for key, array in columns.items()}

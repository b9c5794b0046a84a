"""A target on each robot's tool that commands it while it is dragged, and follows it otherwise."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import viser

from realissim.control.teleop import Steering, at_height, gripper_switch, height_over, level_orientation, towards
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.robot import Robot
from realissim.twin.snapshot import Snapshot
from realissim.viewer.style import place

SIZE = 0.12  # m
LONGEST_STEP = 0.1  # s that one tick counts for, since the clock may leap


class _Drag(NamedTuple):
    client: int | None
    X_start: np.ndarray  # the tool, when it was grabbed
    X_goal: np.ndarray


class Handle:
    """`steer` is called on the loop's thread and `draw` on the viewer's. Drags come in order on the server's."""

    def __init__(self, server: viser.ViserServer, scene: Scene, robot: Robot, number: int) -> None:
        self._name, self._ground, self._level = robot.name, scene.ground, level_orientation(scene.ground)
        self._link = [link.name for link in robot.links].index(str(robot.tool_link))
        self._X_tool: np.ndarray | None = None
        self._drag: _Drag | None = None
        self._command: tuple[np.ndarray, np.ndarray, int] | None = None  # its drag's start, its pose and its time
        self._gripper = gripper_switch(robot)
        self._presses = self._presses_served = 0
        # With its depth test on: without, the Gaussians behind it are drawn over it.
        self._gizmo = server.scene.add_transform_controls(f"/handles/{number}", SIZE, visible=False)
        self._gizmo.on_update(self._on_drag)
        with server.gui.add_folder(f"Steer {robot.name}"):
            self._is_on = server.gui.add_checkbox("Target", False, hint="Show a target to drag the tool by")
            self._is_planar = server.gui.add_checkbox("Plane", False, hint="Keep the tool at one height, unturned")
            self._height: Any = server.gui.add_number("Height, mm", 0.0, min=0.0, step=1.0, disabled=True)
            self._is_planar.on_update(self._on_plane)
            self._button = server.gui.add_button("Gripper", visible=self._gripper is not None, disabled=True)
            self._button.on_click(self._on_press)

    @property
    def is_shown(self) -> bool:
        return self._is_on.value

    def steer(self, snapshot: Snapshot) -> Steering:
        if (robot := snapshot.robots.get(self._name)) is None:
            return Steering()
        X_tool = self._X_tool = robot.link_poses[self._link]
        grip = None
        if self._gripper is not None:
            self._gripper.watch(robot.positions[robot.joint_names.index(self._gripper.joint)])
            if self._presses_served < self._presses:
                self._presses_served, grip = self._presses_served + 1, self._gripper.press()
        if (drag := self._drag) is None or not self._is_on.value:
            return Steering(gripper=grip)
        if self._command is None or self._command[0] is not drag.X_start:
            self._command = drag.X_start, X_tool, snapshot.time_ns
        _, X_command, before_ns = self._command
        seconds = min(max((snapshot.time_ns - before_ns) / 1e9, 0), LONGEST_STEP)
        self._command = drag.X_start, towards(X_command, drag.X_goal, X_tool, seconds), snapshot.time_ns
        return Steering(pose=self._command[1], gripper=grip)

    def draw(self) -> None:
        is_planar, X_tool = self._is_planar.value, self._X_tool
        self._height.disabled, self._button.disabled = not is_planar, not self._is_on.value
        self._gizmo.active_axes, self._gizmo.disable_rotations = (True, True, not is_planar), is_planar
        if X_tool is None or not self._is_on.value:
            self._drag = None
            place(self._gizmo, None)
        elif self._drag is None:
            place(self._gizmo, poses.make(self._allowed(X_tool[:3]), self._level))

    def _allowed(self, point: np.ndarray) -> np.ndarray:
        return at_height(self._ground, point, max(self._height.value, 0) / 1000) if self._is_planar.value else point

    async def _on_drag(self, event: viser.TransformControlsEvent) -> None:
        """viser also ends a drag when its browser disconnects. The first of two browsers keeps the target."""
        drag, X_tool = self._drag, self._X_tool
        if drag is None and event.phase == "start" and X_tool is not None and self._is_on.value:
            self._drag = _Drag(event.client_id, X_tool.copy(), X_tool)
        elif drag is not None and drag.client == event.client_id:
            position, turn = self._allowed(self._gizmo.position), self._gizmo.wxyz[[1, 2, 3, 0]]
            if event.phase != "update" or not np.isfinite([*position, *turn]).all() or not turn.any():
                self._drag = None
                return
            X_level, X_gizmo = poses.make(drag.X_start[:3], self._level), poses.make(position, turn)
            move = poses.displacement(X_level, X_gizmo)
            move[3:] *= not self._is_planar.value
            self._drag = drag._replace(X_goal=poses.displace(drag.X_start, move))

    async def _on_plane(self, _: object) -> None:
        if self._is_planar.value and self._X_tool is not None:
            self._height.value = max(float(round(1000 * height_over(self._ground, self._X_tool[:3]))), 0.0)

    async def _on_press(self, _: object) -> None:
        self._presses += self._is_on.value and self._X_tool is not None

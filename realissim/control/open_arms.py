"""One robot in many worlds, as if nothing were in its way."""

from __future__ import annotations

from typing import Any

import numpy as np
import warp as wp

from realissim.control import open_arm_kernels as kernels
from realissim.control.limits import Limits
from realissim.scene.robot import Robot

_KINDS = {"fixed": kernels.FIXED, "prismatic": kernels.SLIDES}


class OpenArms:
    def __init__(self, robot: Robot, limits: Limits, up: np.ndarray, count: int) -> None:
        names = [link.name for link in robot.links]
        self._fits = len(limits.names) <= kernels.MOST_JOINTS
        columns = limits.columns[: kernels.MOST_JOINTS].tolist()
        links: Any = np.zeros(len(names), kernels.Link.numpy_dtype())  # type: ignore[attr-defined]
        links["origin"][0], links["arm_joint"] = robot.pose, -1
        above_tool = robot.tool_link
        for joint in reversed(robot.joints):
            link = links[names.index(joint.child)]
            link["parent"], link["kind"] = names.index(joint.parent), _KINDS.get(joint.kind, kernels.TURNS)
            link["origin"], link["axis"] = joint.origin, joint.axis
            if joint.kind != "fixed":
                link["column"] = column = robot.joint_names.index(joint.mimics or joint.name)
                link["multiplier"], link["offset"] = joint.multiplier, joint.offset
                if joint.child == above_tool and column in columns:
                    link["arm_joint"] = columns.index(column)
            above_tool = joint.parent if joint.child == above_tool else above_tool
        self._arm = arm = kernels.Arm()
        arm.links, arm.columns = wp.array(links, kernels.Link, device="cpu"), wp.array(columns, int, device="cpu")
        arm.tool, arm.up = names.index(robot.tool_link or names[-1]), wp.vec3d(*up)
        for key in ("lower", "upper", "velocity", "acceleration", "unit"):
            setattr(
                arm,
                key,
                kernels.Joints(*np.r_[getattr(limits, key), np.ones(kernels.MOST_JOINTS)][: kernels.MOST_JOINTS]),
            )
        joints = [wp.zeros((count, len(robot.joint_names)), wp.float64, device="cpu") for _ in range(3)]
        self._arrays = [
            wp.zeros(1, wp.float64, device="cpu"),
            *joints,
            wp.zeros(count, wp.transformd, device="cpu"),
            wp.zeros((count, len(names)), wp.transformd, device="cpu"),
            wp.zeros(count, wp.uint8, device="cpu"),
        ]
        self._views = [array.numpy() for array in self._arrays]
        self._launch: wp.Launch | None = None

    def step(
        self, dt: float, positions: np.ndarray, velocities: np.ndarray, joints: np.ndarray, tools: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The positions [W, J] and link poses [W, L, 7] after `dt`, and the worlds [W] for which they may be wrong.

        Those are where a joint is at a limit, or the tool comes down, perhaps on an object. NaN is no target.
        """
        if self._launch is None:
            inputs = [self._arm, *self._arrays]
            self._launch = wp.launch(kernels.steer, len(positions), inputs, device="cpu", record_cmd=True)
        for view, values in zip(self._views, (dt, positions, velocities, joints, tools), strict=False):
            view[:] = values
        self._launch.launch()
        return self._views[1].copy(), self._views[5].copy(), self._views[6].astype(bool) | (not self._fits)

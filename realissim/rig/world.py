"""The rig's physical world: it steps, follows joint targets and lets a script interfere."""

from __future__ import annotations

import numpy as np

from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.backend import import_mujoco
from realissim.rig.layout import Layout
from realissim.rig.model import HAND, STEP_NS, build_model, to_wxyz


class World:
    """Needs MuJoCo but no OpenGL. It reads no clock: time passes only in `step`."""

    def __init__(self, layout: Layout) -> None:
        self._mujoco = import_mujoco()
        self.layout = layout
        self.model = build_model(layout)
        self.data = self._mujoco.MjData(self.model)
        self.time_ns = 0
        self.brightness = 1.0  # scales every light
        self.camera_mounts = {camera.name: camera.pose for camera in layout.cameras}  # in the world or a link
        self._parent_links = {camera.name: camera.parent_link for camera in layout.cameras}
        joints = [self.model.joint(f"{arm.NAME}/{name}") for name in arm.JOINTS]
        self._positions = [joint.qposadr[0] for joint in joints]
        self._velocities = [joint.dofadr[0] for joint in joints]
        self.place_arm(arm.joints_for_tip(layout.tip, layout.facing))

    def step(self) -> None:
        """Advances by `STEP_NS`."""
        self._mujoco.mj_step(self.model, self.data)
        self._update_poses()  # mj_step leaves those of the step before
        self.time_ns += STEP_NS

    def set_joint_targets(self, positions: np.ndarray) -> None:
        self.data.ctrl[:] = positions

    @property
    def joint_positions(self) -> np.ndarray:
        return self.data.qpos[self._positions]

    @property
    def joint_velocities(self) -> np.ndarray:
        return self.data.qvel[self._velocities]

    def prop_pose(self, name: str) -> np.ndarray:
        body = self.data.body(name)
        return poses.make(body.xpos, body.xquat[[1, 2, 3, 0]])

    def link_pose(self, link: str) -> np.ndarray:
        return self.prop_pose(f"{arm.NAME}/{link}")

    def camera_pose(self, name: str) -> np.ndarray:
        """`X_WC` of the optical frame."""
        link, mount = self._parent_links[name], self.camera_mounts[name]
        return mount if link is None else poses.compose(self.link_pose(link), mount)

    def place_arm(self, positions: np.ndarray) -> None:
        """Puts the arm there at once, at rest."""
        self.data.qpos[self._positions], self.data.qvel[self._velocities] = positions, 0
        self.set_joint_targets(positions)
        self._update_poses()

    def place_prop(self, name: str, X_WO: np.ndarray) -> None:
        """Puts a rigid prop there at once, at rest."""
        joint = self.data.joint(name)
        joint.qpos[:3], joint.qpos[3:], joint.qvel[:] = X_WO[:3], to_wxyz(X_WO), 0
        self._update_poses()

    def place_hand(self, X_WH: np.ndarray) -> None:
        index = self.model.body(HAND).mocapid[0]
        self.data.mocap_pos[index], self.data.mocap_quat[index] = X_WH[:3], to_wxyz(X_WH)
        self._update_poses()

    def _update_poses(self) -> None:
        self._mujoco.mj_kinematics(self.model, self.data)

"""The rig's physical world: it steps, follows joint targets and lets a script interfere."""

from __future__ import annotations

import numpy as np

from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.backend import import_mujoco
from realissim.rig.deformable_model import node_name
from realissim.rig.layout import Layout
from realissim.rig.model import HAND, STEP_NS, build_model, to_wxyz

SETTLING_STEPS = 400  # before time starts, in which a cloth or a soft body sags under its weight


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
        joints = [self.model.joint(f"{arm.NAME}/{name}") for name in layout.joints]
        self._positions = np.array([joint.qposadr[0] for joint in joints])
        self._velocities = np.array([joint.dofadr[0] for joint in joints])
        self.rope_bodies = {
            rope.name: [self.model.body(node_name(rope, index)).id for index in range(len(rope.points))]
            for rope in layout.deformables
            if rope.kind == "rope"
        }
        self.flexes = [deformable.name for deformable in layout.deformables if deformable.kind != "rope"]  # by id
        start = layout.start_joints
        if layout.has_gripper:
            self.data.joint(f"{arm.NAME}/{arm.MIMIC_FINGER}").qpos = start[-1]
        self.place_arm(start)
        if self.flexes:
            self._mujoco.mj_step(self.model, self.data, SETTLING_STEPS)
            self._update_poses()

    def step(self) -> None:
        """Advances by `STEP_NS`."""
        self._mujoco.mj_step(self.model, self.data)
        self._update_poses()  # mj_step leaves those of the step before
        self.time_ns += STEP_NS

    def set_joint_targets(self, positions: np.ndarray) -> None:
        """In the order of `layout.joints`. A gripper that is left out keeps its target."""
        self.data.ctrl[: len(positions)] = positions

    def limit_grip_force(self, newtons: float) -> None:
        self.model.jnt_actfrcrange[self.model.joint(f"{arm.NAME}/{arm.FINGER}").id] = -newtons, newtons

    @property
    def grip_force(self) -> float:
        return float(self.data.qfrc_actuator[self._velocities[-1]])

    @property
    def joint_targets(self) -> np.ndarray:
        return self.data.ctrl.copy()

    @property
    def joint_positions(self) -> np.ndarray:
        return self.data.qpos[self._positions]

    @property
    def joint_velocities(self) -> np.ndarray:
        return self.data.qvel[self._velocities]

    def prop_pose(self, name: str) -> np.ndarray:
        body = self.data.body(name)
        return poses.make(body.xpos, body.xquat[[1, 2, 3, 0]])

    def nodes(self, name: str) -> np.ndarray:
        """A deformable's nodes [N, 3] in the world."""
        if name in self.rope_bodies:
            return self.data.xpos[self.rope_bodies[name]]
        self._mujoco.mj_comPos(self.model, self.data)
        self._mujoco.mj_flex(self.model, self.data)
        return np.split(self.data.flexvert_xpos, self.model.flex_vertadr[1:])[self.flexes.index(name)].copy()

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

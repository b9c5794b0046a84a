"""A robot: its links, its joints and their forward kinematics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from realissim.scene.kinematics import ForwardKinematics, Joint
from realissim.scene.shapes import Gaussians, Surface

DEFAULT_LINK_FRICTION = 0.4


@dataclass(frozen=True, eq=False)
class Link:
    """Geometry is in the link's frame; a link without any has None."""

    name: str
    surface: Surface | None  # what touches objects
    gaussians: Gaussians | None  # what cameras see
    visual: Surface | None = None  # the mesh that the Gaussians skin, if that is not `surface`


@dataclass(frozen=True)
class Gripper:
    joint: str
    action: str | None  # where the real gripper takes commands
    effort: float  # N


@dataclass(frozen=True)
class JointLimits:
    """What the user allows a commanded joint, in rad or m and seconds; None where they do not say."""

    min_position: float | None = None
    max_position: float | None = None
    max_velocity: float | None = None
    max_acceleration: float | None = None
    max_jerk: float | None = None


@dataclass(frozen=True, eq=False)
class Robot:
    name: str
    links: tuple[Link, ...]  # parents before children
    joint_names: tuple[str, ...]  # the joints that move on their own (no mimics), in the order of joint vectors
    pose: np.ndarray  # of the root link in the world
    joint_states_topics: tuple[str, ...]
    friction: float  # of its links against objects
    joints: tuple[Joint, ...] = ()  # all of them, also fixed ones and mimics; joint i carries link i + 1
    description: str = ""  # the URDF, with any xacro expanded
    tool_link: str | None = None
    command_topic: str | None = None  # where the real robot follows
    controlled_joints: tuple[str, ...] = ()
    joint_limits: Mapping[str, JointLimits] = field(default_factory=dict)  # beside the URDF's, which `joints` hold
    gripper: Gripper | None = None
    workspace: np.ndarray | None = None  # [2, 3] m: the least and the greatest corner of the box that holds the tool
    start_joints: Mapping[str, float] = field(default_factory=dict)

    @property
    def start_positions(self) -> np.ndarray:
        """Where no hardware says otherwise: `start_joints`, and for the others zero or the limit nearest to it."""
        nearest_zero = {joint.name: min(max(0.0, joint.lower), joint.upper) for joint in self.joints}
        return np.array([self.start_joints.get(name, nearest_zero.get(name, 0.0)) for name in self.joint_names])

    def link_poses(self, positions: np.ndarray) -> np.ndarray:
        """`X_WL` [..., links, 7] for joint positions [..., joints]."""
        return self._kinematics(np.asarray(positions, float))

    def chain(self, link: str) -> tuple[str, ...]:
        """Those of `joint_names` that move `link`, from the base outwards."""
        names = []
        for joint in reversed(self.joints):
            if joint.child == link:
                link = joint.parent
                names.append(joint.mimics or joint.name)
        return tuple(name for name in dict.fromkeys(reversed(names)) if name in self.joint_names)

    @cached_property
    def _kinematics(self) -> ForwardKinematics:
        return ForwardKinematics([link.name for link in self.links], self.joints, self.joint_names, self.pose)

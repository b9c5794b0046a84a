"""`Layout`: what truly stands in a rig. Plain data; poses are arrays [7] as in `geometry.poses`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from realissim.geometry.camera import Intrinsics
from realissim.rig import arm
from realissim.rig.board import Board
from realissim.rig.deformables import Deformable
from realissim.rig.shapes import Shape


@dataclass(frozen=True, eq=False)
class Prop:
    name: str
    shape: Shape
    color: np.ndarray  # [3] in 0..1; unused where the shape has a texture
    pose: np.ndarray  # X_WO at the start
    mass: float = 0.2  # kg
    friction: float = 0.45  # against the table
    kind: str = "rigid"  # or "static"
    mass_offset: tuple[float, ...] = (0.0, 0.0, 0.0)  # m, in O: from the shape's centroid to the centre of mass
    declared_friction: float | None = None  # what the scene file says, in place of a fair guess

    @property
    def center_of_mass(self) -> np.ndarray:
        return self.shape.mesh.center_mass + self.mass_offset


@dataclass(frozen=True, eq=False)
class RigCamera:
    name: str
    intrinsics: Intrinsics
    pose: np.ndarray  # of the optical frame, in the world or in `parent_link`
    parent_link: str | None = None  # a link of the arm
    rate: float = 30.0  # Hz
    phase: float = 0.0  # s until the first exposure
    gain: tuple[float, ...] = (1.0, 1.0, 1.0)  # per colour channel
    noise: float = 2.0  # standard deviation in grey levels
    has_depth: bool = False
    has_mask: bool = False
    raw_depth: bool = False  # noisier, with holes and a limited range, as from a stereo camera without filters
    depth_once: bool = False  # only the first picture has depth
    latency: float = 0.0  # s by which pictures and their stamps are late; the scene file does not say so
    declared_pose: np.ndarray | None = None  # what the scene file says, if it is wrong


@dataclass(frozen=True, eq=False)
class Layout:
    props: tuple[Prop, ...]
    cameras: tuple[RigCamera, ...]
    table: np.ndarray  # [H, W, 3] uint8 texture of the table top, which is the plane z = 0
    sunlight: np.ndarray  # [3] the direction in which the light that casts shadows travels
    tip: np.ndarray  # [3] m, where the pusher starts
    has_hand: bool = False  # a person's hand, which cameras see and nothing touches
    facing: float = 0.0  # rad by which the tool starts turned about the vertical
    board: Board | None = None  # cameras see it and nothing touches it
    deformables: tuple[Deformable, ...] = ()
    arm_friction: float = 0.4  # of its links against objects
    has_gripper: bool = False  # in place of the pusher; it starts open
    takes_commands: bool = False  # from outside, in place of a script
    is_ray_cast: bool = False  # live, by `RayTracer`

    @property
    def joints(self) -> tuple[str, ...]:
        """Those that are driven and reported."""
        return (*arm.JOINTS, arm.FINGER) if self.has_gripper else arm.JOINTS

    @property
    def start_joints(self) -> np.ndarray:
        start = arm.joints_for_tip(self.tip, self.facing)
        return np.append(start, arm.OPENING / 2) if self.has_gripper else start

    @property
    def names(self) -> list[str]:
        """Of all objects, in the order of their labels."""
        return [prop.name for prop in self.props] + [deformable.name for deformable in self.deformables]

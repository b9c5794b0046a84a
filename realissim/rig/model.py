"""Turns a `Layout` into a MuJoCo model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree

import numpy as np

from realissim.rig import arm
from realissim.rig.backend import import_mujoco
from realissim.rig.board import Board
from realissim.rig.deformable_model import add_deformable
from realissim.rig.layout import Layout, Prop
from realissim.rig.shapes import Shape

STEP_NS = 1_000_000
HAND = "hand"
VISIBLE, HIDDEN = 1, 3  # geom groups; MuJoCo draws groups 0 to 2
TABLE_CENTER, TABLE_HALF_SIDE = (0.36, 0.0), 0.55  # m

# Servos of about 60 ms rise time: stiffness in N m/rad and damping in N m s/rad, in the order of `arm.JOINTS`.
_SERVOS = ((1500, 35), (1500, 35), (1000, 20), (300, 6), (100, 3))
_SKIN, _SLEEVE = (0.85, 0.62, 0.5, 1), (0.22, 0.26, 0.34, 1)

# The shadow map spans `shadowclip` times `extent` around the light. Few slices keep software rendering quick.
# The table has no friction of its own because MuJoCo takes the larger of two coefficients.
_ROOM = """
<mujoco>
  <compiler angle="radian"/>
  <option integrator="implicitfast" cone="elliptic" impratio="3"/>
  <statistic extent="1"/>
  <visual>
    <quality shadowsize="2048" offsamples="4" numslices="16" numstacks="6" numquads="1"/>
    <map shadowclip="0.9" znear="0.02" zfar="10"/>
    <headlight ambient="0.42 0.42 0.42" diffuse="0 0 0" specular="0 0 0"/>
  </visual>
  <default><geom solref="0.004 1" solimp="0.95 0.99 0.001"/></default>
  <worldbody><geom type="plane" size="1 1 1" friction="0 0 0" group="3"/></worldbody>
</mujoco>
"""


def to_wxyz(pose: np.ndarray) -> np.ndarray:
    return pose[[6, 3, 4, 5]]


def build_model(layout: Layout) -> Any:
    spec = import_mujoco().MjSpec.from_string(_ROOM)
    spec.option.timestep = STEP_NS / 1e9
    spec.visual.global_.offwidth = max((camera.intrinsics.width for camera in layout.cameras), default=1)
    spec.visual.global_.offheight = max((camera.intrinsics.height for camera in layout.cameras), default=1)
    _add_arm(spec, layout)
    _add_table(spec, layout.table)
    _add_lights(spec, layout.sunlight)
    for prop in layout.props:
        _add_prop(spec, prop)
    for deformable in layout.deformables:
        add_deformable(spec, deformable, _add_texture(spec, deformable.name, deformable.texture))
    if layout.board is not None:
        _add_board(spec, layout.board)
    if layout.has_hand:
        _add_hand(spec)
    return spec.compile()


def _add_arm(spec: Any, layout: Layout) -> None:
    mujoco = import_mujoco()
    urdf = ElementTree.fromstring(arm.description(layout.has_gripper))
    urdf.append(ElementTree.fromstring('<mujoco><compiler discardvisual="false" fusestatic="false"/></mujoco>'))
    robot = mujoco.MjSpec.from_string(ElementTree.tostring(urdf, encoding="unicode"))
    for body in robot.bodies:
        body.gravcomp = 1
    for geom in robot.geoms:
        geom.group = HIDDEN if geom.contype else VISIBLE
        # Links touch props and the table, not each other; their friction overrides the prop's.
        geom.conaffinity, geom.priority, geom.friction[0] = 0, 1, layout.arm_friction
        geom.solref, geom.solimp = spec.default.geom.solref, spec.default.geom.solimp
    for name, (stiffness, damping) in zip(arm.JOINTS, _SERVOS, strict=True):
        robot.joint(name).armature = 0.05
        servo = robot.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=stiffness, kv=damping)
    if layout.has_gripper:
        _drive_fingers(robot)
    spec.attach(robot, prefix=f"{arm.NAME}/", frame=spec.worldbody.add_frame())


def _drive_fingers(robot: Any) -> None:
    """One servo, whose force the URDF limits, moves both."""
    mujoco = import_mujoco()
    robot.joint(arm.FINGER).armature = robot.joint(arm.MIMIC_FINGER).armature = 0.3
    servo = robot.add_actuator(name=arm.FINGER, target=arm.FINGER, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.set_to_position(kp=4000, kv=80)
    if not robot.equalities:  # else this MuJoCo has read the mimic tag
        robot.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=arm.MIMIC_FINGER, name2=arm.FINGER)
    robot.equalities[0].solref, robot.equalities[0].solimp[:2] = (0.003, 1), 0.999


def _add_texture(spec: Any, name: str, rgb: np.ndarray) -> str:
    """Returns the name of a material that shows the picture."""
    mujoco = import_mujoco()
    height, width = rgb.shape[:2]
    texture = spec.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=width, height=height, nchannel=3)
    texture.data = rgb.tobytes()
    spec.add_material(name=name).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return name


def _add_visual(body: Any, kind: str, **attributes: Any) -> Any:
    geom_type = getattr(import_mujoco().mjtGeom, f"mjGEOM_{kind.upper()}")
    return body.add_geom(type=geom_type, contype=0, conaffinity=0, density=0, group=VISIBLE, **attributes)


def _add_table(spec: Any, texture: np.ndarray) -> None:
    material = _add_texture(spec, "table", texture)
    size = (TABLE_HALF_SIDE, TABLE_HALF_SIDE, 1)
    _add_visual(spec.worldbody, "plane", pos=(*TABLE_CENTER, 0), size=size, material=material)
    _add_visual(spec.worldbody, "plane", name="floor", pos=(0, 0, -0.75), size=(4, 4, 1), rgba=(0.27, 0.28, 0.31, 1))


def _add_lights(spec: Any, sunlight: np.ndarray) -> None:
    directional = import_mujoco().mjtLightType.mjLIGHT_DIRECTIONAL
    sun = sunlight / np.linalg.norm(sunlight)
    fill = np.array([sun[1] - sun[0], -sun[0] - sun[1], -0.4])
    for direction, strength, casts in ((sun, 0.48, True), (fill, 0.22, False)):
        spec.worldbody.add_light(
            type=directional,
            pos=np.array([0.3, 0, 0]) - 1.5 * direction,
            dir=direction,
            diffuse=[strength] * 3,
            specular=[0.05] * 3,
            castshadow=casts,
        )


def _add_skin(spec: Any, body: Any, shape: Shape, color: Iterable[float] = (1, 1, 1)) -> None:
    corners = shape.vertices[shape.faces]  # unshared, so that edges are shaded sharp
    mesh = spec.add_mesh(name=body.name, uservert=corners.ravel(), userface=np.arange(shape.faces.size))
    visual = _add_visual(body, "mesh", meshname=body.name)
    if shape.texture is None or shape.uv is None:
        visual.rgba = (*color, 1)
    else:
        mesh.usertexcoord = (shape.uv * (1, -1) + (0, 1)).ravel()
        visual.material = _add_texture(spec, body.name, shape.texture)


def _add_board(spec: Any, board: Board) -> None:
    parent = spec.body(f"{arm.NAME}/{board.parent_link}") if board.parent_link else spec.worldbody
    _add_skin(spec, parent.add_body(name="board", pos=board.pose[:3], quat=to_wxyz(board.pose)), board.shape)


def _add_prop(spec: Any, prop: Prop) -> None:
    mujoco, shape = import_mujoco(), prop.shape
    body = spec.worldbody.add_body(name=prop.name, pos=prop.pose[:3], quat=to_wxyz(prop.pose))
    if prop.kind == "rigid":
        body.add_freejoint(name=prop.name)
    if any(prop.mass_offset):
        inertia = shape.mesh.moment_inertia * prop.mass / shape.mesh.mass
        body.explicitinertial, body.mass, body.ipos = True, prop.mass, prop.center_of_mass
        body.fullinertia = inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    _add_skin(spec, body, shape, prop.color)
    for index, part in enumerate(shape.convex_parts):
        name = spec.add_mesh(name=f"{prop.name}/{index}", uservert=part.ravel()).name
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH,
            meshname=name,
            group=HIDDEN,
            density=prop.mass / shape.mesh.volume,
            friction=(prop.friction, 0, 0),
        )


def _add_hand(spec: Any) -> None:
    """The palm is at the origin, facing down, and the fingers point along +x. It starts out of sight."""
    hand = spec.worldbody.add_body(name=HAND, mocap=True, pos=(0, 0, -5))

    def limb(start: tuple[float, ...], end: tuple[float, ...], radius: float, color: tuple[float, ...]) -> None:
        _add_visual(hand, "capsule", fromto=(*start, *end), size=(radius, 0, 0), rgba=color)

    _add_visual(hand, "ellipsoid", size=(0.064, 0.056, 0.028), rgba=_SKIN)
    for side in (-0.033, -0.011, 0.011, 0.033):
        knuckle = (0.09 - abs(side) / 3, 1.15 * side, 0.008)
        limb((0.035, side, 0.008), knuckle, 0.011, _SKIN)
        limb(knuckle, (knuckle[0] + 0.028, 1.2 * side, -0.008), 0.0095, _SKIN)
    limb((-0.02, 0.04, 0.002), (0.035, 0.078, -0.006), 0.012, _SKIN)
    limb((-0.05, 0, 0.012), (-0.2, 0, 0.06), 0.028, _SKIN)
    limb((-0.2, 0, 0.06), (-0.6, 0, 0.2), 0.041, _SLEEVE)

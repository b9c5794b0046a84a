"""Deformables in MuJoCo: a rope is a chain of capsules on sprung ball joints, and the others are flexes."""

from __future__ import annotations

from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig.backend import import_mujoco
from realissim.rig.deformables import Deformable

POISSON = 0.2
SOFT_CELLS = (2, 1, 1)  # along its length, width and height
CLOTH_RIPPLE = 0.004  # m of unevenness at rest: a perfect plane would never buckle
ROPE_DAMPING, FLEX_DAMPING = 0.03, 0.002  # s: damping over stiffness


def node_name(deformable: Deformable, index: int) -> str:
    """Of a MuJoCo body. Those of a rope have their origins at its nodes."""
    return f"{deformable.name}/{index}"


def add_deformable(spec: Any, deformable: Deformable, material: str) -> None:
    {"rope": _add_rope, "cloth": _add_cloth, "soft": _add_soft}[deformable.kind](spec, deformable, material)


def _add_rope(spec: Any, rope: Deformable, material: str) -> None:
    mujoco, links = import_mujoco(), np.diff(rope.points, axis=0)
    body = spec.worldbody.add_body(name=node_name(rope, 0), pos=rope.points[0])
    body.add_freejoint()
    for index, link in enumerate(links):
        if index:
            stiffness = rope.young * np.pi * rope.radius**4 / 4 / np.linalg.norm(link)
            body.add_joint(type=mujoco.mjtJoint.mjJNT_BALL, stiffness=stiffness, damping=ROPE_DAMPING * stiffness)
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_CAPSULE,
            fromto=(0, 0, 0, *link),
            size=(rope.radius, 0, 0),
            mass=rope.mass / len(links),
            condim=6,  # with friction against rolling: real rope is dragged, where ideal capsules would roll
            friction=(rope.friction, 1e-4, 2 * rope.radius),
            material=material,
        )
        if index > 1:  # a thick rope's next link but one overlaps it
            spec.add_exclude(bodyname1=node_name(rope, index - 2), bodyname2=body.name)
        body = body.add_body(name=node_name(rope, index + 1), pos=link)


def _add_cloth(spec: Any, cloth: Deformable, material: str) -> None:
    mujoco = import_mujoco()
    flex = _add_flex(spec, cloth, material)
    count = len(cloth.points)
    ripples = np.random.default_rng(0).uniform(0, (0, 0, CLOTH_RIPPLE), (count, 3))
    flex.vertbody = _add_masses(spec.worldbody, cloth, cloth.points + ripples)
    flex.vert = np.zeros(3 * count)
    flex.thickness, flex.elastic2d = 2 * cloth.radius, 1  # bending alone; constraints keep the edges' lengths
    spec.add_equality(
        type=mujoco.mjtEq.mjEQ_FLEX, objtype=mujoco.mjtObj.mjOBJ_FLEX, name1=cloth.name, solref=(0.004, 1)
    )


def _add_soft(spec: Any, soft: Deformable, material: str) -> None:
    """Two trilinear cells carry the whole mesh, so that a poke deforms all of it and no element collapses."""
    frame = spec.worldbody.add_body(name=soft.name, pos=soft.frame[:3], quat=soft.frame[[6, 3, 4, 5]])
    points = poses.transform_points(poses.invert(soft.frame), soft.points)
    steps = np.indices([count + 1 for count in SOFT_CELLS]).reshape(3, -1).T
    lattice = points.min(0) + steps / SOFT_CELLS * np.ptp(points, axis=0)
    flex = _add_flex(spec, soft, material)
    flex.nodebody = _add_masses(frame, soft, lattice)
    flex.vertbody, flex.vert, flex.order, flex.cellcount = [soft.name] * len(points), points.ravel(), 1, SOFT_CELLS
    flex.selfcollide = import_mujoco().mjtFlexSelf.mjFLEXSELF_NONE


def _add_masses(parent: Any, deformable: Deformable, places: np.ndarray) -> list[str]:
    names = [node_name(deformable, index) for index in range(len(places))]
    mass = deformable.mass / len(places)
    for name, place in zip(names, places, strict=True):
        body = parent.add_body(
            name=name, pos=place, ipos=(0, 0, 0), mass=mass, inertia=[1e-9] * 3, explicitinertial=True
        )
        for axis in np.eye(3):
            body.add_joint(type=import_mujoco().mjtJoint.mjJNT_SLIDE, axis=axis)
    return names


def _add_flex(spec: Any, deformable: Deformable, material: str) -> Any:
    mujoco = import_mujoco()
    if tuple(int(part) for part in mujoco.__version__.split(".")[:2]) < (4, 2):
        raise UserError(
            f"The rig's cloths and soft bodies need MuJoCo 4.2, and this is {mujoco.__version__}. "
            "Run `pip install --upgrade mujoco`."
        )
    assert deformable.uv is not None
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    spec.option.solver, spec.option.tolerance = mujoco.mjtSolver.mjSOL_CG, 1e-6
    return spec.add_flex(
        name=deformable.name,
        dim=deformable.cells.shape[1] - 1,
        elem=deformable.cells.ravel().tolist(),
        texcoord=(deformable.uv * (1, -1) + (0, 1)).ravel().tolist(),
        material=[material],
        radius=deformable.radius,
        friction=(deformable.friction, 0, 0),
        solref=spec.default.geom.solref,
        solimp=spec.default.geom.solimp,
        young=deformable.young,
        poisson=POISSON,
        damping=FLEX_DAMPING,
    )

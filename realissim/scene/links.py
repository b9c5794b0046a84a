"""Builds a robot from its URDF: a surface and a skin for each link."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene import cache, files, limits
from realissim.scene.mesh import Mesh
from realissim.scene.robot import DEFAULT_LINK_FRICTION, Link, Robot
from realissim.scene.urdf import LinkShapes, Shape, expand_xacro, parse_urdf

_SECTIONS = 48  # around a primitive: within 0.2% of its radius


def robot_from_urdf(
    name: str, urdf: Path | str, *, folder: Path | None = None, pose: np.ndarray = poses.IDENTITY
) -> Robot:
    """`urdf` is a URDF or xacro file, or URDF text whose relative file names start at `folder`."""
    path = urdf if isinstance(urdf, Path) else None
    text = files.read_text(urdf, limits.MAX_URDF_BYTES) if isinstance(urdf, Path) else urdf
    try:
        if len(text) > limits.MAX_URDF_BYTES:
            raise UserError(f"is longer than the limit of {limits.MAX_URDF_BYTES >> 20} MiB. Check that it is a URDF.")
        text = text.strip("\ufeff\0 \t\r\n")
        # Only files are expanded: xacro runs expressions, and anyone on the network may publish a description.
        text = expand_xacro(path, text) if path else text
        shapes, joints = parse_urdf(text, path.parent if path else folder or Path())
        built = cache.cached(repr(shapes), lambda sources: _build(shapes, sources))
    except UserError as error:
        raise UserError(f"{path or 'the robot description'}: {error}") from error
    return Robot(
        name=name,
        links=tuple(
            Link(shape.name, *(built.get(f"{key}{i}") for key in ("surface", "skin", "visual")))
            for i, shape in enumerate(shapes)
        ),
        joint_names=tuple(joint.name for joint in joints if joint.kind != "fixed" and joint.mimics is None),
        pose=pose,
        joint_states_topics=("/joint_states",),
        friction=DEFAULT_LINK_FRICTION,
        joints=tuple(joints),
        description=text,
    )


def _build(links: Sequence[LinkShapes], sources: set[Path]) -> cache.Entry:
    from realissim.scene.skin import link_skin
    from realissim.scene.winding import wind_outwards

    built: cache.Entry = {}
    for index, link in enumerate(links):
        try:
            shells = [
                wind_outwards(Mesh.joined([_mesh(shape, sources) for shape in shapes]))
                for shapes in (link.visuals, link.collisions)
                if shapes
            ]
        except UserError as error:
            raise UserError(f"link '{link.name}': {error}") from error
        if shells:
            built[f"skin{index}"], built[f"surface{index}"] = link_skin(shells[0]), shells[-1].surface
        if len(shells) > 1:
            built[f"visual{index}"] = shells[0].surface
    return built


def _mesh(shape: Shape, sources: set[Path]) -> Mesh:
    from realissim.scene.mesh_files import read_mesh

    if shape.path:
        mesh = read_mesh(shape.path, sources).placed(shape.size, np.array(shape.pose))
    else:
        mesh = _primitive(shape).placed(1, np.array(shape.pose))
    if mesh.size > limits.MAX_LINK_SIZE:
        mend = 'If it is in millimetres, give its <mesh> scale="0.001 0.001 0.001".' if shape.path else "Give metres."
        raise UserError(f"{shape.path or f'a {shape.kind}'} is {mesh.size:.4g} m long. {mend}")
    # As in RViz, a mesh's own colours win over the URDF's material.
    return mesh if shape.color is None or mesh.has_color else mesh.painted(shape.color)


def _primitive(shape: Shape) -> Mesh:
    from trimesh import creation

    if shape.kind == "box":
        mesh = creation.box(shape.size)
    elif shape.kind == "sphere":
        mesh = creation.icosphere(3, shape.size[0])
    elif shape.kind == "cylinder":
        mesh = creation.cylinder(shape.size[0], shape.size[1], _SECTIONS)
    else:
        mesh = creation.capsule(shape.size[1], shape.size[0], [_SECTIONS // 2] * 2)
    return Mesh.plain(mesh.triangles)

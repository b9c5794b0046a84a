"""Objects made from meshes. The slow libraries are imported only when a shape is not in the cache."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from realissim.errors import UserError
from realissim.scene import cache, limits
from realissim.scene.description import DEFAULT_DENSITY, DEFAULT_FRICTION, SceneObject
from realissim.scene.mesh import Mesh

if TYPE_CHECKING:
    import trimesh


def object_from_mesh(
    name: str,
    trimesh_mesh: trimesh.Trimesh,
    *,
    kind: str = "rigid",
    color: Sequence[float] | None = None,
    mass: float | None = None,
    friction: float = DEFAULT_FRICTION,
    pose: np.ndarray | None = None,
) -> SceneObject:
    """An object from a mesh in metres. `color` (RGB 0..1) replaces the mesh's own colours."""
    from realissim.scene.mesh_files import from_trimesh

    return _assemble(name, kind, _build(from_trimesh(trimesh_mesh), kind, color), mass, friction, pose)


def object_from_mesh_file(
    name: str,
    path: Path,
    *,
    scale: float = 1.0,
    kind: str = "rigid",
    color: Sequence[float] | None = None,
    mass: float | None = None,
    friction: float = DEFAULT_FRICTION,
    pose: np.ndarray | None = None,
) -> SceneObject:
    def build(sources: set[Path]) -> cache.Entry:
        from realissim.scene.mesh_files import read_mesh

        mesh = read_mesh(path, sources).placed(scale)
        check_size(path, mesh.size, scale, kind)
        return _build(mesh, kind, color)

    shape = cache.cached(repr(("object", path.absolute(), scale, kind, color)), build)
    return _assemble(name, kind, shape, mass, friction, pose)


def check_size(path: Path, size: float, scale: float, kind: str) -> None:
    largest = limits.MAX_FIXTURE_SIZE if kind == "static" else limits.MAX_BODY_SIZE
    if size > largest:
        mend = "If it is in millimetres, set `scale: 0.001` (centimetres: 0.01, inches: 0.0254)."
        raise UserError(f"{path} is {size:.4g} m long, and a {kind} object may be {largest:g} m at most. {mend}")
    if 0 < size < limits.MIN_OBJECT_SIZE:
        mend = "Set `scale` to make it metres." if scale == 1 else "If it is in metres already, remove `scale`."
        raise UserError(f"{path} is only {size * 1000:.3g} mm long. {mend}")


def _build(mesh: Mesh, kind: str, color: Sequence[float] | None) -> cache.Entry:
    from realissim.scene.filling import fill
    from realissim.scene.skin import skin
    from realissim.scene.solid import Solid
    from realissim.scene.winding import wind_outwards

    shell = wind_outwards(mesh if color is None else mesh.painted(color))
    # A hole in a body is taken for a gap in a scan, and one in a fixture for the mouth of a bin.
    solid = Solid(shell, close_holes=kind != "static")
    return {
        "particles": fill(solid),
        "gaussians": skin(shell),
        "surface": shell.surface,
        "volume": solid.mass_shape.volume,
        "center": solid.mass_shape.center,
        "unit_inertia": solid.mass_shape.unit_inertia,
        "has_color": shell.mesh.has_color,
    }


def _assemble(
    name: str, kind: str, shape: cache.Entry, mass: float | None, friction: float, pose: np.ndarray | None
) -> SceneObject:
    mass = DEFAULT_DENSITY * shape["volume"] if mass is None else mass
    return SceneObject(
        name=name,
        kind=kind,
        particles=shape["particles"],
        gaussians=shape["gaussians"],
        surface=shape["surface"],
        pose=None if pose is None else np.asarray(pose, float),
        mass=mass,
        center_of_mass=shape["center"],
        inertia=mass * shape["unit_inertia"],
        friction=friction,
        has_color=shape["has_color"],
    )

"""Objects made from splat files. The slow libraries are imported only when a shape is not in the cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from realissim.geometry import poses
from realissim.scene import cache
from realissim.scene.description import DEFAULT_FRICTION, SceneObject
from realissim.scene.mass import MassShape
from realissim.scene.mesh import Mesh
from realissim.scene.objects import check_size
from realissim.scene.scanned import Scan, object_from_scan
from realissim.scene.shapes import Form
from realissim.scene.splat_files import read_splats


def object_from_splat_file(
    name: str,
    path: Path,
    *,
    scale: float = 1.0,
    kind: str = "rigid",
    color: Sequence[float] | None = None,
    mass: float | None = None,
    friction: float = DEFAULT_FRICTION,
    pose: np.ndarray | None = None,
    thickness: float | None = None,
    **material: Any,
) -> SceneObject:
    """`thickness` replaces the one that is measured on a rope or a cloth. `pose` also says which side is down."""
    up = None if pose is None else poses.rotation_matrix(pose[3:])[2].round(3) + 0.0

    def build(sources: set[Path]) -> cache.Entry:
        sources.add(path)
        return _build(path, scale, kind, None if up is None else up / np.linalg.norm(up))

    shape = cache.cached(repr(("splat", path.absolute(), scale, kind, None if up is None else up.tolist())), build)
    scan = Scan(kind, Form(shape["vertices"], shape["faces"], thickness or shape["thickness"]), shape["gaussians"])
    if "particles" in shape:
        mass_shape = MassShape(shape["volume"], shape["center"], shape["unit_inertia"])
        scan = replace(scan, particles=shape["particles"], mass_shape=mass_shape)
    item = object_from_scan(name, scan, kind=kind, color=color, mass=mass, friction=friction, pose=pose, **material)
    return replace(item, up=shape.get("up", item.up))


def _build(path: Path, scale: float, kind: str, up: np.ndarray | None) -> cache.Entry:
    from scipy.spatial import cKDTree

    from realissim.scene.skin import skin
    from realissim.scene.splat_surface import closed_surface
    from realissim.scene.winding import Shell

    found = closed_surface(read_splats(path, scale=scale), up, is_sheet=kind == "cloth")
    surface = found.surface
    mesh = replace(Mesh.plain(surface.vertices[surface.faces]), colors=found.colors[surface.faces])
    check_size(path, mesh.size, scale, kind)
    shell = Shell(mesh, surface, np.empty((0, 3, 3)), 1)
    # However many the file has, they become one Gaussian for each patch of the surface, as a mesh's do.
    gaussians = skin(shell)
    unseen = found.unseen[cKDTree(surface.vertices).query(gaussians.means)[1]]
    entry: cache.Entry = {"gaussians": replace(gaussians, lit=True, unseen=unseen)}
    form = Form(surface.vertices, surface.faces)
    if kind in ("rope", "cloth"):
        from realissim.scene import forms

        form = (forms.rope_form if kind == "rope" else forms.cloth_form)(surface.vertices)
    elif kind != "soft":
        from realissim.scene.filling import fill
        from realissim.scene.solid import Solid

        solid = Solid(shell)
        entry |= {"particles": fill(solid), **vars(solid.mass_shape)}
    if found.up is not None:
        entry["up"] = found.up
    return entry | vars(form)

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
    from realissim.scene.filling import fill
    from realissim.scene.forms import cloth_form, rope_form
    from realissim.scene.solid import Solid
    from realissim.scene.splat_surface import surface_of

    found = surface_of(read_splats(path, scale=scale), up, is_sheet=kind == "cloth")
    vertices, faces = found.shell.surface.vertices, found.shell.surface.faces
    check_size(path, found.shell.mesh.size, scale, kind)
    entry: cache.Entry = {"gaussians": found.gaussians} | ({} if found.up is None else {"up": found.up})
    if kind in ("rope", "cloth"):
        return entry | vars(rope_form(vertices) if kind == "rope" else cloth_form(vertices))
    solid = Solid(found.shell)
    return entry | vars(Form(vertices, faces)) | vars(solid.mass_shape) | {"particles": fill(solid)}

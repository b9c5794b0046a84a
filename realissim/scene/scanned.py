"""The body files that `scan` writes. docs/scan.md describes the format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.scene import limits
from realissim.scene.archives import Archive, write_archive
from realissim.scene.description import DEFAULT_DENSITY, DEFAULT_FRICTION, DEFORMABLE_KINDS, SceneObject
from realissim.scene.mass import MassShape
from realissim.scene.shapes import Form, Gaussians, Particles, Surface

FORMAT = 1
_CONTENT = "realissim body"
_GAUSSIAN_ARRAYS = ("means", "orientations", "scales", "opacities", "colors", "normals", "unseen")


@dataclass(frozen=True, eq=False)
class Scan:
    """One object in its own frame. A rope or a cloth has no particles or mass shape: they follow from its form."""

    kind: str
    form: Form
    gaussians: Gaussians
    particles: Particles | None = None
    mass_shape: MassShape | None = None


def write_scan(path: Path, scan: Scan) -> None:
    form, gaussians = scan.form, scan.gaussians
    arrays: dict[str, Any] = {f"gaussians.{name}": getattr(gaussians, name) for name in _GAUSSIAN_ARRAYS}
    arrays |= {"gaussians.one_sided": gaussians.one_sided, "gaussians.lit": gaussians.lit, "kind": scan.kind}
    arrays |= {"form.vertices": form.vertices, "form.faces": form.faces, "form.thickness": form.thickness}
    if scan.particles is not None and (shape := scan.mass_shape) is not None:
        arrays |= {"particles.positions": scan.particles.positions, "particles.radii": scan.particles.radii}
        arrays |= {"mass.volume": shape.volume, "mass.center": shape.center, "mass.unit_inertia": shape.unit_inertia}
    write_archive(path, _CONTENT, FORMAT, arrays)


def read_scan(path: Path) -> Scan:
    archive, far = Archive(path, _CONTENT, FORMAT), limits.MAX_FIXTURE_SIZE
    kind = "".join(archive.texts("kind"))
    archive.require("kind", kind in ("rigid", "static", *DEFORMABLE_KINDS), "is no kind of object")
    vertices = archive.numbers("form.vertices", (None, 3), -far, far).astype(float)
    faces = archive.numbers("form.faces", (None, 3), 0, len(vertices) - 1).astype(np.int32)
    archive.require("form", len(vertices) > 1 and (len(faces) == 0) == (kind == "rope"), f"is not that of a {kind}")
    thickness = archive.numbers("form.thickness", (), 1e-5 if kind in ("rope", "cloth") else 0, far)
    scan = Scan(kind, Form(vertices, faces, float(thickness)), _gaussians(archive))
    if kind in ("rope", "cloth"):
        return scan
    positions = archive.numbers("particles.positions", (None, 3), -far, far).astype(float)
    radii = archive.numbers("particles.radii", (len(positions),), 1e-9, far).astype(float)
    archive.require("particles", len(radii) > 0, "are missing")
    inertia = archive.numbers("mass.unit_inertia", (3, 3)).astype(float)
    archive.require("mass.unit_inertia", np.linalg.eigvalsh(inertia) > 0, "must be positive definite")
    volume, center = archive.numbers("mass.volume", (), 1e-15), archive.numbers("mass.center", (3,), -far, far)
    mass_shape = MassShape(float(volume), center.astype(float), inertia)
    return replace(scan, particles=Particles(positions, radii), mass_shape=mass_shape)


def _gaussians(archive: Archive) -> Gaussians:
    far = limits.MAX_FIXTURE_SIZE
    means = archive.numbers("gaussians.means", (None, 3), -far, far).astype(np.float32)
    archive.require("gaussians", 0 < len(means) <= limits.MAX_GAUSSIANS, "are missing, or more than the limit")

    def column(name: str, width: tuple[int, ...], low: float, high: float) -> np.ndarray:
        return archive.numbers(f"gaussians.{name}", (len(means), *width), low, high).astype(np.float32)

    orientations = column("orientations", (4,), -1.001, 1.001)
    archive.require("gaussians.orientations", abs(np.linalg.norm(orientations, axis=1) - 1) < 0.01, "must be unit")
    return Gaussians(
        means,
        orientations,
        column("scales", (3,), 1e-9, far),
        column("opacities", (), 0, 1),
        column("colors", (3,), 0, 1),
        column("normals", (3,), -1.001, 1.001),
        one_sided=bool(archive.numbers("gaussians.one_sided", (), 0, 1)),
        lit=bool(archive.numbers("gaussians.lit", (), 0, 1)),
        unseen=column("unseen", (), 0, 1) > 0,
    )


def object_from_scan(
    name: str,
    scan: Scan,
    *,
    kind: str = "rigid",
    color: Sequence[float] | None = None,
    mass: float | None = None,
    friction: float = DEFAULT_FRICTION,
    pose: np.ndarray | None = None,
    **material: Any,
) -> SceneObject:
    """A rigid, static or soft object may be loaded as either of the others."""
    if kind != scan.kind and {kind, scan.kind} & {"rope", "cloth"}:
        raise UserError(f"the body was scanned as `kind: {scan.kind}`. Write that, or scan it again as {kind}.")
    gaussians = scan.gaussians
    if color is not None:
        gaussians = replace(
            gaussians, colors=np.tile(np.array(color, np.float32), (len(gaussians), 1)), lit=False, unseen=None
        )
    if kind in DEFORMABLE_KINDS:
        from realissim.scene.deformables import deformable_object

        return deformable_object(name, kind, scan.form, gaussians, mass=mass, friction=friction, pose=pose, **material)
    assert scan.particles is not None and scan.mass_shape is not None
    mass = DEFAULT_DENSITY * scan.mass_shape.volume if mass is None else mass
    return SceneObject(
        name=name,
        kind=kind,
        particles=scan.particles,
        gaussians=gaussians,
        surface=Surface(scan.form.vertices, scan.form.faces),
        pose=pose,
        mass=mass,
        center_of_mass=scan.mass_shape.center,
        inertia=mass * scan.mass_shape.unit_inertia,
        friction=friction,
    )

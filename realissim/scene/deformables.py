"""Ropes, cloths and soft bodies: from a form to evenly spaced particles, their elements and their material."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.scene import cache, limits
from realissim.scene.bonds import bonded
from realissim.scene.deformables_lattice import cell_volumes, fitted_lattice
from realissim.scene.deformables_sheet import even_sheet
from realissim.scene.description import DEFAULT_FRICTION, GRAVITY, Material, SceneObject
from realissim.scene.forms import tube
from realissim.scene.mass import MassShape
from realissim.scene.mesh import Mesh
from realissim.scene.objects import check_size
from realissim.scene.shapes import Form, Gaussians, Particles, Surface
from realissim.scene.skin import INSET, skin
from realissim.scene.solid import Solid
from realissim.scene.winding import wind_outwards

DEFAULT_THICKNESS = 0.002  # m, of a cloth
ROPE_DENSITY = 600.0  # kg/m^3
CLOTH_DENSITY = 0.25  # kg/m^2, whatever the thickness, which a scan can only guess
SOFT_DENSITY = 150.0  # kg/m^3: a damp sponge, or a plush toy

ROPE_SPACING = 0.01  # m, within these numbers of segments
ROPE_SEGMENTS = (30, 60)
CLOTH_PARTICLES = 190  # roughly
SOFT_PARTICLES = 180  # at most
FINEST_SPACING = 0.005  # m: closer particles take shorter steps, and no camera could tell them apart


@dataclass(frozen=True, eq=False)
class _Structure:
    positions: np.ndarray  # [P, 3] m
    elements: np.ndarray  # [E, 2, 3 or 8]
    sizes: np.ndarray  # [E] lengths, areas or volumes
    faces: np.ndarray | None  # [F, 3] of the particles on the outside
    radius: float  # m
    mass: float  # kg, by default


def deformable_object(
    name: str,
    kind: str,
    form: Form,
    gaussians: Gaussians | None = None,
    *,
    color: Sequence[float] | None = None,
    mass: float | None = None,
    friction: float = DEFAULT_FRICTION,
    pose: np.ndarray | None = None,
    **material: float | None,
) -> SceneObject:
    """`material` holds fields of `Material`. Without Gaussians it gets a skin in `color`."""
    structure = {"rope": _rope, "cloth": _cloth, "soft": _soft}[kind](form)
    positions, elements = structure.positions, structure.elements.astype(np.int32)
    mass = structure.mass if mass is None else mass
    shares = np.bincount(elements.ravel(), np.repeat(structure.sizes, elements.shape[1]))
    shares = shares / shares.sum()
    center = shares @ positions
    spread = (positions - center).T * shares @ (positions - center) + structure.radius**2 / 4 * np.eye(3)
    has_color = gaussians is not None or color is not None
    if gaussians is None:
        mesh = _tube(positions, structure.radius) if kind == "rope" else Mesh.plain(form.vertices[form.faces])
        gaussians = _skinned(mesh, kind, color)["gaussians"]
    given = {key: value for key, value in material.items() if value is not None}
    return SceneObject(
        name=name,
        kind=kind,
        particles=Particles(positions, np.full(len(positions), structure.radius)),
        gaussians=bonded(gaussians, positions, elements),
        surface=None if structure.faces is None else Surface(positions, structure.faces.astype(np.int32)),
        pose=np.array([0.0, 0, 0, 0, 0, 0, 1]) if pose is None else np.asarray(pose, float),
        mass=mass,
        center_of_mass=center,
        inertia=mass * MassShape.from_covariance(0, center, spread).unit_inertia,
        friction=friction,
        has_color=has_color,
        elements=elements,
        element_sizes=structure.sizes,
        material=_material(kind, structure, mass * GRAVITY, given),
    )


def deformable_from_mesh_file(
    name: str,
    path: Path,
    *,
    kind: str,
    scale: float = 1.0,
    thickness: float | None = None,
    color: Sequence[float] | None = None,
    **options: Any,
) -> SceneObject:
    """A cloth from its mid-sheet, or a soft body from its surface."""

    def build(sources: set[Path]) -> cache.Entry:
        from realissim.scene.mesh_files import read_mesh

        mesh = read_mesh(path, sources).placed(scale)
        check_size(path, mesh.size, scale, kind)
        return _skinned(mesh, kind, color)

    shape = cache.cached(repr(("deformable", path.absolute(), scale, kind, color)), build)
    form = Form(shape["surface"].vertices, shape["surface"].faces, thickness or DEFAULT_THICKNESS)
    return replace(deformable_object(name, kind, form, shape["gaussians"], **options), has_color=shape["has_color"])


def _material(kind: str, structure: _Structure, weight: float, given: dict[str, float]) -> Material:
    """The defaults are in proportion to the weight, so that a wrong mass does not change how a thing drapes."""
    size = float(structure.sizes.sum())
    if kind == "rope":
        bend = given.get("bend_stiffness", weight / size * (0.025 + 3 * structure.radius) ** 3)
        usual = Material(max(120 * weight, 300 * bend / size**2), bend, twist_stiffness=0.7 * bend)
    elif kind == "cloth":
        stretch = given.get("stretch_stiffness", 150 * weight / size**0.5)
        usual = Material(stretch, weight / size * 0.015**3, shear_stiffness=0.05 * stretch)
    else:
        usual = Material(youngs_modulus=80 * weight / size ** (2 / 3), poisson_ratio=0.35)
    return replace(usual, **given)


def _rope(form: Form) -> _Structure:
    along = np.r_[0, np.linalg.norm(np.diff(form.vertices, axis=0), axis=1).cumsum()]
    length, radius = float(along[-1]), form.thickness / 2
    if not max(2 * radius, FINEST_SPACING) <= length <= limits.MAX_FIXTURE_SIZE:
        raise UserError(
            f"the rope is {length:.3g} m long and {2 * radius:.3g} m thick. It must be longer than it is thick, and "
            f"{FINEST_SPACING:g} to {limits.MAX_FIXTURE_SIZE:g} m long. Give metres."
        )
    count = max(round(min(np.clip(length / ROPE_SPACING, *ROPE_SEGMENTS), length / FINEST_SPACING)), 2)
    stations = np.linspace(0, length, count + 1)
    # Evens out the chords, which are short where the line has a corner.
    for _ in range(4):
        positions = np.stack([np.interp(stations, along, axis) for axis in form.vertices.T], 1)
        lengths = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        stations = np.interp(np.linspace(0, lengths.sum(), count + 1), np.r_[0, lengths.cumsum()], stations)
    if lengths.min() < 0.2 * length / count:
        raise UserError("the rope turns back on itself. List its points in order, from one end to the other.")
    segments = np.arange(count)[:, None] + [0, 1]
    return _Structure(positions, segments, lengths, None, radius, ROPE_DENSITY * np.pi * radius**2 * length)


def _cloth(form: Form) -> _Structure:
    shell = wind_outwards(Mesh.plain(form.vertices[form.faces]))
    spacing = max(np.sqrt(shell.mesh.area / (0.72 * CLOTH_PARTICLES)), FINEST_SPACING, shell.mesh.size / 100)
    sheet = even_sheet(shell.surface, spacing)
    areas = Mesh.plain(sheet.vertices[sheet.faces]).areas
    if areas.sum() < 0.5 * shell.mesh.area:
        raise UserError("the cloth is too small or too narrow for a sheet. Check `scale`, or make it a rope.")
    return _Structure(sheet.vertices, sheet.faces, areas, sheet.faces, form.thickness / 2, CLOTH_DENSITY * areas.sum())


def _soft(form: Form) -> _Structure:
    solid = Solid(wind_outwards(Mesh.plain(form.vertices[form.faces])))
    if solid.is_sheet:
        raise UserError("a soft body needs a surface that encloses a volume. For a sheet, write `kind: cloth`.")
    volume = solid.mass_shape.volume
    lattice = fitted_lattice(solid, int(np.clip(volume / FINEST_SPACING**3, 27, SOFT_PARTICLES)))
    volumes = cell_volumes(lattice.positions[lattice.cells])
    volumes = np.maximum(volumes, 0.2 * volume / len(volumes))
    return _Structure(lattice.positions, lattice.cells, volumes, lattice.faces, lattice.radius, SOFT_DENSITY * volume)


def _skinned(mesh: Mesh, kind: str, color: Sequence[float] | None) -> cache.Entry:
    shell = wind_outwards(mesh if color is None else mesh.painted(color))
    gaussians = skin(shell, inset=0 if kind == "cloth" else INSET)
    return {"gaussians": gaussians, "surface": shell.surface, "has_color": shell.mesh.has_color}


def _tube(line: np.ndarray, radius: float) -> Mesh:
    surface = tube(line, radius, sides=16, cap_rings=4)
    return Mesh.plain(surface.vertices[surface.faces])

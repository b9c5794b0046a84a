"""`Scene`: the immutable description of a lab. Poses are arrays [7] as in `geometry.poses`."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from realissim.geometry.camera import Intrinsics
from realissim.scene.origin import Origin
from realissim.scene.robot import Link, Robot
from realissim.scene.shapes import Gaussians, Particles, Surface

GRAVITY = 9.81  # m/s^2
DEFAULT_DENSITY = 500.0  # kg/m^3: wood, or a plastic part that is partly hollow
DEFAULT_FRICTION = 0.5
DEFORMABLE_KINDS = ("rope", "cloth", "soft")


@dataclass(frozen=True, eq=False)
class Camera:
    """A real camera."""

    name: str
    image_topic: str
    info_topic: str
    pose: np.ndarray | None = None  # of the optical frame, in the world or in `parent_link`; None: from TF
    parent_link: str | None = None  # a key of `Scene.link_index`
    latency: float = 0.0  # s by which stamps trail the exposure
    depth_topic: str | None = None
    depth_info_topic: str | None = None  # given when depth is not aligned to colour
    mask_topic: str | None = None


@dataclass(frozen=True, eq=False)
class VirtualCamera:
    name: str
    intrinsics: Intrinsics
    pose: np.ndarray  # of the optical frame, in the world or in `parent_link`
    parent_link: str | None = None
    rate: float = 30.0  # Hz


@dataclass(frozen=True)
class Material:
    """Of a deformable. The names are those of the scene file; a field that its kind does not have is zero."""

    stretch_stiffness: float = 0.0  # rope: N (EA); cloth: N/m
    bend_stiffness: float = 0.0  # rope: N m^2 (EI); cloth: N m
    twist_stiffness: float = 0.0  # rope: N m^2 (GJ)
    shear_stiffness: float = 0.0  # cloth: N/m
    youngs_modulus: float = 0.0  # soft: Pa
    poisson_ratio: float = 0.0  # soft


@dataclass(frozen=True, eq=False)
class SceneObject:
    """A rigid body, a fixture or a deformable. Geometry is in the object frame O, that of its file, and at rest."""

    name: str
    kind: str  # "rigid", "static" or one of `DEFORMABLE_KINDS`
    particles: Particles
    gaussians: Gaussians
    surface: Surface | None  # None for a body that has only particles, and a rope; else a deformable's joins its own
    pose: np.ndarray | None  # X_WO at the start; None: locate it
    mass: float  # kg
    center_of_mass: np.ndarray  # [3] m, in O
    inertia: np.ndarray  # [3, 3] kg m^2, about the centre of mass, in the axes of O
    friction: float  # against the ground
    up: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))  # [3] in O: up as modelled or scanned
    has_color: bool = True  # False when no file gave it a colour, so that its Gaussians are a placeholder grey
    elements: np.ndarray | None = None  # [E, n] int32: a deformable's segments, triangles or cells, as its particles
    element_sizes: np.ndarray | None = None  # [E] their lengths, areas or volumes, by which they share the mass
    material: Material = Material()
    restitution: float = 0.0  # of a rigid body: its speed after an impact over that before

    @property
    def bounds(self) -> np.ndarray:
        """[2, 3] m, in O: the lowest and the highest corner of the box around it."""
        if self.surface is not None and len(self.surface.vertices):
            return np.array([self.surface.vertices.min(0), self.surface.vertices.max(0)], float)
        centers, radii = self.particles.positions, self.particles.radii[:, None]
        return np.array([(centers - radii).min(0), (centers + radii).max(0)], float)


@dataclass(frozen=True, eq=False)
class Table:
    """Where the ground plane is solid. Beyond it, things fall to the floor."""

    outline: np.ndarray  # [N, 2] m, world x and y of a convex polygon, anticlockwise
    height: float  # m above the floor


@dataclass(frozen=True, eq=False)
class Scene:
    cameras: tuple[Camera, ...] = ()
    robots: tuple[Robot, ...] = ()
    objects: tuple[SceneObject, ...] = ()
    virtual_cameras: tuple[VirtualCamera, ...] = ()
    ground: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, 1.0, 0.0]))  # unit normal (up), then d
    world_frame: str = "world"
    path: Path | None = None  # the scene file, for messages
    table: Table | None = None  # None: the ground has no end
    surroundings: Gaussians | None = None  # all else that a virtual camera sees, in the world; it touches nothing
    origin: Origin | None = None  # None: it was not loaded from a file

    @cached_property
    def bodies(self) -> tuple[SceneObject, ...]:
        """The rigid objects that move, in the order of every per-body array."""
        return tuple(item for item in self.objects if item.kind == "rigid")

    @cached_property
    def fixtures(self) -> tuple[SceneObject, ...]:
        return tuple(item for item in self.objects if item.kind == "static")

    @cached_property
    def deformables(self) -> tuple[SceneObject, ...]:
        return tuple(item for item in self.objects if item.kind in DEFORMABLE_KINDS)

    @cached_property
    def particle_slices(self) -> tuple[slice, ...]:
        """Where each of `deformables` has its particles in every per-particle array."""
        ends = np.cumsum([len(item.particles) for item in self.deformables], dtype=int).tolist()
        return tuple(slice(end - len(item.particles), end) for item, end in zip(self.deformables, ends, strict=True))

    @cached_property
    def links(self) -> tuple[Link, ...]:
        """The links of all robots, in the order of every per-link array."""
        return tuple(link for robot in self.robots for link in robot.links)

    @cached_property
    def gaussians(self) -> tuple[Gaussians | None, ...]:
        """Of the bodies, the fixtures, the links and then the deformables: the parts of a renderer."""
        parts: tuple[SceneObject | Link, ...] = (*self.bodies, *self.fixtures, *self.links, *self.deformables)
        return tuple(part.gaussians for part in parts)

    @cached_property
    def link_index(self) -> dict[str, int]:
        """From "robot/link" to its place in `links`."""
        names = [f"{robot.name}/{link.name}" for robot in self.robots for link in robot.links]
        return {name: index for index, name in enumerate(names)}

"""What things are made of: particles that physics moves, Gaussians that cameras see, and the surface of both."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Bonds:
    """How the Gaussians of a deformable follow its particles. See `bonds.deformed`."""

    particles: np.ndarray  # [N, 4] int32: those that carry each Gaussian
    weights: np.ndarray  # [N, 4] float32; each row adds up to one
    rest: np.ndarray  # [P, 3] m, the particles in the object's frame
    neighbours: np.ndarray  # [P, K] int32: those that share an element with each, padded with its own index


@dataclass(frozen=True, eq=False)
class Gaussians:
    """3D Gaussians in their owner's frame; float32."""

    means: np.ndarray  # [N, 3] m
    orientations: np.ndarray  # [N, 4] xyzw
    scales: np.ndarray  # [N, 3] m, standard deviations along the oriented axes
    opacities: np.ndarray  # [N] 0..1
    colors: np.ndarray  # [N, 3] RGB 0..1
    normals: np.ndarray  # [N, 3] unit, out of the surface; zero where unknown
    one_sided: bool = False  # they skin a closed surface, so those that face away from a camera are hidden anyway
    lit: bool = False  # the colours are from photographs and hold the light, so no shading is added to them
    unseen: np.ndarray | None = None  # [N] bool: no photograph showed it, so its colour is a guess
    bonds: Bonds | None = None  # None: they move as one

    def __len__(self) -> int:
        return len(self.means)


@dataclass(frozen=True, eq=False)
class Particles:
    """Spheres that fill an object, in its frame."""

    positions: np.ndarray  # [N, 3] m
    radii: np.ndarray  # [N] m

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(frozen=True, eq=False)
class Surface:
    """A triangle mesh in its owner's frame, wound outwards. It may be open, or several overlapping parts."""

    vertices: np.ndarray  # [V, 3] m
    faces: np.ndarray  # [F, 3] int32


@dataclass(frozen=True, eq=False)
class Form:
    """A deformable's shape at rest, in its frame: a rope's centre line, a cloth's mid-sheet or a soft body's hull."""

    vertices: np.ndarray  # [V, 3] m; a rope's are in order from end to end
    faces: np.ndarray  # [F, 3] int32; a rope has none
    thickness: float = 0.0  # m: a rope's diameter or a cloth's thickness

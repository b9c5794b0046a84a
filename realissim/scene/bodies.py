"""Embodied Gaussians body files: JSON with particles and Gaussians in the body's frame, BGR and wxyz."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.geometry.conventions import rgb_from_bgr, xyzw_from_wxyz
from realissim.scene import files, limits
from realissim.scene.description import DEFAULT_DENSITY, DEFAULT_FRICTION, SceneObject
from realissim.scene.mass import MassShape
from realissim.scene.shapes import Gaussians, Particles

_NORMAL_REACH = 2.0  # particle radii over which particles count towards a normal
_PAIRS_AT_ONCE = 2_000_000
_MOST_FOR_NORMALS = 4000


def object_from_body_file(
    name: str,
    path: Path,
    *,
    kind: str = "rigid",
    color: Sequence[float] | None = None,
    mass: float | None = None,
    friction: float = DEFAULT_FRICTION,
    pose: np.ndarray | None = None,
) -> SceneObject:
    """The file's `X_WB` is where the body was scanned. It says which way is up, and is no start pose."""
    try:
        content = json.loads(files.read_text(path, limits.MAX_GEOMETRY_FILE_BYTES))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). If it is a mesh, name it with `mesh:`.") from error
    body = _BodyFile(path, content)
    particles = body.particles(limits.MAX_FIXTURE_SIZE if kind == "static" else limits.MAX_BODY_SIZE)
    # Each particle stands for the cell of the grid that it was placed on.
    shape = MassShape.from_cubes(particles.positions, (2 * particles.radii) ** 3)
    mass = DEFAULT_DENSITY * shape.volume if mass is None else mass
    return SceneObject(
        name=name,
        kind=kind,
        particles=particles,
        gaussians=body.gaussians(particles, color),
        surface=None,
        pose=pose,
        mass=mass,
        center_of_mass=shape.center,
        inertia=mass * shape.unit_inertia,
        friction=friction,
        up=body.up(),
    )


class _BodyFile:
    def __init__(self, path: Path, content: Any) -> None:
        self._path, self._content = path, content

    def particles(self, largest: float) -> Particles:
        positions = self._array("particles.means", (None, 3), limits.MAX_PARTICLES)
        radii = self._array("particles.radii", (len(positions),))
        self._require("particles.radii", (radii > 0) & (radii < largest), "must be positive, in metres")
        size = np.ptp(positions, axis=0).max()
        self._require("particles.means", size <= largest, f"span {size:.4g} m and must be in metres")
        return Particles(positions, radii)

    def gaussians(self, particles: Particles, color: Sequence[float] | None) -> Gaussians:
        means = self._array("gaussians.means", (None, 3), limits.MAX_GAUSSIANS)
        quaternions = self._array("gaussians.quats", (len(means), 4))
        scales = self._array("gaussians.scales", (len(means), 3))
        opacities = self._array("gaussians.opacities", (len(means),))
        colors = self._array("gaussians.colors", (len(means), 3))
        lengths = np.linalg.norm(quaternions, axis=1, keepdims=True)
        self._require("gaussians.quats", lengths > 1e-6, "must not be zero")
        self._require("gaussians.scales", scales > 0, "must be metres, not logarithms")
        self._require("gaussians.opacities", (opacities >= 0) & (opacities <= 1), "must be in 0 to 1, not logits")
        # Optimised colours overshoot a little.
        self._require("gaussians.colors", (colors > -1) & (colors < 2), "must be in 0 to 1")
        colors = rgb_from_bgr(colors).clip(0, 1) if color is None else np.tile(color, (len(means), 1))
        arrays = (means, xyzw_from_wxyz(quaternions / lengths), scales, opacities, colors, _normals(means, particles))
        means, quaternions, scales, opacities, colors, normals = (array.astype(np.float32) for array in arrays)
        return Gaussians(means, quaternions, scales, opacities, colors, normals)

    def up(self) -> np.ndarray:
        up = self._array("X_WB", (4, 4))[2, :3]
        self._require("X_WB", abs(np.linalg.norm(up) - 1) < 0.01, "must be a rigid transform")
        return up / np.linalg.norm(up)

    def _array(self, key: str, shape: tuple[int | None, ...], most: int | None = None) -> np.ndarray:
        value = self._content
        for part in key.split("."):
            self._require(key, isinstance(value, dict) and value.get(part) is not None, "is missing")
            value = value[part]
        try:
            array = np.array(value, float)
        except (TypeError, ValueError, OverflowError):
            array = np.empty(0)
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        self._require(key, fits, f"must be {' x '.join(str(n or 'N') for n in shape)} numbers")
        self._require(key, most is None or len(array) <= most, f"has {len(array)} rows, and the limit is {most}")
        self._require(key, np.abs(array) < 1e9, "must be finite")
        return array

    def _require(self, key: str, holds: Any, problem: str) -> None:
        if not np.all(holds):
            raise UserError(f"{self._path}: {key} {problem}. Mend the body file, or export it again.")


def _normals(points: np.ndarray, particles: Particles) -> np.ndarray:
    """Down the slope of the particles' density; zero where it is level, deep inside."""
    stride = -(-len(particles) // _MOST_FOR_NORMALS)
    centres = particles.positions[::stride]
    reach = _NORMAL_REACH * particles.radii.mean() * np.cbrt(stride)
    slopes = []
    for batch in np.array_split(points, len(points) * len(centres) // _PAIRS_AT_ONCE + 1):
        squared = (centres**2).sum(1) - 2 * batch @ centres.T  # but for a constant in each row
        weights = np.exp((squared.min(1, keepdims=True) - squared) / (2 * reach**2))
        slopes.append(batch - weights @ centres / weights.sum(1, keepdims=True))
    slope = np.concatenate(slopes)
    length = np.linalg.norm(slope, axis=1, keepdims=True)
    return np.where(length > 0.05 * reach, slope / (length + 1e-30), 0)

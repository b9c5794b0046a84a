"""A coloured triangle mesh, and even samples of its surface."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from realissim.geometry import poses

PLACEHOLDER_GREY = 0.6

# Multiples of these two irrationals spread most evenly over 0..1.
_GOLDEN = 0.6180339887498949
_PLASTIC = 0.7548776662466927


@dataclass(frozen=True, eq=False)
class Samples:
    """Points that each stand for the same area."""

    points: np.ndarray  # [N, 3] m
    normals: np.ndarray  # [N, 3] unit
    faces: np.ndarray  # [N] the triangle that each lies on
    weights: np.ndarray  # [N, 3] barycentric


@dataclass(frozen=True, eq=False)
class Mesh:
    """Separate triangles, so that colours and textures may jump at any edge."""

    triangles: np.ndarray  # [F, 3 corners, 3] m
    colors: np.ndarray  # [F, 3 corners, 3] sRGB 0..1, multiplied by the texture; NaN where the file gives none
    uvs: np.ndarray  # [F, 3 corners, 2] with v up
    texture_ids: np.ndarray  # [F] into `textures`; -1: none
    textures: tuple[np.ndarray, ...] = ()  # each [H, W, 3] uint8 sRGB

    @classmethod
    def plain(cls, triangles: np.ndarray) -> Mesh:
        count = len(triangles)
        colors = np.full((count, 3, 3), np.nan, np.float32)
        return cls(np.asarray(triangles, float), colors, np.zeros((count, 3, 2), np.float32), np.full(count, -1))

    @classmethod
    def joined(cls, parts: Sequence[Mesh]) -> Mesh:
        offsets = np.cumsum([0, *(len(part.textures) for part in parts)])
        return cls(
            np.concatenate([part.triangles for part in parts]),
            np.concatenate([part.colors for part in parts]),
            np.concatenate([part.uvs for part in parts]),
            np.concatenate([p.texture_ids + (p.texture_ids >= 0) * n for p, n in zip(parts, offsets, strict=False)]),
            tuple(texture for part in parts for texture in part.textures),
        )

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """[F, 3] along each triangle's normal, as long as its area."""
        return np.cross(self.triangles[:, 1] - self.triangles[:, 0], self.triangles[:, 2] - self.triangles[:, 0]) / 2

    @cached_property
    def areas(self) -> np.ndarray:
        return np.linalg.norm(self.area_vectors, axis=1)

    @cached_property
    def normals(self) -> np.ndarray:
        return self.area_vectors / (self.areas[:, None] + 1e-30)

    @property
    def area(self) -> float:
        return float(self.areas.sum())

    @property
    def size(self) -> float:
        """The longest side of the bounding box."""
        return float(np.ptp(self.triangles.reshape(-1, 3), axis=0).max())

    @property
    def has_color(self) -> bool:
        return not np.isnan(self.colors).all()

    def painted(self, color: ArrayLike) -> Mesh:
        plain = Mesh.plain(self.triangles)
        plain.colors[:] = color
        return plain

    def transformed(self, matrix: np.ndarray) -> Mesh:
        """Under an affine map [4, 4]. A mirror image keeps its outside out."""
        moved = replace(self, triangles=self.triangles @ matrix[:3, :3].T + matrix[:3, 3])
        return moved.flipped(np.ones(len(self.triangles), bool)) if np.linalg.det(matrix[:3, :3]) < 0 else moved

    def placed(self, scale: ArrayLike, pose: np.ndarray = poses.IDENTITY) -> Mesh:
        """Scaled along its own axes, then moved."""
        return self.transformed(poses.to_matrix(pose) * [*np.broadcast_to(scale, 3), 1])

    def flipped(self, which: np.ndarray) -> Mesh:
        """With the triangles of the mask `which` wound the other way."""
        triangles, colors, uvs = (
            np.where(which[:, None, None], corners[:, ::-1], corners)
            for corners in (self.triangles, self.colors, self.uvs)
        )
        return replace(self, triangles=triangles, colors=colors, uvs=uvs)

    def sample(self, count: int) -> Samples:
        """A Fibonacci lattice laid over the triangles: far more even than random points, and always the same."""
        ends = np.cumsum(self.areas)
        index = np.arange(count)
        # Without the jitter, equal slivers around a hub would all leave it bare.
        swept = (index + (index * _PLASTIC + 0.5) % 1) * (ends[-1] / count)
        faces = np.searchsorted(ends, swept)
        along = np.sqrt(np.clip((ends[faces] - swept) / self.areas[faces], 0, 1))
        across = (index * _GOLDEN + 0.5) % 1
        # Sweeping from the sharpest corner spreads the few samples of a sliver along its length.
        opposite_sides = np.roll(self.triangles, 1, axis=1) - np.roll(self.triangles, -1, axis=1)
        apex = (opposite_sides**2).sum(-1).argmin(1)[faces]
        weights = np.empty((count, 3))
        for turn, weight in enumerate((1 - along, along * across, along * (1 - across))):
            weights[index, (apex + turn) % 3] = weight
        points = np.einsum("nc,nck->nk", weights, self.triangles[faces])
        return Samples(points, self.normals[faces], faces, weights)

    def colors_at(self, samples: Samples) -> np.ndarray:
        colors = np.einsum("nc,nck->nk", samples.weights, self.colors[samples.faces])
        texture_ids = self.texture_ids[samples.faces]
        for texture_id, texture in enumerate(self.textures):
            on = texture_ids == texture_id
            u, v = np.einsum("nc,nck->kn", samples.weights[on], self.uvs[samples.faces[on]])
            height, width = texture.shape[:2]
            # Textures repeat, but a coordinate of exactly 1 means the last texel.
            u, v = (np.where(np.abs(x - 0.5) < 0.5 + 1e-6, np.clip(x, 0, 1 - 1e-9), x % 1) for x in (u, v))
            colors[on] *= texture[height - 1 - (v * height).astype(int) % height, (u * width).astype(int) % width] / 255
        return np.nan_to_num(colors, nan=PLACEHOLDER_GREY)

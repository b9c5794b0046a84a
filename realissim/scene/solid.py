"""The space inside a mesh, and how mass is spread over it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from realissim.geometry import poses
from realissim.scene.mass import MassShape
from realissim.scene.mesh import Mesh
from realissim.scene.winding import Shell

SHEET_THICKNESS = 0.002  # m, given to a surface that encloses nothing
VOXELS = 128  # along the longest side

_CRACKS = 0.02  # of the area: holes up to this are flaws of the mesh, and are always closed
_THINNEST = 1e-5  # m of volume per area; less is a sheet
# The voxel grid is askew, so that it neither misses a thin wall altogether nor sends a ray exactly through an edge.
_R_GO = poses.rotation_matrix(poses.make(orientation=(0.211, 0.137, 0.293, 0.923))[3:])
_PAIRS_AT_ONCE = 500_000


class Solid:
    """The union of a shell's parts, with their holes closed."""

    def __init__(self, shell: Shell, *, close_holes: bool = True) -> None:
        self.shell = shell
        self._triangles = np.concatenate([shell.mesh.triangles, shell.lids])
        self._middle = shell.surface.vertices.mean(0)
        self._tetrahedra = np.linalg.det(self._triangles - self._middle) / 6
        gaping = Mesh.plain(shell.lids).area > _CRACKS * shell.mesh.area
        self.is_sheet = (gaping and not close_holes) or self._tetrahedra.sum() < _THINNEST * shell.mesh.area
        in_grid = shell.surface.vertices @ _R_GO.T
        self._step = np.ptp(in_grid, axis=0).max() / VOXELS
        self._origin = in_grid.min(0) - 0.618 * self._step
        self._shape = np.ceil((in_grid.max(0) - self._origin) / self._step).astype(int) + 2

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Right for points more than a voxel from the surface."""
        index = np.rint((points @ _R_GO.T - self._origin) / self._step).astype(int)
        return self._voxels[tuple(np.clip(index, 0, self._shape - 1).T)]

    @cached_property
    def mass_shape(self) -> MassShape:
        if self.is_sheet:
            points = self.shell.mesh.sample(20_000).points
            covariance = np.cov(points.T) + SHEET_THICKNESS**2 / 12 * np.eye(3)
            return MassShape.from_covariance(self.shell.mesh.area * SHEET_THICKNESS, points.mean(0), covariance)
        # The sum over tetrahedra is exact, but counts twice where parts overlap.
        if self.shell.parts > 1 and self._voxels.sum() > 500:
            centres = (np.argwhere(self._voxels) * self._step + self._origin) @ _R_GO
            return MassShape.from_cubes(centres, np.full(len(centres), self._step**3))
        corners, weights = self._triangles - self._middle, self._tetrahedra / self._tetrahedra.sum()
        sums = corners.sum(1)
        mean = weights @ sums / 4
        second = (np.einsum("f,fci,fcj->ij", weights, corners, corners) + sums.T * weights @ sums) / 20
        return MassShape.from_covariance(self._tetrahedra.sum(), self._middle + mean, second - np.outer(mean, mean))

    @cached_property
    def _voxels(self) -> np.ndarray:
        """True where a ray along the grid's z has entered more parts than it has left."""
        triangles = (self._triangles @ _R_GO.T - self._origin) / self._step
        low = np.ceil(triangles[..., :2].min(1)).astype(int)
        spans = np.floor(triangles[..., :2].max(1)).astype(int) - low + 1
        rays = spans.prod(1)
        entries = np.zeros(self._shape, np.int16)
        for batch in np.split(np.arange(len(rays)), np.flatnonzero(np.diff(rays.cumsum() // _PAIRS_AT_ONCE)) + 1):
            face = np.repeat(batch, rays[batch])
            rank = np.arange(len(face)) - np.repeat(rays[batch].cumsum() - rays[batch], rays[batch])
            ray = low[face] + np.stack(np.divmod(rank, spans[face, 1]), 1)
            x, y = (triangles[face, :, :2] - ray[:, None]).T
            weights = (x[[1, 2, 0]] * y[[2, 0, 1]] - x[[2, 0, 1]] * y[[1, 2, 0]]).T
            hit = (weights > 0).all(1) | (weights < 0).all(1)
            facing = weights[hit].sum(1)
            depth = np.ceil((weights[hit] * triangles[face[hit], :, 2]).sum(1) / facing).astype(int)
            np.add.at(entries, (*ray[hit].T, depth), np.where(facing < 0, 1, -1).astype(np.int16))
        return entries.cumsum(2, dtype=np.int16) > 0

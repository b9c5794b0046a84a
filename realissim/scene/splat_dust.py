"""Gaussians as dust: grains that each stop as much light, whatever the size and opacity of those they come from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene.shapes import Gaussians

GRAINS = 250_000
WALL_VOXELS = 12_000  # that the dust should pass through, which sets the size of a voxel

_REACH = 1.2  # standard deviations, where an opaque Gaussian's alpha falls to a half
_OPAQUE = (0.05, 0.3)  # of a voxel's face that its dust must cover, once blurred; within these it is...
_OF_TYPICAL = 0.15  # ...this share of what is typical, because a soft splat is opaque only over several voxels
_BULK = (0.05, 0.95)  # quantiles of the means that floaters do not move
_COARSE, _FINEST, _MOST_VOXELS = 40, 256, 1_000_000  # along the longest side, and in all
_LEAST_PIECE = 0.1  # of the largest; a smaller one that touches nothing is a floater


@dataclass(frozen=True, eq=False)
class Dust:
    points: np.ndarray  # [N, 3] m
    sources: np.ndarray  # [N] the Gaussian that each comes from
    area: float  # m^2 that each grain stops


@dataclass(frozen=True, eq=False)
class Grid:
    origin: np.ndarray  # [3] m, the middle of the first voxel
    step: float  # m
    shape: tuple[int, ...]

    @classmethod
    def around(cls, points: np.ndarray, step: float, margin: int) -> Grid:
        shape = np.ceil(np.ptp(points, axis=0) / step).astype(int) + 2 * margin + 1
        return cls(points.min(0) - margin * step, step, tuple(shape))

    def voxels(self, points: np.ndarray) -> np.ndarray:
        """Flat indices."""
        return np.ravel_multi_index(tuple(np.rint((points - self.origin) / self.step).astype(int).T), self.shape)

    def heights(self, up: np.ndarray) -> np.ndarray:
        """Of each voxel along a direction."""
        x, y, z = (axis.astype(np.float32) for axis in np.ogrid[tuple(slice(size) for size in self.shape)])
        along = (up * self.step).tolist()
        return x * along[0] + y * along[1] + z * along[2] + float(self.origin @ up)

    def walls(self, dust: Dust) -> np.ndarray:
        """The voxels that little light gets through."""
        voxels = self.voxels(dust.points)
        counts = np.bincount(voxels, minlength=np.prod(self.shape)).reshape(self.shape)
        cover = ndimage.gaussian_filter(counts.astype(np.float32), 0.6) * dust.area / self.step**2
        return cover > np.clip(_OF_TYPICAL * np.median(cover.ravel()[voxels]), *_OPAQUE)


def dust_of(gaussians: Gaussians) -> tuple[Dust, float]:
    """That of the object without its floaters and haze, and the size of voxel that suits it."""
    low, high = np.quantile(gaussians.means, _BULK, axis=0)
    size = max(float((high - low).max()), float(np.median(gaussians.scales.max(1))))
    near = ((gaussians.means > low - 2 * size) & (gaussians.means < high + 2 * size)).all(1)
    widths = np.sort(gaussians.scales, axis=1).astype(float)
    areas = 2 * np.pi * widths[:, 1] * widths[:, 2] * gaussians.opacities * near
    # What is as large as the object, and far larger than the rest, is the fog that training leaves for a background.
    areas[widths[:, 2] > max(size / 4, 4 * np.median(widths[:, 2]))] = 0
    dust = _scattered(gaussians, areas)
    least = 0.6 * float(np.median(widths[dust.sources, 1]))  # smaller voxels would show single Gaussians as lumps
    dust = _without_floaters(dust, max(size / _COARSE, least))
    extent = np.ptp(dust.points, axis=0)
    step = float(extent.max()) / _COARSE
    crossed = len(np.unique(Grid.around(dust.points, step, 0).voxels(dust.points)))
    step *= min(np.sqrt(crossed / WALL_VOXELS), 1)
    step = max(step, least, extent.max() / _FINEST, np.cbrt(np.prod(extent) / _MOST_VOXELS))
    return _without_floaters(dust, step), float(step)


def _scattered(gaussians: Gaussians, areas: np.ndarray) -> Dust:
    rng = np.random.default_rng(0)
    source = np.searchsorted(areas.cumsum(), (np.arange(GRAINS) + 0.5) * areas.sum() / GRAINS)
    directions = rng.normal(size=(GRAINS, 3))
    offsets = directions * (_REACH * rng.random(GRAINS) ** 0.25 / np.linalg.norm(directions, axis=1))[:, None]
    points = gaussians.means[source] + poses.rotate(gaussians.orientations[source], offsets * gaussians.scales[source])
    return Dust(points, source, float(areas.sum() / GRAINS))


def _without_floaters(dust: Dust, step: float) -> Dust:
    grid = Grid.around(dust.points, max(step, np.cbrt(np.prod(np.ptp(dust.points, axis=0)) / _MOST_VOXELS)), 1)
    walls = grid.walls(dust)
    pieces = (ndimage.label(walls, np.ones((3, 3, 3)))[0]).ravel()
    sizes = np.bincount(pieces, walls.ravel())
    kept = (sizes > _LEAST_PIECE * sizes.max())[pieces[grid.voxels(dust.points)]]
    if kept.mean() < 0.2:
        raise UserError("the Gaussians are too faint or too scattered for a surface. Crop the file to the object.")
    return Dust(dust.points[kept], dust.sources[kept], dust.area)

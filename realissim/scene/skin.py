"""Skins a mesh with flat Gaussians: one for each patch of surface that shares a grid cell and a direction."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from realissim.scene.mesh import Samples
from realissim.scene.shapes import Gaussians
from realissim.scene.winding import Shell

OBJECT_CELLS = 2800  # an object's area in squared spacings
LINK_CELLS = 300  # the same for a link, which only has to hide what is behind it
WIDENING = 1.9  # of a patch's standard deviations, so that neighbours overlap
THICKNESS = 0.02  # spacings: the least standard deviation along the normal
NARROWEST = 0.05  # spacings: the least standard deviation in the plane
OPACITY = 0.99
SAMPLES_PER_CELL = 64
NORMAL_STEP = 1.3  # rounds a unit normal times this to one of 26 directions


def skin(shell: Shell, cells: float = OBJECT_CELLS) -> Gaussians:
    spacing = np.sqrt(shell.mesh.area / cells)
    samples = shell.mesh.sample(round(cells * SAMPLES_PER_CELL))
    patch = _patches(samples, spacing)
    counts = np.bincount(patch)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(patch, column) for column in values.T], 1) / counts[:, None]

    means, normals = mean(samples.points), mean(samples.normals)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    offsets = samples.points - means[patch]
    covariances = mean((offsets[:, :, None] * offsets[:, None, :]).reshape(-1, 9)).reshape(-1, 3, 3)

    # Lifting the normal's eigenvalue above the others makes it the third axis, whatever the patch's shape.
    along_normal = normals[:, :, None] * normals[:, None, :]
    in_plane = np.eye(3) - along_normal
    variances, axes = np.linalg.eigh(in_plane @ covariances @ in_plane + (10 * spacing) ** 2 * along_normal)
    axes[:, :, 2], axes[:, :, 1] = normals, np.cross(normals, axes[:, :, 0])
    widths = np.maximum(WIDENING * np.sqrt(np.abs(variances[:, :2])), NARROWEST * spacing)
    thickness = np.sqrt((covariances * along_normal).sum((1, 2)) + (THICKNESS * spacing) ** 2)
    return Gaussians(
        means=means.astype(np.float32),
        orientations=Rotation.from_matrix(axes).as_quat().astype(np.float32),
        scales=np.column_stack([widths, thickness]).astype(np.float32),
        opacities=np.full(len(means), OPACITY, np.float32),
        colors=mean(shell.mesh.colors_at(samples)).astype(np.float32),
        normals=normals.astype(np.float32),
        one_sided=shell.closed,
    )


def _patches(samples: Samples, spacing: float) -> np.ndarray:
    """Each sample's patch, counted from 0."""
    low, extent = samples.points.min(0), np.ptp(samples.points, axis=0) + 1e-6 * spacing
    # A whole number of cells spans the bounding box, so that the outermost ones are not slivers.
    shape = np.maximum(np.rint(extent / spacing), 1).astype(int)
    cell = ((samples.points - low) / extent * shape + 1e-7).astype(int).clip(0, shape - 1)
    direction = np.rint(samples.normals * NORMAL_STEP).astype(int) + 1
    return np.unique(np.ravel_multi_index((*cell.T, *direction.T), (*shape, 3, 3, 3)), return_inverse=True)[1]

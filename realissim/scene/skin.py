"""Skins a mesh with flat Gaussians: one for each patch of surface that shares a grid cell and a direction."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from realissim.scene.mesh import Samples
from realissim.scene.shapes import Gaussians
from realissim.scene.winding import Shell

OBJECT_GAUSSIANS = 3300  # whatever its size, so that the spacing grows with the object
LINK_GAUSSIANS = 700  # a link only has to hide what is behind it
FINEST_LINK_SPACING = 0.004  # m: small links get fewer
WIDENING = 2.3  # of a patch's standard deviations; at less than 2.2, alpha falls under 0.95 between four neighbours
RIM_WIDTH = 0.3  # spacings. A Gaussian overhangs its patch by 0.4 of its width, so those along creases are narrow.
INSET = 0.15  # spacings by which the surface is shrunk, to cancel the overhang that is left
THICKNESS = 0.02  # spacings: the least standard deviation along the normal
NARROWEST = 0.05  # spacings: the least standard deviation in the plane
OPACITY = 0.99
SAMPLES_PER_GAUSSIAN = 64
NORMAL_STEP = 1.3  # rounds a unit normal times this to one of 26 directions


def link_skin(shell: Shell) -> Gaussians:
    count = np.clip(shell.mesh.area / FINEST_LINK_SPACING**2, LINK_GAUSSIANS / 8, LINK_GAUSSIANS)
    return skin(shell, int(count), inset=0)


def skin(shell: Shell, count: int = OBJECT_GAUSSIANS, inset: float = INSET) -> Gaussians:
    """About `count` Gaussians, each with the mean and the widened covariance of its patch."""
    samples = shell.mesh.sample(count * SAMPLES_PER_GAUSSIAN)
    spacing = np.sqrt(shell.mesh.area / count)
    to_crease = _distance_to_creases(shell, samples, spacing)
    # Slanted and curved surfaces are cut into more patches than their area says.
    for _ in range(2):
        spacing *= np.sqrt((_patches(samples, to_crease, spacing).max() + 1) / count)
    patch = _patches(samples, to_crease, spacing)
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
        means=(means + mean(_shrinking(shell, samples, inset * spacing))).astype(np.float32),
        orientations=Rotation.from_matrix(axes).as_quat().astype(np.float32),
        scales=np.column_stack([widths, thickness]).astype(np.float32),
        opacities=np.full(len(means), OPACITY, np.float32),
        colors=mean(shell.mesh.colors_at(samples)).astype(np.float32),
        normals=normals.astype(np.float32),
        one_sided=shell.closed,
    )


def _shrinking(shell: Shell, samples: Samples, depth: float) -> np.ndarray:
    """[N, 3] how each sample moves when every face moves inwards by `depth`, or by less if the object is thin."""
    mesh, faces = shell.mesh, shell.surface.faces
    volume = ((mesh.triangles[:, 0] - samples.points.mean(0)) * mesh.area_vectors).sum() / 3
    depth = min(depth, max(volume, 0) / mesh.area / 2)
    # Least squares at each vertex: normal . shift = 1 for the faces around it, damped where they are nearly coplanar.
    products, sums = np.zeros((len(shell.surface.vertices), 3, 3)), np.zeros((len(shell.surface.vertices), 3))
    for corner in faces.T:
        np.add.at(products, corner, mesh.normals[:, :, None] * mesh.normals[:, None, :] + 0.02 * np.eye(3))
        np.add.at(sums, corner, mesh.normals)
    shifts = np.linalg.solve(products + 1e-9 * np.eye(3), sums[..., None])[..., 0]
    return -depth * np.einsum("nc,nck->nk", samples.weights, shifts[faces[samples.faces]])


def _distance_to_creases(shell: Shell, samples: Samples, spacing: float) -> np.ndarray:
    """[N] m; infinite beyond a spacing."""
    start, end = shell.creases.transpose(1, 0, 2)
    lengths = np.linalg.norm(end - start, axis=1)
    along = np.arange(0, lengths.sum(), max(spacing / 8, lengths.sum() / len(samples.points)))
    crease = np.searchsorted(lengths.cumsum(), along).clip(max=len(lengths) - 1)
    points = end[crease] + (start - end)[crease] * ((lengths.cumsum()[crease] - along) / lengths[crease])[:, None]
    return cKDTree(points).query(samples.points, distance_upper_bound=spacing)[0]


def _patches(samples: Samples, to_crease: np.ndarray, spacing: float) -> np.ndarray:
    """Each sample's patch, counted from 0."""
    low, extent = samples.points.min(0), np.ptp(samples.points, axis=0) + 1e-6 * spacing
    # A whole number of cells spans the bounding box, so that the outermost ones are not slivers.
    shape = np.maximum(np.rint(extent / spacing), 1).astype(int)
    cell = ((samples.points - low) / extent * shape + 1e-7).astype(int).clip(0, shape - 1)
    direction = np.rint(samples.normals * NORMAL_STEP).astype(int) + 1
    keys = np.ravel_multi_index((*cell.T, *direction.T, to_crease < RIM_WIDTH * spacing), (*shape, 3, 3, 3, 2))
    return np.unique(keys, return_inverse=True)[1]

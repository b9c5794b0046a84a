"""Meshes from fields on a grid."""

from __future__ import annotations

import numpy as np


def zero_surface(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices [V, 3] in grid steps, and faces, around where the field is negative; its border must not be.

    Surface nets: a vertex in each cell that the surface crosses, a quad around each crossed grid edge.
    """
    quads, crossings = [], []
    for axis in range(3):
        along, u, v = np.roll(np.eye(3, dtype=int), -axis, 0)
        start = np.argwhere(np.diff(field < 0, axis=axis))
        before, after = field[tuple(start.T)], field[tuple((start + along).T)]
        crossings.append(start + (before / (before - after))[:, None] * along)
        cells = np.ravel_multi_index(tuple((start[:, None] - [u + v, v, 0 * u, u]).T), field.shape).T
        quads.append(np.where(before[:, None] < 0, cells, cells[:, ::-1]))
    corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)[1]
    points = np.repeat(np.concatenate(crossings), 4, 0)
    vertices = np.stack([np.bincount(corners, axis) for axis in points.T], 1) / np.bincount(corners)[:, None]
    return vertices, corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).astype(np.int32)

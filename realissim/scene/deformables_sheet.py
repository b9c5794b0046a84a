"""Even triangles over a sheet of any fineness: seeds spread by Lloyd's method, joined where their cells meet."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from realissim.scene.mesh import Mesh
from realissim.scene.shapes import Surface

FINENESS = 0.3  # spacings: the longest edge of the mesh on which the cells are drawn
CORNER_OFFSET = 0.13  # spacings from a point of the border to the middle of the border around it; 0.25 at 90 degrees
LAYER_DISTANCE = 0.6  # spacings per unit of difference in the normal, which keeps the layers of a fold apart
SAMPLES_PER_SEED = 40
ROUNDS = 20


def even_sheet(sheet: Surface, spacing: float) -> Surface:
    """Its vertices lie on the sheet, in its corners and along its border. The faces must be wound alike."""
    fine = _refined(sheet, FINENESS * spacing)
    mesh = Mesh.plain(fine.vertices[fine.faces])
    normals = np.zeros_like(fine.vertices)
    np.add.at(normals, fine.faces, mesh.area_vectors[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    # Smoothed over half a spacing, since a scan's normals are mostly noise.
    samples = mesh.sample(round(SAMPLES_PER_SEED * mesh.area / spacing**2) + 100)
    around = samples.normals[cKDTree(samples.points).query(fine.vertices, k=SAMPLES_PER_SEED // 2)[1]]
    smooth = (around * (np.einsum("vki,vi->vk", around, normals) > -0.3)[..., None]).sum(1)
    smooth /= np.linalg.norm(smooth, axis=1, keepdims=True) + 1e-30
    points = np.c_[fine.vertices, LAYER_DISTANCE * spacing * smooth]
    inner = np.einsum("nc,nck->nk", samples.weights, points[fine.faces[samples.faces]])

    edges, _, counts = _edges(fine.faces)
    on_border = np.unique(edges[counts == 1])
    rim = np.zeros((0, 6))
    if len(on_border):
        border = points[on_border[_farthest(points[on_border], rim, spacing / 12)]]
        rim = _spread(border, _corners(border, spacing), 0.68 * spacing)
    seeds = _spread(inner, rim, 0.76 * spacing)

    cells = cKDTree(seeds).query(points)[1]
    cells[on_border] = cKDTree(rim).query(points[on_border])[1]  # or the border would be notched
    faces = cells[fine.faces]
    sides = np.roll(faces, -1, 1) - faces
    faces, winding = faces[sides.all(1)], np.sign(sides[sides.all(1)]).sum(1)
    # Where the cells are ragged, a triangle also appears wound the other way, and the two cancel.
    faces, same = np.unique(np.sort(faces, 1), axis=0, return_inverse=True)
    winding = np.bincount(same.ravel(), winding, len(faces))
    faces = np.where(winding[:, None] > 0, faces, faces[:, ::-1])[winding != 0]
    faces = faces[Mesh.plain(seeds[faces, :3]).areas > 0.02 * spacing**2]
    used, faces = np.unique(faces, return_inverse=True)
    return Surface(seeds[used, :3], faces.reshape(-1, 3).astype(np.int32))


def _edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges [E, 2], those of each face [F, 3] from each corner to the next, and how many faces each has."""
    following, size = np.roll(faces, -1, 1), int(faces.max()) + 1
    keys = np.minimum(faces, following).astype(np.int64) * size + np.maximum(faces, following)
    keys, of_face, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack(np.divmod(keys, size), 1), of_face.reshape(-1, 3), counts


def _refined(surface: Surface, longest: float) -> Surface:
    """Halves long edges, without cracks, until none is left."""
    vertices, faces = surface.vertices, surface.faces
    while True:
        edges, of_face, _ = _edges(faces)
        lengths = np.linalg.norm(vertices[edges[:, 0]] - vertices[edges[:, 1]], axis=1)
        if lengths.max() <= longest:
            return Surface(vertices, faces)
        split = lengths > max(longest, 0.7 * lengths.max())
        middles = np.where(split, len(vertices) + np.cumsum(split) - 1, -1)[of_face]
        vertices = np.concatenate([vertices, vertices[edges[split]].mean(1)])
        while (cut := (middles >= 0).any(1)).any():
            order = ((middles[cut] >= 0).argmax(1)[:, None] + np.arange(3)) % 3
            (a, b, c), (ab, bc, ca) = (np.take_along_axis(rows[cut], order, 1).T for rows in (faces, middles))
            none = np.full_like(a, -1)
            faces = np.concatenate([faces[~cut], np.c_[a, ab, c], np.c_[ab, b, c]])
            middles = np.concatenate([middles[~cut], np.c_[none, none, ca], np.c_[none, bc, none]])


def _corners(border: np.ndarray, spacing: float) -> np.ndarray:
    tree = cKDTree(border[:, :3])
    middles = np.array([tree.data[near].mean(0) for near in tree.query_ball_point(tree.data, 0.7 * spacing)])
    offsets = np.linalg.norm(tree.data - middles, axis=1)
    corners = []
    while offsets.max() > CORNER_OFFSET * spacing:
        corners.append(offsets.argmax())
        offsets[tree.query_ball_point(tree.data[corners[-1]], 0.7 * spacing)] = 0
    return border[corners]


def _farthest(points: np.ndarray, taken: np.ndarray, reach: float) -> list[int]:
    """Takes the point farthest from those taken, until all are within `reach` of one."""
    distances = cKDTree(taken).query(points)[0] if len(taken) else np.full(len(points), np.inf)
    chosen = []
    while distances.max() > reach:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen


def _spread(points: np.ndarray, fixed: np.ndarray, reach: float) -> np.ndarray:
    """The fixed seeds, and more from among the points, each in the middle of those nearest to it."""
    seeds = np.concatenate([fixed, points[_farthest(points, fixed, reach)]])
    for _ in range(ROUNDS):
        cell = cKDTree(seeds).query(points)[1]
        sums = np.stack([np.bincount(cell, column, len(seeds)) for column in points.T], 1) + 1e-9 * seeds
        seeds[len(fixed) :] = (sums / (np.bincount(cell, minlength=len(seeds))[:, None] + 1e-9))[len(fixed) :]
    seeds[len(fixed) :] = points[cKDTree(points).query(seeds[len(fixed) :])[1]]
    return seeds

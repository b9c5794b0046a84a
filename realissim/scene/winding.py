"""Finds the outside of a mesh, however its file winds it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from realissim.errors import UserError
from realissim.scene.mesh import Mesh
from realissim.scene.shapes import Surface

WELD_STEPS = 2**20  # corners closer than the mesh's size over this are one vertex
CREASE_ANGLE = np.radians(40)  # between the normals of two faces, at least
MAX_CAVITY_TESTS = 64


@dataclass(frozen=True, eq=False)
class Shell:
    """A mesh wound outwards."""

    mesh: Mesh
    surface: Surface  # the same triangles with shared vertices
    lids: np.ndarray  # [N, 3, 3] triangles that would close its holes
    parts: int  # connected pieces, which may overlap

    @property
    def closed(self) -> bool:
        return len(self.lids) == 0

    @property
    def creases(self) -> np.ndarray:
        """[N, 2, 3] the ends of the edges where the surface folds or stops."""
        edges, edge, _ = _edges(self.surface.faces.astype(np.int64))
        normals = np.repeat(self.mesh.normals, 3, axis=0)
        agreement = np.linalg.norm([np.bincount(edge, column) for column in normals.T], axis=0)
        return self.surface.vertices[edges[agreement < np.maximum(np.bincount(edge), 2) * np.cos(CREASE_ANGLE / 2)]]


def wind_outwards(mesh: Mesh) -> Shell:
    if not np.isfinite(mesh.triangles).all():
        raise UserError("the mesh has vertices that are NaN or infinite. Clean it and export it again.")
    if not mesh.area > 0:
        raise UserError("the mesh has no area. Export a surface mesh.")
    vertices, faces = _weld(mesh)
    kept = _distinct_faces(faces)
    if not len(kept):
        raise UserError("the mesh has no area. Export a surface mesh.")
    faces = faces[kept]
    mesh = Mesh(vertices[faces], mesh.colors[kept], mesh.uvs[kept], mesh.texture_ids[kept], mesh.textures)

    part, flip = _agree_with_neighbours(faces, mesh.areas)
    flip ^= _inside_out(mesh.flipped(flip), _rewound(faces, flip), part, np.bincount(part, flip) > 0)[part]
    faces = _rewound(faces, flip)
    surface = Surface(vertices, faces.astype(np.int32))
    return Shell(mesh.flipped(flip), surface, _lids(vertices, faces), int(part.max()) + 1)


def _weld(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    corners = mesh.triangles.reshape(-1, 3)
    cells = np.rint((corners - corners.min(0)) * (WELD_STEPS / mesh.size)).astype(np.int64)
    _, first, index = np.unique(cells @ [1, 2**21, 2**42], return_index=True, return_inverse=True)
    return corners[first], index.reshape(-1, 3)


def _distinct_faces(faces: np.ndarray) -> np.ndarray:
    """Indices of the faces that have three different corners and repeat no earlier face."""
    first = _first_rows(np.take_along_axis(faces, (faces.argmin(1)[:, None] + np.arange(3)) % 3, axis=1))
    # Some exporters write every face twice, once for each side. A few such pairs are only parts that touch.
    if len(either_way := _first_rows(np.sort(faces, axis=1))) < 0.55 * len(first):
        first = either_way
    return first[(faces[first] != np.roll(faces[first], 1, axis=1)).all(1)]


def _first_rows(rows: np.ndarray) -> np.ndarray:
    order = np.lexsort(rows.T)
    return np.sort(order[np.diff(rows[order], axis=0, prepend=-1).any(1)])


def _rewound(faces: np.ndarray, flip: np.ndarray) -> np.ndarray:
    return np.where(flip[:, None], faces[:, ::-1], faces)


def _edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct edges [E, 2], and for each side of each face [3F] its edge and whether it runs along it (+-1)."""
    start, end = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    keys, edge = np.unique(np.minimum(start, end) << 32 | np.maximum(start, end), return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], 1), edge, np.sign(end - start)


def _components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return connected_components(coo_matrix((np.ones(len(a), bool), (a, b)), (count, count)), directed=False)[1]


def _agree_with_neighbours(faces: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each face's connected part, and whether it is wound against most of that part."""
    count = len(faces)
    _, edge, direction = _edges(faces)
    sides = np.flatnonzero(np.bincount(edge)[edge] == 2)
    a, b = sides[np.argsort(edge[sides])].reshape(-1, 2).T
    # Node f is face f as it is and node f + count is that face flipped, so each part falls into its two windings.
    partner = b // 3 + count * (direction[a] == direction[b])
    labels = _components(2 * count, np.r_[a // 3, a // 3 + count], np.r_[partner, (partner + count) % (2 * count)])
    as_is, flipped = labels[:count], labels[count:]
    support = np.bincount(as_is, areas, labels.max() + 1)
    flip = np.where(support[as_is] == support[flipped], flipped < as_is, support[flipped] > support[as_is])
    return np.unique(np.minimum(as_is, flipped), return_inverse=True)[1], flip


def _inside_out(mesh: Mesh, faces: np.ndarray, part: np.ndarray, mended: np.ndarray) -> np.ndarray:
    """Which parts face inwards. `mended` are those whose winding in the file meant nothing."""
    centres = mesh.triangles.mean(1)
    offsets = centres - np.average(centres, axis=0, weights=mesh.areas)
    volumes = np.bincount(part, (offsets * mesh.area_vectors).sum(1)) / 3
    _, edge, direction = _edges(faces)
    side_part = np.repeat(part, 3)
    _, edge_in_part = np.unique(edge * len(volumes) + side_part, return_inverse=True)
    closed = np.bincount(side_part, np.bincount(edge_in_part, direction)[edge_in_part] != 0) == 0

    # An open patch has no inside of its own, so such patches turn together or not at all.
    alone = closed | mended
    inverted = np.where(alone, volumes < 0, volumes[~alone].sum() < 0)
    # A part within the largest one and wound against it is a cavity.
    largest = np.abs(volumes).argmax()
    outer = mesh.triangles[part == largest]
    for inner in np.flatnonzero(closed & ~mended & (inverted != inverted[largest]))[:MAX_CAVITY_TESTS]:
        corners = mesh.triangles[part == inner].reshape(-1, 3)
        if all(_encloses(outer, point) for point in corners[np.r_[corners.argmin(0), corners.argmax(0)]]):
            inverted[inner] = inverted[largest]
    return inverted


def _encloses(triangles: np.ndarray, point: np.ndarray) -> bool:
    """By the solid angle that the triangles fill, after Van Oosterom and Strackee."""
    rays = triangles - point
    a, b, c = (rays / (np.linalg.norm(rays, axis=2, keepdims=True) + 1e-30)).transpose(1, 0, 2)
    half_angles = np.arctan2((a * np.cross(b, c)).sum(1), 1 + (a * b + b * c + c * a).sum(1))
    return bool(abs(half_angles.sum()) > 1.5 * np.pi)


def _lids(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """A fan from the middle of each hole to its rim."""
    edges, edge, direction = _edges(faces)
    excess = np.bincount(edge, direction).astype(int)
    rim = np.repeat(np.where(excess[:, None] > 0, edges[:, ::-1], edges), np.abs(excess), axis=0)
    if not len(rim):
        return np.empty((0, 3, 3))
    _, hole = np.unique(_components(len(vertices), *rim.T)[rim[:, 0]], return_inverse=True)
    middles = np.stack([np.bincount(hole, x) for x in vertices[rim[:, 0]].T], 1) / np.bincount(hole)[:, None]
    return np.concatenate([vertices[rim], middles[hole, None]], 1)

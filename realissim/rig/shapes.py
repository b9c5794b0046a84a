"""The meshes of the rig's objects: upright solids, centred on their bounding box."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import trimesh
from numpy.typing import ArrayLike

# An anticlockwise outline about one unit long, and its convex parts as indices into it.
OUTLINES: dict[str, tuple[list[tuple[float, float]], list[list[int]]]] = {
    "tee": (
        [(-0.5, 1), (-0.5, 0.73), (-0.135, 0.73), (-0.135, 0), (0.135, 0), (0.135, 0.73), (0.5, 0.73), (0.5, 1)],
        [[0, 1, 2, 5, 6, 7], [2, 3, 4, 5]],
    ),
    "ell": ([(0, 0), (0.7, 0), (0.7, 0.32), (0.32, 0.32), (0.32, 1), (0, 1)], [[0, 1, 2, 3], [0, 3, 4, 5]]),
    "wedge": ([(0, 0), (1, 0), (0.15, 0.65)], [[0, 1, 2]]),
    "arrow": (
        [(1, 0), (0.55, 0.36), (0.55, 0.15), (0, 0.15), (0, -0.15), (0.55, -0.15), (0.55, -0.36)],
        [[0, 1, 2, 5, 6], [2, 3, 4, 5]],
    ),
    "trapezoid": ([(0, 0), (1, 0), (0.7, 0.55), (0.1, 0.55)], [[0, 1, 2, 3]]),
    "box": ([(0, 0), (1, 0), (1, 0.62), (0, 0.62)], [[0, 1, 2, 3]]),
}
_CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(32) * np.pi / 16])


@dataclass(frozen=True, eq=False)
class Shape:
    vertices: np.ndarray  # [V, 3] m
    faces: np.ndarray  # [F, 3]; a closed surface, anticlockwise from outside
    convex_parts: tuple[np.ndarray, ...]  # [N, 3] m each; they fill the shape without overlap
    texture: np.ndarray | None = None  # [H, W, 3] uint8
    uv: np.ndarray | None = None  # [F, 3, 2] per face corner; v runs up the texture, as in OBJ

    @property
    def extents(self) -> np.ndarray:
        return np.ptp(self.vertices, axis=0)

    @property
    def mesh(self) -> trimesh.Trimesh:
        return trimesh.Trimesh(self.vertices, self.faces, process=False)

    @property
    def top(self) -> np.ndarray:
        """A point [3] on the upper surface, as a user would pick it."""
        part = self.convex_parts[0]
        return np.array([*part[:, :2].mean(0), part[:, 2].max()])

    def surface_points(self, count: int) -> np.ndarray:
        return np.asarray(trimesh.sample.sample_surface(self.mesh, count, seed=0)[0])


def prism(outline: str, length: float, height: float, width: float | None = None) -> Shape:
    """`length` scales the outline; `width`, if given, stretches it to that extent along y."""
    corners, parts = OUTLINES[outline]
    flat = np.array(corners, float) * length
    flat -= (flat.min(0) + flat.max(0)) / 2
    if width is not None:
        flat[:, 1] *= width / np.ptp(flat[:, 1])
    n = len(flat)
    vertices = np.vstack([np.c_[flat, np.full(n, z)] for z in (-height / 2, height / 2)]).round(6)
    cap = np.array([(part[0], part[i], part[i + 1]) for part in parts for i in range(1, len(part) - 1)])
    walls = [face for i in range(n) for face in ((i, (i + 1) % n, (i + 1) % n + n), (i, (i + 1) % n + n, i + n))]
    convex_parts = tuple(vertices[[*part, *(i + n for i in part)]] for part in parts)
    return Shape(vertices, np.vstack([cap[:, ::-1], cap + n, walls]), convex_parts)


def _loft(outlines: list[np.ndarray], heights: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces of a skin over convex, anticlockwise outlines [N, 2], closed at both ends."""
    n = len(outlines[0])
    vertices = np.c_[np.vstack(outlines), np.repeat(heights, n)].round(6)
    band = np.array(
        [face for i in range(n) for face in ((i, (i + 1) % n, (i + 1) % n + n), (i, (i + 1) % n + n, i + n))]
    )
    cap = np.array([(0, i, i + 1) for i in range(1, n - 1)])
    bands = [band + first for first in range(0, len(vertices) - n, n)]
    return vertices, np.vstack([cap[:, ::-1], cap + len(vertices) - n, *bands])


def cylinder(radius: float, height: float) -> Shape:
    vertices, faces = _loft([radius * _CIRCLE] * 2, (-height / 2, height / 2))
    return Shape(vertices, faces, (vertices,))


def bun(length: float, width: float, height: float) -> Shape:
    """An ellipsoid with its bottom cut off, so that it does not roll."""
    latitudes = np.linspace(-0.6, 1.45, 12)
    heights = np.interp(np.sin(latitudes), np.sin(latitudes[[0, -1]]), (-height / 2, height / 2))
    vertices, faces = _loft([radius * _CIRCLE * (length, width) / 2 for radius in np.cos(latitudes)], heights)
    return Shape(vertices, faces, (vertices,))


def open_bin(length: float, width: float, height: float, wall: float) -> Shape:
    outer = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (length, width) / 2
    inner = outer - wall * np.sign(outer)
    vertices, faces = _loft([outer, outer, inner, inner], np.array([0, height, height, wall]) - height / 2)
    walls = [vertices.reshape(4, 4, 3)[:, [i, (i + 1) % 4]].reshape(-1, 3) for i in range(4)]
    return Shape(vertices, faces, (*walls, vertices[[0, 1, 2, 3, 12, 13, 14, 15]]))


def wrapped(box: Shape, atlas: np.ndarray) -> Shape:
    """The shape with one panel of a three-by-two atlas projected on each of its six sides."""
    corners = box.vertices[box.faces] / box.extents + 0.5
    uv = np.empty((len(box.faces), 3, 2))
    for face, normal in enumerate(box.mesh.face_normals):
        axis = int(np.abs(normal).argmax())
        inset = 0.03 + 0.94 * np.delete(corners[face], axis, axis=1)  # keeps filtering inside the panel
        uv[face] = (inset + np.array([axis, normal[axis] > 0])) / (3, 2)
    return replace(box, texture=atlas, uv=uv)


def write_obj(shape: Shape, path: Path) -> None:
    """A textured shape also gets an .mtl and a .png of the same name."""
    lines = [f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in shape.vertices]
    if shape.texture is None or shape.uv is None:
        lines += [f"f {a} {b} {c}" for a, b, c in shape.faces + 1]
    else:
        cv2.imencode(".png", shape.texture[..., ::-1])[1].tofile(path.with_suffix(".png"))
        path.with_suffix(".mtl").write_text(f"newmtl print\nKd 1 1 1\nmap_Kd {path.stem}.png\n")
        lines = [f"mtllib {path.stem}.mtl", *lines, *(f"vt {u:.6f} {v:.6f}" for u, v in shape.uv.reshape(-1, 2))]
        lines.append("usemtl print")
        lines += [f"f {a}/{3 * i + 1} {b}/{3 * i + 2} {c}/{3 * i + 3}" for i, (a, b, c) in enumerate(shape.faces + 1)]
    path.write_text("\n".join(lines) + "\n")

"""Camera frames of convex meshes on a table, made with OpenCV alone: they share nothing with the twin's renderer."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

SAMPLES = 3  # per pixel and axis
TABLE = (0.62, 0.55, 0.45)
TEXELS, TEXEL = 512, 0.004  # the table's texture repeats beyond them; m
SUN = np.array([0.35, -0.45, 0.82])


@dataclass(frozen=True, eq=False)
class Thing:
    mesh: trimesh.Trimesh  # convex
    pose: np.ndarray
    color: tuple
    masked: bool = True  # a segmenter would mark it


@dataclass(frozen=True, eq=False)
class Painting:
    colors: np.ndarray  # [H, W, 3] 0..255, free of noise
    depth: np.ndarray
    mask: np.ndarray


def _axes(pose):
    return Rotation.from_quat(pose[3:]).as_matrix()


@cache
def _texture(contrast):
    rng = np.random.default_rng(0)
    layers = (rng.normal(size=(cells, cells)).astype(np.float32) for cells in (16, 64, 160))
    grain = sum(cv2.resize(layer, (TEXELS, TEXELS), interpolation=cv2.INTER_CUBIC) for layer in layers) / 3**0.5
    return (255 * np.array(TABLE) * (1 + contrast * grain[..., None])).astype(np.float32)


@cache
def _table(intrinsics, X_WC, contrast):
    """Colours and depth of the plane z = 0."""
    R_WC, eye, size = _axes(X_WC), np.array(X_WC[:3]), (intrinsics.width, intrinsics.height)
    corner = np.array([1, 1, 0]) * -TEXELS * TEXEL / 2
    homography = intrinsics.matrix @ R_WC.T @ np.column_stack([[TEXEL, 0, 0], [0, TEXEL, 0], corner - eye])
    colors = cv2.warpPerspective(_texture(contrast), homography, size, borderMode=cv2.BORDER_REFLECT)
    a, b, c = (R_WC[2] @ np.linalg.inv(intrinsics.matrix) / -eye[2]).astype(np.float32)
    nearness = a * np.arange(size[0], dtype=np.float32) + b * np.arange(size[1], dtype=np.float32)[:, None] + c
    return colors, 1 / np.maximum(nearness, 0.1)


def paint(intrinsics, X_WC, things, contrast=0.07):
    """`contrast` is that of the table's grain. What reaches behind the camera is left out."""
    colors, depth = (image.copy() for image in _table(intrinsics, tuple(X_WC), contrast))
    mask, R_WC, K = np.zeros(depth.shape, np.uint8), _axes(X_WC), intrinsics.matrix
    ahead = []
    for thing in things:
        points = (thing.mesh.vertices @ _axes(thing.pose).T + thing.pose[:3] - X_WC[:3]) @ R_WC
        if points[:, 2].min() > 0.01:
            ahead.append((thing, points, (points @ K.T)[:, :2] / points[:, 2:]))
    if not ahead:
        return Painting(colors, depth, mask)
    everywhere, size = np.concatenate([pixels for *_, pixels in ahead]), (intrinsics.width, intrinsics.height)
    low, high = (bound.clip(0, size).astype(int) for bound in (everywhere.min(0) - 1, everywhere.max(0) + 3))
    if (high <= low).any():
        return Painting(colors, depth, mask)

    window = np.s_[low[1] : high[1], low[0] : high[0]]
    fine_colors, fine_depth, fine_mask = (
        cv2.resize(image[window], None, fx=SAMPLES, fy=SAMPLES, interpolation=cv2.INTER_NEAREST)
        for image in (colors, depth, mask)
    )
    for thing, points, pixels in ahead:
        normals = thing.mesh.face_normals @ _axes(thing.pose).T
        offsets = (normals @ R_WC * points[thing.mesh.faces[:, 0]]).sum(1)
        corners = np.round(16 * ((pixels - low + 0.5) * SAMPLES - 0.5)).astype(np.int32)
        faces = np.zeros(fine_depth.shape, np.uint16)
        for face in np.flatnonzero(offsets < -1e-3):
            cv2.fillConvexPoly(faces, corners[thing.mesh.faces[face]], int(face) + 1, shift=4)
        rows, columns = np.nonzero(faces)
        face = faces[rows, columns] - 1
        u, v = (columns + 0.5) / SAMPLES - 0.5 + low[0], (rows + 0.5) / SAMPLES - 0.5 + low[1]
        slopes = (normals @ R_WC @ np.linalg.inv(K))[face]
        z = offsets[face] / np.minimum(slopes[:, 0] * u + slopes[:, 1] * v + slopes[:, 2], -1e-6)
        nearer = z < fine_depth[rows, columns] + 0.003
        at = rows[nearer], columns[nearer]
        shades = 255 * np.outer(0.55 + 0.45 * (normals @ SUN).clip(0), thing.color)
        fine_colors[at], fine_depth[at], fine_mask[at] = shades[face[nearer]], z[nearer], 255 * thing.masked
    centres = np.s_[SAMPLES // 2 :: SAMPLES, SAMPLES // 2 :: SAMPLES]
    colors[window] = cv2.resize(fine_colors, tuple((high - low).tolist()), interpolation=cv2.INTER_AREA)
    depth[window], mask[window] = fine_depth[centres], fine_mask[centres]
    return Painting(colors, depth, mask)


@cache
def _noise():
    return 2 * np.random.default_rng(0).standard_normal(1 << 21, np.float32)


def expose(colors, rng, light=1.0):
    """uint8, with a noise of two grey levels."""
    start = rng.integers(len(_noise()) - colors.size)
    noise = _noise()[start : start + colors.size].reshape(colors.shape)
    return cv2.addWeighted(colors, light, noise, 1.0, 0.0, dtype=cv2.CV_8U)

"""Gaussian splats in other people's files: 3DGS PLY, PlayCanvas's compressed PLY and `.splat`. All store wxyz."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.geometry.conventions import wxyz_from_xyzw, xyzw_from_wxyz
from realissim.scene import files, limits
from realissim.scene.shapes import Gaussians
from realissim.scene.splat_ply import Ply

MAX_FILE_BYTES = 2**30  # the limit of Gaussians with three bands of harmonics, and as many that are dropped

_CONSTANT_HARMONIC = 0.28209479177387814
_FAINTEST = 0.5 / 255  # opacity; no renderer draws less
_THINNEST = 1e-7  # m
_FARTHEST = 1e6  # m: more is an overflow, not a place
_FLAT = 0.01  # of the narrower width: the thickness of a Gaussian that has only two scales
_CHUNK = 256  # rows of a compressed PLY that share their ranges

_MEAN, _NORMAL, _RGB = ("x", "y", "z"), ("nx", "ny", "nz"), ("red", "green", "blue")
_HARMONIC, _SCALE = ("f_dc_0", "f_dc_1", "f_dc_2"), ("scale_0", "scale_1", "scale_2")
_ROTATION = ("rot_0", "rot_1", "rot_2", "rot_3")
_PACKED = ("packed_position", "packed_rotation", "packed_scale", "packed_color")
_SPLAT_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])


class _Rows(NamedTuple):
    """Decoded but unchecked; float32, with a column for each Gaussian, which makes the checks three times as fast."""

    means: np.ndarray
    wxyz: np.ndarray
    scales: np.ndarray
    opacities: np.ndarray
    colors: np.ndarray
    normals: np.ndarray | None = None


def read_splats(path: Path, *, scale: float = 1.0, pose: np.ndarray = poses.IDENTITY) -> Gaussians:
    """Scaled, then moved, without the Gaussians that are invisible or not finite.

    Of spherical harmonics only the constant band is kept, which is the mean colour over all directions.
    """
    data = files.read_bytes(path, MAX_FILE_BYTES)
    with np.errstate(all="ignore"):
        if data.startswith((b"ply\n", b"ply\r")):
            rows = _from_ply(path, Ply(path, data))
        elif path.suffix.lower() == ".splat":
            rows = _from_splat(path, data)
        else:
            raise UserError(f"{path} is no PLY or .splat file. Convert it to one in a splat editor.")
        return _cleaned(path, rows, scale, pose)


def write_ply(path: Path, gaussians: Gaussians) -> None:
    """Binary 3DGS PLY with the constant band of harmonics."""
    opacities = gaussians.opacities.astype(float).clip(1e-6, 1 - 1e-6)
    columns = {
        _MEAN: gaussians.means,
        _NORMAL: gaussians.normals,
        _HARMONIC: (gaussians.colors - 0.5) / _CONSTANT_HARMONIC,
        ("opacity",): np.log(opacities / (1 - opacities)),
        _SCALE: np.log(np.maximum(gaussians.scales, _THINNEST)),
        _ROTATION: wxyz_from_xyzw(gaussians.orientations),
    }
    properties = "".join(f"property float {name}\n" for names in columns for name in names)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(gaussians)}\n{properties}end_header\n"
    path.write_bytes(header.encode() + np.column_stack(list(columns.values())).astype("<f4").tobytes())


def _from_ply(path: Path, ply: Ply) -> _Rows:
    vertex = ply.elements.get("vertex")
    if vertex is None or vertex.count == 0:
        raise UserError(f"{path} holds no Gaussians. Export it again.")
    names = set(vertex.types)
    if names >= set(_PACKED):
        return _from_compressed_ply(ply)
    colors = _RGB if names >= set(_RGB) and not names & set(_HARMONIC) else _HARMONIC
    if not names & {*_SCALE, *_ROTATION}:
        if "face" in ply.elements and ply.elements["face"].count:
            raise UserError(f"{path} is a mesh, not Gaussian splats. Name it with `mesh:` in an object.")
        raise UserError(f"{path} is a plain point cloud, with no scales or rotations. Name the trained splats.")
    if missing := [name for name in (*_MEAN, *colors, "opacity", *_SCALE[:2], *_ROTATION) if name not in names]:
        raise UserError(f"{path} lacks {', '.join(missing)}. Export it as 3DGS PLY.")
    table = ply.table("vertex")
    scales = np.exp(_columns(table, [name for name in _SCALE if name in names]))
    rgb = _columns(table, colors)
    if colors == _HARMONIC:
        rgb = 0.5 + _CONSTANT_HARMONIC * rgb
    elif table.dtype["red"].kind != "f":
        rgb /= np.iinfo(table.dtype["red"]).max
    return _Rows(
        _columns(table, _MEAN),
        _columns(table, _ROTATION),
        scales if len(scales) == 3 else np.vstack([scales, _FLAT * scales.min(0)]),
        1 / (1 + np.exp(-table["opacity"].astype(np.float32))),
        rgb,
        _columns(table, _NORMAL) if names >= set(_NORMAL) else None,
    )


def _from_compressed_ply(ply: Ply) -> _Rows:
    count, chunk = ply.elements["vertex"].count, ply.elements.get("chunk")
    if chunk is None or chunk.count * _CHUNK < count:
        raise ply.damaged("it has too few chunks for its Gaussians")
    if any(ply.elements["vertex"].types[name] not in ("u4", "i4") for name in _PACKED):
        raise ply.damaged("its packed properties are no 32-bit integers")
    chunks, table = ply.table("chunk"), ply.table("vertex")
    position, rotation, scale, color = (table[name].astype(np.uint32) for name in _PACKED)

    def within_chunk(fractions: np.ndarray, *axes: str) -> np.ndarray:
        bounds = [f"{end}_{axis}" for end in ("min", "max") for axis in axes]
        if missing := [name for name in bounds if name not in chunk.types]:
            raise ply.damaged(f"its chunks lack {missing[0]}")
        low, high = np.split(_columns(chunks, bounds)[:, np.arange(count) // _CHUNK], 2)
        return low + fractions * (high - low)

    # Two bits say which component of the quaternion is the largest, and so left out.
    largest, others = rotation >> 30, (_unpacked(rotation, 10, 10, 10) - 0.5) * 2**0.5
    left_out = np.arange(4) == largest[:, None]
    wxyz = np.empty((count, 4), np.float32)
    wxyz[left_out], wxyz[~left_out] = np.sqrt(np.maximum(1 - (others**2).sum(0), 0)), others.T.ravel()
    rgba = _unpacked(color, 8, 8, 8, 8)
    return _Rows(
        within_chunk(_unpacked(position, 11, 10, 11), *_MEAN),
        wxyz.T,
        np.exp(within_chunk(_unpacked(scale, 11, 10, 11), "scale_x", "scale_y", "scale_z")),
        rgba[3],
        within_chunk(rgba[:3], "r", "g", "b") if "min_r" in chunk.types else rgba[:3],
    )


def _from_splat(path: Path, data: bytes) -> _Rows:
    if not data or len(data) % _SPLAT_ROW.itemsize:
        raise UserError(f"{path} has {len(data)} bytes, and a .splat file has 32 for each Gaussian. Copy it again.")
    table = np.frombuffer(data, _SPLAT_ROW)
    means, scales, rgba, wxyz = (table[name].T.astype(np.float32) for name in ("mean", "scale", "rgba", "wxyz"))
    wxyz /= 128
    wxyz -= 1
    # The layout has no header, so unit quaternions are the only sign of it.
    if np.median(np.abs(np.linalg.norm(wxyz, axis=0) - 1)) > 0.05:
        raise UserError(f"{path} does not hold rows of the 32-byte .splat layout. Export it again, or as PLY.")
    return _Rows(means, wxyz, scales, rgba[3] / 255, rgba[:3] / 255)


def _columns(table: np.ndarray, names: Sequence[str]) -> np.ndarray:
    return np.array([table[name] for name in names], np.float32)


def _unpacked(words: np.ndarray, *widths: int) -> np.ndarray:
    """Fields of so many bits as fractions 0..1; the last is in the lowest bits."""
    shifts = [sum(widths[index + 1 :]) for index in range(len(widths))]
    return np.array([(words >> s & 2**w - 1) / (2**w - 1) for s, w in zip(shifts, widths, strict=True)], np.float32)


def _cleaned(path: Path, rows: _Rows, scale: float, pose: np.ndarray) -> Gaussians:
    means, scales = np.float32(scale) * rows.means, np.float32(scale) * rows.scales
    lengths = np.sqrt((rows.wxyz**2).sum(0))
    sound = (np.abs(means) < _FARTHEST).all(0) & ((scales >= 0) & (scales < _FARTHEST)).all(0)
    sound &= (lengths > 1e-9) & np.isfinite(lengths + rows.opacities + rows.colors.sum(0))
    if sound.mean() < 0.5:
        raise UserError(f"{path}: {(~sound).sum()} of {len(sound)} Gaussians have broken numbers. Export it again.")
    kept = sound & (rows.opacities >= _FAINTEST)
    if not kept.any():
        raise UserError(f"{path} holds only transparent Gaussians. Export it again.")
    if kept.sum() > limits.MAX_GAUSSIANS:
        mend = "Crop or thin it in a splat editor."
        raise UserError(f"{path} has {kept.sum()} Gaussians, and the limit is {limits.MAX_GAUSSIANS}. {mend}")
    normals = np.zeros_like(means) if rows.normals is None else rows.normals
    normals = np.where(np.abs((normals**2).sum(0) - 1) < 0.02, normals, 0)
    rotation = poses.rotation_matrix(pose[3:]).astype(np.float32)
    turning = poses.multiply_quaternions(pose[3:], xyzw_from_wxyz(np.eye(4))).T.astype(np.float32)
    arrays = (
        rotation @ means + pose[:3, None].astype(np.float32),
        turning @ (rows.wxyz / lengths),
        np.maximum(scales, _THINNEST),
        rows.opacities,
        rows.colors.clip(0, 1),
        rotation @ normals,
    )
    means, orientations, scales, opacities, colors, normals = (
        np.ascontiguousarray(array.T if kept.all() else array.T[kept], np.float32) for array in arrays
    )
    return Gaussians(means, orientations, scales, opacities, colors, normals, lit=True)

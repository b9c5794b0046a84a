"""The camera frames of an episode, as the twin was given them: undistorted, and paired with depth and mask."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from contextlib import closing
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import zstandard

from realissim.errors import UserError
from realissim.geometry.camera import Intrinsics
from realissim.recording.episode_blocks import Block, packed, read_blocks
from realissim.scene.observation import Frame

_DEPTH_UNIT = 0.00025  # m: it keeps millimetres exact, and reaches 16 m
# Colour at full resolution, because tracking reads outlines from it.
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


class KeptFrame(NamedTuple):
    frame: Frame
    tick_ns: int  # of the tick that used it
    stamp_ns: int  # as its driver stamped it, on the twin's clock: the exposure, plus the latency that was assumed
    X_WC: np.ndarray | None  # [7] the camera's pose as tracking had it then


class Entry(NamedTuple):
    tick_ns: int
    camera: str
    offset: int  # in the file
    parts: frozenset[str]  # such as "depth"


def frame_block(kept: KeptFrame) -> bytes:
    """The encoders release the GIL."""
    frame = kept.frame
    pixels = frame.rgb[..., 0] if frame.monochrome else cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2BGR)
    planes = {"mask": frame.mask, "valid": frame.valid}
    if frame.depth is not None:
        steps = cv2.multiply(frame.depth, np.array([1 / _DEPTH_UNIT]), dtype=cv2.CV_16U)
        steps[steps == 0xFFFF] = 0
        planes["depth"] = np.diff(steps, axis=1, prepend=np.uint16(0)).astype("<u2", copy=False)
    arrays = {"jpeg": cv2.imencode(".jpg", pixels, _JPEG)[1].ravel()}
    for name, plane in planes.items():
        if plane is not None:
            arrays[name] = np.frombuffer(zstandard.compress(plane.tobytes(), 1), np.uint8)
    for name, pose in (("tf_pose", frame.X_WC), ("tracked_pose", kept.X_WC)):
        if pose is not None:
            arrays[name] = np.asarray(pose, "<f8")
    width, height, *optics = astuple(frame.intrinsics)
    about = {
        "kind": "frame",
        "camera": frame.camera,
        "intrinsics": [int(width), int(height), *map(float, optics)],
        "tick_ns": int(kept.tick_ns),
        "time_ns": int(frame.time_ns),
        "stamp_ns": int(kept.stamp_ns),
    }
    return packed(about, {(name, ""): array for name, array in arrays.items()})


class KeptFrames:
    """Those of a file that ticks up to `end_ns` used. Damage is told in `warnings`."""

    def __init__(self, path: Path, end_ns: int, warnings: list[str]) -> None:
        self._path, self._warnings = path, warnings
        try:
            entries = [
                Entry(int(about["tick_ns"]), str(about["camera"]), offset, frozenset(a[0] for a in about["arrays"]))
                for about, _, offset in read_blocks(path, warnings, with_arrays=False)
                if about["kind"] == "frame"
            ]
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from None
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(
                f"{path} is damaged ({error}). Without that file, the episode still has its ticks."
            ) from None
        self.entries = [entry for entry in entries if entry.tick_ns <= end_ns]
        self.cameras: dict[str, list[Entry]] = {}
        for entry in self.entries:
            self.cameras.setdefault(entry.camera, []).append(entry)

    def newest(self, time_ns: int) -> Iterator[Entry]:
        """Of each camera that has one by then."""
        for entries in self.cameras.values():
            if count := bisect.bisect_right(entries, time_ns, key=lambda entry: entry.tick_ns):
                yield entries[count - 1]

    def read(self, entry: Entry) -> KeptFrame | None:
        """None if it is damaged."""
        with closing(read_blocks(self._path, [], start=entry.offset)) as blocks:
            block = next(blocks, None)
        try:
            if block is not None:
                return _decoded(block)
        except (ValueError, TypeError, KeyError, UserError, cv2.error, zstandard.ZstdError):
            pass
        if (
            warning := f"{self._path} holds damaged frames of {entry.camera}, which are skipped."
        ) not in self._warnings:
            self._warnings.append(warning)
        return None


def _decoded(block: Block) -> KeptFrame:
    about, arrays = block.about, {key: array for (key, _), array in block.arrays.items()}
    lens, pixels = Intrinsics(*about["intrinsics"]), cv2.imdecode(arrays["jpeg"], cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.shape[:2] != (lens.height, lens.width):
        raise ValueError("no picture of that size")

    def plane(name: str, dtype: str) -> np.ndarray | None:
        if name not in arrays:
            return None
        with zstandard.ZstdDecompressor().stream_reader(arrays[name].tobytes()) as reader:
            data = reader.read(lens.height * lens.width * np.dtype(dtype).itemsize)
        return np.frombuffer(data, dtype).reshape(lens.height, lens.width).copy()

    steps, is_grey = plane("depth", "<u2"), pixels.ndim == 2
    frame = Frame(
        camera=about["camera"],
        time_ns=int(about["time_ns"]),
        rgb=cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if is_grey else cv2.COLOR_BGR2RGB),
        intrinsics=lens,
        X_WC=arrays.get("tf_pose"),
        depth=None if steps is None else steps.cumsum(1, np.uint16) * np.float32(_DEPTH_UNIT),
        mask=plane("mask", "u1"),
        valid=plane("valid", "u1"),
        monochrome=is_grey,
    )
    frame.check()
    return KeptFrame(frame, int(about["tick_ns"]), int(about["stamp_ns"]), arrays.get("tracked_pose"))

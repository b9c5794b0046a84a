"""Checks and decodes the JPEG and PNG files inside compressed images."""

from __future__ import annotations

import struct
from typing import NamedTuple

import cv2
import numpy as np

from realissim.recording.messages import Unusable
from realissim.scene.limits import MAX_IMAGE_SIDE

PNG_MAGIC, _JPEG_MAGIC = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, b"\xff\xd9"


class FileHeader(NamedTuple):
    width: int
    height: int
    is_jpeg: bool
    is_grey: bool


def check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise Unusable(f"its size is {width}x{height}, and each side must be 1 to {MAX_IMAGE_SIDE} pixels")


def read_header(data: bytes) -> FileHeader:
    """Refuses a file that is too large or cut short, which a decoder would fill with grey."""
    if data.startswith(_JPEG_MAGIC):
        header = _jpeg_header(data)
    elif data.startswith(PNG_MAGIC):
        if len(data) < 33 or data.rfind(b"IEND") < 0:
            raise Unusable("its PNG data is cut short")
        width, height, _, colour_type = struct.unpack_from(">IIBB", data, 16)
        header = FileHeader(width, height, False, colour_type in (0, 4))
    else:
        raise Unusable("its data is neither JPEG nor PNG; use one of these or the raw topic")
    check_size(header.width, header.height)
    return header


def decode_file(data: bytes, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """Grey, BGR or BGRA pixels of a file that `read_header` accepted."""
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise Unusable("its compressed data is damaged")
    return pixels


def _jpeg_header(data: bytes) -> FileHeader:
    at, header = len(_JPEG_MAGIC), None
    while at + 10 <= len(data) and data[at] == 0xFF:
        marker = data[at + 1]
        if marker == _START_OF_SCAN:
            if header is not None and data.rfind(_END_OF_IMAGE, at) >= 0:
                return header
            break
        if marker in _FRAME_MARKERS:
            height, width, channels = struct.unpack_from(">HHB", data, at + 5)
            header = FileHeader(width, height, True, channels == 1)
            check_size(width, height)
        at += 1 if marker == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4], "big")  # 0xFF is padding
    raise Unusable("its JPEG data is cut short or damaged")

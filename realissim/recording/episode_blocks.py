"""The binary files of an episode: blocks of named arrays, each complete in itself, so that a cut file still reads.

A block is `_HEAD`, a JSON object, and the bytes of the arrays that it lists. All is little-endian.
"""

from __future__ import annotations

import json
import math
import os
import struct
import zlib
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_MARK = b"RSEB"
_HEAD = struct.Struct("<4sIII")  # the mark, the lengths of the JSON and of the arrays, the CRC-32 of both
_TYPES = ("|u1", "<i8", "<f4", "<f8")

Key = tuple[str, str]  # a group, and the object or robot; "" where there is only one
Columns = dict[Key, np.ndarray]


class Block(NamedTuple):
    about: dict[str, Any]
    arrays: Columns
    offset: int  # in its file


def packed(about: Mapping[str, Any], arrays: Mapping[Key, np.ndarray]) -> bytes:
    listed = [[*key, array.dtype.str, array.shape] for key, array in arrays.items()]
    assert all(entry[2] in _TYPES for entry in listed), listed
    text = json.dumps({**about, "arrays": listed}, separators=(",", ":")).encode()
    body = b"".join([text, *(array.tobytes() for array in arrays.values())])
    return _HEAD.pack(_MARK, len(text), len(body) - len(text), zlib.crc32(body)) + body


def read_blocks(
    path: Path, warnings: list[str], *, start: int = 0, with_arrays: bool = True
) -> Generator[Block, None, None]:
    """Up to the first that is damaged, which is told in `warnings`. A last one that is cut short is no damage."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(start)
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            start, (mark, text_length, length, checksum) = file.tell(), _HEAD.unpack(head)
            if mark == _MARK and start + text_length + length > size:
                return
            try:
                if mark != _MARK:
                    raise ValueError("no block starts there")
                body = file.read(text_length + length * with_arrays)
                if with_arrays and zlib.crc32(body) != checksum:
                    raise ValueError("its checksum is wrong")
                about = dict(json.loads(body[:text_length]))
                arrays = _arrays(about["arrays"], body, text_length) if with_arrays else {}
            except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
                warning = f"{path} is damaged at byte {start - _HEAD.size} ({error}): using what comes before."
                if warning not in warnings:
                    warnings.append(warning)
                return
            file.seek(start + text_length + length)
            yield Block(about, arrays, start - _HEAD.size)


def _arrays(listed: list[Any], body: bytes, offset: int) -> Columns:
    arrays = {}
    for group, name, dtype, shape in listed:
        if dtype not in _TYPES:
            raise ValueError(f"{dtype!r:.20} is no type of number")
        arrays[str(group), str(name)] = array = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape)
        offset += array.nbytes
    return arrays

"""Finds the message rows of a truncated rosbag2 database in its pages.

SQLite reaches rows through index pages, which may lie at the lost end of the file although the rows themselves do not.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

_TABLE_LEAF = 0x0D
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type; types 8 and 9 are the values 0 and 1


class Pages:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        file.seek(16)
        size, reserved = struct.unpack(">H2xB", file.read(5))
        self._size = 65536 if size == 1 else size
        self._usable = self._size - reserved
        self.count = file.seek(0, 2) // self._size

    def rows(self, number: int) -> Iterator[tuple[int, int, bytes]]:
        """(timestamp, topic_id, data) of each whole message whose row starts on that page. Pages count from 1."""
        page = self._read(number)
        if page[0] != _TABLE_LEAF:
            return
        for cell in range(int.from_bytes(page[3:5], "big")):
            with suppress(IndexError, KeyError, EOFError):  # a row of another table, or one that ends in a lost page
                yield _message(self._payload(page, int.from_bytes(page[8 + 2 * cell : 10 + 2 * cell], "big")))

    def _read(self, number: int) -> bytes:
        if not 1 <= number <= self.count:
            raise EOFError
        self._file.seek((number - 1) * self._size)
        return self._file.read(self._usable)

    def _payload(self, page: bytes, at: int) -> bytes:
        length, at = _varint(page, at)
        _, at = _varint(page, at)  # the row id
        most, least = self._usable - 35, (self._usable - 12) * 32 // 255 - 23
        if length <= most:
            return page[at : at + length]
        if length > self.count * self._size:
            raise EOFError
        local = least + (length - least) % (self._usable - 4)
        end = at + (local if local <= most else least)
        payload, following = bytearray(page[at:end]), page[end : end + 4]
        while len(payload) < length:
            overflow = self._read(int.from_bytes(following, "big"))
            following = overflow[:4]
            payload += overflow[4:]
        return bytes(payload[:length])


def _message(payload: bytes) -> tuple[int, int, bytes]:
    start, at = _varint(payload, 0)
    types = []
    while at < start:
        type, at = _varint(payload, at)
        types.append(type)
    if len(types) != 4 or types[0] != 0 or types[3] < 12 or types[3] % 2:  # id, two integers, a blob
        raise KeyError
    integers = []
    for type in types[1:3]:
        end = start + (0 if type in (8, 9) else _INTEGER_BYTES[type])
        integers.append(type - 8 if end == start else int.from_bytes(payload[start:end], "big", signed=True))
        start = end
    return integers[1], integers[0], payload[start:]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index in range(at, at + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return value << 8 | data[at + 8], at + 9

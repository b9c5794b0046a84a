"""Reads a ROS 1 bag by its index or, where a crash left none, by walking through it."""

from __future__ import annotations

import bz2
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO

import lz4.frame
from rosbags.rosbag1.reader import Header, Reader, ReaderError, RecordType, read_bytes, read_uint32

from realissim.recording.messages import TF_MESSAGE
from realissim.recording.storage import BagFile, Record
from realissim.recording.topics import absolute

MAGIC = b"#ROSBAG V2.0\n"
_DAMAGE = (ReaderError, OSError, EOFError, RuntimeError, ValueError, KeyError, AssertionError, struct.error)


class Ros1File(BagFile):
    ros1 = True

    def __init__(self, path: Path, warnings: list[str]) -> None:
        super().__init__(path, warnings)
        self._indexed = True
        try:
            with Reader(path) as reader:
                for connection in reader.connections:
                    self._count(connection.topic, _ros2_name(connection.msgtype), connection.msgcount)
                if reader.message_count:
                    self._cover(reader.start_time, reader.end_time - 1)
        except _DAMAGE:
            self._indexed = False
            for record, type in self._walk():
                self._count(record.topic, type, 1)
                self._cover(record.received_ns, record.received_ns)
            self._warn_cut_short()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        if not self._indexed:
            yield from (record for record, _ in self._walk() if record.topic in topics)
            return
        try:
            with Reader(self.path) as reader:
                if wanted := [item for item in reader.connections if absolute(item.topic) in topics]:
                    for connection, received_ns, data in reader.messages(wanted):
                        yield Record(received_ns, absolute(connection.topic), data)
        except _DAMAGE:
            self._warn("is damaged: the messages after the damage are skipped.")

    def _walk(self) -> Iterator[tuple[Record, str]]:
        """Each whole message with its type, in the order written."""
        connections: dict[int, tuple[str, str]] = {}
        with self.path.open("rb") as file, suppress(*_DAMAGE):
            file.seek(len(MAGIC))
            for header, data in _walk_records(file, self.path.stat().st_size):
                operation = header.get_uint8("op")
                if operation == RecordType.CONNECTION:
                    fields = Header.read(BytesIO(struct.pack("<I", len(data)) + data))
                    topic, type = absolute(header.get_string("topic")), _ros2_name(fields.get_string("type"))
                    connections[header.get_uint32("conn")] = topic, type
                elif operation == RecordType.MSGDATA:
                    topic, type = connections[header.get_uint32("conn")]
                    yield Record(header.get_time("time"), topic, data), type


def _walk_records(file: IO[bytes], size: int) -> Iterator[tuple[Header, bytes]]:
    while file.tell() < size:
        header, length = Header.read(file), read_uint32(file)  # type: ignore[arg-type]
        if header.get_uint8("op") != RecordType.CHUNK:
            yield header, read_bytes(file, length)  # type: ignore[arg-type]
        elif (compression := header.get_string("compression")) != "none":  # else its records simply follow
            # The chunk that was open at the crash has no length yet, and runs to the end of the file.
            decompressor = bz2.BZ2Decompressor() if compression == "bz2" else lz4.frame.LZ4FrameDecompressor()
            inner = decompressor.decompress(file.read(length or -1))
            yield from _walk_records(BytesIO(inner), len(inner))


def _ros2_name(type: str) -> str:
    package, name = type.split("/")[0], type.split("/")[-1]
    return TF_MESSAGE if name == "tfMessage" else f"{package}/msg/{name}"

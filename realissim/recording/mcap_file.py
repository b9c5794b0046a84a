"""Reads an MCAP file by its index or, where a crash left none, by walking through it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, DataEnd, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk

from realissim.recording.storage import BagFile, Block, Record, merge
from realissim.recording.topics import absolute

MAGIC = b"\x89MCAP0\r\n"
_SPAN_BYTES = 1 << 20  # messages outside chunks are read in runs of about this size


@dataclass
class _Span:
    """Whole records at bytes `begin` to `end` of the file."""

    begin: int
    end: int
    start_ns: int
    channels: Collection[int]  # empty: unknown


class McapFile(BagFile):
    def __init__(self, path: Path, warnings: list[str]) -> None:
        super().__init__(path, warnings)
        self._size = path.stat().st_size
        self._schemas: dict[int, Schema] = {}
        self._channels: dict[int, Channel] = {}
        self._counts: Counter[int] = Counter()
        self._spans: list[_Span] = []
        with path.open("rb") as file:
            whole = self._read_index(file) or self._walk(file)
        for channel in self._channels.values():
            type = self._schemas[channel.schema_id].name if channel.schema_id in self._schemas else "unknown"
            if channel.message_encoding != "cdr":
                type += f" as {channel.message_encoding}"
            self._count(channel.topic, type, self._counts[channel.id])
        if not whole:
            self._warn_cut_short()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        names = {id: name for id, channel in self._channels.items() if (name := absolute(channel.topic)) in topics}
        spans = [span for span in self._spans if not span.channels or not names.keys().isdisjoint(span.channels)]
        with self.path.open("rb") as file:
            yield from merge(Block(span.start_ns, partial(self._read, file, span, names)) for span in spans)

    def _read_index(self, file: IO[bytes]) -> bool:
        try:
            file.seek(-len(MAGIC), 2)
            if file.read() != MAGIC:
                return False
            file.seek(0)
            summary = SeekingReader(file, record_size_limit=self._size).get_summary()
        except Exception:  # the parser raises whatever damaged bytes lead it to
            return False
        if summary is None or summary.statistics is None or not summary.chunk_indexes or not summary.channels:
            return False
        self._schemas, self._channels = summary.schemas, summary.channels
        self._counts.update(summary.statistics.channel_message_counts)
        self._cover(summary.statistics.message_start_time, summary.statistics.message_end_time)
        for index in summary.chunk_indexes:
            begin, channels = index.chunk_start_offset, tuple(index.message_index_offsets)
            self._spans.append(_Span(begin, begin + index.chunk_length, index.message_start_time, channels))
        return True

    def _walk(self, file: IO[bytes]) -> bool:
        """Builds the index, and tells whether the data was whole."""
        begin = len(MAGIC)
        with suppress(Exception):  # the first record that cannot be read ends the usable part
            for record in self._records_from(file, begin):
                if isinstance(record, DataEnd):
                    return True
                for item in self._unpack(record):
                    if isinstance(item, Schema):
                        self._schemas[item.id] = item
                    elif isinstance(item, Channel):
                        self._channels[item.id] = item
                    elif isinstance(item, Message):
                        self._index(item, begin, file.tell())
                begin = file.tell()
        return False

    def _index(self, message: Message, begin: int, end: int) -> None:
        if not self._spans or begin - self._spans[-1].begin > _SPAN_BYTES:
            self._spans.append(_Span(begin, end, message.log_time, ()))
        span = self._spans[-1]
        span.end, span.start_ns = end, min(span.start_ns, message.log_time)
        self._counts[message.channel_id] += 1
        self._cover(message.log_time, message.log_time)

    def _read(self, file: IO[bytes], span: _Span, names: dict[int, str]) -> list[Record]:
        found = []
        try:
            for record in self._records_from(file, span.begin):
                for item in self._unpack(record):
                    if isinstance(item, Message) and item.channel_id in names:
                        found.append(Record(item.log_time, names[item.channel_id], item.data))
                if file.tell() >= span.end:
                    break
        except Exception:  # as above
            self._warn("is damaged in places: the messages there are skipped.")
        return sorted(found, key=lambda record: record.received_ns)

    def _records_from(self, file: IO[bytes], offset: int) -> Iterator[McapRecord]:
        file.seek(offset)
        return StreamReader(file, skip_magic=True, emit_chunks=True, record_size_limit=self._size).records

    @staticmethod
    def _unpack(record: McapRecord) -> list[McapRecord]:
        return breakup_chunk(record, validate_crc=True) if isinstance(record, Chunk) else [record]

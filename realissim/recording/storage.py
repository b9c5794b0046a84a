"""What the readers of bag files share."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from realissim.recording.topics import TopicInfo, absolute


class Record(NamedTuple):
    received_ns: int
    topic: str
    data: bytes  # the serialised message


class Block(NamedTuple):
    """A file, or a chunk of one: records in receive order, none before `start_ns`."""

    start_ns: int
    read: Callable[[], Iterable[Record]]


class BagFile:
    """One file of a bag. Opening it finds its topics and its span; damage is noted in `warnings`."""

    ros1 = False  # whether records are in ROS 1's serialisation and not CDR

    def __init__(self, path: Path, warnings: list[str]) -> None:
        self.path, self.warnings = path, warnings
        self.topics: dict[str, TopicInfo] = {}
        self.start_ns, self.end_ns = 2**63, -1

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """In receive order."""
        raise NotImplementedError

    def _count(self, topic: str, type: str, count: int) -> None:
        topic = absolute(topic)
        self.topics[topic] = TopicInfo(type, count + (self.topics[topic].count if topic in self.topics else 0))

    def _cover(self, start_ns: int, end_ns: int) -> None:
        self.start_ns, self.end_ns = min(self.start_ns, start_ns), max(self.end_ns, end_ns)

    def _warn(self, text: str) -> None:
        if (warning := f"{self.path.name} {text}") not in self.warnings:
            self.warnings.append(warning)

    def _warn_cut_short(self) -> None:
        count, seconds = sum(info.count for info in self.topics.values()), max(self.end_ns - self.start_ns, 0) / 1e9
        self._warn(f"was cut short, as by a crash of the recorder: using its {count} whole messages ({seconds:.1f} s).")


def merge(blocks: Iterable[Block]) -> Iterator[Record]:
    """All records in receive order. A block is read only when its time comes, so memory does not grow with length."""
    waiting = sorted(blocks, key=lambda block: block.start_ns)
    heap: list[tuple[int, int, Record, Iterator[Record]]] = []

    def take(order: int, records: Iterator[Record]) -> None:
        if (record := next(records, None)) is not None:
            heapq.heappush(heap, (record.received_ns, order, record, records))

    opened = 0
    while heap or opened < len(waiting):
        if opened < len(waiting) and (not heap or waiting[opened].start_ns < heap[0][0]):
            take(opened, iter(waiting[opened].read()))
            opened += 1
        else:
            _, order, record, records = heapq.heappop(heap)
            yield record
            take(order, records)

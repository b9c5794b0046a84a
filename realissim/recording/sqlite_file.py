"""Reads a rosbag2 SQLite file, as far as it is whole."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from realissim.errors import UserError
from realissim.recording.sqlite_salvage import Pages
from realissim.recording.storage import BagFile, Block, Record, merge
from realissim.recording.topics import absolute


class SqliteFile(BagFile):
    def __init__(self, path: Path, warnings: list[str]) -> None:
        super().__init__(path, warnings)
        counts: Counter[int] = Counter()
        try:
            with closing(self._connect()) as database:
                topics = database.execute("SELECT id, name, type FROM topics").fetchall()
                (pages,), (page_size,) = (database.execute(f"PRAGMA page_{x}").fetchone() for x in ("count", "size"))
                self._whole = self._has_log or max(pages, self._stated_pages()) * page_size <= path.stat().st_size
                try:
                    rows = database.execute("SELECT topic_id, timestamp FROM messages") if self._whole else ()
                    for topic_id, received_ns in rows:
                        counts[topic_id] += 1
                        self._cover(received_ns, received_ns)
                except sqlite3.DatabaseError:
                    self._whole = False
        except sqlite3.Error as error:
            raise UserError(f"{path} cannot be read as a rosbag2 database: {error}.") from None
        self._names = {id: absolute(name) for id, name, _ in topics}
        self._page_starts: dict[int, int] = {}  # of a damaged file: page number -> its first receive time
        if not self._whole:
            counts = self._find_pages()
        for id, name, type in topics:
            self._count(name, type, counts[id])
        if not self._whole:
            self._warn_cut_short()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        names = {id: name for id, name in self._names.items() if name in topics}
        if not self._whole:
            yield from self._salvage(names)
            return
        ids = ",".join(str(int(id)) for id in names)
        query = f"SELECT timestamp, topic_id, data FROM messages WHERE topic_id IN ({ids}) ORDER BY timestamp, id"
        with closing(self._connect()) as database:
            try:
                for received_ns, topic_id, data in database.execute(query):
                    yield Record(received_ns, names[topic_id], data)
            except sqlite3.DatabaseError:
                self._warn("is damaged: the messages after the damage are skipped.")

    def _find_pages(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        with self.path.open("rb") as file:
            pages = Pages(file)
            for number in range(2, pages.count + 1):
                for received_ns, topic_id, _ in pages.rows(number):
                    counts[topic_id] += 1
                    self._cover(received_ns, received_ns)
                    self._page_starts[number] = min(received_ns, self._page_starts.get(number, received_ns))
        return counts

    def _salvage(self, names: dict[int, str]) -> Iterator[Record]:
        def read(number: int) -> list[Record]:
            found = [Record(time_ns, names[id], data) for time_ns, id, data in pages.rows(number) if id in names]
            return sorted(found, key=lambda record: record.received_ns)

        with self.path.open("rb") as file:
            pages = Pages(file)
            yield from merge(Block(start_ns, partial(read, number)) for number, start_ns in self._page_starts.items())

    @property
    def _has_log(self) -> bool:
        """A killed recorder leaves its last messages in a write-ahead log."""
        log = self.path.with_name(self.path.name + "-wal")
        return log.exists() and log.stat().st_size > 0

    def _stated_pages(self) -> int:
        with self.path.open("rb") as file:
            return int.from_bytes(file.read(32)[28:], "big")

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self.path.resolve().as_uri()}?{'mode=ro' if self._has_log else 'immutable=1'}"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema = ON")  # else SQLite refuses a file shorter than its header says
        return database

"""Reads a rosbag2 SQLite file, as far as it is whole."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from realissim.errors import UserError
from realissim.recording.storage import BagFile, Record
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
                    for topic_id, received_ns in database.execute("SELECT topic_id, timestamp FROM messages"):
                        counts[topic_id] += 1
                        self._cover(received_ns, received_ns)
                except sqlite3.DatabaseError:
                    self._whole = False
        except sqlite3.Error as error:
            raise UserError(f"{path} cannot be read as a rosbag2 database: {error}.") from None
        self._names = {id: absolute(name) for id, name, _ in topics}
        for id, name, type in topics:
            self._count(name, type, counts[id])
        if not self._whole:
            self._warn_cut_short()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        ids = ",".join(str(int(id)) for id, name in self._names.items() if name in topics)
        # The time index of a damaged file may be gone. A recorder writes in receive order anyway.
        order = "timestamp, id" if self._whole else "id"
        query = f"SELECT timestamp, topic_id, data FROM messages WHERE topic_id IN ({ids}) ORDER BY {order}"
        with closing(self._connect()) as database:
            try:
                for received_ns, topic_id, data in database.execute(query):
                    yield Record(received_ns, self._names[topic_id], data)
            except sqlite3.DatabaseError:
                if self._whole:
                    self._warn("is damaged: the messages after the damage are skipped.")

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

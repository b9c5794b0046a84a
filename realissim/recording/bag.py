"""A ROS bag of any kind, as one stream of ROS 2 messages."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import yaml
import zstandard

from realissim.errors import UserError
from realissim.recording.messages import Message, typestore
from realissim.recording.storage import BagFile, Block, merge
from realissim.recording.topics import TopicInfo

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_PART = re.compile(r".*\.(mcap|db3|bag|bag\.active)(\.zstd?)?")
_MAX_MESSAGE_BYTES = 1 << 29  # above the largest image that is accepted


class Bag:
    """A bag file or a folder of them. The files themselves say all that is needed, so metadata.yaml may be missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warnings: list[str] = []
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._files: list[BagFile] = []
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        self.start_ns = min(file.start_ns for file in self._files)
        self.end_ns = max(file.end_ns for file in self._files)
        self.topics: dict[str, TopicInfo] = {}
        for file in self._files:
            for name, info in file.topics.items():
                earlier = self.topics[name].count if name in self.topics else 0
                self.topics[name] = TopicInfo(info.type, earlier + info.count)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        store, ros1 = typestore(), self._files[0].ros1
        for received_ns, topic, data in merge(Block(f.start_ns, partial(f.records, topics)) for f in self._files):
            type = self.topics[topic].type
            try:
                if ros1:
                    data = store.ros1_to_cdr(data, type)
                elif data[:4] == _ZSTD_MAGIC:
                    data = zstandard.decompress(data, _MAX_MESSAGE_BYTES)
                message = store.deserialize_cdr(data, type)
            except Exception:  # generated code raises whatever damaged bytes lead it to
                if (warning := f"{self.path.name} has damaged messages on {topic}: skipped.") not in self.warnings:
                    self.warnings.append(warning)
                continue
            yield Message(topic, type, received_ns, message)

    def close(self) -> None:
        if self._scratch is not None:
            self._scratch.cleanup()

    def _open(self) -> None:
        parts = self._parts() if self.path.is_dir() else [self.path]
        for part in parts:
            try:
                file = self._open_file(part)
            except UserError as error:  # a crash just after a split leaves a file with nothing in it
                if len(parts) == 1:
                    raise
                self.warnings.append(f"{error} Going on without it.")
                continue
            if any(info.count for info in file.topics.values()):
                self._files.append(file)
        if not self._files:
            raise UserError(" ".join([f"{self.path} holds no whole message.", *self.warnings]))
        if len({file.ros1 for file in self._files}) > 1:
            raise UserError(f"{self.path} holds both ROS 1 and ROS 2 bags. Name the one to read.")

    def _parts(self) -> list[Path]:
        found = {item.name for item in self.path.iterdir() if item.is_file() and _PART.fullmatch(item.name)}
        found -= {f"{name}.zstd" for name in found}  # beside its source, a compressed file is a copy or unfinished
        if not found:
            inside = sorted(str(item.parent) for item in self.path.glob("*/*") if _marks_recording(item.name))
            mend = f" Did you mean {inside[0]}?" if inside else ""
            raise UserError(f"{self.path} is no recording: it holds no .mcap, .db3, .bag or cameras.json.{mend}")
        with suppress(OSError, ValueError, yaml.YAMLError, KeyError, TypeError):
            metadata = yaml.safe_load((self.path / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
            for name in (Path(entry).name for entry in metadata["relative_file_paths"]):
                if not found & {name, name.removesuffix(".zstd")}:
                    self.warnings.append(f"{self.path}: {name} is listed in metadata.yaml but missing.")
        return [self.path / name for name in sorted(found)]

    def _open_file(self, path: Path) -> BagFile:
        with path.open("rb") as file:
            magic = file.read(16)
        if magic.startswith(_ZSTD_MAGIC):
            return self._open_file(self._decompress(path))
        # Each reader's library is imported only for its own kind of file.
        if magic.startswith(b"\x89MCAP"):
            from realissim.recording.mcap_file import McapFile

            return McapFile(path, self.warnings)
        if magic.startswith(b"SQLite format 3"):
            from realissim.recording.sqlite_file import SqliteFile

            return SqliteFile(path, self.warnings)
        if magic.startswith(b"#ROSBAG V2.0"):
            from realissim.recording.ros1_file import Ros1File

            return Ros1File(path, self.warnings)
        raise UserError(f"{path} is {'not an MCAP file, a rosbag2 database or a ROS 1 bag' if magic else 'empty'}.")

    def _decompress(self, path: Path) -> Path:
        """Both formats need seeking, so a compressed file is unpacked to disk."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="realissim-bag-")
        plain = Path(tempfile.mkdtemp(dir=self._scratch.name)) / path.stem
        # What precedes any damage is kept, and then read as a file that was cut short.
        with path.open("rb") as source, plain.open("wb") as target, suppress(zstandard.ZstdError):
            zstandard.ZstdDecompressor().copy_stream(source, target)
        return plain


def _marks_recording(name: str) -> bool:
    return name == "cameras.json" or _PART.fullmatch(name) is not None

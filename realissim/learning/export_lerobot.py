"""Writes LeRobot's data set format v3.0, without LeRobot."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from realissim.errors import UserError
from realissim.learning.export_features import Feature
from realissim.learning.export_folder import write_json
from realissim.learning.export_statistics import PictureStatistics, VectorStatistics
from realissim.learning.export_videos import FILES_PER_CHUNK, VIDEO_MEGABYTES, VIDEO_PATH, Videos

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise UserError(
        'A LeRobot data set needs pyarrow. Install the `export` extra: pip install "realissim[export]". '
        "Or use --format npz."
    ) from None

_DATA_PATH, _DATA_MEGABYTES = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet", 100
# LeRobot reads the texts with pandas, and expects them as the index.
_TEXTS_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


class LeRobotWriter(ExitStack):
    """A context manager. With `lossless`, pictures are PNGs in the tables, in place of videos."""

    def __init__(self, folder: Path, rate: float, lossless: bool) -> None:
        super().__init__()
        self._folder, self._fps, self._lossless = folder, int(rate) if rate == int(rate) else rate, lossless
        self._features: dict[str, dict[str, Any]] = {}
        self._episodes: list[dict[str, Any]] = []
        self._texts: dict[str, int] = {}
        self._vectors: dict[str, VectorStatistics] = defaultdict(VectorStatistics)
        self._pictures: dict[str, PictureStatistics] = defaultdict(PictureStatistics)
        self._videos: dict[str, Videos] = {}
        self._table: Any = None
        self._number, self._rows, self._bytes = -1, 0, 0
        self.callback(self._close_table)

    def add(self, text: str, features: Mapping[str, Feature], streams: Mapping[str, Iterable[np.ndarray]]) -> None:
        rows = np.arange(len(next(iter(features.values())).values), dtype=np.int64)
        counters: dict[str, np.ndarray] = {
            "timestamp": (rows / self._fps).astype(np.float32),
            "frame_index": rows,
            "episode_index": np.full_like(rows, len(self._episodes)),
            "index": self._rows + rows,
            "task_index": np.full_like(rows, self._texts.setdefault(text, len(self._texts))),
        }
        episode: dict[str, Any] = {"episode_index": len(self._episodes), "tasks": [text], "length": len(rows)}
        columns, statistics = {}, {}
        for key, feature in {**features, **{key: Feature(values) for key, values in counters.items()}}.items():
            columns[key], statistics[key] = self._column(key, feature), VectorStatistics().add(feature.values).as_json()
        for key, stream in streams.items():
            pictures = self._counted(key, stream, own := PictureStatistics())
            if self._lossless:
                files = [{"bytes": cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()} for rgb in pictures]
                columns[key] = pa.array(files, pa.struct([("bytes", pa.binary()), ("path", pa.string())]))
            else:
                episode |= self._videos_of(key).add(pictures)
            statistics[key] = own.as_json()
            self._pictures[key].merge(own)
        episode |= self._append(pa.table(columns))
        episode |= {f"stats/{key}/{name}": value for key, each in statistics.items() for name, value in each.items()}
        self._episodes.append(episode | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0})

    def finish(self, robot_type: str | None) -> None:
        meta = self._folder / "meta"
        (meta / "episodes/chunk-000").mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(self._episodes), meta / "episodes/chunk-000/file-000.parquet")
        texts = pa.table({"task_index": list(self._texts.values()), "task": list(self._texts)})
        pq.write_table(texts.replace_schema_metadata({"pandas": json.dumps(_TEXTS_AS_INDEX)}), meta / "tasks.parquet")
        write_json(meta / "stats.json", {key: each.as_json() for key, each in (self._vectors | self._pictures).items()})
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot_type,
            "fps": self._fps,
            "total_episodes": len(self._episodes),
            "total_frames": self._rows,
            "total_tasks": len(self._texts),
            "splits": {"train": f"0:{len(self._episodes)}"},
            "chunks_size": FILES_PER_CHUNK,
            "data_files_size_in_mb": _DATA_MEGABYTES,
            "video_files_size_in_mb": VIDEO_MEGABYTES,
            "data_path": _DATA_PATH,
            "video_path": VIDEO_PATH if self._videos else None,
            "features": self._features,
        }
        write_json(meta / "info.json", info)

    def _column(self, key: str, feature: Feature) -> Any:
        values, size = feature.values, feature.values[0].size
        self._features.setdefault(key, {"dtype": values.dtype.name, "shape": [size], "names": feature.names})
        self._vectors[key].add(values)
        flat = pa.array(values.ravel())
        return flat if size == 1 else pa.FixedSizeListArray.from_arrays(flat, size)  # as LeRobot has them

    def _videos_of(self, key: str) -> Videos:
        if key not in self._videos:
            self._videos[key] = Videos(self._folder, key, self._fps)
            self.callback(self._videos[key].close)
        return self._videos[key]

    def _counted(self, key: str, stream: Iterable[np.ndarray], statistics: PictureStatistics) -> Iterator[np.ndarray]:
        for rgb in stream:
            statistics.add(rgb)
            yield rgb
        self._features[key] = {"dtype": "image", "shape": rgb.shape, "names": ["height", "width", "channels"]}
        if not self._lossless:
            self._features[key] |= {"dtype": "video", "info": self._videos[key].info(self._fps)}

    def _append(self, table: Any) -> dict[str, int]:
        if self._table is None or self._bytes + table.nbytes > _DATA_MEGABYTES * 2**20:
            self._close_table()
            self._number, self._bytes = self._number + 1, 0
        chunk, file = divmod(self._number, FILES_PER_CHUNK)
        if self._table is None:
            path = self._folder / _DATA_PATH.format(chunk_index=chunk, file_index=file)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._table = pq.ParquetWriter(path, table.schema)
        self._table.write_table(table, row_group_size=len(table))
        first, self._rows, self._bytes = self._rows, self._rows + len(table), self._bytes + table.nbytes
        place = {"data/chunk_index": chunk, "data/file_index": file}
        return place | {"dataset_from_index": first, "dataset_to_index": self._rows}

    def _close_table(self) -> None:
        if (table := self._table) is not None:
            self._table = None
            table.close()

"""Writes a NumPy archive for each episode, for any trainer."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from realissim.learning.export_features import Feature


class NpzWriter(ExitStack):
    def __init__(self, folder: Path, rate: float) -> None:
        super().__init__()
        self._folder, self._rate, self._count = folder / "data", rate, 0
        self._folder.mkdir()

    def add(self, text: str, features: Mapping[str, Feature], streams: Mapping[str, Iterable[np.ndarray]]) -> None:
        arrays = {key: feature.values for key, feature in features.items()}
        count = len(next(iter(arrays.values())))
        arrays |= {"timestamp": np.arange(count) / self._rate, "task": np.array(text)}
        path = self._folder / f"episode-{self._count:06d}.npz"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for key, array in arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)
            for key, stream in streams.items():  # a picture at a time: an episode's may not fit into memory
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    for row, rgb in enumerate(stream):
                        if not row:
                            header = {"descr": "|u1", "fortran_order": False, "shape": (count, *rgb.shape)}
                            np.lib.format.write_array_header_1_0(file, header)
                        file.write(rgb.tobytes())
        self._count += 1

    def finish(self, robot_type: str | None) -> None:
        """The manifest says all that there is to say."""

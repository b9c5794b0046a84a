"""Our own binary files: NumPy archives with a name and a version, and no pickles."""

from __future__ import annotations

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.scene import files, limits


def write_archive(path: Path, content: str, version: int, arrays: dict[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, content=content, format=version, **arrays)


class Archive:
    """Checks each array as it is asked for, because kernels read them without checking."""

    def __init__(self, path: Path, content: str, newest: int) -> None:
        self._path = path
        data = io.BytesIO(files.read_bytes(path, limits.MAX_GEOMETRY_FILE_BYTES))
        try:
            with zipfile.ZipFile(data) as packed:
                unpacked = sum(member.file_size for member in packed.infolist())
            self.require("its arrays", unpacked <= 4 * limits.MAX_GEOMETRY_FILE_BYTES, "are larger than the limit")
            data.seek(0)
            with np.load(data, allow_pickle=False) as archive:
                self._arrays = {key: np.asarray(value) for key, value in archive.items()}
        except (zipfile.BadZipFile, zlib.error, ValueError, OSError, EOFError, MemoryError, RuntimeError) as error:
            raise UserError(f"{path} is damaged, or no {content} file ({error}). Scan again.") from error
        if str(self._arrays.get("content")) != content:
            raise UserError(f"{path} is no {content} file. Name one that `realissim scan` wrote.")
        if (version := int(self.numbers("format", ()))) > newest:
            raise UserError(
                f"{path} has format {version}, newer than this version reads ({newest}). Upgrade realissim."
            )

    def __contains__(self, key: str) -> bool:
        return key in self._arrays

    def texts(self, key: str) -> list[str]:
        self.require(key, key in self and self._arrays[key].dtype.kind == "U", "is missing, or no text")
        return self._arrays[key].ravel().tolist()

    def numbers(self, key: str, shape: tuple[int | None, ...], low: float = -1e9, high: float = 1e9) -> np.ndarray:
        self.require(key, key in self, "is missing")
        array = self._arrays[key]
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        size = " x ".join("N" if n is None else str(n) for n in shape) or "1"
        self.require(key, fits and array.dtype.kind in "fiub", f"must be {size} numbers")
        self.require(key, (array >= low) & (array <= high), f"must be within {low:g} to {high:g}")
        return array

    def require(self, key: str, holds: Any, problem: str) -> None:
        if not np.all(holds):
            raise UserError(f"{self._path}: {key} {problem}. The file is damaged: scan again.")

"""Reading the files that a scene names, and checking where results may go."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from realissim.errors import UserError
from realissim.scene import origin
from realissim.scene.names import suggestion


def resolve(written: str, folder: Path) -> Path:
    """The file that a path typed in a file of `folder` stands for."""
    text = written.replace("\\", "/")
    return folder / (Path.home() / text[2:] if text.startswith("~/") else text)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file in it.")
        if not path.exists():
            raise UserError(f"{path} does not exist. {_nearby(path)}")
        with path.open("rb") as file:
            # A pipe has no size, so the read is bounded too.
            data = file.read(limit + 1) if path.stat().st_size <= limit else None
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from error
    if data is None or len(data) > limit:
        raise UserError(f"{path} is larger than the limit of {limit / 2**20:g} MiB. Check that it is the right file.")
    if data.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer. Run `git lfs pull` to get the file itself.")
    origin.note([path])
    return data


def read_text(path: Path, limit: int) -> str:
    """The text in any encoding that editors save, with Unix line ends."""
    data = read_bytes(path, limit)
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    else:
        encoding = "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_writable(folder: Path, what: str) -> None:
    """The folder need not exist yet. `what` is to go there, as in "the scan"."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"{nearest} is no writable folder, so {what} cannot go to {folder}. Choose another.")


def _nearby(path: Path) -> str:
    if path.parent.is_dir() and (alike := sorted(p.name for p in path.parent.iterdir() if p.suffix == path.suffix)):
        return suggestion(path.name, alike)
    return "Check the path; a relative one starts at the file that names it."

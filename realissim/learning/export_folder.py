"""The folder of an export, in either format. It appears whole or not at all."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from realissim.errors import UserError

FORMAT = 1
MANIFEST = "meta/realissim.json"
_PARTS = ("data", "videos", "meta")  # readers start from the last, so it arrives last and leaves first
_DRAFT = ".export-"


def write_json(path: Path, values: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(values, indent=2, allow_nan=False) + "\n")


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        is_newer = manifest["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Export the episodes again.") from None
    if is_newer:
        raise UserError(f"{path} has format {manifest['format']}, and this version reads {FORMAT}. Upgrade realissim.")
    return manifest


def check_folder(out: Path, overwrite: bool) -> None:
    nearest = next(path for path in (out, *out.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise UserError(f"{nearest} is not a folder, so the export cannot go to {out}. Choose another.")
    if not (taken := [name for name in _PARTS if os.path.lexists(out / name)]):
        return
    if not (out / MANIFEST).is_file():
        raise UserError(f"{out} holds {', '.join(taken)}, which no export wrote. Choose another folder.")
    if not overwrite:
        raise UserError(f"{out} already holds an export. Choose another folder, or add --overwrite.")


@contextmanager
def drafted(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yields a folder to write into, whose parts take the place of an earlier export's if the block succeeds."""
    check_folder(out, overwrite)
    made = [path for path in (out, *out.parents) if not os.path.lexists(path)]
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=out) as name:
            yield (draft := Path(name))
            check_folder(out, overwrite)  # another export may have finished meanwhile
            _swap(draft, out)
    except OSError as error:
        raise UserError(
            f"The export to {out} failed: {error.strerror or error} ({error.filename or 'while writing'}). "
            "Make room or choose another folder."
        ) from error
    finally:
        with suppress(OSError):  # they are not empty after a success
            for folder in made:
                folder.rmdir()


def _swap(draft: Path, out: Path) -> None:
    moves = [(out / part, draft / f"earlier-{part}") for part in reversed(_PARTS) if os.path.lexists(out / part)]
    moves += [(draft / part, out / part) for part in _PARTS if (draft / part).exists()]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:  # or the earlier export would be removed with the draft
        for source, target in reversed(moves):
            if not os.path.lexists(source):
                target.rename(source)
        raise

"""The scene file for a rig that runs live, written without a recording."""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from realissim.errors import UserError
from realissim.rig.scenarios import draw, find
from realissim.rig.scene_file import write_scene


def provide_scene(scenario: str, seed: int, folder: Path) -> Path:
    """Fills a new or empty folder, accepts one that holds this scene already, and returns the scene file's path."""
    layout, _ = draw(scenario, seed)
    try:
        with TemporaryDirectory() as draft:
            write_scene(layout, Path(draft), np.random.default_rng(seed), find(scenario).known)
            copies = {file: folder / file.name for file in Path(draft).iterdir()}
            if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
                folder.mkdir(parents=True, exist_ok=True)
                for file, copy in copies.items():
                    shutil.copyfile(file, copy)
            elif not all(copy.is_file() and copy.read_bytes() == file.read_bytes() for file, copy in copies.items()):
                raise UserError(
                    f"{folder} holds something other than the scene of `{scenario}` with seed {seed}. "
                    "Remove it or choose another folder."
                )
    except OSError as error:
        raise UserError(f"Cannot write to {folder} ({error.strerror}). Choose another folder.") from error
    return folder / "scene.yaml"

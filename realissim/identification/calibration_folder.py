"""Writes a calibration's folder. docs/calibration.md describes it."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2

from realissim.errors import UserError
from realissim.identification.calibration import Calibrated
from realissim.identification.calibration_file import FILE_NAME, Estimate, read_calibration
from realissim.scene.document import Key
from realissim.scene.editing import Significant, write_edited, write_expanded
from realissim.scene.files import check_writable
from realissim.scene.names import topic_token

SCENE, VIEWS = "scene.yaml", "views"
_ENTRIES = (VIEWS, FILE_NAME, SCENE)  # the scene file is put in place last


def check_folder(folder: Path, scene_path: Path, overwrite: bool) -> None:
    check_writable(folder, "the calibration")
    if (folder / SCENE).resolve() == scene_path.resolve():
        raise UserError(f"The calibration would replace its own input, {scene_path}. Choose another folder.")
    if found := [name for name in _ENTRIES if os.path.lexists(folder / name)]:
        try:
            read_calibration(folder)  # many other tools write a file of that name
        except UserError:
            raise UserError(
                f"{folder} holds {', '.join(found)}, and is no earlier calibration. Choose another folder."
            ) from None
        if not overwrite:
            raise UserError(f"{folder} already holds a calibration. Choose another folder, or add --overwrite.")


def write_folder(folder: Path, scene_path: Path, result: Calibrated) -> list[str]:
    """Nothing is replaced until all is written. Returns warnings."""
    warnings, values = [], dict(_changed_values(result))
    scene = folder / f".draft-{os.getpid()}.yaml"  # beside its place, since its paths are relative
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as name:
            draft = Path(name)
            try:
                write_edited(scene_path, scene, values)
            except UserError:
                write_expanded(scene_path, scene, values)
                warnings.append(f"{scene_path} shares a fitted value by an alias, so the new scene has no comments.")
            finally:
                if scene.exists():
                    scene.replace(draft / SCENE)
            (draft / FILE_NAME).write_text(result.calibration.text(), "utf-8")
            (draft / VIEWS).mkdir()
            for camera, fit in result.cameras.items():
                if fit.picture is not None:
                    jpeg = cv2.imencode(".jpg", fit.picture[..., ::-1])[1]
                    (draft / VIEWS / f"{topic_token(camera)}.jpg").write_bytes(jpeg.tobytes())
            if (folder / VIEWS).is_dir() and not (folder / VIEWS).is_symlink():
                shutil.rmtree(folder / VIEWS)
            for entry in _ENTRIES:
                (draft / entry).replace(folder / entry)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Make room or choose another folder.") from error
    return warnings


def _changed_values(result: Calibrated) -> Iterator[tuple[Key, Any]]:
    for name, fit in result.cameras.items():
        if fit.pose_changed and not fit.mount.follows_tf:
            position, orientation = fit.mount.X_MC[:3].tolist(), fit.mount.X_MC[3:].tolist()
            yield ("cameras", name, "pose"), {"position": position, "orientation": orientation}
            if fit.mount.link is not None:
                yield ("cameras", name, "parent_link"), fit.mount.link
        if fit.latency_changed:
            yield ("cameras", name, "latency"), fit.calibration.latency.value
    for name, robot in result.calibration.robots.items():
        if robot.friction is not None and robot.friction.value != robot.friction.before:
            yield ("robots", name, "friction"), Significant(robot.friction.value)
    for name, values in result.calibration.objects.items():
        for key, value in values.items():
            if isinstance(value, Estimate):
                if value.value != value.before:
                    yield ("objects", name, key), Significant(value.value)
            elif any(axis.value != axis.before for axis in value):
                yield ("objects", name, key), [axis.value for axis in value]

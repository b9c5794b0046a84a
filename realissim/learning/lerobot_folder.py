"""What the folder of a LeRobot policy says about it. Reading that needs no LeRobot."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from realissim.errors import UserError
from realissim.learning.export_folder import MANIFEST, read_manifest

PYTHON_VARIABLE = "REALISSIM_LEROBOT_PYTHON"
_PLACES = (".", "pretrained_model", "checkpoints/last/pretrained_model")  # as lerobot-train lays out a run

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class SavedPolicy:
    folder: Path
    inputs: Shapes  # by the names in its data set; a picture's is (height, width, 3)
    action_size: int
    # The rest is known only while its data set lies, unchanged, where it was trained from.
    dataset: Path | None = None
    rate: float | None = None  # Hz
    task: dict[str, Any] | None = None  # "name" and "options"
    objects: str | None = None  # as `export --objects`


def policy_folder(path: Path) -> Path:
    """The folder with config.json and the weights. `path` may also be a checkpoint, or a run for its last one."""
    for place in _PLACES:
        if (path / place / "config.json").is_file():
            return path / place
    raise UserError(
        f"{path} holds no LeRobot policy: it has no config.json. Give the output folder of lerobot-train, or one of "
        "its checkpoints, such as checkpoints/last/pretrained_model."
    )


def read_saved_policy(path: Path) -> SavedPolicy:
    folder = policy_folder(path)
    if not (folder / "policy_preprocessor.json").is_file():
        raise UserError(
            f"{folder} has no policy_preprocessor.json, without which the policy's inputs cannot be scaled. Copy the "
            "whole checkpoint, or convert an old one with `python -m lerobot.processor.migrate_policy_normalization`."
        )
    if not any(folder.glob("model*.safetensors")):
        raise UserError(f"{folder} has no model.safetensors. Copy the whole checkpoint; merge a PEFT adapter first.")
    try:
        return _read(folder)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(
            f"The files in {folder} are not as LeRobot saves a policy ({error!r}). Copy the checkpoint again."
        ) from None


def _read(folder: Path) -> SavedPolicy:
    config, renamed = _json(folder / "config.json"), dict[str, str]()
    for step in _json(folder / "policy_preprocessor.json")["steps"]:
        renamed |= step.get("config", {}).get("rename_map") or {}
    original = {new: old for old, new in renamed.items()}
    inputs = {
        original.get(key, key): (*item["shape"][1:], item["shape"][0])
        if item["type"] == "VISUAL"
        else tuple(item["shape"])
        for key, item in config["input_features"].items()
    }
    (action_size,) = config["output_features"]["action"]["shape"]
    if (dataset := _dataset(folder)) is None:
        return SavedPolicy(folder, inputs, action_size)
    info, manifest = _json(dataset / "meta/info.json"), read_manifest(dataset)
    if config.get("pretrained_path"):  # a fine-tuned policy keeps the features of its base, and adapts what it gets
        inputs = {key: tuple(item["shape"]) for key, item in info["features"].items() if key in inputs}
    return SavedPolicy(folder, inputs, action_size, dataset, float(info["fps"]), manifest["task"], manifest["objects"])


def _dataset(folder: Path) -> Path | None:
    """An export that is newer than the policy is not the one that it learnt from."""
    training = folder / "train_config.json"
    try:
        root = Path(_json(training)["dataset"]["root"])
        return root if (root / MANIFEST).stat().st_mtime <= training.stat().st_mtime else None
    except (OSError, KeyError, TypeError):
        return None


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not JSON: {error}. Copy it again.") from None

"""Episodes: what the twin did and was told, tick by tick. docs/episodes.md describes the files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from realissim.errors import UserError
from realissim.recording import episode_folders as folders
from realissim.recording.episode_blocks import Columns, read_blocks
from realissim.recording.episode_folders import find_episodes
from realissim.recording.episode_header import Header, make_header
from realissim.recording.episode_resampling import resample
from realissim.recording.episode_scenes import SCENE_FILE, load_stored_scene, store_scene
from realissim.recording.episode_ticks import (
    ARMED,
    CODES,
    STATE_GROUPS,
    TIME,
    colors_block,
    group,
    joined,
    shapes_in,
    simulated_columns,
    ticks_block,
)
from realissim.scene.batches import Arrays, States, Targets
from realissim.scene.description import Scene

if TYPE_CHECKING:
    from realissim.recording.episode_frames import KeptFrames

__all__ = ["Episode", "find_episodes", "open_episode", "write_episode"]


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """Made by `open_episode`. Each array has a row for each tick."""

    path: Path
    text: str  # the task, in words
    outcome: str  # "success", "failure" or "unknown"
    mode: str  # "mirror", "lead" or "offline"
    source: str  # "simulated", or "live": the twin followed cameras or a real robot
    metadata: dict[str, Any]
    warnings: tuple[str, ...]  # about damage
    header: Header  # internal, as the next is
    columns: Columns
    _colors: tuple[tuple[int, Arrays], ...]  # from which time on

    def __len__(self) -> int:
        return len(self.times_ns)

    def __repr__(self) -> str:
        return f"<Episode {self.path}: {len(self)} ticks, {self.mode}, {self.outcome}>"

    @property
    def times_ns(self) -> np.ndarray:
        return self.columns[TIME]

    @cached_property
    def states(self) -> States:
        """With the twin's guess for an object that is `locating`. In mode lead the joints are the simulated robot's."""
        return States(**{key: group(self.columns, key) for key in STATE_GROUPS})

    @cached_property
    def targets(self) -> Targets:
        """What was commanded after seeing each row; else where the robot was in the next. All is finite.

        `tools` has the robots with a `tool_link`.
        """
        filled: dict[str, Arrays] = {"joints": {}, "tools": {}}
        for key, arrays in filled.items():
            for name, reached in group(self.columns, key).items():
                later = np.concatenate([reached[1:], reached[-1:]])
                told = self.columns.get((f"commanded_{key}", name), later)
                arrays[name] = np.where(np.isnan(told), later, told)
        for name, grips in group(self.columns, "commanded_grips").items():
            filled["joints"][name] = np.where(np.isnan(grips), filled["joints"][name], grips)
        return Targets(**filled)

    @cached_property
    def statuses(self) -> Arrays:
        """By object: "locating", "tracked", "predicted" or "lost"."""
        return self._decoded("statuses")

    @cached_property
    def command_kinds(self) -> Arrays:
        """By robot, what its arm obeyed after each row: "none", "joints", "trajectory", "tool" or "twist"."""
        return self._decoded("command_kinds")

    @cached_property
    def commanders(self) -> Arrays:
        """By robot: "none", "policy" or "teleop"."""
        return self._decoded("commanders")

    @property
    def armed(self) -> np.ndarray:
        """Whether a real robot followed the simulated one."""
        return self.columns.get(ARMED, np.zeros(len(self))).astype(bool)

    @property
    def measured_joints(self) -> Arrays:
        """Of the real robots."""
        return group(self.columns, "measured_joints")

    @property
    def has_frames(self) -> bool:
        return (file := self.path / folders.FRAMES).is_file() and file.stat().st_size > 0 and self.header.frames != 0

    @property
    def scene_path(self) -> Path:
        """The scene's file, in the folder of episodes."""
        return scene_path_of(self.path, self.header)

    def load_scene(self) -> Scene:
        self.check_fits(scene := load_stored_scene(self.scene_path))
        return scene

    def check_fits(self, scene: Scene) -> None:
        """Raises `UserError` unless the scene has its objects and robots, with as many particles and joints."""
        shapes = shapes_in(scene)
        for key, what in (("poses", "rigid object"), ("particles", "deformable"), ("joints", "robot")):
            for name, array in group(self.columns, key).items():
                if array.shape[1:] != (shape := shapes[key].get(name)):
                    has = f"lacks the {what} '{name}'"
                    if shape is not None:
                        has = f"has {shape[0]} {key} in '{name}', not {array.shape[1]}"
                    raise UserError(f"{self.path} does not fit {scene.path or 'the scene'}, which {has}.")
        others = [item.name for item in scene.objects if not self.header.describes(item)]
        others += [r.name for r in scene.robots if self.header.joint_names.get(r.name, r.joint_names) != r.joint_names]
        if others:
            raise UserError(
                f"{self.path} does not fit {scene.path or 'the scene'}, whose '{others[0]}' has another size, origin "
                "or joints. Use the scene that was recorded; cameras, fixtures and surroundings may be added to it."
            )

    def colors(self, tick: int = -1) -> Arrays:
        """[N, 3] RGB of the Gaussians of each object whose colours the twin had learnt by then."""
        return dict(next((rgb for time_ns, rgb in self._colors[::-1] if time_ns <= self.times_ns[tick]), {}))

    def kept_frames(self, warnings: list[str]) -> KeptFrames:
        """Internal: `open_recording` gives them as observations. Damage is added to `warnings`."""
        from realissim.recording.episode_frames import KeptFrames

        return KeptFrames(self.path / folders.FRAMES, int(self.times_ns[-1]), warnings)

    def resampled(self, rate: float) -> Episode:
        """With `rate` rows a second, from the first tick on. A row's targets are the last before the next row."""
        return replace(self, columns=resample(self.columns, rate))

    def _decoded(self, key: str) -> Arrays:
        return {name: np.array(CODES[key])[codes] for name, codes in group(self.columns, key).items()}


def scene_path_of(episode: Path, header: Header) -> Path:
    path = episode.resolve().parent / folders.SCENES / header.scene / SCENE_FILE
    if not path.is_file():
        raise UserError(
            f"The scene of {episode} is missing: {path.parent} should hold it. Copy that folder from where the "
            "episode was, or use `realissim episodes copy`."
        )
    return path


def open_episode(path: Path | str) -> Episode:
    """Reads all but the frames. Of one that was cut short or is still being recorded, it reads what is there."""
    path, warnings = folders.episode_folder(path), list[str]()
    header, file = folders.read_header(path), path / folders.TICKS
    try:
        blocks = list(read_blocks(file, warnings))
        if not (parts := [block.arrays for block in blocks if block.about["kind"] == "ticks"]):
            raise UserError(" ".join([f"{path} holds no tick.", *warnings, "Discard it."]))
        columns = {key: a.astype(float if a.dtype.kind == "f" else a.dtype) for key, a in joined(parts).items()}
        _check(columns)
        colors = tuple(
            (int(about["time_ns"]), {name: rgb / np.float32(255) for name, rgb in group(arrays, "colors").items()})
            for about, arrays, _ in blocks
            if about["kind"] == "colors"
        )
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{file} is damaged ({error}). Discard the episode.") from None
    if not warnings and (count := len(columns[TIME])) < (header.ticks or 0):
        warnings.append(f"{file} ends after {count} of its {header.ticks} ticks: using those. Was it copied whole?")
    about = header.text, header.outcome, header.mode, header.source, header.metadata
    return Episode(path, *about, tuple(warnings), header, columns, colors)


def _check(columns: Columns) -> None:
    times = columns[TIME]
    if not len(times) or (np.diff(times) <= 0).any():
        raise ValueError("its times do not increase")
    for (key, name), array in columns.items():
        if len(array) != len(times) or (key in CODES and array.max() >= len(CODES[key])):
            raise ValueError(f"the {key} of '{name}' do not fit")
        if key in STATE_GROUPS and not np.isfinite(array).all():
            raise ValueError(f"the {key} of '{name}' are not finite")


def write_episode(
    folder: Path | str,
    scene: Scene,
    times_ns: Sequence[int] | np.ndarray,
    states: States,
    targets: Targets,
    *,
    text: str,
    outcome: str,
    name: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    colors: Mapping[str, np.ndarray] | None = None,
) -> Path:
    """Writes a simulated episode, whole or not at all. Several processes may write into one folder.

    Row t of `targets` is what was commanded after seeing row t of `states`; the last may be left out.
    """
    folder, columns = Path(folder).expanduser(), simulated_columns(scene, times_ns, states, targets)
    times = columns[TIME]
    sizes = {"ticks": len(times), "seconds": (times[-1] - times[0]) / 1e9, "frames": 0}
    header = make_header(scene, text=text, outcome=outcome, metadata=metadata, ending="stopped", **sizes)
    data = ticks_block(scene, columns) + (colors_block(times[0], colors) if colors else b"")

    def fill(draft: Path) -> None:
        (draft / folders.HEADER).write_bytes(header.as_bytes())
        (draft / folders.TICKS).write_bytes(data)

    with folders.blaming_disk(folder):
        header = header.model_copy(update={"scene": store_scene(folder, scene)})
        return folders.create_episode(folder, name, fill)

"""A policy that LeRobot has trained on an export, as a `Policy`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from realissim.errors import UserError
from realissim.learning import export_features as features
from realissim.learning.lerobot_folder import SavedPolicy, read_saved_policy
from realissim.learning.lerobot_process import LeRobotProcess
from realissim.learning.policy import Policy
from realissim.learning.task import Observations, Task
from realissim.scene.batches import States
from realissim.scene.names import suggestion

_AGAIN = "Choose the task that it was trained on with --task, or export with this one and train again."

Source = Callable[[Observations, States], np.ndarray]


class LeRobotPolicy(Policy):
    """It keeps its own queue of actions, as under LeRobot, so all its worlds start together. One thread at a time."""

    def __init__(self, saved: SavedPolicy, task: Task) -> None:
        _check_actions(saved, task)
        self._saved, self._states, self._count = saved, States(), 0
        self._sources = {key: _source(saved, key, task) for key in saved.inputs}
        self.cameras = tuple(c.name for c in task.scene.virtual_cameras if features.image_key(c.name) in saved.inputs)
        self._process = LeRobotProcess(saved.folder, task.text)
        try:
            self._rehearse(task)
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int]) -> None:
        self._process.ask("reset", seeds=[int(seed) for seed in seeds])
        self._count = len(seeds)

    def see(self, states: States) -> None:
        self._states = states

    def __call__(self, observations: Observations) -> np.ndarray:
        if (count := len(observations["robot"])) != self._count:
            self.reset(range(count))
        arrays = {}
        for key, shape in self._saved.inputs.items():
            given = self._sources[key](observations, self._states)
            if (
                len(given) != count
                or given[0].size != math.prod(shape)
                or (given.ndim == 4 and given.shape[1:] != shape)
            ):
                raise UserError(f"{self._saved.folder} needs {key} of the shape {(count, *shape)}, not {given.shape}.")
            arrays[key] = given.reshape(count, *shape).astype(np.uint8 if given.ndim == 4 else np.float32, copy=False)
        return self._process.ask("act", arrays)["actions"]

    def close(self) -> None:
        """Ends its process now, and not when it is dropped."""
        self._process.close()

    def _rehearse(self, task: Task) -> None:
        """The first step is slow, and shows what only running shows. Both are best met before a robot waits."""
        self.see(start := task.start(0))
        shapes = {f"images/{name}": self._saved.inputs[features.image_key(name)] for name in self.cameras}
        self(task.observe(start) | {key: np.zeros((1, *shape), np.uint8) for key, shape in shapes.items()})
        self._count = 0


def load_lerobot_policy(folder: Path, task: Task) -> LeRobotPolicy:
    """Misfits are found before LeRobot is started, which takes long."""
    return LeRobotPolicy(read_saved_policy(folder), task)


def _check_actions(saved: SavedPolicy, task: Task) -> None:
    if saved.dataset is not None and saved.task is None:
        raise UserError(
            f"{saved.folder} was trained on {saved.dataset}, which was exported without a task. Export with --task and "
            "train again: a task says what the actions mean."
        )
    if saved.action_size != len(task.action_low):
        raise UserError(
            f"{saved.folder} gives actions of {saved.action_size} numbers, and the task {task.name} takes "
            f"{len(task.action_low)}. {_AGAIN}"
        )
    if saved.rate is not None and not math.isclose(saved.rate, task.rate):
        raise UserError(
            f"{saved.folder} was trained at {saved.rate:g} Hz, and the task {task.name} acts at {task.rate:g}. {_AGAIN}"
        )


def _source(saved: SavedPolicy, key: str, task: Task) -> Source:
    """Where this input comes from at each step."""
    if key.startswith(features.IMAGES):
        return _camera(saved, key, task)
    scene, start = task.scene, task.start(0)
    seen, sources = task.observe(start), list[Source]()
    if key == features.STATE:
        sources = [lambda observations, _: observations["robot"]]
    elif key == features.CONTACTS:
        sources = [lambda _, states: _values(features.contacts(scene, states))]
    elif key == features.OBJECTS:  # without the data set, its size tells which of the two it is
        if "objects" in seen and saved.objects != "particles":
            sources.append(lambda observations, _: observations["objects"])
        if saved.objects != "poses" or not sources:
            sources.append(lambda _, states: _values(features.particles((*scene.bodies, *scene.deformables), states)))
    else:
        raise UserError(f"{saved.folder} reads {key}, which the twin does not give. Train on a `realissim export`.")
    sizes, size = [source(seen, start)[0].size for source in sources], math.prod(saved.inputs[key])
    if size not in sizes:
        raise UserError(
            f"{saved.folder} reads {size} numbers as {key}, and the task {task.name} has {sizes[0]}. {_AGAIN}"
        )
    return sources[sizes.index(size)]


def _values(feature: features.Feature | None) -> np.ndarray:
    return np.zeros((1, 0)) if feature is None else feature.values


def _camera(saved: SavedPolicy, key: str, task: Task) -> Source:
    cameras = {features.image_key(camera.name): camera for camera in task.scene.virtual_cameras}
    if key not in cameras:
        name, known = key.removeprefix(features.IMAGES), [camera.name for camera in cameras.values()]
        raise UserError(
            f"{saved.folder} looks through the camera '{name}', which is none of the `virtual_cameras` in "
            f"{task.scene.path}. {suggestion(name, known)} Give the scene that it was exported with."
        )
    lens, name, (height, width, _) = cameras[key].intrinsics, cameras[key].name, saved.inputs[key]
    if (lens.height, lens.width, 3) != saved.inputs[key]:
        raise UserError(
            f"{saved.folder} was trained on {width}x{height} colour pictures from '{name}', and {task.scene.path} has "
            f"{lens.width}x{lens.height}. Give the scene that it was exported with, or set `size: [{width}, {height}]`."
        )

    def pictures(observations: Observations, _: States) -> np.ndarray:
        if f"images/{name}" not in observations:
            raise UserError(f"{saved.folder} needs the observation 'images/{name}'. Render the policy's `cameras`.")
        return observations[f"images/{name}"]

    return pictures

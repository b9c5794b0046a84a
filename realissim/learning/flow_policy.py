"""Runs a checkpoint of `realissim train`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from realissim.errors import UserError
from realissim.learning.checkpoints import Description, read_description, read_tensors
from realissim.learning.flow_network import FlowNetwork, Tensor, torch
from realissim.learning.policy import Policy
from realissim.learning.task import Observations, Task

TAKEN = 3  # actions of a chunk, before the next is drawn
FLOW_STEPS = 6
NOISE = 0.7  # of that in training: less keeps to the likelier actions, and some is needed to get out of a dead end


def shape_of(task: Task, history: int, cameras: Sequence[str]) -> dict[str, object]:
    """The fields of `Shape` that the task decides."""
    known = {camera.name: camera.intrinsics for camera in task.scene.virtual_cameras}
    for name in set(cameras) - set(known):
        listed = ", ".join(known) or "none"
        raise UserError(f"{task.scene.path} has no virtual camera '{name}' for the policy. It has: {listed}.")
    seen = task.observe(task.start(0))
    if lacking := [key for key in ("robot", "objects") if key not in seen]:
        raise UserError(f"The task {task.name} does not observe '{lacking[0]}', which a trained policy needs.")
    features = task.features({key: values[:, None].repeat(history, 1) for key, values in seen.items()})
    return {
        "robot": seen["robot"].shape[1],
        "objects": seen["objects"].shape[1],
        "features": features.shape[1],
        "action": len(task.action_low),
        "cameras": {name: (known[name].height, known[name].width) for name in cameras},
    }


def check_fit(path: Path, description: Description, task: Task) -> None:
    shape = description.shape
    trained = shape.model_dump() | {"rate": description.task.rate}
    for key, value in (shape_of(task, shape.history, list(shape.cameras)) | {"rate": task.rate}).items():
        if trained[key] != value:
            raise UserError(
                f"{path} was trained on {description.task.name} with `{key}` {trained[key]}, and the task {task.name} "
                f"has {value}. Give it the task and the virtual cameras that it was trained with."
            )


class FlowPolicy(Policy):
    def __init__(self, path: Path, task: Task) -> None:
        description = read_description(path)
        check_fit(path, description, task)
        self._task, self._shape, self.cameras = task, description.shape, tuple(description.shape.cameras)
        self._network = FlowNetwork(self._shape).eval().requires_grad_(False)
        self._network.load(read_tensors(path), path)
        self.reset([])

    def reset(self, seeds: Sequence[int]) -> None:
        self._rngs = [np.random.default_rng([seed, 2]) for seed in seeds]
        self._past: list[Observations] = []
        self._chunks, self._taken, self.progress = np.zeros((0, 0, 0)), TAKEN, None

    def __call__(self, observations: Observations) -> np.ndarray:
        if len(self._rngs) != len(observations["robot"]):
            self.reset(range(len(observations["robot"])))
        keys = ("robot",) if self.cameras else ("robot", "objects")
        now = {key: np.array(observations[key]) for key in keys}
        self._past = [*(self._past or [now] * self._shape.history)[1:], now]
        if self._taken >= min(TAKEN, self._shape.chunk):
            history = {key: np.stack([each[key] for each in self._past], 1) for key in keys}
            self._chunks, self._taken = self._draw(history, observations), 0
        self._taken += 1
        return self._chunks[:, self._taken - 1 :]

    def _draw(self, history: Observations, observations: Observations) -> np.ndarray:
        network, shape = self._network, self._shape
        embedding: Tensor | None = None
        if network.eyes is not None:
            images = {camera: observations[f"images/{camera}"] for camera in self.cameras}
            objects, embedding = network.eyes(images, network.robot(observations["robot"]))
            history["objects"] = network.objects.back(objects)[:, None].repeat(shape.history, 1)
        context = network.read(self._task.features(history), embedding)
        noise = np.array([rng.standard_normal((shape.chunk, shape.action), np.float32) for rng in self._rngs])
        chunks = NOISE * torch.from_numpy(noise)
        for step in range(FLOW_STEPS):
            chunks += network.velocity(context, chunks, torch.full((len(chunks),), step / FLOW_STEPS)) / FLOW_STEPS
        self.progress = network.progress(context)[:, 0].sigmoid().numpy().astype(float)
        origins, axes = self._task.action_frame(history)
        return origins[:, None] + network.actions.back(chunks) @ axes.swapaxes(1, 2)

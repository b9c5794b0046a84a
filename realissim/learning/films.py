"""Short films of failed trials, drawn from their stored states."""

from __future__ import annotations

import itertools
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from realissim.geometry import poses
from realissim.learning.evaluation import Evaluation
from realissim.learning.evaluation_rollouts import Rollout
from realissim.learning.views import TaskView
from realissim.scene.batches import States
from realissim.scene.description import VirtualCamera
from realissim.twin.film import Encoder

_SIZE, _BANNER = (256, 256), 22  # px
_MOST_FRAMES, _RATE = 60, 10.0  # a longer trial is sped up
_MARGIN, _WIDEST = 1.25, 1.8  # factors on the view: around the objects' origins, and at most


@dataclass(frozen=True)
class Film:
    policy: int  # its place among those evaluated
    start: int
    speed: float  # times real time
    video: bytes  # MP4
    poster: bytes  # JPEG of the last frame


def failure_films(evaluation: Evaluation, most: int) -> list[Film]:
    entries, task = evaluation.evaluated, evaluation.task
    failures = [
        [start for start, verdict in enumerate(evaluation.verdicts(entry)) if not verdict.success] for entry in entries
    ]
    if not (chosen := chosen_failures(failures, most)):
        return []
    view, films = TaskView(task, _SIZE), []
    rollouts = [evaluation.rollout(entries[policy], start) for policy, start in chosen]
    view.camera = _widened(view.camera, [rollout.states for rollout in rollouts])
    for (policy, start), rollout in zip(chosen, rollouts, strict=True):
        stride = math.ceil(len(rollout.states) / _MOST_FRAMES)
        rows = np.unique(np.r_[np.arange(0, len(rollout.states), stride), len(rollout.states) - 1])
        pictures = view.render(rollout.states[rows])
        frames = [_captioned(rgb, rollout, row, task.rate) for rgb, row in zip(pictures, rows, strict=True)]
        poster = cv2.imencode(".jpg", frames[-1][..., ::-1])[1].tobytes()
        films.append(Film(policy, start, stride * _RATE / task.rate, _encoded(frames), poster))
    return films


def chosen_failures(failures: Sequence[Sequence[int]], most: int) -> list[tuple[int, int]]:
    """The policies take turns, the best first: its failures say the most."""
    order = sorted(range(len(failures)), key=lambda policy: len(failures[policy]))
    turns = itertools.zip_longest(*([(policy, start) for start in failures[policy]] for policy in order))
    chosen = [each for turn in turns for each in turn if each is not None][:most]
    return sorted(chosen, key=lambda each: order.index(each[0]))


def _widened(camera: VirtualCamera, trials: Sequence[States]) -> VirtualCamera:
    """A failure often pushes an object out of the usual view."""
    places = [array[..., :3].reshape(-1, 3) for each in trials for array in (each.poses | each.particles).values()]
    points_C = poses.transform_points(poses.invert(camera.pose), np.vstack([np.zeros((0, 3)), *places]))
    lens = camera.intrinsics
    reach = np.abs(lens.project(points_C[points_C[:, 2] > 0.01]) / (lens.cx, lens.cy) - 1).max(initial=0)
    zoom = float(np.clip(_MARGIN * reach, 1, _WIDEST))
    return replace(camera, intrinsics=replace(lens, fx=lens.fx / zoom, fy=lens.fy / zoom))


def _captioned(rgb: np.ndarray, rollout: Rollout, row: int, rate: float) -> np.ndarray:
    frame, text = np.pad(rgb, ((_BANNER, 0), (0, 0), (0, 0)), constant_values=32), f"{row / rate:.1f} s"
    if len(rollout.progress) and math.isfinite(progress := rollout.progress[min(row, len(rollout.progress) - 1)]):
        text += f"   own progress {progress:.2f}"
    cv2.putText(frame, text, (6, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
    return frame


def _encoded(frames: Sequence[np.ndarray]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        with Encoder(path := Path(folder, "film.mp4"), _RATE, frames[0].shape[1::-1], "veryfast") as encoder:
            for slot, frame in enumerate(frames):
                encoder.write(frame, slot)
        return path.read_bytes()

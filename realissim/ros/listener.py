"""Listens to a scene's live topics without running the twin, for `realissim doctor`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from realissim.errors import UserError
from realissim.recording.health import Health
from realissim.recording.inputs import Inputs
from realissim.ros.clock import RosTime
from realissim.ros.context import RosContext
from realissim.ros.descriptions import load_with_descriptions
from realissim.ros.sources import Sources, TopicReport
from realissim.scene.description import Scene
from realissim.scene.observation import Frame, Observation

_NODE = "realissim_doctor"
_PERIOD = 1 / 30  # s


@dataclass(frozen=True, eq=False)
class Heard:
    topics: tuple[TopicReport, ...]  # one for each topic that the scene names
    health: tuple[Health, ...]  # of each camera, then of each robot
    observation: Observation  # the last frame of each camera that gave one, and the last joints


def load_live_scene(path: str | Path, seconds: float = 5.0, ros_args: Sequence[str] = ()) -> Scene:
    """Waits up to `seconds` for the URDF of each robot that has no file."""
    with closing(RosContext(ros_args)) as context:
        return load_with_descriptions(path, context.node(_NODE, has_parameters=False), seconds)


def listen(scene: Scene, seconds: float, ros_args: Sequence[str] = ()) -> Heard:
    """Subscribes as the twin would, for `seconds` of real time."""
    inputs = Inputs(scene)
    frames: dict[str, Frame] = {}
    joints: dict[str, np.ndarray] = {}
    with closing(RosContext(ros_args)) as context:
        node = context.node(_NODE)
        sources, clock = Sources(scene, inputs, node, {}), RosTime(node)
        deadline = time.monotonic() + seconds
        while True:
            sources.follow()
            if (now_ns := clock.now()) is not None:
                sources.deliver(now_ns, now_ns)
                observation = inputs.observe(now_ns)
                frames |= {frame.camera: frame for frame in observation.frames}
                joints |= observation.joints
            if time.monotonic() >= deadline:
                break
            time.sleep(_PERIOD)
        if now_ns is None:
            raise UserError("use_sim_time is set, and nothing has come on /clock. Play with --clock, or unset it.")
        return Heard(sources.report(), inputs.health(now_ns), Observation(now_ns, tuple(frames.values()), joints))

"""A scene's live topics as a stream of observations, for commands that would otherwise read a recording."""

from __future__ import annotations

import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from realissim.errors import UserError
from realissim.recording.inputs import Inputs
from realissim.ros import descriptions
from realissim.ros.clock import RosTime
from realissim.ros.context import RosContext
from realissim.ros.sources import Sources
from realissim.scene.description import Scene
from realissim.scene.observation import Observation

_NODE = "realissim_watcher"
_PERIOD = 1 / 30  # s
_PATIENCE = 10.0  # s for the first frame, or a URDF


def robot_descriptions(path: Path, topics: Mapping[str, str], ros_args: Sequence[str] = ()) -> dict[str, str]:
    """Each robot's URDF text from its topic, for a scene file that cannot be loaded as it is."""
    if not topics:
        return {}
    with closing(RosContext(ros_args)) as context:
        return descriptions.wait_for_descriptions(path, topics, context.node(_NODE, has_parameters=False), _PATIENCE)


def observations(scene: Scene, seconds: float, ros_args: Sequence[str] = ()) -> Generator[Observation, None, None]:
    """One for each tick of `seconds` of real time, which may be infinite. A slow reader gets the newest frames.

    Close it to stop early.
    """
    inputs, has_frames = Inputs(scene), False
    with closing(RosContext(ros_args)) as context:
        node = context.node(_NODE)
        sources, clock = Sources(scene, inputs, node, {}), RosTime(node)
        started, now_ns = time.monotonic(), None
        while (tick := time.monotonic()) < started + (seconds if has_frames else min(seconds, _PATIENCE)):
            sources.follow()
            if (now_ns := clock.now()) is not None:
                sources.deliver(now_ns, now_ns)
                observation = inputs.observe(now_ns)
                has_frames |= bool(observation.frames)
                yield observation
            time.sleep(max(tick + _PERIOD - time.monotonic(), 0))
        if now_ns is None and clock.is_simulated:
            raise UserError("use_sim_time is set, and nothing has come on /clock. Play with --clock, or unset it.")
        if not has_frames:
            causes = [item.problem for item in sources.report(only_unheard=True) if item.role in ("image", "info")]
            causes = causes or [f"{name}: {item.health(now_ns or 0).message}" for name, item in inputs.cameras.items()]
            raise UserError(f"No camera gave a frame in {tick - started:.0f} s. {' '.join(causes)}")

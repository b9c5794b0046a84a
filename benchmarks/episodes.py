"""What it costs to write and to read simulated episodes: `python benchmarks/episodes.py [COUNT]`."""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from realissim.learning.pushing import SCENES
from realissim.recording.episodes import find_episodes, open_episode, write_episode
from realissim.scene.batches import States, Targets
from realissim.scene.loader import load_scene

TICKS = 200


def main(count: int) -> None:
    scene, rng = load_scene(SCENES / "pusht.yaml"), np.random.default_rng(0)
    robot, body = scene.robots[0], scene.bodies[0]
    joints, X_WO = rng.normal(size=(TICKS, len(robot.joint_names))), np.tile(np.asarray(body.pose), (TICKS, 1))
    states = States(
        {body.name: X_WO},
        {robot.name: joints},
        twists={body.name: rng.normal(size=(TICKS, 6))},
        joint_velocities={robot.name: joints},
    )
    targets, times_ns = Targets(tools={robot.name: X_WO}), np.arange(TICKS) * 10**8
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        for seed in range(count):
            write_episode(folder, scene, times_ns, states, targets, text="", outcome="success", metadata={"seed": seed})
        written = time.process_time()
        rows = sum(len(open_episode(path).resampled(10).targets) for path in find_episodes(folder))
        read = time.process_time()
        assert rows == count * TICKS
        size = sum(file.stat().st_size for file in Path(folder).glob("*/*") if file.is_file())
    print(f"Each of {count} episodes of {TICKS} ticks, in CPU time:")
    print(f"written in {1000 * (written - started) / count:.1f} ms, {size / count / 1000:.0f} kB")
    print(f"found, read and resampled in {1000 * (read - written) / count:.1f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)

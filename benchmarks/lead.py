"""A client of examples/ drives the twin in mode lead, and the rig's robot follows.

    python benchmarks/lead.py [push pick] [--seeds 0 1 2] [--offline] [-p delay:=0.02 ...]

The rig waits for each of the twin's ticks, and every figure is on its clock, so a loaded machine changes only how long
this takes. Everything stays on this machine, in a ROS domain of its own. It exits with 1 if a run misses a target.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from std_srvs.srv import SetBool

from realissim.cli.isolation import isolate
from realissim.geometry import poses
from realissim.recording.messages import JOINT_STATE, SECOND, stamp_of
from realissim.rig import arm
from realissim.rig.scenarios import draw
from realissim.rig.scene_folder import provide_scene
from realissim.ros.context import RosContext
from realissim.ros.feed import Feed

EXAMPLES = Path(__file__).parents[1] / "examples"
STATUS, POSES = "diagnostic_msgs/msg/DiagnosticStatus", "sensor_msgs/msg/MultiDOFJointState"
TOPICS = {
    "/twin/state": POSES,
    "/twin/robots/arm/joint_states": JOINT_STATE,
    "/twin/armed": STATUS,
    "/rig/truth": POSES,
    "/rig/controller": STATUS,
    "/joint_states": JOINT_STATE,
}
PATIENCE = 300.0  # s on the wall's clock, since a first start compiles kernels
MOST_APART_MM = 5.0


class Run(ExitStack):
    """The processes, and a log of their topics."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._processes = folder, {}
        self._context = self.enter_context(closing(RosContext()))
        self._node = self._context.node("scorer", has_parameters=False)
        self._feeds = {
            topic: Feed(self._node, topic, [type], depth=1000, may_latch=type == STATUS)
            for topic, type in TOPICS.items()
        }
        self.heard: dict[str, list[Any]] = {topic: [] for topic in TOPICS}

    def start(self, name: str, *arguments: object) -> subprocess.Popen:
        self._processes[name] = self.enter_context(_process(self._folder / f"{name}.log", *arguments))
        return self._processes[name]

    def until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            for topic, feed in self._feeds.items():
                feed.follow(in_advance=False)
                self.heard[topic] += [arrival.message for arrival in feed.take()]
            self._context.serve()
            if time.monotonic() > deadline or any(each.poll() for each in self._processes.values()):
                self.fail("A process failed, or nothing happens.")
            if condition():
                return
            time.sleep(0.05)

    def fail(self, why: str) -> None:
        logs = (f"--- {name}\n{(self._folder / f'{name}.log').read_text()[-2000:]}" for name in self._processes)
        raise RuntimeError("\n".join([why, *logs]))

    def wait(self, seconds: float) -> None:
        """On the twin's clock."""
        ticks = self.heard["/twin/state"]
        self.until(lambda: ticks and ticks[-1].joint_names)
        end_ns = stamp_of(ticks[-1]) + seconds * SECOND
        self.until(lambda: stamp_of(ticks[-1]) >= end_ns)

    def arm(self) -> None:
        client = self._node.create_client(SetBool, "/twin/set_armed")
        self.until(client.service_is_ready)
        for _ in range(5):
            self.wait(0.4)
            self.until((answer := client.call_async(SetBool.Request(data=True))).done)
            if answer.result().success:
                return
        self.fail(answer.result().message)


@contextmanager
def _process(log: Path, *arguments: object) -> Iterator[subprocess.Popen]:
    with (
        log.open("w") as file,
        subprocess.Popen([sys.executable, *map(str, arguments)], stdout=file, stderr=file) as child,
    ):
        try:
            yield child
        finally:
            child.terminate()


def measure(
    task: str, seed: int, folder: Path, offline: bool = False, camera_rate: float = 10, parameters: tuple[str, ...] = ()
) -> dict[str, Any]:
    scenario = f"lead-{task}"
    scene = provide_scene(scenario, seed, folder / "rig")
    with Run(folder) as run:
        twin = ("-m", "realissim", "run", scene, "--mode")
        if offline:
            run.start("twin", *twin, "offline")
            run.wait(0.2)
        else:
            options = (
                "--seed",
                seed,
                "--out",
                scene.parent,
                "--camera-rate",
                camera_rate,
                "--lockstep",
                "/twin/status",
            )
            settings = (part for parameter in parameters for part in ("-p", parameter))
            run.start("rig", "-m", "realissim", "rig", scenario, *options, "--ros-args", *settings)
            run.start("twin", *twin, "lead", "--ros-args", "-p", "use_sim_time:=true")
            run.arm()
        start_ns = stamp_of(run.heard["/twin/state"][-1])
        client = run.start("client", EXAMPLES / f"{task}.py")
        run.until(lambda: client.poll() is not None)
        run.wait(0.4)
    heard = {
        topic: [each for each in messages if TOPICS[topic] == STATUS or stamp_of(each) >= start_ns]
        for topic, messages in run.heard.items()
    }
    X_twin = _block(heard["/twin/state"])
    figures = {"seconds": (stamp_of(heard["/twin/state"][-1]) - start_ns) / SECOND, **_travel(X_twin, "twin")}
    if not offline:
        X_rig, points = _block(heard["/rig/truth"]), draw(scenario, seed)[0].props[0].shape.surface_points(48)
        apart = poses.transform_points(X_rig[-1], points) - poses.transform_points(X_twin[-1], points)
        figures |= _travel(X_rig, "rig") | {"apart_mm": 1000 * np.linalg.norm(apart, axis=1).mean()}
        figures |= _following(heard["/twin/robots/arm/joint_states"], heard["/joint_states"])
        touch = np.argmax(np.linalg.norm(X_rig[:, :3] - X_rig[0, :3], axis=1) > 1e-5)
        untouched = [
            each for each in heard["/joint_states"] if stamp_of(each) < stamp_of(heard["/rig/truth"][touch - 3])
        ]
        figures |= _peaks(heard["/joint_states"], "real") | _peaks(untouched, "before_contact")
        counts = {item.key: float(item.value) for item in heard["/rig/controller"][-1].values}
        figures |= {
            f"desired_{key}_pct": 100 * counts[f"peak_{key}"] / most for key, most in arm.COMMAND_LIMITS.items()
        }
        figures |= {key: int(counts[key]) for key in ("accepted", "rejected")}
        figures["stayed_armed"] = heard["/twin/armed"][-1].level == heard["/twin/armed"][-1].OK
    return {key: round(float(value), 2) if isinstance(value, float) else value for key, value in figures.items()}


def _block(messages: list[Any]) -> np.ndarray:
    parts = ((each.transforms[0].translation, each.transforms[0].rotation) for each in messages)
    return np.array([[p.x, p.y, p.z, q.x, q.y, q.z, q.w] for p, q in parts])


def _travel(X_WO: np.ndarray, whose: str) -> dict[str, float]:
    moved = 1000 * (X_WO[:, :3] - X_WO[0, :3])
    return {f"{whose}_moved_mm": np.linalg.norm(moved[-1]), f"{whose}_lifted_mm": moved[:, 2].max()}


def _following(twin: list[Any], rig: list[Any]) -> dict[str, float]:
    """The real joints' errors as they are, and once their lag is taken off."""
    count, start_ns = len(arm.JOINTS), stamp_of(rig[0])
    twin_times, rig_times = (np.array([stamp_of(each) - start_ns for each in log]) / SECOND for log in (twin, rig))
    led, real = (np.array([each.position[:count] for each in log]) for log in (twin, rig))
    lags = np.arange(0, 1, 0.01)
    errors = np.abs([np.array([np.interp(twin_times + lag, rig_times, q) for q in real.T]).T - led for lag in lags])
    best = np.square(errors).mean((1, 2)).argmin()
    worst = 1000 * errors.max((1, 2))
    return {"lag_ms": 1000 * lags[best], "error_mrad": worst[0], "error_after_lag_mrad": worst[best]}


def _peaks(rig: list[Any], label: str) -> dict[str, float]:
    """Of the real joints, from their velocities 10 ms apart, as shares of the limits."""
    figures, steps = {}, np.diff([stamp_of(each) for each in rig]) / SECOND
    rates = np.array([each.velocity[: len(arm.JOINTS)] for each in rig])
    for order, (quantity, limit) in enumerate(arm.COMMAND_LIMITS.items()):
        figures[f"{label}_{quantity}_pct"] = 100 * np.abs(rates).max() / limit
        rates = np.diff(rates, axis=0) / steps[order:, None]
    return figures


def misses(task: str, figures: dict[str, Any]) -> list[str]:
    whose = "rig" if "apart_mm" in figures else "twin"
    targets = {
        "moved 10 cm": abs(figures[f"{whose}_moved_mm"] - 100) < 10,
        "lifted only if picked": (figures[f"{whose}_lifted_mm"] > 60) == (task == "pick"),
    }
    if whose == "rig":
        targets["ends with the twin's"] = figures["apart_mm"] <= MOST_APART_MM
        targets["none rejected"] = figures["rejected"] == 0
        targets["within the limits"] = all(figures[f"desired_{key}_pct"] <= 100 for key in arm.COMMAND_LIMITS)
        targets["stayed armed"] = figures["stayed_armed"]
    return [name for name, is_met in targets.items() if not is_met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=["push", "pick"], help="push or pick")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--offline", action="store_true", help="The same clients without the rig.")
    parser.add_argument("--camera-rate", type=float, default=10.0, metavar="HZ")
    parser.add_argument("-p", dest="parameters", action="append", default=[], help="A parameter of the rig.")
    given = parser.parse_args()
    isolate()
    has_missed = False
    for task in given.tasks:
        for seed in given.seeds:
            with TemporaryDirectory() as folder:
                figures = measure(task, seed, Path(folder), given.offline, given.camera_rate, tuple(given.parameters))
            missed = misses(task, figures)
            has_missed |= bool(missed)
            print(json.dumps({"task": task, "seed": seed, **figures, "missed": missed}), flush=True)
    sys.exit(has_missed)


if __name__ == "__main__":
    main()

"""Policies push the T-block on the stand-in rig, in mode lead and through its cameras.

    python benchmarks/trials.py POLICY... --out DIR [--starts 20] [--seed 0] [other flags of `realissim trials`]

The rig's clock waits for the twin and the policy, so a loaded machine changes only how long this takes. Everything
stays on this machine, in a ROS domain of its own. Run it again to go on where it stopped. Logs are in DIR/logs.
"""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from realissim.cli.isolation import isolate
from realissim.learning.trial_results import TRIALS, read_trials
from realissim.recording.messages import SECOND, stamp_of
from realissim.rig.scene_folder import provide_scene
from realissim.ros.context import RosContext
from realissim.ros.feed import Feed

SCENARIO, STATUS = "lead-pusht", "/twin/policy/status"
SIM_TIME = ("--ros-args", "-p", "use_sim_time:=true")
PATIENCE = 600.0  # s on the wall's clock without a tick, since a first start compiles kernels
SPEED = 0.3  # m/s on the way to a start


def cpu_seconds(process: subprocess.Popen) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def end(process: subprocess.Popen) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(20)
    process.kill()
    process.wait()


def launch(scene: Path, out: Path, rig_options: Sequence[object], trial_options: Sequence[object]) -> bool:
    """Rig, twin and runner, until the runner ends or one of them fails. Returns whether all trials are done."""
    with ExitStack() as cleanup:
        node = cleanup.enter_context(closing(RosContext())).node("benchmark", has_parameters=False)
        statuses, processes = Feed(node, STATUS, ["diagnostic_msgs/msg/DiagnosticArray"], depth=1), {}
        statuses.listen()

        def start(name: str, *arguments: object) -> None:
            log = None if name == "trials" else cleanup.enter_context((out / "logs" / f"{name}.log").open("a"))
            command = [sys.executable, "-m", "realissim", name, *map(str, arguments)]
            processes[name] = subprocess.Popen(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL)

        cleanup.callback(lambda: [end(each) for each in processes.values()])
        start("trials", scene, *trial_options, "--out", out, "--unattended", *SIM_TIME)
        start("run", scene, "--mode", "lead", *SIM_TIME)
        samples, moved = [], time.monotonic()  # the rig's time, and each process's CPU time
        while all(each.poll() is None for each in processes.values()) and time.monotonic() - moved < PATIENCE:
            for arrival in statuses.take():
                if "rig" not in processes:  # only now that the policies are loaded, since its time is not free
                    lockstep = ("--lockstep", "/twin/status", "--lockstep", STATUS)
                    start("rig", SCENARIO, "--out", scene.parent, "--speed", 2, *lockstep, *rig_options)
                elif (seconds := stamp_of(arrival.message) / SECOND) > (samples[-1][0] if samples else 0):
                    samples.append((seconds, {name: cpu_seconds(each) for name, each in processes.items()}))
                    moved = time.monotonic()
            time.sleep(0.5)
        if len(samples) > 1:
            (first, before), (last, after) = samples[0], samples[-1]
            costs = {name: (after[name] - before[name]) / (last - first) for name in after}
            parts = f"rig {costs['rig']:.2f}, twin {costs['run']:.2f}, policy {costs['trials']:.2f}"
            print(
                f"{last - first:.0f} simulated seconds took {sum(costs.values()):.2f} CPU seconds each ({parts}), "
                f"after {sum(before.values()):.0f} to start."
            )
        return processes["trials"].poll() == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policies", nargs="+", metavar="POLICY")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--rig-seed", type=int, default=0, help="Picks the cameras, light, table and true physics.")
    parser.add_argument("--camera-rate", type=float, default=10.0, metavar="HZ")
    given, others = parser.parse_known_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    (given.out / "logs").mkdir(parents=True, exist_ok=True)
    rig_options = ("--seed", given.rig_seed, "--camera-rate", given.camera_rate)

    def done() -> int:
        return sum(len(read_trials(path).trials) for path in given.out.glob(f"*/{TRIALS}"))

    scene = provide_scene(SCENARIO, given.rig_seed, given.out / "rig")  # it refuses to go on with another rig
    while True:
        before = done()
        isolate()
        if launch(scene, given.out, rig_options, (*given.policies, "--speed", SPEED, *others)):
            return
        if done() == before:
            sys.exit(f"The trials do not go on. See above, and {given.out / 'logs'}.")
        print("Starting rig, twin and runner again.", flush=True)


if __name__ == "__main__":
    main()

"""`realissim run`, fed a bag by a separate plain rclpy process, and measured from its topics alone.

    python benchmarks/live.py SCENE BAG --out DIR

Prints the rate, the share of ticks missed and the delays. Writes DIR/poses.csv at the published stamps, moved back to
the bag's clock, for scoring against ground truth. Everything stays on this machine, in a ROS domain of its own.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rosbags.rosbag2 import Reader
from sensor_msgs.msg import MultiDOFJointState

LEAD_NS = 2 * 10**9  # from a driver being ready until the bag starts: time for discovery


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", type=Path)
    parser.add_argument("bag", type=Path, help="a rosbag2 folder")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the results")
    parser.add_argument("--rate", type=float, default=30.0, help="of the twin, in Hz")
    parser.add_argument("--domain", type=int, default=87, help="the ROS_DOMAIN_ID to use")
    return parser


@contextmanager
def process(*arguments: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    child = subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **options)
    try:
        yield child
    finally:
        child.terminate()
        try:
            child.wait(10)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def driver(bag: Path, *options: str) -> Any:
    script = Path(__file__).with_name("drivers.py")
    return process(script, bag, *options, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def set_epoch(child: subprocess.Popen[str], epoch_ns: int) -> None:
    print(epoch_ns, file=child.stdin, flush=True)


def stamp_ns(message: Any) -> int:
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


class Observer:
    """Starts the twin, and subscribes as its consumer would."""

    def __init__(self, args: argparse.Namespace, cleanup: ExitStack) -> None:
        os.environ.update(ROS_DOMAIN_ID=str(args.domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
        args.out.mkdir(parents=True, exist_ok=True)
        command = ["-m", "realissim", "run", args.scene, "--ros-args", "-p", f"rate:={args.rate}"]
        log = cleanup.enter_context((args.out / "twin.log").open("w"))
        self.twin = cleanup.enter_context(process(*command, stdout=log, stderr=log))
        self._log = log.name
        self.ticks: list[tuple[int, int, dict[str, str]]] = []  # stamp, arrival, and each object's status
        self.sources_ok = 0  # cameras and robots, in the last tick
        self.loop_reports: list[dict[str, str]] = []
        rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
        cleanup.callback(rclpy.shutdown)
        self.node = rclpy.create_node("observer", start_parameter_services=False)
        self.node.create_subscription(DiagnosticArray, "/twin/status", self._on_status, 100)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self.spin_until(lambda: bool(self.ticks))

    def spin_until(self, is_done: Callable[[], bool]) -> None:
        executor = rclpy.get_global_executor()
        executor.add_node(self.node)
        while not is_done():
            if self.twin.poll() is not None:
                sys.exit(f"The twin ended with status {self.twin.returncode}. See {self._log}.")
            executor.spin_once(0.05)

    def figures(self, start_ns: int, end_ns: int, rate: float) -> dict[str, float]:
        """Of the ticks stamped in that span, and of the twin's own reports since the last call."""
        ticks = [tick for tick in self.ticks if start_ns <= tick[0] < end_ns]
        period_ns = round(1e9 / rate)
        due = (end_ns - 1) // period_ns - (start_ns - 1) // period_ns
        delays_ms = [(arrival - stamp) / 1e6 for stamp, arrival, _ in ticks] or [np.nan]
        statuses = [status for tick in ticks for status in tick[2].values()]
        reports, self.loop_reports = [r for r in self.loop_reports if "tick_mean_ms" in r], []
        figures = {
            "rate_hz": len(ticks) * 1e9 / (end_ns - start_ns),
            "missed_pct": 100 * (1 - len(ticks) / due),
            "tracked_pct": 100 * statuses.count("tracked") / max(len(statuses), 1),
            "delay_median_ms": np.median(delays_ms),  # from a tick's stamp until this process has its status
            "delay_p99_ms": np.percentile(delays_ms, 99),
            "tick_mean_ms": np.mean([float(r["tick_mean_ms"]) for r in reports] or [np.nan]),
            "tick_max_ms": max([float(r["tick_max_ms"]) for r in reports] or [np.nan]),
            "rss_mb": self._memory_mb("VmRSS"),
            "heap_mb": self._memory_mb("RssAnon"),  # without libraries, and the drivers' shared memory
        }
        return {key: round(float(value), 2) for key, value in figures.items()}

    def _memory_mb(self, key: str) -> float:
        lines = Path(f"/proc/{self.twin.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6

    def _on_status(self, message: DiagnosticArray) -> None:
        statuses = {entry.name: entry.message for entry in message.status if entry.hardware_id == "object"}
        self.sources_ok = sum(entry.message == "ok" for entry in message.status)
        self.ticks.append((stamp_ns(message), time.time_ns(), statuses))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.loop_reports += [{v.key: v.value for v in e.values} for e in message.status if e.hardware_id == "loop"]


def write_poses(path: Path, ticks: list[tuple[int, int, dict[str, str]]], states: list[Any], shift_ns: int) -> None:
    """No pose is published while `locating`, so those rows hold the origin."""
    poses = {(stamp_ns(s), name): pose for s in states for name, pose in zip(s.joint_names, s.transforms, strict=True)}
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "object", "x", "y", "z", "qx", "qy", "qz", "qw", "status"])
        for stamp, _, statuses in ticks:
            for name, status in statuses.items():
                if (pose := poses.get((stamp, name))) is not None:
                    p, q = pose.translation, pose.rotation
                    numbers = [p.x, p.y, p.z, q.x, q.y, q.z, q.w]
                elif status == "locating":
                    numbers = [0, 0, 0, 0, 0, 0, 1]
                else:
                    continue
                writer.writerow([f"{(stamp - shift_ns) / 1e9:.6f}", name, *numbers, status])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--best-effort", action="store_true", help="the driver's QoS; reliable otherwise")
    args = parser.parse_args()
    with Reader(args.bag) as bag:
        bag_start_ns, length_ns = bag.start_time, bag.duration
    with ExitStack() as cleanup:
        observer, states = Observer(args, cleanup), []
        observer.node.create_subscription(MultiDOFJointState, "/twin/state", states.append, 100)
        feeder = cleanup.enter_context(driver(args.bag, *["--best-effort"] * args.best_effort))
        if not feeder.stdout.readline():
            sys.exit("The driver did not start.")
        start_ns = time.time_ns() + LEAD_NS
        end_ns = start_ns + length_ns
        set_epoch(feeder, start_ns)
        observer.spin_until(lambda: time.time_ns() > start_ns)
        observer.loop_reports.clear()
        observer.spin_until(lambda: time.time_ns() > end_ns + 3 * 10**8)
        figures = observer.figures(start_ns, end_ns, args.rate)
    ticks = [tick for tick in observer.ticks if start_ns <= tick[0] < end_ns]
    write_poses(args.out / "poses.csv", ticks, states, start_ns - bag_start_ns)
    (args.out / "live.json").write_text(json.dumps(figures, indent=1) + "\n")
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()

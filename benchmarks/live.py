"""`realissim run`, fed a bag by a separate plain rclpy process, and measured from its topics alone.

    python benchmarks/live.py SCENE BAG --out DIR [--gripper-camera LINK]

Subscribes to the poses and to all that each virtual camera gives. Prints the rates, the share of ticks missed, the
delays and what a tick costs. A frame's delay runs from when its driver is due to send it until this process has the
first tick that used it or a newer one. It is given for all frames, and for those after the first second, in which the
twin sets itself up for the cameras and moves its ticks to their frames.

Writes DIR/poses.csv at the published stamps, moved back to the bag's clock, for scoring against ground truth.
Everything stays on this machine, in a ROS domain of its own.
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
from typing import Any, NamedTuple

import numpy as np
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rosbags.rosbag2 import Reader
from sensor_msgs.msg import CameraInfo, Image, MultiDOFJointState

from realissim.ros.context import large_shared_memory
from realissim.scene.names import topic_token
from realissim.scene.schema import read_scene_file

LEAD_NS = 2 * 10**9  # from a driver being ready until the bag starts: time for discovery
GRIPPER_CAMERA = {"pose": {"position": [0.06, 0, 0.03]}, "size": [128, 128], "fov": 1.6, "rate": 30}


class Tick(NamedTuple):
    stamp_ns: int
    arrival_ns: int
    statuses: dict[str, str]  # of the objects
    cameras: list[dict[str, str]]  # the values of each one's entry


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", type=Path)
    parser.add_argument("bag", type=Path, help="a rosbag2 folder")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the results")
    parser.add_argument("--rate", type=float, default=30.0, help="of the twin, in Hz")
    parser.add_argument("-p", "--parameter", action="append", default=[], help="of the twin, as NAME:=VALUE")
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
        command += [word for parameter in args.parameter for word in ("-p", parameter)]
        log = cleanup.enter_context((args.out / "twin.log").open("w"))
        self.twin = cleanup.enter_context(process(*command, stdout=log, stderr=log))
        self._log = log.name
        self.ticks: list[Tick] = []
        self.sources_ok = 0  # cameras and robots, in the last tick
        self.loop_reports: list[dict[str, str]] = []
        rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
        cleanup.callback(rclpy.shutdown)
        with large_shared_memory():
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
        ticks = [tick for tick in self.ticks if start_ns <= tick.stamp_ns < end_ns]
        period_ns = round(1e9 / rate)
        steps = np.diff([start_ns - period_ns // 2, *(tick.stamp_ns for tick in ticks), end_ns + period_ns // 2])
        missed = (np.round(steps / period_ns) - 1).clip(0).sum()
        delays_ms = [(tick.arrival_ns - tick.stamp_ns) / 1e6 for tick in ticks] or [np.nan]
        statuses = [status for tick in ticks for status in tick.statuses.values()]
        reports, self.loop_reports = [r for r in self.loop_reports if "tick_mean_ms" in r], []
        figures = {
            "rate_hz": len(ticks) * 1e9 / (end_ns - start_ns),
            "missed_pct": 100 * missed / (missed + len(ticks)),
            "tracked_pct": 100 * statuses.count("tracked") / max(len(statuses), 1),
            "delay_median_ms": np.median(delays_ms),  # from a tick's stamp until this process has its status
            "delay_p99_ms": np.percentile(delays_ms, 99),
            "tick_mean_ms": np.mean([float(r["tick_mean_ms"]) for r in reports] or [np.nan]),
            "tick_max_ms": max([float(r["tick_max_ms"]) for r in reports] or [np.nan]),
            "rss_mb": self._memory_mb("VmRSS"),
            "heap_mb": self._memory_mb("RssAnon"),  # without libraries, and the drivers' shared memory
        }
        return {key: round(float(value), 2) for key, value in figures.items()}

    def cpu_ms(self) -> tuple[float, float]:
        """So far: of the twin's loop, and of all its threads."""
        pid = self.twin.pid
        fields = [
            Path(f"/proc/{pid}{part}/stat").read_text().rpartition(")")[2].split() for part in (f"/task/{pid}", "")
        ]
        loop, total = ((int(row[11]) + int(row[12])) * 1000 / os.sysconf("SC_CLK_TCK") for row in fields)
        return loop, total

    def _memory_mb(self, key: str) -> float:
        lines = Path(f"/proc/{self.twin.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6

    def _on_status(self, message: DiagnosticArray) -> None:
        statuses = {entry.name: entry.message for entry in message.status if entry.hardware_id == "object"}
        self.sources_ok = sum(entry.message == "ok" for entry in message.status)
        cameras = [{v.key: v.value for v in entry.values} for entry in message.status if entry.hardware_id == "camera"]
        self.ticks.append(Tick(stamp_ns(message), time.time_ns(), statuses, cameras))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.loop_reports += [{v.key: v.value for v in e.values} for e in message.status if e.hardware_id == "loop"]


def write_poses(path: Path, ticks: list[Tick], states: list[Any], shift_ns: int) -> None:
    """No pose is published while `locating`, so those rows hold the origin."""
    poses = {(stamp_ns(s), name): pose for s in states for name, pose in zip(s.joint_names, s.transforms, strict=True)}
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "object", "x", "y", "z", "qx", "qy", "qz", "qw", "status"])
        for stamp, _, statuses, _ in ticks:
            for name, status in statuses.items():
                if (pose := poses.get((stamp, name))) is not None:
                    p, q = pose.translation, pose.rotation
                    numbers = [p.x, p.y, p.z, q.x, q.y, q.z, q.w]
                elif status == "locating":
                    numbers = [0, 0, 0, 0, 0, 0, 1]
                else:
                    continue
                writer.writerow([f"{(stamp - shift_ns) / 1e9:.6f}", name, *numbers, status])


def with_gripper_camera(scene: Path, link: str, out: Path) -> Path:
    """A copy of the scene in `out`."""

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(item) for key, item in value.items()}
        is_file = isinstance(value, str) and (scene.parent / value).is_file()
        return str((scene.parent / value).resolve()) if is_file else value

    content = moved(yaml.safe_load(scene.read_text()))
    content.setdefault("virtual_cameras", {})["gripper"] = {"parent_link": link, **GRIPPER_CAMERA}
    out.mkdir(parents=True, exist_ok=True)
    (out / "with_gripper_camera.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return out / "with_gripper_camera.yaml"


def watch_camera(node: Any, name: str) -> list[tuple[int, int]]:
    """Fills with the stamp and the arrival of each colour picture."""
    base, pictures = f"/twin/cameras/{topic_token(name)}", []
    node.create_subscription(Image, f"{base}/image_raw", lambda m: pictures.append((stamp_ns(m), time.time_ns())), 10)
    for type, leaf in ((Image, "depth"), (Image, "labels"), (CameraInfo, "camera_info")):
        node.create_subscription(type, f"{base}/{leaf}", lambda _: None, 10, raw=True)
    return pictures


def frame_delays_ms(ticks: list[Tick], sent_ns: dict[str, np.ndarray], since_ns: int) -> np.ndarray:
    """From the cameras' counts in `status`. Frames that never came are taken to be the first, before discovery."""
    arrivals_ns, delays = np.array([tick.arrival_ns for tick in ticks]), []
    for history in zip(*(tick.cameras for tick in ticks), strict=True):
        sent = sent_ns[history[-1]["topic"]]
        sent = sent[len(sent) - int(history[-1]["received"]) :]
        done = np.maximum.accumulate([sum(int(row[key]) for key in ("used", "dropped", "corrupt")) for row in history])
        first = np.searchsorted(done, np.arange(len(sent)), "right")
        counted = (first < len(ticks)) & (sent >= since_ns)
        delays += list((arrivals_ns[first[counted]] - sent[counted]) / 1e6)
    return np.array(delays or [np.nan])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--best-effort", action="store_true", help="the driver's QoS; reliable otherwise")
    parser.add_argument("--gripper-camera", metavar="LINK", help="adds a 128x128 virtual camera at 30 Hz on this link")
    args = parser.parse_args()
    if args.gripper_camera:
        args.scene = with_gripper_camera(args.scene, args.gripper_camera, args.out)
    with Reader(args.bag) as bag:
        bag_start_ns, length_ns, offsets_ns = bag.start_time, bag.duration, {}
        for connection, at_ns, _ in bag.messages([c for c in bag.connections if "Image" in c.msgtype]):
            offsets_ns.setdefault(connection.topic, []).append(at_ns - bag_start_ns)
    with ExitStack() as cleanup:
        observer, states = Observer(args, cleanup), []
        observer.node.create_subscription(MultiDOFJointState, "/twin/state", states.append, 100)
        cameras = {name: watch_camera(observer.node, name) for name in read_scene_file(args.scene).virtual_cameras}
        feeder = cleanup.enter_context(driver(args.bag, *["--best-effort"] * args.best_effort))
        if not feeder.stdout.readline():
            sys.exit("The driver did not start.")
        start_ns = time.time_ns() + LEAD_NS
        end_ns = start_ns + length_ns
        set_epoch(feeder, start_ns)
        observer.spin_until(lambda: time.time_ns() > start_ns)
        observer.loop_reports.clear()
        cpu_before = observer.cpu_ms()
        observer.spin_until(lambda: time.time_ns() > end_ns)
        cpu_ms = np.subtract(observer.cpu_ms(), cpu_before)
        observer.spin_until(lambda: time.time_ns() > end_ns + 3 * 10**8)
        figures = observer.figures(start_ns, end_ns, args.rate)
    ticks = [tick for tick in observer.ticks if start_ns <= tick.stamp_ns < end_ns]
    sent_ns = {topic: start_ns + np.array(at) for topic, at in offsets_ns.items()}
    more = dict(zip(("loop_cpu_ms_per_tick", "process_cpu_ms_per_tick"), cpu_ms / max(len(ticks), 1), strict=True))
    for prefix, since_ns in (("", start_ns), ("settled_", start_ns + 10**9)):
        delays = frame_delays_ms(observer.ticks, sent_ns, since_ns)
        more[f"{prefix}frames"] = len(delays)
        for name, percent in (("median", 50), ("p99", 99), ("max", 100)):
            more[f"{prefix}frame_to_pose_{name}_ms"] = np.percentile(delays, percent)
    for name, pictures in cameras.items():
        ages = [(arrival - stamp) / 1e6 for stamp, arrival in pictures if start_ns <= stamp < end_ns]
        more[f"{name}_rate_hz"] = len(ages) * 1e9 / length_ns
        more[f"{name}_delay_p99_ms"] = np.percentile(ages or [np.nan], 99)
    figures |= {key: round(float(value), 2) for key, value in more.items()}
    write_poses(args.out / "poses.csv", ticks, states, start_ns - bag_start_ns)
    (args.out / "live.json").write_text(json.dumps(figures, indent=1) + "\n")
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()

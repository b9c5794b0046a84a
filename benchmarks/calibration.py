"""Runs `realissim calibrate` on recordings with known faults, and prints what is left of them.

    python benchmarks/calibration.py --out DIR [--cases FOLDER] [--seeds N ...] [PATTERN ...]

Rig recordings are made as needed. FOLDER holds the acceptance cases and their `cases.py`; without it only the rig
runs. PATTERN picks runs by name, with wildcards. A step whose result is in DIR is not repeated.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
from calibration_block import disagreements

from realissim.geometry import poses
from realissim.identification.calibration_file import read_calibration
from realissim.identification.prediction import open_loop
from realissim.identification.trace import trace
from realissim.recording.bag_writer import BagWriter
from realissim.recording.replay import replay
from realissim.recording.source import open_recording
from realissim.rig.record import record
from realissim.rig.scoring import load_truth, score_run
from realissim.scene.loader import load_scene
from realissim.scene.observation import Observation

MOVED = 0.005  # m in a second, for a prediction to count as one of motion
TURNS = 2.0  # s of `real-pusht` that are fitted to and left out, in turn


def realissim(log: Path, *arguments: object) -> dict:
    started = time.perf_counter()
    with log.open("w") as file:
        command = [sys.executable, "-m", "realissim", *map(str, arguments), "--overwrite"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=file, stderr=file).pid, 0)
    if status:
        sys.exit(f"`{arguments[0]}` failed; see {log}")
    return {"seconds": time.perf_counter() - started, "cpu_seconds": usage.ru_utime + usage.ru_stime}


def stored(path: Path, make: Callable[[], dict]) -> dict:
    if not path.exists():
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def calibrate(case: Path, recording: Path, out: Path) -> None:
    run = partial(realissim, out / "calibrate.log", "calibrate", case / "scene.yaml", recording, "--out", out / "fit")
    print("  calibrate: {seconds:.0f} s, {cpu_seconds:.0f} s of CPU".format(**stored(out / "calibrate.json", run)))


def compare_with_truth(case: Path, out: Path) -> None:
    truth, calibration = json.loads((case / "truth.json").read_text()), read_calibration(out / "fit")
    gains = np.array([camera["gain"] for camera in truth["cameras"].values()])
    gains, covered = gains / np.exp(np.log(gains).mean(0)), []
    old, new = (load_scene(folder / "scene.yaml").cameras for folder in (case, out / "fit"))
    for given, fitted, gain in zip(old, new, gains, strict=True):
        own, true = calibration.cameras[given.name], truth["cameras"][given.name]
        X_WC, latency = poses.make(**true["pose"]), true.get("latency_s", truth["latency_s"])
        errors = []
        for camera in (given, fitted):
            shift, turn = np.linalg.norm(poses.displacement(camera.pose, X_WC).reshape(2, 3), axis=1)
            errors.append(
                f"{1e3 * shift:.1f} mm, {np.degrees(turn):.2f} deg, {1e3 * abs(camera.latency - latency):.1f} ms"
            )
        gain_error = np.abs([each.value for each in own.color_gain] / gain - 1).max()
        print(f"  {given.name}: {errors[0]} -> {errors[1]}; gain {gain_error:.1%} off")
        values = (*X_WC[:3], *poses.displacement(given.pose, X_WC)[3:], latency, *gain)
        for estimate, value in zip((*own.position, *own.rotation, own.latency, *own.color_gain), values, strict=True):
            covered += [estimate.interval[0] <= value <= estimate.interval[1]] if estimate.interval else []
    print(f"  {sum(covered)} of the cameras' {len(covered)} intervals hold the truth")
    for name, true in truth["objects"].items():
        friction = calibration.objects[name]["friction"]
        error, interval = friction.value / true["friction"] - 1, friction.interval and np.round(friction.interval, 3)
        print(f"  {name}: friction {friction.before} -> {friction.value:.3f} {interval}, {error:+.0%} off")


def tracking_error(case: Path, recording: Path, out: Path) -> dict:
    realissim(out / "track.log", "track", out / "fit" / "scene.yaml", recording, "--out", out / "track")
    return {name: score.mean_mm for name, score in score_run(case, out / "track").items()}


def prediction_errors(case: Path, recording: Path, out: Path) -> dict:
    """Both predictions start from, and are held against, what the calibrated cameras track."""
    scenes = [load_scene(folder / "scene.yaml") for folder in (case, out / "fit")]
    tracked, result = trace(scenes[1], recording), {}
    for label, scene in zip(("before", "after"), scenes, strict=True):
        runs = open_loop(scene, tracked, (1.0,)).values()
        result[label] = 1e3 * float(np.concatenate([run.errors[run.moved > MOVED] for run in runs]).mean())
    return result


def simulated(case: Path, recording: Path, again: Path | None, out: Path) -> None:
    calibrate(case, recording, out)
    compare_with_truth(case, out)
    for name, error in stored(out / "track.json", partial(tracking_error, case, recording, out)).items():
        print(f"  {name} is tracked to {error:.2f} mm")
    if again is not None:
        errors = stored(out / "prediction.json", partial(prediction_errors, case, again, out))
        print("  1 s ahead on another recording: {before:.1f} -> {after:.1f} mm".format(**errors))


def on_rig(seed: int, data: Path, out: Path) -> None:
    folders = [data / f"{scenario}-{seed}" for scenario in ("faults", "faults-again")]
    for folder in folders:
        if not (folder / "truth.json").exists():
            record(folder.name.rpartition("-")[0], folder, seed)
    simulated(folders[0], folders[0] / "recording", folders[1] / "recording", out)


def miscalibrated(cases: Path, data: Path, out: Path) -> None:
    if not (bag := data / "miscalibrated.bag").exists():
        subprocess.run([sys.executable, cases / "cases.py", "bag", "miscalibrated", bag], check=True)
    simulated(cases / "miscalibrated", bag, None, out)


def real_pusht(cases: Path, data: Path, out: Path) -> None:
    """`calibrate` gets every other stretch of the footage, and the block is fitted in the rest."""
    case, bag, left_out = cases / "real-pusht", data / "real-pusht-half.bag", []
    scene = load_scene(case / "scene.yaml")

    def ticks(rate: float, fitted: bool) -> Iterator[Observation]:
        with open_recording(case / "recording", scene) as source, replay(source, scene, rate) as observations:
            for tick in observations:
                if all((frame.time_ns / 1e9 // TURNS % 2 == 0) == fitted for frame in tick.frames):
                    yield tick

    if not bag.exists():
        cameras = {camera.name: camera for camera in scene.cameras}
        with BagWriter(draft := bag.with_suffix(f".{os.getpid()}")) as writer:
            for tick in ticks(30, fitted=True):
                for frame in tick.frames:
                    camera, stamp_ns = cameras[frame.camera], frame.time_ns + 10**9  # a stamp of zero means none
                    writer.camera_info(camera.info_topic, stamp_ns, frame.intrinsics, received_ns=tick.time_ns + 10**9)
                    writer.image(camera.image_topic, stamp_ns, frame.rgb, received_ns=tick.time_ns + 10**9)
        draft.rename(bag)
    calibrate(case, bag, out)

    def distances(folder: Path) -> dict:
        left_out[:] = left_out or [tick.frames for tick in ticks(5, fitted=False) if len(tick.frames) == 3]
        truth = load_truth(case)
        rows = np.searchsorted(truth.times, [frames[0].time_ns / 1e9 for frames in left_out]).clip(
            max=len(truth.times) - 1
        )
        near = np.load(case / "truth.npz")["tblock"][rows, :, :2].mean(1)
        found = 1e3 * disagreements(load_scene(folder / "scene.yaml"), left_out, near)
        return {"count": len(found), "mean": found.mean(), "most": found.max()}

    for label, folder in (("before", case), ("after", out / "fit")):
        figures = stored(out / f"block-{label}.json", partial(distances, folder))
        print(
            f"  {label}: each camera from their mean {{mean:.1f}} mm, at most {{most:.1f}} ({{count}} instants)".format(
                **figures
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 5], help="of the rig's recordings")
    args = parser.parse_args()
    data = args.out / "data"
    data.mkdir(parents=True, exist_ok=True)
    runs = {f"faults-{seed}": partial(on_rig, seed) for seed in args.seeds}
    if args.cases:
        runs = {
            "miscalibrated": partial(miscalibrated, args.cases),
            "real-pusht": partial(real_pusht, args.cases),
            **runs,
        }
    for name, run in runs.items():
        if any(fnmatch(name, pattern) for pattern in args.patterns):
            print(name, flush=True)
            (args.out / name).mkdir(exist_ok=True)
            run(data, args.out / name)


if __name__ == "__main__":
    main()

"""Runs `realissim track` on cases with ground truth, and prints error, time and memory for each run.

    python benchmarks/accuracy.py --out DIR [--cases FOLDER] [--seed N] [PATTERN ...]

Rig recordings are made as needed. FOLDER holds the acceptance cases and their `cases.py`; without it only the rig
runs. PATTERN picks runs by name, with wildcards. A run whose result is in DIR is not repeated.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
from variations import write_scene, write_variation

from realissim.rig.record import SCENARIOS, record
from realissim.rig.scoring import Score, load_truth, score, score_run


@dataclass(frozen=True)
class Run:
    truth: Path
    scene: Path
    recording: Path
    prepare: Callable[[], object] = lambda: None
    flags: tuple[str, ...] = ()


def unless_there(path: Path, make: Callable[[], object]) -> Callable[[], object]:
    return lambda: path.exists() or make()


def made_in(folder: Path, make: Callable[[], object]) -> Run:
    return Run(folder, folder / "scene.yaml", folder / "recording", unless_there(folder / "truth.json", make))


def case_runs(cases: Path, data: Path) -> dict[str, Run]:
    real, runs = cases / "real-pusht", {}
    for name in ("real-pusht", "push", "disturbed", "miscalibrated"):
        case = cases / name
        recording = case / "recording" if case == real else data / f"{name}.bag"
        pack = partial(subprocess.run, [sys.executable, cases / "cases.py", "bag", name, recording], check=True)
        run = partial(Run, case, case / "scene.yaml", recording, unless_there(recording, pack))
        runs[name] = run()
        if name in ("real-pusht", "push"):
            runs |= {f"{name} {flags}": run(tuple(flags.split())) for flags in ("--no-visual-forces", "--no-physics")}
            runs[f"{name} --rate 60"] = run(("--rate", "60"))
    for cameras in ((0, 1), (0, 2), (1, 2), (0,), (1,), (2,)):
        folder = data / ("cameras-" + "".join(map(str, cameras)))
        prepare = partial(write_scene, real, folder, cameras)
        runs[f"real-pusht {folder.name}"] = Run(real, folder / "scene.yaml", real / "recording", prepare)
    variations: dict[str, dict] = {
        "as-a-bag": {},
        "ten-times-as-long": {"seconds": 147.0},
        "back-and-forth": {"seconds": 90.0},
        **{f"reversed-{speed}x": {"speed": -speed} for speed in (1, 2, 4)},
        "fading": {"light": lambda share: 1 - share / 2},
    }
    for name, options in variations.items():
        runs[f"real-pusht {name}"] = made_in(data / name, partial(write_variation, real, data / name, **options))
    return runs


def trend(run: Run, out: Path) -> float:
    """The mean error of the last third less that of the first, in mm, for a run with one object."""
    truth = load_truth(run.truth)
    table = np.loadtxt(out / "poses.csv", delimiter=",", skiprows=1, usecols=(0, 2, 3, 4, 5, 6, 7, 8))[15:]
    name = next(iter(truth.poses))
    if truth.offset_free:  # one shift for the whole run, or drift would be taken out with it
        table[:, 1:4] -= np.median(table[:, 1:4] - truth.poses_at(name, table[:, 0])[:, :3], axis=0)
    fixed = type(truth)(truth.times, truth.poses, truth.points)
    first, _, last = (score(fixed, part[:, 0], {name: part[:, 1:]})[name] for part in np.array_split(table, 3))
    return last.mean_mm - first.mean_mm


def measure(run: Run, out: Path) -> dict:
    run.prepare()
    command = [sys.executable, "-m", "realissim", "track", run.scene, run.recording, "--out", out, "--overwrite"]
    started = time.perf_counter()
    with (out.parent / f"{out.name}.log").open("w") as log:
        process = subprocess.Popen([*command, *run.flags], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`track` failed; see {log.name}")
    result = {"seconds": time.perf_counter() - started, "megabytes": usage.ru_maxrss / 1024}
    scores = score_run(run.truth, out)
    if np.ptp(load_truth(run.truth).times) > 60:
        result["trend_mm"] = trend(run, out)
    return result | {"objects": {name: asdict(figures) for name, figures in scores.items()}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--seed", type=int, default=11, help="of the rig's recordings")
    parser.add_argument("--prepare-only", action="store_true", help="make the recordings and stop")
    args = parser.parse_args()
    data, results = args.out / "data", args.out / "runs"
    for folder in (data, results):
        folder.mkdir(parents=True, exist_ok=True)
    runs = case_runs(args.cases, data) if args.cases else {}
    for scenario in sorted(
        name
        for name, item in SCENARIOS.items()
        if name not in ("sample", "faults", "faults-again") and item.known.shapes and item.known.camera_poses
    ):
        folder = data / f"{scenario}-{args.seed}"
        runs[f"rig {folder.name}"] = made_in(folder, partial(record, scenario, folder, args.seed))
    for name, run in runs.items():
        if not any(fnmatch(name, pattern) for pattern in args.patterns):
            continue
        if args.prepare_only:
            # Then the measuring process stays small: a child's peak memory counts that of its parent at the fork.
            run.prepare()
            continue
        stored = results / f"{name.replace(' ', '_')}.json"
        if not stored.exists():
            stored.write_text(json.dumps(measure(run, stored.with_suffix(""))))
        result = json.loads(stored.read_text())
        drift = f", trend {result['trend_mm']:+.2f} mm" if "trend_mm" in result else ""
        print(f"{name}: {result['seconds']:.1f} s, {result['megabytes']:.0f} MB{drift}")
        for body, figures in result["objects"].items():
            print(f"  {body}: {Score(**figures)}", flush=True)


if __name__ == "__main__":
    main()

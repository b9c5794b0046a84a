"""Scans and then tracks rig recordings and the `clutter` case. Finished runs are kept, so it can be resumed.

python benchmarks/scanning.py --out out/scanning [--cases CASES] [scan-18 scan-hard-12 ...]
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy.spatial import cKDTree

import realissim
from realissim.geometry import poses
from realissim.rig.scoring import score_run
from realissim.scene.description import Scene, VirtualCamera
from realissim.twin.virtual import VirtualCameras, label_names

RUNS = (*(f"scan-{seed}" for seed in range(18, 24)), "scan-hard-12", "scan-wrist-12")
WORKSPACE = 0.35  # m around the objects' middle, on and above the table


def command(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def held_out(scene: Scene, folder: Path, picture: Path) -> dict[str, float]:
    """Against a view that the scan did not have, drawn as a virtual camera at the first tick with joints."""
    view = np.load(folder / "heldout.npz")
    k, X_WC = realissim.Intrinsics.from_matrix(view["K"], *view["depth"].shape[::-1]), view["X_WC"]
    with (
        realissim.open_recording(folder / "recording", scene) as recording,
        realissim.replay(recording, scene, 30) as ticks,
    ):
        snapshot = realissim.Twin(scene).step(next(tick for tick in ticks if tick.joints))
    image = VirtualCameras(scene).render(snapshot, [VirtualCamera("held", k, X_WC)])["held"]
    pixels = np.moveaxis(np.indices(view["depth"].shape)[::-1], 0, -1)
    points = poses.transform_points(X_WC, k.unproject(pixels, view["depth"]))
    middle = np.mean([item.pose[:2] for item in scene.objects], 0)
    inside = (
        (np.linalg.norm(points[..., :2] - middle, axis=2) < WORKSPACE) & (points[..., 2] > -0.01) & (view["depth"] > 0)
    )
    errors = (image.rgb.astype(float) - view["rgb"])[inside] / 255
    ids, names = {name: label for label, name in label_names(scene).items()}, view["names"].tolist()
    pairs = [(image.labels == ids[o.name], view["labels"] == names.index(o.name) + 1) for o in scene.objects]
    ours, theirs = np.any(pairs, 0)
    cv2.imwrite(str(picture), np.hstack([view["rgb"], image.rgb])[..., ::-1])
    return {
        "psnr_db": -10 * np.log10(np.mean(errors**2)),
        "iou": (ours & theirs).sum() / (ours | theirs).sum(),
        "least_iou": min((a & b).sum() / max((a | b).sum(), 1) for a, b in pairs),
    }


def shape_errors(scene: Scene, folder: Path) -> dict[str, float]:
    """The mean distance between the scanned and the true surface, both ways and hidden faces included, in mm."""
    truth, errors = np.load(folder / "truth.npz"), {}
    for item in scene.bodies:
        true, ours = (
            trimesh.load_mesh(folder / "truth" / f"{item.name}.obj"),
            trimesh.Trimesh(item.surface.vertices, item.surface.faces),
        )
        a, b = (
            poses.transform_points(pose, trimesh.sample.sample_surface(mesh, 150_000, seed=0)[0])
            for pose, mesh in ((truth[f"{item.name}.pose"][0], true), (item.pose, ours))
        )
        errors[item.name] = 500 * (cKDTree(a).query(b[::50])[0].mean() + cKDTree(b).query(a[::50])[0].mean())
    return errors


def measure(source: Path, recording: Path, out: Path) -> dict:
    seconds = command("-m", "realissim", "scan", source / "scene.yaml", recording, "--out", out / "scan", "--overwrite")
    command("-m", "realissim", "track", out / "scan/scene.yaml", recording, "--out", out / "run", "--overwrite")
    scores = score_run(source, out / "run")
    result = {
        "objects": len(scores),
        "scan_s": seconds,
        "mean_mm": np.mean([score.mean_mm for score in scores.values()]),
        "worst_mm": max(score.mean_mm for score in scores.values()),
        "silent_pct": max(score.silent_pct for score in scores.values()),
    }
    if (source / "heldout.npz").exists():
        scene = realissim.load_scene(out / "scan/scene.yaml")
        result |= held_out(scene, source, out / "heldout.png")
        result["shape_mm"] = np.mean(list(shape_errors(scene, source).values()))
    return {key: round(float(value), 3) for key, value in result.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=RUNS, help="each a scenario and a seed")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cases", type=Path, help="the folder of acceptance cases")
    args = parser.parse_args()
    for name in ["clutter"] * bool(args.cases) + list(args.runs):
        out = args.out / name
        source = args.cases / name if name == "clutter" else out / "rig"
        recording = out / "recording" if name == "clutter" else source / "recording"
        if name == "clutter" and not recording.exists():
            out.mkdir(parents=True, exist_ok=True)
            command(args.cases / "cases.py", "bag", name, recording)
        elif name != "clutter" and not (source / "preview.png").exists():
            shutil.rmtree(source, ignore_errors=True)
            scenario, _, seed = name.rpartition("-")
            command("-m", "realissim", "synthesize", scenario, "--seed", seed, "--out", source)
        if not (out / "result.json").exists():
            (out / "result.json").write_text(json.dumps(measure(source, recording, out)))
        print(
            f"{name:14}", *(f"{key}={value:g}" for key, value in json.loads((out / "result.json").read_text()).items())
        )


if __name__ == "__main__":
    main()

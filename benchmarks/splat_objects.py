"""Tracks the sample with its T-block given as a mesh, as our own export, and as a splat like a trained one.

    python benchmarks/splat_objects.py [REAL_PUSHT]

With the folder of the case `real-pusht`, its block is also tracked from its Gaussians alone.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from realissim import sample
from realissim.geometry import poses
from realissim.rig.scoring import load_truth, score, score_run
from realissim.scene.description import SceneObject
from realissim.scene.loader import load_scene
from realissim.scene.mesh import Mesh
from realissim.scene.shapes import Gaussians
from realissim.scene.splat_files import read_splats, write_ply


def like_trained(item: SceneObject, count: int = 250_000, floaters: int = 1000) -> Gaussians:
    """Small, noisy and turned at random, with no underside and no normals, and with floaters near and far."""
    rng = np.random.default_rng(0)
    assert item.surface is not None
    samples = Mesh.plain(item.surface.vertices[item.surface.faces]).sample(count)
    seen = samples.normals[:, 2] > -0.5
    stray = rng.normal(size=(floaters, 3)) * rng.choice([0.15, 10], (floaters, 1), p=[0.9, 0.1])
    means = np.vstack([rng.normal(samples.points[seen], 0.0003), stray])
    scales = np.r_[np.full(seen.sum(), 0.0005), np.full(floaters, 0.003)][:, None] * rng.lognormal(0, 0.5, means.shape)
    colors = np.vstack([item.gaussians.colors[0] * (0.7 + 0.3 * samples.normals[seen, 2:]), rng.random(stray.shape)])
    orientations = poses.make(orientation=rng.normal(size=(len(means), 4)))[:, 3:]
    opacities = rng.uniform(0.1, 1, len(means))
    return Gaussians(means, orientations, scales, opacities, rng.normal(colors, 0.05).clip(0, 1), 0 * means)


def realissim(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "realissim", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def main(folder: Path) -> None:
    shutil.copytree(sample.FOLDER, folder, dirs_exist_ok=True)
    realissim("export-splats", sample.SCENE, "--object", "tblock", "--out", folder / "exported.ply")
    write_ply(folder / "trained.ply", like_trained(load_scene(sample.SCENE).objects[0]))
    content = yaml.safe_load(sample.SCENE.read_text())
    given = content["objects"]["tblock"]
    physics = {key: given[key] for key in ("mass", "friction")}
    for name, entry in {
        "mesh": given,
        "exported": {"splat": "exported.ply", "pose": given["pose"], **physics},
        "like a trained splat": {"splat": "trained.ply", "pose": given["pose"], **physics},
        "the same, with no pose": {"splat": "trained.ply", **physics},
    }.items():
        scene = folder / "scene.yaml"
        scene.write_text(yaml.safe_dump(content | {"objects": {"tblock": entry}}))
        started = time.process_time()
        item = load_scene(scene).objects[0]
        loading, before = time.process_time() - started, os.times().children_user
        realissim("track", scene, folder / "recording", "--out", folder / "out", "--overwrite")
        tick = json.loads((folder / "out/summary.json").read_text())["tick_ms"]["p50"]
        print(
            f"{name}: {len(item.gaussians)} Gaussians; CPU {loading:.1f} s to load and "
            f"{os.times().children_user - before:.1f} s to track; a tick {tick:.1f} ms\n"
            f"  {score_run(sample.FOLDER, folder / 'out')['tblock']}",
            flush=True,
        )


def real(case: Path, folder: Path) -> None:
    X_SO = poses.make(orientation=(1, 0, 0, 0))  # the body's z points down, and a splat's is taken for up
    realissim("export-splats", case / "scene.yaml", "--object", "tblock", "--out", folder / "real.ply")
    write_ply(folder / "real.ply", read_splats(folder / "real.ply", pose=X_SO))
    content = yaml.safe_load((case / "scene.yaml").read_text())
    (folder / "scene.yaml").write_text(yaml.safe_dump(content | {"objects": {"tblock": {"splat": "real.ply"}}}))
    realissim("track", folder / "scene.yaml", case / "recording", "--out", folder / "out", "--overwrite")
    table = np.loadtxt(folder / "out/poses.csv", str, delimiter=",", skiprows=1)
    X_WO = {"tblock": poses.compose(table[:, 2:9].astype(float), X_SO)}
    print(f"{case.name}: {score(load_truth(case), table[:, 0].astype(float), X_WO, {'tblock': table[:, 9]})['tblock']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
        for argument in sys.argv[1:]:
            real(Path(argument), Path(scratch))

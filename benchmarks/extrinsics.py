"""Scores `realissim extrinsics` on recordings of the rig's board scenarios.

for name in board board-on-arm board-wrist; do realissim synthesize $name --seed 2 --out out/$name-2; done
python benchmarks/extrinsics.py out/board*-2
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

from realissim.geometry import poses
from realissim.scene.schema import read_scene_file

X_OB = poses.make(orientation=(1, 1, 0, 0))  # our frame of a board in OpenCV's, which the rig uses


def score(folder: Path) -> None:
    truth = json.loads((folder / "truth.json").read_text())
    board = truth["board"]
    options = ["--squares", "{}x{}".format(*board["squares"])]
    options += [f"--{key}={board[key]}" for key in ("square", "marker", "dictionary")]
    scene = yaml.safe_load((folder / "scene.yaml").read_text())
    scene["robots"]["arm"]["urdf"] = str(folder.resolve() / scene["robots"]["arm"]["urdf"])
    mounts = {name: camera["parent_link"] for name, camera in truth["cameras"].items() if camera.get("parent_link")}
    for name, link in mounts.items():
        scene["cameras"][name]["parent_link"] = link
    if board.get("parent_link"):
        options += ["--board-link", board["parent_link"]]
    elif not mounts:
        options += ["--board-pose", *map(str, poses.compose(poses.make(**board["pose"]), X_OB))]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "scene.yaml")
        out.write_text(yaml.safe_dump(scene))
        command = ["extrinsics", out, folder / "recording", *options]
        subprocess.run([sys.executable, "-m", "realissim", *command], check=True)
        for name, camera in read_scene_file(out).cameras.items():
            assert camera.pose is not None
            error = poses.displacement(poses.make(**truth["cameras"][name]["pose"]), camera.pose.array)
            shift, turn = np.linalg.norm(error.reshape(2, 3), axis=1)
            print(f"| {folder.name} | {name} | {1000 * shift:.2f} mm | {np.degrees(turn):.3f} degrees |", flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        score(Path(argument))

"""From the planner's demonstrations to evaluated policies on PushT, through the commands.

    python benchmarks/policies.py --out out/policies [planner poses weak camera]

Run it again to go on after a stop. times.json has the wall and CPU seconds of each command that it ran. Afterwards:

    python benchmarks/trials.py $(cat out/policies/ladder.txt) --out out/rig --option time_limit=20
    realissim evaluate $(cat out/policies/ladder.txt) --out out/twin --starts 60 --option time_limit=20 --real out/rig
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

LIMIT = ("--option", "time_limit=20")
STEPS, MORE_STEPS = 8000, 4000
WEAK_STEPS = (400, 1000, 2500)
CAMERA_STEPS = 6000


class Chain:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(self, name: str, *arguments: object) -> Path:
        out, times = self.folder / name, self.folder / "times.json"
        if not times.exists() or name not in json.loads(times.read_text()):
            started, before = time.monotonic(), os.times()
            subprocess.run([sys.executable, "-m", "realissim", *map(str, arguments), "--out", str(out)], check=True)
            taken = {"wall": round(time.monotonic() - started), "cpu": round(sum(os.times()[2:4]) - sum(before[2:4]))}
            known = json.loads(times.read_text()) if times.exists() else {}
            times.write_text(json.dumps(known | {name: taken}, indent=1))
        return out

    def demonstrations(self) -> Path:
        return self.run("demos", "plan", "--starts", 1280)

    def train(self, name: str, steps: int, *arguments: object) -> Path:
        out = self.run(name, "train", self.demonstrations(), *arguments, "--steps", steps, "--save-every", steps)
        return out / f"step-{steps:07d}.safetensors"

    def compare(self, name: str, first: Path, more_steps: int, starts: int) -> Path:
        """Trains on for as long with and without augmentation. Gives the checkpoint with it."""
        added = self.run(f"{name}-added", "augment", first, "--starts", starts, *LIMIT)
        augmented = self.train(f"{name}-augmented", more_steps, added, "--from", first)
        longer = self.train(f"{name}-longer", more_steps, "--from", first)
        self.run(f"{name}-report", "evaluate", first, longer, augmented, "--starts", 60, "--workers", 1, *LIMIT)
        return augmented


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["planner", "poses", "weak", "camera"])
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    chain = Chain(given.out)
    if "planner" in given.parts:
        chain.run("planner-report", "evaluate", "planner", "--starts", 50, *LIMIT)
    if "weak" in given.parts:
        ladder = [chain.train(f"poses-{steps}", steps) for steps in WEAK_STEPS] + [chain.train("poses", STEPS)]
        ladder.append(given.out / "poses-augmented" / f"step-{MORE_STEPS:07d}.safetensors")
        (given.out / "ladder.txt").write_text("".join(f"{path}\n" for path in ladder))
    if "poses" in given.parts:
        chain.compare("poses", chain.train("poses", STEPS), MORE_STEPS, 512)
    if "camera" in given.parts:
        policy = chain.train("camera", CAMERA_STEPS, "--camera", "wrist")
        chain.run("camera-report", "evaluate", policy, "--starts", 60, *LIMIT)


if __name__ == "__main__":
    main()

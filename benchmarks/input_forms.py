"""Tracks one recording in every form that drivers and recorders produce, and compares each with the clean run.

    python benchmarks/input_forms.py SCENE BAG --out DIR [--seconds 3] [PATTERN ...]

Prints the mean distance between the particles of the two runs. A form whose result is in DIR is not repeated.
"""

from __future__ import annotations

import argparse
import shutil
import sys
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path

import numpy as np

from realissim import Status, Twin, UserError, open_recording, replay
from realissim.cli.loading import scene_for_recording

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))  # the forms are those of the tests
from recording.rewrite import DIFFERENCES, FORMS, form

Track = tuple[np.ndarray, np.ndarray]  # times [T] ns and particles [T, N, 3], of the ticks in which all is tracked


def track(scene_file: Path, path: Path) -> Track:
    scene = scene_for_recording(scene_file, path)
    twin, times, particles = Twin(scene), [], []
    with open_recording(path, scene) as recording, replay(recording, scene, 30) as observations:
        for snapshot in map(twin.step, observations):
            if all(item.status is Status.TRACKED for item in snapshot.objects.values()):
                times.append(snapshot.time_ns)
                particles.append(np.concatenate([item.particles[::10] for item in snapshot.objects.values()]))
    return np.array(times), np.array(particles)


def compare(clean: Track, other: Track) -> str:
    shared = (other[0] >= clean[0][0]) & (other[0] <= clean[0][-1])
    if not shared.any():
        return "NEVER TRACKED on the clean run's clock"
    at, times = other[0][shared] - clean[0][0], clean[0] - clean[0][0]
    expected = np.array([np.interp(at, times, x) for x in clean[1].reshape(len(times), -1).T]).T
    distance = np.linalg.norm(other[1][shared] - expected.reshape(len(at), -1, 3), axis=2).mean()
    return f"{1000 * distance:.2f} mm over {len(at)} of {len(times)} ticks"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene", type=Path)
    parser.add_argument("bag", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=3.0, help="how much of the bag to use")
    args = parser.parse_intermixed_args()
    shorten = form(
        lambda clean, stream: takewhile(lambda m: m.received_ns < clean.start_ns + args.seconds * 1e9, stream)
    )
    shutil.rmtree(args.out / "clean", ignore_errors=True)
    scene, bag = shorten(args.bag, args.scene, args.out / "clean")
    clean = track(scene, bag)
    for name, write in FORMS.items():
        if not any(fnmatch(name, pattern) for pattern in args.patterns):
            continue
        stored, folder = args.out / f"{name}.txt", args.out / "form"
        if not stored.exists():
            shutil.rmtree(folder, ignore_errors=True)
            try:
                stored.write_text(compare(clean, track(*write(bag, scene, folder))))
            except UserError as error:
                stored.write_text(f"refused: {error}")
        print(f"{name}: {stored.read_text()}" + (f" ({DIFFERENCES[name]})" if name in DIFFERENCES else ""), flush=True)


if __name__ == "__main__":
    main()

"""Scores tracked poses and particles against a rig's ground truth. It needs no MuJoCo."""

from __future__ import annotations

import csv
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import yaml
from numpy.typing import ArrayLike

from realissim.errors import UserError
from realissim.geometry.poses import compose, displace, displacement, invert, make, transform_points
from realissim.rig.particle_scoring import ShapeScore, score_particles

START_GRACE = 0.5  # s of `locating` at the start that are not scored
JUMP_GRACE = 1.0  # s after a jump that count towards the recovery time and not the errors
NOTICE_TIME = 0.15  # s after a jump in which a wrong `tracked` is not yet a silent error
WRONG_MM = 20.0
RECOVERED_MM, RECOVERED_FOR = 15.0, 1.0  # the mean point error stays under this for that many seconds


@dataclass(frozen=True, eq=False)
class Truth:
    times: np.ndarray  # [T] s on the recording's clock
    poses: dict[str, np.ndarray]  # rigid object -> X_WO [T, 7]
    points: dict[str, np.ndarray]  # rigid object -> material points [N, 3] m, in its own frame
    events: tuple[dict[str, Any], ...] = ()  # each has `type`, `start` and `end`
    offset_free: bool = False  # positions are known only up to one constant shift
    scanned: frozenset[str] = frozenset()  # objects whose frame is the run's own choice, so that only motion counts
    deformables: dict[str, np.ndarray] = field(default_factory=dict)  # material points in the world [T, N, 3] m

    def jumps(self, name: str) -> list[float]:
        return [e["start"] for e in self.events if e["type"] == "jump" and e.get("object", name) == name]

    def poses_at(self, name: str, times: np.ndarray) -> np.ndarray:
        """`X_WO` [len(times), 7], interpolated, and held beyond either end."""
        before = (np.searchsorted(self.times, times, side="right") - 1).clip(0, len(self.times) - 2)
        fraction = ((times - self.times[before]) / np.diff(self.times)[before]).clip(0, 1)
        start, end = self.poses[name][before], self.poses[name][before + 1]
        return displace(start, fraction[:, None] * displacement(start, end))


@dataclass(frozen=True)
class Score:
    """One object's figures. Errors are distances of its material points from where they truly are."""

    mean_mm: float
    p95_mm: float
    max_mm: float
    rotation_deg: float  # mean
    tracked_pct: float  # ticks with the status `tracked`
    silent_pct: float  # ticks called `tracked` while over WRONG_MM off
    coverage_pct: float  # of the truth's duration, between the first tick and the last
    recovery_s: float | None = None  # the longest after a jump; None: no jump; inf: it never recovered
    offset_mm: float | None = None  # the constant shift taken off, where the truth is `offset_free`

    def __str__(self) -> str:
        text = (
            f"mean {self.mean_mm:.2f} mm, p95 {self.p95_mm:.2f} mm, max {self.max_mm:.2f} mm, "
            f"rotation {self.rotation_deg:.2f} deg, tracked {self.tracked_pct:.0f}%, silent {self.silent_pct:.1f}%"
        )
        if self.recovery_s is not None:
            text += f", recovery {self.recovery_s:.2f} s" if math.isfinite(self.recovery_s) else ", never recovered"
        return text if self.offset_mm is None else f"{text}, offset {self.offset_mm:.1f} mm"


def load_truth(folder: Path | str) -> Truth:
    """Reads `truth.npz` and `truth.json`, and from `scene.yaml` which objects are scanned. Fixtures are left out."""
    path = Path(folder) / "truth.npz"
    try:
        with np.load(path) as archive:
            arrays = dict(archive)
        notes = json.loads(path.with_suffix(".json").read_text())
        names = [key.removesuffix(".pose") for key in arrays if key.endswith(".pose")]
        poses = {name: arrays[f"{name}.pose"] for name in names if name in notes.get("objects", names)}
        points = {name: transform_points(invert(track[0]), arrays[name][0]) for name, track in poses.items()}
        deformables = {name: arrays[name] for name in notes.get("objects", ()) if name not in names}
        events, offset_free = tuple(notes.get("events", ())), notes.get("offset_free", False)
        return Truth(arrays["time"], poses, points, events, offset_free, _scanned(path.parent), deformables)
    except (OSError, EOFError, BadZipFile, KeyError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"{folder} holds no readable truth.npz and truth.json ({error}).") from error


def _scanned(folder: Path) -> frozenset[str]:
    path = folder / "scene.yaml"
    objects = yaml.safe_load(path.read_text()).get("objects", {}) if path.exists() else {}
    return frozenset(name for name, entry in objects.items() if "near" in entry)


def score(
    truth: Truth, times: ArrayLike, poses: Mapping[str, ArrayLike], statuses: Mapping[str, Sequence[str]] | None = None
) -> dict[str, Score]:
    """Scores each object in `poses`: `X_WO` [T, 7] and statuses [T] at `times` [T] s. No statuses: all `tracked`."""
    times = np.asarray(times, float)
    if statuses is None:
        statuses = dict.fromkeys(poses, ("tracked",) * len(times))
    return {
        name: _score_object(truth, name, times, np.asarray(track, float), np.asarray(statuses[name]))
        for name, track in poses.items()
    }


def score_deformables(truth: Truth, times: ArrayLike, particles: Mapping[str, ArrayLike]) -> dict[str, ShapeScore]:
    """Scores each object in `particles`: positions [T, N, 3] in the world at `times` [T] s."""
    for name in particles.keys() - truth.deformables.keys():
        raise UserError(f"The truth has no deformable `{name}`. It has: {', '.join(truth.deformables) or 'none'}.")
    ticks = np.asarray(times, float)
    return {
        name: score_particles(name, truth.times, truth.deformables[name], ticks, np.asarray(track, float))
        for name, track in particles.items()
    }


def score_run(folder: Path | str, run_dir: Path | str) -> dict[str, Score | ShapeScore]:
    """Scores `poses.csv` and `particles.npz` in `run_dir` against every object of the truth in `folder`."""
    truth = load_truth(folder)
    scores: dict[str, Score | ShapeScore] = {}
    if truth.poses:
        scores.update(_score_table(truth, Path(run_dir) / "poses.csv"))
    if truth.deformables:
        scores.update(_score_archive(truth, Path(run_dir) / "particles.npz"))
    return scores


def _score_archive(truth: Truth, path: Path) -> dict[str, ShapeScore]:
    try:
        with np.load(path) as archive:
            times, particles = archive["time"], {name: archive[name] for name in truth.deformables}
    except (OSError, EOFError, BadZipFile, KeyError, ValueError) as error:
        wanted = ", ".join(["time", *truth.deformables])
        raise UserError(f"{path} does not hold {wanted} ({error}). Was it made from this scene?") from error
    return score_deformables(truth, times, particles)


def _score_table(truth: Truth, path: Path) -> dict[str, Score]:
    numbers, statuses = defaultdict(list), defaultdict(list)
    try:
        with path.open(newline="") as file:
            for row in csv.DictReader(file):
                numbers[row["object"]].append([float(row[c]) for c in ("time", "x", "y", "z", "qx", "qy", "qz", "qw")])
                statuses[row["object"]].append(row["status"])
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a table of time,object,x,y,z,qx,qy,qz,qw,status ({error}).") from error
    scores: dict[str, Score] = {}
    for name in truth.poses:
        if name not in numbers:
            raise UserError(f"{path} has no row for `{name}`. Was it made from this scene?")
        table = np.array(numbers[name])
        scores |= score(truth, table[:, 0], {name: table[:, 1:]}, statuses)
    return scores


def _score_object(truth: Truth, name: str, times: np.ndarray, X_WO: np.ndarray, statuses: np.ndarray) -> Score:
    if name not in truth.poses:
        raise UserError(f"The truth has no object `{name}`. It has: {', '.join(truth.poses)}.")
    if X_WO.shape != (len(times), 7) or statuses.shape != times.shape:
        raise UserError(f"`{name}` needs one pose [7] and one status for each of the {len(times)} times.")
    if not (np.isfinite(X_WO).all() and np.allclose(np.linalg.norm(X_WO[:, 3:], axis=1), 1, atol=0.01)):
        raise UserError(f"The poses of `{name}` hold NaN, or quaternions that are not of unit length.")
    scored = (times >= truth.times[0] - 1e-6) & (times <= truth.times[-1] + 1e-6)
    if not scored.any():
        raise UserError(
            f"No pose of `{name}` is within the truth's {truth.times[0]:.3f} to {truth.times[-1]:.3f} s. "
            "Times must be on the recording's clock."
        )
    coverage = np.ptp(times[scored]) / np.ptp(truth.times)
    X_first = truth.poses_at(name, times[scored][:1])
    searching = np.logical_and.accumulate(statuses == "locating") & (times <= times[0] + START_GRACE)
    if (scored & ~searching).any():
        scored &= ~searching
    times, X_WO, tracked = times[scored], make(X_WO[scored, :3], X_WO[scored, 3:]), statuses[scored] == "tracked"

    if name in truth.scanned:
        X_WO = compose(X_WO, compose(invert(X_WO[:1]), X_first))
    X_true, points = truth.poses_at(name, times), truth.points[name]
    misses = transform_points(X_WO[:, None], points) - transform_points(X_true[:, None], points)
    offset = np.median(misses.mean(1), axis=0) if truth.offset_free else np.zeros(3)
    errors_mm = 1000 * np.linalg.norm(misses - offset, axis=2)
    tick_errors_mm = errors_mm.mean(1)
    angles = np.linalg.norm(displacement(X_true, X_WO)[:, 3:], axis=1)

    jumps = [jump for jump in truth.jumps(name) if times[0] <= jump <= times[-1]]
    since_jumps = times[:, None] - np.array(jumps)
    settled, noticed = (~((since_jumps > 0) & (since_jumps <= span)).any(1) for span in (JUMP_GRACE, NOTICE_TIME))
    return Score(
        mean_mm=float(errors_mm[settled].mean()),
        p95_mm=float(np.percentile(errors_mm[settled], 95)),
        max_mm=float(errors_mm[settled].max()),
        rotation_deg=float(np.degrees(angles[settled].mean())),
        tracked_pct=float(100 * tracked.mean()),
        silent_pct=float(100 * (tracked & noticed & (tick_errors_mm > WRONG_MM)).mean()),
        coverage_pct=float(100 * coverage),
        recovery_s=max((_recovery(times - jump, tick_errors_mm) for jump in jumps), default=None),
        offset_mm=float(1000 * np.linalg.norm(offset)) if truth.offset_free else None,
    )


def _recovery(since_jump: np.ndarray, errors_mm: np.ndarray) -> float:
    wrong = np.append(since_jump[errors_mm >= RECOVERED_MM], np.inf)
    ticks = since_jump[since_jump > 0]
    held = wrong[np.searchsorted(wrong, ticks)] - ticks > RECOVERED_FOR
    return float(ticks[held][0]) if held.any() else math.inf

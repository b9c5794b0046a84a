import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from realissim import sample
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig.scoring import Truth, load_truth, score, score_deformables, score_run

TIMES = 100 + np.arange(400) / 100
RING = 0.1 * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])


def path(times):
    """Moves along x at 0.1 m/s and turns about z at 1 rad/s."""
    return poses.displace(np.tile(poses.IDENTITY, (len(times), 1)), np.outer(times - 100, (0.1, 0, 0, 0, 0, 1)))


TRUTH = Truth(TIMES, {"block": path(TIMES)}, {"block": RING})
JUMPING = replace(TRUTH, events=({"type": "jump", "start": 101.005, "end": 101.005, "object": "block"},))


def shifted(metres):
    return poses.displace(path(TIMES), np.outer(metres * np.ones(len(TIMES)), (0, 1, 0, 0, 0, 0)))


def figures(track, statuses=None, truth=TRUTH, times=TIMES):
    return score(truth, times, {"block": track}, None if statuses is None else {"block": statuses})["block"]


def test_exact_poses_between_the_truths_samples_score_zero_with_either_quaternion_sign():
    times = 100.003 + np.arange(60) / 30
    result = figures(path(times) * (1, 1, 1, -1, -1, -1, -1), times=times)
    assert (result.max_mm, result.rotation_deg) == pytest.approx((0, 0), abs=1e-6)
    assert (result.tracked_pct, result.silent_pct, result.recovery_s) == (100, 0, None)
    assert result.coverage_pct == pytest.approx(49.3, abs=0.1)


def test_a_growing_shift_gives_its_mean_percentile_and_maximum():
    result = figures(shifted(np.linspace(0, 0.01, len(TIMES))))
    assert (result.mean_mm, result.p95_mm, result.max_mm) == pytest.approx((5, 9.5, 10), abs=0.02)
    assert str(result).startswith("mean 5.00 mm, p95 9.50 mm, max 10.00 mm")


def test_a_turn_moves_points_along_the_chord():
    result = figures(poses.displace(path(TIMES), np.array([0, 0, 0, 0, 0, np.radians(10)])))
    assert result.rotation_deg == pytest.approx(10)
    assert result.mean_mm == pytest.approx(200 * np.sin(np.radians(5)))


def test_only_a_wrong_tracked_is_silent():
    result = figures(shifted(0.03 * (np.arange(400) >= 200)), ["tracked"] * 240 + ["lost"] * 160)
    assert (result.tracked_pct, result.silent_pct) == pytest.approx((60, 10))


@pytest.mark.parametrize(("ticks", "free"), [(40, True), (80, False)])
def test_half_a_second_of_locating_is_free(ticks, free):
    result = figures(shifted(0.2 * (np.arange(400) < ticks)), ["locating"] * ticks + ["tracked"] * (400 - ticks))
    assert (result.max_mm < 1e-6) == free


def test_recovery_must_hold_and_its_errors_are_not_counted_twice():
    wrong = (TIMES > 101.005) & (TIMES < 101.605) & ~((TIMES > 101.205) & (TIMES < 101.305))
    result = figures(shifted(0.15 * wrong), truth=JUMPING)
    assert result.recovery_s == pytest.approx(0.605)
    assert result.max_mm == pytest.approx(0, abs=1e-6)
    assert result.silent_pct == pytest.approx(100 * (50 - 15) / 400, abs=0.3)


def test_never_recovering_is_infinite():
    result = figures(shifted(0.15 * (TIMES > 101.005)), truth=JUMPING)
    assert result.recovery_s == math.inf
    assert "never recovered" in str(result)


def test_a_truth_known_up_to_a_shift_reports_the_shift():
    result = figures(shifted(0.02), truth=replace(TRUTH, offset_free=True))
    assert (result.mean_mm, result.offset_mm) == pytest.approx((0, 20), abs=1e-6)


@pytest.mark.parametrize(
    ("times", "tracks", "message"),
    [
        (TIMES - 100, {"block": path(TIMES)}, "recording's clock"),
        (TIMES, {"cube": path(TIMES)}, "It has: block"),
        (TIMES, {"block": path(TIMES)[1:]}, "one pose"),
        (TIMES, {"block": shifted(np.nan)}, "NaN"),
    ],
)
def test_unusable_poses_are_explained(times, tracks, message):
    with pytest.raises(UserError, match=message):
        score(TRUTH, times, tracks)


def test_a_run_folder_is_scored_against_a_truth_folder(tmp_path):
    with pytest.raises(UserError, match=r"poses\.csv"):
        score_run(sample.FOLDER, tmp_path)
    with pytest.raises(UserError, match=r"truth\.npz"):
        score_run(tmp_path, tmp_path)
    truth = load_truth(sample.FOLDER)
    rows = [
        f"{time:.6f},tblock,{','.join(map(str, pose + np.array([0.003, 0.004, 0, 0, 0, 0, 0])))},tracked"
        for time, pose in zip(truth.times[::3], truth.poses["tblock"][::3], strict=True)
    ]
    (tmp_path / "poses.csv").write_text("\n".join(["time,object,x,y,z,qx,qy,qz,qw,status", *rows]))
    assert score_run(sample.FOLDER, tmp_path)["tblock"].mean_mm == pytest.approx(5, abs=0.001)
    (tmp_path / "poses.csv").write_text("time,object,x,y,z,qx,qy,qz,qw,status\n")
    with pytest.raises(UserError, match="no row for `tblock`"):
        score_run(sample.FOLDER, tmp_path)


def test_a_scanned_object_is_judged_by_its_motion_in_any_frame():
    own_frame = poses.make((0.1, -0.2, 0.3), (0.6, 0, 0, 0.8))
    track = poses.compose(shifted(np.linspace(0, 0.01, len(TIMES))), own_frame)
    result = figures(track, truth=replace(TRUTH, scanned=frozenset({"block"})))
    assert (result.mean_mm, result.rotation_deg) == pytest.approx((5, 0), abs=1e-5)
    assert figures(track).mean_mm > 100


def swelling(factor):
    """The ring moves along the path while its radius grows to 0.11 m times `factor`."""
    scales = 1 + np.linspace(0, 0.1, len(TIMES))[:, None, None] * factor
    return poses.transform_points(path(TIMES)[:, None], scales * RING)


SWELLING = Truth(TIMES, {}, {}, deformables={"band": swelling(1)})


@pytest.mark.parametrize("followed", [0, 0.6, 1])
def test_shape_error_is_the_part_of_the_deformation_that_was_missed(followed):
    result = score_deformables(SWELLING, TIMES, {"band": swelling(followed)})["band"]
    assert result.shape_if_rigid_mm == pytest.approx(7.5, abs=0.02)
    assert (result.mean_mm, result.shape_mm) == pytest.approx((5 * (1 - followed), 7.5 * (1 - followed)), abs=0.02)


@pytest.mark.parametrize(
    ("times", "particles", "message"),
    [
        (TIMES - 100, {"band": swelling(1)}, "recording's clock"),
        (TIMES, {"rope": swelling(1)}, "It has: band"),
        (TIMES[1:], {"band": swelling(1)}, "for each of the 399 times"),
        (TIMES, {"band": swelling(np.nan)}, "NaN"),
    ],
)
def test_unusable_particles_are_explained(times, particles, message):
    with pytest.raises(UserError, match=message):
        score_deformables(SWELLING, times, particles)


@pytest.mark.parametrize("case", ["cloth", "clutter"])
def test_figures_equal_those_of_the_acceptance_scorer(shared, tmp_path, case):
    folder = shared / "cases" / case
    truth = load_truth(folder)
    with pytest.raises(UserError, match=r"particles\.npz|poses\.csv"):
        score_run(folder, tmp_path)
    particles = {name: points[:, ::2] for name, points in truth.deformables.items()}
    np.savez(tmp_path / "particles.npz", time=truth.times + 0.011, **particles)
    late = {name: poses.compose(truth.poses_at(name, truth.times - 0.03), path(TIMES)[99]) for name in truth.poses}
    rows = [
        f"{time},{name},{','.join(map(str, pose))},tracked"
        for name, track in late.items()
        for time, pose in zip(truth.times, track, strict=True)
    ]
    (tmp_path / "poses.csv").write_text("\n".join(["time,object,x,y,z,qx,qy,qz,qw,status", *rows]))
    command = [sys.executable, folder.parent / "cases.py", "score", folder, tmp_path, "--json"]
    expected, scores = json.loads(subprocess.check_output(command))["objects"], score_run(folder, tmp_path)
    assert scores.keys() == expected.keys()
    for name, theirs in expected.items():
        for key in theirs.keys() & {"mean_mm", "p95_mm", "rotation_deg", "shape_mm", "shape_if_rigid_mm"}:
            assert getattr(scores[name], key) == pytest.approx(theirs[key], abs=0.002)

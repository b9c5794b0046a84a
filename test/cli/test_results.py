import csv
import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cli import shell

from realissim import Snapshot, Status, UserError
from realissim.cli import console
from realissim.geometry import poses
from realissim.recording.health import Health
from realissim.twin.results import Results, format_time
from realissim.twin.snapshot import CameraSnapshot, DeformableSnapshot, ObjectSnapshot
from realissim.twin.summary import MAX_LOST_SPANS

FORMATS = Path(__file__).parent / "formats"
START_NS, STEP_NS = 1_750_000_000_000_000_001, 500_000_000
CAMERA = CameraSnapshot(poses.IDENTITY, misalignment=0.001, bumped=False, residual=0.2, brightness=1.0)
HEALTHY = Health("front", "camera", "/front/image", "ok", "30 Hz on /front/image.", rate_hz=30.0, received=90, used=90)


def snapshot(tick, statuses, camera=CAMERA):
    pose, zeros = poses.make([0.01 * tick, 0.2, 0.3], [0, 0, 0.6, 0.8]), np.zeros(6)
    objects = {
        name: ObjectSnapshot(pose, zeros, np.eye(6), np.eye(6), zeros, np.zeros((1, 3)), Status(status), 0.25, 1.0)
        for name, status in statuses.items()
    }
    return Snapshot(START_NS + tick * STEP_NS, objects, {}, {"front": camera})


def write_eventful_run(folder):
    reports = [HEALTHY]
    with Results(folder, about={"scene": "scene.yaml"}) as results:
        results.watch(lambda: reports, ["The bag was cut short."])
        for tick, status in enumerate(["locating", "tracked", "lost", "lost", "predicted", "tracked"]):
            reports[0] = replace(HEALTHY, state="frozen", message="Restart it.") if tick == 3 else HEALTHY
            camera = replace(CAMERA, bumped=tick >= 4)
            results.add(snapshot(tick, {"cup": status, "lid, red": "locating"}, camera), 0.001 * (tick + 1))
        results.complete = True


def assert_holds(written, expected):
    """A format may gain keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(written[key], value)
    else:
        assert written == expected


def test_format_1_is_still_what_is_written(tmp_path):
    write_eventful_run(tmp_path)
    assert (tmp_path / "poses.csv").read_text() == (FORMATS / "1/poses.csv").read_text()
    assert_holds(shell.summary(tmp_path), json.loads((FORMATS / "1/summary.json").read_text()))
    with np.load(tmp_path / "particles.npz") as written, np.load(FORMATS / "1/particles.npz") as expected:
        assert written["time"].tolist() == expected["time"].tolist()


def test_faults_that_have_passed_are_still_named(tmp_path):
    write_eventful_run(tmp_path)
    text = "\n".join(shell.summary(tmp_path)["warnings"])
    for fault in (
        "cut short",
        "cup was lost once at 1.0 s",
        "red was never found",
        "frozen for 0.5 s",
        "bumped at 2.0",
    ):
        assert fault in text


def test_the_summary_of_a_flickering_object_stays_bounded(tmp_path):
    with Results(tmp_path) as results:
        for tick in range(2 * MAX_LOST_SPANS + 20):
            results.add(snapshot(tick, {"cup": ("lost", "tracked")[tick % 2]}), 0.001)
    cup = shell.summary(tmp_path)["objects"]["cup"]
    assert (len(cup["lost_spans"]), cup["times_lost"]) == (MAX_LOST_SPANS, MAX_LOST_SPANS + 10)
    assert all(first == last for first, last in cup["lost_spans"])


def with_deformables(tick, statuses, count=4):
    rigid, deformables = snapshot(tick, {"cup": "tracked"}), {}
    for number, (name, item) in enumerate(snapshot(tick, statuses).objects.items()):
        fields = vars(item) | {"particles": np.full((count + number, 3), tick + number / 8)}
        turns = np.tile(poses.IDENTITY[3:], (count + number, 1))
        deformables[name] = DeformableSnapshot(**fields, particle_orientations=turns, particle_forces=turns[:, :3])
    return replace(rigid, deformables=deformables)


def test_deformables_have_particles_and_statuses_and_stay_out_of_the_poses(tmp_path, capsys):
    statuses = ["tracked", "lost", "tracked", "predicted"]
    with Results(tmp_path) as results:
        for tick, status in enumerate(statuses):
            results.add(with_deformables(tick, {"rope": status}), 0.001)
    assert {row["object"] for row in shell.rows(tmp_path)} == {"cup"}
    with (tmp_path / "deformables.csv").open() as file:
        assert [(row["object"], row["status"]) for row in csv.DictReader(file)] == [("rope", s) for s in statuses]
    with np.load(tmp_path / "particles.npz") as particles:
        assert particles["time"].shape == (4,)
        assert particles["rope"].tolist() == [[[tick] * 3] * 4 for tick in range(4)]
    console.report(shell.summary(tmp_path), tmp_path, video=False)
    printed = capsys.readouterr()
    assert "rope: tracked 50.0%" in printed.out
    assert "rope was lost once" in printed.err


def test_no_name_of_a_deformable_takes_the_place_of_another_array(tmp_path):
    names = ["time", "time_", "time.npy", "a.npy", "a", "file", "shelf/tuch ä, 1"]
    with Results(tmp_path) as results:
        results.add(with_deformables(0, dict.fromkeys(names, "tracked")), 0.001)
    keys = [shell.summary(tmp_path)["objects"][name]["particles"] for name in names]
    assert keys == ["time__", "time_", "time.npy_", "a.npy_", *names[4:]]
    with np.load(tmp_path / "particles.npz") as particles:
        assert particles["time"].tolist() == [START_NS / 10**9]
        assert [particles[key].shape for key in keys] == [(1, 4 + number, 3) for number in range(len(names))]


def test_particles_do_not_pile_up_in_memory(tmp_path):
    tracemalloc.start()
    try:
        with Results(tmp_path) as results:
            for tick in range(300):
                results.add(with_deformables(tick, {"cloth": "tracked"}, count=3000), 0.001)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    with np.load(tmp_path / "particles.npz") as particles:
        assert (particles["cloth"] == np.arange(300)[:, None, None]).all()
        assert peak < particles["cloth"].nbytes / 3


def test_of_two_runs_into_one_folder_the_second_is_refused(tmp_path):
    with Results(tmp_path) as first, Results(tmp_path) as second:
        first.add(snapshot(0, {"cup": "tracked"}), 0.001)
        with pytest.raises(UserError, match=r"poses\.csv"):
            second.add(snapshot(0, {"lid": "tracked"}), 0.001)
    assert [row["object"] for row in shell.rows(tmp_path)] == ["cup"]


@pytest.mark.parametrize(
    ("time_ns", "text"), [(0, "0.000000000"), (-5, "-0.000000005"), (10**18 + 7, "1000000000.000000007")]
)
def test_times_are_exact(time_ns, text):
    assert format_time(time_ns) == text

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import yaml
from cli.inline import run
from tabletop import GANTRY

from realissim import Twin, UserError, load_scene
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.learning import export_statistics, export_videos
from realissim.learning.export import Request, export
from realissim.learning.export_folder import MANIFEST, read_manifest
from realissim.learning.task import Task
from realissim.recording.episodes import open_episode, write_episode
from realissim.scene.batches import States, Targets
from realissim.scene.observation import Frame, Observation
from realissim.scene.state import Status
from realissim.twin.batch_cameras import BatchCameras
from realissim.twin.recorder import write_ticks

DOWN = [1, 0, 0, 0]
TOP = {"pose": {"position": [0.1, 0, 0.4], "orientation": DOWN}, "size": [33, 25]}
TASK = f"{__file__}:Slide"
STATE, OBJECTS, IMAGE = "observation.state", "observation.environment_state", "observation.images.top"


class Slide(Task):
    name, text, action_low, action_high = "slide", "Slide it.", np.zeros(1), np.ones(1)

    def __init__(self, scene, goal=1.0):
        self.scene, self.goal_x = scene, goal

    options = property(lambda self: {"goal": self.goal_x})
    start = targets = None

    def observe(self, states):
        return {"robot": states.joints["gantry"], "objects": states.poses["box"][:, :2]}

    def actions(self, targets):
        return targets.joints["gantry"]

    def success(self, states):
        return states.poses["box"][:, 0] > self.goal_x


def record(folder, scene, name, ticks, outcome, text="", task=None):
    """At 30 Hz, the paddle and the box move 1 cm a tick, and each target is 5 cm ahead."""
    x = 0.01 * np.arange(ticks)[:, None]
    X_WO = np.c_[x, 0 * x, 0 * x + 0.02, poses.quaternion_from_rotvec(x * [0, 0, 10])]
    X_WO[1::2, 3:] *= -1
    states = States({"box": X_WO}, {"gantry": x}, contacts={"gantry/paddle": np.tile(x, 6)})
    times = 10**18 + np.rint(np.arange(ticks) * 1e9 / 30).astype(np.int64)
    about = {"text": text, "outcome": outcome, "name": name, "metadata": {"task": task} if task else None}
    return write_episode(folder, scene, times, states, Targets({"gantry": x + 0.05}), **about)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    import trimesh

    folder = tmp_path_factory.mktemp("lab")
    (folder / "gantry.urdf").write_text(GANTRY)
    trimesh.creation.box((0.04, 0.04, 0.04)).export(folder / "box.obj")
    content = {
        "cameras": {"front": {"image_topic": "/image", "info_topic": "/info", "pose": TOP["pose"]}},
        "virtual_cameras": {"top": TOP},
        "robots": {"gantry": {"urdf": "gantry.urdf", "joint_states_topic": "/joints", "tool_link": "paddle"}},
        "objects": {
            "box": {"kind": "rigid", "mesh": "box.obj", "color": [1, 0, 0], "pose": {"position": [0, 0, 0.02]}}
        },
    }
    content["robots"]["gantry"]["pose"] = {"position": [-0.1, 0, 0.03]}
    (folder / "scene.yaml").write_text(yaml.safe_dump(content))
    content["virtual_cameras"] = {"on/hand": TOP | {"parent_link": "gantry/paddle"}}
    (folder / "later.yaml").write_text(yaml.safe_dump(content))
    scene = load_scene(folder / "scene.yaml")
    record(folder / "episodes", scene, "a", 10, "success", "Push.")
    record(folder / "episodes", scene, "b", 7, "unknown", "Schieb ihn ünder.")
    record(folder / "episodes", scene, "c", 4, "failure", "Push.")
    return folder, scene


@pytest.fixture
def episodes(lab):
    return lab[0] / "episodes"


@pytest.fixture
def pq():
    return pytest.importorskip("pyarrow.parquet", reason="needs the `export` extra")


def arrays(out, *arguments):
    run("export", *arguments, "--out", out, "--format", "npz")
    return [dict(np.load(path)) for path in sorted(out.glob("data/*.npz"))]


def rendered(scene, path, camera):
    return BatchCameras(scene).render(open_episode(path).states, camera)[camera].rgb


def test_a_data_set_has_lerobots_tables_and_statistics(episodes, tmp_path, pq):
    assert "1 were left out" in run("export", episodes, "--out", tmp_path)
    info, stats = (json.loads((tmp_path / f"meta/{name}.json").read_text()) for name in ("info", "stats"))
    assert (info["codebase_version"], info["fps"], info["total_frames"], info["total_episodes"]) == ("v3.0", 30, 17, 2)
    assert info["features"][OBJECTS]["names"] == [f"box.{part}" for part in ("x", "y", "z", "qx", "qy", "qz", "qw")]
    rows = pq.read_table(tmp_path / info["data_path"].format(chunk_index=0, file_index=0)).to_pydict()
    assert rows.keys() == info["features"].keys() == stats.keys()
    assert rows["index"] == list(range(17)) and rows["frame_index"] == [*range(10), *range(7)]
    assert rows["episode_index"] == rows["task_index"] == [0] * 10 + [1] * 7
    np.testing.assert_allclose(rows["timestamp"], np.array(rows["frame_index"]) / 30, atol=1e-6)
    np.testing.assert_allclose(rows["action"], np.array(rows[STATE]) + 0.05, atol=1e-6)
    assert np.flatnonzero(rows["next.done"]).tolist() == [9, 16] and np.flatnonzero(rows["next.success"]).tolist() == [
        9
    ]
    for name, measure in {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max, "q50": np.median}.items():
        np.testing.assert_allclose(stats[OBJECTS][name], measure(rows[OBJECTS], axis=0), atol=1e-7)
    first, second = pq.read_table(tmp_path / "meta/episodes/chunk-000/file-000.parquet").to_pylist()
    assert (first["dataset_to_index"], second["dataset_from_index"], second["dataset_to_index"]) == (10, 10, 17)
    assert second["tasks"] == ["Schieb ihn ünder."] and second[f"stats/{STATE}/max"] == pytest.approx([0.06])
    texts = pq.read_table(tmp_path / "meta/tasks.parquet")
    assert texts["task"].to_pylist() == ["Push.", "Schieb ihn ünder."]
    assert texts.schema.pandas_metadata["index_columns"] == ["task"]


@pytest.mark.parametrize("longest, place", [(600, (0, 10 / 30)), (0.1, (1, 0))])
def test_an_episodes_pictures_are_where_its_row_says(lab, episodes, tmp_path, pq, monkeypatch, longest, place):
    monkeypatch.setattr(export_videos, "_LONGEST", longest)
    run("export", episodes, "--out", tmp_path, "--camera", "top", "--objects", "none")
    info = json.loads((tmp_path / "meta/info.json").read_text())
    assert OBJECTS not in info["features"] and info["features"][IMAGE]["shape"] == [25, 33, 3]
    second = pq.read_table(tmp_path / "meta/episodes/chunk-000/file-000.parquet").to_pylist()[1]
    file, start, end = (second[f"videos/{IMAGE}/{key}"] for key in ("file_index", "from_timestamp", "to_timestamp"))
    assert (file, start) == pytest.approx(place)
    with av.open(str(tmp_path / info["video_path"].format(video_key=IMAGE, chunk_index=0, file_index=file))) as video:
        frames = [frame for frame in video.decode(video=0) if start - 1e-4 < frame.time < end - 1e-4]
    np.testing.assert_allclose([frame.time for frame in frames], start + np.arange(7) / 30, atol=1e-5)
    wanted = rendered(lab[1], episodes / "b", "top")
    apart = np.abs(np.array([frame.to_ndarray(format="rgb24") for frame in frames])[:, None] - wanted.astype(int))
    errors = apart.mean((2, 3, 4))
    assert frames[0].key_frame and errors.argmin(1).tolist() == list(range(7)) and errors.diagonal().max() < 3
    np.testing.assert_allclose(second[f"stats/{IMAGE}/std"], (wanted / 255).std((0, 1, 2)).reshape(3, 1, 1))


def test_a_gripper_camera_that_was_added_later_is_stored_without_loss(lab, episodes, tmp_path, pq):
    run("export", episodes / "a", "--out", tmp_path, "--scene", lab[0] / "later.yaml", "--camera", "on/hand", "--png")
    files = pq.read_table(tmp_path / "data/chunk-000/file-000.parquet")["observation.images.on_hand"].to_pylist()
    stored = [cv2.imdecode(np.frombuffer(file["bytes"], np.uint8), cv2.IMREAD_COLOR)[..., ::-1] for file in files]
    np.testing.assert_array_equal(stored, rendered(load_scene(lab[0] / "later.yaml"), episodes / "a", "on/hand"))


def test_tool_actions_particles_and_contacts(lab, episodes, tmp_path):
    flags = ["--action", "tool", "--objects", "particles", "--contacts", "--rate", 10, "--outcome", "success"]
    (data,), x = arrays(tmp_path, episodes, *flags), np.array([0, 0.03, 0.06, 0.09])
    np.testing.assert_allclose(data["timestamp"], [0, 0.1, 0.2, 0.3])
    np.testing.assert_allclose(data[STATE][:, :2], np.c_[x, x - 0.1], atol=1e-6)
    np.testing.assert_allclose(data["action"][:3, 0], x[:3] - 0.1 + 0.07, atol=1e-6)  # the last before the next row
    np.testing.assert_allclose(data["observation.contacts"][:, -1], x, atol=1e-6)
    np.testing.assert_allclose(data[OBJECTS].reshape(4, -1, 3).mean(1)[:, 0], x, atol=2e-3)
    assert data[OBJECTS].shape[1] == 3 * len(lab[1].bodies[0].particles) and data["task"] == "Push."


def test_quaternions_keep_their_sign(episodes, tmp_path):
    quaternions = np.concatenate([data[OBJECTS][:, 3:] for data in arrays(tmp_path, episodes)])
    assert (quaternions[:, 3] > 0).all()


def test_a_task_gives_the_vectors_the_rate_and_success(lab, tmp_path):
    folder, named = lab[0] / "of a task", {"name": "slide", "options": {"goal": 0.05}}
    scene = "--scene", lab[1].path  # whose shapes are built already
    for name, task in (("live", None), ("planned", named)):
        record(folder, lab[1], name, 10, "unknown", task=task)
    with pytest.raises(UserError, match=r"'slide'.*--task"):
        arrays(tmp_path, folder)
    for data in arrays(tmp_path, folder, *scene, "--task", TASK):
        np.testing.assert_allclose(data[OBJECTS], np.c_[[0, 0.03, 0.06, 0.09], np.zeros(4)], atol=1e-6)
        assert data["next.success"].tolist() == [False, True, True, True] and data["task"] == "Slide it."
    assert read_manifest(tmp_path)["task"] == named
    assert not arrays(tmp_path, folder, *scene, "--task", TASK, "--option", "goal=1", "--overwrite")[1][
        "next.success"
    ].any()
    assert arrays(tmp_path, folder, *scene, "--no-task", "--overwrite")[1][OBJECTS].shape == (10, 7)


def test_real_frames_and_objects_that_are_not_located(lab, tmp_path):
    scene, lens = lab[1], Intrinsics(16, 12, 20.0, 20.0, 7.5, 5.5)
    first, ticks = Twin(scene).step(Observation(0, (), {"gantry": np.zeros(1)})), []
    for tick in range(9):
        now_ns, status = tick * 10**8, Status.TRACKED if tick else Status.LOCATING
        frames = [Frame("front", now_ns, np.full((12, 16, 3), [50 * tick, 0, 0], np.uint8), lens)] if tick < 3 else []
        snapshot = replace(first, time_ns=now_ns, objects={"box": replace(first.objects["box"], status=status)})
        ticks.append((Observation(now_ns, tuple(frames[: int(tick > 0)]), {"gantry": np.zeros(1)}), snapshot))
    path = write_ticks(lab[0] / "live", scene, ticks)
    flags = "--real-camera", "front", "--camera", "top", "--scene", scene.path
    said = run("export", path, "--out", tmp_path, "--format", "npz", *flags)
    data = np.load(tmp_path / "data/episode-000000.npz")
    np.testing.assert_allclose(data["observation.images.front"][:, 5, 5, 0], [50, 50, *[100] * 7], atol=3)
    assert "in 1 rows, the frame of 'front'" in said and "locating or lost in 1 rows" in said
    shows_red = (data[IMAGE][..., 0] > 2.0 * data[IMAGE][..., 1]).any((1, 2))
    assert data["located"].tolist() == shows_red.tolist() == [False, *[True] * 8]
    with pytest.raises(UserError, match="Did you mean 'front'"):
        arrays(tmp_path / "other", path, "--real-camera", "fornt", "--scene", scene.path)


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--camera", "tpo"], "no virtual camera 'tpo'"),
        (["--camera", "front"], "--real-camera"),
        (["--real-camera", "front"], "kept no camera frames"),
        (["--camera", "top", "--real-camera", "top"], "Two cameras"),
        (["--task", TASK, "--rate", 5], "sets the action and the rate"),
        (["--option", "goal=1"], "--task"),
        (["--outcome", "failure"], "--outcome success"),
    ],
)
def test_a_refusal_leaves_nothing(episodes, tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        arrays(tmp_path / "new/out", episodes / "a", *flags)
    assert not list(tmp_path.iterdir())


def test_only_an_export_is_replaced_and_only_by_a_whole_one(lab, episodes, tmp_path):
    arrays(tmp_path, episodes)
    (tmp_path / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(UserError, match="--overwrite"):
        arrays(tmp_path, episodes)
    bare = [[0, 1], States(joints={"gantry": np.zeros((2, 1))}), Targets()]
    partial = write_episode(lab[0] / "partial", lab[1], *bare, text="", outcome="success")
    with pytest.raises(UserError, match="no state of 'box'"):
        arrays(tmp_path, episodes, partial, "--overwrite", "--scene", lab[1].path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    assert len(arrays(tmp_path, episodes / "a", "--overwrite")) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "meta", "notes.txt"]
    (tmp_path / MANIFEST).unlink()
    with pytest.raises(UserError, match="no export wrote"):
        arrays(tmp_path, episodes, "--overwrite")


def test_a_stop_while_the_parts_are_swapped_keeps_the_earlier_export(episodes, tmp_path, monkeypatch):
    arrays(tmp_path, episodes)
    rename, calls = Path.rename, iter(range(100))

    def stopped_at_the_last(path, target):
        if next(calls) == 3:
            raise SystemExit(130)
        rename(path, target)

    monkeypatch.setattr(Path, "rename", stopped_at_the_last)
    with pytest.raises(SystemExit):
        export([episodes / "a"], tmp_path, Request(format="npz", overwrite=True))
    assert len(read_manifest(tmp_path)["episodes"]) == len(list(tmp_path.glob("data/*"))) == 2


def test_without_pyarrow_the_extra_is_named(episodes, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "realissim.learning.export_lerobot", raising=False)
    with pytest.raises(UserError, match="`export` extra"):
        run("export", episodes, "--out", tmp_path)


def test_the_first_format_opens_and_a_newer_one_is_refused(tmp_path):
    shutil.copytree(Path(__file__).parent / "formats/export-1", tmp_path, dirs_exist_ok=True)
    manifest = read_manifest(tmp_path)
    assert manifest["task"]["name"] == "pusht" and manifest["rate"] == 10
    (tmp_path / MANIFEST).write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(UserError, match="Upgrade"):
        read_manifest(tmp_path)


def test_statistics_of_more_rows_than_are_kept(monkeypatch):
    monkeypatch.setattr(export_statistics, "_KEPT", 1000)
    rows, statistics = (
        np.sort(np.random.default_rng(0).normal(1000, 1, (5000, 2)), 0),
        export_statistics.VectorStatistics(),
    )
    for part in np.array_split(rows, 37):
        statistics.add(part)
    np.testing.assert_allclose(statistics.as_json()["std"], rows.std(0), rtol=1e-9)
    np.testing.assert_allclose(statistics.as_json()["q90"], np.quantile(rows, 0.9, axis=0), atol=0.03)

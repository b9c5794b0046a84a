import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import yaml
from cli import shell
from staging import box, flakes, posed, ribbon
from tabletop import at, gantry

from realissim import Twin, UserError, load_scene, open_recording, replay, sample
from realissim.cli.render import render
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.description import Scene, VirtualCamera
from realissim.scene.shapes import Particles
from realissim.twin.results import Results, format_time
from realissim.twin.stored_run import StoredRun
from realissim.twin.virtual import VirtualCameras

FORMATS = Path(__file__).parent / "formats"
DOWN = [1, 0, 0, 0]
CAMERAS = {
    "top/view": {"pose": {"position": [0.45, -0.25, 0.8], "orientation": DOWN}, "size": [121, 91], "rate": 10},
    "wrist": {
        "parent_link": "tip",
        "pose": {"position": [0.04, 0, 0.05], "orientation": DOWN},
        "size": [64, 64],
        "fov": 2,
    },
}
TICKS = 7


def variant(scene_path, name, change):
    content = yaml.safe_load(scene_path.read_text())
    change(content)
    scene_path.with_name(name).write_text(yaml.safe_dump(content))
    return scene_path.with_name(name)


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    """A scene, a run of it, and its cameras' views of the live snapshots."""
    folder = tmp_path_factory.mktemp("render") / "a lab"
    shutil.copytree(sample.FOLDER, folder)
    path = variant(folder / "scene.yaml", "scene.yaml", lambda content: content.update(virtual_cameras=CAMERAS))
    scene, live = load_scene(path), []
    twin, cameras = Twin(scene), VirtualCameras(scene)
    recording, results = open_recording(sample.RECORDING, scene), Results(folder / "run")
    with recording, replay(recording, scene, 30) as ticks, results:
        for _, observation in zip(range(TICKS), ticks, strict=False):
            results.add(snapshot := twin.step(observation), 0.001)
            live.append((snapshot.time_ns, cameras.render(snapshot, scene.virtual_cameras)))
    return path, folder / "run", live


def frames(folder):
    with (folder / "frames.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_files_hold_the_same_pixels_as_the_live_views(tracked, tmp_path):
    scene, run, live = tracked
    done = shell.succeeds("render", scene, run, "--out", tmp_path, "--png", "--depth", "--labels")
    assert "top/view: 3 pictures" in done.stdout
    for name, folder, expected in (("top/view", tmp_path / "top_view", live[::3]), ("wrist", tmp_path / "wrist", live)):
        info = json.loads((folder / "camera.json").read_text())
        for row, (time_ns, images) in zip(frames(folder), expected, strict=True):
            image, stem = images[name], f"{int(row['frame']):06d}"
            assert row["time"] == format_time(time_ns)
            assert [float(value) for value in list(row.values())[2:]] == pytest.approx(image.X_WC, abs=1e-6)
            assert (cv2.imread(str(folder / f"color/{stem}.png"))[..., ::-1] == image.rgb).all()
            assert (np.load(folder / f"depth/{stem}.npy") == image.depth).all()
            assert (cv2.imread(str(folder / f"labels/{stem}.png"), cv2.IMREAD_UNCHANGED) == image.labels).all()
        assert (info["format"], info["name"], info["K"]) == (1, name, image.intrinsics.matrix.tolist())
        assert {info["labels"][str(label)] for label in np.unique(image.labels)[1:]} >= {"tblock", "arm/pusher"}


def test_a_video_replaces_earlier_pictures_only_on_request(tracked, tmp_path):
    scene, run, live = tracked
    render(scene, run, tmp_path, ["top/view"], ["color", "depth"], overwrite=False)
    (tmp_path / "top_view/depth/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        render(scene, run, tmp_path, [], [], overwrite=False)
    render(scene, run, tmp_path, ["top/view"], [], overwrite=True)
    files = sorted(path.name for path in tmp_path.rglob("*"))
    assert files == ["camera.json", "color.mp4", "depth", "frames.csv", "notes.txt", "top_view"]
    with av.open(str(tmp_path / "top_view/color.mp4")) as video:
        decoded = list(video.decode(video=0))
    assert [frame.time for frame in decoded] == pytest.approx([0, 0.1, 0.2])
    assert np.abs(decoded[2].to_ndarray(format="rgb24")[:91, :121] - live[6][1]["top/view"].rgb.astype(int)).mean() < 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda scene: scene.pop("virtual_cameras"), "has no virtual camera. Add one"),
        (lambda scene: scene["virtual_cameras"].update(wrists=scene["virtual_cameras"].pop("wrist")), "mean 'wrists'"),
        (lambda scene: scene["objects"].update(cup=scene["objects"].pop("tblock")), "another scene.*tblock.*cup"),
        (lambda scene: scene["objects"]["tblock"].update(scale=0.5), "another scene.*another size"),
        (lambda scene: scene["robots"].update(other=scene["robots"].pop("arm")), "another scene.*robot 'arm'"),
        (lambda scene: scene["robots"]["arm"].pop("urdf"), "Add `urdf`"),
    ],
)
def test_a_scene_that_does_not_fit_is_refused(tracked, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        render(variant(tracked[0], "other.yaml", change), tracked[1], tmp_path / "out", ["wrist"], [], overwrite=False)
    assert not (tmp_path / "out").exists()


def test_wrong_folders_are_refused(tracked, tmp_path):
    scene, run, _ = tracked
    with pytest.raises(UserError, match=r"holds no poses\.csv"):
        render(scene, tmp_path, tmp_path / "out", [], [], overwrite=False)
    with pytest.raises(UserError, match="is not a folder"):
        render(scene, run, scene / "out", [], [], overwrite=False)


def test_a_run_from_before_joints_were_stored_is_drawn_without_the_robot(tracked, tmp_path, capsys):
    scene, run, _ = tracked
    old = shutil.copytree(run, tmp_path / "old", ignore=shutil.ignore_patterns("states.jsonl"))
    render(scene, old, tmp_path / "out", [], ["labels"], overwrite=False)
    warnings = capsys.readouterr().err
    assert "stored no joints" in warnings and "wrist made no picture" in warnings
    assert np.unique(cv2.imread(str(tmp_path / "out/top_view/labels/000002.png"), -1)).tolist() == [0, 1]
    with pytest.raises(UserError, match="wrist made no picture"):
        render(scene, old, tmp_path / "out", ["wrist"], [], overwrite=False)


def test_the_first_format_of_results_still_opens():
    snapshots = list(StoredRun(FORMATS / "1").snapshots(Scene(objects=(box("cup"), box("lid, red")))))
    assert [snapshot.time_ns % 10**9 for snapshot in snapshots] == [1, 500_000_001] * 3
    assert snapshots[5].objects["cup"].pose.tolist() == [0.05, 0.2, 0.3, 0, 0, 0.6, 0.8]


CORNERS = np.array([[-0.02, 0, 0], [0.02, 0, 0], [0, 0.03, 0]])
CHIP = box("chip", gaussians=flakes(CORNERS, 0.01, (1, 0, 0)), particles=Particles(CORNERS, np.full(3, 0.01)))
BUSY = Scene(robots=(gantry((0, -0.1, 0.06)),), objects=(ribbon("time"), CHIP))


def busy_snapshots():
    """The robot is heard late, and colours are learnt, kept, refined and forgotten."""
    rng, learnt = np.random.default_rng(0), np.float32([[0, 1, 0], [0, 0, 1], [1, 1, 0]])
    for tick, colors in enumerate([None, learnt, learnt, learnt * np.float32([[1], [0.5], [1]]), None]):
        places = {"chip": at(0.01 * tick, 0.1), "time": ribbon().particles.positions + rng.uniform(0, 0.01, (11, 3))}
        joints, known = {"gantry": [0.1 / tick]} if tick else {}, {} if colors is None else {"chip": colors}
        snapshot = posed(BUSY, places, joints, {"time": "lost" if tick else "locating"}, tick, colors=known)
        snapshot.deformables["time"].particle_orientations[:] = poses.quaternion_from_rotvec(np.r_[0.2 * tick, 0, 0])
        yield snapshot


@pytest.fixture
def busy(tmp_path):
    with Results(tmp_path) as results:
        for snapshot in busy_snapshots():
            results.add(snapshot, 0.001)
    return tmp_path


@pytest.mark.parametrize("stored", [None, FORMATS / "states-1"], ids=["written now", "format 1"])
def test_deformables_and_learnt_colours_are_drawn_again_exactly(busy, stored):
    camera = VirtualCamera("top", Intrinsics.from_fov(1, 96, 96), poses.make((0, 0, 0.4), (1, 0, 0, 0)))
    cameras = VirtualCameras(BUSY)
    for pair in zip(busy_snapshots(), StoredRun(stored or busy).snapshots(BUSY), strict=True):
        live, again = (cameras.render(snapshot, [camera])["top"] for snapshot in pair)
        assert all((getattr(live, name) == getattr(again, name)).all() for name in ("rgb", "depth", "labels"))
    assert np.unique(again.labels).tolist() == [0, 1, 2, 4]


def test_a_line_cut_by_a_kill_is_skipped_and_damage_is_named(busy):
    text = (busy / "states.jsonl").read_text()
    (busy / "states.jsonl").write_text(text[:-40])
    assert len(list(StoredRun(busy).snapshots(BUSY))) == 4
    for damaged, message in (
        (text.replace('"format":1', '"format":2'), "Upgrade realissim"),
        (text.replace('"pose":[0.0,', '"pose":[NaN,'), "is damaged"),
        (text.replace('"particles":"', '"particles":"AAAA'), "is damaged"),
        (text.replace("}}", "}", 2), "is damaged"),
        ("", "is damaged"),
    ):
        (busy / "states.jsonl").write_text(damaged)
        with pytest.raises(UserError, match=message):
            list(StoredRun(busy).snapshots(BUSY))


def test_a_deformable_or_a_scan_of_another_resolution_is_refused(busy):
    longer = replace(ribbon("time"), particles=Particles(np.zeros((12, 3)), np.ones(12)))
    for objects, message in (
        ((longer, CHIP), "11 particles"),
        ((ribbon("time"), replace(CHIP, gaussians=box().gaussians)), "3 Gaussians"),
    ):
        with pytest.raises(UserError, match=message):
            list(StoredRun(busy).snapshots(replace(BUSY, objects=objects)))

"""Scenes to scan or to calibrate from: what they withhold, and that their truth fits their pictures."""

import json
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
import yaml

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.rig.record import record
from realissim.rig.renderer import Renderer
from realissim.rig.scenarios import SCENARIOS, stage
from realissim.rig.scoring import load_truth
from realissim.rig.sensor import Sensor
from realissim.scene.schema import read_scene_file

pytestmark = pytest.mark.usefixtures("mujoco")


def played(name, seed):
    director = stage(name, seed)
    times = list(director.perform(SCENARIOS[name].script(director)))
    assert 6 <= times[-1] / 1e9 <= 7
    return director


def travel(director, name):
    return np.linalg.norm(director.world.prop_pose(name)[:2] - director.props[name].pose[:2])


def upness(director, name):
    return poses.rotation_matrix(director.world.prop_pose(name)[3:])[2, 2]


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_the_seed_sets_the_count_and_props_start_without_overlap(seed):
    director = stage("scan", seed)
    director.world.step()
    assert len(director.props) == 1 + seed
    assert director.world.data.contact.dist.min(initial=0) > -0.0003


def test_clutter_is_stirred_and_its_carton_falls():
    director = played("scan", 4)
    assert sum(travel(director, name) > 0.02 for name in director.props) >= 4
    assert upness(director, "carton") == pytest.approx(0, abs=0.05)


def test_the_hard_scene_moves_the_pair_and_the_card_and_shows_the_underside():
    director = played("scan-hard", 1)
    assert min(travel(director, name) for name in ("first", "second", "card")) > 0.04
    carton = director.world.prop_pose("carton")
    below = poses.rotate(carton[3:], np.array([0, 0, -1.0]))
    assert max((camera.pose[:3] - carton[:3]) @ below for camera in director.world.layout.cameras) > 0.2


def test_the_wrist_camera_looks_from_all_round_before_anything_moves():
    director, bearings = stage("scan-wrist", 1), []
    for time_ns in director.perform(SCENARIOS["scan-wrist"].script(director)):
        x, y, _ = poses.rotate(director.world.camera_pose("wrist")[3:], np.array([0, 0, 1.0]))
        bearings.append(np.arctan2(y, x))
        if time_ns == 3e9:
            break
    assert np.ptp(np.unwrap(bearings)) > 4.5
    assert max(travel(director, name) for name in director.props) < 1e-4


def test_raw_depth_comes_once_with_noise_and_holes(opengl):
    world = stage("scan", 2).world
    camera = replace(world.layout.cameras[0], phase=0, rate=1000)
    sensor = Sensor(camera, np.random.default_rng(0))
    with closing(Renderer(world)) as renderer:
        ideal, labels = renderer.depth_and_labels(camera.intrinsics, camera.pose)
        depth = sensor.poll(world, renderer).depth
        world.step(), world.step()
        assert sensor.poll(world, renderer).depth is None
    assert (depth - ideal)[(abs(ideal - 0.65) < 0.03) & (depth > 0)].std() == pytest.approx(0.002, rel=0.1)
    outline = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    assert 0.005 < (depth[(ideal > 0) & (ideal < 1)] == 0).mean() < 0.05 < 0.2 < (depth[outline] == 0).mean()
    assert not depth[ideal > 3].any()


def test_near_and_the_heldout_view_lie_on_the_true_meshes(opengl, tmp_path):
    objects = yaml.safe_load(record("scan-hard", tmp_path, 1, duration=0.1).read_text())["objects"]
    assert load_truth(tmp_path).scanned == set(objects)
    assert not list(tmp_path.glob("*.obj"))
    with np.load(tmp_path / "heldout.npz") as view, np.load(tmp_path / "truth.npz") as truth:
        assert view["names"].tolist() == list(objects)
        lens = Intrinsics.from_matrix(view["K"], *view["depth"].shape[::-1])
        for label, (name, entry) in enumerate(objects.items(), start=1):
            assert entry.keys() == {"kind", "near"}
            y, x = (each[::10] for each in np.nonzero(view["labels"] == label))
            seen = poses.transform_points(view["X_WC"], lens.unproject(np.c_[x, y], view["depth"][y, x]))
            points = poses.transform_points(poses.invert(truth[f"{name}.pose"][0]), np.vstack([seen, entry["near"]]))
            mesh = trimesh.load_mesh(tmp_path / "truth" / f"{name}.obj")
            assert len(seen) > 10
            assert trimesh.proximity.closest_point_naive(mesh, points)[1].max() < 0.0015


@pytest.mark.parametrize("name", ["board", "board-on-arm"])
def test_opencv_finds_the_boards_corners_where_the_truth_puts_them(opengl, name):
    world = stage(name, 1).world
    board, camera = world.layout.board, world.layout.cameras[0]
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, board.dictionary))
    pattern = cv2.aruco.CharucoBoard(board.squares, board.square, board.marker, dictionary)
    X_WC = world.camera_pose(camera.name)
    with closing(Renderer(world)) as renderer:
        corners, ids, _, _ = cv2.aruco.CharucoDetector(pattern).detectBoard(renderer.color(camera.intrinsics, X_WC))
    X_WB = poses.compose(world.link_pose(board.parent_link), board.pose) if board.parent_link else board.pose
    points = poses.transform_points(poses.compose(poses.invert(X_WC), X_WB), pattern.getChessboardCorners())
    misses = corners.reshape(-1, 2) - camera.intrinsics.project(points[ids.ravel()])
    assert len(ids) >= 12
    # OpenCV releases differ by half a pixel in where they put ChArUco corners.
    assert min(np.median(np.abs(misses - shift)) for shift in (0, 0.5)) < 0.15


@pytest.mark.parametrize("name", ["board-on-arm", "board-wrist"])
def test_the_tour_stops_a_dozen_times_and_turns_about_all_axes(name):
    director, stops = stage(name, 1), []
    for time_ns in director.perform(SCENARIOS[name].script(director)):
        if time_ns % 1_100_000_000 == 1e9:
            assert np.abs(director.world.joint_velocities).max() < 0.001
            stops.append(director.world.link_pose("tip"))
    assert len(stops) == 12
    turns = poses.displacement(np.array(stops[:-1]), np.array(stops[1:]))[:, 3:]
    assert np.linalg.svd(turns)[1].min() > 0.15


def test_only_the_truth_knows_the_board_and_the_cameras(opengl, tmp_path):
    camera = read_scene_file(record("board-wrist", tmp_path, 1, duration=0.1)).cameras["wrist"]
    notes = json.loads((tmp_path / "truth.json").read_text())
    assert camera.pose is None
    assert notes["cameras"]["wrist"]["parent_link"] == "arm/pusher"
    assert notes["board"].keys() == {"squares", "square", "marker", "dictionary", "pose"}

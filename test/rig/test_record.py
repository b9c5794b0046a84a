import json
from collections import defaultdict

import numpy as np
import pytest

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.recording.source import open_recording
from realissim.rig import arm
from realissim.rig.record import record
from realissim.rig.scoring import load_truth
from realissim.scene.loader import load_scene


def read_back(folder):
    scene, by_topic = load_scene(folder / "scene.yaml"), defaultdict(list)
    with open_recording(folder / "recording", scene) as recording:
        items = list(recording.messages())
        assert recording.warnings == []
    assert (np.diff([item.received_ns for item in items]) >= 0).all()
    for item in items:
        by_topic[item.topic].append(item.message)
    return scene, by_topic


def test_depth_and_masks_of_fixed_and_wrist_cameras_land_on_the_true_object(opengl, tmp_path):
    import trimesh

    told = []
    assert record("wrist", tmp_path, seed=1, duration=0.2, on_progress=told.append) == tmp_path / "scene.yaml"
    assert told[-1] == 0.2
    scene, by_topic = read_back(tmp_path)
    joints = by_topic["/joint_states"]
    assert len(joints) == 21
    assert tuple(joints[0].name) == arm.JOINTS
    X_WL = scene.robots[0].link_poses(np.array(joints[0].position))
    ((name, track),) = load_truth(tmp_path).poses.items()
    hull = trimesh.load_mesh(tmp_path / f"{name}.obj").convex_hull
    for camera in scene.cameras:
        topics = (camera.image_topic, camera.info_topic, camera.depth_topic, camera.mask_topic)
        assert [len(by_topic[topic]) for topic in topics] == [6] * 4
        _, info, depth, mask = (by_topic[topic][0] for topic in topics)
        X_WC = (
            poses.compose(X_WL[scene.link_index[camera.parent_link]], camera.pose)
            if camera.parent_link
            else camera.pose
        )
        y, x = np.nonzero(np.reshape(mask.data, (info.height, info.width)))
        metres = np.frombuffer(depth.data, np.uint16).reshape(info.height, info.width)[y, x] / 1000
        points_C = Intrinsics.from_matrix(np.reshape(info.k, (3, 3)), info.width, info.height).unproject(
            np.c_[x, y], metres
        )
        points_O = poses.transform_points(poses.compose(poses.invert(track[0]), X_WC), points_C)
        outside = ((points_O[:, None] - hull.triangles_center) * hull.face_normals).sum(-1).max(1)
        assert len(outside) > 500
        assert np.abs(outside).mean() < 0.001


@pytest.mark.parametrize("scenario", ["textured", "collide", "jump", "cameras", "sample"])
def test_a_short_recording_loads_with_its_scene_and_truth(opengl, tmp_path, scenario):
    if scenario == "sample":
        pytest.importorskip("av")
    folder = tmp_path / "new folder"
    record(scenario, folder, duration=0.1)
    scene, by_topic = read_back(folder)
    truth, notes = load_truth(folder), json.loads((folder / "truth.json").read_text())
    assert all(by_topic[camera.info_topic] for camera in scene.cameras)
    assert list(truth.poses) == [body.name for body in scene.bodies]
    assert len(scene.fixtures) == (scenario == "collide")
    for body in scene.bodies:
        assert body.has_color
        assert 0.03 < abs(body.mass / notes["objects"][body.name]["mass"] - 1) < 0.25
        assert 0.03 < abs(body.friction / notes["objects"][body.name]["friction"] - 1) < 0.25
        if scenario == "jump":
            assert body.pose is None
        else:
            assert body.pose[:3] == pytest.approx(truth.poses[body.name][0, :3], abs=0.0031)


def test_earlier_results_are_never_overwritten(tmp_path):
    kept = tmp_path / "notes.txt"
    kept.write_text("mine")
    for target in (tmp_path, kept):
        with pytest.raises(UserError, match="already exists"):
            record("push", target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_folder_that_cannot_be_made_is_explained(opengl, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot write"):
        record("push", tmp_path / "file" / "out")

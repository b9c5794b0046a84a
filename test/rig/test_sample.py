"""The packaged sample is whole and agrees with its truth. None of this needs MuJoCo."""

from collections import Counter

import cv2
import numpy as np
import pytest
import trimesh

from realissim import sample
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.recording import messages
from realissim.recording.source import open_recording
from realissim.rig import arm
from realissim.rig.scoring import load_truth
from realissim.scene.loader import load_scene


def silhouette(corners_C, intrinsics):
    """Of triangles [F, 3, 3]. It is drawn four times larger because OpenCV fills every pixel that an edge touches."""
    fine = intrinsics.resized(4 * intrinsics.width, 4 * intrinsics.height)
    canvas = np.zeros((fine.height, fine.width), np.uint8)
    for triangle in fine.project(corners_C).round().astype(np.int32):
        cv2.fillConvexPoly(canvas, triangle, 255)
    return cv2.resize(canvas, (intrinsics.width, intrinsics.height), interpolation=cv2.INTER_AREA) > 127


def test_it_is_small_and_has_the_rigs_arm():
    files = [path for path in sample.FOLDER.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert sum(path.stat().st_size for path in files) <= 3_000_000
    assert (sample.FOLDER / "arm.urdf").read_text() == arm.URDF.read_text()


def test_the_block_travels_and_turns():
    track = load_truth(sample.FOLDER).poses["tblock"]
    moves = poses.displacement(track[:-1], track[1:])
    assert np.linalg.norm(moves[:, :3], axis=1).sum() > 0.2
    assert np.degrees(np.abs(moves[:, 5]).sum()) > 90


def test_every_frame_decodes_and_shows_the_block_where_the_truth_has_it():
    scene, truth = load_scene(sample.SCENE), load_truth(sample.FOLDER)
    corners_O = trimesh.load_mesh(sample.FOLDER / "tblock.obj").triangles
    cameras = {camera.name: camera for camera in scene.cameras}
    counts, matrices, covered = Counter(), {}, []
    with open_recording(sample.RECORDING, scene) as recording:
        for item in recording.messages():
            name, message = item.topic.split("/")[1], item.message
            if item.type == messages.CAMERA_INFO:
                matrices[name] = np.reshape(message.k, (3, 3))
                continue
            counts[name] += 1
            if item.type == messages.IMAGE and counts[name] % 15 == 1:
                bgr = message.data.reshape(message.height, message.width, 3).astype(int)
                blue = (bgr[..., 0] > 2.5 * bgr[..., 2]) & (bgr[..., 0] > 60)
                X_WO = truth.poses_at("tblock", np.array([item.received_ns / 1e9]))[0]
                X_CO = poses.compose(poses.invert(cameras[name].pose), X_WO)
                lens = Intrinsics.from_matrix(matrices[name], message.width, message.height)
                expected = silhouette(poses.transform_points(X_CO, corners_O), lens)
                assert (blue & ~expected).sum() <= 0.01 * expected.sum()
                covered.append((blue & expected).sum() / expected.sum())
        assert recording.warnings == []
        assert (recording.start_ns / 1e9, recording.end_ns / 1e9) == pytest.approx(truth.times[[0, -1]], abs=0.01)
    assert counts == {"front": 210, "left": 210, "right": 210, "joint_states": 701}
    assert np.median(covered) > 0.8  # the arm hides the rest

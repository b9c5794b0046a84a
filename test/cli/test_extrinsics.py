from contextlib import suppress

import numpy as np
import pytest
from boards import BOARD, LENS, URDF, X_WB, X_WC, assert_close, photograph, write_bag
from cli import shell
from cli.inline import run

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene.links import robot_from_urdf
from realissim.scene.schema import read_scene_file

X_CB = poses.compose(poses.invert(X_WC), X_WB)
X_WR = poses.make((0.02, 0, 0.01), (0, 0, 0.6, 0.8))
SCENE = """\
cameras:
  front: {image_topic: /front/image, info_topic: /front/info, depth_topic: /front/depth}  # by the door
  wrist: {image_topic: /wrist/image, info_topic: /wrist/info, parent_link: hand}
robots:
  arm: {urdf: arm.urdf, pose: {position: [0.02, 0, 0.01], orientation: [0, 0, 0.6, 0.8]}}
objects:
  cup: {near: [0, 0, 0]}
"""


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "arm.urdf").write_text(URDF)
    (tmp_path / "scene.yaml").write_text(SCENE)
    return tmp_path / "scene.yaml"


def pose(scene, camera):
    scene.write_text(scene.read_text().replace(", parent_link: hand}", "}"))
    return read_scene_file(scene).cameras[camera].pose.array


def tour(folder):
    joints = np.random.default_rng(0).uniform(-1, 1, (8, 6)) * (0.03, 0.03, 0.03, 0.15, 0.15, 0.15)
    return joints, robot_from_urdf("arm", URDF, folder=folder, pose=X_WR).link_poses(joints)[:, -1]


def test_a_still_board_is_the_world_or_is_where_it_is_said_to_be(scene):
    X_BC = poses.invert(X_CB)
    rays = poses.rotate(X_BC[3:], LENS.unproject(np.dstack(np.mgrid[: LENS.height, : LENS.width][::-1]), 1.0))
    bag = write_bag(scene.parent / "bag", {"front": [photograph(X_CB)] * 2}, depth=-X_BC[2] / rays[..., 2])
    given, out = ("extrinsics", scene, bag, "--camera", "front"), scene.parent / "new/scene.yaml"
    with pytest.raises(UserError, match="under the ground"):
        run(*given, "--square", 0.04, "--board-pose", 0, 0, 0, 1, 0, 0, 0)
    assert "a square is 0.0400 m, not 0.035" in run(*given, "--square", 0.035, "--out", out)
    assert "arm, wrist, cup are kept" in run(*given, "--square", 0.04, "--out", out)
    assert_close(pose(out, "front"), X_BC)
    assert scene.read_text() == SCENE
    printed = run(*given, *BOARD.options.split(), "--board-pose", *X_WB)
    assert "front: 1 view in 2 pictures" in printed and "Warning" not in printed
    assert "# by the door" in scene.read_text() and scene.with_suffix(".yaml.bak").read_text() == SCENE
    assert_close(pose(scene, "front"), X_WC)


def test_a_board_on_a_link_gives_poses_in_the_world(scene):
    (joints, X_WH), X_HB = tour(scene.parent), poses.compose(poses.invert(X_WR), X_WB)
    pictures = [photograph(poses.compose(poses.invert(X_WC), X)) for X in poses.compose(X_WH, X_HB)]
    bag = write_bag(scene.parent / "bag", {"front": pictures}, joints)
    given = ("extrinsics", scene, bag, "--square", 0.04, "--board-link")
    with pytest.raises(UserError, match="Did you mean 'hand'"):
        run(*given, "hnad")
    with pytest.raises(UserError, match=r"No picture came from wrist.*--camera"):
        run(*given, "hand")
    assert "front: 8 views" in run(*given, "hand", "--camera", "front")
    assert_close(pose(scene, "front"), X_WC)


def test_a_wrist_camera_places_itself_and_through_the_board_a_fixed_one(scene):
    (joints, X_WH), X_HC = tour(scene.parent), poses.compose(poses.invert(X_WR), X_WC)
    wrist = [photograph(poses.compose(poses.invert(X), X_WB)) for X in poses.compose(X_WH, X_HC)]
    bag = write_bag(scene.parent / "bag", {"wrist": wrist, "front": [photograph(X_CB)] * len(wrist)}, joints)
    run("extrinsics", scene, bag, "--square", 0.04)
    assert_close(pose(scene, "wrist"), X_HC)
    assert_close(pose(scene, "front"), X_WC)


def test_live_topics_without_tf(ros, scene, monkeypatch):
    def succeeds():
        with suppress(UserError):  # until the player has started
            return run(*given, "--seconds", 1.5)

    for name in ("ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_DOMAIN_ID"):
        monkeypatch.setenv(name, shell.environment()[name])
    bag = write_bag(scene.parent / "bag", {"front": [photograph(X_CB)] * 2})
    played = scene.with_name("played.yaml")
    played.write_text("cameras: {front: {image_topic: /front/image, info_topic: /front/info}}")
    given = ("extrinsics", played, "--square", 0.04)
    with pytest.raises(UserError, match="nobody publishes /front/image"):
        run(*given, "--seconds", 0.1)
    with shell.started("play", played, bag, "--loop") as player:
        shell.wait_until(succeeds, player)
    assert_close(pose(played, "front"), poses.invert(X_CB))


def test_a_board_to_print_replaces_nothing_unasked(tmp_path):
    assert "--squares 7x5 --square 0.035" in run("board", tmp_path / "board.pdf")
    with pytest.raises(UserError, match="--overwrite"):
        run("board", tmp_path / "board.pdf")
    with pytest.raises(UserError, match="72 markers"):
        run("board", tmp_path / "large.pdf", "--squares", "12x12", "--dictionary", "dict_4x4_50")

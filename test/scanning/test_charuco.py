from dataclasses import replace

import cv2
import numpy as np
import pytest
from boards import BOARD, LENS, URDF, X_WB, X_WC, assert_close, photograph, true_pixels
from PIL import Image

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scanning.charuco_board import Board, write_page
from realissim.scanning.charuco_corners import find_corners, find_markers, place_pattern
from realissim.scanning.charuco_fit import fit
from realissim.scanning.charuco_views import Collector, View
from realissim.scene.description import Camera, Scene
from realissim.scene.links import robot_from_urdf
from realissim.scene.observation import Frame, Observation

X_CB = poses.compose(poses.invert(X_WC), X_WB)


def corners(grey, board=BOARD):
    return find_corners(board, grey, place_pattern(board, find_markers(board, grey)))


def collected(pictures, board=BOARD):
    collector = Collector(Scene(cameras=(Camera("front", "/image", "/info"),)), board, None)
    for index, rgb in enumerate(pictures):
        collector.add(Observation(index * 10**8, (Frame("front", index * 10**8, rgb, LENS),)))
    return collector.views()


def toured(rng, count=15, turns=(0.3, 0.3, 0.3), robot_error=0.0):
    """Views of a board on a hand that moves about the world's origin."""
    views = []
    for _ in range(count):
        X_WH = poses.displace(poses.IDENTITY, rng.uniform(-1, 1, 6) * (0.05, 0.05, 0.05, *turns))
        X_true = poses.displace(X_WH, rng.normal(size=6) * robot_error * np.repeat([1, 2], 3))
        pixels = true_pixels(poses.compose(poses.invert(X_WC), poses.compose(X_true, X_WB)))
        views.append(View(LENS, rng.normal(pixels, 0.1), np.full(len(pixels), np.nan), X_WH, np.zeros(6)))
    return views


def test_corners_have_no_offset_under_blur_gamma_and_noise_and_hidden_ones_are_left_out():
    grey = (
        255 * (cv2.GaussianBlur(photograph(X_CB)[..., 0], (0, 0), 0.7) / 255) ** 0.6 * np.linspace(0.7, 1, LENS.width)
    )
    grey, truth = np.uint8(np.random.default_rng(0).normal(grey, 3).clip(0, 255)), true_pixels(X_CB)
    cv2.circle(grey, (truth[8] + 7).astype(int).tolist(), 10, 90, -1)
    errors = corners(grey) - truth
    assert np.isnan(errors[8]).all() and np.isnan(errors[:, 0]).sum() <= 2
    assert np.abs(np.nanmean(errors, 0)).max() < 0.03 and np.nanmax(np.abs(errors)) < 0.15


def test_the_page_is_at_true_scale(tmp_path):
    board = Board(6, 4, 0.03, 0.02, "5X5_100", legacy=True)
    assert write_page(tmp_path / "a.png", board) == write_page(tmp_path / "a.pdf", board)
    with Image.open(tmp_path / "a.png") as page:
        metres, grey = 4 * 0.0254 / page.info["dpi"][0], np.array(page.convert("L").reduce(4))
    np.testing.assert_allclose(np.ptp(corners(grey, board), axis=0) * metres, (0.12, 0.06), atol=2e-5)
    points = (tmp_path / "a.pdf").read_bytes().partition(b"/MediaBox [")[2].split()[2]
    assert float(points) / 72 * 0.0254 == pytest.approx(grey.shape[1] * metres, abs=3e-4)


@pytest.mark.parametrize(
    ("shown", "stated", "advice"),
    [
        (BOARD, replace(BOARD, columns=5, rows=7), "--squares 7x5 .* 4X4_250`"),
        (BOARD, replace(BOARD, dictionary="6X6_250"), "--squares 7x5 .* 4X4_1000`"),
        (replace(BOARD, rows=4, legacy=True), replace(BOARD, rows=4), "--squares 7x4 .* --legacy`"),
    ],
)
def test_a_wrong_layout_is_refused_with_the_right_one(shown, stated, advice):
    with pytest.raises(UserError, match=f"It looks like `{advice}"):
        collected([photograph(X_CB, shown)], stated)


def test_no_board_and_a_board_that_moves_are_refused():
    with pytest.raises(UserError, match="No camera sees a board"):
        collected([np.full((LENS.height, LENS.width, 3), 100, np.uint8)])
    moved = photograph(poses.displace(X_CB, np.array([0.005, 0, 0, 0, 0, 0])))
    with pytest.raises(UserError, match=r"board moved.*--board-link"):
        collected([photograph(X_CB)] * 5 + [moved] * 3)


def test_a_robot_that_never_stops_and_a_late_wrist_camera(tmp_path):
    robot = robot_from_urdf("arm", URDF, folder=tmp_path, pose=poses.make((0.3, 0.1, 0.5)))
    scene = Scene(cameras=(Camera("wrist", "/image", "/info", poses.IDENTITY, "arm/hand"),), robots=(robot,))
    X_LC, collector = poses.compose(poses.invert(robot.pose), X_WC), Collector(scene, BOARD, None)

    def joints(time):
        return np.sin(time * np.array([0.9, 1.3, 0.7, 0.8, 1.1, 1.5])) * (0.04, 0.04, 0.04, 0.2, 0.15, 0.15)

    for tick in range(240):
        now, frames = tick * 10**9 // 30, ()
        if tick % 15 == 7:
            X_CW = poses.invert(poses.compose(robot.link_poses(joints(tick / 30 - 0.04))[-1], X_LC))
            frames = (Frame("wrist", now, photograph(poses.compose(X_CW, X_WB)), LENS),)
        collector.add(Observation(now, frames, {"arm": joints(tick / 30)}))
    result = fit(BOARD, collector.views(), None)
    assert_close(result.cameras["wrist"].pose, X_LC, 0.002)
    assert_close(result.X_HB, X_WB, 0.002)


def test_wrong_views_are_left_out():
    views = toured(np.random.default_rng(0))
    views[3] = replace(views[3], X_PH=views[4].X_PH)
    views[7] = replace(views[7], pixels=views[7].pixels[::-1])
    camera = fit(BOARD, {"front": views}, None).cameras["front"]
    assert (camera.views, camera.outliers) == (13, 2) and camera.error == pytest.approx(0.14, abs=0.02)
    assert_close(camera.pose, X_WC)


@pytest.mark.parametrize("robot_error", [0, 0.0005])
def test_the_uncertainty_is_that_of_the_errors(robot_error):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(8):
        camera = fit(BOARD, {"front": toured(rng, robot_error=robot_error)}, None).cameras["front"]
        ratios.append(np.linalg.norm(poses.displacement(camera.pose, X_WC).reshape(2, 3), axis=1) / camera.sigma)
    assert (np.abs(np.log2(np.sqrt(np.mean(np.square(ratios), 0)))) < 0.7).all(), np.mean(ratios, 0)


def test_what_cannot_be_determined_or_explained_is_refused():
    rng = np.random.default_rng(0)
    swinging = toured(rng, turns=(0, 0, 1))
    for board, views, message in (
        (BOARD, swinging, "two axes"),
        (BOARD, toured(rng, 3), "two axes"),
        (replace(BOARD, square=0.042), toured(rng), r"a square is 0\.0400 m, not 0\.042"),
        (replace(BOARD, square=0.4, marker=0.3), toured(rng), r"a square is 0\.04"),
        (
            BOARD,
            [replace(view, X_PH=other.X_PH) for view, other in zip(toured(rng), toured(rng), strict=True)],
            "No pose",
        ),
    ):
        with pytest.raises(UserError, match=message):
            fit(board, {"front": views}, None)
    assert_close(fit(BOARD, {"front": swinging}, X_WB).cameras["front"].pose, X_WC)

"""Layouts and scripts for finding camera poses from a ChArUco board."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.rig import arm
from realissim.rig.board import THICKNESS, Board
from realissim.rig.director import Director, Script, wait
from realissim.rig.layout import Layout, RigCamera
from realissim.rig.staging import AZIMUTHS, CENTER, random_camera, random_layout, turned

SIZE, RATE = (848, 480), 5.0  # px and Hz
STOPS, MOVE_TIME, STOP_TIME = 12, 0.5, 0.6  # s
_FACE_UP = turned((1, 0, 0), np.pi)


def _centered(square: float, middle: np.ndarray, orientation: np.ndarray, parent_link: str | None = None) -> Board:
    board = Board(square, poses.make(middle, orientation), parent_link)
    return replace(board, pose=poses.compose(board.pose, poses.make(-board.middle)))


def _lying(rng: np.random.Generator, square: float, xy: np.ndarray) -> Board:
    orientation = poses.multiply_quaternions(turned((0, 0, 1), rng.uniform(-np.pi, np.pi)), _FACE_UP)
    return _centered(square, np.array([*(xy + rng.uniform(-0.015, 0.015, 2)), THICKNESS]), orientation)


def _fixed_cameras(rng: np.random.Generator, raised: float = 0.0) -> tuple[RigCamera, ...]:
    cameras = (random_camera(rng, name, SIZE, RATE) for name in AZIMUTHS)
    return tuple(replace(camera, pose=camera.pose + np.array([0, 0, raised, 0, 0, 0, 0])) for camera in cameras)


def on_table(rng: np.random.Generator) -> Layout:
    board, tip = _lying(rng, 0.048, CENTER), np.array([0.17, 0.0, 0.19])
    return replace(random_layout(rng, []), cameras=_fixed_cameras(rng), board=board, tip=tip)


def on_arm(rng: np.random.Generator) -> Layout:
    """The board sticks out from the tip like a tray, a little askew."""
    askew = poses.quaternion_from_rotvec(rng.uniform(-0.08, 0.08, 3) + np.array([0, 0.2, 0]))
    orientation = poses.multiply_quaternions(askew, poses.multiply_quaternions(turned((0, 0, 1), np.pi / 2), _FACE_UP))
    board = _centered(0.036, rng.uniform(-0.006, 0.006, 3) + np.array([0.115, 0, 0]), orientation, arm.TOOL_LINK)
    cameras, tip = _fixed_cameras(rng, raised=0.12), np.array([0.28, 0.0, 0.15])
    return replace(random_layout(rng, []), cameras=cameras, board=board, tip=tip)


def under_wrist_camera(rng: np.random.Generator) -> Layout:
    eye, target = rng.uniform(-0.01, 0.01, (2, 3)) + np.array([(0.07, 0, 0), (0.06, 0, -0.2)])
    mount = poses.look_at(eye, target, up=(1, rng.uniform(-0.1, 0.1), 0))
    camera = RigCamera("wrist", Intrinsics.from_fov(1.25, *SIZE), mount, "pusher", RATE, rng.uniform(0, 1 / RATE))
    board, tip = _lying(rng, 0.028, np.array([0.34, 0.0])), np.array([0.28, 0.0, 0.18])
    return replace(random_layout(rng, []), cameras=(camera,), board=board, tip=tip)


def hold_still(_: Director) -> Script:
    return wait(1.0)


def _tour(director: Director, sweep: float, aim: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Script:
    """At each stop, `aim` gives a point of the tip's frame and where in the world it must be.

    The tool turns to and fro by `sweep` rad and leans in and out, so that the turns between stops share no axis.
    """
    rng = director.rng
    for stop in range(STOPS):
        facing = sweep * np.sin(2 * np.pi * stop / (STOPS - 0.5)) + rng.uniform(-0.1, 0.1)
        lean = (-1) ** stop * rng.uniform(0.15, 0.4)
        point_T, point_W = aim()
        tip = director.tip
        for _ in range(4):  # the direction of the lean depends on where the tip is
            tip = point_W - poses.rotate(arm.tip_orientation(tip, facing, lean), point_T)
        yield from director.move_tip(tip, MOVE_TIME, facing, lean)
        with director.event("stop"):
            yield from wait(STOP_TIME)


def show_board(director: Director) -> Script:
    board, rng = director.world.layout.board, director.rng
    assert board is not None
    middle = poses.transform_points(board.pose, board.middle)
    return _tour(
        director, 1.3, lambda: (middle, np.array([0.4, 0, 0.15]) + rng.uniform(-1, 1, 3) * (0.04, 0.06, 0.025))
    )


def look_at_board(director: Director) -> Script:
    world, rng = director.world, director.rng
    board = world.layout.board
    assert board is not None
    middle = poses.transform_points(board.pose, board.middle)
    X_TC = poses.compose(poses.invert(world.link_pose(arm.TOOL_LINK)), world.camera_pose("wrist"))

    def aim() -> tuple[np.ndarray, np.ndarray]:
        ahead = np.array([rng.uniform(-0.05, 0.05), 0, rng.uniform(0.27, 0.33)])
        return poses.transform_points(X_TC, ahead), middle

    return _tour(director, 1.5, aim)

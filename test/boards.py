"""A lab with a ChArUco board, drawn with a homography, and a robot that can put its hand anywhere."""

import functools

import cv2
import numpy as np

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.recording.bag_writer import BagWriter
from realissim.scanning.charuco_board import Board

BOARD = Board(7, 5, 0.04, 0.03, "4X4_250")
LENS = Intrinsics(480, 360, 470, 475, 243.2, 176.9)
X_WB = poses.make((-0.1, -0.14, 0.002), (0, 0, 0.1, 1))
X_WC = poses.look_at((0.35, 0.1, 0.5), (0, 0, 0))
JOINTS = ("x", "y", "z", "yaw", "pitch", "roll")
_LINKS = ("base", "a", "b", "c", "d", "e", "hand")
_AXES = ("1 0 0", "0 1 0", "0 0 1", "0 0 1", "0 1 0", "1 0 0")
URDF = "<robot name='gantry'><link name='base'/>{}</robot>".format(
    "".join(
        f"<link name='{_LINKS[i + 1]}'/><joint name='{name}' type='{'prismatic' if i < 3 else 'revolute'}'>"
        f"<parent link='{_LINKS[i]}'/><child link='{_LINKS[i + 1]}'/><axis xyz='{_AXES[i]}'/>"
        "<limit lower='-3' upper='3' effort='1' velocity='1'/></joint>"
        for i, name in enumerate(JOINTS)
    )
)
_TEXELS = 48  # to a square


@functools.cache
def _print(board):
    return np.uint8(30 + 0.75 * np.pad(board.picture(_TEXELS), _TEXELS // 2, constant_values=255))


def true_pixels(X_CB, board=BOARD):
    return LENS.project(poses.transform_points(X_CB, board.corners_B))


def photograph(X_CB, board=BOARD):
    """[H, W, 3] uint8."""
    texel, first = board.square / _TEXELS, board.square * (0.5 / _TEXELS - 0.5)
    to_board = np.array([[0, texel, first], [texel, 0, first], [0, 0, 0], [0, 0, 1]])
    fine = LENS.resized(2 * LENS.width, 2 * LENS.height)
    homography = fine.matrix @ poses.to_matrix(X_CB)[:3] @ to_board
    grey = cv2.warpPerspective(_print(board), homography, (fine.width, fine.height), borderValue=110)
    return cv2.cvtColor(cv2.resize(grey, (LENS.width, LENS.height), interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)


def assert_close(found, wanted, metres=0.001, degrees=0.1):
    shift, turn = np.linalg.norm(poses.displacement(found, wanted).reshape(2, 3), axis=1)
    assert shift < metres and np.degrees(turn) < degrees, (shift, np.degrees(turn))


def write_bag(path, pictures, joints=(), depth=None):
    """`pictures` holds each camera's, which are 0.5 s apart. The robot stands at each of `joints` for as long."""
    with BagWriter(path) as bag:
        for tick in range(10 * len(next(iter(pictures.values())))):
            stamp = 10**18 + tick * 50_000_000
            if len(joints):
                bag.joint_states("/joint_states", stamp, JOINTS, joints[tick // 10])
            for name, own in pictures.items() if tick % 10 == 5 else ():
                bag.camera_info(f"/{name}/info", stamp, LENS)
                if depth is not None:
                    bag.depth(f"/{name}/depth", stamp, depth)
                bag.image(f"/{name}/image", stamp, own[tick // 10])
    return path

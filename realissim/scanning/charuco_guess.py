"""First poses of a board and its cameras, in closed form. Each view says that `X_PH X_HB = X_PC X_CB`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scanning.charuco_board import Board
from realissim.scanning.charuco_views import LEVER, View

FEWEST_VIEWS = 5
LEAST_TURN = np.radians(2)  # rms, of the direction that turns least

_ROUNDS = 6  # of reweighting, against views whose pose has flipped


def board_in_camera(board: Board, view: View) -> np.ndarray:
    """`X_CB` from one view."""
    seen = np.isfinite(view.pixels[:, 0])
    arguments = board.corners_B[seen], view.pixels[seen], view.intrinsics.matrix, np.zeros(5)
    _, rotvec, position = cv2.solvePnP(*arguments, flags=cv2.SOLVEPNP_SQPNP)
    rotvec, position = cv2.solvePnPRefineLM(*arguments, rotvec, position)
    return poses.make(position.ravel(), poses.quaternion_from_rotvec(rotvec.ravel()))


def board_in_holder(board: Board, views: Mapping[str, Sequence[View]]) -> tuple[np.ndarray, float]:
    """`X_HB`, and the board's true size over its stated one, from the camera that saw the most varied poses."""
    best = max(views.values(), key=lambda own: (len(own) >= FEWEST_VIEWS, _least_turn(own)))
    if len(best) < FEWEST_VIEWS or _least_turn(best) < LEAST_TURN:
        raise UserError(
            f"The motion cannot determine the poses: no camera saw the board in {FEWEST_VIEWS} poses that differ by "
            "turns about two axes. Tilt the link by 15 degrees or more each way, and pause in each pose. If the "
            "robot cannot, measure where the board is and give --board-pose."
        )
    X_PH, X_CB = np.array([view.X_PH for view in best]), np.array([board_in_camera(board, view) for view in best])
    R_PH, R_CB = poses.rotation_matrix(X_PH[:, 3:]), poses.rotation_matrix(X_CB[:, 3:])
    # R_PC = R_PH R_HB R_CB^T is linear in R_HB, and the same in every view.
    products, weights = np.einsum("nij,nkl->nikjl", R_PH, R_CB).reshape(-1, 9, 9), np.ones(len(best))
    for _ in range(_ROUNDS):
        left, _, right = np.linalg.svd(np.tensordot(weights, products, 1))
        errors = np.linalg.norm(products @ right[0] - left[:, 0], axis=1)
        weights = 1 / (1 + (errors / (2 * np.median(errors) + 1e-6)) ** 2)
    R_PC, R_HB = _nearest_rotation(left[:, 0]), _nearest_rotation(right[0])
    # The unknowns: the board's position, the camera's, and the error of size, which is held lightly at zero.
    seen = X_CB[:, :3] @ R_PC.T
    rows = np.concatenate([R_PH, np.broadcast_to(-np.eye(3), R_PH.shape), -seen[..., None]], 2) * weights[:, None, None]
    targets = (seen - X_PH[:, :3]) * weights[:, None]
    solution = np.linalg.lstsq(np.vstack([*rows, 0.003 * np.eye(7)[6]]), np.append(targets, 0), rcond=None)[0]
    return poses.make(solution[:3], Rotation.from_matrix(R_HB).as_quat()), float(np.clip(1 + solution[6], 0.01, 100))


def camera_in_parent(board: Board, views: Sequence[View], X_HB: np.ndarray) -> np.ndarray:
    """`X_PC` from the view that agrees best with the others."""
    X_BC = poses.invert(np.array([board_in_camera(board, view) for view in views]))
    X_PC = poses.compose(poses.compose(np.array([view.X_PH for view in views]), X_HB), X_BC)
    differences = poses.displacement(X_PC[:, None], X_PC) * np.repeat([1, LEVER], 3)
    return X_PC[np.median(np.linalg.norm(differences, axis=2), 1).argmin()]


def _least_turn(views: Sequence[View]) -> float:
    """Along a direction that never turns, a shift of the board looks the same as one of the camera."""
    rotations = poses.rotation_matrix(np.array([view.X_PH[3:] for view in views]))
    deviations = (rotations - rotations.mean(0)).reshape(-1, 3)
    return float(np.linalg.svd(deviations, compute_uv=False)[-1] / np.sqrt(len(views)))


def _nearest_rotation(entries: np.ndarray) -> np.ndarray:
    """To nine numbers that are known up to a factor of either sign."""
    left, _, right = np.linalg.svd(entries.reshape(3, 3))
    return left @ right * np.linalg.det(left @ right)

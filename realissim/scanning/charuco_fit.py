"""Fits the cameras' poses, and the board's, to all corners of all views at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scanning import charuco_guess
from realissim.scanning.charuco_board import Board
from realissim.scanning.charuco_views import LEVER, View

MAX_ERROR = 0.005  # rad between a typical corner and its projection: 3 px at a focal length of 600
MAX_SIGMA = (0.01, np.radians(1))  # m and rad
MAX_SIZE_ERROR = 0.02
MAX_OUTLIERS = 0.3  # of a camera's views

_STEPS = 25
_LEAST_NOISE = 0.02  # px
_CAUCHY = 3.0  # standard deviations at which a corner's weight is a half
_OUTLIER = (6.0, 0.002)  # a view's error is beyond so many times the typical one, and so many radians
_SIZE_SIGMA = 0.005  # of a printer and a ruler
_LAG_SIGMA = 0.1  # s by which a camera's `latency` may be wrong
_BLURRING_SPEED = 0.05  # m/s at which a view counts half
_PER_CAMERA = 7  # unknowns: a displacement, then the lag


@dataclass(frozen=True, eq=False)
class CameraFit:
    pose: np.ndarray  # in the world, or in the camera's `parent_link`
    views: int
    frames: int  # in those views
    outliers: int  # further views, which disagree with the rest
    error: float  # px, rms
    sigma: tuple[float, float]  # m and rad: the length of the error to expect, from the scatter alone
    depth_ratio: float | None  # the board's distance by the camera's depth, over that by its size


@dataclass(frozen=True, eq=False)
class Fit:
    cameras: dict[str, CameraFit]
    X_HB: np.ndarray  # the board in the world, or in its link
    square: float  # m, as the robot's motion measures it, if that is what placed the board


def fit(board: Board, views: Mapping[str, Sequence[View]], X_HB: np.ndarray | None) -> Fit:
    """Without `X_HB`, the robots' motion must place the board. Raises `UserError` rather than give a doubtful fit."""
    problem = _Problem(board, views, X_HB)
    problem.solve()
    size = problem.size
    cameras = {name: problem.report(index) for index, name in enumerate(views)}
    for name, camera in cameras.items():
        if camera.error > MAX_ERROR * views[name][0].intrinsics.fx or camera.outliers > MAX_OUTLIERS * len(views[name]):
            causes = "that the board is flat and the camera's intrinsics are right"
            if len(views[name]) > 1:
                causes = f"--board-link, `parent_link`, --board-pose and the URDF, that nothing slips, and {causes}"
            raise UserError(
                f"No pose explains what {name} saw: {camera.outliers} of {len(views[name])} views disagree, and the "
                f"others fit to {camera.error:.1f} px. Check {causes}."
            )
    if abs(size - 1) > MAX_SIZE_ERROR:
        raise UserError(
            f"By the robot's motion a square is {size * board.square:.4f} m, not {board.square:g} m. Measure the print "
            "and give that as --square; if it is right, check the cameras' intrinsics and the URDF."
        )
    for name, camera in cameras.items():
        if not np.less(camera.sigma, MAX_SIGMA).all():
            raise UserError(
                f"The views place {name} only to {1000 * camera.sigma[0]:.0f} mm and {np.degrees(camera.sigma[1]):.1f}"
                " degrees. Use a larger or a nearer board, seen at a slant, and more varied poses if a robot moves."
            )
    return Fit(cameras, problem.X_HB, size * board.square)


class _Problem:
    """The unknowns are those of each camera and then, unless its pose is given, the board's displacement and size."""

    def __init__(self, board: Board, views: Mapping[str, Sequence[View]], X_HB: np.ndarray | None) -> None:
        self._corners_B, self._is_placed = board.corners_B, X_HB is not None
        self.X_HB, self.size = charuco_guess.board_in_holder(board, views) if X_HB is None else (X_HB, 1.0)
        resized = replace(board, square=board.square * self.size, marker=board.marker * self.size)
        self._X_PC = np.array([charuco_guess.camera_in_parent(resized, own, self.X_HB) for own in views.values()])
        self._lags = np.zeros(len(views))
        self._camera = np.repeat(np.arange(len(views)), [len(own) for own in views.values()])
        flat = [view for own in views.values() for view in own]
        self._X_PH, self._twists, self._pixels, self._depths, self._frames = (
            np.array([getattr(view, name) for view in flat]) for name in ("X_PH", "twist", "pixels", "depths", "frames")
        )
        lenses = np.array([view.intrinsics.matrix for view in flat])
        self._focal, self._center = lenses[:, None, (0, 1), (0, 1)], lenses[:, None, :2, 2]
        self._seen = np.isfinite(self._pixels[..., 0])
        speeds = np.linalg.norm(self._twists * np.repeat([1, LEVER], 3), axis=1)
        self._sharpness = 1 / np.sqrt(1 + (speeds / _BLURRING_SPEED) ** 2)
        self._kept = np.ones(len(flat), bool)
        self._zero = np.zeros(_PER_CAMERA * len(views) + 7 * (not self._is_placed))
        self._variances = self._zero

    def solve(self) -> None:
        """Gauss-Newton, reweighted at each step for Cauchy's loss."""
        prior = self._zero.copy()
        prior[_PER_CAMERA - 1 :: _PER_CAMERA] = _LAG_SIGMA**-2
        if not self._is_placed:
            prior[-1] = _SIZE_SIGMA**-2
        for count in range(_STEPS):
            residuals = self._residuals(self._zero)
            if count >= _STEPS // 3:
                self._kept = self._agreeing(residuals)
            jacobian = np.stack([self._residuals(1e-6 * unit) - residuals for unit in np.eye(len(prior))], -1) / 1e-6
            weighted = jacobian * self._weights(residuals)[..., None, None]
            gradients = np.einsum("vnkp,vnk->vp", weighted, residuals)
            hessian = np.tensordot(weighted, jacobian, ((0, 1, 2), (0, 1, 2)))
            offsets = self._zero.copy()
            offsets[_PER_CAMERA - 1 :: _PER_CAMERA] = self._lags if self._is_placed else [*self._lags, self.size - 1]
            covariance = np.linalg.inv(hessian + np.diag(prior + 1e-3))
            step = -covariance @ (gradients.sum(0) + prior * offsets)
            self._X_PC, self._lags, self.X_HB, self.size = self._moved(step)
            if count >= _STEPS // 3 and np.abs(step).max() < 1e-6:
                break
        # A robot's error moves all corners of a view alike, which only the scatter between views shows.
        pulls = gradients @ covariance
        spare = max(len(pulls) - len(prior) / 3, 1)  # a view's place in the picture settles about three unknowns
        self._variances = np.maximum(covariance.diagonal(), (pulls**2).sum(0) * len(pulls) / spare)

    def report(self, camera: int) -> CameraFit:
        own = self._camera == camera
        used = own & self._kept
        counted = used if used.any() else own
        errors = np.linalg.norm(self._residuals(self._zero), axis=2)[counted][self._seen[counted]]
        shift, turn = np.sqrt(self._variances[_PER_CAMERA * camera :][:6].reshape(2, 3).sum(1))
        ratios = (self._depths / self._points(self._zero)[..., 2])[used]
        return CameraFit(
            self._X_PC[camera],
            int(used.sum()),
            int(self._frames[used].sum()),
            int(own.sum() - used.sum()),
            float(np.sqrt((errors**2).mean())),
            (float(shift), float(turn)),
            float(np.nanmedian(ratios)) if np.isfinite(ratios).any() else None,
        )

    def _moved(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        own, board = np.split(step, [_PER_CAMERA * len(self._lags)])
        own, board = own.reshape(-1, _PER_CAMERA), np.zeros(7) if self._is_placed else board
        X_PC, X_HB = poses.displace(self._X_PC, own[:, :6]), poses.displace(self.X_HB, board[:6])
        return X_PC, self._lags + own[:, 6], X_HB, self.size + board[6]

    def _points(self, step: np.ndarray) -> np.ndarray:
        """[views, corners, 3] in the cameras."""
        X_PC, lags, X_HB, size = self._moved(step)
        X_PH = poses.displace(self._X_PH, -lags[self._camera, None] * self._twists)
        X_CB = poses.compose(poses.invert(X_PC)[self._camera], poses.compose(X_PH, X_HB))
        return size * self._corners_B @ poses.rotation_matrix(X_CB[:, 3:]).swapaxes(1, 2) + X_CB[:, None, :3]

    def _residuals(self, step: np.ndarray) -> np.ndarray:
        points = self._points(step)
        projected = points[..., :2] / np.maximum(points[..., 2:], 1e-3) * self._focal + self._center
        return np.where(self._seen[..., None], projected - self._pixels, 0)

    def _weights(self, residuals: np.ndarray) -> np.ndarray:
        """[views, corners] 1/px^2, with each camera's noise taken from its median error."""
        errors, noise = np.linalg.norm(residuals, axis=2) * self._sharpness[:, None], np.empty(len(residuals))
        for camera in range(len(self._lags)):
            own = self._camera == camera
            noise[own] = max(np.median(errors[own][self._seen[own]]) / np.sqrt(2 * np.log(2)), _LEAST_NOISE)
        return (self._kept * self._sharpness**2)[:, None] * self._seen / (noise[:, None] ** 2 + (errors / _CAUCHY) ** 2)

    def _agreeing(self, residuals: np.ndarray) -> np.ndarray:
        errors = np.sqrt((residuals**2).sum((1, 2)) / self._seen.sum(1)) / self._focal[:, 0, 0] * self._sharpness
        return errors <= max(_OUTLIER[0] * np.median(errors), _OUTLIER[1])

"""How sure the twin is of each body's pose and each camera's extrinsics: one Gaussian over all their errors.

Cameras can only be compared with each other, since a common shift of all of them looks like a shift of the bodies.
So the Gaussian holds only what was measured, and the assumption that cameras are where the scene says is added anew
to each solve. It is heavy-tailed, which lets two cameras that agree outvote a third, and it cannot drift.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from realissim.geometry import poses

# A camera's error is a translation and a rotation vector in its own frame: m, rad.
TYPICAL_CAMERA_ERROR = np.repeat([0.002, np.radians(0.2)], 3)
UNKNOWN_CAMERA_ERROR = np.repeat([0.03, np.radians(3.0)], 3)
CAMERA_CREEP = np.repeat([5e-5, np.radians(0.005)], 3)  # per square root of a second
BUMPED_SAY = 0.02  # of a bumped camera in where the world is
UNKNOWN_POSE = 0.1  # m


@dataclass(eq=False)
class Belief:
    """Vectors hold six values per body (a displacement), then six per camera."""

    metric: np.ndarray  # [B, 6] `Extent.metric`
    mean: np.ndarray  # [N] relative to the present estimate
    covariance: np.ndarray  # [N, N]
    camera_errors: np.ndarray  # [C, 6] the present estimate
    camera_anchors: np.ndarray  # [C, 6] what it is assumed to be near: zero until the camera is bumped
    bumped: np.ndarray  # [C] bool

    @classmethod
    def initial(cls, metric: np.ndarray, cameras: int) -> Belief:
        deviations = np.r_[(UNKNOWN_POSE / metric).ravel(), np.tile(UNKNOWN_CAMERA_ERROR, cameras)]
        errors = np.zeros((cameras, 6))
        return cls(metric, 0 * deviations, np.diag(deviations**2), errors, errors.copy(), np.zeros(cameras, bool))

    def copy(self) -> Belief:
        return replace(self, **{name: value.copy() for name, value in vars(self).items()})

    def body(self, index: int) -> slice:
        return slice(6 * index, 6 * index + 6)

    def camera(self, index: int) -> slice:
        return self.body(len(self.metric) + index)

    def camera_pose(self, index: int, X_WC_given: np.ndarray) -> np.ndarray:
        error = self.camera_errors[index]
        return poses.compose(X_WC_given, np.concatenate([error[:3], poses.quaternion_from_rotvec(error[3:])]))

    def _forget(self, block: slice, deviations: np.ndarray) -> None:
        self.mean[block] = self.covariance[block] = self.covariance[:, block] = 0
        self.covariance[block, block] = np.diag(deviations**2)

    def forget_body(self, index: int) -> None:
        self._forget(self.body(index), UNKNOWN_POSE / self.metric[index])

    def forget_camera(self, index: int) -> None:
        self._forget(self.camera(index), UNKNOWN_CAMERA_ERROR)

    def bump(self, index: int, turn: np.ndarray) -> None:
        self.camera_errors[index, 3:] += turn
        self.camera_anchors[index], self.bumped[index] = self.camera_errors[index], True
        self.forget_camera(index)

    def widened(self, motion: np.ndarray, seconds: float = 0.0) -> np.ndarray:
        """The covariance after each body has strayed by `motion` [B] metres and the cameras have crept."""
        creep = np.tile(CAMERA_CREEP**2 * seconds, len(self.camera_errors))
        added = np.concatenate([((motion[:, None] / self.metric) ** 2).ravel(), creep])
        # What is never seen, such as the spin of a plain ball, stops growing once nothing is known about it.
        bodies = self.metric.size
        added[:bodies] *= self.covariance.diagonal()[:bodies] * self.metric.ravel() ** 2 < (2 * UNKNOWN_POSE) ** 2
        return self.covariance + np.diag(added)

    def anchoring(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The diagonal information and the gradient [N] that hold the cameras near their anchors, around `step`."""
        bodies = self.metric.size
        strayed = self.camera_errors - self.camera_anchors
        distance = (((strayed + step[bodies:].reshape(-1, 6)) / TYPICAL_CAMERA_ERROR) ** 2).sum(1)
        weights = (np.where(self.bumped, BUMPED_SAY, 1.0) / np.sqrt(1 + distance))[:, None] / TYPICAL_CAMERA_ERROR**2
        padding = np.zeros(bodies)
        return np.concatenate([padding, weights.ravel()]), np.concatenate([padding, -(weights * strayed).ravel()])

    def body_covariances(self) -> np.ndarray:
        """[B, 6, 6], including what the cameras' own errors leave open."""
        weights = self.anchoring(0 * self.mean)[0]
        covariance = np.linalg.solve(np.eye(len(weights)) + self.covariance * weights, self.covariance)
        blocks = np.array([covariance[self.body(b), self.body(b)] for b in range(len(self.metric))]).reshape(-1, 6, 6)
        return (blocks + blocks.transpose(0, 2, 1)) / 2

    def update(self, information: np.ndarray, gradient: np.ndarray, step: np.ndarray) -> None:
        """Takes over a solve's normal equations (without the anchoring), after the estimate has moved by `step`."""
        covariance = np.linalg.inv(information)
        self.covariance = (covariance + covariance.T) / 2
        self.mean = self.covariance @ gradient - step
        self.camera_errors += step[self.metric.size :].reshape(-1, 6)

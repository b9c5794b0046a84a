"""How sure the twin is of each body's pose and each camera's extrinsics: one Gaussian over all their errors.

Cameras can only be compared with each other, since a common shift of all of them looks like a shift of the bodies.
So the Gaussian holds only what was measured, and the assumption that cameras are where the scene says is added anew
to each solve. It is heavy-tailed, which lets two cameras that agree outvote a third, and it cannot drift.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from realissim.geometry import poses

# A camera's error is a rotation vector in its own frame. Over a table, a shift of a few millimetres looks like a turn;
# with a shift of its own, a body that looks 1% too large would pull the camera, and with it the world, by 7 mm.
TYPICAL_CAMERA_ERROR = np.radians(0.2)
UNKNOWN_CAMERA_ERROR = np.full(3, np.radians(3.0))
CAMERA_CREEP = np.full(3, np.radians(0.005))  # per square root of a second
# Measurements of a camera add up from frame to frame, so its anchor counts this often: at first, per frame, at most.
ANCHOR_FIRST, ANCHOR_PER_FRAME, ANCHOR_MOST = 1.0, 4.0, 80
BUMPED_SAY = 0.02  # of a bumped camera in where the world is
WORLD_CREEP, SPIN_ARM = 0.002, 0.5  # m per tick with frames; m, to turn that into an angle
UNKNOWN_POSE = 0.1  # m


@dataclass(eq=False)
class Belief:
    """Vectors hold six values per body (a displacement), then three per camera."""

    metric: np.ndarray  # [B, 6] `Extent.metric`
    mean: np.ndarray  # [N] relative to the present estimate
    covariance: np.ndarray  # [N, N]
    camera_errors: np.ndarray  # [C, 3] the present estimate
    camera_anchors: np.ndarray  # [C, 3] what it is assumed to be near: zero until the camera is bumped
    bumped: np.ndarray  # [C] bool
    frames: np.ndarray  # [C] that have been measured since the camera was last unknown

    @classmethod
    def initial(cls, metric: np.ndarray, cameras: int) -> Belief:
        deviations = np.r_[(UNKNOWN_POSE / metric).ravel(), np.tile(UNKNOWN_CAMERA_ERROR, cameras)]
        errors = np.zeros((cameras, 3))
        return cls(
            metric,
            0 * deviations,
            np.diag(deviations**2),
            errors,
            errors.copy(),
            np.zeros(cameras, bool),
            np.zeros(cameras),
        )

    def copy(self) -> Belief:
        return replace(self, **{name: value.copy() for name, value in vars(self).items()})

    def body(self, index: int) -> slice:
        return slice(6 * index, 6 * index + 6)

    def camera(self, index: int) -> slice:
        return slice(self.metric.size + 3 * index, self.metric.size + 3 * index + 3)

    def camera_pose(self, index: int, X_WC_given: np.ndarray) -> np.ndarray:
        turn = poses.quaternion_from_rotvec(self.camera_errors[index])
        return np.concatenate([X_WC_given[:3], poses.multiply_quaternions(X_WC_given[3:], turn)])

    def _forget(self, block: slice, deviations: np.ndarray) -> None:
        self.mean[block] = self.covariance[block] = self.covariance[:, block] = 0
        self.covariance[block, block] = np.diag(deviations**2)

    def forget_body(self, index: int) -> None:
        self._forget(self.body(index), UNKNOWN_POSE / self.metric[index])

    def forget_camera(self, index: int) -> None:
        self._forget(self.camera(index), UNKNOWN_CAMERA_ERROR)
        self.frames[index] = 0

    def bump(self, index: int, turn: np.ndarray) -> None:
        self.camera_errors[index] += turn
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

    def loosen_world(self, center_W: np.ndarray, X_WC: dict[int, np.ndarray], up: np.ndarray) -> None:
        """Lets the bodies around `center_W` slide and spin on the ground while the cameras turn to follow them.

        Only perspective tells that apart from no motion at all, and a small error in a body's shape would, frame
        after frame, add up to certainty about it.
        """
        variances = self.covariance.diagonal()[self.metric.size :].reshape(-1, 3)[list(X_WC), :2]
        if variances.min() > UNKNOWN_CAMERA_ERROR[0] ** 2:
            return
        modes, flat = np.zeros((len(self.mean), 4)), np.eye(3) - np.outer(up, up)
        per_body = modes[: self.metric.size].reshape(-1, 6, 4)
        per_body[:, :3, :3], per_body[:, 3:, 3] = flat, up / SPIN_ARM
        for camera, pose in X_WC.items():
            x, y, z = ray = center_W - pose[:3]
            turns = np.column_stack(
                [np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ flat, ray * (ray @ up) / SPIN_ARM]
            )
            modes[self.camera(camera)] = poses.rotation_matrix(pose[3:]).T @ turns / max(ray @ ray, 0.01)
        self.covariance += WORLD_CREEP**2 * modes @ modes.T

    def anchoring(self, step: np.ndarray, once: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The diagonal information and the gradient [N] that hold the cameras near their anchors, around `step`."""
        bodies = self.metric.size
        strayed = self.camera_errors - self.camera_anchors
        errors = np.sqrt(((strayed + step[bodies:].reshape(-1, 3)) ** 2).sum(1))
        # Only a camera that is worse than the others is outvoted: between two, the truth is taken to lie halfway.
        ranked = np.sort(errors[errors > 0]).tolist() or [0.0]
        median = (ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2
        usual = max(median, TYPICAL_CAMERA_ERROR) * (1.0 if once else 0.5)
        repeats = 1.0 if once else np.clip(self.frames * ANCHOR_PER_FRAME, ANCHOR_FIRST, ANCHOR_MOST)
        say = np.where(self.bumped, BUMPED_SAY, 1.0) * repeats
        weights = (say / (np.hypot(errors, usual) * (usual if once else TYPICAL_CAMERA_ERROR)))[:, None]
        padding = np.zeros(bodies)
        return np.concatenate([padding, weights.repeat(3)]), np.concatenate([padding, -(weights * strayed).ravel()])

    def body_covariances(self) -> np.ndarray:
        """[B, 6, 6], including what the cameras' own errors leave open."""
        weights = self.anchoring(0 * self.mean, once=True)[0]
        covariance = np.linalg.solve(np.eye(len(weights)) + self.covariance * weights, self.covariance)
        blocks = np.array([covariance[self.body(b), self.body(b)] for b in range(len(self.metric))]).reshape(-1, 6, 6)
        return (blocks + blocks.transpose(0, 2, 1)) / 2

    def update(self, information: np.ndarray, gradient: np.ndarray, step: np.ndarray) -> None:
        """Takes over a solve's normal equations (without the anchoring), after the estimate has moved by `step`."""
        covariance = np.linalg.inv(information)
        self.covariance = (covariance + covariance.T) / 2
        self.mean = self.covariance @ gradient - step
        self.camera_errors += step[self.metric.size :].reshape(-1, 3)

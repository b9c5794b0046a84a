"""Jacobians and inverse kinematics. Every function broadcasts over leading axes, such as a batch of worlds."""

from __future__ import annotations

import numpy as np

from realissim.control.limits import Limits
from realissim.geometry import poses
from realissim.scene.robot import Robot

LONGEST_SHIFT, LONGEST_TURN = 0.06, 0.5  # m and rad of an error that one step looks at
# Directions weaker than the root of (least + growth * error) are damped. The part that grows stands for the curvature
# that a Jacobian lacks, and keeps a stretched arm from swinging through its singularity.
SHIFT_DAMPING, TURN_DAMPING = (2e-4, 0.5), (4e-3, 0.6)
_RANK_TOLERANCE = 1e-6


class Jacobians:
    """By the joints `names` of one robot."""

    def __init__(self, robot: Robot, names: tuple[str, ...]) -> None:
        links = [link.name for link in robot.links]
        joints = [joint for joint in robot.joints if joint.kind != "fixed" and (joint.mimics or joint.name) in names]
        self._children = np.array([links.index(joint.child) for joint in joints], int)
        self._axes = np.array([joint.axis for joint in joints]).reshape(-1, 3)
        self._slides = np.array([joint.kind == "prismatic" for joint in joints], bool)[:, None]
        # [links, joints with mimics, names]: how fast each joint above a link moves with each of `names`.
        self._gains = np.zeros((len(links), len(joints), len(names)))
        for joint in robot.joints:
            gains = self._gains[links.index(joint.child)]
            gains[:] = self._gains[links.index(joint.parent)]
            if joint in joints:
                gains[joints.index(joint), names.index(joint.mimics or joint.name)] = joint.multiplier
        self.above: np.ndarray = np.asarray(self._gains.any(-1))  # [links, joints with mimics]

    def at_origin(self, X_WL: np.ndarray, links: int | slice = slice(None)) -> np.ndarray:
        """[..., links, 6, names]: each link's twist, as that of its point which is at the world's origin."""
        X_WC = X_WL[..., self._children, :]
        axes = poses.rotate(X_WC[..., 3:], self._axes)
        linear = np.where(self._slides, axes, np.cross(X_WC[..., :3], axes))
        screws = np.concatenate([linear, axes * ~self._slides], -1).swapaxes(-1, -2)
        return (screws if isinstance(links, int) else screws[..., None, :, :]) @ self._gains[links]

    def of_link(self, X_WL: np.ndarray, link: int) -> np.ndarray:
        """[..., 6, names]: the twist of the link's own origin, in world axes."""
        jacobian = self.at_origin(X_WL, link)
        jacobian[..., :3, :] += np.cross(jacobian[..., 3:, :], X_WL[..., link, :3, None], axis=-2)
        return jacobian


class InverseKinematics:
    """For a robot's `tool_link`. Position comes first, and the orientation gets the freedom that is left.

    So an arm with five joints is exact in position, and a target out of reach is approached as nearly as can be.
    Joint vectors are whole, in the order of `Robot.joint_names`; only the joints of `limits` are changed.
    """

    def __init__(self, robot: Robot, limits: Limits) -> None:
        self._robot, self._limits = robot, limits
        self.jacobians = Jacobians(robot, limits.names)
        self.tool = [link.name for link in robot.links].index(robot.tool_link or "")

    def tool_pose(self, positions: np.ndarray) -> np.ndarray:
        return self._robot.link_poses(positions)[..., self.tool, :]

    def solve(self, positions: np.ndarray, X_WT: np.ndarray, steps: int = 50) -> np.ndarray:
        """The joints near `positions` that come closest to the pose, within their limits."""
        limits, batch = self._limits, np.broadcast_shapes(positions.shape[:-1], X_WT.shape[:-1])
        positions = np.broadcast_to(positions, (*batch, positions.shape[-1])).astype(float)
        for _ in range(steps):
            arm, step = positions[..., limits.columns], self.step(positions, X_WT)
            # A joint that starts beyond a limit may stay there.
            positions[..., limits.columns] = np.clip(
                arm + step, np.minimum(limits.lower, arm), np.maximum(limits.upper, arm)
            )
            if np.abs(step).max(initial=0) < 1e-7:
                break
        return positions

    def step(self, positions: np.ndarray, X_WT: np.ndarray) -> np.ndarray:
        """The change [..., arm joints] that starts the tool straight towards the pose. It moves no joint at a limit."""
        limits, X_WL = self._limits, self._robot.link_poses(positions)
        error = poses.displacement(X_WL[..., self.tool, :], X_WT)
        excess = np.maximum(_length(error[..., :3]) / LONGEST_SHIFT, 1)
        shift, turn = error[..., :3] / excess, error[..., 3:] / excess
        turn /= np.maximum(_length(turn) / LONGEST_TURN, 1)
        jacobian = self.jacobians.of_link(X_WL, self.tool) * limits.unit
        arm = positions[..., limits.columns]
        free = np.ones((*error.shape[:-1], len(limits.names)), bool)
        while True:
            step = _prioritised(jacobian * free[..., None, :], shift, turn) * limits.unit * free
            stuck = ((arm <= limits.lower + 1e-6) & (step < 0)) | ((arm >= limits.upper - 1e-6) & (step > 0))
            if not stuck.any():
                return step
            free &= ~stuck


def _prioritised(jacobian: np.ndarray, shift: np.ndarray, turn: np.ndarray) -> np.ndarray:
    step, used = _damped(jacobian[..., :3, :], shift, SHIFT_DAMPING)
    turning = jacobian[..., 3:, :]
    left = turn - (turning @ step[..., None])[..., 0]
    # Out of reach, any turn costs distance that the next step takes back, and the arm would sway between the two.
    reachable = 1 - _length(shift - (jacobian[..., :3, :] @ step[..., None])[..., 0]) / (_length(shift) + 1e-4)
    return (
        step
        + np.clip(10 * reachable, 0.05, 1)
        * _damped(turning - turning @ used.swapaxes(-1, -2) @ used, left, TURN_DAMPING)[0]
    )


def _damped(matrix: np.ndarray, error: np.ndarray, damping: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """The solution, and as rows the directions that the matrix responds to."""
    u, strengths, vt = np.linalg.svd(matrix, full_matrices=False)
    gains = strengths / np.maximum(strengths**2, damping[0] + damping[1] * _length(error))
    solution = ((error[..., None, :] @ u * gains[..., None, :]) @ vt)[..., 0, :]
    return solution, vt * (strengths > _RANK_TOLERANCE)[..., None]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1, keepdims=True)

"""PushT: bring a block to one pose on the table. It works for any rigid object that slides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.learning.pushing import SCENES, Pushing, choose, numbers
from realissim.learning.task import Observations
from realissim.scene.batches import States
from realissim.scene.description import Scene
from realissim.scene.loader import load_scene


class PushT(Pushing):
    """The observations are the rod's (x, y), and the block's (x, y, cos, sin).

    `goal` is (x, y, yaw) in m and rad; by default, where the scene has the block. The block starts within `spread` of
    it, in x and y, at any yaw. `tolerance` is in m and rad.
    """

    name = "pusht"
    text = "Push the block to the goal pose."

    def __init__(
        self,
        scene: Scene | None = None,
        *,
        object: str | None = None,
        robot: str | None = None,
        goal: Sequence[float] | None = None,
        spread: Sequence[float] = (0.06, 0.09),
        reach: Sequence[float] = (0.19, 0.22),
        tolerance: Sequence[float] = (0.01, np.radians(5)),
        time_limit: float = 30.0,
    ) -> None:
        self.scene = scene = scene or load_scene(SCENES / "pusht.yaml")
        self.item = item = choose("rigid object", object, scene.bodies, scene)
        self._spread, self.tolerance = numbers("spread", spread, 2, 0), numbers("tolerance", tolerance, 2, 1e-4)
        if goal is None and item.pose is None:
            raise UserError(f"{scene.path}: objects.{item.name} has no `pose`, so give the task a `goal`: [x, y, yaw].")
        lying = _lying(item.up if item.pose is None else poses.rotate(poses.invert(item.pose)[3:], scene.ground[:3]))
        self._lying = poses.make(orientation=lying)
        self.planar_goal = self.planar(item.pose)[:3] if goal is None else numbers("goal", goal, 3)  # type: ignore[arg-type]
        points = item.particles.positions if item.surface is None else item.surface.vertices
        thickness = item.particles.radii if item.surface is None else 0.0
        heights = poses.rotate(lying, points)[:, 2]
        self._over_table = -float((heights - thickness).min())
        self._X_WG = self.spatial(self.planar_goal)
        self._set_up(
            robot, float((heights + thickness).max()) + self._over_table, self.planar_goal[:2], reach, time_limit
        )

    @property
    def options(self) -> dict[str, Any]:
        arrays = {"goal": self.planar_goal, "spread": self._spread, "tolerance": self.tolerance}
        return super().options | {name: array.tolist() for name, array in arrays.items()}

    @property
    def criterion(self) -> str:
        position, angle = 1000 * self.tolerance[0], np.degrees(self.tolerance[1])
        return f"Within {position:.3g} mm and {angle:.3g} degrees of the goal for {self.hold:g} s"

    def planar(self, X_WO: np.ndarray) -> np.ndarray:
        """[..., 3]: x, y and yaw."""
        turn = poses.compose(X_WO, poses.invert(self._lying))
        axis = poses.rotation_matrix(turn[..., 3:])[..., :2, 0]
        return np.concatenate([X_WO[..., :2], np.arctan2(axis[..., 1:], axis[..., :1])], -1)

    def spatial(self, planar: np.ndarray) -> np.ndarray:
        """`X_WO` [..., 7] of the block on the table."""
        ground, zeros = self.scene.ground, np.zeros_like(planar[..., :2])
        heights = self._over_table - (planar[..., :2] @ ground[:2] + ground[3]) / ground[2]
        turn = poses.quaternion_from_rotvec(np.concatenate([zeros, planar[..., 2:]], -1))
        return poses.compose(np.concatenate([planar[..., :2], heights[..., None], turn], -1), self._lying)

    def _place(self, rng: np.random.Generator) -> States:
        while True:
            offset = rng.uniform(-1, 1, 3) * [*self._spread, np.pi]
            placed = States({self.item.name: self.spatial(self.planar_goal + offset)[None]})
            if not self.success(placed)[0] or self.tolerance[1] >= np.pi:
                return placed

    def goal(self) -> States:
        return States({self.item.name: self._X_WG[None]})

    def observe(self, states: States) -> Observations:
        x, y, yaw = self.planar(states.poses[self.item.name]).T
        return self._observe_robot(states) | {"objects": np.c_[x, y, np.cos(yaw), np.sin(yaw)].astype(np.float32)}

    def _misses(self, states: States) -> tuple[np.ndarray, np.ndarray]:
        """In space, so that a block that is toppled, lifted or under the table is not at the goal."""
        apart = poses.displacement(self._X_WG, states.poses[self.item.name])
        return np.linalg.norm(apart[:, :3], axis=1), np.linalg.norm(apart[:, 3:], axis=1)

    def success(self, states: States) -> np.ndarray:
        position, angle = self._misses(states)
        return (position <= self.tolerance[0]) & (angle <= self.tolerance[1])

    def errors(self, states: States) -> dict[str, np.ndarray]:
        position, angle = self._misses(states)
        return {"position_mm": 1000 * position, "angle_deg": np.degrees(angle)}

    def cost(self, states: States) -> np.ndarray:
        position, angle = self._misses(states)
        return np.hypot(position, angle * self.tolerance[0] / self.tolerance[1])

    def features(self, history: Observations) -> np.ndarray:
        """In the block's frame, where the same push has the same effect all over the table."""
        rod = history["robot"]
        if "objects" not in history:
            return np.c_[rod[:, -1], np.diff(rod, axis=1).reshape(len(rod), -1)]
        block, axes = history["objects"], self.action_frame(history)[1]
        center, turn = block[:, -1, :2], self.planar_goal[2] - np.arctan2(block[:, -1, 3], block[:, -1, 2])
        turn = (turn + np.pi) % (2 * np.pi) - np.pi
        vectors = np.concatenate([(self.planar_goal[:2] - center)[:, None], (rod[:, -1] - center)[:, None]], 1)
        local = np.concatenate([vectors, np.diff(rod, axis=1)], 1) @ axes
        # Near the goal, millimetres decide what to do; these keep them visible beside the decimetres.
        near = np.tanh(np.c_[local[:, 0] / (2 * self.tolerance[0]), turn / (2 * self.tolerance[1])])
        return np.c_[local.reshape(len(rod), -1), np.cos(turn), np.sin(turn), np.tanh(turn), near]

    def action_frame(self, history: Observations) -> tuple[np.ndarray, np.ndarray]:
        origins, axes = super().action_frame(history)
        if "objects" in history:
            yaws = np.arctan2(history["objects"][:, -1, 3], history["objects"][:, -1, 2])
            cos, sin = np.cos(yaws), np.sin(yaws)
            axes = np.stack([np.c_[cos, -sin], np.c_[sin, cos]], 1)
        return origins, axes


def _lying(up_O: np.ndarray) -> np.ndarray:
    """The least rotation that turns this direction up."""
    x, y, z = up_O / np.linalg.norm(up_O)
    return np.array([1.0, 0, 0, 0]) if z < -0.999999 else poses.make(orientation=[y, -x, 0, 1 + z])[3:]

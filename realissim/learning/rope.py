"""Straighten a rope along a line on the table, by pushing it with a rod."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.learning.pushing import SCENES, Pushing, choose, numbers
from realissim.learning.task import Observations
from realissim.scene.batches import States
from realissim.scene.description import GRAVITY, Scene
from realissim.scene.loader import load_scene

OBSERVED_POINTS = 8
_SKEW = 0.5  # rad by which a start may lie across the goal
_BEND = (1.2, 2.2)  # rad between the two headings of a start that differ most
_HELD = 0.8  # of the friction, that a start's bends may take to hold
_TRIES = 100


class StraightenRope(Pushing):
    """The observations are the rod's (x, y), and (x, y) of eight points along the rope, in the goal's direction.

    `goal` is the line's middle and heading, (x, y, yaw) in m and rad; by default, from one end of the rope to the other
    as the scene has it. The rope starts bent, with its middle within `spread` of the goal's in x and y. Every particle
    must come within `tolerance` of its place, in m across and along the line. Either end may lie at either end.
    """

    name = "rope"
    text = "Straighten the rope along the line."

    def __init__(
        self,
        scene: Scene | None = None,
        *,
        object: str | None = None,
        robot: str | None = None,
        goal: Sequence[float] | None = None,
        spread: Sequence[float] = (0.04, 0.02),
        reach: Sequence[float] = (0.19, 0.22),
        tolerance: Sequence[float] = (0.01, 0.03),
        time_limit: float = 60.0,
    ) -> None:
        self.scene = scene = scene or load_scene(SCENES / "rope.yaml")
        self.item = item = choose("rope", object, [each for each in scene.deformables if each.kind == "rope"], scene)
        self._spread, self.tolerance = numbers("spread", spread, 2, 0), numbers("tolerance", tolerance, 2, 1e-4)
        self._X_WO = poses.IDENTITY if item.pose is None else item.pose
        rest = poses.transform_points(self._X_WO, item.particles.positions)
        if goal is None:
            if item.pose is None:
                raise UserError(f"{scene.path}: objects.{item.name} has no place, so give a `goal`: [x, y, yaw].")
            x, y, _ = rest[-1] - rest[0]
            goal = [*(rest[0, :2] + rest[-1, :2]) / 2, np.arctan2(y, x)]
        self.planar_goal = numbers("goal", goal, 3)
        self._lengths, self._rest_headings = np.linalg.norm(np.diff(rest, axis=0), axis=1), _headings(rest)
        self._stations, self._radius = np.r_[0, self._lengths.cumsum()], float(item.particles.radii.max())
        self._direction = np.array([np.cos(self.planar_goal[2]), np.sin(self.planar_goal[2])])
        self._goal = self._laid(self.planar_goal[:2], np.full(len(self._lengths), self.planar_goal[2]))
        self._observed = np.linspace(0, len(rest) - 1, OBSERVED_POINTS).round().astype(int)
        self._set_up(robot, 2 * self._radius, self.planar_goal[:2], reach, time_limit)

    @property
    def options(self) -> dict[str, Any]:
        arrays = {"goal": self.planar_goal, "spread": self._spread, "tolerance": self.tolerance}
        return super().options | {name: array.tolist() for name, array in arrays.items()}

    @property
    def criterion(self) -> str:
        across, along = 1000 * self.tolerance
        return f"All of the rope within {across:.3g} mm of the line and {along:.3g} mm along it, for {self.hold:g} s"

    def _laid(self, middle: np.ndarray, headings: np.ndarray) -> States:
        """On the table, with its segments at these headings [P - 1]."""
        line = np.r_[[[0, 0]], (self._lengths[:, None] * np.c_[np.cos(headings), np.sin(headings)]).cumsum(0)]
        line, ground = line - line.mean(0) + middle, self.scene.ground
        points = np.c_[line, self._radius - (line @ ground[:2] + ground[3]) / ground[2]]
        turns = poses.quaternion_from_rotvec(np.outer(_headings(points) - self._rest_headings, [0, 0, 1]))
        return States(
            particles={self.item.name: np.c_[points, poses.multiply_quaternions(turns, self._X_WO[3:])][None]}
        )

    def _place(self, rng: np.random.Generator) -> States:
        for _ in range(_TRIES):
            heading = self.planar_goal[2] + rng.uniform(-_SKEW, _SKEW) + np.pi * rng.integers(2)
            placed = self._laid(self.planar_goal[:2] + rng.uniform(-1, 1, 2) * self._spread, heading + self._bends(rng))
            if not self.success(placed)[0]:
                return placed
        raise UserError("Every start of the rope is a success already. Narrow the task's `tolerance`.")

    def _bends(self, rng: np.random.Generator) -> np.ndarray:
        """Headings [P - 1] of a bow or an S that friction holds, so that it can be laid by hand and stays."""
        length, step = self._stations[-1], self._lengths.mean()
        phases = np.pi * self._stations[1:-1] / length
        curvatures = np.sin(phases) ** 2 * np.cos(rng.uniform(0, 2) * (phases - np.pi / 2) + rng.uniform(0, 2 * np.pi))
        headings = np.r_[0, curvatures.cumsum() * step]
        load = self.item.material.bend_stiffness * np.abs(np.diff(np.pad(curvatures, 1), 2)).max() / step**2  # N/m
        held = _HELD * self.item.friction * self.item.mass * GRAVITY / length
        return (headings - headings.mean()) * min(rng.uniform(*_BEND) / np.ptp(headings), held / (load + 1e-12))

    def goal(self) -> States:
        return self._goal

    def _points(self, states: States) -> np.ndarray:
        """[N, P, 3], in the direction of the goal."""
        points = states.particles[self.item.name][..., :3]
        is_reversed = (points[:, -1, :2] - points[:, 0, :2]) @ self._direction < 0
        return np.where(is_reversed[:, None, None], points[:, ::-1], points)

    def observe(self, states: States) -> Observations:
        points = self._points(states)[:, self._observed, :2].reshape(-1, 2 * OBSERVED_POINTS)
        return self._observe_robot(states) | {"objects": points.astype(np.float32)}

    def _misses(self, states: States) -> tuple[np.ndarray, np.ndarray]:
        """[N, P] m across the line, in space, and along it. The latter is what a folded rope fails."""
        apart = self._points(states) - self._goal.particles[self.item.name][..., :3]
        x, y = self._direction
        return np.hypot(apart[..., 1] * x - apart[..., 0] * y, apart[..., 2]), np.abs(apart[..., :2] @ self._direction)

    def success(self, states: States) -> np.ndarray:
        across, along = self._misses(states)
        return ((across <= self.tolerance[0]) & (along <= self.tolerance[1])).all(1)

    def errors(self, states: States) -> dict[str, np.ndarray]:
        across, along = self._misses(states)
        return {"across_mm": 1000 * across.max(1), "along_mm": 1000 * along.max(1)}

    def cost(self, states: States) -> np.ndarray:
        """Between the mean miss, which every useful push lowers, and the largest, which decides."""
        across, along = self._misses(states)
        return ((across**2 + (along * self.tolerance[0] / self.tolerance[1]) ** 2) ** 2).mean(1) ** 0.25


def _headings(points: np.ndarray) -> np.ndarray:
    """[P] rad, without jumps."""
    tangents = np.gradient(points, axis=0)
    return np.unwrap(np.arctan2(tangents[:, 1], tangents[:, 0]))

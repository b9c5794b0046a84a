"""Tasks in which a rod pushes one object over the table. An action is the rod's target (x, y) in the world, in m."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from realissim.errors import UserError
from realissim.learning.pusher import Pusher
from realissim.learning.task import Observations, Task
from realissim.scene.batches import States, Targets
from realissim.scene.description import Scene, SceneObject
from realissim.scene.names import suggestion

SCENES = Path(__file__).with_name("scenes")
_START_GAP = 0.02  # m between the rod and the object, at least
_TRIES = 200
_Named = TypeVar("_Named", bound=Any)


def choose(what: str, name: str | None, among: Sequence[_Named], scene: Scene) -> _Named:
    """The one of that name, or the only one."""
    names = [each.name for each in among]
    if name in names or (name is None and len(names) == 1):
        return among[names.index(name) if name else 0]
    if not names:
        raise UserError(f"{scene.path}: the task needs a {what}, and the scene has none.")
    if name is None:
        raise UserError(f"{scene.path}: the task needs one {what}. Name it in the task's options: {', '.join(names)}.")
    own = " That is the task's own scene: give yours with --scene." if scene.path in [*SCENES.iterdir()] else ""
    raise UserError(f"{scene.path}: there is no {what} '{name}'. {suggestion(name, names)}{own}")


def numbers(option: str, given: Any, count: int, least: float = -np.inf) -> np.ndarray:
    try:
        values = np.array(given, float).reshape(-1)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if len(values) != count or not (np.isfinite(values) & (values >= least)).all():
        floor = f" of at least {least:g}" if np.isfinite(least) else ""
        raise UserError(f"The task's option `{option}` is {given!r:.60}. Give {count} finite number(s){floor}.")
    return values


class Pushing(Task):
    """The planner works for any such task. Other objects stay where the scene has them."""

    item: SceneObject
    pusher: Pusher

    def _set_up(self, robot: str | None, height: float, center: np.ndarray, reach: Any, time_limit: Any) -> None:
        """`height` is the object's, in m. The rod keeps within `reach` [2] of `center` [2]."""
        self.pusher = Pusher(self.scene, choose("robot", robot, self.scene.robots, self.scene), height / 4, height)
        self._reach = numbers("reach", reach, 2, 0.01)
        self.action_low, self.action_high = center - self._reach, center + self._reach
        self.time_limit = float(numbers("time_limit", time_limit, 1, 1 / self.rate)[0])
        self._others = {
            body.name: body.pose[None] for body in self.scene.bodies if body is not self.item and body.pose is not None
        }

    @property
    def options(self) -> dict[str, Any]:
        names = {"object": self.item.name, "robot": self.pusher.robot.name}
        return names | {"reach": self._reach.tolist(), "time_limit": self.time_limit}

    @abstractmethod
    def cost(self, states: States) -> np.ndarray:
        """[N] m: how far the object is from its goal. The planner lowers it."""

    @abstractmethod
    def _place(self, rng: np.random.Generator) -> States:
        """One row, with the object alone."""

    def start(self, seed: int) -> States:
        from realissim.learning.footprints import Footprint

        if seed < 0:
            raise UserError(f"The seed is {seed}. Use 0 or more.")
        rng = np.random.default_rng([seed, 0])
        placed = self._place(rng)
        placed = States(self._others | placed.poses, particles=placed.particles)
        footprint = Footprint.of(self.scene, placed, self.pusher.radius + _START_GAP)
        others = {robot.name: robot.start_positions[None] for robot in self.scene.robots}
        for position in rng.uniform(self.action_low, self.action_high, (_TRIES, 2)):
            is_free = footprint.distances(position) > self.pusher.radius + _START_GAP
            if is_free and (joints := self.pusher.joints(position)) is not None:
                return States(placed.poses, others | {self.pusher.robot.name: joints[None]}, placed.particles)
        raise UserError(
            f"{self.scene.path}: robots.{self.pusher.robot.name} reaches no free place near the goal. Move the `goal`, "
            "or give the robot `start_joints` in which its tool points down."
        )

    def _observe_robot(self, states: States) -> Observations:
        return {"robot": self.pusher.position(states.joints[self.pusher.robot.name]).astype(np.float32)}

    def targets(self, actions: np.ndarray) -> Targets:
        return Targets(tools={self.pusher.robot.name: self.pusher.pose(actions)})

    def actions(self, targets: Targets) -> np.ndarray:
        return targets.tools[self.pusher.robot.name][:, :2]

    def action_frame(self, history: Observations) -> tuple[np.ndarray, np.ndarray]:
        return history["robot"][:, -1], super().action_frame(history)[1]

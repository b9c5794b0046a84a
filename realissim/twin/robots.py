"""The simulated robots, mirroring measured joints."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.twin.snapshot import RobotSnapshot

# A link that seems to move faster, or after a longer gap, is put there at once and not swept through the objects.
MAX_LINK_SPEED = 4.0  # m/s
MAX_GAP = 0.5  # s


class Robots:
    def __init__(self, scene: Scene) -> None:
        self._robots = {robot.name: robot for robot in scene.robots}
        ends = np.cumsum([len(robot.links) for robot in scene.robots])
        self._links = {r.name: slice(end - len(r.links), end) for r, end in zip(scene.robots, ends, strict=True)}
        self._X_WL = np.tile(poses.IDENTITY, (len(scene.links), 1))
        self.links_known = np.zeros(len(scene.links), bool)
        self._latest: dict[str, RobotSnapshot] = {}

    def follow(self, joints: Mapping[str, np.ndarray], elapsed: float) -> tuple[np.ndarray, np.ndarray]:
        """The links' poses [L, 7] for these joints, and which of them [L] have jumped there."""
        jumped = np.zeros_like(self.links_known)
        for name, given in joints.items():
            if name not in self._robots:
                raise UserError(f"Joints were given for the robot '{name}'; the scene has: {', '.join(self._robots)}.")
            robot, links, positions = self._robots[name], self._links[name], np.array(given, float)
            if positions.shape != (len(robot.joint_names),) or not np.isfinite(positions).all():
                raise UserError(
                    f"The robot '{name}' needs a finite position for each of: {', '.join(robot.joint_names)}."
                )
            X_WL, before = robot.link_poses(positions), self._latest.get(name)
            travel = np.abs(X_WL[:, :3] - self._X_WL[links, :3]).max()
            velocities = np.zeros_like(positions)
            if before is not None and 0 < elapsed < MAX_GAP and travel < MAX_LINK_SPEED * elapsed:
                velocities = (positions - before.positions) / elapsed
            else:
                jumped[links] = True
            self._X_WL[links], self.links_known[links] = X_WL, True
            self._latest[name] = RobotSnapshot(robot.joint_names, positions, velocities, X_WL)
        return self._X_WL.copy(), jumped

    def snapshots(self) -> dict[str, RobotSnapshot]:
        return dict(self._latest)

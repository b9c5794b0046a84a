"""What one robot must keep clear of: the table, fixtures, itself, other robots and the walls of its workspace."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from realissim.control.ik import Jacobians
from realissim.control.limits import Limits, arm_joints
from realissim.control.proximity import Proximity
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.robot import Robot

TABLE_CLEARANCE = 0.001  # m; little, so that fingers can gather a cloth
CLEARANCE = 0.003  # m from a mesh, which covers the spacing of its points
WORKSPACE_CLEARANCE = 0.002  # m, for the corners that the follower rounds
PRESS = 0.001  # m by which a link may sink into an object that cannot give way
_SQUARE = 0.8  # the cosine from which a push does not make an object slide along what is behind it
_TANGLED = -0.003  # m; links that start deeper in each other are not a real collision, and may come apart any way
_TRIALS, _ALWAYS = 24, 0.9  # shapes that are too near in this share of random postures are built that way
_SLACK = 2e-5  # m of rounding


@dataclass(frozen=True, eq=False)
class Bounds:
    """A step `x` of the arm's joints keeps clear if `rows @ x >= -room`."""

    rows: np.ndarray  # [N, arm joints]
    room: np.ndarray  # [N] m; negative where it is too near already
    gaps: np.ndarray  # as `Obstacles.gaps`, before the step


class Obstacles:
    def __init__(self, scene: Scene, robot: Robot, proximity: Proximity) -> None:
        self._robot, self._proximity, self._up = robot, proximity, scene.ground[:3]
        first = scene.link_index[f"{robot.name}/{robot.links[0].name}"]
        self.links = slice(first, first + len(robot.links))
        self._jacobians = Jacobians(robot, arm_joints(robot))
        self._tool = [link.name for link in robot.links].index(robot.tool_link) if robot.tool_link else 0
        solid = np.flatnonzero(proximity.is_solid)
        self._fixtures = solid[(solid >= len(scene.links)) & (solid < proximity.first_solid)]
        own = solid[(solid >= first) & (solid < self.links.stop)]
        above = np.zeros((len(proximity.is_solid), self._jacobians.above.shape[1]), bool)
        above[self.links] = self._jacobians.above
        # Links that one joint joins are made to touch, and its limits keep them apart.
        pairs = [
            (a, b) for a in own for b in solid if (above[a] != above[b]).sum() > (b in own) and not (b in own and b > a)
        ]
        self._pairs = np.array(pairs, int).reshape(-1, 2)
        is_object = self._pairs[:, 1] >= proximity.first_body
        self._presses, self._pairs = self._pairs[is_object], self._pairs[~is_object]
        self._pairs = self._pairs[~self._always_near()]
        self._excused = np.zeros(len(self._pairs), bool)
        self._clearances = np.where(self._pairs[:, 1] >= proximity.first_solid, TABLE_CLEARANCE, CLEARANCE)
        walls = np.full(0 if robot.workspace is None else 6, WORKSPACE_CLEARANCE)
        self.clearances = np.r_[self._clearances, walls]  # m, for each of `gaps`

    def _always_near(self) -> np.ndarray:
        limits = Limits.of(self._robot, self._robot.joint_names)
        lower = np.where(np.isfinite(limits.lower), limits.lower, np.minimum(limits.upper, np.pi) - 2 * np.pi)
        postures = np.random.default_rng(0).uniform(lower, np.minimum(limits.upper, lower + 7), (_TRIALS, len(lower)))
        self._proximity.is_present[self.links] = True
        contacts = self._proximity.contacts(self.links, self._robot.link_poses(postures), self._pairs, CLEARANCE)
        self._proximity.is_present[self.links] = False
        return (contacts.least_gaps(_TRIALS, len(self._pairs)) < CLEARANCE).mean(0) >= _ALWAYS

    def start_at(self, X_WL: np.ndarray) -> None:
        """After the robot has been put somewhere."""
        self._excused[:] = False
        is_own = (self._pairs[:, 1] >= self.links.start) & (self._pairs[:, 1] < self.links.stop)
        self._excused = is_own & (self.gaps(X_WL[None])[0, : len(is_own)] < _TANGLED)

    def gaps(self, X_WL: np.ndarray) -> np.ndarray:
        """[placings, obstacles] m, exact up to the clearances."""
        contacts = self._proximity.contacts(self.links, X_WL, self._pairs, self._clearances * ~self._excused)
        gaps = np.where(self._excused, np.inf, contacts.least_gaps(len(X_WL), len(self._pairs)))
        return np.minimum(np.c_[gaps, self.wall_gaps(X_WL)], self.clearances)

    def wall_gaps(self, X_WL: np.ndarray) -> np.ndarray:
        """[placings, 6 or 0] m from the tool to the walls of the workspace."""
        if (box := self._robot.workspace) is None:
            return np.zeros((len(X_WL), 0))
        return np.c_[X_WL[:, self._tool, :3] - box[0], box[1] - X_WL[:, self._tool, :3]]

    def keeps_clear(self, before: np.ndarray, after: np.ndarray, share: float) -> bool:
        """Whether the `gaps` after a motion are this share of the clearances, or no worse than before it."""
        return bool((after >= np.minimum(before - _SLACK, share * self.clearances)).all())

    def bounds(self, X_WL: np.ndarray, steps: np.ndarray) -> Bounds:
        """For steps from `X_WL` that are like those given [N, arm joints]."""
        proximity, count = self._proximity, len(self._pairs)
        jacobians = np.zeros((len(proximity.is_solid), 6, steps.shape[1]))
        jacobians[self.links] = self._jacobians.at_origin(X_WL)
        pairs = np.r_[self._pairs, self._presses]
        relative, own = jacobians[pairs[:, 0]] - jacobians[pairs[:, 1]], pairs[:, 0]
        centers = poses.transform_points(X_WL[own - self.links.start], proximity.centers[own])
        twists = (relative @ steps.T).transpose(2, 0, 1)
        travel = np.linalg.norm(twists[..., :3] + np.cross(twists[..., 3:], centers), axis=-1)
        travel = (travel + np.linalg.norm(twists[..., 3:], axis=-1) * proximity.radii[own]).max(0)
        clearances = np.r_[self._clearances, np.full(len(self._presses), -PRESS)]
        found = proximity.contacts(self.links, X_WL[None], pairs, np.maximum(clearances, 0) + 1.2 * travel + 1e-3)
        gaps = found.least_gaps(1, len(pairs))[0, :count]
        self._excused &= gaps < CLEARANCE
        room, is_press = found.gaps - clearances[found.pairs], found.pairs >= count
        give = self._give(pairs[found.pairs[is_press], 1], found.normals[is_press], float(travel.max(initial=0)))
        room[is_press] = np.maximum(room[is_press] + give, 0)
        used = np.isfinite(room) & ~np.r_[self._excused, np.zeros(len(self._presses), bool)][found.pairs]
        wrenches = np.c_[found.normals, np.cross(found.points, found.normals)]
        rows, room = np.einsum("ni,nij->nj", wrenches[used], relative[found.pairs[used]]), room[used]
        walls = self.wall_gaps(X_WL[None])[0]
        if len(walls):
            shifts = self._jacobians.of_link(X_WL, self._tool)[:3]
            rows, room = np.r_[rows, shifts, -shifts], np.r_[room, walls - WORKSPACE_CLEARANCE]
        return Bounds(rows, room, np.minimum(np.r_[np.where(self._excused, np.inf, gaps), walls], self.clearances))

    def _give(self, bodies: np.ndarray, normals: np.ndarray, reach: float) -> np.ndarray:
        """How far [N] each body can yield against its normal, before what it rests on or a fixture stops it."""
        give = np.where(normals @ self._up > _SQUARE, 0.0, np.inf)
        pairs = np.array([(body, fixture) for body in np.unique(bodies) for fixture in self._fixtures], int)
        if len(pairs):
            found = self._proximity.contacts(
                self.links, self._proximity.X_WS[None, self.links], pairs, reach + CLEARANCE
            )
            behind = (bodies[:, None] == pairs[found.pairs, 0]) & (normals @ found.normals.T > _SQUARE)
            give = np.minimum(give, np.where(behind, np.maximum(found.gaps, 0), np.inf).min(1, initial=np.inf))
        return give

"""A few points of each object, and how near other things are to them."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.state import State

if TYPE_CHECKING:
    from scipy.spatial import cKDTree

POINTS = 48  # per object
_SKIN_POINTS = 1500  # per link: about a centimetre apart on an arm


def _spread(points: np.ndarray) -> tuple[np.ndarray, float]:
    """[POINTS] indices of points that lie far apart, repeated if there are few, and how far any other is from them."""
    chosen, gaps = [], np.linalg.norm(points - points.mean(0), axis=1)
    for _ in range(min(POINTS, len(points))):
        chosen.append(int(gaps.argmax()))
        away = np.linalg.norm(points - points[chosen[-1]], axis=1)
        gaps = away if len(chosen) == 1 else np.minimum(gaps, away)
    return np.resize(chosen, POINTS), float(gaps.max())


class Shapes:
    """Objects are counted as in `names`: the rigid ones, then the deformables."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.items = scene, (*scene.bodies, *scene.deformables)
        self.names = tuple(item.name for item in self.items)
        spread = [_spread(item.particles.positions) for item in self.items]
        picks = [pick for pick, _ in spread]
        # [objects] m: how far an object's surface may be from the nearest of its points.
        self.slack = np.array(
            [gap + item.particles.radii.max() for item, (_, gap) in zip(self.items, spread, strict=True)]
        )
        count = len(scene.bodies)
        rigid = [body.particles.positions[pick] for body, pick in zip(scene.bodies, picks, strict=False)]
        self._rigid = np.array(rigid).reshape(count, POINTS, 3)
        starts = [own.start for own in scene.particle_slices]
        self._picks = np.array([start + pick for start, pick in zip(starts, picks[count:], strict=True)], int)
        # Of the fixtures, then the links: the points of their skins, or None.
        self._skins = [
            None if skin is None or not len(skin) else skin.means[:: len(skin) // _SKIN_POINTS + 1].astype(float)
            for skin in scene.gaussians[count : count + len(scene.fixtures) + len(scene.links)]
        ]

    def points(self, state: State) -> np.ndarray:
        """[W, objects, POINTS, 3] in the world."""
        X_WO = state.body_poses
        rigid = self._rigid @ poses.rotation_matrix(X_WO[..., 3:]).swapaxes(-1, -2) + X_WO[..., None, :3]
        if not len(self._picks):
            return rigid
        return np.concatenate([rigid, state.particle_poses[:, self._picks, :3]], 1)

    @cached_property
    def _trees(self) -> list[cKDTree | None]:
        from scipy.spatial import cKDTree

        return [None if skin is None else cKDTree(skin) for skin in self._skins]

    def prepare(self) -> None:
        """Builds now what would otherwise hold up a running loop when it is first needed."""
        _ = self._trees

    def near_link(self, link: int, X_WL: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
        """[T, N] bool: which points [T, N, 3] are within `reach` of the link, at its poses [T, 7]."""
        return self._near(len(self.scene.fixtures) + link, X_WL, points, reach)

    def near_anything(self, state: State, points: np.ndarray, reach: float) -> np.ndarray:
        """[N] bool: which points [N, 3] lie at a link, a fixture or an object of one world."""
        gaps = np.linalg.norm(points[:, None] - self.points(state).reshape(-1, 3), axis=2)
        near = (gaps < reach + self.slack.repeat(POINTS)).any(1)
        X_WP = [*(fixture.pose for fixture in self.scene.fixtures), *state.link_poses[0]]
        for part, pose in enumerate(X_WP):
            if pose is not None and not near.all():
                near |= self._near(part, pose[None], points[None], reach)[0]
        return near

    def _near(self, part: int, X_WP: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
        near = np.zeros(points.shape[:2], bool)
        if (tree := self._trees[part]) is None:
            return near
        local = (points - X_WP[:, None, :3]) @ poses.rotation_matrix(X_WP[:, 3:])
        boxed = ((local > tree.mins - reach) & (local < tree.maxes + reach)).all(2)
        if boxed.any():
            near[boxed] = tree.query(local[boxed], distance_upper_bound=reach)[0] < reach
        return near

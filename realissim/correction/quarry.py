"""What a search needs to know of the body it looks for: its colours, the ways it can lie, and its symmetries."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from realissim.correction.appearance import Appearance, features
from realissim.correction.bodies import Extent
from realissim.correction.search_kernels import COLORS
from realissim.geometry import poses
from realissim.scene.description import SceneObject

POINTS = 128
HEADINGS = 12
MAX_SIDES = 6
SHAPES, VARIANTS = 3, 3  # proposals per seed: so many that fill space differently, each in so many orientations
SAME_COLOR = 0.12  # distance in RGB
SAME_SHAPE = 0.13  # mean distance between two surfaces, in units of the body's radius
SAME_ORIENTATION = np.cos(np.radians(25) / 2)


def cluster_colors(colors: np.ndarray, most: int, separation: float) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` typical colours, the commonest first, and the nearest of them for each colour."""
    near = ((colors[:, None] - colors) ** 2).sum(-1) < separation**2
    left, centres = np.ones(len(colors), bool), []
    while len(centres) < most and left.any():
        members = near[(near & left).sum(1).argmax()] & left
        centres.append(colors[members].mean(0))
        left &= ~members
    return np.array(centres), ((colors[:, None] - np.array(centres)) ** 2).sum(-1).argmin(1)


def _turn_onto(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The quaternion of the shortest turn between unit vectors."""
    if source @ target < -0.999999:
        axis = np.cross(source, np.eye(3)[np.abs(source).argmin()])
        return np.r_[axis / np.linalg.norm(axis), 0]
    return poses.make(orientation=np.r_[np.cross(source, target), 1 + source @ target])[3:]


def upright(body: SceneObject, up: np.ndarray) -> np.ndarray:
    """The orientation in which the body stands as it was modelled or scanned."""
    return _turn_onto(body.up, up)


class Quarry:
    def __init__(self, body: SceneObject, extent: Extent, sides: Sequence[tuple[np.ndarray, float]]) -> None:
        """`sides` are the ways in which it rests: what points down, and the height of its centre of mass."""
        self.extent, gaussians = extent, body.gaussians
        self._downs = [side[0] for side in sides[:MAX_SIDES]]
        self.heights = np.array([side[1] for side in sides[:MAX_SIDES]])
        self._surface = (gaussians.means - extent.center)[:: max(len(gaussians) // 1500, 1)].astype(np.float32)
        chosen, distance = [0], np.full(len(self._surface), np.inf)
        while len(chosen) < POINTS:  # spread evenly, or a pose could win by luck
            distance = np.minimum(distance, ((self._surface - self._surface[chosen[-1]]) ** 2).sum(1))
            chosen.append(int(distance.argmax()))
        picked = np.array(chosen) * max(len(gaussians) // 1500, 1)
        self.points, self.normals = self._surface[chosen], gaussians.normals[picked]
        self._albedos, self.color_of = cluster_colors(gaussians.colors[picked].clip(0, 1), COLORS, 2 * SAME_COLOR)
        self.colors = len(self._albedos)

    def palette(self, look: Appearance) -> np.ndarray:
        """[COLORS, 3] as a camera shows them on a surface that faces mostly up."""
        shown = features(self._albedos, np.tile([0, 0, 0.7], (self.colors, 1))) @ look.response[..., None]
        return np.resize(shown[..., 0].T.clip(0.01), (COLORS, 3))

    def orientations(self, up: np.ndarray, also: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each resting side, and the orientation `also`, in all headings; and the heights that go with them."""
        rests = [_turn_onto(down, -up) for down in self._downs] + ([] if also is None else [also])
        headings = poses.quaternion_from_rotvec(np.outer(np.arange(HEADINGS) * 2 * np.pi / HEADINGS, up))
        turned = poses.multiply_quaternions(headings, np.array(rests)[:, None]).reshape(-1, 4)
        return turned, np.resize(self.heights, len(rests)).repeat(HEADINGS)

    def _fills_the_same_space(self, X_WB: np.ndarray, reference: np.ndarray) -> np.ndarray:
        points = poses.transform_points(poses.compose(poses.invert(reference), X_WB)[:, None], self.points[:24])
        points, surface = points.astype(np.float32), self._surface[:: max(len(self._surface) // 500, 1)]
        squared = ((surface**2).sum(1) - 2 * points @ surface.T).min(-1) + (points**2).sum(-1)
        return np.sqrt(squared.clip(0)).mean(1) < SAME_SHAPE * self.extent.radius

    def distinct(self, X_WB: np.ndarray, scores: np.ndarray, previous: np.ndarray) -> list[int]:
        """Picks from poses of the centre of mass, sorted by score, those that are worth a close look."""
        left = []
        for index in range(len(X_WB)):
            if not left or np.abs(X_WB[left, 3:] @ X_WB[index, 3:]).max() < SAME_ORIENTATION:
                left.append(index)
        remaining, chosen = np.array(left, int), []
        # Lying on the same side as before counts first, since objects slide and spin more often than they tumble.
        was_up = poses.rotation_matrix(previous)[2]
        likeness = poses.rotation_matrix(X_WB[:, 3:])[:, 2] @ was_up + 0.5 * np.abs(X_WB[:, 3:] @ previous)
        for _ in range(SHAPES):
            if not len(remaining):
                break
            same = self._fills_the_same_space(X_WB[remaining], X_WB[remaining[0]])
            same[0] = True
            alike, remaining = remaining[same], remaining[~same]
            likeliest = int(alike[likeness[alike].argmax()])
            chosen.append(likeliest)
            if self.colors > 1:
                chosen += [int(i) for i in alike if i != likeliest and scores[i] > scores[likeliest]][: VARIANTS - 1]
            elif alike[0] != likeliest:
                chosen.append(int(alike[0]))
        return chosen

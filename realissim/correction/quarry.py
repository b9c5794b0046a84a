"""What a search needs to know of the body it looks for: its colours, the ways it can lie, and its symmetries."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from realissim.correction.appearance import Appearance, features
from realissim.correction.bodies import Extent
from realissim.correction.search_kernels import COLORS
from realissim.correction.symmetry import symmetries
from realissim.geometry import poses
from realissim.physics.resting import Resting
from realissim.scene.description import SceneObject

POINTS = 128
HEADINGS = 12
MAX_SIDES = 6
SHAPES = 6  # proposals per seed that fill space differently
SAME_COLOR = 0.12  # distance in RGB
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
    def __init__(self, body: SceneObject, extent: Extent, sides: Sequence[Resting]) -> None:
        self.extent, gaussians = extent, body.gaussians
        self._downs = [side.down for side in sides[:MAX_SIDES]]
        self.heights = np.array([side.height for side in sides[:MAX_SIDES]])
        surface = (gaussians.means - extent.center)[:: max(len(gaussians) // 1500, 1)].astype(np.float32)
        chosen, distance = [0], np.full(len(surface), np.inf)
        while len(chosen) < POINTS:  # spread evenly, or a pose could win by luck
            distance = np.minimum(distance, ((surface - surface[chosen[-1]]) ** 2).sum(1))
            chosen.append(int(distance.argmax()))
        picked = np.array(chosen) * max(len(gaussians) // 1500, 1)
        self.points, self.normals = surface[chosen], gaussians.normals[picked]
        self._albedos, self.color_of = cluster_colors(gaussians.colors[picked].clip(0, 1), COLORS, 2 * SAME_COLOR)
        self.colors = len(self._albedos)
        self._symmetries = symmetries(surface, self.points, body.inertia)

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

    def laid_down(self, X_WB: np.ndarray, ground: np.ndarray) -> np.ndarray:
        """A pose of the centre of mass, put on the ground on the nearest resting side."""
        downs = poses.rotate(X_WB[3:], np.array(self._downs))
        side = int((downs @ ground[:3]).argmin())
        rise = self.heights[side] - X_WB[:3] @ ground[:3] - ground[3]
        turn = _turn_onto(downs[side], -ground[:3]) if downs[side] @ ground[:3] < -0.95 else poses.IDENTITY[3:]
        return poses.make(X_WB[:3] + rise * ground[:3], poses.multiply_quaternions(turn, X_WB[3:]))

    def candidates(self, X_WB: np.ndarray, previous: np.ndarray) -> list[tuple[np.ndarray, bool]]:
        """From poses of the centre of mass, best first, those that are worth a close look.

        Of the poses that fill the same space, the one most like the orientation `previous` comes first, marked True.
        """
        chosen, left = [], X_WB
        for _ in range(SHAPES):
            if not len(left):
                break
            twins = poses.multiply_quaternions(left[0, 3:], self._symmetries)
            # Lying on the same side counts first, since objects slide and spin more often than they tumble.
            sides = poses.rotation_matrix(twins)[:, 2] @ poses.rotation_matrix(previous)[2]
            likeliest = int((sides + 0.5 * np.abs(twins @ previous)).argmax())
            chosen.append((poses.make(left[0, :3], twins[likeliest]), True))
            if likeliest > 0:
                chosen.append((left[0], False))
            left = left[np.abs(left[:, 3:] @ twins.T).max(1) < SAME_ORIENTATION]
        return chosen

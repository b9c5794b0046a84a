"""The unknowns of the adjustment: cameras, object poses, and every error that many probes share.

The shared errors are there to make the intervals honest. Ten thousand probes would otherwise fix a camera to microns.
"""

from __future__ import annotations

import numpy as np

from realissim.identification.camera_outlines import Probes
from realissim.identification.camera_search import PRIOR
from realissim.identification.camera_shapes import DENTS
from realissim.identification.camera_views import Projection, Views

_FREE_POSE = np.repeat([0.03, np.radians(10)], 3)  # m and rad from the tracked pose
_RESTING_POSE = np.array([0.03, 0.03, 3e-4, np.radians(0.3), np.radians(0.3), np.radians(10)])
# Standard deviations, which the data may raise but not lower.
_LEAST = {
    "link_shift": 5e-4,  # m: kinematics and meshes
    "link_turn": np.radians(0.1),
    "girth": 3e-4,  # m by which a link is thicker than its mesh
    "height": 5e-4,  # m: the ground under an object
    "dent": 3e-4,  # m: an object's shape
    "growth": 0.3,  # px of a part's outline in a camera: bloom, and shading towards the rim
    "lean": 0.1,  # px of the same that depend on the outline's direction, as light and shadows do
    "shake": 0.05,  # px of a whole frame
    "jitter": 0.001,  # s of a frame's stamp
    "haste": 0.2,  # of an object's tracked speed during a moment
}
_MOST_GROWTH = 3.0  # of a standard deviation in one update


class Unknowns:
    """Each of its index arrays says where a kind of unknown is in the vector of all."""

    def __init__(self, views: Views) -> None:
        self._views, self.sigmas = views, np.zeros(0)
        self._families: dict[str, np.ndarray] = {}
        cameras, frames, objects = len(views.mounts), len(views.frames), views.outlines.first_link
        links = len(views.scene.links)
        self.cameras = self._add(np.tile(PRIOR, (cameras, 1)))
        self.stays = self._add(
            np.reshape([_FREE_POSE if s.height is None else _RESTING_POSE for s in views.stays], (-1, 6))
        )
        self.first_linear = len(self.sigmas)  # the rest are not in a `Guess`
        self._links = np.c_[
            self._family("link_shift", links, 3), self._family("link_turn", links, 3), self._family("girth", links, 1)
        ]
        self._objects = np.c_[self._family("height", objects, 1), self._family("dent", objects, DENTS)]
        self._looks = np.dstack(
            [self._family("growth", cameras, objects + links, 1), self._family("lean", cameras, objects + links, 4)]
        )
        self._frames = np.c_[self._family("shake", frames, 2), self._family("jitter", frames, 1)]
        self._hastes = self._family("haste", len(views.stays), 1)

    def _add(self, sigmas: np.ndarray) -> np.ndarray:
        first, self.sigmas = len(self.sigmas), np.append(self.sigmas, sigmas)
        return first + np.arange(sigmas.size).reshape(sigmas.shape)

    def _family(self, name: str, *shape: int) -> np.ndarray:
        self._families[name] = self._add(np.full(shape, _LEAST[name]))
        return self._families[name]

    def slopes(
        self, probes: Probes, seen: Projection, offsets: np.ndarray
    ) -> list[tuple[slice, np.ndarray, np.ndarray]]:
        """For each part in each frame: its probes, the unknowns [K] that move them, and by how many px [n, K].

        `offsets` [V] are the seconds from each frame's moment to its exposure.
        """
        views, (x, y), speeds = self._views, seen.normals.T, -seen.camera_slopes[:, 6]
        common = np.c_[
            seen.camera_slopes, np.ones(len(x)), x, y, x * x - y * y, 2 * x * y, x, y, speeds, seen.part_slopes
        ]
        ends = [*np.flatnonzero(np.diff(probes.views) | np.diff(probes.parts)) + 1, len(probes)] if len(probes) else []
        blocks = []
        for first, end in zip([0, *ends], ends, strict=False):
            view, part, rows = probes.views[first], probes.parts[first], slice(first, end)
            camera, values = views.cameras[view], common[rows]
            columns = [self.cameras[camera], self._looks[camera, part], self._frames[view]]
            if part >= views.outlines.first_link:
                columns.append(self._links[part - views.outlines.first_link])
                values = np.c_[values, seen.scales[rows]]
            else:
                stay = views.stay_table[view, part]
                columns += [self.stays[stay], self._objects[part], self._hastes[stay]]
                dents = views.outlines.shapes[part].dent_weights(probes.points[rows]) * seen.scales[rows, None]
                haste = speeds[rows] * offsets[view] * (views.stays[stay].X_WO is None)
                values = np.column_stack([values, seen.part_slopes[rows, 2], dents, haste])
            blocks.append((rows, np.concatenate(columns), values))
        return blocks

    def widen(self, values: np.ndarray, variances: np.ndarray) -> None:
        """Sets each family's standard deviation to what its fitted `values` and their `variances` suggest."""
        for name, own in self._families.items():
            if (learnt := (1 - variances[own] / self.sigmas[own] ** 2).sum()) > 0.5:
                suggested = np.sqrt((values[own] ** 2).sum() / learnt)
                self.sigmas[own] = np.clip(suggested, _LEAST[name], _MOST_GROWTH * self.sigmas[own])

"""How one camera shows one body: a colour response and shading on top of the Gaussians' own colours.

Only these fifteen numbers adapt, never the Gaussians, so no pattern from the images can creep into the model and
drag the pose with it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

SHADING_FLOOR = 0.1  # added to a colour before it is shaded, so that a channel declared as zero can be shaded too
AS_DECLARED = np.tile([1.0, 0, 0, 0, 0], (3, 1))
LOOSE = (0.1, 0.3)  # relative tolerance of hue and of brightness, before the body has been seen
TIGHTEST = (0.03, 0.04)
ELSEWHERE = (0.05, 0.3)
MEMORY = 0.75  # of the fit, per lesson that shows the body well
RIDGE = np.diag([1e-3, 1e-3, 3e-3, 3e-3, 3e-3])


def features(albedo: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[3, N, 5]: per channel, the albedo, one, and the albedo times each component of the world normal."""
    result = np.ones((3, len(albedo), 5))
    result[..., 0] = albedo.T
    result[..., 2:] = (albedo.T[..., None] + SHADING_FLOOR) * normals
    return result


@dataclass(eq=False)
class Appearance:
    response: np.ndarray = field(default_factory=AS_DECLARED.copy)  # [3, 5] on `features`
    tolerance: np.ndarray = field(default_factory=lambda: np.array(LOOSE))
    confirmed: bool = False  # it was learnt where the outline matched
    dilation: float = 0.0  # px by which the seen outline lies outside the rendered one
    dilation_variance: float = 1.0  # px^2
    roughness: float = 0.7  # px by which the two typically differ beyond that: more for a scan than for a mesh
    _moments: np.ndarray = field(default_factory=lambda: np.zeros((3, 5, 6)))

    @classmethod
    def plain(cls, color: np.ndarray) -> Appearance:
        """A guess that the body is of one colour, whatever its Gaussians say."""
        response = np.zeros((3, 5))
        response[:, 1] = color
        return cls(response)

    @property
    def edge_tolerance(self) -> float:
        """Within so many pixels, a seen edge agrees with the rendered one."""
        return min(0.7 + 2.2 * self.roughness, 2.5)

    def loosened(self) -> Appearance:
        """For a place where the light may be another."""
        return replace(self, tolerance=np.maximum(self.tolerance, ELSEWHERE), _moments=self._moments.copy())

    def learn(self, albedo: np.ndarray, normals: np.ndarray, seen: np.ndarray, weights: np.ndarray) -> None:
        """From pixels [N] inside the outline, weighted by the chance that each shows the body."""
        total = weights.sum()
        if total < 6:
            return
        inputs, share = features(albedo, normals), min(total / 50, 1.0)
        moments = (inputs.transpose(0, 2, 1) * (weights / total)) @ np.dstack([inputs, seen.T])
        rate = (1 - MEMORY) * share if self.confirmed else 1.0
        self._moments += rate * (moments - self._moments)
        target = self._moments[..., 5:] + RIDGE @ AS_DECLARED[..., None]
        response = np.linalg.solve(self._moments[..., :5] + RIDGE, target)
        self.response, self.confirmed = response[..., 0], True

        expected = (inputs @ response)[..., 0].T
        length = np.sqrt((expected * expected).sum(1)) + 1e-3
        along = (seen * expected).sum(1) / length
        across = np.sqrt(np.maximum((seen * seen).sum(1) - along**2, 0))
        spread = np.array([across @ weights / (length @ weights), 1.25 * np.abs(along / length - 1) @ weights / total])
        self.tolerance += min(rate, 0.5) * (spread.clip(TIGHTEST, LOOSE) - self.tolerance)

"""Motion that physics cannot know of: a hand, or a robot that is not in the scene.

Two predictors compete per body: physics, and the velocity that the cameras saw. The second takes over as far as it
has lately done better, and expires soon after the body was last seen.
"""

from __future__ import annotations

import numpy as np

VELOCITY_GAIN = 0.5  # the share of a correction that is put down to a wrong velocity
ERROR_MEMORY = 0.1  # s
PHYSICS_CREDIT = 0.0004  # m per tick by which physics may do worse and still lead
EXPIRY = 0.15  # s


class Carrying:
    """Arrays are per body; displacements and twists are at the centre of mass."""

    def __init__(self, metric: np.ndarray) -> None:
        self._metric = metric
        self.twist = np.zeros_like(metric)  # as seen
        self._errors = np.zeros((2, len(metric)))  # m^2: of physics, and of the seen velocity
        self._lead = np.zeros_like(metric)  # of each predictor since the body was last seen, over the prediction made
        self._physics_lead = np.zeros_like(metric)
        self._unseen = np.zeros(len(metric))  # s

    @property
    def share(self) -> np.ndarray:
        """[B, 1]: how far the seen velocity stands in for physics."""
        physics, seen = self._errors[0] ** 2, (self._errors[1] + PHYSICS_CREDIT**2) ** 2
        return (physics / (physics + seen) * np.exp(-((self._unseen / EXPIRY) ** 2)))[:, None]

    def predict(self, by_physics: np.ndarray, dt: float) -> np.ndarray:
        """What to add to this tick's displacement by physics."""
        ahead = self.twist * dt - by_physics
        carried = self.share * ahead
        self._lead += ahead - carried
        self._physics_lead -= carried
        expired = self._unseen > 2 * EXPIRY
        self.twist[expired] = by_physics[expired] / dt
        self._unseen += dt
        return carried

    def update(self, seen: np.ndarray, corrections: np.ndarray, delay: np.ndarray | float = 0.0) -> None:
        """`seen` [B] says which bodies the cameras have measured, and `corrections` how far off the prediction was.

        `delay` [B] is the age of those frames in seconds: a late correction must change the velocity less, or it rings.
        """
        elapsed = np.maximum(self._unseen, 1e-3)
        misses = (((corrections - np.array([self._physics_lead, self._lead])) * self._metric) ** 2).sum(-1)
        recent = seen & (self._unseen > 0) & (elapsed < 2 * EXPIRY)
        self._errors += recent * -np.expm1(-elapsed / ERROR_MEMORY) * (misses - self._errors)
        span = np.maximum(np.maximum(elapsed, delay), 1 / 40)
        self.twist += recent[:, None] * VELOCITY_GAIN * (corrections - self._lead) / span[:, None]
        self._errors[:, seen & ~recent] = 0
        self._lead[seen] = self._physics_lead[seen] = self._unseen[seen] = 0

    def forget(self, body: int) -> None:
        self.twist[body] = self._errors[:, body] = self._lead[body] = self._physics_lead[body] = self._unseen[body] = 0

"""What each camera's view of a deformable is steadily off by: a shift of the picture, and a thicker outline."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from realissim.correction.comparison import Exposure
from realissim.correction.deformables.fitting import Fit

SLOWEST = 0.04  # the share of a miss that is learnt per frame; a camera's first frames count more
LEAK = np.array([0.02, 0.02, 0.01])  # towards none, since a shift that all cameras share is the object's
LEAST_EVIDENCE = 3.0  # 1/px^2
MOST = np.array([12.0, 12.0, 1.0])  # px of the view


class Biases:
    def __init__(self, cameras: int) -> None:
        self._values, self._lessons = np.zeros((cameras, 3)), np.zeros(cameras)

    def of(self, exposures: Sequence[Exposure]) -> np.ndarray:
        """[L, 3] in frame pixels: right, down and outwards."""
        return self._values[[exposure.camera for exposure in exposures]]

    def learn(self, fit: Fit, still: bool) -> None:
        """Only from an object at rest, or its lag would pass for the cameras' error."""
        if not still:
            return
        gradients, information = fit.verdicts["gradient"].sum(1), fit.verdicts["information"].sum(1)
        misses = np.linalg.solve(information + LEAST_EVIDENCE * np.eye(3), gradients[..., None])[..., 0]
        for look, miss, step in zip(fit.looks, misses, fit.steps, strict=True):
            camera = look.exposure.camera
            self._lessons[camera] += 1
            rate = max(4 / (4 + self._lessons[camera]), SLOWEST)
            value = self._values[camera]
            self._values[camera] = (value + rate * (miss * step - LEAK * value)).clip(-MOST * step, MOST * step)

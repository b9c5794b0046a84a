"""Frames with the expected outlines drawn in, by which a user can judge a fit."""

from __future__ import annotations

import cv2
import numpy as np

from realissim.identification.camera_views import Guess, Views

_FRAMES = 3
_ROWS = (("before", (255, 40, 200)), ("after", (0, 255, 255)))  # RGB


def before_and_after(views: Views, camera: int, before: Guess, after: Guess) -> np.ndarray | None:
    """RGB, a row for each; None if the camera has no frames."""
    own = np.flatnonzero(views.cameras == camera).tolist()
    if not own:
        return None
    own = [view for view in own if views.frames[view].rgb.shape == views.frames[own[-1]].rgb.shape]
    chosen, rows = [own[(2 * i + 1) * len(own) // (2 * _FRAMES)] for i in range(_FRAMES)], []
    for guess, (label, color) in zip((before, after), _ROWS, strict=True):
        probes = views.probes(guess, np.unique(chosen))
        pixels, pictures = views.pixels(guess, probes), []
        for view in chosen:
            pictures.append(views.frames[view].rgb.copy())
            for x, y in np.round(16 * pixels[probes.views == view]).astype(int).tolist():
                cv2.circle(pictures[-1], (x, y), 14, color, cv2.FILLED, cv2.LINE_AA, shift=4)
        rows.append(
            cv2.putText(np.hstack(pictures), label, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, color, 1, cv2.LINE_AA)
        )
    return np.vstack(rows)

"""The twin drawn over a real camera's picture."""

from __future__ import annotations

import cv2
import numpy as np

from realissim.scene.description import Scene
from realissim.twin.snapshot import Snapshot
from realissim.twin.virtual import VirtualImage
from realissim.viewer.style import FIXTURE, ROBOT, STATUS_COLORS

TWIN_SHARE = 0.35  # of the colour, where the twin has something


def overlaid(rgb: np.ndarray, twin: VirtualImage, scene: Scene, snapshot: Snapshot) -> np.ndarray:
    """Each object is outlined in the colour of its status, and all robots as one."""
    states = snapshot.objects | snapshot.deformables
    colors = [STATUS_COLORS[states[item.name].status] if item.name in states else FIXTURE for item in scene.objects]
    labels = np.minimum(twin.labels, len(colors) + 1)
    blend = cv2.addWeighted(rgb, 1 - TWIN_SHARE, twin.rgb, TWIN_SHARE, 0)
    result = cv2.copyTo(blend, (labels > 0).astype(np.uint8), rgb.copy())
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    outline = (cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, cross) > 0) & (labels > 0)
    result[outline] = np.array([*colors, ROBOT], np.uint8)[labels[outline] - 1]
    return result

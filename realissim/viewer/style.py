"""The viewer's colours, as RGB bytes, and poses as viser takes them."""

from __future__ import annotations

from typing import Any

import numpy as np

from realissim.scene.state import Status

Color = tuple[int, int, int]

GOOD, DOUBTFUL, BAD, WAITING = (90, 220, 130), (255, 200, 70), (255, 95, 85), (130, 180, 255)
STATUS_COLORS = {Status.LOCATING: WAITING, Status.TRACKED: GOOD, Status.PREDICTED: DOUBTFUL, Status.LOST: BAD}
ROBOT, FIXTURE, FORCE = (60, 170, 255), (235, 235, 235), (255, 70, 200)
REAL_CAMERA, VIRTUAL_CAMERA = (225, 228, 235), (185, 140, 255)


def place(node: Any, pose: np.ndarray | None) -> None:
    """Hides the node if there is no pose. viser sends only what has changed."""
    if pose is not None:
        node.position, node.wxyz = pose[:3], pose[[6, 3, 4, 5]]
    node.visible = pose is not None

"""Reads pictures between their pixels."""

from __future__ import annotations

import cv2
import numpy as np

_ROW = 8192  # OpenCV's maps have at most 32767 columns


def sample(image: np.ndarray, pixels: np.ndarray, *, nearest: bool = False) -> np.ndarray:
    """The values [N, ...] of an image [H, W, ...] at pixels [N, 2]. Beyond the border, it goes on."""
    width = min(max(len(pixels), 1), _ROW)
    grid = np.zeros((2, max(-(-len(pixels) // width), 1) * width), np.float32)
    grid[:, : len(pixels)] = pixels.T.clip(-1, 3e4)
    x, y = grid.reshape(2, -1, width)
    method = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    values = cv2.remap(image, x, y, method, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(-1, *image.shape[2:])[: len(pixels)]

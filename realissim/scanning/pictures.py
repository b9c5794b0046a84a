"""Small operations on pictures and masks."""

from __future__ import annotations

import cv2
import numpy as np
from scipy import ndimage


def _disc(radius: float) -> np.ndarray:
    size = 2 * max(round(radius), 0) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))


def grown(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), _disc(radius)) > 0


def shrunk(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.erode(mask.astype(np.uint8), _disc(radius)) > 0


def opened(mask: np.ndarray, radius: float) -> np.ndarray:
    return grown(shrunk(mask, radius), radius)


def closed(mask: np.ndarray, radius: float) -> np.ndarray:
    return shrunk(grown(mask, radius), radius)


def signed_distance(mask: np.ndarray) -> np.ndarray:
    """px to the mask's edge; negative inside."""
    outside, inside = (cv2.distanceTransform(m.astype(np.uint8), cv2.DIST_L2, 0) for m in (~mask, mask))
    return np.where(mask, 0.5 - inside, outside - 0.5).clip(-1e4, 1e4).astype(np.float32)


def extended(image: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Each pixel has the value of the nearest that is given."""
    return image[tuple(ndimage.distance_transform_edt(~given, return_distances=False, return_indices=True))]


def filled(image: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """[H, W, C] whose holes, where the weight [H, W] is under one, fade into the mean of ever wider surroundings."""
    weight = weight.astype(np.float32).clip(0, 1)
    if max(weight.shape) == 1 or weight.min() == 1:
        return image
    half = (weight.shape[1] + 1) // 2, (weight.shape[0] + 1) // 2
    share = cv2.resize(weight, half, interpolation=cv2.INTER_AREA)
    total = cv2.resize(image * weight[..., None], half, interpolation=cv2.INTER_AREA).reshape(*share.shape, -1)
    coarse = filled(total / (share[..., None] + 1e-9), 2 * share)
    wide = cv2.resize(coarse, weight.shape[::-1], interpolation=cv2.INTER_LINEAR).reshape(image.shape)
    return wide + weight[..., None] * (image - wide)


def window_around(mask: np.ndarray, margin: int) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows = slice(max(top - margin, 0), min(top + height + margin, mask.shape[0]))
    return rows, slice(max(left - margin, 0), min(left + width + margin, mask.shape[1]))


def snapped(rgb: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The mask whose edge follows the picture's, between what is surely inside and what is surely outside."""
    markers = np.pad(np.where(inside, 1, 2 * outside).astype(np.int32), 1, mode="edge")
    picture = np.pad((rgb * 255).clip(0, 255).astype(np.uint8), ((1, 1), (1, 1), (0, 0)), mode="edge")
    labels = cv2.watershed(picture, markers)[1:-1, 1:-1]
    share = np.where(labels == 1, 1, np.where(labels == 2, 0, 0.5)).astype(np.float32)
    return cv2.GaussianBlur(share, (0, 0), 1.5) > 0.5


def tint(rgb: np.ndarray) -> np.ndarray:
    """[..., 3] in which colours differ much, and the light and the shaded side of one colour little."""
    total = rgb.sum(-1, keepdims=True) + 0.1
    red, green, blue = np.moveaxis(rgb / total, -1, 0)
    return np.stack([0.71 * (red - blue), 0.41 * (2 * green - red - blue), 0.055 * np.log(total[..., 0])], -1)

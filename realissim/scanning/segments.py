"""What segmentation is asked for, and what it finds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from realissim.scanning.flats import Flat

NEAR = 0.03  # m from the given point to its object, at most
TALLEST = 0.8  # m
THIN = 0.009  # m; a lower thing is outlined by its colour
FEWEST = 12  # points of the cloud
# What is found unasked is no larger, no smaller and no farther from where the cameras look.
LARGEST, SMALLEST, FARTHEST = 0.6, 0.012, 0.7  # m


@dataclass(frozen=True, eq=False)
class Request:
    name: str
    kind: str
    near: np.ndarray  # [3] in the table's frame
    masks: Mapping[int, np.ndarray] = field(default_factory=dict)  # the user's, by shot


@dataclass(eq=False)
class Segment:
    request: Request | None  # None: nobody asked for it
    pixels: list[np.ndarray]  # for each shot: those that surely show it
    flat: Flat | None = None


class NothingThere(Exception):
    def __init__(self, request: Request, nearest: np.ndarray | None) -> None:
        self.request, self.nearest = request, nearest


def distances_from(points: np.ndarray, near: np.ndarray) -> np.ndarray:
    """A point under a surface is inside its object, so that way counts for less."""
    offsets = points - near
    return np.linalg.norm(offsets * np.where(offsets[:, 2:] > 0, (1, 1, 0.3), 1), axis=1)

"""Finds when a fixed camera was last moved, within a recording or between two. Only its pose since then matters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from realissim.correction.bump import measure_turn
from realissim.identification.camera_footage import Footage
from realissim.scene.observation import Frame

_CHECKS = 6  # frames that are compared with the last, before the instant is sought between two of them


@dataclass(frozen=True)
class Knock:
    footage: int
    time_ns: int  # of the first frame that shows the new view
    turn: float  # rad

    def is_after(self, footage: int, frame: Frame) -> bool:
        return (footage, frame.time_ns) < (self.footage, self.time_ns)


def last_knock(camera: str, footages: Sequence[Footage]) -> Knock | None:
    frames = [
        (number, frame)
        for number, footage in enumerate(footages)
        for moment in footage.moments
        for frame in moment
        if frame.camera == camera
    ]
    if not frames:
        return None
    last = frames[-1][1]
    plate = last.rgb / np.float32(255)

    def turn(index: int) -> float:
        frame = frames[index][1]
        found = measure_turn(plate, frame.rgb, last.intrinsics) if frame.intrinsics == last.intrinsics else None
        return 0.0 if found is None else float(np.linalg.norm(found))

    for after, before in pairwise(np.unique(np.linspace(0, len(frames) - 1, _CHECKS + 1).astype(int))[::-1]):
        if angle := turn(before):
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (middle, after) if turn(middle) else (before, middle)
            return Knock(frames[after][0], frames[after][1].time_ns, angle)
    return None

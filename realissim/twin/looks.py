"""`Looks`: how each world of a batch differs from the scene in its pictures."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from realissim.scene.batches import Arrays


@dataclass(frozen=True, eq=False)
class Looks:
    """What is left out is as the scene has it."""

    tints: Arrays = field(default_factory=dict)  # object or robot -> [N, 3] factors on its RGB
    surroundings: np.ndarray | None = None  # [N, 3] factors on the RGB of the table and of all else that stays
    lamps: np.ndarray | None = None  # [N, 4] as `lighting.LIGHT`
    camera_offsets: Arrays = field(default_factory=dict)  # camera -> [N, 7]: where it is, in its nominal frame

"""Names for objects that were found unasked, such as `red_block`."""

from __future__ import annotations

import colorsys
import itertools
from collections.abc import Collection

import numpy as np

from realissim.scene.shapes import Gaussians

_HUES = {15: "red", 42: "orange", 70: "yellow", 165: "green", 200: "cyan", 258: "blue", 295: "purple", 340: "pink"}
PRINTED = 0.16  # the mean distance of its colours from their median


def name_for(skin: Gaussians, taken: Collection[str]) -> str:
    seen = skin.colors if skin.unseen is None or skin.unseen.all() else skin.colors[~skin.unseen]
    color = np.median(seen, 0)
    hue, saturation, value = colorsys.rgb_to_hsv(*color.tolist())
    if (
        np.linalg.norm(seen / (seen.sum(1, keepdims=True) + 0.3) - color / (color.sum() + 0.3), axis=1).mean()
        > PRINTED / 2
    ):
        word = "patterned"
    elif value < 0.18 or saturation < 0.2:
        word = "black" if value < 0.25 else "white" if value > 0.75 else "grey"
    else:
        word = next((name for limit, name in _HUES.items() if 360 * hue < limit), "red")
    thin, middle, long = np.sqrt(np.linalg.eigvalsh(np.cov(skin.means.T)).clip(1e-12))
    shape = "stick" if long > 4 * middle else "card" if middle > 6 * thin else "block"
    names = (f"{word}_{shape}" + (f"_{number}" if number > 1 else "") for number in itertools.count(1))
    return next(name for name in names if name not in taken)

"""Procedural RGB textures for the table and for printed boxes."""

from __future__ import annotations

import colorsys

import cv2
import numpy as np

SIZE = 512  # texels along the table's side


def _noise(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Smooth noise of about unit variance, with that many cells down and across."""
    return cv2.resize(rng.normal(size=(rows, columns)), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)


def _tinted(color: np.ndarray, shade: np.ndarray) -> np.ndarray:
    return (255 * color * (1 + shade[..., None])).clip(0, 255).astype(np.uint8)


def wood(rng: np.random.Generator) -> np.ndarray:
    rings = np.sin(np.linspace(0, 150, SIZE) + 2.5 * _noise(rng, 4, 14))
    planks = np.repeat(rng.normal(size=8), SIZE // 8)
    shade = 0.03 * rings + 0.035 * _noise(rng, 12, 300) + 0.025 * _noise(rng, 4, 30) + 0.03 * planks
    shade[:, :: SIZE // 8] -= 0.15
    return _tinted(np.array([0.8, 0.66, 0.48]) * rng.uniform(0.85, 1.03), shade)


def stone(rng: np.random.Generator) -> np.ndarray:
    veins = np.exp(-np.abs(_noise(rng, 9, 9) + 0.2 * _noise(rng, 50, 50)) * 14)
    shade = 0.025 * _noise(rng, 16, 16) + 0.03 * _noise(rng, 256, 256) - 0.16 * veins
    return _tinted(rng.uniform(0.6, 0.75) + rng.uniform(-0.025, 0.025, 3), shade)


def cutting_mat(rng: np.random.Generator) -> np.ndarray:
    shade = 0.03 * _noise(rng, 10, 10) + 0.03 * _noise(rng, 200, 200)
    shade[::20] = shade[:, ::20] = 0.35
    return _tinted(np.array(colorsys.hsv_to_rgb(rng.uniform(0.38, 0.6), 0.3, 0.48)), shade)


TABLES = (wood, stone, cutting_mat)


def plain(color: np.ndarray) -> np.ndarray:
    return np.full((4, 4, 3), 255 * color).astype(np.uint8)


def braid(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    """Light strands that wind round a rope."""
    strands = np.indices((32, 32)).sum(0) % 32 < rng.integers(8, 15)
    return (255 * np.where(strands[..., None], 0.55 + 0.4 * color, color)).astype(np.uint8)


def plaid(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    """Stripes of one colour across and of another down, on white."""
    striped = (np.linspace(0, rng.uniform(3, 6), 256) % 1 < rng.uniform(0.3, 0.5))[:, None]
    return (235 * np.where(striped, color, 1)[:, None] * np.where(striped, np.roll(color, 1), 1)).astype(np.uint8)


def spots(rng: np.random.Generator, color: np.ndarray) -> np.ndarray:
    picture = np.full((256, 256, 3), 255 * color).astype(np.uint8)
    for index in range(18):
        ink = (255 * np.roll(color, 1 + index % 2)).tolist()
        cv2.circle(picture, rng.integers(0, 256, 2).tolist(), int(rng.integers(12, 26)), ink, cv2.FILLED, cv2.LINE_AA)
    return picture


def plain_with_underside(color: np.ndarray, underside: np.ndarray) -> np.ndarray:
    """Six plain panels, laid out as for `packaging`."""
    atlas = np.full((128, 192, 3), 255 * color)
    atlas[64:, 128:] = 255 * underside
    return atlas.astype(np.uint8)


def packaging(rng: np.random.Generator) -> np.ndarray:
    """Six printed panels, three across and two down, each of another hue."""

    def ink(hue: float) -> tuple[float, ...]:
        return tuple(255 * channel for channel in colorsys.hsv_to_rgb(hue % 1, 0.8, rng.uniform(0.65, 0.95)))

    panels = []
    for letter, hue in zip("ABCDEF", rng.uniform() + rng.permutation(6) / 6, strict=True):
        panel = np.full((128, 128, 3), ink(hue), np.uint8)
        top = int(rng.integers(8, 90))
        cv2.rectangle(panel, (0, top), (128, top + 28), ink(hue + 0.5), cv2.FILLED)
        cv2.circle(panel, rng.integers(30, 98, 2).tolist(), 26, ink(hue + 0.25), cv2.FILLED, cv2.LINE_AA)
        cv2.putText(panel, letter, (14, 112), cv2.FONT_HERSHEY_SIMPLEX, 2, (245, 245, 245), 6, cv2.LINE_AA)
        panels.append(panel)
    return np.vstack([np.hstack(panels[:3]), np.hstack(panels[3:])])

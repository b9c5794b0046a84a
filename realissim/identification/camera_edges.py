"""Edges in the frames along the probes' normals, and which of them is each probe's outline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from realissim.identification.camera_outlines import Probes
from realissim.scene.observation import Frame

_SIDE = 2  # px from an edge at which the colours of its two sides are read
_ALONG = (-1.2, 0.0, 1.2)  # px along the outline over which colours are averaged
_FAINT = 4.0  # grey levels for each px: a step that noise and compression make too
_NO_EDGE = 0.3  # the weight that stands for an outline that shows no edge
_LEVELS = 8  # of each colour channel
_BORDER = 3.0  # px of the picture in which edges are cut short


@dataclass(frozen=True, eq=False)
class Match:
    """Per probe."""

    chance: np.ndarray  # that one of the edges is its outline
    errors: np.ndarray  # px from the predicted outline to that edge, outwards
    squares: np.ndarray  # px^2, the expected square of that error
    evidence: np.ndarray  # the log of how much likelier its edges are with the outline there than by accident


@dataclass(frozen=True, eq=False)
class Edges:
    anchors: np.ndarray  # [N, 2] px
    normals: np.ndarray  # [N, 2]
    offsets: np.ndarray  # [N, K] px from the anchor
    weights: np.ndarray  # [N, K] px: each edge's weight over the density of all; zero where there is none
    usable: np.ndarray  # [N] bool: it is in the picture

    def match(self, pixels: np.ndarray, spread: np.ndarray | float, share: np.ndarray | float) -> Match:
        """The outline is predicted at `pixels`, to `spread` px, and shows an edge for a `share` of the probes."""
        errors = self.offsets - ((pixels - self.anchors) * self.normals).sum(1, keepdims=True).astype(np.float32)
        spread = np.reshape(spread, (-1, 1)).astype(np.float32)
        # Student's t with 4 degrees of freedom
        base = 1 / (1 + (errors / spread) ** 2 / 4)
        likelihoods = self.weights * (0.375 / spread) * base**2 * np.sqrt(base)
        own = share * likelihoods.sum(1)
        # Far in the tails an edge pulls less.
        pulls = likelihoods * base
        total = pulls.sum(1) + 1e-20
        mean, squares = (
            (pulls * errors).sum(1) / total,
            1.25 * (pulls * errors**2).sum(1) / (likelihoods.sum(1) + 1e-20),
        )
        return Match(own / (own + 1 - share), mean, squares, np.log(own + 1 - share) * self.usable)


def find_edges(
    frames: Sequence[Frame], probes: Probes, pixels: np.ndarray, normals: np.ndarray, reach: int, groups: np.ndarray
) -> Edges:
    """Within `reach` px. Probes of one of the `groups` [N] are taken to have like colours within their outlines."""
    steps = np.arange(-reach - _SIDE, reach + _SIDE + 1, dtype=np.float32)
    colors, seen = _profiles(frames, probes.views, pixels, normals, steps)
    change = colors[:, 2:] - colors[:, :-2]
    slopes = np.sqrt(np.einsum("nsc,nsc->ns", change, change) / 12)
    before, middle, after = slopes[:, :-2], slopes[:, 1:-1], slopes[:, 2:]
    peaks = (middle >= before) & (middle > after) & seen[:, : -2 * _SIDE] & seen[:, 2 * _SIDE :]
    within = ((after - before) / (2 * np.maximum(2 * middle - before - after, 1e-6))).clip(-0.5, 0.5)
    own = _own_color_chances(colors, steps, groups)
    weights = peaks * np.log1p((middle / _FAINT) ** 2) * (0.05 + 4 * own[:, : -2 * _SIDE] * (1 - own[:, 2 * _SIDE :]))
    usable = seen[:, len(steps) // 2]
    weights *= (usable * seen[:, _SIDE:-_SIDE].sum(1) / (weights.sum(1) + _NO_EDGE * reach / 4))[:, None]
    return Edges(pixels, normals, steps[_SIDE:-_SIDE] + within, weights.astype(np.float32), usable)


def _profiles(
    frames: Sequence[Frame], views: np.ndarray, pixels: np.ndarray, normals: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Colours [N, S, 3], and whether each [N, S] is in the picture."""
    colors, seen = np.zeros((len(views), len(steps), 3), np.float32), np.zeros((len(views), len(steps)), bool)
    normals = normals.astype(np.float32)
    lines = pixels.clip(-1e3, 1e4).astype(np.float32)[:, None] + steps[:, None] * normals[:, None]
    tangents = normals[:, None, ::-1] * np.array([-1, 1], np.float32)
    for view, first, count in zip(*np.unique(views, return_index=True, return_counts=True), strict=True):
        frame, own = frames[view], slice(first, first + count)
        x, y = lines[own, :, 0], lines[own, :, 1]
        for along in _ALONG:
            grid = lines[own] + np.float32(along) * tangents[own]
            colors[own] += cv2.remap(frame.rgb, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        height, width = frame.rgb.shape[:2]
        seen[own] = (np.minimum(x, y) > _BORDER) & (x < width - 1 - _BORDER) & (y < height - 1 - _BORDER)
        if frame.valid is not None:
            seen[own] &= cv2.remap(frame.valid, x.copy(), y.copy(), cv2.INTER_NEAREST) > 0
    return colors / len(_ALONG), seen


def _own_color_chances(colors: np.ndarray, steps: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[N, S] how much commoner each colour is within its group's outlines than around them, from 0 to 1."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    levels = (colors * (_LEVELS / 256)).astype(np.int32)
    bins = ((groups[:, None] * _LEVELS + levels[..., 0]) * _LEVELS + levels[..., 1]) * _LEVELS + levels[..., 2]
    inside, outside = (
        np.bincount(bins[:, side].ravel(), minlength=len(sizes) * _LEVELS**3)
        for side in (steps <= -_SIDE, steps >= _SIDE)
    )
    doubt = np.repeat(2 + 0.002 * sizes * len(steps), _LEVELS**3)
    return ((inside + doubt) / (inside + outside + 2 * doubt)).astype(np.float32)[bins]

"""Decides which pixels of which views belong to which object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from realissim.scanning.flat_segmentation import flat_segments, flat_strangers
from realissim.scanning.flats import FlatMap
from realissim.scanning.grid import Grid
from realissim.scanning.pictures import grown, shrunk, tint
from realissim.scanning.segments import (
    FARTHEST,
    FEWEST,
    LARGEST,
    NEAR,
    SMALLEST,
    TALLEST,
    THIN,
    Request,
    Segment,
    distances_from,
)
from realissim.scanning.shots import Shot
from realissim.scanning.splitting import Cloud, are_flush, grow_from, plain_pieces
from realissim.scanning.tabletop import Tabletop


def pixel_size(shots: Sequence[Shot], point: np.ndarray) -> float:
    """m that a pixel covers there, in a typical view."""
    return float(np.median([np.linalg.norm(s.X_TC[:3] - point) / s.intrinsics.fx for s in shots if s.has_depth]))


def segment(shots: Sequence[Shot], top: Tabletop, center: np.ndarray, requests: Sequence[Request]) -> list[Segment]:
    """One segment for each request, in order, and then the other things that lie on the table."""
    pitch = max(pixel_size(shots, center), 0.0012)
    cloud, nodes = _raised(shots, top, 2 * pitch, unmasked=any(request.kind == "static" for request in requests))
    tall = [part for piece in cloud.components() if len(piece) >= FEWEST for part in _tall(cloud, piece, requests)]

    def pixels(chosen: Sequence[np.ndarray]) -> list[np.ndarray]:
        member = np.zeros(len(cloud) + 1, bool)
        member[np.concatenate([np.zeros(0, int), *chosen])] = True
        return [member[picture] for picture in nodes]

    homes = {request: _home(request, cloud, tall, nodes) for request in requests}
    found: dict[Request, Segment] = {}
    strangers, blocking = [], []
    for index, piece in enumerate(tall):
        owners = [request for request in requests if homes[request] == index]
        if not owners and not _is_loose(cloud.points[piece], shots, pixels([piece]), center):
            blocking.append(piece)
            continue
        for owner, part in _divide(cloud, piece, owners, nodes):
            if owner is None:
                strangers.append(Segment(None, pixels([part])))
            elif owner.kind != "cloth":
                found[owner] = Segment(owner, pixels([part]))
            blocking += [part] * (owner is None or owner.kind != "cloth")

    missing = [request for request in requests if request not in found]
    if missing or not requests:
        spots = np.array([center, *(request.near for request in requests)])[:, :2]
        grid = Grid.around(spots.clip(center[:2] - 1.5, center[:2] + 1.5), FARTHEST * 0.8, pitch, 600)
        flats = FlatMap(shots, pixels(blocking), grid)
        on_top = (top.clearance(grid.points()) > 0.01).reshape(grid.shape)
        if not requests:
            strangers += flat_strangers(flats, on_top, center)
        else:
            found |= flat_segments(flats, missing, cloud.points[np.concatenate([np.zeros(0, int), *tall])])
    return [*(found[request] for request in requests), *strangers]


def _raised(shots: Sequence[Shot], top: Tabletop, spacing: float, unmasked: bool) -> tuple[Cloud, list[np.ndarray]]:
    """All that stands on the table, thinned to a spacing; and for each shot, each pixel's point, or -1."""
    chosen = []
    for shot in shots:
        raised = (shot.heights > shot.tolerance) & (shot.heights < TALLEST)
        if shot.mask is not None and not unmasked:  # segmenters know no fixtures
            raised &= shot.mask
        raised[raised] = top.clearance(shot.points[raised]) > -0.1
        chosen.append(raised)
    points = np.vstack([shot.points[mask] for shot, mask in zip(shots, chosen, strict=True)]).astype(float)
    tints = np.vstack([tint(shot.rgb[mask]) for shot, mask in zip(shots, chosen, strict=True)])
    _, node, counts = np.unique(np.floor(points / spacing) @ [1, 2**16, 2**32], return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(node, column, len(counts)) for column in np.c_[points, tints].T], 1) / counts[:, None]
    pictures = [np.full(mask.shape, -1) for mask in chosen]
    for picture, mask, own in zip(pictures, chosen, np.split(node, np.cumsum([m.sum() for m in chosen])), strict=False):
        picture[mask] = own
    return Cloud(means[:, :3], means[:, 3:], spacing), pictures


def _tall(cloud: Cloud, piece: np.ndarray, requests: Sequence[Request]) -> list[np.ndarray]:
    """The piece if it is not flat; or else the objects that stand on it, as opposed to its wrinkles."""
    high = cloud.points[piece, 2] > THIN
    solids = [request.near for request in requests if request.kind not in ("rope", "cloth") and request.near[2] > THIN]
    parts = (
        [piece[high][part] for part in cloud[piece[high]].components()]
        if FEWEST < high.sum() < 0.6 * len(piece)
        else []
    )
    meant = [
        part
        for part in parts
        if len(part) >= FEWEST
        and (not requests or any(distances_from(cloud.points[part], near).min() < NEAR for near in solids))
    ]
    if meant:
        # A tray's floor lies within its rim, and a mat reaches beyond what stands on it.
        reach = [np.ptp(cloud.points[part, :2], axis=0).prod() for part in (piece, np.concatenate(meant))]
        if reach[0] > 1.5 * reach[1]:
            return meant
    return [piece] if high.mean() > 0.2 else []


def _within(masks: Mapping[int, np.ndarray], nodes: Sequence[np.ndarray], piece: np.ndarray) -> np.ndarray:
    """The places in `piece` of the points that these masks show."""
    shown = np.concatenate([np.zeros(0, int), *(nodes[shot][mask] for shot, mask in masks.items())])
    return np.flatnonzero(np.isin(piece, shown))


def _home(request: Request, cloud: Cloud, pieces: Sequence[np.ndarray], nodes: Sequence[np.ndarray]) -> int | None:
    """The piece that a request means; None if it means something flat, or nothing."""
    if not pieces:
        return None
    if request.masks:
        counts = [len(_within(request.masks, nodes, piece)) for piece in pieces]
        return int(np.argmax(counts)) if max(counts) >= FEWEST else None
    distances = [distances_from(cloud.points[piece], request.near).min() for piece in pieces]
    # A point on the table's surface beside an object means what lies there.
    reach = NEAR if request.near[2] > THIN else 2 * cloud.spacing
    return (
        int(np.argmin(distances)) if min(distances) < reach or _surrounds(cloud, pieces, distances, request) else None
    )


def _surrounds(cloud: Cloud, pieces: Sequence[np.ndarray], distances: Sequence[float], request: Request) -> bool:
    """Whether the nearest piece has points on all sides of a fixture's point, as a bin has."""
    x, y, z = (cloud.points[pieces[int(np.argmin(distances))]] - request.near).T
    return request.kind == "static" and z.max() > -NEAR and len(np.unique(np.floor(np.arctan2(y, x) / np.pi * 4))) >= 7


def _is_loose(points: np.ndarray, shots: Sequence[Shot], pixels: Sequence[np.ndarray], center: np.ndarray) -> bool:
    """Whether it may be an object: it stands on the table, and is no part of a robot or of something out of view."""
    low = points[:, 2].min() < max(0.02, 0.5 * points[:, 2].max())
    if not low or np.ptp(points, axis=0).max() < SMALLEST or np.linalg.norm((points.mean(0) - center)[:2]) > FARTHEST:
        return False
    clearly = [shot.heights[mask] / shot.tolerance[mask] for shot, mask in zip(shots, pixels, strict=True)]
    if np.median(np.concatenate(clearly)) < 1.5:  # a crest of the sensor's noise
        return False
    beside_known = sum((grown(shot.known, 4) & mask).sum() for shot, mask in zip(shots, pixels, strict=True))
    whole = any(mask.any() and mask[4:-4, 4:-4].sum() == mask.sum() for mask in pixels)
    return whole and beside_known < 0.5 * sum(mask.sum() for mask in pixels) and np.ptp(points, axis=0).max() < LARGEST


def _divide(
    cloud: Cloud, piece: np.ndarray, owners: Sequence[Request], nodes: Sequence[np.ndarray]
) -> list[tuple[Request | None, np.ndarray]]:
    local, seeds = cloud[piece], []
    for owner in owners:
        distances = distances_from(local.points, owner.near)
        around = np.flatnonzero(distances <= distances.min() + 1.5 * cloud.spacing)
        seeds.append(
            _within({s: shrunk(m, 1) for s, m in owner.masks.items()}, nodes, piece) if owner.masks else around
        )
        seeds[-1] = seeds[-1] if len(seeds[-1]) else around
    others = []
    if any(owner.masks for owner in owners):
        if all(owner.masks for owner in owners):
            shared = set.intersection(*(set(owner.masks) for owner in owners))
            outside = {s: ~grown(np.any([owner.masks[s] for owner in owners], 0), 2) for s in shared}
            rest = _within(outside, nodes, piece)
            others = [rest] if len(rest) >= FEWEST else []
    elif len(parts := plain_pieces(local)) > 1:
        others = _assign(local, parts, owners, seeds)
    labels = grow_from(local, [*seeds, *others] or [piece])
    named = [*owners, *[None] * len(others)] or [None]
    return [(owner, piece[labels == index]) for index, owner in enumerate(named) if (labels == index).any()]


def _assign(
    cloud: Cloud, parts: list[np.ndarray], owners: Sequence[Request], seeds: list[np.ndarray]
) -> list[np.ndarray]:
    """Widens each seed that has a part to itself. Returns the parts that are objects nobody asked for."""
    claims = [[i for i, seed in enumerate(seeds) if np.isin(seed, part).mean() > 0.5] for part in parts]
    for part, claim in zip(parts, claims, strict=True):
        if len(claim) == 1:
            seeds[claim[0]] = part
    if any(owner.kind in ("rope", "cloth") for owner in owners):  # their stripes and folds would pass for objects
        return []
    unclaimed = [part for part, claim in zip(parts, claims, strict=True) if not claim]
    if any(not any(i in claim for claim in claims) for i in range(len(seeds))):
        return []
    return [part for part in unclaimed if not any(are_flush(cloud.points[part], cloud.points[seed]) for seed in seeds)]

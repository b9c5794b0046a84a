"""Segments for things that lie flat on the table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from realissim.scanning.flats import FlatMap
from realissim.scanning.pictures import shrunk
from realissim.scanning.segments import (
    FARTHEST,
    LARGEST,
    NEAR,
    SMALLEST,
    THIN,
    NothingThere,
    Request,
    Segment,
    distances_from,
)
from realissim.scanning.splitting import grow_from, plain_pieces


def flat_segments(flats: FlatMap, requests: Sequence[Request], raised: np.ndarray) -> dict[Request, Segment]:
    areas = {}
    for request in requests:
        area = flats.masked(request.masks) if request.masks else flats.patch_at(request.near, NEAR / 2)
        if area is None or not area.any() or (request.near[2] > NEAR + THIN and request.kind != "cloth"):
            raise NothingThere(request, raised[cKDTree(raised).query(request.near)[1]] if len(raised) else None)
        areas[request] = area
    for request in requests:
        sharing = [other for other in requests if (areas[other] & areas[request]).any() and not other.masks]
        if len(sharing) > 1 and not request.masks:
            cloud, cells = flats.cloud(np.any([areas[other] for other in sharing], 0))
            seeds = [np.argsort(distances_from(cloud.points, other.near))[:9] for other in sharing]
            labels = cells(grow_from(cloud, seeds))
            areas |= {other: labels == index for index, other in enumerate(sharing)}
    return {request: _flat_segment(flats, request, area) for request, area in areas.items()}


def _flat_segment(flats: FlatMap, request: Request | None, area: np.ndarray) -> Segment:
    is_rope = request is not None and request.kind == "rope"
    pixels = [flats.pixels_of(area, shot) for shot in range(len(flats.shots))]
    return Segment(request, pixels, flats.measured(area, exact=bool(request and request.masks), rounded=is_rope))


def flat_strangers(flats: FlatMap, on_top: np.ndarray, center: np.ndarray) -> list[Segment]:
    segments = []
    for label in np.flatnonzero(np.bincount(flats.patches.ravel())[1:] * flats.grid.cell**2 > 2 * SMALLEST**2) + 1:
        area = flats.patches == label
        xy = flats.grid.xy(np.argwhere(area)[:, ::-1])
        wide = shrunk(area, SMALLEST / 2 / flats.grid.cell).any()
        inside = (
            wide
            and flats.odd[area].mean() > 0.4
            and flats.has_depth_on(area)
            and on_top[area].all()
            and area[2:-2, 2:-2].sum() == area.sum()
        )
        if inside and np.ptp(xy, axis=0).max() < LARGEST and np.linalg.norm(xy.mean(0) - center[:2]) < FARTHEST:
            cloud, cells = flats.cloud(area)
            parts = plain_pieces(cloud)
            labels = cells(grow_from(cloud, parts) if len(parts) == 2 else np.zeros(len(cloud), int))
            segments += [_flat_segment(flats, None, labels == index) for index in np.unique(labels[area])]
    return segments

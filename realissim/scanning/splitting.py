"""Separates objects that touch. They come as one connected cloud of coloured points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.sparse.linalg import splu
from scipy.spatial import ConvexHull, QhullError, cKDTree

from realissim.scanning.grid import Grid
from realissim.scanning.pictures import closed, grown, shrunk

LINK = 1.8  # spacings within which two points are neighbours
SAME_TINT = 0.075
PURE = 0.85  # the share of the points above a plain object's footprint that have its colour
NARROWEST = 0.014  # m, of an object that is told from its neighbour by colour alone
JOINED = 0.55  # the share of an object's outline that others may touch
FLUSH = 0.003  # m


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray  # [N, 3]
    tints: np.ndarray  # [N, 3]
    spacing: float  # m

    def __getitem__(self, chosen: np.ndarray) -> Cloud:
        return Cloud(self.points[chosen], self.tints[chosen], self.spacing)

    def __len__(self) -> int:
        return len(self.points)

    def pairs(self) -> np.ndarray:
        return cKDTree(self.points).query_pairs(LINK * self.spacing, output_type="ndarray").T

    def graph(self, pairs: np.ndarray, values: np.ndarray) -> sparse.csr_matrix:
        one_way = sparse.coo_matrix((values, tuple(pairs)), (len(self),) * 2)
        return (one_way + one_way.T).tocsr()

    def components(self) -> list[np.ndarray]:
        """The indices of each connected piece, largest first."""
        pairs = self.pairs()
        labels = connected_components(self.graph(pairs, np.ones(pairs.shape[1])))[1]
        pieces = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
        return sorted(filter(len, pieces), key=len, reverse=True)


def plain_pieces(cloud: Cloud) -> list[np.ndarray]:
    """Each part of one colour that stands on its own footprint, then what is left over. A print has no footprint."""
    grid = Grid.around(cloud.points[:, :2], 0.02, cloud.spacing / 2)
    cells, reach = grid.index(cloud.points), NARROWEST / 2 / grid.cell + 1

    def footprint(chosen: np.ndarray) -> np.ndarray:
        return ndimage.binary_fill_holes(closed(grown(grid.sums(cloud.points[chosen]) > 0, 1), 2))

    whole = footprint(np.arange(len(cloud)))

    def stands_apart(piece: np.ndarray, area: np.ndarray) -> bool:
        """It is wide enough, reaches down to the table, and most of its outline is free."""
        low, high = np.percentile(cloud.points[piece, 2], (3, 97))
        joined = (rim := area & ~shrunk(area, 1)) & shrunk(whole, reach)
        return bool(shrunk(area, reach).any() and low <= max(0.01, 0.3 * high) and joined.sum() < JOINED * rim.sum())

    pieces, left = [], np.ones(len(cloud), bool)
    for same in _tint_classes(cloud.tints):
        for piece in (np.flatnonzero(same)[part] for part in cloud[same].components()[:4]):
            area = footprint(piece)
            core, edge = shrunk(area, 2)[cells], (area & ~shrunk(area, 3))[cells] & left
            pure = same[core].sum() > PURE * core.sum() and same[edge].sum() > 0.7 * edge.sum()
            if pure and left[piece].mean() > 0.5 and stands_apart(piece, area):
                pieces.append(piece)
                left &= ~area[cells]
    for part in [np.flatnonzero(left)[part] for part in cloud[left].components()] if pieces else ():
        # Flush with a plain part, a patterned one is more likely the rest of the same print.
        flush = any(are_flush(cloud.points[part], cloud.points[piece]) for piece in pieces)
        pieces += [part] if not flush and stands_apart(part, footprint(part)) else []
    return pieces if len(pieces) > 1 else [np.arange(len(cloud))]


def _tint_classes(tints: np.ndarray) -> list[np.ndarray]:
    """Masks of the common colours."""
    classes, left = list[np.ndarray](), np.ones(len(tints), bool)
    while left.sum() > max(0.03 * len(tints), 20) and len(classes) < 10:
        some = tints[left][:: left.sum() // 300 + 1]
        close = np.linalg.norm(some[:, None] - some, axis=2) < SAME_TINT
        same = left & (np.linalg.norm(tints - some[close[close.sum(1).argmax()]].mean(0), axis=1) < SAME_TINT)
        classes.append(same)
        left &= ~same
    return classes


def are_flush(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two sets of points are as high as each other and make one convex outline, as a two-tone box's halves."""
    try:
        areas = [ConvexHull(points[:, :2]).volume for points in (a, b, np.vstack([a, b]))]
    except QhullError:
        return False
    level = abs(np.percentile(a[:, 2], 90) - np.percentile(b[:, 2], 90)) < FLUSH
    return bool(level and areas[2] < 1.04 * (areas[0] + areas[1]))


def grow_from(cloud: Cloud, seeds: Sequence[np.ndarray]) -> np.ndarray:
    """[N] the seed that each point belongs to. Seams settle where colours change and where little connects."""
    if len(seeds) == 1:
        return np.zeros(len(cloud), int)
    pairs = cloud.pairs()
    contrast = np.linalg.norm(np.subtract(*cloud.tints[pairs]), axis=1) / SAME_TINT
    paths = cloud.graph(pairs, np.linalg.norm(np.subtract(*cloud.points[pairs]), axis=1) + 1e-6)
    distances = np.array([dijkstra(paths, indices=seed, min_only=True) for seed in seeds]).T.clip(max=10)
    nearness = np.exp((distances.min(1, keepdims=True) - distances) / 0.02)
    belief = nearness**3 / (nearness**3).sum(1, keepdims=True)
    links = cloud.graph(pairs, 0.05 + np.exp(-(contrast**2)))
    held = np.full(len(cloud), 0.15)
    held[np.concatenate(seeds)] = 10
    smooth = splu((sparse.csgraph.laplacian(links) + sparse.diags(held)).tocsc())
    some = np.arange(len(cloud))[:: len(cloud) // 600 + 1]
    alike = np.exp(-((cloud.tints[:, None] - cloud.tints[some]) ** 2).sum(-1) / (0.5 * SAME_TINT) ** 2)
    for _ in range(6):
        odds = nearness * (alike @ belief[some] ** 2 / ((belief[some] ** 2).sum(0) + 1e-9) + 1e-4)
        for index, seed in enumerate(seeds):
            odds[seed] = np.eye(len(seeds))[index]
        belief = smooth.solve(held[:, None] * odds / odds.sum(1, keepdims=True))
    return belief.argmax(1)

"""The shortest ways for a rod around what lies on the table."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra

from realissim.learning.footprints import Footprint

GAP = 0.014  # m between the rod and the objects on its way
_SPACING = 0.008  # m between stops
_SLACK = 0.003  # m by which a straight way between stops may come nearer
_SAMPLES = np.linspace(0, 1, 32)[1:, None]


@dataclass(frozen=True, eq=False)
class Routes:
    """From one place to each stop of a roadmap."""

    lengths: np.ndarray  # [K] m; infinite where there is no way
    _stops: np.ndarray
    _previous: np.ndarray

    def to(self, stop: int) -> np.ndarray:
        """[N, 2]: the corners of the way, ending at that stop."""
        way = [stop]
        while self._previous[way[-1]] != len(self._stops):
            way.append(self._previous[way[-1]])
        return self._stops[way[::-1]]


class Roadmap:
    """Stops all around the objects, joined where the way between them is clear."""

    def __init__(self, footprint: Footprint, radius: float) -> None:
        self.footprint, self._radius = footprint, radius
        self.stops = stops = footprint.ring(radius + GAP, _SPACING)
        first, second = np.triu_indices(len(stops), 1)
        spans = stops[second] - stops[first]
        least = footprint.distances(stops[first, None] + _SAMPLES * spans[:, None]).min(1)
        self._lengths = np.zeros((len(stops) + 1,) * 2)  # zero: not joined
        self._lengths[first, second] = np.linalg.norm(spans, axis=1) * (least > radius + GAP - _SLACK)

    def is_clear(self, start: np.ndarray, ends: np.ndarray, slack: float = _SLACK) -> np.ndarray:
        """[N] for straight ways to `ends` [N, 2]. From nearer than the gap, they must lead away from the object."""
        ways = _SAMPLES * (ends - start)[:, None]
        leaving = self.footprint.distances(start) + 0.4 * np.linalg.norm(ways, axis=-1) - 1.5 * self.footprint.cell
        return (self.footprint.distances(start + ways) >= np.minimum(leaving, self._radius + GAP - slack)).all(1)

    def routes(self, start: np.ndarray, usable: np.ndarray) -> Routes:
        """Through the `usable` [K] stops alone."""
        distances = np.linalg.norm(self.stops - start, axis=1) + 1e-6
        joined = self.is_clear(start, self.stops) & usable
        if not joined.any():  # as when the rod is wedged in a corner
            joined[np.where(usable, distances, np.inf).argmin()] = usable.any()
        graph = self._lengths * np.r_[usable, False] * np.r_[usable, False][:, None]
        graph[-1, :-1] = distances * joined
        lengths, previous = dijkstra(graph, directed=False, indices=len(self.stops), return_predecessors=True)
        return Routes(lengths[:-1], self.stops, previous)

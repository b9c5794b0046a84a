"""Looks for a body everywhere, in slices of a few milliseconds so that the loop never stalls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from realissim.correction import verdict
from realissim.correction.alignment import Alignment, align
from realissim.correction.appearance import Appearance
from realissim.correction.cameras import Cameras
from realissim.correction.comparison import Comparator, Exposure, Sighting
from realissim.correction.proposals import Proposal, Proposer
from realissim.correction.quarry import cluster_colors
from realissim.correction.solver import Prior
from realissim.correction.watch import Watch, guess_appearance
from realissim.geometry import poses
from realissim.scene.state import Status

REACH = 14  # px by which a proposal may be off
PASSES = 4
BEYOND_DOUBT = 1.15  # no later proposal could be clearly better
PICTURE_COLORS = 12


@dataclass(frozen=True, eq=False)
class Find:
    X_WO: np.ndarray
    support: np.ndarray  # [6, 6] of the ground; zero if it is not on it
    looks: dict[int, Appearance]  # by camera: the appearance under which it was recognised
    quality: float


class Search:
    """One body's."""

    def __init__(
        self, body: int, proposer: Proposer, comparator: Comparator, cameras: Cameras, watches: list[Watch]
    ) -> None:
        self._body, self._proposer, self._comparator, self._cameras = body, proposer, comparator, cameras
        self._watches, self._watch = watches, watches[body]
        self._slices: Iterator[Find | None] | None = None

    def stop(self) -> None:
        self._slices = None

    def advance(self) -> Find | None:
        """Does one slice of work."""
        if not self._cameras.ready:
            return None
        if self._slices is None:
            self._slices = self._run()
        return next(self._slices)

    def _run(self) -> Iterator[Find | None]:
        attempt = 0
        while True:
            exposures = self._cameras.fresh()
            looks = self._looks(exposures, attempt)
            taken = [[self._cameras.pixels(e, body) for body in self._rivals()] for e in exposures]
            seeds = self._proposer.look(exposures, [looks[e.camera] for e in exposures], taken)
            yield None
            for seed in seeds:
                proposals, best = self._proposer.propose(seed, self._watch.orientation), None
                for proposal in proposals:
                    yield None
                    find = self._verify(proposal, looks)
                    if find is not None and (best is None or find.quality > best.quality + verdict.CLEARLY_BETTER):
                        best = find
                    if best is not None and best.quality > BEYOND_DOUBT:
                        break
                yield best
            attempt += 1

    def _rivals(self) -> list[int]:
        known = (Status.TRACKED, Status.PREDICTED)
        return [b for b, watch in enumerate(self._watches) if b != self._body and watch.verdict.status in known]

    def _looks(self, exposures: list[Exposure], attempt: int) -> dict[int, Appearance]:
        """As last seen. A body of unknown colour is tried in each colour of the picture, the rarest first."""
        looks = {exposure.camera: self._watch.best_appearance(exposure.camera) for exposure in exposures}
        colorless = not self._watch.has_color or all(self._cameras.monochrome[camera] for camera in looks)
        if colorless and not any(look.confirmed for look in looks.values()):
            samples = np.concatenate([self._cameras.distinct_colors(camera) for camera in looks])
            colors = cluster_colors(samples[:: max(len(samples) // 300, 1)], PICTURE_COLORS, 0.12)[0]
            return dict.fromkeys(looks, Appearance.plain(colors[attempt % len(colors)]))
        return looks

    def _align(self, X_WO: np.ndarray, support: np.ndarray, looks: dict[int, Appearance]) -> Alignment:
        belief, count = self._cameras.belief.copy(), len(self._watches)
        belief.forget_body(self._body)
        supports = np.zeros((count, 6, 6))
        supports[self._body] = support
        sightings = []
        for exposure in self._cameras.fresh():
            look = looks.get(exposure.camera) or self._watch.best_appearance(exposure.camera)
            sightings.append(Sighting(exposure, self._body, X_WO, look.loosened(), REACH, use_plate=False))
        prior = Prior(belief, supports, np.zeros((count, 6)), np.zeros(count, bool), np.zeros(count, bool))
        return align(self._comparator, prior, sightings, PASSES)

    def _verify(self, proposal: Proposal, looks: dict[int, Appearance]) -> Find | None:
        extent, X_WO = self._comparator.extents[self._body], proposal.X_WO
        support = extent.support_on_plane(X_WO, self._cameras.up) if proposal.grounded else np.zeros((6, 6))
        block, looks = self._cameras.belief.body(self._body), dict(looks)
        self._cameras.set_aside(self._cameras.fresh(), (self._body, X_WO))
        alignment = self._align(X_WO, support, looks)
        untried = [
            i
            for i, sighting in enumerate(alignment.sightings)
            if not sighting.appearance.confirmed and alignment.agreements[i].own < 0.85
        ]
        if untried:
            for i in untried:
                looks[alignment.sightings[i].exposure.camera] = guess_appearance(alignment.cues.table[i])
            second = self._align(X_WO, support, looks)
            alignment = max(alignment, second, key=lambda result: verdict.quality(result.agreements))
        X_WO = poses.displace(X_WO, alignment.solution.step[block], extent.center)
        agreements = alignment.agreements
        if __import__("os").environ.get("DBG"): print("  verify", self._body, proposal.grounded, X_WO.round(2), round(verdict.quality(agreements),2), alignment.solution.shift.round(1), [tuple(round(x,2) for x in vars(a).values()) for a in agreements])
        if not verdict.confirms(agreements, verdict.TO_FIND) or self._is_taken(X_WO):
            return None
        if verdict.quality(agreements) < 0.3 or alignment.solution.shift.max() > 3:
            return None
        recognised = {s.exposure.camera: s.appearance for s in alignment.sightings}
        return Find(X_WO, support, recognised, verdict.quality(agreements))

    def _is_taken(self, X_WO: np.ndarray) -> bool:
        """Whether another body is already known to be there: it may look the same."""
        extents, X_WP = self._comparator.extents, self._cameras.fresh()[0].X_WP
        centre = poses.transform_points(X_WO, extents[self._body].center)
        for body in self._rivals():
            distance = np.linalg.norm(poses.transform_points(X_WP[body], extents[body].center) - centre)
            if distance < 0.3 * min(extents[body].radius, extents[self._body].radius):
                return True
        return False

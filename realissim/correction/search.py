"""Looks for a body everywhere, in slices of a few milliseconds so that the loop never stalls."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from realissim.correction import verdict
from realissim.correction.alignment import Alignment, align
from realissim.correction.appearance import Appearance
from realissim.correction.cameras import Cameras
from realissim.correction.comparison import Comparator, Sighting
from realissim.correction.proposals import Proposal, Proposer
from realissim.correction.quarry import cluster_colors
from realissim.correction.solver import Prior
from realissim.correction.watch import Watch, guess_appearance
from realissim.geometry import poses
from realissim.scene.state import Status

REACH = 14  # px by which a proposal may be off
PASSES = 4
PICTURE_COLORS = 12
# In `verdict.quality`, which is 1.5 at best:
ACCEPTABLE = 0.35
RIGHT_PLACE = 1.0  # no other seed is tried
MARGIN = 0.2  # by which a pose must beat a likelier one that fills the same space, or the one being tracked

Slices = Generator[None, None, "Find | None"]


@dataclass(frozen=True, eq=False)
class Find:
    body: int
    X_WO: np.ndarray
    support: np.ndarray  # [6, 6] of the ground; zero if it is not on it
    looks: dict[int, Appearance]  # by camera: the appearance under which it was recognised
    quality: float
    confirmed: bool


class Search:
    """One body's."""

    def __init__(
        self, body: int, proposer: Proposer, comparator: Comparator, cameras: Cameras, watches: Sequence[Watch]
    ) -> None:
        self._body, self._proposer, self._comparator, self._cameras = body, proposer, comparator, cameras
        self._watches = watches

    def sweep(self, attempt: int, incumbent: bool) -> Slices:
        """One pass over all pictures. With `incumbent`, only a clearly better pose than the present one counts."""
        exposures, looks = self._cameras.fresh(), self._looks(attempt)
        bar, best = ACCEPTABLE, None
        if incumbent:
            present = yield from self._verify(Proposal(exposures[0].X_WP[self._body], False, False), looks)
            bar, exposures = max(present.quality + MARGIN, bar), self._cameras.fresh()
        taken = [[self._cameras.pixels(exposure, body) for body in self._rivals()] for exposure in exposures]
        seeds = self._proposer.look(exposures, [self._look(looks, e.camera) for e in exposures], taken)
        for seed in seeds:
            yield
            for proposal in self._proposer.propose(seed, self._watches[self._body].orientation):
                if bar > verdict.PERFECT - MARGIN / 2:
                    break
                yield
                find = yield from self._verify(proposal, looks)
                if find.confirmed and find.quality > bar and not self._is_taken(find.X_WO):
                    best, bar = find, find.quality + (MARGIN if proposal.likeliest else verdict.CLEARLY_BETTER)
            if best is not None and best.quality > RIGHT_PLACE:
                break
        return best

    def _rivals(self) -> list[int]:
        return [b for b, w in enumerate(self._watches) if b != self._body and w.verdict.status is Status.TRACKED]

    def _look(self, looks: dict[int, Appearance], camera: int) -> Appearance:
        return looks.get(camera) or self._watches[self._body].best_appearance(camera)

    def _looks(self, attempt: int) -> dict[int, Appearance]:
        """Those to use instead of the best known: a body of unknown colour is tried in each colour of the picture."""
        watch, cameras = self._watches[self._body], [exposure.camera for exposure in self._cameras.fresh()]
        if watch.recognised or (watch.has_color and not all(self._cameras.monochrome[c] for c in cameras)):
            return {}
        samples = np.concatenate([self._cameras.distinct_colors(camera) for camera in cameras])
        colors = cluster_colors(samples[:: max(len(samples) // 300, 1)], PICTURE_COLORS, 0.12)[0]
        # The most vivid first: tables, robots and shadows are mostly drab.
        colors = colors[np.argsort(-np.ptp(colors, axis=1), kind="stable")]
        return dict.fromkeys(cameras, Appearance.plain(colors[attempt % len(colors)]))

    def _align(self, X_WO: np.ndarray, support: np.ndarray, looks: dict[int, Appearance]) -> Alignment:
        belief, count, exposures = self._cameras.belief.copy(), len(self._watches), self._cameras.fresh()
        belief.forget_body(self._body)
        supports, never = np.zeros((count, 6, 6)), np.zeros(count, bool)
        supports[self._body] = support
        self._cameras.set_aside(exposures, (self._body, X_WO))
        sightings = [
            Sighting(exposure, self._body, X_WO, self._look(looks, exposure.camera).loosened(), REACH, use_plate=False)
            for exposure in exposures
        ]
        return align(self._comparator, Prior(belief, supports, np.zeros((count, 6)), never, never), sightings, PASSES)

    def _verify(self, proposal: Proposal, looks: dict[int, Appearance]) -> Generator[None, None, Find]:
        extent, X_WO = self._comparator.extents[self._body], proposal.X_WO
        support = extent.support_on_plane(X_WO, self._cameras.up) if proposal.grounded else np.zeros((6, 6))
        alignment = self._align(X_WO, support, looks)
        # A camera may show the body in other colours than declared, as long as it shows much of those.
        guesses = {
            sighting.exposure.camera: guess_appearance(cues)
            for sighting, agreement, cues in zip(alignment.sightings, alignment.agreements, alignment.cues.table, strict=True)
            if not sighting.appearance.confirmed and agreement.own < 0.85
        }
        if guesses and max(agreement.own for agreement in alignment.agreements) > 0.15:
            yield
            second = self._align(X_WO, support, looks | guesses)
            alignment = max(alignment, second, key=lambda result: verdict.quality(result.agreements))
        step = alignment.solution.step[self._cameras.belief.body(self._body)]
        if __import__("os").environ.get("DBG"): print("  verify", self._body, proposal.grounded, proposal.likeliest, X_WO.round(2), round(verdict.quality(alignment.agreements),2), alignment.solution.shift.round(1), [tuple(round(x,2) for x in vars(a).values()) for a in alignment.agreements])
        return Find(
            body=self._body,
            X_WO=poses.displace(X_WO, step, extent.center),
            support=support,
            looks={sighting.exposure.camera: sighting.appearance for sighting in alignment.sightings},
            quality=verdict.quality(alignment.agreements),
            confirmed=verdict.confirms(alignment.agreements, verdict.TO_FIND) and alignment.solution.shift.max() < 3,
        )

    def _is_taken(self, X_WO: np.ndarray) -> bool:
        """Whether another body is known to be there: it may look the same."""
        extents, X_WP = self._comparator.extents, self._cameras.fresh()[0].X_WP
        centre = poses.transform_points(X_WO, extents[self._body].center)
        for body in self._rivals():
            distance = np.linalg.norm(poses.transform_points(X_WP[body], extents[body].center) - centre)
            if distance < 0.3 * min(extents[body].radius, extents[self._body].radius):
                return True
        return False

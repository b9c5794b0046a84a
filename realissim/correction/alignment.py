"""Aligns bodies with frames: compare, solve, and compare again wherever that moved something."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realissim.correction.comparison import Comparator, Cues, Sighting
from realissim.correction.cue_kernels import MAX_REACH
from realissim.correction.probe_kernels import OUTLINE, TEXTURE
from realissim.correction.solver import Prior, Solution, Solver
from realissim.geometry import poses

NEAR_REACH = 7  # px
SETTLED = 1.0  # px of shift under which the cues still hold
PLATE_GAP = 0.4  # what bare plate within a matching outline counts against it
PROMISING = 10  # edges that must roughly agree with a step for it to be followed up
MIN_OUTLINE = 16  # probes; a body that looks smaller says nothing


@dataclass(frozen=True)
class Agreement:
    """How a frame bears on a pose. Shares are of the body's whole outline, hidden or not."""

    matched: float  # the share with an edge where it should be, beyond what a patterned background gives by chance
    opposed: float  # the share where the body spills over it, or bare background shows within
    exposed: float  # the share that nothing known to the twin hides
    own: float  # of the unhidden interior: the share in the body's colours
    bare: float  # and the share that is bare background
    residual: float  # px, the mean over the matched edges


@dataclass(eq=False)
class Alignment:
    sightings: Sequence[Sighting]
    cues: Cues
    solution: Solution
    agreements: list[Agreement]
    _solver: Solver
    _rendered_at: np.ndarray

    def of(self, body: int) -> dict[int, Agreement]:
        """By camera."""
        return {s.exposure.camera: a for s, a in zip(self.sightings, self.agreements, strict=True) if s.body == body}

    def keep(self, used: np.ndarray) -> None:
        """Solves again without the sightings that are not believed."""
        if not used.all():
            self.solution = self._solver.solve(self.cues, self._rendered_at, self.solution.step, used)


def _agreements(sightings: Sequence[Sighting], cues: Cues, solution: Solution) -> list[Agreement]:
    outline, interior = cues.table[:, :OUTLINE], cues.table[:, OUTLINE + TEXTURE :]
    errors, probes = np.abs(solution.residuals[:, :OUTLINE]), outline["used"].sum(1)
    matched = (outline["confidence"] > 0.2) & (errors < solution.tolerance[:, None])
    total = np.where(probes < MIN_OUTLINE, np.inf, probes)
    unhidden = (interior["used"] - interior["hidden"]).sum(1)
    inner = np.maximum(unhidden, 8)  # what is missing to that counts half, as in a body too thin to have an interior
    chance = np.minimum(outline["by_chance"].sum(1) / total, 0.9)
    # A plate may hold a robot or a hand that lingered, and that now covers the body: while the rest of the
    # outline matches, a gap proves less.
    excused = np.minimum(matched.sum(1) / total / 0.2, 1) * [sighting.use_plate for sighting in sightings]
    gap = 1 - (1 - PLATE_GAP) * excused[:, None]
    opposed = np.maximum(outline["spill"] > 0.6, gap * (outline["bare"] > 0.6))
    columns = (
        (matched.sum(1) / total - chance).clip(0) / (1 - chance),
        (opposed * ~matched).sum(1) / total,
        (probes - outline["hidden"].sum(1)) / total,
        (interior["own"].sum(1) + (inner - unhidden) / 2) / inner,
        interior["bare"].sum(1) / inner,
        (errors * matched).sum(1) / np.maximum(matched.sum(1), 1) * cues.step,
    )
    return [Agreement(*row) for row in np.column_stack(columns).tolist()]


def align(comparator: Comparator, prior: Prior, sightings: Sequence[Sighting], passes: int) -> Alignment:
    centers = np.array([comparator.extents[sighting.body].center for sighting in sightings])
    solver = Solver(prior, sightings, poses.transform_points(np.array([s.X_WO for s in sightings]), centers))
    rendered_at, everyone = np.zeros((len(sightings), 6)), np.ones(len(sightings), bool)
    cues = comparator.compare(sightings, rendered_at)
    solution = solver.solve(cues, rendered_at, 0 * prior.belief.mean, everyone)
    for _ in range(passes - 1):
        near = np.abs(solution.residuals[:, :OUTLINE]) < 2 * solution.tolerance[:, None]
        edges = (near & (cues.table["confidence"][:, :OUTLINE] > 0.2)).sum(1)
        again = np.flatnonzero((solution.shift > SETTLED) & (edges >= PROMISING)).tolist()
        if not again:
            break
        for i in again:
            # A long step may have been cut short by the reach.
            sightings[i].reach = min(NEAR_REACH + int(2 * solution.shift[i]), MAX_REACH)
        rendered_at[again] = solution.relative[again]
        fresh = comparator.compare([sightings[i] for i in again], rendered_at[again])
        cues.table[again], cues.pixel_size[again], cues.step[again] = fresh.table, fresh.pixel_size, fresh.step
        solution = solver.solve(cues, rendered_at, solution.step, everyone)
    return Alignment(sightings, cues, solution, _agreements(sightings, cues, solution), solver, rendered_at)

"""One robust least-squares solve over all cues, for the displacement of every body and the error of every camera."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realissim.correction.belief import Belief
from realissim.correction.comparison import Cues, Sighting
from realissim.correction.probe_kernels import INTERIOR, OUTLINE, TEXTURE
from realissim.geometry import poses

# Information per cue in 1/px^2. Neighbouring cues share their errors, so it is far less than their scatter suggests.
# Inner edges and depth carry more bias than the outline, and mainly serve for what it cannot see.
CUE_WEIGHTS = np.repeat([1.0, 0.15, 0.3], [OUTLINE, TEXTURE, INTERIOR])
ON_OUTLINE = np.repeat([1.0, 0.0], [OUTLINE, TEXTURE + INTERIOR])
BUMPED_WEIGHT = 0.3

ANY_MOTION = 0.01  # m by which physics may be wrong in a tick, before the cues have said how wrong it is
LEAST_MOTION = 0.0003  # m, after they have said that it was right
PINNED = 1e-4  # m by which a supported body may leave its support
LIFT_GAIN, LIFT_CUES = 0.12, 10  # the share and the number of its cues that only lifting it must explain


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known before the frames are looked at."""

    belief: Belief
    support: np.ndarray  # [B, 6, 6] from physics
    carried: np.ndarray  # [B, 6] by which the expected poses already differ from those of physics
    may_lift: np.ndarray  # [B] bool: the cameras may take it off its support
    lifted: np.ndarray  # [B] bool: they did so in the last tick
    freedom: np.ndarray | float = 1.0  # [B] the share of ANY_MOTION that is expected of it
    held: np.ndarray | float = 0.0  # [B, 6, 6] as a support that is never left: the turns that no camera can see


@dataclass(frozen=True, eq=False)
class Solution:
    step: np.ndarray  # [N] as in `Belief`
    relative: np.ndarray  # [S, 6] the body's displacement as its camera sees it
    residuals: np.ndarray  # [S, PROBES] px
    shift: np.ndarray  # [S] px by which the cues have moved since they were measured
    tolerance: np.ndarray  # [S] px at which a cue keeps a quarter of its weight
    dilation: np.ndarray  # [S] px
    dilation_information: np.ndarray  # [S] 1/px^2
    seen_information: np.ndarray  # [B, 6, 6] from these cues alone
    lifted: np.ndarray  # [B] bool
    information: np.ndarray  # [N, N] and
    gradient: np.ndarray  # [N] for `Belief.update`


def _cross_matrices(vectors: np.ndarray) -> np.ndarray:
    matrices = np.zeros((len(vectors), 3, 3))
    matrices[:, (2, 0, 1), (1, 2, 0)] = vectors
    return matrices - matrices.transpose(0, 2, 1)


class Solver:
    def __init__(self, prior: Prior, sightings: Sequence[Sighting], pivots: np.ndarray) -> None:
        """`pivots` [S, 3] are the bodies' centres of mass in the world."""
        self._prior, belief = prior, prior.belief
        self._count = len(belief.metric)
        self._owner = np.zeros((self._count, len(sightings)))
        X_WC = np.array([sighting.exposure.X_WC for sighting in sightings])
        R_WC = poses.rotation_matrix(X_WC[:, 3:])
        # A camera that turns sees the body move the other way.
        against = np.concatenate([_cross_matrices(pivots - X_WC[:, :3]) @ R_WC, -R_WC], axis=1)
        self._coupling = np.zeros((len(sightings), 6, len(belief.mean)))
        for i, sighting in enumerate(sightings):
            self._owner[sighting.body, i] = 1
            self._coupling[i, :, belief.body(sighting.body)] = np.eye(6)
            self._coupling[i, :, belief.camera(sighting.exposure.camera)] = against[i]
        self._trust = np.where(belief.bumped[[sighting.exposure.camera for sighting in sightings]], BUMPED_WEIGHT, 1.0)
        self._dilation = np.array([sighting.appearance.dilation for sighting in sightings])
        self._dilation_prior = 1 / np.array([sighting.appearance.dilation_variance for sighting in sightings])
        self._tolerance = np.array([sighting.appearance.edge_tolerance for sighting in sightings])
        self._loose = np.linalg.inv(belief.widened(ANY_MOTION * np.asarray(prior.freedom) * np.ones(self._count)))

    def _expectation(self, information: np.ndarray, lifted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal equations of the belief, held with this information, and of the supports."""
        belief, information = self._prior.belief, information.copy()
        gradient = information @ belief.mean
        for body, support in enumerate((self._prior.support * ~lifted[:, None, None] + self._prior.held) / PINNED**2):
            information[belief.body(body), belief.body(body)] += support
            gradient[belief.body(body)] -= support @ self._prior.carried[body]
        return information, gradient

    def solve(self, cues: Cues, rendered_at: np.ndarray, start: np.ndarray, used: np.ndarray) -> Solution:
        """`rendered_at` [S, 6] is the relative displacement at which the cues were measured; `used` [S] picks some."""
        rows = np.empty((*cues.table.shape, 8))  # the Jacobian, that of the dilation, and the value to reach
        rows[..., :6], rows[..., 6] = cues.table["jacobian"], ON_OUTLINE
        jacobian = rows[..., :6]
        measured_at = (jacobian @ rendered_at[..., None])[..., 0]
        rows[..., 7] = cues.table["offset"] + measured_at - self._dilation[:, None] * ON_OUTLINE
        confidence = cues.table["confidence"] * CUE_WEIGHTS
        base = confidence * (self._trust * used)[:, None]
        flat = self._coupling.reshape(-1, self._coupling.shape[2])

        def residuals(step: np.ndarray, dilation: np.ndarray) -> np.ndarray:
            values = np.column_stack([self._coupling @ step, dilation, -np.ones(len(dilation))])
            return -(rows @ values[..., None])[..., 0]

        def refine(
            errors: np.ndarray, scale: np.ndarray, step: np.ndarray, expectation: tuple[np.ndarray, np.ndarray]
        ) -> tuple[np.ndarray, ...]:
            weights = base / (1 + (errors / scale[:, None]) ** 2) ** 2
            sums = (rows.transpose(0, 2, 1) * weights[:, None]) @ rows
            certainty = sums[:, 6, 6] + self._dilation_prior
            reduced = sums - sums[:, :, 6:7] * (sums[:, 6:7] / certainty[:, None, None])
            information = expectation[0] + flat.T @ (reduced[:, :6, :6] @ self._coupling).reshape(flat.shape)
            gradient = expectation[1] + flat.T @ reduced[:, :6, 7].ravel()
            anchor_information, anchor_gradient = self._prior.belief.anchoring(step)
            step = np.linalg.solve(information + np.diag(anchor_information), gradient + anchor_gradient)
            dilation = (sums[:, 6, 7] - (sums[:, 6, :6] * (self._coupling @ step)).sum(1)) / certainty
            return step, dilation, weights, reduced[:, :6, :6], certainty, information, gradient

        total = confidence.sum(1) + 1e-9

        def converge(step: np.ndarray, lifted: np.ndarray) -> tuple[np.ndarray, ...]:
            """Without trusting physics but for the supports, narrowing the outlier scale from the error found."""
            expectation = self._expectation(self._loose, lifted)
            errors = residuals(step, 0 * self._dilation)
            scale = np.maximum(2.0 * (confidence * np.abs(errors)).sum(1) / total, self._tolerance)
            while True:
                step, dilation, weights, *_ = refine(errors, scale, step, expectation)
                errors = residuals(step, dilation)
                if (scale <= self._tolerance).all():
                    break
                scale = np.maximum(scale / 2, self._tolerance)
            squares = (errors / self._tolerance[:, None]) ** 2
            return step, errors, weights, self._owner @ (base * squares / (1 + squares)).sum(1)

        # A body stays on its support unless that leaves clearly more of its cues unexplained.
        lifted, cue_count = np.zeros(self._count, bool), self._owner @ base.sum(1)
        step, errors, weights, unexplained = converge(start, lifted)
        needed = np.maximum(LIFT_GAIN * cue_count, LIFT_CUES) * np.where(self._prior.lifted, 0.5, 1.0)
        suspect = self._prior.may_lift & (unexplained > 1.5 * needed) & self._prior.support.any((1, 2))
        if suspect.any():
            free = converge(step, suspect)
            lifted = suspect & (unexplained - free[3] > needed)
            if lifted.any():
                step, errors, weights, _ = free if (lifted == suspect).all() else converge(step, lifted)

        # Now physics is trusted as far as it has just proved right.
        displacement, scale = step[: 6 * self._count].reshape(-1, 6), self._tolerance
        seen_motion = (jacobian @ (self._owner.T @ displacement)[..., None])[..., 0] * cues.pixel_size[:, None]
        motion = np.sqrt(self._owner @ (weights * seen_motion**2).sum(1) / (self._owner @ weights.sum(1) + 1e-9))
        expectation = self._expectation(np.linalg.inv(self._prior.belief.widened(LEAST_MOTION + 1.5 * motion)), lifted)
        step, dilation, weights, seen, certainty, information, gradient = refine(errors, scale, step, expectation)

        relative = self._coupling @ step
        moved = (jacobian @ relative[..., None])[..., 0] - measured_at
        return Solution(
            step=step,
            relative=relative,
            residuals=residuals(step, dilation),
            shift=np.sqrt((confidence * moved**2).sum(1) / total),
            tolerance=self._tolerance,
            dilation=self._dilation + dilation,
            dilation_information=certainty,
            seen_information=(self._owner @ seen.reshape(-1, 36)).reshape(-1, 6, 6),
            lifted=lifted,
            information=information,
            gradient=gradient,
        )

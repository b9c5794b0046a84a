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
OUTLIER_SCALE = 2.0  # px at which a cue keeps a quarter of its weight

ANY_MOTION = 0.01  # m by which physics may be wrong in a tick, before the cues have said how wrong it is
LEAST_MOTION = 0.0003  # m, after they have said that it was right
PINNED, LOOSELY_PINNED = 1e-4, 5e-3  # m by which a supported body may leave its support
LIFT_OFF = 0.004  # m by which the cameras must see it off its support to be believed


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known before the frames are looked at."""

    belief: Belief
    support: np.ndarray  # [B, 6, 6] from physics
    carried: np.ndarray  # [B, 6] by which the expected poses already differ from those of physics
    lift_off: np.ndarray  # [B] m


@dataclass(frozen=True, eq=False)
class Solution:
    step: np.ndarray  # [N] as in `Belief`
    relative: np.ndarray  # [S, 6] the body's displacement as its camera sees it
    residuals: np.ndarray  # [S, PROBES] px
    shift: np.ndarray  # [S] px by which the cues have moved since they were measured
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
        # A camera that moves sees the body move the other way.
        against = np.zeros((len(sightings), 6, 6))
        against[:, :3, :3] = against[:, 3:, 3:] = -R_WC
        against[:, :3, 3:] = _cross_matrices(pivots - X_WC[:, :3]) @ R_WC
        self._coupling = np.zeros((len(sightings), 6, len(belief.mean)))
        for i, sighting in enumerate(sightings):
            self._owner[sighting.body, i] = 1
            self._coupling[i, :, belief.body(sighting.body)] = np.eye(6)
            self._coupling[i, :, belief.camera(sighting.exposure.camera)] = against[i]
        self._trust = np.where(belief.bumped[[sighting.exposure.camera for sighting in sightings]], BUMPED_WEIGHT, 1.0)
        self._dilation = np.array([sighting.appearance.dilation for sighting in sightings])
        self._dilation_prior = 1 / np.array([sighting.appearance.dilation_variance for sighting in sightings])
        self._loose = self._expectation(np.full(self._count, ANY_MOTION), np.full(self._count, LOOSELY_PINNED))

    def _expectation(self, motion: np.ndarray, pinned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal equations of the belief and the supports, for bodies that may have strayed by `motion` [B]."""
        belief = self._prior.belief
        information = np.linalg.inv(belief.widened(motion))
        gradient = information @ belief.mean
        for body, support in enumerate(self._prior.support / pinned[:, None, None] ** 2):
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

        # First without trusting physics, narrowing the outlier scale from the size of the error found.
        step, errors = start, residuals(start, 0 * self._dilation)
        total = confidence.sum(1) + 1e-9
        scale = np.maximum(2.0 * (confidence * np.abs(errors)).sum(1) / total, OUTLIER_SCALE)
        while True:
            step, dilation, weights, *_ = refine(errors, scale, step, self._loose)
            errors = residuals(step, dilation)
            if scale.max() <= OUTLIER_SCALE:
                break
            scale = np.maximum(scale / 2, OUTLIER_SCALE)

        # Then trusting it as far as it has just proved right.
        displacement = step[: 6 * self._count].reshape(-1, 6)
        seen_motion = (jacobian @ (self._owner.T @ displacement)[..., None])[..., 0] * cues.pixel_size[:, None]
        motion = np.sqrt(self._owner @ (weights * seen_motion**2).sum(1) / (self._owner @ weights.sum(1) + 1e-9))
        off_physics = displacement + self._prior.carried
        lifted = np.einsum("bi,bij,bj->b", off_physics, self._prior.support, off_physics) > self._prior.lift_off**2
        expectation = self._expectation(LEAST_MOTION + 1.5 * motion, np.where(lifted, 1.0, PINNED))
        step, dilation, weights, seen, certainty, information, gradient = refine(errors, scale, step, expectation)

        relative = self._coupling @ step
        moved = (jacobian @ relative[..., None])[..., 0] - measured_at
        return Solution(
            step=step,
            relative=relative,
            residuals=residuals(step, dilation),
            shift=np.sqrt((confidence * moved**2).sum(1) / total),
            dilation=self._dilation + dilation,
            dilation_information=certainty,
            seen_information=(self._owner @ seen.reshape(-1, 36)).reshape(-1, 6, 6),
            lifted=lifted,
            information=information,
            gradient=gradient,
        )

"""Follows one deformable: predicts what physics cannot, fits it to the frames, judges the fit and learns from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from realissim.correction import verdict
from realissim.correction.belief import UNKNOWN_POSE
from realissim.correction.cameras import Cameras
from realissim.correction.carrying import Carrying
from realissim.correction.comparison import Exposure
from realissim.correction.deformables.biases import Biases
from realissim.correction.deformables.coloring import Coloring
from realissim.correction.deformables.doubt import Doubt
from realissim.correction.deformables.dyeing import Dyer
from realissim.correction.deformables.fitting import Fit, Fitter
from realissim.correction.deformables.guessing import Guesser
from realissim.correction.deformables.matching import Look, Matcher
from realissim.correction.deformables.patch_kernels import OUTLINES
from realissim.scene.bonds import aligned
from realissim.scene.description import Scene
from realissim.scene.state import Status
from realissim.splatting.renderer import Renderer

WIDER = ((2,), (4, 2))  # the coarser resolutions that are tried in turn when a fit has slipped
SLIPPED = 0.12  # of what is exposed: so much more of it than usual is opposed
TO_LEARN = 0.35  # the share that must match before a camera's colours are learnt
UNSEEN_NS = 100_000_000  # of not being tracked, after which it is searched for
FIRST_PAUSE_NS, LONGEST_PAUSE_NS = 60_000_000, 2_000_000_000  # between searches in vain
POOR_FIT = 0.15  # the share that is opposed, from which a tracked one gets a second opinion
ALONE = 0.008  # m that one camera leaves open along its rays
STILL = 0.001  # m per tick
SEEN_SIGMA, HIDDEN_SIGMA = 0.002, 0.005  # m: how firmly a particle is pulled to where the fit has it


class Pull(NamedTuple):
    """One tick's visual forces on one deformable, as in `ParticleCorrection`."""

    displacement: np.ndarray  # [N, 3]
    stiffness: np.ndarray  # [N]
    velocity_change: np.ndarray  # [N, 3]
    found: np.ndarray | None = None  # [N, 7]: it is to be put there, at rest, and not pulled


def _opposition(fit: Fit) -> float:
    return sum(a.opposed for a in fit.agreements) / (sum(a.exposed for a in fit.agreements) + 0.1)


class Follower:
    def __init__(self, scene: Scene, index: int, renderer: Renderer, cameras: Cameras, device: str) -> None:
        self.item, self.own, self._index, self._cameras = (
            scene.deformables[index],
            scene.particle_slices[index],
            index,
            cameras,
        )
        item, part = self.item, cameras.first_deformable + index
        assert item.gaussians.bonds is not None
        self._bonds, self._part = item.gaussians.bonds, part
        self.verdict = verdict.Verdict(Status.PREDICTED)
        self.coloring = Coloring(item, len(scene.cameras), device)
        matcher = Matcher(item, part, self.own, renderer, cameras.backgrounds, self.coloring, device)
        self._fitter = Fitter(item, matcher, scene.ground, device)
        self.dyer = Dyer(item, part, self.own, renderer, cameras, self.coloring, self._fitter)
        self._guesser = Guesser(item, cameras, self.coloring)
        self.doubt = Doubt(item, self._fitter.structure)
        self._biases = Biases(len(scene.cameras))
        self._erased: set[int] = set()  # the cameras whose plates hold no trace of it
        self._has_depth = False
        self._recognised = False  # frames have confirmed its colours
        self.surprise = 0.0  # m, by which the last prediction was off
        self._expected = np.zeros((len(item.particles), 7))
        self.restart(Status.PREDICTED)

    @property
    def error(self) -> float:
        """The distance in metres that a particle is likely to be off."""
        alone = self.verdict.coverage < 1.2 * self.verdict.visible and not self._has_depth
        return (
            UNKNOWN_POSE if self.verdict.status is Status.LOST else float(np.hypot(self.doubt.typical, ALONE * alone))
        )

    def restart(self, status: Status) -> None:
        """Forgets all motion so far, and what the frames said about it."""
        self.verdict.restart(status)
        self._carrying = Carrying(np.ones((len(self._expected), 3)))
        self._last: np.ndarray | None = None  # [N, 3] after the last correction
        self._travel = np.zeros(len(self._expected))  # m, in the last tick
        self._usual_opposition, self._slips, self._failures = 0.0, 0, 0
        self._search_ns = self._seen_ns = 0
        self._guesses: list[np.ndarray] = []

    def expect(self, predicted: np.ndarray, dt: float, correct: bool) -> np.ndarray:
        """Where its particles [N, 7] should be, given physics' and the motion that the cameras have seen."""
        self._carried = np.zeros((len(predicted), 3))
        if correct and self._last is not None and dt > 0:
            self._carried = self._carrying.predict(predicted[:, :3] - self._last, dt)
        self._expected = predicted.copy()
        self._expected[:, :3] += self._carried
        return self._expected

    def follow(self, now_ns: int, elapsed: float, exposures: Sequence[Exposure], velocities: np.ndarray) -> Pull:
        """`exposures` are this tick's, and `velocities` [N, 3] physics'."""
        moves, seen, fit = 0 * self._carried, np.zeros(len(self._carried), bool), None
        self.doubt.grow(elapsed, self._travel, self.verdict.status is Status.TRACKED)
        for exposure in exposures:
            self.coloring.prepare(exposure.camera, self._cameras.monochrome[exposure.camera])
        if exposures and (self._guesses or self.verdict.is_due(now_ns)):
            fit = self._fit(exposures)
        if exposures and self._cameras.ready and (found := self._search(now_ns, fit)) is not None:
            self.restart(Status.PREDICTED)
            self._erased.clear()
            self._expected = found
            self._cameras.particle_history.overwrite(self.own, found)
            return Pull(moves, np.zeros(len(moves)), moves, found)
        if fit is None:
            self.verdict.wait(now_ns)
        else:
            used = np.array([verdict.supports(agreement) for agreement in fit.agreements])
            # What fits only in part is still followed, since that is how the rest comes back within reach.
            if any(a.matched > max(a.opposed, verdict.USEFUL) for a in fit.agreements):
                moves, seen = fit.moves, self.doubt.confirm(fit)
                self.surprise = float(np.sqrt((moves * moves).sum(1).mean()))
                self._seen_ns = max(exposure.time_ns for exposure in exposures)
            if self.verdict.judge(now_ns, fit.by_camera(), self.doubt.is_small):
                self._learn(now_ns, fit, used)
        self._carrying.update(seen, moves, (now_ns - self._seen_ns) / 1e9)
        share = self._carrying.share
        pulled = moves.any() or share.max() > 0.05
        stiffness = pulled / np.where(seen, SEEN_SIGMA, HIDDEN_SIGMA) ** 2
        return Pull(self._carried + moves, stiffness, share * (self._carrying.twist - velocities))

    def settle(self, particles: np.ndarray) -> np.ndarray:
        """Takes its particles [N, 7] after the correction. Returns how far [N, 3] they are from those expected."""
        if self._last is not None:
            self._travel = np.linalg.norm(particles[:, :3] - self._last, axis=1)
        self._last = particles[:, :3].copy()
        return self._last - self._expected[:, :3]

    def _looks(self, exposures: Sequence[Exposure], guess: np.ndarray | None = None) -> list[Look]:
        looks = []
        for exposure in exposures:
            assert exposure.particles is not None
            use_plate = guess is None and exposure.camera in self._erased and self.verdict.status is not Status.LOST
            looks.append(
                self._biases.look(exposure, exposure.particles[self.own] if guess is None else guess, use_plate)
            )
        return looks

    def _fit(self, exposures: Sequence[Exposure]) -> Fit:
        """Near the prediction first, since farther off there is more to mistake; and far only if that fails."""
        if self._cameras.ready and not self._biases.has_compared(fresh := self._cameras.fresh()):
            self._biases.compare(self._looks(fresh), self._fitter, self._cameras.ground[:3])
        fit = self._fitter.fit(self._looks(exposures))
        slipped = _opposition(fit) > self._usual_opposition + SLIPPED
        self._slips = self._slips + 1 if slipped else 0
        if slipped and (self._slips < 4 or self._slips % 3 == 0):
            wide = self._fitter.fit(self._looks(exposures), WIDER[(self._slips - 1) % len(WIDER)])
            if verdict.quality(wide.agreements) > verdict.quality(fit.agreements) + verdict.CLEARLY_BETTER / 2:
                fit = wide
        self._usual_opposition += 0.1 * (min(_opposition(fit), POOR_FIT) - self._usual_opposition)
        if not self._recognised:
            fit = self._try_colors(exposures, fit)
        return fit

    def _try_colors(self, exposures: Sequence[Exposure], fit: Fit) -> Fit:
        """With those that the frames show where it is declared, if its own do not fit."""
        if max(agreement.own for agreement in fit.agreements) > 0.8 or not self.dyer.try_seen_colors(exposures):
            return fit
        trial = self._fitter.fit(self._looks(exposures), WIDER[0])
        better = verdict.quality(trial.agreements) > verdict.quality(fit.agreements) + verdict.CLEARLY_BETTER
        if better and verdict.confirms(trial.agreements, verdict.TO_FIND):
            return trial
        self.dyer.revert(exposures)
        return fit

    def _search(self, now_ns: int, fit: Fit | None) -> np.ndarray | None:
        """Checks one guess at most. Returns its particles [N, 7] if it is clearly better than the fit."""
        status = self.verdict.status
        missing = status is Status.LOST or (self.verdict.judged and self.verdict.unseen_ns(now_ns) > UNSEEN_NS)
        if not missing and (fit is None or _opposition(fit) < POOR_FIT or self._travel.mean() > STILL):
            self._guesses, self._failures = [], 0
            return None
        if 0 < self._search_ns - now_ns <= LONGEST_PAUSE_NS:
            return None
        exposures = self._cameras.fresh()
        if not self._guesses:
            self._guesses = self._guesser.guesses(exposures[self._failures % len(exposures)], self._expected)
            self._failures += 1
        elif fit is not None:
            trial = self._fitter.fit(self._looks(exposures, self._guesses.pop(0)), WIDER[0])
            rival = verdict.quality(fit.agreements) + verdict.CLEARLY_BETTER
            if verdict.confirms(trial.agreements, verdict.TO_FIND) and verdict.quality(trial.agreements) > rival:
                return aligned(self._bonds, trial.particles)
        if not self._guesses:
            rounds = self._failures // len(exposures) + 2 * (not missing)
            self._search_ns = now_ns + min(FIRST_PAUSE_NS << min(rounds, 8), LONGEST_PAUSE_NS // (1 + 3 * missing))
        return None

    def _learn(self, now_ns: int, fit: Fit, used: np.ndarray) -> None:
        cameras, still = self._cameras, bool(self._travel.mean() < STILL)
        self._recognised, self._has_depth = True, bool(fit.patches["has_gap"].any())
        if still:
            self._biases.learn(fit)
        for index, (look, agreement) in enumerate(zip(fit.looks, fit.agreements, strict=True)):
            camera = look.exposure.camera
            if not used[index]:
                cameras.idle_frames[camera] += 1
                continue
            cameras.helpful.add(camera)
            cameras.residuals[camera] = agreement.residual
            if agreement.matched < TO_LEARN:
                continue
            inner = fit.patches[index, OUTLINES:]
            inner = inner[inner["own"] > 0.6]
            self.coloring.learn(camera, inner["albedo"], inner["seen"])
            if camera not in self._erased and look.exposure.fixed:
                self._erased.add(camera)
                cameras.backgrounds[camera].erase(
                    *cameras.deformable_pixels(look.exposure, self._index, look.particles)
                )
        if still and self.verdict.status is Status.TRACKED:
            self.dyer.learn(now_ns, fit)

"""Follows the bodies whose poses are roughly known: aligns them, judges the result and learns from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from realissim.correction import verdict
from realissim.correction.alignment import Alignment, align
from realissim.correction.cameras import Cameras
from realissim.correction.comparison import Comparator, Exposure
from realissim.correction.cue_kernels import DEPTH_UNIT, MAX_REACH
from realissim.correction.probe_kernels import INTERIOR
from realissim.correction.solver import ANY_MOTION, Prior
from realissim.correction.watch import Lesson, Watch
from realissim.geometry import poses
from realissim.scene.state import Status

PASSES = 4
DETERMINED = 0.004  # m: the frames must fix a tracked body's position this well in every direction
ON_SUPPORT = 0.001  # m: how well a support fixes it
BY_SIZE = 0.025  # of its distance: how well a body's apparent size tells it
WELL_SEEN = 0.8  # `Verdict.coverage`
DISSENT = 6  # frames in a row in which a camera contradicts the others, after which it may have been bumped
LEAST_BUMP = np.radians(0.3)


def _leeway(alignment: Alignment, sightings: list[int]) -> np.ndarray:
    """[3, 3] m^2: how far these sightings leave a position open, were the body not on the support it seems to be on."""
    information = np.zeros((3, 3))
    for i in sightings:
        ray = alignment.sightings[i].X_WO[:3] - alignment.sightings[i].exposure.X_WC[:3]
        squared = max(float(ray @ ray), 1e-4)
        along = np.outer(ray, ray) / squared
        has_depth = alignment.cues.table["confidence"][i, -INTERIOR:].sum() > 5
        information += (np.eye(3) - along) / (0.5 * alignment.cues.pixel_size[i]) ** 2
        information += along / (DEPTH_UNIT**2 if has_depth else BY_SIZE**2 * squared)
    return np.linalg.inv(information)


class Tracker:
    def __init__(self, comparator: Comparator, cameras: Cameras, watches: Sequence[Watch]) -> None:
        self._comparator, self._cameras, self._watches = comparator, cameras, watches
        self._dissent = np.zeros(len(cameras.belief.bumped), int)

    def track(
        self, now_ns: int, exposures: Sequence[Exposure], bodies: list[int], support: np.ndarray, carried: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which of `bodies` were seen [B], and their displacements [B, 6] from where the exposures have them."""
        belief, count = self._cameras.belief, len(self._watches)
        centers = np.array([self._comparator.extents[body].center for body in bodies])
        center_W = poses.transform_points(exposures[0].X_WP[bodies], centers).mean(0)
        belief.loosen_world(center_W, self._cameras.poses(), self._cameras.ground[:3])
        # Until the cameras have been compared on a resting body, their errors would pass for its height.
        may_lift, lifted = np.array([(watch.verdict.judged, watch.lifted) for watch in self._watches]).T
        prior = Prior(belief, support, carried, may_lift, lifted, held=self._unseen_turns(exposures[0].X_WP))
        alignment = self._align(exposures, bodies, prior)

        known = alignment.solution.seen_information + support / ON_SUPPORT**2
        known[:, range(6), range(6)] += (belief.metric / ANY_MOTION) ** 2
        determined = np.linalg.eigvalsh(np.linalg.inv(known)[:, :3, :3])[:, -1] < DETERMINED**2
        believed = {}
        for body in bodies:
            watch = self._watches[body]
            # That a guessed appearance does not fit says nothing about the pose.
            heard = {c: a for c, a in alignment.of(body).items() if verdict.supports(a) or not watch.on_trial(c)}
            fixed = bool(determined[body]) if heard else watch.verdict.status is Status.TRACKED
            believed[body] = watch.verdict.judge(now_ns, heard, fixed)
        pairs = list(zip(alignment.sightings, alignment.agreements, strict=True))
        used = np.array([believed[sighting.body] and verdict.supports(agreement) for sighting, agreement in pairs])
        alignment.keep(used)
        bump = self._check_dissent(alignment, used, prior)

        seen, step = np.zeros(count, bool), alignment.solution.step.copy()
        seen[[sighting.body for (sighting, _), use in zip(pairs, used, strict=True) if use]] = True
        displacements = step[: 6 * count].reshape(-1, 6)
        displacements[~seen] = 0
        belief.update(alignment.solution.information, alignment.solution.gradient, step)
        self._learn(alignment, used, seen, displacements)
        if bump is not None:
            belief.bump(*bump)
        return seen, displacements

    def _unseen_turns(self, X_WP: np.ndarray) -> np.ndarray:
        """[B, 6, 6]. They are left to physics; were they free, the solve would use them to fit noise."""
        held = np.zeros((len(self._watches), 6, 6))
        for body, extent in enumerate(self._comparator.extents):
            if len(extent.spin_axes):
                axes = poses.rotate(X_WP[body, 3:], extent.spin_axes) * extent.radius
                held[body, 3:, 3:] = axes.T @ axes
        return held

    def _align(self, exposures: Sequence[Exposure], bodies: Sequence[int], prior: Prior) -> Alignment:
        """Near the prediction first, since farther off there are more edges to mistake; and far only if that fails."""

        def attempt(far: set[int]) -> Alignment:
            sightings = [self._watches[body].sighting(exposure, body) for body in bodies for exposure in exposures]
            for sighting in sightings:
                sighting.reach = MAX_REACH if sighting.body in far else sighting.reach
            # A body that is barely seen could swing far around the little that shows, so it is held nearer.
            freedom = np.clip((np.array([watch.verdict.coverage for watch in self._watches]) / WELL_SEEN) ** 2, 0.05, 1)
            freedom[[body for body in bodies if body in far or not self._watches[body].verdict.judged]] = 1
            return align(self._comparator, replace(prior, freedom=freedom), sightings, PASSES)

        near = attempt(set())
        slipped = {body for body in bodies if self._watches[body].has_slipped(near.of(body))}
        if not slipped:
            return near
        far = attempt(slipped)
        gain = sum(verdict.quality(far.of(b).values()) - verdict.quality(near.of(b).values()) for b in slipped)
        convincing = any(verdict.confirms(list(far.of(body).values()), verdict.TO_RESUME) for body in slipped)
        return far if convincing and gain > verdict.CLEARLY_BETTER else near

    def _check_dissent(self, alignment: Alignment, used: np.ndarray, prior: Prior) -> tuple[int, np.ndarray] | None:
        """A camera and the turn with which it agrees with the others again: a bump that its background did not show."""
        for camera in {sighting.exposure.camera for sighting in alignment.sightings}:
            own = [
                i
                for i, sighting in enumerate(alignment.sightings)
                if sighting.exposure.camera == camera and self._watches[sighting.body].verdict.status is Status.TRACKED
            ]
            dissents = not used[own].any() and any(verdict.misplaces(alignment.agreements[i]) for i in own)
            self._dissent[camera] = self._dissent[camera] + 1 if dissents else 0
            if not dissents or self._dissent[camera] % DISSENT:
                continue
            doubting = prior.belief.copy()
            doubting.forget_camera(camera)
            sightings = [replace(alignment.sightings[i], reach=MAX_REACH, use_plate=False) for i in own]
            # A support in all six directions keeps the bodies where the other cameras have them.
            held = np.eye(6) * prior.belief.metric[:, None] ** 2
            never = np.zeros_like(prior.lifted)
            trial = align(
                self._comparator, Prior(doubting, held, 0 * prior.carried, never, never), sightings, 2 * PASSES
            )
            turn = trial.solution.step[doubting.camera(camera)]
            if verdict.quality(trial.agreements) > 0.9 and np.linalg.norm(turn) > LEAST_BUMP:
                return camera, turn
        return None

    def _learn(self, alignment: Alignment, used: np.ndarray, seen: np.ndarray, displacements: np.ndarray) -> None:
        belief, solution = self._cameras.belief, alignment.solution
        for body in np.flatnonzero(seen).tolist():
            watch = self._watches[body]
            watch.surprise = float(np.linalg.norm(displacements[body] * belief.metric[body]))
            watch.lifted = bool(solution.lifted[body])
            own = [i for i, sighting in enumerate(alignment.sightings) if sighting.body == body and used[i]]
            watch.seen_ns = max(alignment.sightings[i].exposure.time_ns for i in own)
            watch.leeway = _leeway(alignment, own)
            watch.stiffness = solution.information[belief.body(body), belief.body(body)]
        measured = set()
        for i, (sighting, agreement) in enumerate(zip(alignment.sightings, alignment.agreements, strict=True)):
            exposure, body = sighting.exposure, sighting.body
            dilation = float(solution.dilation[i]), float(solution.dilation_information[i])
            lesson = Lesson(agreement, bool(used[i]), alignment.cues.table[i], float(alignment.cues.step[i]), *dilation)
            if self._watches[body].learn(sighting, lesson) and exposure.fixed:
                X_WO = poses.displace(sighting.X_WO, solution.relative[i], self._comparator.extents[body].center)
                self._cameras.backgrounds[exposure.camera].erase(self._cameras.pixels(exposure, body, X_WO))
            if used[i]:
                self._cameras.residuals[exposure.camera] = agreement.residual
                measured.add(exposure.camera)
        belief.frames[list(measured)] += 1
        self._cameras.helpful |= measured
        if any(watch.verdict.status is Status.TRACKED for watch in self._watches):
            for camera in {sighting.exposure.camera for sighting in alignment.sightings} - measured:
                self._cameras.idle_frames[camera] += 1

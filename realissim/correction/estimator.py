"""The visual-force estimator: one tick's frames and the predicted state in, a correction and statuses out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realissim.correction import verdict
from realissim.correction.alignment import Alignment, align
from realissim.correction.bodies import Extent
from realissim.correction.cameras import Cameras
from realissim.correction.carrying import Carrying
from realissim.correction.comparison import Comparator, Exposure
from realissim.correction.cue_kernels import MAX_REACH
from realissim.correction.proposals import Proposer
from realissim.correction.quarry import Quarry, upright
from realissim.correction.search import Search
from realissim.correction.solver import ANY_MOTION, Prior
from realissim.correction.watch import Watch
from realissim.geometry import poses
from realissim.physics.resting import resting_orientations
from realissim.scene.description import Scene
from realissim.scene.observation import Frame
from realissim.scene.state import Correction, State, Status
from realissim.splatting.renderer import Renderer

PASSES = 4
DETERMINED = 0.004  # m: the frames must fix a tracked body's position this well in every direction
UNSEEN_DRIFT = 0.015  # m per square root of a second by which an unseen body may stray from physics
SEARCH_AFTER_NS = 100_000_000  # of not being tracked
SLICES, FIRST_SLICES = 2, 8  # of search per tick; and while no body has been found, when there is nothing to delay


@dataclass(frozen=True, eq=False)
class Estimate:
    found: dict[int, np.ndarray]  # bodies to put at a new X_WO, at rest, before the correction acts
    correction: Correction


class Estimator:
    """For one world. `renderer` holds the Gaussians of the bodies, then the fixtures, then the links."""

    def __init__(self, scene: Scene, renderer: Renderer, device: str = "cpu") -> None:
        self._scene = scene
        self._extents = [Extent.of(body) for body in scene.bodies]
        self._centers = np.array([extent.center for extent in self._extents]).reshape(-1, 3)
        self._fixtures = np.array([poses.IDENTITY if f.pose is None else f.pose for f in scene.fixtures]).reshape(-1, 7)
        self.cameras = Cameras(scene, self._extents, device)
        self._comparator = Comparator(renderer, self.cameras.backgrounds, self._extents, device)
        self._carrying = Carrying(self.cameras.belief.metric)
        self.watches: list[Watch] = []
        self._searches: list[Search] = []
        for index, (body, extent) in enumerate(zip(scene.bodies, self._extents, strict=True)):
            status = Status.LOCATING if body.pose is None else Status.PREDICTED
            orientation = upright(body, scene.ground[:3]) if body.pose is None else body.pose[3:]
            self.watches.append(Watch(len(scene.cameras), status, orientation, body.has_color))
            quarry = Quarry(body, extent, [(side.down, side.height) for side in resting_orientations(body)])
            proposer = Proposer(quarry, scene.ground, self.cameras.backgrounds, device)
            self._searches.append(Search(index, proposer, self._comparator, self.cameras, self.watches))
        self._last_poses: np.ndarray | None = None  # [B, 7] after the last correction
        self._expected = np.zeros((len(scene.bodies), 7))  # in this tick, before the frames are looked at
        self._links_known = np.zeros(len(scene.links), bool)
        self._turn = 0  # of the bodies that are searched for

    def parts(self, body_poses: np.ndarray, state: State) -> tuple[np.ndarray, tuple[int, ...]]:
        """The renderer's parts: all their poses, and those that are known."""
        known = np.concatenate([state.body_active[0], np.ones(len(self._fixtures), bool), state.link_active[0]])
        return np.concatenate([body_poses, self._fixtures, state.link_poses[0]]), tuple(np.flatnonzero(known).tolist())

    def relocate(self, status: Status) -> None:
        """Doubts every pose and all motion so far. Bodies that have been found get this status."""
        self._last_poses = None
        for body, watch in enumerate(self.watches):
            self._restart(body, Status.LOCATING if watch.verdict.status is Status.LOCATING else status)
            watch.found({})

    def _restart(self, body: int, status: Status) -> None:
        self.watches[body].verdict.restart(status)
        self.cameras.belief.forget_body(body)
        self._carrying.forget(body)
        self._searches[body].stop()

    def estimate(
        self, now_ns: int, dt: float, frames: Sequence[Frame], state: State, support: np.ndarray, correct: bool
    ) -> Estimate:
        """`state` and `support` [B, 6, 6] are physics' for `now_ns`. Without `correct`, bodies are only located."""
        predicted, count = state.body_poses[0], len(self.watches)
        carried = np.zeros((count, 6))
        if self._last_poses is not None and dt > 0:
            carried = self._carrying.predict(poses.displacement(self._last_poses, predicted, self._centers), dt)
        self._expected = poses.displace(predicted, carried, self._centers)
        exposures = self._take(now_ns, frames, state)
        support, found = support.copy(), {}
        if exposures:
            for body, X_WO, resting in self._search(now_ns, correct):
                found[body], self._expected[body], support[body], carried[body] = X_WO, X_WO, resting, 0
            exposures = [exposure for exposure in self.cameras.fresh() if exposure.camera in {e.camera for e in exposures}]

        belief = self.cameras.belief
        unseen = np.array([watch.verdict.status is not Status.TRACKED for watch in self.watches])
        belief.covariance = belief.widened(unseen * UNSEEN_DRIFT * np.sqrt(dt), dt)
        seen, step = np.zeros(count, bool), np.zeros((count, 6))
        watched = [b for b, watch in enumerate(self.watches) if watch.verdict.status is not Status.LOCATING]
        if correct and exposures and watched:
            seen, step = self._correct(now_ns, exposures, watched, support, carried)
        else:
            for watch in self.watches:
                watch.verdict.judge(now_ns, {}, determined=watch.verdict.status is Status.TRACKED)
        self.cameras.backgrounds.learn_plates([exposure.camera for exposure in exposures if exposure.fixed])

        self._carrying.update(seen, step)
        share = self._carrying.share
        pulled = seen | (share[:, 0] > 0.05)
        stiffness = np.array([watch.stiffness for watch in self.watches]).reshape(-1, 6, 6) * pulled[:, None, None]
        twist_change = share * (self._carrying.twist - state.body_twists[0])
        return Estimate(found, Correction((carried + step)[None], stiffness[None], twist_change[None]))

    def settle(self, state: State) -> None:
        """Takes the state after the correction."""
        self._last_poses = state.body_poses[0].copy()
        self.cameras.history.shift(poses.displacement(self._expected, self._last_poses, self._centers), self._centers)
        for watch, X_WO in zip(self.watches, self._last_poses, strict=True):
            if watch.verdict.status is Status.TRACKED:
                watch.orientation = X_WO[3:]

    def twist_covariance(self, body: int) -> np.ndarray:
        """[6, 6], from how far the last prediction was off."""
        watch = self.watches[body]
        speed = 0.005 + 30 * watch.surprise if watch.verdict.status is Status.TRACKED else 0.2
        return np.diag((speed / self.cameras.belief.metric[body]) ** 2)

    def _take(self, now_ns: int, frames: Sequence[Frame], state: State) -> list[Exposure]:
        X_WP, shown = self.parts(self._expected, state)
        self.cameras.history.append(now_ns, X_WP)
        appeared = np.flatnonzero(state.link_active[0] & ~self._links_known) + len(X_WP) - len(self._links_known)
        self.cameras.history.overwrite(appeared, X_WP[appeared])
        self._links_known = state.link_active[0].copy()
        lost = {b for b, watch in enumerate(self.watches) if watch.verdict.status is Status.LOST}
        exposures = self.cameras.take(now_ns, frames, tuple(part for part in shown if part not in lost))
        self.cameras.set_aside(exposures)
        return exposures

    def _search(self, now_ns: int, correct: bool) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Gives the missing bodies turns. Returns those found, with their poses and supports."""
        missing, found = [], []
        for body, watch in enumerate(self.watches):
            overdue = watch.verdict.status is Status.LOST or watch.verdict.unseen_ns(now_ns) > SEARCH_AFTER_NS
            if watch.verdict.status is Status.LOCATING or (correct and overdue and watch.verdict.judged):
                missing.append(body)
            else:
                self._searches[body].stop()
        starting = all(watch.verdict.status is Status.LOCATING for watch in self.watches)
        self._starting_ticks = getattr(self, "_starting_ticks", 0) + 1
        for _ in range(FIRST_SLICES if starting and self._starting_ticks < 15 else SLICES):
            if not missing:
                break
            self._turn += 1
            body = missing[self._turn % len(missing)]
            if (find := self._searches[body].advance()) is not None:
                self._restart(body, Status.PREDICTED)
                self.watches[body].found(find.looks)
                self.cameras.place(body, find.X_WO)
                missing.remove(body)
                found.append((body, find.X_WO, find.support))
        return found

    def _align(self, exposures: list[Exposure], watched: list[int], prior: Prior) -> Alignment:
        sightings = [self.watches[body].sighting(exposure, body) for body in watched for exposure in exposures]
        alignment = align(self._comparator, prior, sightings, PASSES)
        slipped = {body for body in watched if self.watches[body].has_slipped(alignment.of(body))}
        if not slipped:
            return alignment
        sightings = [self.watches[body].sighting(exposure, body) for body in watched for exposure in exposures]
        for sighting in sightings:
            sighting.reach = MAX_REACH if sighting.body in slipped else sighting.reach
        second = align(self._comparator, prior, sightings, PASSES)
        near, far = (sum(verdict.quality(list(a.of(body).values())) for body in slipped) for a in (alignment, second))
        return second if far > near + verdict.CLEARLY_BETTER else alignment

    def _correct(
        self, now_ns: int, exposures: list[Exposure], watched: list[int], support: np.ndarray, carried: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which bodies were seen [B], and their displacements [B, 6] from the expected poses."""
        belief, count = self.cameras.belief, len(self.watches)
        center = poses.transform_points(self._expected[watched], self._centers[watched]).mean(0)
        belief.loosen_world(center, self.cameras.poses(), self.cameras.up)
        # Until the cameras have been compared on a resting body, their errors would pass for its height.
        may_lift, lifted = np.array([(watch.verdict.judged, watch.lifted) for watch in self.watches]).T
        alignment = self._align(exposures, watched, Prior(belief, support, carried, may_lift, lifted))
        sightings, agreements = alignment.sightings, alignment.agreements

        known = alignment.solution.seen_information + support / 1e-6
        known[:, range(6), range(6)] += (belief.metric / ANY_MOTION) ** 2
        determined = np.linalg.eigvalsh(np.linalg.inv(known)[:, :3, :3])[:, -1] < DETERMINED**2
        seen = np.zeros(count, bool)
        for body in watched:
            seen[body] = self.watches[body].verdict.judge(now_ns, alignment.of(body), bool(determined[body]))
        used = np.array([seen[s.body] and verdict.supports(a) for s, a in zip(sightings, agreements, strict=True)])
        alignment.keep(used)
        solution = alignment.solution
        seen &= np.isin(range(count), [sighting.body for sighting, use in zip(sightings, used, strict=True) if use])
        step = solution.step.copy()
        displacements = step[: 6 * count].reshape(-1, 6)
        displacements[~seen] = 0
        belief.update(solution.information, solution.gradient, step)
        belief.frames[[sighting.exposure.camera for sighting, use in zip(sightings, used, strict=True) if use]] += 1

        for body in np.flatnonzero(seen):
            watch = self.watches[body]
            watch.surprise = float(np.linalg.norm(displacements[body] * belief.metric[body]))
            watch.lifted = bool(solution.lifted[body])
            watch.stiffness = solution.information[belief.body(body), belief.body(body)]
        for i, sighting in enumerate(sightings):
            exposure, dilation = sighting.exposure, (solution.dilation[i], solution.dilation_information[i])
            erase = self.watches[sighting.body].learn(sighting, agreements[i], alignment.cues.table[i], dilation, used[i], alignment.cues.step[i])
            if erase and exposure.fixed:
                X_WO = poses.displace(sighting.X_WO, solution.relative[i], self._centers[sighting.body])
                self.cameras.backgrounds[exposure.camera].erase(self.cameras.pixels(exposure, sighting.body, X_WO))
            if used[i]:
                self.cameras.residuals[exposure.camera] = agreements[i].residual
        return seen, displacements

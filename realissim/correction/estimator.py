"""The visual-force estimator: one tick's frames and the predicted state in, a correction and statuses out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from realissim.correction.belief import UNKNOWN_POSE
from realissim.correction.bodies import Extent
from realissim.correction.cameras import Cameras
from realissim.correction.carrying import Carrying
from realissim.correction.comparison import Comparator, Exposure
from realissim.correction.finder import Finder
from realissim.correction.painting import Painter
from realissim.correction.proposals import Proposer
from realissim.correction.quarry import Quarry, upright
from realissim.correction.search import Find, Search
from realissim.correction.tracking import Tracker
from realissim.correction.watch import Watch
from realissim.geometry import poses
from realissim.physics.resting import resting_orientations
from realissim.scene.description import Scene
from realissim.scene.observation import Frame
from realissim.scene.state import Correction, ParticleCorrection, State, Status
from realissim.splatting.renderer import Renderer

if TYPE_CHECKING:
    from realissim.correction.deformables.follower import Follower

UNSEEN_DRIFT = 0.015  # m per square root of a second by which an unseen body may stray from physics
LONGEST_COAST = 1.0  # s for which an unseen body may have kept its speed
LEAST_SPEED_ERROR, UNSEEN_SPEED_ERROR = 0.005, 0.2  # m/s


@dataclass(frozen=True, eq=False)
class Support:
    """What holds things up or back in physics."""

    bodies: np.ndarray  # [B, 6, 6] `Simulator.support`
    contacts: np.ndarray  # [P, 3] `Simulator.particle_contacts`
    grips: np.ndarray  # [P] `Simulator.particle_grips`


@dataclass(frozen=True, eq=False)
class Estimate:
    find: Find | None  # a body to put at a new pose, at rest, before the correction acts
    correction: Correction
    found: dict[int, np.ndarray]  # likewise the particles [N, 7] of deformables, by index


class Estimator:
    """For one world. `renderer` holds `Scene.gaussians`."""

    def __init__(self, scene: Scene, renderer: Renderer, device: str = "cpu") -> None:
        self._extents = extents = [Extent.of(body) for body in scene.bodies]
        self.centers = np.array([extent.center for extent in extents]).reshape(-1, 3)
        self._fixtures = np.array([fixture.pose for fixture in scene.fixtures]).reshape(-1, 7)
        self.cameras = Cameras(scene, extents, device)
        comparator = Comparator(renderer, self.cameras.backgrounds, extents, device)
        self.watches: list[Watch] = []
        searches = []
        for index, (body, extent) in enumerate(zip(scene.bodies, extents, strict=True)):
            status = Status.LOCATING if body.pose is None else Status.PREDICTED
            orientation = upright(body, scene.ground[:3]) if body.pose is None else body.pose[3:]
            self.watches.append(Watch(len(scene.cameras), status, orientation, body.has_color))
            quarry = Quarry(body, extent, resting_orientations(body))
            proposer = Proposer(quarry, self.cameras, device)
            searches.append(Search(index, proposer, comparator, self.cameras, self.watches))
        self._finder = Finder(searches, self.watches, comparator)
        self._tracker = Tracker(comparator, self.cameras, self.watches)
        self.painter = Painter(scene, renderer, self.cameras, self.watches)
        self._carrying = Carrying(self.cameras.belief.metric)
        self._last_poses: np.ndarray | None = None  # [B, 7] after the last correction
        self._expected = np.zeros((len(scene.bodies), 7))  # in this tick, before the frames are looked at
        self._now_ns = 0
        self._links_known = np.zeros(len(scene.links), bool)
        self.followers: list[Follower] = []
        if scene.deformables:  # else its kernels and SciPy need not be loaded
            from realissim.correction.deformables import follower

            count = len(scene.deformables)
            self.followers = [follower.Follower(scene, i, renderer, self.cameras, device) for i in range(count)]
        self._in_world = np.tile(poses.IDENTITY, (len(self.followers), 1))  # their particles place the deformables

    def known_parts(self, state: State) -> tuple[int, ...]:
        known = np.concatenate([state.body_active[0], np.ones(len(self._fixtures), bool), state.link_active[0]])
        return (*np.flatnonzero(known).tolist(), *range(len(known), len(known) + len(self.followers)))

    @property
    def colors(self) -> dict[str, np.ndarray]:
        """As in `Snapshot`."""
        return self.painter.colors | {f.item.name: f.dyer.colors for f in self.followers if f.dyer.colors is not None}

    def doubt_everything(self, status: Status) -> None:
        """Forgets all motion so far. Bodies that have been located get this status."""
        self._last_poses = None
        for body, watch in enumerate(self.watches):
            self._restart(body, Status.LOCATING if watch.verdict.status is Status.LOCATING else status)
            watch.start_over({})
        for follower in self.followers:
            follower.restart(status)

    def _restart(self, body: int, status: Status) -> None:
        self.watches[body].verdict.restart(status)
        self.cameras.belief.forget_body(body)
        self._carrying.forget(body)
        self._finder.cancel(body)

    def estimate(
        self, now_ns: int, dt: float, frames: Sequence[Frame], state: State, held: Support, correct: bool
    ) -> Estimate:
        """`state` and `held` are physics' for `now_ns`. Without `correct`, objects are only located."""
        predicted, count, belief = state.body_poses[0], len(self.watches), self.cameras.belief
        carried, support = np.zeros((count, 6)), held.bodies.copy()
        if correct and self._last_poses is not None and dt > 0:
            carried = self._carrying.predict(poses.displacement(self._last_poses, predicted, self.centers), dt)
        self._expected = poses.displace(predicted, carried, self.centers)
        if self.followers:
            expected = [f.expect(state.particle_poses[0, f.own], dt, correct) for f in self.followers]
            self.cameras.particle_history.append(now_ns, np.concatenate(expected))
        exposures = self._take(now_ns, frames, state)

        find = self._finder.advance(now_ns, only_unlocated=not correct) if exposures and self.cameras.ready else None
        if find is not None:
            self._restart(find.body, Status.PREDICTED)
            self.watches[find.body].start_over(find.looks)
            self._expected[find.body], support[find.body], carried[find.body] = find.X_WO, find.support, 0
            self.cameras.place(find.body, find.X_WO)

        elapsed, self._now_ns = max(now_ns - (self._now_ns or now_ns), 0) / 1e9, now_ns  # more than `dt` over a gap
        unseen = np.array([watch.verdict.status is not Status.TRACKED or elapsed > 2 * dt for watch in self.watches])
        belief.covariance = belief.widened(
            unseen * min(UNSEEN_DRIFT * np.sqrt(elapsed), UNKNOWN_POSE), min(elapsed, 60)
        )
        seen, step = np.zeros(count, bool), np.zeros((count, 6))
        bodies = [b for b, watch in enumerate(self.watches) if correct and exposures and watch.verdict.is_due(now_ns)]
        if bodies:
            seen, step = self._tracker.track(now_ns, exposures, bodies, support, carried)
        for body, watch in enumerate(self.watches):
            if body not in bodies:
                watch.verdict.wait(now_ns)
            if watch.verdict.status is Status.LOST:
                belief.forget_body(body)
        particles, found = self._follow(now_ns, elapsed, exposures, state, held, correct)
        self.cameras.learn_surroundings(exposures)

        self._carrying.update(seen, step, np.array([(now_ns - watch.seen_ns) / 1e9 for watch in self.watches]))
        share = self._carrying.share
        speeds = np.linalg.norm(self._carrying.twist * belief.metric, axis=1) * (0.3 + 0.7 * share[:, 0])
        for body in np.flatnonzero(seen).tolist():
            self.watches[body].seen_speed = float(speeds[body])
        pulled = seen | (share[:, 0] > 0.05)
        stiffness = np.array([watch.stiffness for watch in self.watches]).reshape(-1, 6, 6) * pulled[:, None, None]
        twist_change = share * (self._carrying.twist - state.body_twists[0])
        if find is not None:
            twist_change[find.body] = 0
        return Estimate(find, Correction((carried + step)[None], stiffness[None], twist_change[None], particles), found)

    def _follow(
        self, now_ns: int, elapsed: float, exposures: Sequence[Exposure], state: State, held: Support, correct: bool
    ) -> tuple[ParticleCorrection | None, dict[int, np.ndarray]]:
        pulls = []
        for follower in self.followers:
            used, own = exposures if correct or follower.verdict.status is Status.LOST else (), follower.own
            follower.feel(now_ns, held.contacts[own], bool(held.grips[own].any()))
            pulls.append(follower.follow(now_ns, elapsed, used, state.particle_twists[0, own, :3]))
        found = {index: pull.found for index, pull in enumerate(pulls) if pull.found is not None}
        if not any(pull.stiffness.any() for pull in pulls):
            return None, found
        displacement, stiffness, change = (
            np.concatenate(arrays)[None] for arrays in zip(*(p[:3] for p in pulls), strict=True)
        )
        return ParticleCorrection(displacement, stiffness[..., None, None] * np.eye(3), change), found

    def settle(self, state: State) -> None:
        """Takes the state after the correction."""
        self._last_poses = state.body_poses[0].copy()
        self.cameras.history.shift(poses.displacement(self._expected, self._last_poses, self.centers), self.centers)
        for watch, X_WO in zip(self.watches, self._last_poses, strict=True):
            if watch.verdict.status is Status.TRACKED:
                watch.orientation = X_WO[3:]
        if self.followers:
            shifts = [follower.settle(state.particle_poses[0, follower.own]) for follower in self.followers]
            self.cameras.particle_history.translate(np.concatenate(shifts))
        self.painter.learn(self._now_ns, self._last_poses)

    def covariances(self, now_ns: int, X_WO: np.ndarray) -> np.ndarray:
        """[B, 6, 6]: the belief's, and what it leaves out: a wrong support, motion since the last frame, and spin."""
        result = self.cameras.belief.body_covariances()
        for covariance, watch, extent, pose in zip(result, self.watches, self._extents, X_WO, strict=True):
            age = min(max(now_ns - watch.seen_ns, 0) / 1e9, LONGEST_COAST)
            covariance[range(6), range(6)] += (watch.seen_speed * age / extent.metric) ** 2 / 3
            covariance[:3, :3] += watch.leeway
            if len(extent.spin_axes):
                axes = poses.rotate(pose[3:], extent.spin_axes)
                covariance[3:, 3:] += np.pi**2 / 3 * axes.T @ axes
        return result

    def twist_covariance(self, body: int, dt: float) -> np.ndarray:
        """[6, 6], from how far the last prediction was off."""
        watch, error = self.watches[body], UNSEEN_SPEED_ERROR
        if watch.verdict.status is Status.TRACKED:
            error = LEAST_SPEED_ERROR + watch.surprise / max(dt, 0.01)
        return np.diag((error / self.cameras.belief.metric[body]) ** 2)

    def _take(self, now_ns: int, frames: Sequence[Frame], state: State) -> list[Exposure]:
        X_WP = np.concatenate([self._expected, self._fixtures, state.link_poses[0], self._in_world])
        self.cameras.history.append(now_ns, X_WP)
        appeared = np.flatnonzero(state.link_active[0] & ~self._links_known) + len(self._expected) + len(self._fixtures)
        self.cameras.history.overwrite(appeared, X_WP[appeared])
        self._links_known = state.link_active[0].copy()
        lost = {body for body, watch in enumerate(self.watches) if watch.verdict.status is Status.LOST}
        deformables = enumerate(self.followers, self.cameras.first_deformable)
        lost |= {part for part, follower in deformables if follower.verdict.status is Status.LOST}
        return self.cameras.take(now_ns, frames, tuple(part for part in self.known_parts(state) if part not in lost))

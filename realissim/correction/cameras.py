"""The real cameras as correction knows them: their newest frames, backgrounds and learnt poses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from realissim.correction.background import Backgrounds
from realissim.correction.belief import Belief
from realissim.correction.bodies import NEAR, Extent, outermost
from realissim.correction.comparison import Exposure
from realissim.correction.deformables.cover import Cover
from realissim.correction.history import History
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.geometry.sampling import sample
from realissim.scene.description import Scene
from realissim.scene.observation import Frame
from realissim.scene.state import CameraSnapshot

FRESH_NS = 300_000_000  # for so long after it arrives, a frame serves a search
GATHER_NS = 120_000_000  # for which the first search waits for the other cameras
LEARN_EVERY_NS = 45_000_000  # at most: backgrounds and appearances change slowly
MAX_AGE_NS = 500_000_000  # beyond the camera's latency; an older frame is not used
IDLE_FRAMES = 30
LEAST_SIZE = 16  # px; a smaller picture shows nothing
MOVED = 1e-3  # m or rad that a pose from TF must change for its camera to count as moving


class Cameras:
    def __init__(self, scene: Scene, extents: Sequence[Extent], device: str) -> None:
        self._scene, self._extents = scene, extents
        self._index = {camera.name: index for index, camera in enumerate(scene.cameras)}
        self.ground = scene.ground
        self.backgrounds = Backgrounds(len(scene.cameras), device)
        self.belief = Belief.initial(np.array([e.metric for e in extents]).reshape(-1, 6), len(scene.cameras))
        span_ns = MAX_AGE_NS + round(1e9 * max((c.latency for c in scene.cameras), default=0.0))
        self.history, self.particle_history = History(span_ns), History(span_ns)
        self.first_deformable = len(scene.gaussians) - len(scene.deformables)  # among the parts
        self._covers = [Cover(item) for item in scene.deformables]
        self.monochrome = [False] * len(scene.cameras)
        self.residuals = [0.0] * len(scene.cameras)
        self.helpful: set[int] = set()  # those that have ever confirmed a body
        self.idle_frames = [0] * len(scene.cameras)  # that confirmed nothing while a body was tracked
        self._newest: dict[int, tuple[int, Exposure, Frame]] = {}  # with the time at which it arrived
        self._first_pose: dict[int, np.ndarray] = {}
        self._moving = [camera.parent_link is not None for camera in scene.cameras]
        self._link_corners = {
            part: outermost(link.gaussians.means, 24)
            for part, link in enumerate(scene.links, len(scene.bodies) + len(scene.fixtures))
            if link.gaussians is not None and len(link.gaussians)
        }
        self._learnt_ns = [-LEARN_EVERY_NS] * len(scene.cameras)
        self._now_ns = self._first_frame_ns = 0

    def _given_pose(self, frame: Frame, X_WP: np.ndarray, shown: Sequence[int]) -> np.ndarray | None:
        """`X_WC` by the scene or TF; None while the camera rides on a robot whose joints are unknown."""
        if frame.camera not in self._index:
            raise UserError(f"A frame is from the camera '{frame.camera}'; the scene has: {', '.join(self._index)}.")
        camera = self._scene.cameras[self._index[frame.camera]]
        if camera.pose is None:
            if frame.X_WC is None:
                raise UserError(f"The camera '{camera.name}' has no pose in the scene, and its frame carries none.")
            return frame.X_WC
        if camera.parent_link is None:
            return camera.pose
        part = len(self._scene.bodies) + len(self._scene.fixtures) + self._scene.link_index[camera.parent_link]
        return poses.compose(X_WP[part], camera.pose) if part in shown else None

    def take(self, now_ns: int, frames: Sequence[Frame], shown: tuple[int, ...]) -> list[Exposure]:
        """Shows this tick's frames to their backgrounds. Of two from one camera, the last counts."""
        self._now_ns, exposures = now_ns, []
        if not self._newest:
            self._first_frame_ns = now_ns
        for frame in {frame.camera: frame for frame in frames}.values():
            X_WP = self.history.at(frame.time_ns)
            given = self._given_pose(frame, X_WP, shown)
            if given is None or not self.history.covers(frame.time_ns):
                continue
            camera = self._index[frame.camera]
            repeated = camera in self._newest and self._newest[camera][2].time_ns == frame.time_ns
            if repeated or frame.time_ns > now_ns + MAX_AGE_NS or min(frame.rgb.shape[:2]) < LEAST_SIZE:
                continue
            if given is frame.X_WC and not self._moving[camera]:
                first = self._first_pose.setdefault(camera, given)
                self._moving[camera] = bool(np.abs(poses.displacement(first, given)).max() > MOVED)
            if (turn := self.backgrounds.show(camera, frame, self._moving[camera])) is not None:
                self.belief.bump(camera, turn)
            X_WC, self.monochrome[camera] = self.belief.camera_pose(camera, given), frame.monochrome
            particles = self.particle_history.at(frame.time_ns) if self._covers else np.zeros((0, 7))
            fixed = not self._moving[camera]
            exposures.append(Exposure(camera, frame.time_ns, frame.intrinsics, X_WC, X_WP, shown, fixed, particles))
            self._newest[camera] = (now_ns, exposures[-1], frame)
        self.set_aside([exposure for exposure in exposures if self.backgrounds[exposure.camera].lessons == 0])
        return exposures

    @property
    def ready(self) -> bool:
        """Whether there are frames to search in. At the start, the first camera waits a moment for the others."""
        waited = len(self._newest) == len(self._index) or abs(self._now_ns - self._first_frame_ns) > GATHER_NS
        return waited and bool(self.fresh())

    def fresh(self) -> list[Exposure]:
        return [exposure for arrived, exposure, _ in self._newest.values() if 0 <= self._now_ns - arrived <= FRESH_NS]

    def poses(self) -> dict[int, np.ndarray]:
        return {camera: exposure.X_WC for camera, (_, exposure, _) in self._newest.items()}

    def place(self, body: int, X_WO: np.ndarray) -> None:
        """The body has been there all along."""
        self.history.overwrite(body, X_WO)
        for _, exposure, _ in self._newest.values():
            exposure.X_WP[body], exposure.shown = X_WO, tuple(sorted({body, *exposure.shown}))

    def exposure_of(self, name: str) -> Exposure | None:
        newest = self._newest.get(self._index.get(name, -1))
        return None if newest is None else newest[1]

    def pixels(self, exposure: Exposure, body: int, X_WO: np.ndarray | None = None) -> np.ndarray:
        """[N, 2] whose convex hull holds the body: at `X_WO`, or where it was at the exposure."""
        X_CO = poses.compose(poses.invert(exposure.X_WC), exposure.X_WP[body] if X_WO is None else X_WO)
        return self._extents[body].pixels(exposure.intrinsics, X_CO)

    def deformable_pixels(self, exposure: Exposure, index: int, own: np.ndarray | None = None) -> list[np.ndarray]:
        """Sets [N, 2] whose convex hulls hold a deformable: with its `own` particle poses, or as at the exposure."""
        own = exposure.particles[self._scene.particle_slices[index]] if own is None else own
        return self._covers[index].pixels(exposure.intrinsics, exposure.X_WC, own[:, :3])

    def _link_pixels(self, exposure: Exposure) -> list[np.ndarray]:
        parts = [part for part in exposure.shown if part in self._link_corners]
        if not parts:
            return []
        X_CL = poses.compose(poses.invert(exposure.X_WC), exposure.X_WP[parts])
        corners = np.array([self._link_corners[part] for part in parts])
        points = corners @ poses.rotation_matrix(X_CL[:, 3:]).transpose(0, 2, 1) + X_CL[:, None, :3]
        return list(exposure.intrinsics.project(points[points[..., 2].min(1) > NEAR]))

    def learn_surroundings(self, exposures: Sequence[Exposure]) -> None:
        """After the bodies have been aligned in these exposures. Fast cameras skip frames: backgrounds are slow."""
        due = [e for e in exposures if not 0 <= e.time_ns - self._learnt_ns[e.camera] < LEARN_EVERY_NS]
        due = [exposure for exposure in due if not self.backgrounds[exposure.camera].blinded]
        for exposure in due:
            self._learnt_ns[exposure.camera] = exposure.time_ns
        self.set_aside(due)
        self.backgrounds.learn_plates([exposure.camera for exposure in due if exposure.fixed])

    def set_aside(self, exposures: Sequence[Exposure], proposed: tuple[int, np.ndarray] | None = None) -> None:
        """Learns the surroundings' colours, leaving out the bodies shown and a `proposed` body at its X_WO."""
        for exposure in exposures:
            outlines = [self.pixels(exposure, body) for body in exposure.shown if body < len(self._extents)]
            outlines += [self.pixels(exposure, *proposed)] if proposed else []
            for index in (part - self.first_deformable for part in exposure.shown if part >= self.first_deformable):
                outlines += self.deformable_pixels(exposure, index)
            self.backgrounds[exposure.camera].cover(outlines, self._link_pixels(exposure) if exposure.fixed else [])
        self.backgrounds.learn_colors([exposure.camera for exposure in exposures], anew=proposed is not None)

    def frame(self, camera: int) -> Frame:
        return self._newest[camera][2]

    def colors_at(self, camera: int, pixels: np.ndarray) -> np.ndarray:
        """[N, 3] of its newest frame at pixels [N, 2], without its gain."""
        return sample(self._newest[camera][2].rgb, pixels) / (255 * self.backgrounds[camera].gain)

    def distinct_colors(self, camera: int) -> np.ndarray:
        """[N, 3] sampled from its newest frame, so that a small object has as many samples as the table."""
        colors = self._newest[camera][2].rgb[::4, ::4].reshape(-1, 3)
        _, first, counts = np.unique((colors // 16) @ [256, 16, 1], return_index=True, return_counts=True)
        chosen = first.repeat(np.minimum(counts // 4, 5)) if counts.max() >= 4 else first
        return colors[chosen] / (255 * self.backgrounds[camera].gain)

    def reports(self) -> dict[str, CameraSnapshot]:
        return {
            frame.camera: CameraSnapshot(
                exposure.X_WC,
                float(np.linalg.norm(self.belief.camera_errors[camera])),
                bool(self.belief.bumped[camera]),
                self.residuals[camera],
                float(self.backgrounds[camera].gain.mean()),
                useless=camera not in self.helpful and self.idle_frames[camera] >= IDLE_FRAMES,
            )
            for camera, (_, exposure, frame) in self._newest.items()
        }

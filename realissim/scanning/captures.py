"""Picks the pictures to scan from out of a stream of observations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import cKDTree

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.observation import Frame, Observation

STILL_TIME = 0.3  # s of a still camera's frames that are averaged
DEPTH_PATIENCE = 3.0  # s
MOVING_TIME = 10.0  # s for which a camera that may move is followed, unless the user says otherwise
NEW_VIEW = 0.07  # m that a camera must have moved, counting a turn as the sweep of its axis at `REACH`
REACH = 0.3  # m
SAME_VIEW = 0.0003  # m
FASTEST = 0.35  # m/s; beyond it, blur and timing errors spoil a view
MOST_VIEWS = 16  # of one camera
MOST_PIXELS = 450_000  # larger pictures are reduced
TOUCH, CLEAR = 0.008, 0.03  # m from a link


@dataclass(eq=False)
class Capture:
    """One view of the table at rest."""

    frame: Frame  # its pose is not used
    X_WC: np.ndarray
    X_WL: np.ndarray  # [L, 7]
    speed: float = 0.0  # m/s, of the camera


def gather(scene: Scene, observations: Iterable[Observation], seconds: float | None = None) -> list[Capture]:
    """Reads as few observations as it needs. It stops when a robot is about to touch what has been seen."""
    if not any(camera.depth_topic for camera in scene.cameras):
        raise UserError(f"{scene.path}: no camera has a `depth_topic`, and scanning needs depth. Add one.")
    may_move = any(camera.pose is None or camera.parent_link for camera in scene.cameras)
    seconds = seconds or (MOVING_TIME if may_move else 0.0)
    reels = {camera.name: _Reel() for camera in scene.cameras}
    robots, waiting, start_ns = _Robots(scene), list[Frame](), None
    for observation in observations:
        robots.follow(observation)
        if start_ns is None and not observation.frames:
            continue
        start_ns = observation.time_ns if start_ns is None else start_ns
        waiting += observation.frames
        if robots.known:
            for frame in waiting:
                if (capture := robots.capture(frame)) and reels[frame.camera].add(capture):
                    robots.keep_clear_of(capture)
            waiting = []
        elapsed = (observation.time_ns - start_ns) / 1e9
        complete = all(reels[camera.name].is_complete(bool(camera.depth_topic)) for camera in scene.cameras)
        if (elapsed >= seconds and complete) or elapsed > max(seconds, DEPTH_PATIENCE) or robots.touch():
            break
        if observation.restarted and any(reel.has_depth for reel in reels.values()):
            break
    robots.require_joints()
    if not any(reel.has_depth for reel in reels.values()):
        topics = ", ".join(camera.depth_topic for camera in scene.cameras if camera.depth_topic)
        raise UserError(
            f"No frame with depth came in the first {max(seconds, DEPTH_PATIENCE):g} s, and scanning needs one. Check "
            f"that {topics} carries depth with the colour images' stamps; `realissim doctor` says what is wrong."
        )
    return [capture for reel in reels.values() for capture in reel.captures()]


def _distance(X_a: np.ndarray, X_b: np.ndarray) -> float:
    return float(np.linalg.norm(poses.displacement(X_a, X_b) * [1, 1, 1, REACH, REACH, REACH]))


class _Reel:
    """One camera's views, each with the frames that repeat it."""

    def __init__(self) -> None:
        self._takes: list[list[Capture]] = []
        self._last: Capture | None = None

    @property
    def has_depth(self) -> bool:
        return any(take[0].frame.depth is not None for take in self._takes)

    def is_complete(self, needs_depth: bool) -> bool:
        if not self._takes or self._last is None or (needs_depth and not self.has_depth):
            return False
        return self._last.frame.time_ns - self._takes[0][0].frame.time_ns >= STILL_TIME * 1e9

    def add(self, capture: Capture) -> bool:
        """Whether it starts a view."""
        frame, last, self._last = capture.frame, self._last, capture
        if last is not None and frame.time_ns > last.frame.time_ns:
            capture.speed = _distance(last.X_WC, capture.X_WC) / (frame.time_ns - last.frame.time_ns) * 1e9
        distances = [_distance(take[0].X_WC, capture.X_WC) for take in self._takes]
        if self._takes and frame.depth is not None and not self.has_depth:
            self._takes, distances = [], []
        if min(distances, default=np.inf) > NEW_VIEW:
            if self._takes and (capture.speed > FASTEST or (self.has_depth and frame.depth is None)):
                return False
            self._takes.append([capture])
            return True
        first = self._takes[-1][0]
        if distances[-1] < NEW_VIEW and capture.speed < first.speed / 2 and frame.depth is not None:
            self._takes[-1] = [capture]
        elif distances[-1] < SAME_VIEW and 0 < frame.time_ns - first.frame.time_ns < STILL_TIME * 1e9:
            self._takes[-1] += [capture] * (frame.intrinsics == first.frame.intrinsics)
        return False

    def captures(self) -> list[Capture]:
        chosen = np.unique(np.linspace(0, len(self._takes) - 1, min(len(self._takes), MOST_VIEWS)).round()).astype(int)
        takes = [self._takes[index] for index in chosen]
        return [replace(take[0], frame=_averaged([_reduced(item.frame) for item in take])) for take in takes]


def _reduced(frame: Frame) -> Frame:
    k = frame.intrinsics
    if (share := MOST_PIXELS / (k.width * k.height)) >= 1:
        return frame
    size = round(k.width * share**0.5), round(k.height * share**0.5)

    def nearest(image: np.ndarray | None) -> np.ndarray | None:
        return None if image is None else cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT)

    rgb = cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA)
    images = {"depth": nearest(frame.depth), "mask": nearest(frame.mask), "valid": nearest(frame.valid)}
    return replace(frame, rgb=rgb, intrinsics=k.resized(*size), **images)  # type: ignore[arg-type]


def _averaged(frames: Sequence[Frame]) -> Frame:
    """The first with less noise. A pixel that changes, as where a robot starts to move, stays as it was."""
    colors = np.array([frame.rgb for frame in frames], np.float32)
    same = (np.abs(colors - colors[0]) < 14).all(-1, keepdims=True)
    rgb = np.rint((colors * same).sum(0) / same.sum(0)).astype(np.uint8)
    mask = next((frame.mask for frame in frames if frame.mask is not None), None)
    if frames[0].depth is None:
        return replace(frames[0], rgb=rgb, mask=mask)
    depths = np.nan_to_num(np.array([frame.depth for frame in frames if frame.depth is not None]), posinf=0)
    first = np.take_along_axis(depths, (depths > 0).argmax(0)[None], 0)
    same = np.abs(depths - first) <= 0.02 * first
    return replace(frames[0], rgb=rgb, mask=mask, depth=((depths * same).sum(0) / same.sum(0)).astype(np.float32))


class _Robots:
    """Where the links are at each frame's exposure."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._cameras = scene, {camera.name: camera for camera in scene.cameras}
        self._history: dict[str, list[tuple[int, np.ndarray]]] = {robot.name: [] for robot in scene.robots}
        self._seen: list[cKDTree] = []
        self._now_ns = 0

    @property
    def known(self) -> bool:
        return all(self._history.values())

    def require_joints(self) -> None:
        for robot in self._scene.robots:
            if not self._history[robot.name]:
                topics = ", ".join(robot.joint_states_topics)
                raise UserError(
                    f"No joint states of the robot '{robot.name}' came on {topics}, so it cannot be told from the "
                    "objects. Publish them, or take the robot out of the scene and out of the cameras' sight."
                )

    def follow(self, observation: Observation) -> None:
        self._now_ns = observation.time_ns
        for name, positions in observation.joints.items():
            self._history[name] = [*self._history[name][-200:], (observation.time_ns, positions)]

    def _links(self, time_ns: int) -> np.ndarray:
        X_WL = [np.zeros((0, 7))]
        for robot in self._scene.robots:
            times, positions = zip(*self._history[robot.name], strict=True)
            joints = [np.interp(0, np.array(times) - time_ns, column) for column in np.transpose(positions)]
            X_WL.append(robot.link_poses(np.array(joints)))
        return np.concatenate(X_WL)

    def capture(self, frame: Frame) -> Capture | None:
        frame.check()
        camera, X_WL = self._cameras[frame.camera], self._links(frame.time_ns)
        X_WC = frame.X_WC if camera.pose is None else camera.pose
        if X_WC is not None and camera.parent_link is not None:
            X_WC = poses.compose(X_WL[self._scene.link_index[camera.parent_link]], X_WC)
        if frame.depth is not None and not (frame.depth > 0).any():
            frame = replace(frame, depth=None)
        return None if X_WC is None else Capture(frame, X_WC, X_WL)

    def _points(self, X_WL: np.ndarray) -> np.ndarray:
        skins = [(link.gaussians, pose) for link, pose in zip(self._scene.links, X_WL, strict=True)]
        return np.vstack([np.zeros((0, 3)), *(poses.transform_points(X, s.means[::2]) for s, X in skins if s)])

    def keep_clear_of(self, capture: Capture) -> None:
        if (depth := capture.frame.depth) is None or not self._scene.links:
            return
        step = max(depth.shape[1] // 160, 1)
        rows, columns = step * np.array(np.nonzero(depth[::step, ::step] > 0))
        points = capture.frame.intrinsics.unproject(np.c_[columns, rows], depth[rows, columns])
        points = poses.transform_points(capture.X_WC, points)
        away = np.isinf(cKDTree(self._points(capture.X_WL)).query(points, distance_upper_bound=CLEAR)[0])
        self._seen.append(cKDTree(points[away]))

    def touch(self) -> bool:
        if not self._seen:
            return False
        points = self._points(self._links(self._now_ns))
        nearest = (tree.query(points, k=2, distance_upper_bound=TOUCH)[0][:, 1] for tree in self._seen)
        return any(np.isfinite(distances).any() for distances in nearest)

"""Turns observations into views of a board: one for each place where the robots stopped, or else while they moved."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass, replace

import cv2
import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.geometry.sampling import sample
from realissim.scanning import charuco_corners
from realissim.scanning.charuco_board import Board
from realissim.scene.description import Camera, Scene
from realissim.scene.observation import Frame, Observation

LEVER = 0.3  # m, by which a turn is compared with a shift

_PERIOD = 0.09  # s between the pictures of one camera that are searched
_SETTLING = np.array([-0.2, -0.1, 0.1, 0.2])  # s around a picture for which the robot must rest: covers any latency
_STILL = 0.001  # m
_ENOUGH_STOPS = 8
_MOST_MOVING_VIEWS = 60
_MOVED = 0.003  # rad, as the camera sees it


@dataclass(frozen=True, eq=False)
class View:
    """P is what the camera is fixed to and H what holds the board: each a link, or the world."""

    intrinsics: Intrinsics
    pixels: np.ndarray  # [N, 2] of the board's corners; NaN where not seen
    depths: np.ndarray  # [N] m as the camera measured them; NaN where it did not
    X_PH: np.ndarray  # [7]
    twist: np.ndarray  # [6] of H in P; zero at a stop
    frames: int = 1


class Collector:
    """Keeps corners and joint positions, and no pictures but one for each camera to explain a failure with."""

    def __init__(self, scene: Scene, board: Board, board_link: str | None) -> None:
        self._scene, self._board, self._board_link = scene, board, board_link
        self._sightings: dict[str, list[tuple[float, View]]] = {camera.name: [] for camera in scene.cameras}
        self._joints: dict[str, list[np.ndarray]] = {robot.name: [] for robot in scene.robots}  # time, then positions
        self._searched: dict[str, float] = {}
        self._misfits: Counter[str] = Counter()
        self._evidence: dict[str, tuple[float, np.ndarray]] = {}
        self._last_ns: int | None = None
        self._now = 0.0  # s; it goes on when the sources' clock jumps back

    @property
    def counts(self) -> dict[str, int]:
        """The pictures of each camera that have shown the board."""
        return {name: len(sightings) for name, sightings in self._sightings.items()}

    def add(self, observation: Observation) -> None:
        if self._last_ns is not None:
            self._now += abs(observation.time_ns - self._last_ns) / 1e9
        self._last_ns = observation.time_ns
        for name, positions in observation.joints.items():
            self._joints[name].append(np.r_[self._now, positions])
        for frame in observation.frames:
            if self._now - self._searched.get(frame.camera, -np.inf) >= _PERIOD:
                self._searched[frame.camera] = self._now
                self._search(frame, self._now + (frame.time_ns - observation.time_ns) / 1e9)

    def _search(self, frame: Frame, time: float) -> None:
        grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
        markers = charuco_corners.find_markers(self._board, grey)
        homography = charuco_corners.place_pattern(self._board, markers)
        if homography is None:
            is_misfit = len(markers) >= charuco_corners.FEWEST_MARKERS
            self._misfits[frame.camera] += is_misfit
            # With the wrong dictionary no marker is read, and the picture with the most edges is the best guess.
            promise = is_misfit * len(markers) + cv2.Canny(grey, 150, 300).mean() / 255
            if promise > self._evidence.get(frame.camera, (-1,))[0]:
                self._evidence[frame.camera] = promise, grey
        elif (pixels := charuco_corners.find_corners(self._board, grey, homography)) is not None:
            depths = np.zeros(len(pixels))
            if frame.depth is not None:
                depths = sample(frame.depth, np.nan_to_num(pixels), nearest=True)
            depths = np.where((depths > 0) & np.isfinite(pixels[:, 0]), depths, np.nan)
            view = View(frame.intrinsics, pixels, depths, poses.IDENTITY, np.zeros(6))
            self._sightings[frame.camera].append((time, view))

    def views(self) -> dict[str, list[View]]:
        """By camera. Raises `UserError` unless each has some."""
        if failed := [name for name, count in self.counts.items() if count <= self._misfits[name]]:
            raise self._unseen(failed)
        return {camera.name: self._views_of(camera) for camera in self._scene.cameras}

    def _unseen(self, names: list[str]) -> UserError:
        if silent := [name for name in names if name not in self._searched]:
            return UserError(f"No picture came from {', '.join(silent)}. Choose the others with --camera.")
        tried = sorted((self._evidence[name] for name in names if name in self._evidence), key=lambda item: -item[0])
        if sum(self.counts.values()) <= self._misfits.total():
            for _, grey in tried:
                if (other := charuco_corners.likely_board(self._board, grey)) and other != self._board:
                    return UserError(f"The board is not `{self._board.options}`. It looks like `{other.options}`.")
            if self._misfits.total():
                return UserError(f"Markers are seen, but not laid out as `{self._board.options}`. Check the options.")
            return UserError(
                f"No camera sees a board of `{self._board.options}`. Check those options, and that the board faces "
                "the cameras with squares of 20 pixels or more."
            )
        return UserError(
            f"The board is not seen clearly by {', '.join(names)}. Turn it that way, with squares of 20 pixels or "
            "more and no second board in view, or choose the other cameras with --camera."
        )

    def _views_of(self, camera: Camera) -> list[View]:
        sightings = self._sightings[camera.name]
        times = np.array([time for time, _ in sightings])[:, None] + np.r_[0, _SETTLING]
        X_PH = poses.compose(poses.invert(self._link(camera.parent_link, times)), self._link(self._board_link, times))
        drift = _distance(X_PH[:, :1], X_PH[:, 1:]).max(1)
        twists = poses.displacement(X_PH[:, 2], X_PH[:, 3]) / (_SETTLING[2] - _SETTLING[1])
        views = [replace(view, X_PH=X[0], twist=v) for (_, view), X, v in zip(sightings, X_PH, twists, strict=True)]
        stops: list[list[View]] = []
        for view in (views[index] for index in np.flatnonzero(drift < _STILL)):
            if stops and _is_same_stop(stops[-1][0], view):
                stops[-1].append(view)
            else:
                stops.append([view])
        chosen = [_merged(camera.name, stop) for stop in stops]
        if len(stops) < _ENOUGH_STOPS and len(moving := np.flatnonzero(drift >= _STILL)):
            spans = np.array_split(moving, min(len(moving), _MOST_MOVING_VIEWS))
            chosen += [views[span[drift[span].argmin()]] for span in spans]
        return chosen

    def _link(self, name: str | None, times: np.ndarray) -> np.ndarray:
        """`X_WL` at each time."""
        if name is None:
            return np.broadcast_to(poses.IDENTITY, (*times.shape, 7))
        link = self._scene.links[self._scene.link_index[name]]
        robot = next(robot for robot in self._scene.robots if link in robot.links)
        positions = np.zeros((*times.shape, len(robot.joint_names)))
        if robot.chain(link.name):
            if not self._joints[robot.name]:
                topics = " or ".join(robot.joint_states_topics)
                raise UserError(f"No joint states came on {topics}, so nothing says where {name} was. Record them.")
            heard, *columns = np.transpose(self._joints[robot.name])
            positions = np.stack([np.interp(times, heard, column) for column in columns], -1)
        return robot.link_poses(positions)[..., robot.links.index(link), :]


def _distance(X_from: np.ndarray, X_to: np.ndarray) -> np.ndarray:
    return np.linalg.norm(poses.displacement(X_from, X_to) * np.repeat([1, LEVER], 3), axis=-1)


def _is_same_stop(first: View, view: View) -> bool:
    return view.intrinsics == first.intrinsics and bool(_distance(first.X_PH, view.X_PH) < _STILL)


def _merged(camera: str, stop: list[View]) -> View:
    """The median of pictures that should all be the same."""
    first, pixels = stop[0], np.array([view.pixels for view in stop])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about corners that were never seen
        median, depths = np.nanmedian(pixels, 0), np.nanmedian([view.depths for view in stop], 0)
    shifts = np.nanmedian(np.linalg.norm(pixels - median, axis=2), 1) / first.intrinsics.fx
    if (shifts > _MOVED).sum() > max(0.1 * len(stop), 2):
        raise UserError(
            f"The board moved in the pictures of {camera} while nothing should have. Keep it still, name the link "
            f"that carries it with --board-link, or give cameras.{camera} the `parent_link` that it rides on."
        )
    counts = np.isfinite(pixels[..., 0]).sum(0)
    # A corner that is seldom seen is at the edge of something that hides it.
    median[counts < min(0.3 * len(stop), np.sort(counts)[-charuco_corners.FEWEST_CORNERS])] = np.nan
    offset = np.median(poses.displacement(first.X_PH, np.array([view.X_PH for view in stop])), 0)
    return View(first.intrinsics, median, depths, poses.displace(first.X_PH, offset), np.zeros(6), len(stop))

"""Frames with the outlines of objects drawn in, which show each cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from realissim.geometry import poses
from realissim.identification.cause import Cause
from realissim.identification.gap_album import Shot
from realissim.identification.gap_passes import Pass
from realissim.physics.simulator import SimulationError, Simulator
from realissim.reporting.page import data_uri
from realissim.scene.batches import States, from_state, link_poses, to_state
from realissim.scene.description import Scene
from realissim.twin.twin import MAX_STEP

TRACKED, OTHER = (0, 200, 255), (255, 120, 0)  # RGB, which the page calls blue and orange
_SIZE = (480, 320)  # px
_LEAST_VIEW = 0.3  # of a frame's width that a still shows

Spheres = tuple[np.ndarray, np.ndarray]  # centres [N, 3] in the world, and radii [N]


@dataclass(frozen=True)
class Still:
    source: str  # a data URI
    camera: str
    time: float  # s on the recording's clock
    caption: str


def _spheres(scene: Scene, states: States, names: Sequence[str]) -> list[Spheres]:
    return [
        (
            poses.transform_points(states.poses[item.name][0], item.particles.positions)
            if item.name in states.poses
            else states.particles[item.name][0, :, :3],
            item.particles.radii,
        )
        for item in (*scene.bodies, *scene.deformables)
        if item.name in names and (item.name in states.poses or item.name in states.particles)
    ]


def _discs(shot: Shot, X_WC: np.ndarray, spheres: Spheres) -> np.ndarray:
    """[N, 3] px: x, y and radius."""
    local = poses.transform_points(poses.invert(X_WC), spheres[0])
    ahead = local[:, 2] > 0.03
    return np.c_[shot.intrinsics.project(local[ahead]), spheres[1][ahead] * shot.intrinsics.fx / local[ahead, 2]]


def _drawn(shot: Shot, outlines: Sequence[tuple[tuple[int, int, int], np.ndarray]], caption: str) -> Still:
    """Cut to the outlines, which are given as colours and discs."""
    picture, aspect = shot.picture(), np.array([1, _SIZE[1] / _SIZE[0]])
    frame = np.array(picture.shape[1::-1], float)
    center, width = frame / 2, (frame / aspect).max()
    if len(pixels := np.concatenate([np.zeros((0, 3)), *(discs for _, discs in outlines)])[:, :2].clip(0, frame)):
        wanted = max(1.6 * (np.ptp(pixels, axis=0) / aspect).max(), _LEAST_VIEW * frame[0])
        width = min(wanted, width)
        room = np.minimum(width * aspect, frame) / 2
        center = ((pixels.min(0) + pixels.max(0)) / 2).clip(room, frame - room)
    scale = _SIZE[0] / width
    offset = np.array(_SIZE) / 2 - scale * center
    view = cv2.warpAffine(picture, np.c_[scale * np.eye(2), offset], _SIZE, borderValue=(255, 255, 255))
    for color, discs in outlines:
        mask = np.zeros(view.shape[:2], np.uint8)
        for x, y, radius in np.c_[scale * discs[:, :2] + offset, scale * discs[:, 2]].clip(-1e4, 1e4).round():
            cv2.circle(mask, (int(x), int(y)), max(int(radius), 1), 255, -1)
        # The dents between neighbouring particles are not the object's.
        reach = int(np.clip(2 * scale * np.median(discs[:, 2]), 1, 20)) if len(discs) else 1
        ball = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
        contours = cv2.findContours(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, ball), cv2.RETR_EXTERNAL, 1)[0]
        cv2.polylines(view, [cv2.approxPolyDP(each, 1.2, True) for each in contours], True, color, 2, cv2.LINE_AA)
    jpeg = cv2.imencode(".jpg", view[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return Still(data_uri(jpeg.tobytes(), "image/jpeg"), shot.camera, shot.time, caption)


class Stills:
    """Of a pass with the cameras corrected. `given` is the scene as the user has it."""

    def __init__(self, given: Scene, tracked: Pass) -> None:
        self._given, self._pass, self._times = given, tracked, tracked.trace.times_ns / 1e9
        self._names = list(tracked.trace.tracked)

    def of(self, cause: Cause) -> list[Still]:
        album, name = self._pass.album, cause.subject
        if cause.kind == "physics":
            return self.prediction(cause.peak, [name])
        if cause.kind == "environment" or cause.fault == "unfound":
            if cause.fault != "moved":
                return self._views(album.around(cause.peak), [name], None, "Blue: where the twin has it.")
            start, end = next(span for span in cause.spans if span[1] >= cause.peak)
            before = self._states(start - 0.1)
            caption = "Blue: as tracked. Orange: where it was before."
            return self._views(album.around(max(cause.peak, min(start + 0.4, end + 0.1))), [name], before, caption)
        if (shot := album.nearest(name, cause.peak)) is None:
            return []
        if cause.fault == "light":
            first = album.nearest(name, self._times[0]) or shot
            return [_drawn(first, [], "At the start."), _drawn(shot, [], "In the changed light.")]
        if cause.kind == "latency":
            stamped = self._states(shot.time + cause.size / 1000)
            return self._views([shot], self._names, stamped, "Blue: at the exposure. Orange: at the time of its stamp.")
        given = next(camera for camera in self._given.cameras if camera.name == name)
        if cause.fault in ("calibration", "bumped", "useless") and given.pose is not None and not given.parent_link:
            spheres = _spheres(self._given, shot.states, self._names)
            outlines = [(OTHER, _discs(shot, given.pose, each)) for each in spheres]
            outlines += [(TRACKED, _discs(shot, shot.X_WC, each)) for each in spheres]
            caption = "Blue: from the corrected pose. Orange: from the scene's."
            return [_drawn(shot, [] if cause.fault == "useless" else outlines, caption * (cause.fault != "useless"))]
        return []

    def prediction(self, start: float, names: Sequence[str]) -> list[Still]:
        """Each camera's view about one second after `start`, with what physics alone makes of that time."""
        scene, trace, stills = self._pass.scene, self._pass.trace, []
        simulator, tick = Simulator(scene), int(np.abs(self._times - start).argmin())
        simulator.set_state(to_state(scene, trace.states[tick]))
        first = self._times[tick]
        for shot in sorted(self._pass.album.around(min(start + 1, self._times[-1])), key=lambda shot: shot.time):
            try:
                while tick + 1 < len(self._times) and self._times[tick : tick + 2].mean() < shot.time:
                    tick += 1
                    dt = float(np.clip(self._times[tick] - self._times[tick - 1], 1e-4, MAX_STEP))
                    simulator.step(dt, link_poses(scene, trace.states[tick].joints, 1)[0])
            except SimulationError:
                break
            caption = f"Blue: as tracked. Orange: after {self._times[tick] - first:.1f} s of physics alone."
            stills += self._views([shot], names, from_state(scene, simulator.state(), {}), caption)
        return sorted(stills, key=lambda still: still.camera)

    def _views(self, shots: Sequence[Shot], names: Sequence[str], other: States | None, caption: str) -> list[Still]:
        stills = []
        for shot in shots:
            layers = [(OTHER, other or States()), (TRACKED, shot.states)]
            spheres = [(color, each) for color, states in layers for each in _spheres(self._given, states, names)]
            stills.append(_drawn(shot, [(color, _discs(shot, shot.X_WC, each)) for color, each in spheres], caption))
        return stills

    def _states(self, time: float) -> States:
        states, at = self._pass.trace.states, float(np.interp(time, self._times, np.arange(len(self._times))))
        before, after = int(at), min(int(at) + 1, len(self._times) - 1)
        between = {name: poses.interpolate(X[before], X[after], at % 1)[None] for name, X in states.poses.items()}
        return replace(states[round(at)], poses=between)

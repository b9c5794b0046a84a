"""Stays: the runs of moments in which an object has one unknown offset from its tracked pose."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from realissim.geometry import poses
from realissim.identification.camera_footage import Footage
from realissim.identification.camera_mounts import Mount, links_at
from realissim.recording.messages import MS
from realissim.scene.description import SceneObject

_AROUND_NS = 100 * MS  # of a moment, for which an object must be tracked, or still
_STILL = 0.001  # m
_RESTING = 0.004  # m between an object's lowest point and the ground
_LEVEL = np.radians(2)  # by which a resting object's tilt may vary around a moment
_SWAY = 0.25  # of a moving camera's travel: what its errors may make a still object seem to move
_REACH = 0.01  # m from a link within which an object may have been pushed


@dataclass(eq=False)
class Stay:
    part: int
    moments: list[int]  # in its footage
    X_WO: np.ndarray | None  # [7] if it lies still; None: it moves as tracked
    height: float | None  # m that its tracked pose is above the ground; None: it does not rest there


def stays_of(footage: Footage, times_ns: np.ndarray, mounts: list[Mount]) -> list[Stay]:
    """For the moments at `times_ns` of the trace."""
    scene, everywhen = footage.scene, list(range(len(times_ns)))
    stays = [Stay(part, everywhen, item.pose, None) for part, item in enumerate(scene.fixtures, len(scene.bodies))]
    for part, body in enumerate(scene.bodies):
        if body.name in footage.trace.states.poses:
            stays += _body_stays(footage, times_ns, mounts, part, body)
    return stays


def _body_stays(
    footage: Footage, times_ns: np.ndarray, mounts: list[Mount], part: int, body: SceneObject
) -> list[Stay]:
    trace, ground = footage.trace, footage.scene.ground
    stays: list[Stay] = []
    X_WO, radius = trace.states.poses[body.name], float(np.ptp(body.particles.positions, axis=0).max() / 2)
    swaying = all(mount.moves for mount in mounts) and bool(footage.joints)

    def is_still(first: int, end: int) -> bool:
        steps = poses.displacement(X_WO[first], X_WO[first:end], body.center_of_mass) * np.repeat([1, radius], 3)
        moved = np.abs(steps - np.median(steps, axis=0)).max()
        return moved < _STILL or (swaying and moved < _sway(footage, body, first, end))

    start = 0
    for moment, time_ns in enumerate(times_ns):
        first, now, end = np.searchsorted(trace.times_ns, time_ns + np.array([-_AROUND_NS, 0, _AROUND_NS]))
        if not first < now < end or not trace.tracked[body.name][first:end].all():
            continue
        heights = poses.transform_points(X_WO[now], body.particles.positions) @ ground[:3] + ground[3]
        height = float((heights - body.particles.radii).min())
        ups = poses.rotate(poses.invert(X_WO[first:end])[:, 3:], ground[:3])
        rests = abs(height) < _RESTING and np.ptp(ups, axis=0).max() < _LEVEL
        if stays and stays[-1].X_WO is not None and is_still(start, end):
            stays[-1].moments.append(moment)
        else:
            stays.append(Stay(part, [moment], X_WO[now] if is_still(first, end) else None, height if rests else None))
            start = first
    return stays


def _sway(footage: Footage, body: SceneObject, first: int, end: int) -> float:
    """m that a body may seem to move in these ticks, to cameras that all move: nothing if a link comes near it."""
    ticks = np.unique(np.linspace(first, end - 1, 30).astype(int))
    X_WL, _ = links_at(footage, footage.trace.times_ns[ticks])
    X_OL = poses.compose(poses.invert(footage.trace.states.poses[body.name][ticks])[:, None], X_WL)
    low, high = (extreme(body.particles.positions, axis=0) for extreme in (np.min, np.max))
    reach = _REACH + body.particles.radii.max()
    for index, link in enumerate(footage.scene.links):
        if link.gaussians is not None:
            points = poses.transform_points(X_OL[:, index, None], link.gaussians.means[::4])
            if ((points > low - reach) & (points < high + reach)).all(2).any():
                return 0.0
    return _SWAY * float(np.ptp(X_WL[..., :3], axis=0).max())

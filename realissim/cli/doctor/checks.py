"""Turns evidence into findings. An error must be mended; the twin runs in spite of a warning."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from realissim.cli.doctor.evidence import Evidence
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.recording import health
from realissim.scene import placement
from realissim.scene.description import SceneObject

_ROLES = ("image", "info", "joint_states", "depth", "depth_info", "mask")
_SLOW_HZ = {"camera": 10.0, "robot": 20.0}
_WIDEST_LENS = Intrinsics.from_fov(math.radians(130), 1000, 1000)  # stands in for a camera that has not been heard
_IN_VIEW = 0.25  # of an object's particles


class Level(Enum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str


def findings(evidence: Evidence) -> list[Finding]:
    scene = evidence.scene
    counts = {"camera": len(scene.cameras), "robot": len(scene.robots), "object": len(scene.objects)}
    contents = ", ".join(f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
    found = [Finding(Level.OK, "scene", f"{scene.path} loads: {contents}.")]
    if not scene.cameras:
        found.append(Finding(Level.WARNING, "scene", "It has no `cameras`, so nothing will correct the simulation."))
    found += [Finding(Level.WARNING, "input", text) for text in evidence.warnings]
    return [*found, *_inputs(evidence), *_camera_poses(evidence), *_objects(evidence)]


def _inputs(evidence: Evidence) -> Iterator[Finding]:
    for (kind, name), log in evidence.inputs.items():
        subject, item = f"{kind} {name}", log.latest
        keys = [f"{kind}s.{name}.{role}_topic" for role in _ROLES]
        causes = [evidence.unheard[key] for key in keys if key in evidence.unheard]
        if item.state != health.OK and (evidence.is_live or not item.used):
            yield Finding(Level.ERROR, subject, causes[0] if causes and not item.used else item.message)
            continue
        if not item.topic:
            yield Finding(Level.OK, subject, item.message)
            continue
        sight = evidence.sights.get(name) if kind == "camera" else None
        size = f"{sight.frame.intrinsics.width}x{sight.frame.intrinsics.height} at " if sight else ""
        note = f" ({evidence.qos[item.topic]})" if item.topic in evidence.qos else ""
        yield Finding(
            Level.OK,
            subject,
            f"{size}{item.rate_hz:.1f} Hz on {item.topic}{note}: {item.received} received, {item.lost} lost, "
            f"{item.corrupt} corrupt; delay {1000 * item.delay_s:.0f} ms, clock skew {item.skew_s:.3f} s.",
        )
        if 0 < item.rate_hz < _SLOW_HZ[kind]:
            mend = f"Set its driver to {_SLOW_HZ[kind]:.0f} Hz or more."
            yield Finding(Level.WARNING, subject, f"{item.rate_hz:.1f} Hz is too slow to follow a push. {mend}")
        yield from (Finding(Level.WARNING, subject, f"It {text}") for text in log.warnings())
        yield from (Finding(Level.WARNING, subject, text) for text in (*causes, *item.warnings))


def _camera_poses(evidence: Evidence) -> Iterator[Finding]:
    """Poses in the scene file were checked when it was loaded; these came from TF."""
    for camera in evidence.scene.cameras:
        sight = evidence.sights.get(camera.name)
        if camera.pose is None and sight is not None and sight.X_WC is not None:
            try:
                placement.check_camera(sight.X_WC, evidence.scene)
            except UserError as error:
                yield Finding(Level.ERROR, f"camera {camera.name}", f"By its pose in TF, {error}")


def _objects(evidence: Evidence) -> Iterator[Finding]:
    scene, views = evidence.scene, {}
    for camera in scene.cameras:
        if (sight := evidence.sights.get(camera.name)) is not None and sight.X_WC is not None:
            views[camera.name] = sight.X_WC, sight.frame.intrinsics
        elif not evidence.inputs and camera.pose is not None and camera.parent_link is None:
            views[camera.name] = camera.pose, _WIDEST_LENS
    # A camera that moves, or whose pose is unknown, may see what the others do not.
    is_certain = all(camera.name in views and camera.parent_link is None for camera in scene.cameras)
    useful: set[str] = set()
    for body in (*scene.bodies, *scene.deformables):
        subject = f"object {body.name}"
        if body.pose is None:
            yield Finding(Level.OK, subject, "It has no `pose`, so it is not drawn, and will be searched for.")
        elif seers := [name for name, view in views.items() if _share_in_view(body, body.pose, *view) >= _IN_VIEW]:
            useful.update(seers)
            yield Finding(Level.OK, subject, f"{'In view' if evidence.inputs else 'In front'} of {', '.join(seers)}.")
        elif views:
            instead = ", or remove its `pose` to have it searched for" if body.kind == "rigid" else ""
            yield Finding(
                Level.ERROR if is_certain else Level.WARNING,
                subject,
                f"It starts outside the view of {', '.join(views)}. Check objects.{body.name}.pose (metres, in the "
                f"world) and the cameras' poses{instead}.",
            )
    if useful and all(body.pose is not None for body in scene.bodies):
        for name in (name for name in views if name not in useful):
            yield Finding(Level.WARNING, f"camera {name}", "No object starts in its view. Check its pose.")


def _share_in_view(body: SceneObject, X_WO: np.ndarray, X_WC: np.ndarray, intrinsics: Intrinsics) -> float:
    points_C = poses.transform_points(poses.compose(poses.invert(X_WC), X_WO), body.particles.positions)
    pixels = intrinsics.project(points_C[points_C[:, 2] > 1e-3])
    return float(((pixels >= 0) & (pixels < (intrinsics.width, intrinsics.height))).all(1).sum() / len(points_C))

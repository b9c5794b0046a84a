"""The causes that a fit of the cameras and of the robots' following reveals: wrong poses and latencies."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from realissim.geometry import poses
from realissim.identification.calibration_file import Estimate
from realissim.identification.camera_fit import CameraFit
from realissim.identification.cause import Cause, spans_of
from realissim.identification.cause_environment import seen_points, speeds
from realissim.identification.measures import Measures
from realissim.scene.description import Scene

MISPLACED = 0.005  # m by which a camera must misplace the objects. `calibrate` is good to about half of that
TURNED, SHIFTED = np.radians(0.8), 0.01  # rad and m that count even where they cancel at the objects
LATE = 0.015  # s: half a tick, and 3 mm at the speed of an ordinary push
SLOW_FOLLOWING = 0.25  # s; the follower's own smoothing makes a healthy arm trail by up to 0.21


def _misplacement(fit: CameraFit, measures: Measures) -> float:
    """m across its line of sight, at the objects."""
    mount, points = fit.mount, measures.points.mean(2)[measures.tracked]
    X_MC = poses.displace(mount.X_MC, -fit.change[:6]), mount.X_MC
    if mount.moves or not len(points):  # at a typical distance straight ahead
        points = poses.transform_points(mount.X_MC, np.array([[0, 0, 0.4 if mount.moves else 0.7]]))
    given, fitted = (poses.transform_points(poses.invert(pose), points) for pose in X_MC)
    return float(np.median(np.linalg.norm(np.cross(given, fitted), axis=1) / np.linalg.norm(fitted, axis=1).clip(1e-3)))


def pose_causes(scene: Scene, fits: Mapping[str, CameraFit], measures: Measures) -> list[Cause]:
    """Not for a camera that was bumped, which has no one pose."""
    causes, times = [], measures.times
    for index, camera in enumerate(scene.cameras):
        fit = fits[camera.name]
        if not fit.pose_changed or measures.bumped[-1, index]:
            continue
        error, is_far = _misplacement(fit, measures), fit.turn > TURNED or fit.shift > SHIFTED
        if error > MISPLACED or (is_far and not fit.calibration.relative):
            against = "the other cameras, with no robot to pin it" if fit.calibration.relative else "the robot"
            causes.append(
                Cause(
                    kind="perception",
                    subject=camera.name,
                    fault="calibration",
                    summary=f"The camera's pose is off, so that it misplaces objects by {1000 * error:.0f} mm.",
                    spans=spans_of(times, [slice(None)]),
                    size=1000 * error,
                    unit="mm",
                    evidence=(
                        f"Fitted against {against}, it turns by {np.degrees(fit.turn):.1f} degrees and shifts by "
                        f"{1000 * fit.shift:.0f} mm.",
                        f"The outlines that it sees are {fit.residual_before:.1f} px from the scene's, and "
                        f"{fit.residual_after:.1f} px after the fit.",
                    ),
                    advice="Run `realissim calibrate`, which writes its `pose`. If it drifts, fasten its mount.",
                    peak=times[len(times) // 2],
                )
            )
    return causes


def _fitted(estimate: Estimate) -> str:
    low, high = estimate.interval or (estimate.value, estimate.value)
    return f"{1000 * estimate.value:.0f} ms (95% interval {1000 * low:.0f} to {1000 * high:.0f})"


def latency_causes(scene: Scene, fits: Mapping[str, CameraFit], measures: Measures) -> list[Cause]:
    """No picture is stamped before it is taken. So where all seem to be, it is the robot's joints that are late."""
    times, speed = measures.times, speeds(measures.times, seen_points(measures)).max(1)
    speed[measures.times < times[0] + 0.5] = 0  # objects are still being found
    brisk = float(np.percentile(speed, 95))

    def cause(subject: str, delay: float, summary: str, evidence: str, advice: str) -> Cause:
        lag = f"At the {brisk:.2f} m/s that objects reached, that is {1000 * abs(delay) * brisk:.0f} mm."
        return Cause(
            kind="latency",
            subject=subject,
            fault="late" if delay > 0 else "early",
            summary=summary,
            spans=spans_of(times, [slice(None)]),
            size=1000 * delay,
            unit="ms",
            evidence=(evidence, lag) if brisk > 0.01 else (evidence,),
            advice=advice,
            peak=times[np.abs(speed - brisk).argmin()],
        )

    latencies = {name: fit.calibration.latency for name, fit in fits.items() if fit.calibration.latency.determined}
    pinned = [each for name, each in latencies.items() if not fits[name].calibration.relative_latency]
    shared = max((each.value - min(each.before, 0) for each in pinned), default=0.0)
    causes, shared = [], shared if shared < -LATE else 0.0
    moving = [robot for robot in scene.robots if _moves(scene, measures, robot.name)]
    for robot in moving if shared else ():
        summary = f"The robot's joint states are stamped at least {-1000 * shared:.0f} ms late."
        evidence = "Every camera shows the robot's motion earlier than its joint states do."
        advice = "Synchronise its clock, or run `realissim calibrate`, which makes up for it in each `latency`."
        causes.append(cause(robot.name, -shared, summary, evidence, advice))
    for name, latency in latencies.items():
        if abs(delay := latency.value - latency.before - shared) > LATE and fits[name].latency_changed:
            against = "the other cameras" if fits[name].calibration.relative_latency else "the robot's motion"
            side = "later" if delay > 0 else "earlier"
            summary = f"The camera's stamps are {1000 * abs(delay):.0f} ms {side} than the scene allows for."
            evidence = (
                f"Against {against}, its latency is {_fitted(latency)}. The scene has {1000 * latency.before:.0f}."
            )
            causes.append(
                cause(name, delay, summary, evidence, "Run `realissim calibrate`, which writes its `latency`.")
            )
    return causes


def _moves(scene: Scene, measures: Measures, robot: str) -> bool:
    own = measures.link_poses[:, [index for key, index in scene.link_index.items() if key.startswith(f"{robot}/")]]
    own = own[np.isfinite(own).all((1, 2))]
    return len(own) > 0 and bool(np.ptp(own, axis=0).max() > 0.01)


def following_causes(delays: Mapping[str, Estimate], times: np.ndarray) -> list[Cause]:
    return [
        Cause(
            kind="latency",
            subject=name,
            fault="following",
            summary=f"The real robot trails the simulated one by {1000 * delay.value:.0f} ms.",
            spans=spans_of(times, [slice(None)]),
            size=1000 * delay.value,
            unit="ms",
            evidence=(f"Its joints repeat their commands after {_fitted(delay)}. About 200 ms is usual.",),
            advice="Check the network to its controller, its speed scaling and the scene's `joint_limits`.",
            peak=times[len(times) // 2],
        )
        for name, delay in delays.items()
        if delay.determined and delay.value > SLOW_FOLLOWING
    ]

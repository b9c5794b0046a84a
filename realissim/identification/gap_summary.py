"""Turns what was found into the report's figures and notes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from realissim.identification.cause_physics import HORIZON, is_tested
from realissim.identification.gap import Findings
from realissim.identification.gap_report import CameraGap, Errors, GapReport, Horizon, ObjectGap, Series
from realissim.identification.prediction import OpenLoop


def gap_report(findings: Findings, scene_path: Path, recording: Path) -> GapReport:
    trace, measures, objects, cameras = findings.given.trace, findings.given.measures, {}, {}
    for index, (name, predictions) in enumerate(findings.predictions.items()):
        objects[name] = ObjectGap(
            tracked=round(float(measures.tracked[:, index].mean()), 4),
            open_loop=_horizons(predictions),
            physics_only=_horizons(findings.physics_only[name]),
            prediction_starts=tuple((trace.times_ns[predictions.starts] / 1e9).tolist()),
            errors_1s_mm=_series(1000 * predictions.errors[:, predictions.horizons.index(HORIZON)]),
            visual_force_n=_series(measures.forces[:, index]),
        )
    for index, camera in enumerate(findings.given.scene.cameras):
        residuals, latency = measures.residuals[:, index], findings.fits[camera.name].calibration.latency
        known = residuals[np.isfinite(residuals)]
        cameras[camera.name] = CameraGap(
            mean_residual_px=_rounded(known.mean()) if len(known) else None,
            misalignment_deg=_rounded(np.degrees(measures.misalignments[-1, index])),
            latency_error_ms=_rounded(1000 * (latency.value - latency.before)) if latency.determined else None,
            residual_px=_series(residuals),
            brightness=_series(np.where(measures.framed[:, index], measures.brightness[:, index], np.nan)),
        )
    return GapReport(
        scene=str(scene_path),
        recording=str(recording),
        causes=findings.causes,
        notes=_notes(findings),
        objects=objects,
        cameras=cameras,
        times=tuple(measures.times.tolist()),
    )


def _rounded(value: float) -> float | None:
    return float(f"{value:.4g}") if np.isfinite(value) else None


def _series(values: np.ndarray) -> Series:
    return tuple(map(_rounded, values.tolist()))


def _errors(metres: np.ndarray) -> Errors:
    if not len(known := 1000 * metres[np.isfinite(metres)]):
        return Errors(count=0, mean_mm=None, max_mm=None)
    return Errors(count=len(known), mean_mm=_rounded(known.mean()), max_mm=_rounded(known.max()))


def _horizons(predictions: OpenLoop) -> tuple[Horizon, ...]:
    return tuple(
        Horizon(seconds=seconds, contact=_errors(errors[touched]), free=_errors(errors[~touched]))
        for seconds, errors, touched in zip(
            predictions.horizons, predictions.errors.T, predictions.touched.T, strict=True
        )
    )


def _notes(findings: Findings) -> tuple[str, ...]:
    """So that no cause is not taken for no fault where the recording could not have shown one."""
    trace, notes = findings.given.trace, []
    if idle := [name for name, each in findings.physics_only.items() if not is_tested(findings.undisturbed, each)]:
        notes.append(
            f"The physics of {', '.join(idle)} was not judged: that takes a robot of the scene pushing it in view."
        )
    cameras = {name: fit.calibration for name, fit in findings.fits.items()}
    if unknown := [name for name, each in cameras.items() if not each.latency.determined]:
        notes.append(f"The latency of {', '.join(unknown)} was not judged: that takes brisk motion in its view.")
    if unknown := [name for name, each in cameras.items() if not any(axis.determined for axis in each.rotation)]:
        notes.append(f"The pose of {', '.join(unknown)} was not fitted: that takes a robot moving in its view.")
    if any(each.relative and each.rotation[0].determined for each in cameras.values()):
        notes.append("No robot pinned the cameras, so an error of pose or latency that they share was not judged.")
    notes += [f"{each.name}: {text}" for each in trace.health[-1] for text in each.warnings]
    return (*notes, *trace.warnings)

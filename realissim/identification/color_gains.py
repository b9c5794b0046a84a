"""Each camera's gain in red, green and blue, from the colours that the cameras give to the same places on the table."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.special import stdtrit

from realissim.geometry import poses
from realissim.geometry.sampling import sample
from realissim.identification.calibration_file import Estimate, Triple
from realissim.identification.camera_views import Guess, Views

_PATCHES, _POINTS = 4, 6  # along each side of the area, and of a patch
_SIDE = 0.6  # of the area, for each m from the cameras
_VIEWS = 6  # of each camera
_LEVELS = (12, 245)  # between which a colour is neither noise nor clipped
_FEWEST_PATCHES = 4
_FLOOR = 0.01  # of a gain: what gloss and vignetting add that the patches do not show
ADVICE = "No other camera sees the same part of the table, so there is nothing to compare its colours with."


def color_gains(views: Views, guess: Guess) -> list[Triple]:
    """For each camera, over the geometric mean of those that could be compared."""
    unknown = Estimate.undetermined(1.0, ADVICE)
    gains: list[Triple] = [(unknown, unknown, unknown)] * len(views.mounts)
    if len(set(views.cameras)) < 2:
        return gains
    logs = _log_colors(views, guess)
    seen = ~np.ma.getmaskarray(logs)[..., 0]
    compared = np.flatnonzero((seen & (seen.sum(0) > 1)).any(2).sum(1) >= _FEWEST_PATCHES)
    if len(compared) < 2:
        return gains
    logs, offsets = logs[compared], np.zeros((len(compared), 1, 1, 3))
    logs[:, seen[compared].sum(0) < 2] = np.ma.masked
    for _ in range(8):  # a point's own colour and the cameras' gains, in turn
        patches = np.ma.median(logs - (logs - offsets).mean(0), axis=2)
        offsets = (patches.mean(1) - patches.mean(1).mean(0)).filled(0)[:, None, None]
    for camera, own, offset in zip(compared, patches, offsets[:, 0, 0], strict=True):
        # Gloss varies smoothly over the table, so two patches count as one.
        count = max(own[:, 0].count() / 2, 2)
        halves = stdtrit(count - 1, 0.975) * np.hypot(own.std(0).filled(1) / np.sqrt(count - 1), _FLOOR)
        red, green, blue = (
            Estimate.fitted(np.exp(g), np.exp(g - h), np.exp(g + h), 1.0) for g, h in zip(offset, halves, strict=True)
        )
        gains[camera] = red, green, blue
    return gains


def _log_colors(views: Views, guess: Guess) -> np.ma.MaskedArray:
    """[cameras, patches, points, 3], masked where a camera does not see a point."""
    _, X_WC, X_WP, shown = views.placed(guess)
    points = _table_points(views.scene.ground, X_WC)
    colors = np.full((len(views.mounts), _VIEWS, len(points), 3), np.nan)
    # The same moments for all cameras, since the light may change.
    moments, counts = np.unique(views.moments, return_counts=True)
    moments = moments[counts == counts.max()]
    for slot, moment in enumerate(moments[np.linspace(0, len(moments) - 1, _VIEWS).astype(int)]):
        for view in np.flatnonzero(views.moments == moment):
            frame, points_C = views.frames[view], poses.transform_points(poses.invert(X_WC[view]), points)
            k, ahead = frame.intrinsics, points_C[:, 2] > 0.05
            pixels = k.project(np.where(ahead[:, None], points_C, 1))
            found = sample(cv2.blur(frame.rgb, (5, 5)), pixels)
            usable = ahead & ((pixels > 2) & (pixels < (k.width - 3, k.height - 3))).all(1) & (not frame.monochrome)
            usable &= ((found > _LEVELS[0]) & (found < _LEVELS[1])).all(1)
            usable &= ~views.outlines.blocked(X_WC[view, :3], points, X_WP[view], shown[view])
            colors[views.cameras[view], slot, usable] = found[usable]
    logs = np.ma.masked_invalid(np.log(colors)).reshape(len(colors), _VIEWS, _PATCHES**2, -1, 3)
    return logs.transpose(0, 2, 1, 3, 4).reshape(len(colors), _PATCHES**2, -1, 3)


def _table_points(ground: np.ndarray, X_WC: np.ndarray) -> np.ndarray:
    """[N, 3] patch after patch, around where the cameras look."""
    eyes, axes = X_WC[:, :3], poses.rotation_matrix(X_WC[:, 3:])[..., 2]
    distances = (eyes @ ground[:3] + ground[3]) / np.maximum(-axes @ ground[:3], 0.3)
    center, side = np.median(eyes + distances[:, None] * axes, axis=0), _SIDE * np.median(distances)
    steps = side * np.linspace(-0.5, 0.5, _PATCHES * _POINTS).reshape(_PATCHES, _POINTS)
    x, y = (a.ravel() for a in np.broadcast_arrays(center[0] + steps[:, None, :, None], center[1] + steps[:, None]))
    return np.c_[x, y, -(ground[0] * x + ground[1] * y + ground[3]) / ground[2]]

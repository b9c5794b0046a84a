"""One object in each view: its exact outline, and its surface right up to that, where sensors give no depth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from realissim.geometry.sampling import sample
from realissim.scanning.pictures import closed, extended, grown, opened, shrunk, signed_distance, snapped, window_around
from realissim.scanning.segments import Segment
from realissim.scanning.shots import Shot
from realissim.scanning.smoothing import Smooth, smooth

FINE = 3  # cells per pixel in which the outline is found
BAND = 3  # px around the sure pixels in which it may lie
GRAZING = 0.2  # the least cosine between a normal and the sight
OCCLUDER_MARGIN = 0.005  # m


@dataclass(frozen=True, eq=False)
class Outline:
    """Pictures of a window of the shot."""

    shot: Shot
    origin: np.ndarray  # [2] the shot's pixel at the window's first
    distance: np.ndarray  # px from the outline, negative inside
    tangents: np.ndarray  # [H, W, 4] the plane of the surface at each pixel inside, and beside it
    measured: np.ndarray  # bool: that plane is known
    free_depth: np.ndarray  # m up to which the sight beside the object is known to be clear
    points: np.ndarray  # [N, 3] of the surface, one for each pixel that is `measured` and inside
    normals: np.ndarray  # [N, 3]

    def emptiness(self, points: np.ndarray) -> np.ndarray:
        """[N] m by which this view shows each point to be outside the object; negative where it may be inside."""
        pixels, depth = self.shot.project(points)
        pixels -= self.origin
        in_view = (depth > 0) & ((pixels > -0.5) & (pixels < np.array(self.distance.shape[::-1]) - 0.5)).all(1)
        distance, planes = sample(self.distance, pixels), sample(self.tangents, pixels, nearest=True)
        on_it = (distance < 0.5) & (sample(self.measured.astype(np.uint8), pixels, nearest=True) > 0)
        in_front = np.where(on_it, (planes[:, :3] * points).sum(1) + planes[:, 3], -1)
        clear = sample(self.free_depth, pixels, nearest=True) - depth
        return np.where(
            in_view, np.maximum(in_front, np.minimum(distance * depth / self.shot.intrinsics.fx, clear)), -1
        )


def outline_views(shots: Sequence[Shot], segment: Segment) -> tuple[Smooth, list[Outline]]:
    views = [
        (index, shot, mask & shot.steady) for index, (shot, mask) in enumerate(zip(shots, segment.pixels, strict=True))
    ]
    rays = np.vstack([shot.rays[mask] for _, shot, mask in views]).astype(float)
    surface = smooth(
        np.vstack([shot.points[mask] for _, shot, mask in views]).astype(float),
        rays / np.linalg.norm(rays, axis=1, keepdims=True),
        float(np.median(np.concatenate([shot.noise[mask] for _, shot, mask in views]))),
    )
    given = segment.request.masks if segment.request else {}
    return surface, [_outline(shot, mask, given.get(index), surface) for index, shot, mask in views if mask.sum() > 8]


def _outline(shot: Shot, sure: np.ndarray, given: np.ndarray | None, surface: Smooth) -> Outline:
    window = window_around(sure, 20 + round(0.2 * np.sqrt(sure.sum())))
    sure, depth, rays = sure[window], shot.depth[window], shot.rays[window]
    eye, pitch = shot.X_TC[:3], float(np.median(depth[sure])) / shot.intrinsics.fx
    # Pixels at a jump in depth are not steady, but those as deep as a sure neighbour are most likely the object's.
    nearest_depth = extended(depth, sure)
    same = (np.abs(depth - nearest_depth) < 3 * (shot.noise[window] + pitch)) & ~shot.steady[window]
    same &= grown(sure, BAND) & (shot.points[window][..., 2] > shot.tolerance[window])
    solid = closed(sure | same, 1)
    inside = _inside(shot, window, solid) if given is None else _finer(given[window]) > 0.5
    distance = signed_distance(inside)[FINE // 2 :: FINE, FINE // 2 :: FINE] / FINE

    anchors, normals = np.zeros((2, *sure.shape, 3))
    anchors[sure], normals[sure] = surface.around(shot.points[window][sure])
    anchors, normals = extended(anchors, sure), extended(normals, sure)
    sights = rays / np.linalg.norm(rays, axis=2, keepdims=True)
    facing = -(normals * sights).sum(-1, keepdims=True)
    points = eye + sights * ((eye - anchors) * normals).sum(-1, keepdims=True) / np.maximum(facing, 1e-3)
    measured = (np.linalg.norm(points - anchors, axis=2) < 4 * pitch + 2 * shot.noise[window].max()) & (
        points[..., 2] > 0
    )
    # Where the object hides a part of itself, the nearest sure pixel may be on the other part.
    measured &= (
        sure | (depth == 0) & (distance > -2.5) | (np.abs((points - eye)[..., 2] / rays[..., 2] - depth) < 4 * pitch)
    )
    measured &= facing[..., 0] > GRAZING / 2
    tangents = np.dstack([normals, -(normals * anchors).sum(-1)]).astype(np.float32)

    chosen, origin = measured & (distance < 0), np.array([window[1].start, window[0].start])
    clear = _free_depth(shot, window, distance)
    return Outline(shot, origin, distance, tangents, measured, clear, points[chosen], normals[chosen])


def _finer(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture.astype(np.float32), None, fx=FINE, fy=FINE, interpolation=cv2.INTER_LINEAR)


def _inside(shot: Shot, window: tuple[slice, slice], solid: np.ndarray) -> np.ndarray:
    """On the fine grid. Depth says roughly where the outline is, and colour exactly."""
    core = shrunk(solid, 1) | (solid & ~grown(shrunk(solid, 1), 2))
    # A face that is seen at a slant gives no steady depth, however wide it is.
    other = shot.steady[window] | ((shot.depth[window] > 0) & (shot.points[window][..., 2] < shot.tolerance[window]))
    outside = (other & ~grown(solid, BAND)) | ~grown(solid, 4 * BAND) | (shot.known[window] & ~solid)
    return snapped(_finer(shot.rgb[window]), _finer(core) > 0.5, _finer(outside) > 0.5)


def _free_depth(shot: Shot, window: tuple[slice, slice], distance: np.ndarray) -> np.ndarray:
    """Beside the outline, the nearest depth of the pixels around: one of them may hide the object."""
    measured, known = shot.depth[window], shot.known[window]
    on_table = shot.on_table[window]
    depth = measured - OCCLUDER_MARGIN * ~on_table
    # Bare table is cleared to below its surface, or noise would leave a skirt. The foot of a wall is not.
    bare = on_table & (cv2.blur(np.nan_to_num(shot.heights[window]) * on_table, (3, 3)) < shot.tolerance[window] / 2)
    depth += 2 * shot.tolerance[window] * bare
    depth = np.where(known, shot.known_depth[window] - 3 * OCCLUDER_MARGIN, depth).astype(np.float32)
    given = (distance > 1) & ((measured > 0) | known)
    # Where nothing returns over a wide area, there is nothing.
    nothing = (distance > 1) & opened((measured == 0) & ~known, 3 * BAND)
    depth[nothing], given = 10, given | nothing
    if not given.any():
        return np.zeros_like(depth)
    return cv2.erode(extended(depth, given), np.ones((3, 3))) * grown(given, BAND + 1)

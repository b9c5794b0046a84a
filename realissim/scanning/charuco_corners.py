"""Finds a board's corners in a picture. OpenCV reads the markers, and each corner is placed by its point symmetry.

OpenCV's own corners are half a pixel off in some versions, and use only the few pixels between two markers. Blur,
gamma and glare leave the symmetry of a chessboard's corner as it is.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from realissim.geometry.sampling import sample
from realissim.scanning.charuco_board import DICTIONARIES, Board

FEWEST_MARKERS = 4
FEWEST_CORNERS = 6

_AGREEING = 0.8  # of the markers seen must be where the layout has them...
_MARKER_TOLERANCE = 0.2  # ...within so many squares
_SMALL_PICTURE = 1000  # px wide; up to this, markers are also looked for at twice the size
_REACH = 0.5  # squares around a corner that place it
_SAMPLES = 28  # across that window
_STEPS = 4
_MAX_ASYMMETRY = 0.12  # of the contrast; more is a shadow's edge, or something in front
_MIN_CONTRAST = 12.0  # grey levels
_STRAY = 0.08  # squares from where the other corners put it
_MOST_COLUMNS = 40


@dataclass(frozen=True, eq=False)
class Markers:
    ids: np.ndarray  # [N]
    corners: np.ndarray  # [N, 4, 2] px

    def __len__(self) -> int:
        return len(self.ids)


def find_markers(board: Board, grey: np.ndarray) -> Markers:
    """Those whose ids are on the board."""
    detector, best = cv2.aruco.ArucoDetector(board.codes), Markers(np.zeros(0, int), np.zeros((0, 4, 2)))
    for zoom in (1, 2) if grey.shape[1] <= _SMALL_PICTURE else (1,):
        corners, ids, _ = detector.detectMarkers(
            cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        )
        if ids is not None and (on_board := ids.ravel() < len(board.marker_corners)).sum() > len(best):
            best = Markers(ids.ravel()[on_board], (np.reshape(corners, (-1, 4, 2))[on_board] + 0.5) / zoom - 0.5)
        if len(best) >= FEWEST_MARKERS:
            break
    return best


def place_pattern(board: Board, markers: Markers) -> np.ndarray | None:
    """The homography from the pattern to pixels; None if the markers are too few, or not laid out as on the board."""
    if len(markers) < FEWEST_MARKERS or markers.ids.max() >= len(board.marker_corners):
        return None
    places, pixels = board.marker_corners[markers.ids].reshape(-1, 2), markers.corners.reshape(-1, 2)
    if (to_pattern := cv2.findHomography(pixels, places, cv2.RANSAC, _MARKER_TOLERANCE, maxIters=100)[0]) is None:
        return None
    # Some versions of OpenCV give the inliers of a rougher homography than the one they return.
    offsets = (_mapped(to_pattern, pixels) - places).reshape(-1, 4, 2)
    agree = np.repeat(np.linalg.norm(offsets, axis=2).max(1) < _MARKER_TOLERANCE, 4)
    # A legacy pattern is the other one moved by a square, but for a marker in every second row.
    found, size = _mapped(to_pattern, markers.corners).mean(1), np.array([board.columns, board.rows])
    is_misplaced = (np.abs(offsets.mean(1)).max(1) > 0.7) & (np.abs(found - size / 2) < size / 2 + 1).all(1)
    if agree.mean() < _AGREEING or is_misplaced.any():
        return None
    return cv2.findHomography(places[agree], pixels[agree])[0]


def find_corners(board: Board, grey: np.ndarray, homography: np.ndarray) -> np.ndarray | None:
    """[N, 2] px of `board.corners`, NaN where one is hidden; None if too few are left to give a pose."""
    image = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.7)
    layers = np.dstack([image, *(cv2.Sobel(image, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))])
    for _ in range(2):  # the corners give a better homography than the markers, and so reach further
        pixels, is_clear = _centres_of_symmetry(board, layers, homography)
        if not _spans_a_plane(board.corners[is_clear]):
            return None
        to_pattern, _ = cv2.findHomography(pixels[is_clear], board.corners[is_clear], cv2.RANSAC, _STRAY)
        if to_pattern is None:
            return None
        is_clear &= np.linalg.norm(_mapped(to_pattern, pixels) - board.corners, axis=1) < _STRAY
        homography = np.linalg.pinv(to_pattern)
    return np.where(is_clear[:, None], pixels, np.nan) if _spans_a_plane(board.corners[is_clear]) else None


def likely_board(board: Board, grey: np.ndarray) -> Board | None:
    """Another layout or dictionary that the picture does show."""
    best, most = None, 0
    for candidate, markers in _candidates(board, grey):
        if best is not None and candidate.dictionary != best.dictionary:
            break
        homography = place_pattern(candidate, markers)
        if homography is not None and (pixels := find_corners(candidate, grey, homography)) is not None:
            seen = candidate.corners[np.isfinite(pixels[:, 0])]
            if len(seen) > most:
                rows = max(int(seen[:, 1].max()) + 1, 4)
                best, most = replace(candidate, rows=rows + rows % 2 * candidate.legacy), len(seen)
    return best


def _candidates(board: Board, grey: np.ndarray) -> Iterator[tuple[Board, Markers]]:
    # Each smaller dictionary of a family is the start of its largest.
    families = [name for name in DICTIONARIES if name.endswith("_1000") or "X" not in name]
    for dictionary in dict.fromkeys([board.dictionary, *families]):
        size = len(replace(board, dictionary=dictionary).codes.bytesList)
        markers = find_markers(replace(board, dictionary=dictionary, columns=2, rows=size), grey)
        if len(markers) < FEWEST_MARKERS:
            continue
        sides = board.marker, round(_marker_share(markers), 2) * board.square
        for marker, columns in product(sides, range(3, _MOST_COLUMNS + 1)):
            rows = max(-(-2 * (int(markers.ids.max()) + 1) // columns), 3)
            for legacy, height in ((False, rows), (True, rows + rows % 2)):
                if columns * height // 2 <= size:
                    yield Board(columns, height, board.square, marker, dictionary, legacy), markers


def _marker_share(markers: Markers) -> float:
    """A marker's side in squares: its nearest neighbour is one square along each of its axes."""
    centres = markers.corners.mean(1)
    sides = (markers.corners[:, [1, 3]] - markers.corners[:, :1]).swapaxes(1, 2)
    offsets = np.abs(np.linalg.pinv(sides) @ (centres - centres[:, None]).swapaxes(1, 2)).max(1)
    return float(np.clip(1 / np.median(np.sort(offsets, axis=1)[:, 1] + 1e-9), 0.4, 0.9))


def _centres_of_symmetry(board: Board, layers: np.ndarray, homography: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's pixel, and whether it looks as it should. `layers` are the picture and its two slopes."""
    steps = (np.arange(_SAMPLES) + 0.5) * 2 * _REACH / _SAMPLES - _REACH
    offsets = np.stack(np.meshgrid(steps, steps[_SAMPLES // 2 :]), -1).reshape(-1, 2)
    # Markers differ inside their black borders, so the window stops at the middle of those.
    gap = (1 - board.marker / board.square) / 2
    offsets = offsets[np.abs(offsets).min(1) < gap + (1 - 2 * gap) / (board.codes.markerSize + 2) / 2]
    places = board.corners[:, None] + np.array([offsets, -offsets])[:, None]
    window, shift = _mapped(homography, places), np.zeros((len(board.corners), 2))
    for _ in range(_STEPS):
        pixels = window + shift[:, None]
        values = sample(layers, pixels.reshape(-1, 2)).reshape(*pixels.shape[:-1], 3)
        difference, slopes = np.split(values[0] - values[1], [1], axis=-1)
        transposed = slopes.swapaxes(1, 2)
        shift -= np.linalg.solve(transposed @ slopes + np.eye(2), transposed @ difference)[..., 0]
    plain = np.abs(offsets).min(1) < gap
    signs = np.where(board.is_white(places[0][:, plain]), 1.0, -1.0)
    contrast = (values[:, :, plain, 0].sum(0) * signs).mean(1)
    inside = ((pixels >= 0) & (pixels <= np.array(layers.shape[1::-1]) - 1)).all((0, 2, 3))
    is_symmetric = np.sqrt((difference**2).mean((1, 2))) < _MAX_ASYMMETRY * contrast
    return _mapped(homography, board.corners) + shift, inside & is_symmetric & (contrast > _MIN_CONTRAST)


def _mapped(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points.reshape(-1, 1, 2), homography).reshape(points.shape)


def _spans_a_plane(places: np.ndarray) -> bool:
    return len(places) >= FEWEST_CORNERS and np.linalg.eigvalsh(np.cov(places.T))[0] > 0.15

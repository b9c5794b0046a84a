"""Recovers a rope's centre line and a cloth's sheet from points on their surfaces, and gives each a closed surface."""

from __future__ import annotations

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay, cKDTree

from realissim.errors import UserError
from realissim.geometry.sampling import sample
from realissim.scene.shapes import Form, Surface

SHARPEST = np.radians(60)  # by which a rope turns in one step of the march along it
THINNEST = 0.001  # m
SHEET_CELLS = 24  # along the side of a square sheet


def rope_form(points: np.ndarray, normals: np.ndarray | None = None, diameter: float | None = None) -> Form:
    """From points [N, 3] on a rope, all around it or, with `normals`, on any side. It may touch or cross itself."""
    tree = cKDTree(points)
    radius = (diameter or _diameter(points, tree)) / 2
    axis = points if normals is None else points - radius * normals
    line = _march(axis, max(radius, 1.5 * float(np.median(tree.query(points[::5], k=5)[0][:, -1]))))
    for _ in range(6 if len(line) > 3 else 0):
        line, radius = _refit(_resampled(line, max(radius, 0.003)), points, radius)
    if len(line) < 8 or np.mean(cKDTree(line).query(points)[0] < 2 * radius + 0.003) < 0.75:
        raise UserError("it is not one long, thin strand, as a rope is. Lay it out looser, or give it another `kind`.")
    return Form(_with_ends(line, points, radius), np.zeros((0, 3), np.int32), 2 * radius)


def _diameter(points: np.ndarray, tree: cKDTree) -> float:
    """A neighbourhood gets no wider once it is longer than the rope is thick."""
    width, some = 0.0, points[:: len(points) // 40 + 1]
    for count in (32, 64, 128, 256, 512, 1024):
        around = points[tree.query(some, k=min(count, len(points)))[1]]
        around = around - around.mean(1, keepdims=True)
        spreads = np.median(np.linalg.eigvalsh(around.transpose(0, 2, 1) @ around / around.shape[1]), 0).clip(0) ** 0.5
        width = 2.83 * spreads[1]  # of a ring
        if spreads[2] > 1.8 * spreads[1]:
            break
    return max(width, THINNEST)


def _march(points: np.ndarray, reach: float) -> np.ndarray:
    """From the middle to both ends, always as straight on as the points allow, so that it passes through crossings."""
    tree, used = cKDTree(points), np.zeros(len(points), bool)
    some = points[:: len(points) // 60 + 1]
    groups = [points[near] for near in tree.query_ball_point(some, 4 * reach)]
    shapes = [np.linalg.eigh(np.cov(group.T)) if len(group) > 5 else (np.ones(3), np.eye(3)) for group in groups]
    first = int(
        np.argmax([values[2] / (values[1] + 1e-12) * len(g) for (values, _), g in zip(shapes, groups, strict=True)])
    )
    start, halves = points[tree.query_ball_point(some[first], 2 * reach)].mean(0), []
    for heading in (shapes[first][1][:, 2], -shapes[first][1][:, 2]):
        line = [start]
        while (found := _step(points, tree, used, line[-1], heading, reach)) is not None and len(line) < len(points):
            heading = (found - line[-1]) / np.linalg.norm(found - line[-1])
            passed = np.array(tree.query_ball_point(line[-1], 1.5 * reach), int)
            used[passed[(points[passed] - line[-1]) @ heading < 0] if len(line) > 1 else passed[:0]] = True
            line.append(found)
        halves.append(line)
    return np.array(halves[0][::-1] + halves[1][1:])


def _step(
    points: np.ndarray, tree: cKDTree, used: np.ndarray, here: np.ndarray, heading: np.ndarray, reach: float
) -> np.ndarray | None:
    """The next point of the centre line. It looks farther only where a stretch is hidden."""
    for length, widest in ((2, SHARPEST), (4, SHARPEST / 2), (7, SHARPEST / 3)):
        near = np.array(tree.query_ball_point(here, (length + 1) * reach), int)
        offsets = points[near] - here
        distances = np.linalg.norm(offsets, axis=1) + 1e-12
        cosines = offsets @ heading / distances
        ahead = (distances > (length - 0.7) * reach) & (cosines > np.cos(widest)) & ~used[near]
        if ahead.sum() >= 4:
            offsets, weights = offsets[ahead], cosines[ahead] ** 4
            middle = heading * length * reach
            for _ in range(4):
                pull = weights * np.exp(-((offsets - middle) ** 2).sum(1) / (2 * reach**2)) + 1e-30
                middle = pull @ offsets / pull.sum()
            return here + middle
    return None


def _resampled(line: np.ndarray, spacing: float) -> np.ndarray:
    along = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    wanted = np.linspace(0, along[-1], max(round(along[-1] / spacing), 3) + 1)
    return np.stack([np.interp(wanted, along, column) for column in line.T], 1)


def _refit(line: np.ndarray, points: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """One Gauss-Newton step towards a smooth tube through the points."""
    count, tangents = len(line), np.gradient(line, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    node = cKDTree(line).query(points)[1]
    offsets = points - line[node]
    offsets -= tangents[node] * (offsets * tangents[node]).sum(1, keepdims=True)
    distances = np.linalg.norm(offsets, axis=1) + 1e-9
    errors = distances - radius
    weights = (
        ((node > 0) & (node < count - 1)) / np.sqrt(1 + (errors / (0.3 * radius)) ** 2) * np.sqrt(count / len(points))
    )
    rows, columns = np.arange(len(points)).repeat(4), np.c_[3 * node[:, None] + np.arange(3), 0 * node + 3 * count]
    fit = sparse.csr_matrix(
        (
            (np.c_[offsets / distances[:, None], np.ones(len(points))] * weights[:, None]).ravel(),
            (rows, columns.ravel()),
        )
    )
    bend = sparse.hstack(
        [
            sparse.kron(sparse.diags([1.0, -2, 1], [0, 1, 2], (count - 2, count)), np.eye(3)),
            np.zeros((3 * count - 6, 1)),
        ]
    )
    state = np.append(line, radius)
    system = fit.T @ fit + 0.5 * bend.T @ bend + 0.02 * sparse.eye(len(state))
    state += spsolve(system.tocsc(), fit.T @ (weights * errors) - 0.5 * bend.T @ (bend @ state))
    return state[:-1].reshape(-1, 3), max(float(state[-1]), THINNEST / 2)


def _with_ends(line: np.ndarray, points: np.ndarray, radius: float) -> np.ndarray:
    """The line ends where a round cap around it reaches the last points."""
    for _ in range(2):
        line = line[::-1].copy()
        heading = (line[-1] - line[-3]) / np.linalg.norm(line[-1] - line[-3])
        along = (points - line[-1]) @ heading
        near = (np.linalg.norm(points - line[-1] - along[:, None] * heading, axis=1) < 1.5 * radius) & (
            np.abs(along) < 4 * radius
        )
        end = line[-1] + heading * ((np.percentile(along[near], 98) if near.any() else 0) - 0.7 * radius)
        keep = np.ones(len(line), bool)
        keep[-3:] = (line[-3:] - end) @ heading < -0.3 * radius
        line = np.vstack([line[keep], end])
    return _resampled(line, max(radius, 0.003))


def sheet_form(
    area: np.ndarray, heights: np.ndarray, origin: np.ndarray, cell: float, thickness: float, cells: int = SHEET_CELLS
) -> Form:
    """A sheet over the true cells of a picture from above, with x along its columns; `heights` are the mid-sheet's."""
    spacing = max(np.sqrt(area.sum()) / cells, 2.0)
    # The cells' centres lie half a cell within the outline.
    fine = cv2.resize(cv2.GaussianBlur(np.pad(area, 4).astype(np.float32), (0, 0), 1), None, fx=3, fy=3) > 0.5
    contour = max(cv2.findContours(fine.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    corners = (cv2.approxPolyDP(contour, 2.5, closed=True)[:, 0] - 1) / 3 - 4
    sides = zip(corners, np.roll(corners, -1, 0), strict=True)
    rim = np.vstack(
        [np.linspace(a, b, max(round(np.linalg.norm(b - a) / spacing), 1), endpoint=False) for a, b in sides]
    )
    polygon = corners.astype(np.float32)

    def depths(points: np.ndarray) -> np.ndarray:
        return np.array([cv2.pointPolygonTest(polygon, point, measureDist=True) for point in points.tolist()])

    lattice = np.mgrid[0 : area.shape[1] : spacing, 0 : area.shape[0] : spacing].reshape(2, -1).T
    pixels = np.vstack([rim, lattice[depths(lattice) > 0.6 * spacing]])
    if len(rim) < 3:
        raise UserError("it has no area, as a sheet has. Give it another `kind`.")
    faces = Delaunay(pixels).simplices
    faces = faces[depths(pixels[faces].mean(1)) > 1e-3]
    (ax, ay), (bx, by) = (pixels[faces[:, 1:]] - pixels[faces[:, :1]]).transpose(1, 2, 0)
    faces = np.where((ax * by > ay * bx)[:, None], faces, faces[:, ::-1])
    used, faces = np.unique(faces.ravel(), return_inverse=True)
    vertices = np.c_[origin + cell * pixels[used], sample(heights.astype(np.float32), pixels[used])]
    return Form(vertices, faces.reshape(-1, 3).astype(np.int32), thickness)


def cloth_form(points: np.ndarray, thickness: float = 0.002) -> Form:
    """From points [N, 3] on a cloth that is spread out: over its best-fitting plane, it nowhere covers itself."""
    center = points.mean(0)
    axes = np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
    axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
    local = (points - center) @ axes
    cell = max(np.ptp(local, axis=0).max() / 200, np.sqrt(np.ptp(local[:, :2], axis=0).prod() / len(points)), 1e-4)
    origin = local[:, :2].min(0) - 6 * cell
    columns, rows = np.rint((local[:, :2] - origin) / cell).astype(int).T
    counts, sums = np.zeros((2, rows.max() + 7, columns.max() + 7))
    np.add.at(counts, (rows, columns), 1)
    np.add.at(sums, (rows, columns), local[:, 2])
    area = ndimage.binary_fill_holes(ndimage.binary_closing(counts > 0, np.ones((3, 3)), 3))
    heights = ndimage.gaussian_filter(sums, 2) / (ndimage.gaussian_filter(counts, 2) + 1e-12)
    form = sheet_form(area, heights, origin, cell, thickness)
    return Form(form.vertices @ axes.T + center, form.faces, thickness)


def closed_surface(form: Form) -> Surface:
    """A rope's tube, a sheet's two sides and rim, or a solid's own surface."""
    if not len(form.faces):
        return tube(form.vertices, form.thickness / 2)
    if not form.thickness:
        return Surface(form.vertices, form.faces)
    corners, normals, count = form.vertices[form.faces], np.zeros_like(form.vertices), len(form.vertices)
    np.add.at(normals, form.faces, np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None])
    lift = normals / np.linalg.norm(normals, axis=1, keepdims=True) * form.thickness / 2
    a, b = form.faces.ravel().astype(np.int64), np.roll(form.faces, -1, 1).ravel().astype(np.int64)
    a, b = (end[~np.isin(a * count + b, b * count + a)] for end in (a, b))
    faces = [form.faces, form.faces[:, ::-1] + count, np.c_[b, a, a + count], np.c_[b, a + count, b + count]]
    return Surface(np.vstack([form.vertices + lift, form.vertices - lift]), np.vstack(faces).astype(np.int32))


def tube(line: np.ndarray, radius: float, sides: int = 14, cap_rings: int = 3) -> Surface:
    """Around the line, with round ends."""
    tangents = np.gradient(line, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    across = [np.eye(3)[np.abs(tangents[0]).argmin()]]
    for tangent in tangents:
        carried = across[-1] - tangent * (across[-1] @ tangent) + 1e-9 * across[0]
        across.append(carried / np.linalg.norm(carried))
    cap = np.linspace(np.pi / 2, 0, cap_rings, endpoint=False)
    node = np.r_[[0] * cap_rings, np.arange(len(line)), [-1] * cap_rings]
    latitude = np.r_[-cap, np.zeros(len(line)), cap[::-1]][:, None, None]
    u, t = np.array(across[1:])[node, None], tangents[node, None]
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None]
    ring = np.cos(angles) * u + np.sin(angles) * np.cross(t, u)
    vertices = line[node, None] + radius * (np.cos(latitude) * ring + np.sin(latitude) * t)
    index = np.arange(vertices.size // 3).reshape(-1, sides)
    a, b, c, d = index[:-1], np.roll(index[:-1], -1, 1), np.roll(index[1:], -1, 1), index[1:]
    return Surface(vertices.reshape(-1, 3), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3).astype(np.int32))

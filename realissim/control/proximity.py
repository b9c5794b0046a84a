"""How near a scene's links are to each other, to its objects and to the table."""

# mypy sees neither the `numpy_dtype` of a Warp struct nor the fields of an array of it.
# mypy: disable-error-code="attr-defined, call-overload, index"

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import warp as wp

from realissim.control.proximity_kernels import FAR, Patch, Shape, find_contacts, measure_points
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.shapes import Surface

_SPACING = 0.004  # m between points on an edge
_PATCH = 0.02  # m
_MOST_POINTS = 400_000  # of one surface before thinning; a larger one gets a wider spacing
_DEVICE = "cpu"  # a tick asks a few small questions, one after the other


@dataclass(frozen=True, eq=False)
class Contacts:
    """One row each. A normal points from the pair's second shape to its first."""

    placings: np.ndarray
    pairs: np.ndarray
    gaps: np.ndarray  # m; negative for an overlap
    points: np.ndarray  # [N, 3] in the world
    normals: np.ndarray  # [N, 3]

    def least_gaps(self, placings: int, pairs: int) -> np.ndarray:
        """[placings, pairs] m; very large where nothing is within reach."""
        gaps = np.full((placings, pairs), float(FAR))
        np.minimum.at(gaps, (self.placings, self.pairs), self.gaps)
        return gaps


class Proximity:
    """Shapes are counted: `Scene.links`, the fixtures, the table and the floor, and then the rigid objects."""

    def __init__(self, scene: Scene) -> None:
        solids = _ground(scene)
        self.first_solid = len(scene.links) + len(scene.fixtures)
        self.first_body = self.first_solid + len(solids)
        surfaces = [item.surface for item in (*scene.links, *scene.fixtures)] + [None] * len(solids)
        surfaces += [body.surface for body in scene.bodies]
        for index, fixture in enumerate(scene.fixtures, len(scene.links)):
            surfaces[index] = surfaces[index] or _cubes(fixture.particles.positions, fixture.particles.radii)
        shapes = np.zeros(len(surfaces), Shape.numpy_dtype())
        ends = np.cumsum([len(planes) for planes in solids])
        shapes["end_plane"][self.first_solid : self.first_body] = ends
        shapes["first_plane"][self.first_solid : self.first_body] = ends - [len(planes) for planes in solids]
        self._meshes, points, patches = [], np.zeros((0, 3)), np.zeros(0, Patch.numpy_dtype())
        for shape, surface in zip(shapes, surfaces, strict=True):
            if surface is None or not len(surface.faces):
                continue
            vertices = wp.array(surface.vertices, wp.vec3, device=_DEVICE)
            self._meshes.append(wp.Mesh(vertices, wp.array(surface.faces.ravel(), int, device=_DEVICE)))
            own_points, own_patches = _patches(_edge_points(surface), len(points))
            shape["mesh"], shape["first_patch"] = self._meshes[-1].id, len(patches)
            shape["lower"], shape["upper"] = surface.vertices.min(0), surface.vertices.max(0)
            points, patches = (
                np.concatenate([points, own_points]),
                np.append(patches, own_patches).astype(patches.dtype),
            )
            shape["end_patch"] = len(patches)
        for index, surface in enumerate(surfaces[len(scene.links) : self.first_solid], len(scene.links)):
            shapes["two_sided"][index] = surface is not None and _is_open(surface)
        self.is_solid = (shapes["mesh"] != 0) | (shapes["end_plane"] > 0)
        self.centers = (shapes["lower"] + shapes["upper"]).astype(float) / 2  # of spheres around them, in their frames
        self.radii = np.linalg.norm(shapes["upper"] - self.centers, axis=1)
        self._shapes = wp.array(shapes, Shape, device=_DEVICE)
        self._patches = wp.array(patches, Patch, device=_DEVICE)
        self._points = wp.array(points, wp.vec3, device=_DEVICE)
        self._planes = wp.array(np.concatenate(solids), wp.vec4, device=_DEVICE)
        self._count, self._found = wp.zeros(1, int, device=_DEVICE), wp.zeros((1024, 9), float, device=_DEVICE)
        # Where the shapes are, for those who share this to keep up to date. An absent one touches nothing.
        self.X_WS, self.is_present = np.tile(poses.IDENTITY, (len(shapes), 1)), np.zeros(len(shapes), bool)
        self.is_present[len(scene.links) : self.first_body] = True
        for index, fixture in enumerate(scene.fixtures, len(scene.links)):
            self.X_WS[index] = fixture.pose

    def contacts(self, links: slice, X_WL: np.ndarray, pairs: np.ndarray, reaches: np.ndarray | float) -> Contacts:
        """Within `reaches` [pairs] of the `pairs` [pairs, 2], for each placing `X_WL` [placings, links, 7]."""
        X_WS = np.tile(self.X_WS.astype(np.float32), (len(X_WL), 1, 1))
        X_WS[:, links] = X_WL
        asked = np.flatnonzero(self.is_present[pairs[:, 1]])
        inputs = [
            *(self._shapes, self._patches, self._points, self._planes),
            wp.array(X_WS, wp.transform, device=_DEVICE),
            wp.array(pairs[asked], int, device=_DEVICE),
            wp.array(np.broadcast_to(reaches, len(pairs))[asked], float, device=_DEVICE),
            self._count,
        ]
        while True:
            self._count.zero_()
            wp.launch(find_contacts, (len(X_WL), len(asked), 2), [*inputs, self._found], device=_DEVICE)
            if (count := int(self._count.numpy()[0])) <= len(self._found):
                break
            self._found = wp.zeros((2 * count, 9), float, device=_DEVICE)
        rows = self._found.numpy()[:count].astype(float)
        return Contacts(rows[:, 0].astype(int), asked[rows[:, 1].astype(int)], rows[:, 2], rows[:, 3:6], rows[:, 6:])

    def distances(
        self, shape: int, X_WS: np.ndarray, points: np.ndarray, reach: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of world `points` [N, 3] from a shape, very large beyond `reach`; and the normals [N, 3] towards it."""
        inside = wp.array(poses.transform_points(poses.invert(X_WS), points), wp.vec3, device=_DEVICE)
        answers = wp.zeros(len(points), wp.vec4, device=_DEVICE)
        wp.launch(
            measure_points, len(points), [self._shapes, self._planes, shape, inside, reach, answers], device=_DEVICE
        )
        found = answers.numpy().astype(float)
        return found[:, 3], -poses.rotate(X_WS[3:], found[:, :3])


def _ground(scene: Scene) -> list[np.ndarray]:
    """The planes [N, 4] of each convex solid."""
    if scene.table is None:
        return [scene.ground[None]]
    outline = scene.table.outline
    outward = (np.roll(outline, -1, 0) - outline) @ [[0, -1], [1, 0]]
    outward = outward / np.linalg.norm(outward, axis=1, keepdims=True)
    sides = np.c_[outward, np.zeros(len(outline)), -(outward * outline).sum(1)]
    return [np.r_[scene.ground[None], sides], scene.ground[None] + [0, 0, 0, scene.table.height]]


def _cubes(centers: np.ndarray, radii: np.ndarray) -> Surface:
    """One around each sphere."""
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
    sides = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    faces = np.r_[sides[:, :3], sides[:, [0, 2, 3]]] + 8 * np.arange(len(centers))[:, None, None]
    return Surface((centers[:, None] + radii[:, None, None] * corners).reshape(-1, 3), faces.reshape(-1, 3))


def _is_open(surface: Surface) -> bool:
    faces = np.unique(_cells(surface.vertices, 1e-5), return_inverse=True)[1][surface.faces].astype(np.int64)
    following, count = np.roll(faces, 1, 1), len(surface.vertices)
    return not np.isin(faces * count + following, following * count + faces).all()


def _edge_points(surface: Surface) -> np.ndarray:
    """Two meshes first meet at a corner, or where two edges cross."""
    corners = surface.vertices[surface.faces].astype(float)
    starts, spans = corners.reshape(-1, 3), (np.roll(corners, 1, 1) - corners).reshape(-1, 3)
    lengths = np.linalg.norm(spans, axis=1)
    counts = (lengths / max(_SPACING, lengths.sum() / _MOST_POINTS)).astype(int)
    edge = np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(len(edge)) - np.repeat(counts.cumsum() - counts, counts) + 1) / (counts[edge] + 1)
    between = starts[edge] + shares[:, None] * spans[edge]
    thinned = [
        points[np.unique(_cells(points, size), return_index=True)[1]]
        for points, size in ((starts, _SPACING / 4), (between, _SPACING * 0.75))
    ]
    return np.concatenate(thinned)


def _cells(points: np.ndarray, size: float) -> np.ndarray:
    return np.floor(points / size).astype(np.int64) @ [1 << 40, 1 << 20, 1]


def _patches(points: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    """The points sorted by patch, and the patches, for an array in which they will start at `first`."""
    cells = _cells(points, _PATCH)
    points = points[np.argsort(cells, kind="stable")]
    _, starts, sizes = np.unique(np.sort(cells), return_index=True, return_counts=True)
    patches = np.zeros(len(starts), Patch.numpy_dtype())
    patches["center"] = centers = (np.minimum.reduceat(points, starts) + np.maximum.reduceat(points, starts)) / 2
    patches["radius"] = np.maximum.reduceat(np.linalg.norm(points - centers.repeat(sizes, 0), axis=1), starts)
    patches["first"], patches["end"] = first + starts, first + starts + sizes
    return points, patches

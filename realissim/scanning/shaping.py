"""From segments to shapes in the table's frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from realissim.errors import UserError
from realissim.scanning.carving import Volume, apart, carve, surface_of
from realissim.scanning.flats import THINNEST, Flat
from realissim.scanning.outlines import outline_views
from realissim.scanning.pictures import signed_distance
from realissim.scanning.segmentation import pixel_size
from realissim.scanning.segments import Segment
from realissim.scanning.shots import Shot
from realissim.scene.forms import closed_surface, rope_form, sheet_form
from realissim.scene.shapes import Form

THICKEST_CLOTH = 0.01  # m; a higher one is taken to lie on something
ALOFT = 0.008  # m above the table, from which an object may stand on another


def shape_all(shots: Sequence[Shot], segments: Sequence[Segment]) -> list[Form | None]:
    """None for a thing that nobody asked for and that has no shape to speak of."""
    clouds = [
        np.vstack([shot.points[mask & shot.steady] for shot, mask in zip(shots, s.pixels, strict=True)])
        for s in segments
    ]
    forms: list[Form | None] = [None] * len(segments)
    volumes: dict[int, Volume] = {}
    for index, segment in enumerate(segments):
        kind = segment.request.kind if segment.request else "rigid"
        try:
            if kind == "rope":
                forms[index] = _rope(shots, segment)
            elif segment.flat is not None:
                forms[index] = _cloth(segment.flat) if kind == "cloth" else _card(segment.flat)
            else:
                surface, outlines = outline_views(shots, segment)
                if sum(len(outline.points) for outline in outlines) > 8:
                    pitch = pixel_size(shots, clouds[index].mean(0))
                    base = max(_base(index, clouds), _underlay(clouds[index], segments))
                    volumes[index] = carve(outlines, surface.supports, pitch, base)
        except UserError as error:
            if segment.request:
                raise UserError(f"The object '{segment.request.name}' cannot be scanned: {error}") from error
    for index, volume in zip(volumes, apart(list(volumes.values())), strict=True):
        if (mesh := surface_of(volume)) is not None:
            forms[index] = Form(mesh.vertices, mesh.faces)
    for segment, form in zip(segments, forms, strict=True):
        if segment.request and form is None:
            raise UserError(
                f"The object '{segment.request.name}' covers too few pixels to be scanned. Bring a camera closer."
            )
    return forms


def _base(index: int, clouds: Sequence[np.ndarray]) -> float:
    """The height of what it stands on: the table, or an object whose top is seen around its lowest points."""
    own = clouds[index]
    if (lowest := float(np.percentile(own[:, 2], 2))) < ALOFT:
        return 0.0
    feet = cKDTree(own[own[:, 2] < lowest + 0.005])
    for other in (cloud for i, cloud in enumerate(clouds) if i != index and len(cloud)):
        beside = other[np.isfinite(feet.query(other, distance_upper_bound=0.012)[0])]
        if len(beside) > 20 and lowest > (top := float(np.percentile(beside[:, 2], 60))) - 0.003:
            below = cKDTree(other[:, :2]).query(own[:, :2], distance_upper_bound=0.015)[0]
            if np.isfinite(below).mean() > 0.5:
                return top
    return 0.0


def _underlay(points: np.ndarray, segments: Sequence[Segment]) -> float:
    """The height of a cloth or a card that it stands on."""
    for flat in (segment.flat for segment in segments if segment.flat is not None):
        if (flat.grid.holds(points) & flat.area[flat.grid.index(points)]).mean() > 0.5:
            return min(float(np.median(flat.heights[flat.area])), ALOFT)
    return 0.0


def _cloth(flat: Flat) -> Form:
    thickness = float(np.clip(np.percentile(flat.heights[flat.area], 20), THINNEST, THICKEST_CLOTH))
    heights = np.maximum(flat.heights, thickness) - thickness / 2
    return sheet_form(flat.area, heights, flat.grid.origin, flat.grid.cell, thickness)


def _card(flat: Flat) -> Form:
    thickness = float(np.median(flat.heights[flat.area]))
    heights = np.full(flat.area.shape, thickness / 2)
    surface = closed_surface(sheet_form(flat.area, heights, flat.grid.origin, flat.grid.cell, thickness, cells=5))
    return Form(surface.vertices, surface.faces)


def _rope(shots: Sequence[Shot], segment: Segment) -> Form:
    if (flat := segment.flat) is None:
        surface, outlines = outline_views(shots, segment)
        points = np.vstack([surface.points, *(outline.points for outline in outlines)])
        normals = np.vstack([surface.normals, *(outline.normals for outline in outlines)])
        form = rope_form(points, normals, float(np.percentile(points[:, 2], 85)))
    else:  # too thin for depth, so its outline from above must do
        inward = -signed_distance(flat.area)[flat.area] * flat.grid.cell
        radius = max(float(np.percentile(inward, 95)), THINNEST)
        radius = float(np.clip(0.55 * np.median(flat.heights[flat.area]), 0.6 * radius, radius))
        heights = radius + np.sqrt((radius**2 - (radius - inward.clip(0, radius)) ** 2).clip(0))
        points = np.c_[flat.grid.points()[flat.area.ravel(), :2], heights]
        form = rope_form(points, np.tile([0, 0, 0.8], (len(points), 1)), 2 * radius)
    # It lies on the table, but for where it crosses something.
    line, radius = form.vertices.copy(), form.thickness / 2
    resting = np.abs(line[:, 2] - np.median(line[:, 2])) < 0.5 * radius
    radius = (radius + float(np.median(line[:, 2]))) / 2 if np.median(line[:, 2]) < 2 * radius else radius
    line[:, 2] = np.where(resting & (line[:, 2] < 2 * radius), radius, np.maximum(line[:, 2], radius))
    return replace(form, vertices=line, thickness=2 * radius)

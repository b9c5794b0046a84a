"""Draws the parts of a layout at random: table, light, cameras and props."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.rig import shapes, textures
from realissim.rig.layout import Layout, Prop, RigCamera

CENTER = np.array([0.37, 0.0])  # m; the middle of the workspace
AZIMUTHS = {"front": 0.0, "left": 1.65, "right": -1.65}  # rad, of each camera as seen from the centre


def heading(angle: float) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def turned(axis: ArrayLike, angle: float) -> np.ndarray:
    """The quaternion of a turn about a unit axis."""
    return poses.quaternion_from_rotvec(np.asarray(axis) * angle)


def resting(shape: shapes.Shape, xy: np.ndarray, orientation: np.ndarray) -> np.ndarray:
    """The pose at which the shape's lowest point is on the table."""
    return poses.make((*xy, -poses.rotate(orientation, shape.vertices)[:, 2].min()), orientation)


def vivid_color(hue: float, saturation: float = 0.8, value: float = 0.8) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value))


def random_shape(rng: np.random.Generator, scale: float = 1.0) -> tuple[str, shapes.Shape]:
    outline = str(rng.choice(list(shapes.OUTLINES)))
    return outline, shapes.prism(outline, scale * rng.uniform(0.1, 0.14), scale * rng.uniform(0.03, 0.045))


def random_prop(
    rng: np.random.Generator, name: str, shape: shapes.Shape, xy: np.ndarray = CENTER, yaw: float | None = None
) -> Prop:
    pose = resting(shape, xy, turned((0, 0, 1), rng.uniform(-np.pi, np.pi) if yaw is None else yaw))
    mass, friction = round(rng.uniform(0.12, 0.3), 3), round(rng.uniform(0.35, 0.55), 2)
    return Prop(name, shape, vivid_color(rng.uniform()), pose, mass, friction)


def random_camera(
    rng: np.random.Generator,
    name: str,
    size: tuple[int, int] = (480, 270),
    rate: float = 30.0,
    azimuth: float | None = None,
) -> RigCamera:
    azimuth = AZIMUTHS[name] if azimuth is None else azimuth
    azimuth, elevation = azimuth + rng.uniform(-0.3, 0.3), rng.uniform(0.62, 0.95)
    offset = rng.uniform(0.62, 0.78) * np.array([*(np.cos(elevation) * heading(azimuth)), np.sin(elevation)])
    target = np.array([*CENTER, 0.03]) + rng.uniform(-0.02, 0.02, 3)
    pose = poses.look_at(target + offset, target, up=(*rng.uniform(-0.04, 0.04, 2), 1))
    ideal = Intrinsics.from_fov(rng.uniform(1.1, 1.25), *size)
    lens = np.array([ideal.fx, ideal.fy, ideal.cx, ideal.cy]) + rng.uniform(-1, 1, 4) * (1, 1, 6, 6)
    return RigCamera(
        name,
        Intrinsics(*size, *lens.round(3).tolist()),
        pose,
        rate=rate,
        phase=rng.uniform(0, 1 / rate),
        gain=tuple((rng.uniform(0.93, 1.07) * rng.uniform(0.95, 1.05, 3)).round(3).tolist()),
    )


def random_layout(rng: np.random.Generator, props: Sequence[Prop]) -> Layout:
    return Layout(
        props=tuple(props),
        cameras=tuple(random_camera(rng, name) for name in AZIMUTHS),
        table=textures.TABLES[rng.integers(len(textures.TABLES))](rng),
        sunlight=np.array([*(rng.uniform(0.35, 0.75) * heading(rng.uniform(-np.pi, np.pi))), -1]),
        tip=np.array([0.24, 0.0, 0.13]),
    )


def with_first_depth(layout: Layout) -> Layout:
    """Ready for a scan: each camera's first picture has depth, and the arm is drawn back."""
    cameras = tuple(replace(camera, has_depth=True, raw_depth=True, depth_once=True) for camera in layout.cameras)
    return replace(layout, cameras=cameras, tip=np.array([0.17, 0.0, 0.19]))

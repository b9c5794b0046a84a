"""Markers of the objects: their shapes, statuses and visual forces."""

from __future__ import annotations

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from realissim.geometry import poses
from realissim.ros.outputs import set_pose
from realissim.scene.description import SceneObject, Table
from realissim.scene.shapes import Surface
from realissim.scene.state import Status
from realissim.twin.snapshot import DeformableSnapshot, ObjectSnapshot

# rclpy builds and sends each point by itself, in Python's time.
MAX_TRIANGLES, MAX_SPHERES, MAX_ARROWS = 1000, 300, 60
ARROW_LENGTH = 0.1  # m, of a visual force as large as the object's weight
_LONGEST_ARROW, _GRAVITY = 0.3, 9.81  # m, m/s^2
_OPACITY = 0.6  # the Gaussians and particles show through
_FORCE_COLOR = (1.0, 0.55, 0.0)
_STATUS_COLORS = {
    Status.TRACKED: (0.2, 0.9, 0.3),
    Status.PREDICTED: (1.0, 0.85, 0.2),
    Status.LOCATING: (0.7, 0.7, 0.7),
    Status.LOST: (1.0, 0.2, 0.2),
}


def rigid_shape(header: Header, index: int, item: SceneObject) -> Marker:
    """In the object's frame."""
    if item.surface is None:
        return _spheres(header, index, item, item.particles.positions)
    marker = _marker(header, "objects", index, Marker.TRIANGLE_LIST, item.gaussians.colors.mean(0), _OPACITY)
    marker.points = _points(coarse_triangles(item.surface).reshape(-1, 3))
    return marker


def deformed_shape(header: Header, index: int, item: SceneObject, now: ObjectSnapshot) -> Marker:
    return _spheres(header, index, item, now.particles)


def status_text(header: Header, index: int, name: str, status: Status, place_W: np.ndarray) -> Marker:
    marker = _marker(header, "status", index, Marker.TEXT_VIEW_FACING, _STATUS_COLORS[status])
    marker.text, marker.scale = f"{name}\n{status.value}", Vector3(z=0.02)
    set_pose(marker.pose, poses.make(place_W))
    return marker


def force_arrow(header: Header, index: int, item: SceneObject, now: ObjectSnapshot) -> Marker:
    """From the centre of mass."""
    marker = _marker(header, "visual_forces", index, Marker.ARROW, _FORCE_COLOR)
    start, arrow = poses.transform_points(now.pose, item.center_of_mass), _arrows(now.visual_force[:3], item.mass)
    marker.points = _points(np.array([start, start + arrow]))
    marker.scale = Vector3(x=0.004, y=0.01)  # the diameters of shaft and head
    if np.linalg.norm(arrow) < 1e-4:  # RViz complains of an arrow without length
        marker.action = Marker.DELETE
    return marker


def particle_forces(header: Header, index: int, item: SceneObject, now: DeformableSnapshot) -> Marker:
    """A line from each of the particles that are pulled most."""
    marker = _marker(header, "particle_forces", index, Marker.LINE_LIST, _FORCE_COLOR)
    pulled = np.argsort(np.linalg.norm(now.particle_forces, axis=1))[-MAX_ARROWS:]
    starts, arrows = now.particles[pulled], _arrows(now.particle_forces[pulled], item.mass / len(now.particles))
    marker.points, marker.scale = _points(np.stack([starts, starts + arrows], 1).reshape(-1, 3)), Vector3(x=0.001)
    return marker


def table_outline(header: Header, table: Table, ground: np.ndarray) -> Marker:
    marker = _marker(header, "table", 0, Marker.LINE_STRIP, (0.8, 0.8, 0.8))
    corners = np.vstack([table.outline, table.outline[:1]])
    marker.points = _points(np.c_[corners, -(corners @ ground[:2] + ground[3]) / ground[2]])
    marker.scale = Vector3(x=0.003)
    return marker


def coarse_triangles(surface: Surface) -> np.ndarray:
    """[F, 3, 3], at most `MAX_TRIANGLES`: the vertices in each cell of ever coarser grids are merged."""
    vertices, faces = surface.vertices, surface.faces
    cell = np.ptp(vertices, axis=0).max() / 64
    while len(faces) > MAX_TRIANGLES:
        steps = ((vertices - vertices.min(0)) / cell).astype(np.int64)
        _, merged, counts = np.unique(steps @ (1, 128, 128**2), return_inverse=True, return_counts=True)
        vertices = np.column_stack([np.bincount(merged, column) for column in vertices.T]) / counts[:, None]
        faces = merged[faces]
        faces = np.unique(faces[(faces != np.roll(faces, 1, 1)).all(1)], axis=0)
        cell *= 1.25
    return vertices[faces]


def _spheres(header: Header, index: int, item: SceneObject, centers: np.ndarray) -> Marker:
    marker = _marker(header, "objects", index, Marker.SPHERE_LIST, item.gaussians.colors.mean(0), _OPACITY)
    size = 2 * float(item.particles.radii.mean())
    marker.points, marker.scale = _points(centers[:: -(-len(centers) // MAX_SPHERES)]), Vector3(x=size, y=size, z=size)
    return marker


def _arrows(forces: np.ndarray, mass: float) -> np.ndarray:
    arrows = forces * ARROW_LENGTH / (mass * _GRAVITY)
    return arrows / np.maximum(np.linalg.norm(arrows, axis=-1, keepdims=True) / _LONGEST_ARROW, 1)


def _marker(
    header: Header, group: str, index: int, type: int, rgb: np.ndarray | tuple[float, ...], alpha: float = 1.0
) -> Marker:
    red, green, blue = map(float, rgb)
    color, scale = ColorRGBA(r=red, g=green, b=blue, a=alpha), Vector3(x=1.0, y=1.0, z=1.0)
    return Marker(header=header, ns=group, id=index, type=type, color=color, scale=scale)


def _points(points: np.ndarray) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in points.astype(float).tolist()]

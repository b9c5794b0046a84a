"""The topics for RViz: `markers`, `gaussians` and `surroundings`. They are built beside the loop, while subscribed."""

from __future__ import annotations

import time
from functools import partial

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from realissim.geometry import poses
from realissim.ros import markers
from realissim.ros.frame_names import FrameNames
from realissim.ros.messages import has_tf, time_message
from realissim.ros.outputs import Outlet, known_objects, latch, point_cloud, set_pose
from realissim.ros.worker import Worker
from realissim.scene.bonds import deformed
from realissim.scene.description import Scene, SceneObject
from realissim.scene.lighting import shading
from realissim.scene.shapes import Gaussians
from realissim.twin.parts import object_parts, placed_parts
from realissim.twin.snapshot import Snapshot
from realissim.twin.virtual import Pace

RATE = 10.0  # Hz
_RESEND = 3.0  # s after which shapes are sent again, for an RViz that has been reset
_FAINT = 0.1  # the opacity below which a Gaussian is no point
_TEXT_HEIGHT = 0.05  # m above the object, and between lines


class Display:
    def __init__(self, node: Node, scene: Scene) -> None:
        self._scene, self._frames = scene, FrameNames(node.get_namespace())
        self._markers, self._gaussians = Outlet(node, MarkerArray, "markers"), Outlet(node, PointCloud2, "gaussians")
        self._worker, self._pace = Worker("markers or gaussians", node.get_logger().error), Pace(RATE)
        self._shapes: dict[str, Marker] = {}  # of the rigid objects and fixtures
        self._sent: tuple[int, set[str]] | None = None  # how many subscribers have the shapes of which objects
        self._sent_at = 0.0
        around, cloud = scene.surroundings, (np.zeros((0, 3)),) * 2
        if around is not None:
            cloud = _colored_points(around, around.colors, around.means, around.normals)
        latch(node, "surroundings", point_cloud(Header(frame_id=scene.world_frame), *cloud))

    def publish(self, snapshot: Snapshot) -> None:
        if self._pace.is_due(snapshot.time_ns) and (self._markers.subscribers or self._gaussians.subscribers):
            self._worker.submit(partial(self._publish, snapshot))

    def close(self) -> None:
        self._worker.close()

    def _publish(self, snapshot: Snapshot) -> None:
        header = Header(stamp=time_message(snapshot.time_ns), frame_id=self._scene.world_frame)
        self._markers.offer(self._marker_array, header, snapshot)
        self._gaussians.offer(lambda: point_cloud(header, *gaussian_points(self._scene, snapshot)))

    def _marker_array(self, header: Header, snapshot: Snapshot) -> MarkerArray:
        scene, known, found = self._scene, known_objects(snapshot), []
        is_fresh = self._sent != (self._markers.subscribers, set(known)) or time.monotonic() - self._sent_at > _RESEND
        if is_fresh:
            if self._sent is not None and self._sent[1] - set(known):
                found.append(Marker(header=header, action=Marker.DELETEALL))
            self._sent, self._sent_at = (self._markers.subscribers, set(known)), time.monotonic()
            if scene.table is not None:
                found.append(markers.table_outline(header, scene.table, scene.ground))
        sought = 0
        for index, item in enumerate(scene.objects):
            now = snapshot.objects.get(item.name) or snapshot.deformables.get(item.name)
            if now is None:
                found += (
                    [self._rigid_shape(header, index, item, item.pose)] if is_fresh and item.kind == "static" else []
                )
                continue
            if item.name not in known:
                sought += 1
                place = np.array([0, 0, -_TEXT_HEIGHT * sought])  # listed under the origin
                found.append(markers.status_text(header, index, item.name, now.status, place))
                continue
            place = np.r_[now.particles[:, :2].mean(0), now.particles[:, 2].max() + _TEXT_HEIGHT]
            found.append(markers.status_text(header, index, item.name, now.status, place))
            found.append(markers.force_arrow(header, index, item, now))
            if (deformable := snapshot.deformables.get(item.name)) is not None:
                found.append(markers.deformed_shape(header, index, item, deformable))
                found.append(markers.particle_forces(header, index, item, deformable))
            elif is_fresh or not has_tf():
                found.append(self._rigid_shape(header, index, item, now.pose))
        return MarkerArray(markers=found)

    def _rigid_shape(self, header: Header, index: int, item: SceneObject, X_WO: np.ndarray | None) -> Marker:
        """It rides on the object's TF frame if there is TF, and so is rarely sent."""
        if item.name not in self._shapes:
            self._shapes[item.name] = markers.rigid_shape(header, index, item)
        marker = self._shapes[item.name]
        if has_tf() or X_WO is None:
            marker.header, marker.frame_locked = Header(frame_id=self._frames.object(item.name)), True
        else:
            marker.header = header
            set_pose(marker.pose, X_WO)
        return marker


def gaussian_points(scene: Scene, snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """The centres [N, 3] in the world and the colours [N, 3] of the objects' and the robots' Gaussians."""
    names = {part: name for name, part in object_parts(scene).items()}
    points, colors = [np.zeros((0, 3))], [np.zeros((0, 3))]
    for part, X_WP in placed_parts(scene, snapshot).items():
        gaussians, name = scene.gaussians[part], names.get(part, "")
        assert gaussians is not None
        if (item := snapshot.deformables.get(name)) is not None:
            means, _, normals = deformed(gaussians, np.c_[item.particles, item.particle_orientations])
        else:
            R_PW = poses.rotation_matrix(X_WP[3:]).T
            means, normals = gaussians.means @ R_PW + X_WP[:3], gaussians.normals @ R_PW
        shown = _colored_points(gaussians, snapshot.colors.get(name, gaussians.colors), means, normals)
        points.append(shown[0])
        colors.append(shown[1])
    return np.concatenate(points), np.concatenate(colors)


def _colored_points(
    gaussians: Gaussians, colors: np.ndarray, means_W: np.ndarray, normals_W: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shown = gaussians.opacities >= _FAINT
    return means_W[shown], (colors if gaussians.lit else colors * shading(normals_W))[shown]

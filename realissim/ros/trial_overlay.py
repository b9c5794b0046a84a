"""Draws where objects are wanted, and where the twin has them, over the real cameras' pictures."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from rclpy.node import Node
from scipy.spatial import KDTree
from sensor_msgs.msg import Image

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.recording import messages
from realissim.recording.inputs import Inputs
from realissim.ros.bridges import image_tools
from realissim.ros.messages import from_recorded
from realissim.ros.outputs import Outlet
from realissim.ros.policy_inputs import Seen
from realissim.ros.sources import Sources
from realissim.ros.trial_page import Page
from realissim.scene.batches import States, link_poses
from realissim.scene.description import Scene, SceneObject
from realissim.scene.names import topic_token
from realissim.scene.observation import Frame
from realissim.twin.virtual import Pace

WANTED, PLACED, TRACKED = (255, 0, 255), (40, 255, 80), (255, 255, 255)  # RGB
_WIDTH, _RATE = 960, 10.0  # px of the longer side; Hz
_NEAR, _BITS = 0.02, 4  # m; of a pixel's fraction


def offsets(wanted: States, states: States) -> dict[str, tuple[float, float]]:
    """m and rad, for each object that has a pose. A deformable has no angle, and may lie either way round."""
    apart = {}
    for name in (name for name in wanted.poses if name in states.poses):
        move = poses.displacement(wanted.poses[name][0], states.poses[name][0])
        apart[name] = float(np.linalg.norm(move[:3])), float(np.linalg.norm(move[3:]))
    for name in (name for name in wanted.particles if name in states.particles):
        a, b = wanted.particles[name][0, :, :3], states.particles[name][0, :, :3]
        apart[name] = float(max(KDTree(a).query(b)[0].mean(), KDTree(b).query(a)[0].mean())), 0.0
    return apart


def draw(scene: Scene, frame: Frame, X_WC: np.ndarray, wanted: States, states: States, placed: bool) -> np.ndarray:
    given = frame.intrinsics
    scale = _WIDTH / max(given.width, given.height)
    lens = given.resized(max(round(given.width * scale), 1), max(round(given.height * scale), 1))
    picture = cv2.resize(frame.rgb, (lens.width, lens.height))
    for item in (*scene.bodies, *scene.deformables):
        for shown, color, width in ((wanted, PLACED if placed else WANTED, 2), (states, TRACKED, 1)):
            covered = _covered(item, shown, lens, poses.invert(X_WC))
            contours, _ = cv2.findContours(covered, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            if shown is wanted:
                picture[covered > 0] = 0.8 * picture[covered > 0] + 0.2 * np.array(color)
            cv2.drawContours(picture, contours, -1, color, width, cv2.LINE_AA)
    return picture


def _covered(item: SceneObject, states: States, lens: Intrinsics, X_CW: np.ndarray) -> np.ndarray:
    mask, surface = np.zeros((lens.height, lens.width), np.uint8), item.surface
    if item.name in states.particles:
        points, surface = states.particles[item.name][0, :, :3], None
    elif item.name in states.poses:
        points = poses.transform_points(
            states.poses[item.name][0], surface.vertices if surface else item.particles.positions
        )
    else:
        return mask
    if (points := poses.transform_points(X_CW, points))[:, 2].min() < _NEAR:
        return mask
    spots = np.rint(lens.project(points).clip(-1e5, 1e5) * 2**_BITS).astype(np.int32)
    if surface is not None:
        for corners in spots[surface.faces]:
            cv2.fillConvexPoly(mask, corners, (1,), shift=_BITS)
    else:
        sizes = 1.3 * item.particles.radii * lens.fx / points[:, 2] * 2**_BITS  # a little larger, so that they join
        for spot, size in zip(spots.tolist(), sizes, strict=True):
            cv2.circle(mask, spot, round(size), (1,), -1, shift=_BITS)
    return mask


class Overlays:
    """A camera is subscribed only while its overlay is on show and someone looks."""

    def __init__(self, node: Node, scene: Scene, page: Page | None) -> None:
        self._node, self._scene, self._page, self._pace = node, scene, page, Pace(_RATE)
        self._outlets = {c.name: Outlet(node, Image, f"trials/{topic_token(c.name)}/image_raw") for c in scene.cameras}
        self._heard: tuple[Inputs, Sources] | None = None

    def show(self, seen: Seen, wanted: States, is_placed: bool, caption: str) -> None:
        is_on_page = self._page is not None and self._page.is_watched
        unwatched = [name for name, outlet in self._outlets.items() if not (is_on_page or outlet.subscribers)]
        if len(unwatched) == len(self._outlets):
            return self.hide()
        inputs, sources = self._heard = self._heard or self._listen()
        sources.mute(unwatched)
        sources.follow()
        if not self._pace.is_due(seen.time_ns):
            return
        sources.deliver(seen.time_ns, seen.time_ns)
        for frame in inputs.observe(seen.time_ns).frames:
            if (X_WC := self._camera_pose(frame, seen.states)) is not None:
                picture = draw(self._scene, frame, X_WC, wanted, seen.states, is_placed)
                for shift, ink in ((2, (0, 0, 0)), (0, PLACED if is_placed else TRACKED)):
                    place = (12 + shift, 32 + shift)
                    cv2.putText(picture, caption, place, cv2.FONT_HERSHEY_SIMPLEX, 0.8, ink, 2, cv2.LINE_AA)
                self._outlets[frame.camera].offer(_image, seen.time_ns, picture)
                if self._page is not None:
                    self._page.pictures[frame.camera] = picture

    def hide(self) -> None:
        """The page shows no old picture of a table that may have changed."""
        if self._heard is not None:
            self._heard[1].mute(self._outlets)
        if self._page is not None:
            self._page.pictures.clear()

    def _listen(self) -> tuple[Inputs, Sources]:
        colors = (
            replace(each, depth_topic=None, depth_info_topic=None, mask_topic=None) for each in self._scene.cameras
        )
        heard = replace(self._scene, cameras=tuple(colors))
        inputs = Inputs(heard, image_tools()[0])
        return inputs, Sources(heard, inputs, self._node, {})

    def _camera_pose(self, frame: Frame, states: States) -> np.ndarray | None:
        camera = next(each for each in self._scene.cameras if each.name == frame.camera)
        if camera.pose is None or camera.parent_link is None:
            return frame.X_WC if camera.pose is None else camera.pose
        X_WL = link_poses(self._scene, states.joints, 1)[0][0, self._scene.link_index[camera.parent_link]]
        return poses.compose(X_WL, camera.pose)


def _image(time_ns: int, rgb: np.ndarray) -> Image:
    return from_recorded(messages.IMAGE, messages.image(time_ns, "", rgb, "rgb8"))

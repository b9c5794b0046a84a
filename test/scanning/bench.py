"""A table seen by RGB-D cameras with a sensor's flaws, and the steps of a scan on it."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import trimesh
from painter import Thing, expose, paint
from scipy.spatial import cKDTree
from tabletop import EYES, PADDLE, START_NS, STEEL, mesh

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scanning import scanner
from realissim.scanning.captures import gather
from realissim.scanning.ground import find_ground
from realissim.scanning.registration import match_colors, match_places
from realissim.scanning.segmentation import segment
from realissim.scanning.segments import Request
from realissim.scanning.shaping import shape_all
from realissim.scanning.shots import make_shots
from realissim.scanning.tabletop import find_tabletop
from realissim.scene.description import Camera, Scene
from realissim.scene.observation import Frame, Observation

LENS = Intrinsics.from_fov(1.0, 320, 200)
GREEN, YELLOW = (0.15, 0.65, 0.2), (0.9, 0.8, 0.15)


def thing(shape, pose, color, **options):
    return Thing(mesh(shape), pose, color, **options)


def sensed(depth, rng, noise, waves):
    """With noise (m at half a metre) that grows with the distance, holes at edges, and millimetre steps."""
    jump = cv2.dilate(depth, None) - cv2.erode(depth, None) > 0.02
    swell = cv2.GaussianBlur(rng.standard_normal(depth.shape), (0, 0), 3)
    noisy = depth + (2 * depth) ** 2 * (noise * rng.standard_normal(depth.shape) + waves * swell / swell.std())
    lost = (rng.random(depth.shape) < np.where(jump, 0.6, 0.005)) | (depth > 3)
    return np.where(lost, 0, noisy.round(3)).astype(np.float32)


@dataclass
class Bench:
    """All is given over the plane z = 0, which `X_WT` places in the world."""

    things: list
    eyes: tuple = tuple(EYES.values())
    robot: object = None
    noise: float = 0.0012
    waves: float = 0.0  # noise that neighbouring pixels share, as in a stereo sensor
    masks: bool = False
    X_WT: np.ndarray = field(default_factory=lambda: poses.IDENTITY)
    errors: dict = field(default_factory=dict)  # camera -> how far its declared pose is off, as a displacement
    edge: float | None = None  # the x beyond which there is no table
    gains: tuple = (1.0, 0.9, 1.08)

    def pose(self, index):
        return poses.look_at(self.eyes[index], (0, 0, 0))

    @property
    def scene(self):
        declared = (
            poses.displace(self.pose(i), np.array(self.errors.get(i, [0.0] * 6))) for i in range(len(self.eyes))
        )
        cameras = tuple(
            Camera(f"c{i}", f"/c{i}/image", f"/c{i}/info", poses.compose(self.X_WT, pose), depth_topic=f"/c{i}/depth")
            for i, pose in enumerate(declared)
        )
        return Scene(cameras, (self.robot,) if self.robot else ())

    def painting(self, X_WC):
        paddle = [thing(PADDLE, self.robot.pose, STEEL, masked=False)] if self.robot else []
        painting = paint(LENS, X_WC, [*self.things, *paddle])
        if self.edge is not None:
            pixels = np.moveaxis(np.indices(painting.depth.shape)[::-1], 0, -1)
            off = poses.transform_points(X_WC, LENS.unproject(pixels, painting.depth))[..., 0] > self.edge
            painting.colors[off], painting.depth[off] = 60, painting.depth[off] * (1 + 0.7 / X_WC[2])
        return painting

    def observation(self):
        rng, frames = np.random.default_rng(0), []
        for index in range(len(self.eyes)):
            painting = self.painting(self.pose(index))
            rgb, depth = (
                expose(painting.colors, rng, self.gains[index]),
                sensed(painting.depth, rng, self.noise, self.waves),
            )
            frames.append(
                Frame(f"c{index}", START_NS, rgb, LENS, depth=depth, mask=painting.mask if self.masks else None)
            )
        return Observation(START_NS, tuple(frames), {"gantry": np.zeros(1)} if self.robot else {})

    def prepared(self, near=()):
        """The ground, the shots and the table top."""
        scene = self.scene
        shots = make_shots(scene, gather(scene, [self.observation()]))
        ground, shots = find_ground(shots, np.reshape(near, (-1, 3)), scene.ground)
        shots = match_places(match_colors(shots, ground.center), ground.center)
        return ground, shots, find_tabletop(shots, ground.center)

    def forms(self, *requests):
        """Of the requests, or without any of all that is found."""
        requests = [item if isinstance(item, Request) else Request("", "rigid", np.array(item)) for item in requests]
        ground, shots, top = self.prepared([request.near for request in requests])
        return shape_all(shots, segment(shots, top, ground.center, requests)[: len(requests) or None])

    def scanned(self, **near):
        wishes = [scanner.Wish(name, "rigid", np.array(point)) for name, point in near.items()]
        return scanner.scan_captures(self.scene, gather(self.scene, [self.observation()]), wishes, find_all=not near)


def solid(form):
    return trimesh.Trimesh(form.vertices, form.faces, process=False)


def error_mm(form, *things):
    """The mean distance between a form's surface and the true one, both ways."""
    parts = [item.mesh.copy().apply_transform(poses.to_matrix(item.pose)) for item in things]
    ours, true = (
        trimesh.sample.sample_surface(m, 60_000, seed=0)[0] for m in (solid(form), trimesh.util.concatenate(parts))
    )
    return 500 * (cKDTree(ours).query(true[::40])[0].mean() + cKDTree(true).query(ours[::40])[0].mean())


def nearest(forms, item):
    return min(forms, key=lambda form: np.linalg.norm(solid(form).centroid - item.pose[:3]))

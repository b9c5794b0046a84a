"""The frames that are fitted to, and where a guess at the cameras puts links and objects in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from realissim.geometry import poses
from realissim.identification.camera_footage import Footage
from realissim.identification.camera_knocks import Knock, last_knock
from realissim.identification.camera_mounts import links_at, mount_of, poses_at
from realissim.identification.camera_outlines import NEAR, Outlines, Probes
from realissim.identification.camera_stays import Stay, stays_of
from realissim.scene.description import Scene
from realissim.scene.observation import Frame

MOMENTS = 40  # of all recordings together
MOST_OBJECTS = 6  # those that move most are fitted; the others only hide things
_INSTANT = 0.008  # s over which speeds are taken


@dataclass(frozen=True, eq=False)
class Guess:
    cameras: np.ndarray  # [C, 7]: shift and rotation vector in the mount's axes, and latency, each from the scene's
    stays: np.ndarray  # [S, 6] m and rad from the tracked poses, in the ground's axes
    lag: float = 0.0  # s by which the traces trail the truth

    def with_camera(self, camera: int, values: np.ndarray) -> Guess:
        return replace(self, cameras=np.where(np.arange(len(self.cameras))[:, None] == camera, values, self.cameras))


@dataclass(frozen=True, eq=False)
class Projection:
    """Of N probes. A slope is px along the normal for each unit of a change."""

    pixels: np.ndarray  # [N, 2]
    normals: np.ndarray  # [N, 2] unit, outwards
    camera_slopes: np.ndarray  # [N, 7], as in `Guess.cameras`
    part_slopes: np.ndarray  # [N, 6] as in `Guess.stays`, or for a link in its own axes
    scales: np.ndarray  # [N] px for each m


class Views:
    """V frames. Each has a camera, a moment, and for each object a stay."""

    def __init__(self, scene: Scene, footages: Sequence[Footage], most: int = MOMENTS) -> None:
        self.scene, self.footages, self.outlines = scene, footages, Outlines(scene)
        self.mounts = [mount_of(camera, scene, footages) for camera in scene.cameras]
        index = {camera.name: number for number, camera in enumerate(scene.cameras)}
        self.frames: list[Frame] = []
        self.stays: list[Stay] = []
        self.knocks: dict[str, Knock] = {}  # the last of each camera that had one; earlier frames are left out
        for name, mount in zip(index, self.mounts, strict=True):
            if not mount.moves and (knock := last_knock(name, footages)) is not None:
                self.knocks[name] = knock
        rows, stay_rows = [], []
        for number, footage in enumerate(footages):
            count = min(len(footage.moments), max(most // len(footages), 4))
            moments = [footage.moments[i] for i in np.linspace(0, len(footage.moments) - 1, count).round().astype(int)]
            times_ns = np.array([sum(f.time_ns for f in moment) // len(moment) for moment in moments], np.int64)
            table = np.full((count, self.outlines.first_link), -1)
            for stay in stays_of(footage, times_ns, self.mounts):
                table[stay.moments, stay.part] = len(self.stays)
                self.stays.append(stay)
            for moment, frames in enumerate(moments):
                for frame in frames:
                    if frame.camera in self.knocks and self.knocks[frame.camera].is_after(number, frame):
                        continue
                    camera = index[frame.camera]
                    known = footage.scene.cameras[camera].latency - scene.cameras[camera].latency
                    rows.append((camera, number, number * most + moment, frame.time_ns + round(1e9 * known)))
                    stay_rows.append(table[moment])
                    self.frames.append(frame)
        # The times are those of the exposures, were the scene's latencies right.
        self.cameras, self._footages, self.moments, self._times_ns = np.array(rows, np.int64).reshape(-1, 4).T
        self.stay_table = np.array(stay_rows, int).reshape(len(rows), self.outlines.first_link)  # -1: not tracked
        counts = np.bincount([stay.part for stay in self.stays], minlength=self.outlines.first_link)
        self._unfitted = np.argsort(-counts, kind="stable")[MOST_OBJECTS:]
        self._lenses = np.array([(k.fx, k.fy, k.cx, k.cy) for k in (frame.intrinsics for frame in self.frames)])
        normal = scene.ground[:3]
        across = np.cross(normal, (1, 0, 0)) / np.linalg.norm(np.cross(normal, (1, 0, 0)))
        self._R_WG = np.column_stack([np.cross(across, normal), across, normal])
        self._centers = np.array([self.outlines.shapes[part].center for part in range(self.outlines.first_link)])

    def start(self) -> Guess:
        """The cameras that the first recording was tracked with."""
        cameras = np.zeros((len(self.mounts), 7))
        for row, mount, given, used in zip(
            cameras, self.mounts, self.scene.cameras, self.footages[0].scene.cameras, strict=True
        ):
            row[:6] = 0 if used.pose is None else poses.displacement(mount.X_MC, used.pose)
            row[6] = used.latency - given.latency
        return Guess(cameras, np.array([(0, 0, -(stay.height or 0), 0, 0, 0) for stay in self.stays]).reshape(-1, 6))

    def times(self, guess: Guess) -> np.ndarray:
        """[V] ns of the exposures."""
        return self._times_ns - np.round(1e9 * guess.cameras[self.cameras, 6]).astype(np.int64)

    def placed(self, guess: Guess, later: float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """`later` s after the exposures: X_WM and X_WC [V, 7], X_WP [V, P, 7], and which parts are there [V, P]."""
        first_link, times_ns = self.outlines.first_link, self.times(guess) + round(1e9 * later)
        X_WM = np.tile(poses.IDENTITY, (len(times_ns), 1))
        X_WP = np.tile(poses.IDENTITY, (len(times_ns), first_link + len(self.scene.links), 1))
        shown = np.zeros(X_WP.shape[:2], bool)
        for number, footage in enumerate(self.footages):
            if not (own := self._footages == number).any():
                continue
            X_WP[own, first_link:], shown[own, first_link:] = links_at(footage, times_ns[own])
            for part, body in enumerate(self.scene.bodies):
                if (tracked := footage.trace.states.poses.get(body.name)) is not None:
                    X_WP[own, part] = poses_at(footage.trace.times_ns, tracked, times_ns[own] + round(1e9 * guess.lag))
            for camera, (mount, entry) in enumerate(zip(self.mounts, self.scene.cameras, strict=True)):
                rows = own & (self.cameras == camera)
                if mount.link is not None:
                    X_WM[rows] = X_WP[rows, first_link + self.scene.link_index[mount.link]]
                elif mount.follows_tf and rows.any():
                    X_WM[rows] = poses_at(*footage.tf_poses[entry.name], times_ns[rows])
        views, parts = np.nonzero(self.stay_table >= 0)
        if len(views):
            stays = self.stay_table[views, parts]
            fixed = np.array([np.full(7, np.nan) if stay.X_WO is None else stay.X_WO for stay in self.stays])[stays]
            steps = (guess.stays[stays].reshape(-1, 2, 3) @ self._R_WG.T).reshape(-1, 6)
            X_WO = np.where(np.isnan(fixed), X_WP[views, parts], fixed)
            X_WP[views, parts], shown[views, parts] = poses.displace(X_WO, steps, self._centers[parts]), True
        X_MC = poses.displace(np.array([mount.X_MC for mount in self.mounts]), guess.cameras[:, :6])
        return X_WM, poses.compose(X_WM, X_MC[self.cameras]), X_WP, shown

    def probes(self, guess: Guess, views: Sequence[int] | np.ndarray | None = None) -> Probes:
        _, X_WC, X_WP, shown = self.placed(guess)
        chosen = range(len(self.frames)) if views is None else views
        found = Probes.joined(
            [self.outlines.probes(int(v), self.frames[v].intrinsics, X_WC[v], X_WP[v], shown[v]) for v in chosen]
        )
        return found[~np.isin(found.parts, self._unfitted)]

    def pixels(self, guess: Guess, probes: Probes, later: float = 0.0) -> np.ndarray:
        _, X_WC, X_WP, _ = self.placed(guess, later)
        return self._pixels(probes, self._in_camera(probes, X_WC, X_WP)[0])

    def _in_camera(self, probes: Probes, X_WC: np.ndarray, X_WP: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points [N, 3], and R_CP [N, 3, 3]."""
        X_CP = poses.to_matrix(poses.compose(poses.invert(X_WC)[:, None], X_WP))[probes.views, probes.parts]
        points = np.einsum("nij,nj->ni", X_CP[:, :3, :3], probes.points) + X_CP[:, :3, 3]
        points[:, 2] = np.maximum(points[:, 2], NEAR / 2)
        return points, X_CP[:, :3, :3]

    def _pixels(self, probes: Probes, points_C: np.ndarray) -> np.ndarray:
        lenses = self._lenses[probes.views]
        return points_C[:, :2] / points_C[:, 2:] * lenses[:, :2] + lenses[:, 2:]

    def project(self, guess: Guess, probes: Probes) -> Projection:
        X_WM, X_WC, X_WP, _ = self.placed(guess)
        points, R_CP = self._in_camera(probes, X_WC, X_WP)
        pixels, focals = self._pixels(probes, points), self._lenses[probes.views, :2]
        rays, tangents = points[:, :2] / points[:, 2:], np.einsum("nij,nj->ni", R_CP, probes.tangents)
        along = (tangents[:, :2] - rays * tangents[:, 2:]) * focals
        normals = along[:, ::-1] * (1, -1) / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-9)
        pulls = np.c_[normals * focals, -(normals * focals * rays).sum(1)] / points[:, 2:]  # px for each m, in C

        def turned(R_CA: np.ndarray, arms_C: np.ndarray) -> np.ndarray:
            return (np.stack([pulls, np.cross(arms_C, pulls)], 1) @ R_CA).reshape(-1, 6)

        R_CW = poses.rotation_matrix(X_WC[:, 3:]).transpose(0, 2, 1)
        of_camera = -turned((R_CW @ poses.rotation_matrix(X_WM[:, 3:]))[probes.views], points)
        speeds = ((self.pixels(guess, probes, _INSTANT) - self.pixels(guess, probes, -_INSTANT)) * normals).sum(1)
        centers = np.zeros((X_WP.shape[1], 3))
        centers[list(self.outlines.shapes)] = [shape.center for shape in self.outlines.shapes.values()]
        arms = np.einsum("nij,nj->ni", R_CP, probes.points - centers[probes.parts])
        on_link = (probes.parts >= self.outlines.first_link)[:, None, None]
        of_part = turned(np.where(on_link, R_CP, (R_CW @ self._R_WG)[probes.views]), arms)
        return Projection(
            pixels, normals, np.c_[of_camera, -speeds / (2 * _INSTANT)], of_part, focals[:, 0] / points[:, 2]
        )

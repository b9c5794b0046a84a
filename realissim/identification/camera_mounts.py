"""What each camera is fixed to, which for a camera from TF only the recordings tell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realissim.geometry import poses
from realissim.identification.camera_footage import Footage
from realissim.scene.batches import link_poses
from realissim.scene.description import Camera, Scene

_STILL = 0.001  # m and rad by which a fixed camera's TF may vary
_RIGID = 0.003  # m and rad by which a camera's TF may typically differ from the motion of its link


@dataclass(frozen=True, eq=False)
class Mount:
    X_MC: np.ndarray  # [7] the camera in the world, in its link, or in the frame that TF gives it
    link: str | None = None
    follows_tf: bool = False  # it moves, and with no link of the scene

    @property
    def moves(self) -> bool:
        return self.follows_tf or self.link is not None


def mount_of(camera: Camera, scene: Scene, footages: Sequence[Footage]) -> Mount:
    if camera.pose is not None:
        return Mount(camera.pose, camera.parent_link)
    seen = [(footage, *footage.tf_poses[camera.name]) for footage in footages if camera.name in footage.tf_poses]
    if not seen:
        return Mount(poses.IDENTITY, follows_tf=True)
    X_WC = np.concatenate([own for *_, own in seen])
    if np.abs(poses.displacement(X_WC[0], X_WC)).max() < _STILL:
        return Mount(X_WC[0])
    X_WL = np.concatenate([links_at(footage, times_ns)[0] for footage, times_ns, _ in seen])
    X_LC = poses.compose(poses.invert(X_WL), X_WC[:, None])
    steps = poses.displacement(X_LC[0], X_LC)
    typical = np.median(steps, axis=0)
    slack = np.quantile(np.abs(steps - typical).max(2), 0.8, axis=0)
    if not (slack < _RIGID).any():
        return Mount(poses.IDENTITY, follows_tf=True)
    link = int(np.flatnonzero(slack < slack.min() + 1e-5)[0])
    # Links that moved as one in these recordings may part in others, and then nothing says which carries it.
    rivals = np.flatnonzero(slack < _RIGID)
    if len({_moving_joints(scene, int(rival)) for rival in rivals}) > 1:
        return Mount(poses.IDENTITY, follows_tf=True)
    return Mount(poses.displace(X_LC[0, link], typical[link]), list(scene.link_index)[link])


def _moving_joints(scene: Scene, link: int) -> tuple[str, ...]:
    """Without a gripper's, since cameras do not ride on fingers."""
    robot = next(robot for robot in scene.robots if scene.links[link] in robot.links)
    finger = robot.gripper and robot.gripper.joint
    return robot.name, *(joint for joint in robot.chain(scene.links[link].name) if joint != finger)


def links_at(footage: Footage, times_ns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`X_WL` [N, L, 7], and which links [N, L] belong to a robot that was heard."""
    return link_poses(footage.scene, {name: log.at(times_ns) for name, log in footage.joints.items()}, len(times_ns))


def poses_at(known_ns: np.ndarray, known: np.ndarray, times_ns: np.ndarray) -> np.ndarray:
    """[N, 7] between the poses `known` [T, 7]; the first or last outside their span."""
    place = np.interp(times_ns - known_ns[0], known_ns - known_ns[0], np.arange(len(known)))
    before = place.astype(int)
    steps = poses.displacement(known[before], known[np.minimum(before + 1, len(known) - 1)])
    return poses.displace(known[before], (place - before)[:, None] * steps)

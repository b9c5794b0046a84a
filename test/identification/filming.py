"""Footage of a gantry and a wedge, painted with known cameras. Its trace is the truth, so no twin has to run."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from painter import Thing, expose, paint
from tabletop import EYES, LENS, RED, START_NS, at, mesh

from realissim.geometry import poses
from realissim.identification.camera_footage import Footage
from realissim.identification.clock_joints import JointLog
from realissim.identification.trace import Trace
from realissim.scene.batches import States
from realissim.scene.description import Camera, Scene
from realissim.scene.links import robot_from_urdf
from realissim.scene.objects import object_from_mesh
from realissim.scene.observation import Frame

UNITS = np.repeat([1e-3, np.radians(1), 1e-3], [3, 3, 1])  # mm, degrees, ms
BOXES = {"base": ((0.04, 0.04, 0.2), (0.12, 0.12, 0.1)), "paddle": ((0.05, 0.025, 0.08), (0, 0, 0.11))}
ON_PADDLE = poses.look_at((0.02, -0.2, 0.28), (0, 0, 0))
_TIMES = np.arange(0, 4, 1 / 30)


def _link(name):
    size, center = (" ".join(map(str, each)) for each in BOXES[name])
    return (
        f'<link name="{name}"><visual><origin xyz="{center}"/><geometry><box size="{size}"/></geometry></visual></link>'
    )


def _joint(kind, parent, child, axis):
    ends = f'<parent link="{parent}"/><child link="{child}"/><axis xyz="{axis}"/>'
    return f'<joint name="to_{child}" type="{kind}">{ends}<limit lower="-2" upper="2" effort="1" velocity="1"/></joint>'


@cache
def _parts():
    joints = [("prismatic", "base", "rail", "1 0 0"), ("prismatic", "rail", "cart", "0 1 0")]
    urdf = "".join(
        [*map(_link, BOXES), *(_joint(*each) for each in [*joints, ("revolute", "cart", "paddle", "0 0 1")])]
    )
    robot = robot_from_urdf(
        "gantry", f'<robot name="g"><link name="rail"/><link name="cart"/>{urdf}</robot>', folder=Path()
    )
    return robot, object_from_mesh("wedge", mesh("wedge"), color=RED)


def true_scene(*cameras, robot=True):
    gantry, wedge = _parts()
    entries = (
        Camera(name, "image", "info", ON_PADDLE, "gantry/paddle")
        if name == "wrist"
        else Camera(name, "image", "info", poses.look_at(1.25 * np.array(EYES[name]), (0, 0, 0.04)))
        for name in cameras
    )
    return Scene(tuple(entries), (gantry,) * robot, (wedge,))


def mistaken(scene, **errors):
    """The scene with each named camera off by mm, degrees and ms."""
    cameras = (
        replace(c, pose=poses.displace(c.pose, error[:6]), latency=c.latency + error[6])
        for c in scene.cameras
        for error in [UNITS * errors.get(c.name, 0)]
    )
    return replace(scene, cameras=tuple(cameras))


def film(truth, told, *, pace=1.0, gains=None, knocked=None, by_tf=()):
    """`told` is the scene that the lab believes. Cameras in `knocked` had those poses in the first half."""
    rng = np.random.default_rng(0)

    def joints(time):
        return np.stack(
            [0.08 * np.sin(2.1 * pace * time), 0.06 * np.sin(3.3 * pace * time), 0.5 * np.sin(pace * time)], -1
        )

    def wedge(time):
        return at(0.09 * np.cos(1.6 * pace * time), 0.06 * np.sin(1.6 * pace * time) - 0.02, yaw=pace * time)

    moments, tf = [], {name: [] for name in by_tf}
    for middle in np.linspace(0.4, 3.6, 7):
        frames = []
        for index, (camera, believed) in enumerate(zip(truth.cameras, told.cameras, strict=True)):
            time, X_WM = middle + 0.005 * index, poses.IDENTITY
            things = [Thing(mesh("wedge"), wedge(time), RED)]
            for robot in truth.robots:
                X_WL = dict(zip((link.name for link in robot.links), robot.link_poses(joints(time)), strict=True))
                X_WM = X_WL["paddle"] if camera.parent_link else X_WM
                for name, (size, center) in BOXES.items():
                    things.append(Thing(mesh(size), poses.compose(X_WL[name], poses.make(center)), (0.2, 0.25, 0.4)))
            X_MC = (knocked or {}).get(camera.name, camera.pose) if middle < 2 else camera.pose
            colors = paint(LENS, poses.compose(X_WM, X_MC), things).colors * np.float32(
                (gains or {}).get(camera.name, 1)
            )
            time_ns = START_NS + round(1e9 * (time + camera.latency - believed.latency))
            frames.append(Frame(camera.name, time_ns, expose(colors, rng), LENS))
            if camera.parent_link:  # TF is read at the frame's time, right or wrong
                X_WM = truth.robots[0].link_poses(joints((time_ns - START_NS) / 1e9))[-1]
            tf.get(camera.name, []).append((time_ns, poses.compose(X_WM, believed.pose)))
        moments.append(tuple(frames))

    times_ns = START_NS + np.round(1e9 * _TIMES).astype(np.int64)
    states = States({"wedge": np.array([wedge(time) for time in _TIMES])})
    cameras = (replace(c, pose=None, parent_link=None) if c.name in by_tf else c for c in told.cameras)
    return Footage(
        replace(told, cameras=tuple(cameras)),
        Trace(times_ns, states, {"wedge": np.ones(len(_TIMES), bool)}, ()),
        {robot.name: JointLog(times_ns, joints(_TIMES)) for robot in told.robots},
        tuple(moments),
        {name: tuple(map(np.array, zip(*rows, strict=True))) for name, rows in tf.items()},
    )

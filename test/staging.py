"""Scenes and snapshots that are posed by hand, for what draws the twin."""

from dataclasses import replace

import numpy as np
from tabletop import RED, mesh

from realissim.geometry import poses
from realissim.scene.bonds import bonded
from realissim.scene.objects import object_from_mesh
from realissim.scene.shapes import Gaussians, Particles
from realissim.scene.state import Status
from realissim.twin.snapshot import DeformableSnapshot, ObjectSnapshot, RobotSnapshot, Snapshot

GREEN = (0.1, 0.7, 0.2)
BOX = object_from_mesh("box", mesh("box"), color=RED)  # 100 x 60 x 40 mm


def box(name="box", **changes):
    return replace(BOX, name=name, **changes)


def flakes(means, width, colors, lit=True):
    """Opaque level Gaussians."""
    rows = np.ones((len(means), 1), np.float32)
    arrays = means, rows * (0, 0, 0, 1), rows * (width, width, width / 50), 0.99 * rows[:, 0], rows * colors
    return Gaussians(*(np.float32(array) for array in (*arrays, rows * (0, 0, 1))), lit=lit)


def grid(half_side, spacing, z=0.0):
    x, y = np.meshgrid(*[np.arange(-half_side, half_side + spacing / 2, spacing)] * 2)
    return np.c_[x.ravel(), y.ravel(), np.full(x.size, z)]


def ribbon(name="ribbon"):
    """A rope of 11 particles from x = -0.1 to 0.1 that looks 16 mm wide from above."""
    rest = np.linspace((-0.1, 0, 0), (0.1, 0, 0), 11)
    means = np.array([(x, y, 0) for x in np.linspace(-0.1, 0.1, 41) for y in (-0.005, 0, 0.005)])
    elements = np.c_[np.arange(10), np.arange(1, 11)]
    gaussians = bonded(flakes(means, 0.004, GREEN), rest, elements)
    return box(name, kind="rope", particles=Particles(rest, np.full(11, 0.008)), gaussians=gaussians, elements=elements)


def posed(scene, places, joints=None, statuses=None, time_ns=0, **fields):
    """`places` has a pose [7] for each rigid object, and particles [N, 3] for each deformable."""
    objects, deformables, zeros = {}, {}, np.zeros(6)
    for item in (*scene.bodies, *scene.deformables):
        place, status = np.array(places[item.name], float), Status((statuses or {}).get(item.name, "tracked"))
        rest = zeros, np.eye(6), np.eye(6), zeros
        if item.kind == "rigid":
            particles = poses.transform_points(place, item.particles.positions)
            objects[item.name] = ObjectSnapshot(place, *rest, particles, status, 0.3, 1.0)
        else:
            turns, pose = np.tile(poses.IDENTITY[3:], (len(place), 1)), poses.make(place.mean(0))
            deformables[item.name] = DeformableSnapshot(pose, *rest, place, status, 0.3, 1.0, turns, 0 * place)
    robots = {
        robot.name: RobotSnapshot(robot.joint_names, q, 0 * q, robot.link_poses(q))
        for robot in scene.robots
        if len(q := np.array((joints or {}).get(robot.name, ()), float))
    }
    return Snapshot(time_ns, objects, robots, fields.pop("cameras", {}), deformables, **fields)

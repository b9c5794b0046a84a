"""Ropes, cloths and soft bodies for the physics tests, and fingers to hold them."""

import numpy as np
import trimesh
from physics.props import DT, G, at, change, run

from realissim.geometry import poses
from realissim.physics.elements import elements_of
from realissim.scene.deformables import deformable_object
from realissim.scene.shapes import Form, Gaussians

SPECK = Gaussians(
    np.zeros((1, 3)), np.array([[0.0, 0, 0, 1]]), np.full((1, 3), 0.001), np.ones(1), np.ones((1, 3)), np.zeros((1, 3))
)
FINGER = (0.02, 0.01, 0.04)  # m; they close along y


def rope(points=((-0.2, 0, 0.005), (0.2, 0, 0.005)), radius=0.005, **options):
    form = Form(np.array(points, float), np.zeros((0, 3), np.int32), 2 * radius)
    return deformable_object("rope", "rope", form, SPECK, **options)


def cloth(pose=None, size=(0.2, 0.2), **options):
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * [*size, 0] / 2
    form = Form(corners, np.array([[0, 1, 2], [0, 2, 3]]), 0.002)
    return deformable_object("cloth", "cloth", form, SPECK, pose=at(z=0.001) if pose is None else pose, **options)


def sponge(pose=None, size=(0.08, 0.06, 0.05), **options):
    mesh = trimesh.creation.box(size)
    form = Form(np.array(mesh.vertices), np.array(mesh.faces))
    return deformable_object("soft", "soft", form, SPECK, pose=at(z=size[2] / 2) if pose is None else pose, **options)


def finger_poses(hand, width):
    return np.array([poses.compose(hand, at(y=side * (width + FINGER[1]) / 2)) for side in (-1, 1)])


def fingers(hand, width, size=FINGER):
    return [(trimesh.creation.box(size), pose) for pose in finger_poses(hand, width)]


def move(simulator, seconds, link_poses_at):
    """`link_poses_at` takes a fraction that eases from 0 to 1. Returns the states after each step."""
    states = []
    for time in np.linspace(0, 1, round(seconds / DT) + 1)[1:]:
        simulator.step(DT, np.asarray(link_poses_at(time * time * (3 - 2 * time)))[None])
        states.append(simulator.state())
    return states


def settle(simulator, seconds, dt=DT):
    """Stops the particles again and again, which finds their rest far sooner than their own damping does."""
    for _ in range(round(seconds / DT)):
        run(simulator, max(DT, dt), dt)
        change(simulator, particle_twists=0)


def points(simulator, index=0, world=0):
    return simulator.state().particle_poses[world, simulator.scene.particle_slices[index], :3]


def masses(scene):
    return np.concatenate([elements_of(item).masses for item in scene.deformables])


def particle_energy(scene, state):
    """Without what the material stores."""
    return masses(scene) @ (G * state.particle_poses[0, :, 2] + (state.particle_twists[0, :, :3] ** 2).sum(1) / 2)

"""Small scenes for the physics tests. Nothing here is rendered, so nothing has Gaussians."""

import numpy as np
import trimesh

from realissim.geometry import poses
from realissim.physics.simulator import Simulator
from realissim.scene.description import Scene, SceneObject
from realissim.scene.robot import Link, Robot
from realissim.scene.shapes import Gaussians, Particles, Surface

G = 9.81
DT = 1 / 30
UNSEEN = Gaussians(
    np.zeros((0, 3)), np.zeros((0, 4)), np.zeros((0, 3)), np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3))
)


def at(x=0.0, y=0.0, z=0.0, turn=(0, 0, 0)):
    return poses.make([x, y, z], poses.quaternion_from_rotvec(np.array(turn, float)))


def surface_of(mesh):
    return Surface(np.array(mesh.vertices), np.array(mesh.faces, np.int32))


def solid(mesh, pose, *, mass=0.2, friction=0.5, kind="rigid"):
    center, inertia = np.zeros(3), np.eye(3)
    if kind == "rigid":
        center, inertia = mesh.center_mass, mesh.moment_inertia * mass / mesh.mass
    particles = Particles(center[None], np.array([0.005]))
    return SceneObject("solid", kind, particles, UNSEEN, surface_of(mesh), pose, mass, center, inertia, friction)


def box(pose, size=(0.06, 0.06, 0.06), **options):
    return solid(trimesh.creation.box(size), pose, **options)


def ball(pose, radius=0.03, **options):
    return solid(trimesh.creation.icosphere(4, radius), pose, **options)


def lumpy_slab(pose):
    """A 120 x 80 x 40 mm block as a scan gives it: spheres of 6 mm radius, each up to 2 mm out of place."""
    grid = np.stack(np.meshgrid(*(np.linspace(-half, half, n) for half, n in ((54, 11), (34, 7), (14, 4)))), -1)
    centers = (grid.reshape(-1, 3) + np.random.default_rng(0).uniform(-2, 2, (308, 3))) / 1000
    inertia = 0.2 / 12 * np.diag([0.008, 0.016, 0.0208])
    particles = Particles(centers, np.full(len(centers), 0.006))
    return SceneObject("slab", "rigid", particles, UNSEEN, None, pose, 0.2, np.zeros(3), inertia, 0.5)


def bin_of_plates(wall):
    """Five overlapping plates: 200 mm square and 100 mm deep, the top of the floor at z = 0."""
    plates = [((0.2, 0.2, wall), (0, 0, -wall / 2))]
    for side in (-0.1, 0.1):
        plates += [((wall, 0.2, 0.1), (side, 0, 0.05)), ((0.2, wall, 0.1), (0, side, 0.05))]
    return trimesh.util.concatenate([trimesh.creation.box(size).apply_translation(shift) for size, shift in plates])


def rod(radius=0.007):
    """Upright, 100 mm long, its frame at the lower end."""
    return trimesh.creation.cylinder(radius, 0.1, sections=48).apply_translation([0, 0, 0.05])


def simulate(*objects, links=(), link_friction=0.4, slope=0.0, worlds=1):
    """`links` are (mesh, pose), and are placed directly. The ground falls towards +x by the angle `slope`."""
    ground = np.array([np.sin(slope), 0, np.cos(slope), 0])
    parts = tuple(Link(f"link{index}", surface_of(mesh), None) for index, (mesh, _) in enumerate(links))
    robots = (Robot("robot", parts, (), at(), (), link_friction),)
    simulator = Simulator(Scene(robots=robots, objects=objects, ground=ground), worlds)
    if links:
        change(simulator, link_poses=[pose for _, pose in links], link_active=True)
    return simulator


def change(simulator, **values):
    state = simulator.state()
    for name, value in values.items():
        getattr(state, name)[:] = value
    simulator.amend(state)


def run(simulator, seconds, dt=DT, link_velocity=None):
    """Returns the states after each step."""
    states = []
    for _ in range(round(seconds / dt)):
        link_poses = simulator.state().link_poses
        if link_velocity is not None:
            link_poses[..., :3] += np.asarray(link_velocity) * dt
        simulator.step(dt, link_poses)
        states.append(simulator.state())
    return states


def pose_of(simulator, body=0):
    return simulator.state().body_poses[0, body]


def tilt(pose):
    """The angle between the body's z and the world's."""
    axis = poses.rotate(pose[3:], np.array([0.0, 0.0, 1.0]))
    return np.arctan2(np.hypot(*axis[:2]), axis[2])


def angular_momentum(body, pose, twist):
    axes = poses.rotation_matrix(pose[3:])
    return axes @ body.inertia @ axes.T @ twist[3:]


def energy(scene, state):
    total = 0.0
    for body, pose, twist in zip(scene.bodies, state.body_poses[0], state.body_twists[0], strict=True):
        total += body.mass * (G * poses.transform_points(pose, body.center_of_mass)[2] + twist[:3] @ twist[:3] / 2)
        total += twist[3:] @ angular_momentum(body, pose, twist) / 2
    return total

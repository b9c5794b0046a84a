"""Bodies on the ground and against each other, compared with closed forms."""

import numpy as np
import pytest
import trimesh
from physics.props import (
    DT,
    G,
    angular_momentum,
    at,
    ball,
    bin_of_plates,
    box,
    change,
    energy,
    lumpy_slab,
    pose_of,
    run,
    simulate,
    solid,
    tilt,
)

from realissim.geometry import poses

FLAT = (0.1, 0.1, 0.02)


def on_slope(slope, height, yaw=0.0):
    return poses.compose(at(turn=(0, slope, 0)), at(z=height, turn=(0, 0, yaw)))


def test_a_box_rests_at_half_its_height():
    simulator = simulate(box(at(0.5, -0.3, 0.05)))
    state = run(simulator, 1)[-1]
    np.testing.assert_allclose(state.body_poses[0, 0, :3], [0.5, -0.3, 0.03], atol=5e-5)
    np.testing.assert_allclose(state.body_twists, 0, atol=1e-3)


def test_a_body_falls_at_g():
    state = run(simulate(box(at(z=2))), 0.5)[-1]
    assert state.body_twists[0, 0, 2] == pytest.approx(-G * 0.5, rel=1e-4)
    assert state.body_poses[0, 0, 2] == pytest.approx(2 - G * 0.5**2 / 2, abs=0.005)


@pytest.mark.parametrize("dt", [1 / 240, 1 / 30, 0.1])
@pytest.mark.parametrize("heading", [0.0, 0.6])
def test_sliding_distance(heading, dt):
    direction = np.array([np.cos(heading), np.sin(heading)])
    simulator = simulate(box(at(z=0.01), FLAT, friction=0.3))
    change(simulator, body_twists=[*direction, 0, 0, 0, 0])
    run(simulator, 0.6, dt)
    np.testing.assert_allclose(pose_of(simulator)[:2], direction / (2 * 0.3 * G), atol=0.003)


def test_a_spinning_face_is_braked_by_friction_at_its_corners():
    body = box(at(z=0.01), FLAT)
    simulator = simulate(body)
    change(simulator, body_twists=[0, 0, 0, 0, 0, 30])
    spin = run(simulator, 0.1)[-1].body_twists[0, 0, 5]
    lever = (30 - spin) / 0.1 * body.inertia[2, 2] / (0.5 * body.mass * G)
    assert lever == pytest.approx(0.1 / np.sqrt(2), rel=0.02)
    assert np.abs(pose_of(simulator)[:2]).max() < 0.001


@pytest.mark.parametrize("share", [0.5, 0.95])
def test_no_creep_under_the_friction_limit(share):
    slope = np.arctan(share * 0.5)
    simulator = simulate(box(on_slope(slope, 0.01, yaw=0.4), FLAT), slope=slope)
    settled = run(simulator, 0.5)[-1].body_poses
    later = run(simulator, 20)[-1].body_poses
    assert np.abs(later - settled).max() < 5e-5


def test_acceleration_above_the_friction_limit():
    slope = np.arctan(0.6)
    simulator = simulate(box(on_slope(slope, 0.01, yaw=0.4), FLAT), slope=slope)
    speed = np.linalg.norm(run(simulator, 1)[-1].body_twists[0, 0, :3])
    assert speed == pytest.approx(G * (np.sin(slope) - 0.5 * np.cos(slope)), rel=0.01)


def test_a_ball_rolls_at_five_sevenths_of_the_sliding_rate():
    simulator = simulate(ball(on_slope(0.5, 0.03)), slope=0.5)
    twist = run(simulator, 0.2)[-1].body_twists[0, 0]
    speed = np.linalg.norm(twist[:3])
    assert speed == pytest.approx(5 / 7 * G * np.sin(0.5) * 0.2, rel=0.08)  # each facet costs a little
    assert twist[4] * 0.03 == pytest.approx(speed, rel=0.03)


@pytest.mark.parametrize(("excess", "ends_at"), [(-0.5, 0), (0.5, 90)])
def test_toppling_angle(excess, ends_at):
    angle = np.arctan(0.04 / 0.1) + np.radians(excess)
    on_edge = poses.compose(at(turn=(0, angle, 0)), at(-0.02, 0, 0.05))
    simulator = simulate(box(on_edge, (0.04, 0.06, 0.1), friction=0.9))
    run(simulator, 2)
    assert np.degrees(tilt(pose_of(simulator))) == pytest.approx(ends_at, abs=0.1)


@pytest.mark.parametrize(("shift", "yaw"), [(0, 0), (0.008, 0), (0.004, 0.5)])
def test_a_stack_rests(shift, yaw):
    starts = [at(shift * level, 0, 0.03 + 0.06 * level, (0, 0, yaw * level)) for level in range(4)]
    simulator = simulate(*(box(start) for start in starts))
    settled = run(simulator, 1)[-1].body_poses[0]
    later = run(simulator, 4)[-1].body_poses[0]
    np.testing.assert_allclose(later[:, :3], np.array(starts)[:, :3], atol=6e-4)
    assert np.abs(later - settled)[:, :3].max() < 5e-5


def test_crossed_edges_carry_a_body():
    """No corner of either touches the other."""
    rails = [box(at(x, 0, 0.05, (0, np.pi / 4, 0)), (0.02, 0.3, 0.02), kind="static") for x in (-0.043, 0.051)]
    height = 0.05 + 0.01 * np.sqrt(2) + 0.005
    simulator = simulate(box(at(0, 0.003, height + 0.002), (0.2, 0.008, 0.01)), *rails)
    run(simulator, 1)
    assert pose_of(simulator)[2] == pytest.approx(height, abs=2e-4)


def test_a_collision_keeps_momentum():
    bodies = box(at(0, 0, 5), mass=0.3), box(at(0.1, 0.02, 5.01, (0.2, 0.3, 0.1)), mass=0.1)
    simulator = simulate(*bodies)
    change(simulator, body_twists=[[1, 0, 0, 0, 0, 0], [-0.5, 0, 0, 0, 0, 0]])

    def level_momenta(state):
        total = np.zeros(3)
        for body, pose, twist in zip(bodies, state.body_poses[0], state.body_twists[0], strict=True):
            about_origin = angular_momentum(body, pose, twist) + np.cross(pose[:3], body.mass * twist[:3])
            total += [*(body.mass * twist[:2]), about_origin[2]]
        return total

    before, after = simulator.state(), run(simulator, 0.2)[-1]
    assert after.body_twists[0, 1, 0] > 0.3
    np.testing.assert_allclose(level_momenta(after), level_momenta(before), atol=2e-5)


def test_free_tumbling_keeps_angular_momentum_and_energy():
    body = box(at(z=50), (0.02, 0.06, 0.12))
    simulator = simulate(body)
    spin = np.array([0.3, 12, 0.2])  # near the unstable middle axis
    change(simulator, body_twists=[0, 0, 0, *spin])
    states = run(simulator, 2)
    assert min(poses.rotation_matrix(state.body_poses[0, 0, 3:])[1, 1] for state in states) < -0.9
    twist = states[-1].body_twists[0, 0]
    momentum = angular_momentum(body, states[-1].body_poses[0, 0], twist)
    np.testing.assert_allclose(momentum, body.inertia @ spin, atol=2e-3 * np.linalg.norm(momentum))
    assert momentum @ twist[3:] == pytest.approx(spin @ body.inertia @ spin, rel=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_a_dropped_heap_gains_no_energy_and_comes_to_rest(seed):
    random = np.random.default_rng(seed)
    starts = [at(*random.uniform(-0.01, 0.01, 2), 0.06 + 0.11 * level, random.normal(size=3)) for level in range(3)]
    simulator = simulate(*(box(start, (0.04, 0.05, 0.07), mass=random.uniform(0.05, 0.5)) for start in starts))
    states = [simulator.state(), *run(simulator, 3)]
    energies = np.array([energy(simulator.scene, state) for state in states])
    assert np.diff(energies).max() < 1e-3 * energies[0]
    assert np.abs(states[-1].body_twists[..., :3]).max() < 1e-3


def open_tray():
    mesh = trimesh.creation.box((0.2, 0.2, 0.1)).apply_translation([0, 0, 0.05])
    mesh.update_faces(mesh.face_normals[:, 2] < 0.5)
    return mesh


@pytest.mark.parametrize("mesh", [bin_of_plates(0.001), open_tray()], ids=["1 mm walls", "walls of no thickness"])
@pytest.mark.parametrize("seed", range(3))
def test_a_bin_holds_what_is_thrown_in(mesh, seed):
    random = np.random.default_rng(seed)
    cube = box(at(0, 0, 0.26, random.normal(size=3)), (0.03, 0.03, 0.03), friction=0.1)  # too little to lean
    simulator = simulate(cube, solid(mesh, at(z=0.2), kind="static", friction=0.1))
    change(simulator, body_twists=[2 * np.cos(seed), 2 * np.sin(seed), -1.5, 0, 0, 0])
    run(simulator, 1.5, DT)
    assert np.abs(pose_of(simulator)[:2]).max() < 0.0853
    assert pose_of(simulator)[2] == pytest.approx(0.215, abs=3e-4)


def test_a_body_of_particles_alone_lies_flat_and_still():
    simulator = simulate(lumpy_slab(at(z=0.03, turn=(0.05, -0.03, 1))))
    settled = run(simulator, 1)[-1].body_poses[0, 0]
    assert settled[2] == pytest.approx(0.021, abs=0.0015)
    assert np.degrees(tilt(settled)) < 1
    assert np.abs(run(simulator, 3)[-1].body_poses[0, 0] - settled).max() < 2e-5
    change(simulator, body_twists=[0.5, 0.2, 0, 0, 0, 3])
    assert max(abs(tilt(state.body_poses[0, 0]) - tilt(settled)) for state in run(simulator, 0.3)) < 0.002

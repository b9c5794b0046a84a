"""Kinematic robot links against bodies, and overlaps that are there before a step."""

import numpy as np
import pytest
import trimesh
from physics.props import DT, at, box, change, lumpy_slab, pose_of, rod, run, simulate, tilt

from realissim.geometry import poses

BLOCK = (0.1, 0.1, 0.04)


def pushed_block(x, y=0.0, z=0.01, yaw=0.0, **options):
    return simulate(box(at(z=0.02, turn=(0, 0, yaw)), BLOCK), links=[(rod(), at(x, y, z))], **options)


def test_a_rod_pushes_a_block_ahead_of_it():
    simulator = pushed_block(-0.07)
    state = run(simulator, 1, link_velocity=[0.1, 0, 0])[-1]
    assert state.body_poses[0, 0, 0] == pytest.approx(0.03 + 0.007 + 0.05, abs=3e-4)
    np.testing.assert_allclose(state.body_twists[0, 0, :3], [0.1, 0, 0], atol=0.003)


def test_a_fast_rod_does_not_pass_through():
    simulator = pushed_block(-0.15)
    run(simulator, 0.1, dt=0.1, link_velocity=[2, 0, 0])
    assert pose_of(simulator)[0] > 0.05 + 0.056


def test_an_inactive_link_touches_nothing():
    simulator = pushed_block(-0.07)
    change(simulator, link_active=False)
    state = run(simulator, 1, link_velocity=[0.1, 0, 0])[-1]
    assert abs(state.body_poses[0, 0, 0]) < 1e-5
    assert state.link_poses[0, 0, 0] == pytest.approx(0.03, abs=1e-5)


@pytest.mark.parametrize("z", [0.01, -0.02], ids=["tip on the face", "side across both edges"])
def test_a_rod_slides_along_a_face_without_catching(z):
    simulator = pushed_block(-0.0571, -0.04, z)
    run(simulator, 0.8, link_velocity=[0, 0.1, 0])
    assert np.abs(pose_of(simulator)[:2]).max() < 5e-5


def test_a_rod_pushes_on_a_corner():
    reach = 0.05 * np.sqrt(2) + 0.007
    simulator = pushed_block(-reach - 0.002, yaw=np.pi / 4)
    run(simulator, 0.2, link_velocity=[0.05, 0, 0])
    np.testing.assert_allclose(pose_of(simulator)[:2], [0.008, 0], atol=3e-4)


def test_an_off_centre_push_hardly_depends_on_dt():
    ends = []
    for dt in (1 / 240, 1 / 30, 0.1):
        simulator = pushed_block(-0.06, 0.02)
        run(simulator, 0.8, dt, link_velocity=[0.08, 0, 0])
        ends.append(pose_of(simulator))
    assert poses.rotvec_from_quaternion(ends[0][3:])[2] < -0.2
    differences = np.array([poses.displacement(ends[0], end) for end in ends])
    assert np.abs(differences[:, :3]).max() < 0.001
    assert np.abs(differences[:, 3:]).max() < 0.02


@pytest.mark.parametrize(("height", "topples"), [(0.02, False), (0.08, True)])
def test_a_push_topples_a_box_above_half_its_width_over_friction(height, topples):
    simulator = simulate(box(at(z=0.05), (0.04, 0.08, 0.1)), links=[(rod(), at(-0.03, 0, height))], link_friction=0)
    if not topples:  # only the tip may touch, so the rod lies level
        change(simulator, link_poses=at(-0.023, 0, height, (0, -np.pi / 2, 0)))
    states = run(simulator, 1.2, link_velocity=[0.05, 0, 0])
    assert (max(tilt(state.body_poses[0, 0]) for state in states) > 1) == topples


def test_a_rod_pushes_a_body_of_particles():
    simulator = simulate(lumpy_slab(at(z=0.022)), links=[(rod(), at(0, -0.06, 0.01))])
    run(simulator, 0.6, link_velocity=[0, 0.1, 0])
    assert pose_of(simulator)[1] == pytest.approx(0.048, abs=0.003)


@pytest.mark.parametrize(("friction", "height"), [(0.8, 0.13), (0.0, 0.03)])
def test_two_fingers_lift_by_friction(friction, height):
    finger = trimesh.creation.box((0.01, 0.02, 0.03))
    links = [(finger, at(-0.037, 0, 0.035)), (finger, at(0.037, 0, 0.035))]
    simulator = simulate(box(at(z=0.03)), links=links, link_friction=friction)
    run(simulator, 0.2, link_velocity=[[0.0115, 0, 0], [-0.0115, 0, 0]])
    run(simulator, 1, link_velocity=[0, 0, 0.1])
    run(simulator, 2)
    assert pose_of(simulator)[2] == pytest.approx(height, abs=0.002)


@pytest.mark.parametrize("depth", [0.002, 0.006, 0.015, 0.04])
def test_an_overlap_with_a_link_gives_no_speed(depth):
    simulator = pushed_block(-0.057 + depth, 0.01)
    states = [simulator.state(), *run(simulator, 1)]
    assert max(np.abs(state.body_twists[..., :3]).max() for state in states) < 0.002
    moves = np.diff([state.body_poses[0, 0, :3] for state in states], axis=0)
    assert np.linalg.norm(moves, axis=1).max() < 0.012 * DT


def test_an_overlap_with_a_link_is_eased_out():
    simulator = pushed_block(-0.053)
    run(simulator, 1)
    assert pose_of(simulator)[0] == pytest.approx(0.004, abs=2e-4)


def test_an_overlapping_link_still_pushes():
    simulator = pushed_block(-0.052)
    state = run(simulator, 0.2, link_velocity=[0.1, 0, 0])[-1]
    assert 0.02 <= state.body_poses[0, 0, 0] <= 0.0225
    assert state.body_twists[0, 0, 0] == pytest.approx(0.1, abs=0.003)


def test_overlapping_bodies_part_without_speed():
    simulator = simulate(box(at(z=0.03)), box(at(0.055, 0.01, 0.03)))
    states = run(simulator, 1)
    assert max(np.abs(state.body_twists[..., :3]).max() for state in states) < 0.003
    assert pose_of(simulator, 1)[0] - pose_of(simulator)[0] == pytest.approx(0.06, abs=5e-4)


def test_a_body_sunk_in_the_ground_rises_without_a_jump():
    states = run(simulate(box(at(z=0.005, turn=(0.05, 0, 0)))), 0.5)
    assert max(state.body_poses[0, 0, 2] for state in states) < 0.031
    assert max(state.body_twists[0, 0, 2] for state in states) < 0.003
    assert states[-1].body_poses[0, 0, 2] == pytest.approx(0.03, abs=1e-4)


def test_a_link_pressed_down_through_a_body_does_not_fling_it():
    simulator = pushed_block(0.02, 0.01, 0.045)
    states = run(simulator, 0.6, link_velocity=[0, 0, -0.05]) + run(simulator, 0.6, link_velocity=[0, 0, 0.05])
    assert max(np.abs(state.body_poses[0, 0, :3] - [0, 0, 0.02]).max() for state in states) < 0.003

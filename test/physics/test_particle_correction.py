"""Visual forces on particles."""

import numpy as np
import pytest
from physics.floppy import cloth, points, rope, sponge
from physics.props import at, change, rod, run, simulate

from realissim.geometry import poses
from realissim.physics.simulator import SimulationError
from realissim.scene.state import Correction, ParticleCorrection

KINDS = [rope, cloth, sponge]


def correct(simulator, displacement, sigma=0.002, seen=True, velocity_change=0.0):
    shape = simulator.particle_displacements.shape
    stiffness = np.broadcast_to(seen / np.square(sigma), shape[:2])[..., None, None] * np.eye(3)
    particles = ParticleCorrection(np.zeros(shape) + displacement, stiffness, np.zeros(shape) + velocity_change)
    simulator.correct(Correction(np.zeros((1, 0, 6)), np.zeros((1, 0, 6, 6)), np.zeros((1, 0, 6)), particles))
    return simulator.particle_displacements[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_rigid_move_is_followed_and_leaves_no_velocity(kind):
    simulator = simulate(kind())
    run(simulator, 0.4)
    start, move = points(simulator), at(0.01, -0.005, 0, (0, 0, 0.05))
    goal = poses.transform_points(move, start)
    assert correct(simulator, goal - start) == pytest.approx(goal - start, abs=2e-4)
    assert poses.rotvec_from_quaternion(simulator.state().particle_poses[0, :, 3:])[:, 2] == pytest.approx(
        0.05, abs=0.01
    )
    run(simulator, 0.2)
    assert points(simulator) == pytest.approx(goal, abs=4e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_ground_holds(kind):
    simulator = simulate(kind())
    start = points(simulator)
    correct(simulator, [0.004, 0, -0.003], sigma=1e-4)
    assert points(simulator)[:, 2].min() > min(start[:, 2].min(), simulator.scene.objects[0].particles.radii[0]) - 1e-5
    assert (points(simulator) - start)[:, 0].mean() == pytest.approx(0.004, abs=2e-4)


def test_a_rope_does_not_shrink():
    simulator = simulate(rope())
    correct(simulator, -0.05 * points(simulator) * [1, 0, 0])
    assert np.ptp(points(simulator)[:, 0]) > 0.395


def test_the_hidden_part_of_a_rope_is_drawn_along():
    simulator = simulate(rope())
    seen = points(simulator)[:, 0] > -0.1
    assert correct(simulator, [0.005, 0, 0], seen=seen)[:, 0] == pytest.approx(0.005, abs=7e-4)


@pytest.mark.parametrize(("sigma", "least", "most"), [(0.005, -0.001, 0.001), (0.0003, 0.005, 0.007)])
def test_a_link_holds_against_a_vague_sighting_only(sigma, least, most):
    simulator = simulate(rope(), links=[(rod(), at(0, 0.012, 0.001))])
    assert least < correct(simulator, [0, 0.006, 0], sigma)[20, 1] < most


def test_a_soft_body_gives_up_a_seen_shape_slowly():
    simulator = simulate(sponge())
    run(simulator, 0.3)
    height = points(simulator)[:, 2].max()
    for _ in range(3):
        correct(simulator, -0.06 * points(simulator) * [0, 0, 1], sigma=3e-4)
    squash = height - points(simulator)[:, 2].max()
    assert squash > 0.005
    states = run(simulator, 2)
    assert height - states[0].particle_poses[0, :, 2].max() > 0.8 * squash
    assert max(np.abs(state.particle_twists[..., :3]).max() for state in states) < 0.05
    assert points(simulator)[:, 2].max() == pytest.approx(height, abs=3e-4)


def test_only_the_velocity_change_changes_the_velocity():
    simulator = simulate(rope())
    assert not correct(simulator, [0.01, 0, 0], seen=False, velocity_change=[0, 0.1, 0]).any()
    assert simulator.state().particle_twists[0] == pytest.approx(np.tile([0, 0.1, 0, 0, 0, 0], (41, 1)))


def test_a_rope_that_is_placed_by_positions_alone_lies_still():
    simulator = simulate(rope())
    state = simulator.state()
    state.particle_poses[..., :2] = state.particle_poses[..., 1::-1].copy()
    simulator.set_state(state)
    assert run(simulator, 0.2)[-1].particle_poses[..., :3] == pytest.approx(state.particle_poses[..., :3], abs=1e-4)


def test_what_is_not_finite_is_refused_and_the_state_is_kept():
    simulator = simulate(rope())
    start = points(simulator)
    with pytest.raises(ValueError, match=r"particles\.displacement"):
        correct(simulator, np.nan)
    with pytest.raises(ValueError, match="particle_twists"):
        change(simulator, particle_twists=np.inf)
    change(simulator, particle_twists=1e30)
    with pytest.raises(SimulationError, match="no longer finite"):
        simulator.step(1 / 30)
    assert points(simulator) == pytest.approx(start)
    change(simulator, particle_twists=0)
    run(simulator, 0.1)
    assert points(simulator) == pytest.approx(start, abs=1e-4)

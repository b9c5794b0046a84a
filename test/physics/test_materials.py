"""Ropes, cloths and soft bodies against theory."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from physics.floppy import cloth, finger_poses, fingers, masses, move, particle_energy, points, rope, settle, sponge
from physics.props import G, at, change, run, simulate, solid
from scipy.optimize import brentq

from realissim.geometry import poses
from realissim.physics.simulator import Simulator
from realissim.scene.deformables_lattice import cell_volumes

KINDS = [rope, cloth, sponge]


def test_a_hanging_rope_is_a_catenary():
    span, length = 0.4, 0.56
    # It starts as an arc, which hangs more than a centimetre away from the catenary.
    half = brentq(lambda angle: np.sin(angle) / angle - span / length, 0.1, 3)
    angles = np.linspace(-half, half, 200)
    arc = length / 2 / half * np.c_[np.sin(angles), 0 * angles, np.cos(half) - np.cos(angles)] + [0, 0, 0.5]
    clamps = [link for x in (-span / 2, span / 2) for link in fingers(at(x, 0, 0.5), 0.0034, (0.02, 0.01, 0.02))]
    simulator = simulate(rope(arc, 0.002, bend_stiffness=1e-8), links=clamps, link_friction=1)
    settle(simulator, 3)

    free = points(simulator)[3:-3]
    hanging = np.linalg.norm(np.diff(free, axis=0), axis=1).sum()
    reach = np.ptp(free[:, 0]) / 2
    scale = brentq(lambda a: 2 * a * np.sinh(reach / a) - hanging, 0.01, 10)
    expected = free[0, 2] + scale * (np.cosh(free[:, 0] / scale) - np.cosh(reach / scale))
    assert np.abs(free[:, 2] - expected).max() < 0.001
    assert hanging == pytest.approx(length * (len(free) - 1) / (len(free) + 5), rel=0.01)


def rope_cantilever(stiffness=2e-3, worlds=1):
    item = rope([(-0.04, 0, 0.3), (0.2, 0, 0.3)], mass=0.012, bend_stiffness=stiffness)
    clamp = fingers(at(-0.02, 0, 0.3, (np.pi / 2, 0, 0)), 0.0096, (0.04, 0.01, 0.04))
    return simulate(item, links=clamp, link_friction=1, worlds=worlds)


def sag_beyond(line, root):
    """Of the tip below the tangent at a particle, and the length between the two."""
    slope = (line[root + 1, 2] - line[root - 1, 2]) / (line[root + 1, 0] - line[root - 1, 0])
    return line[root, 2] + slope * (line[-1, 0] - line[root, 0]) - line[-1, 2], np.linalg.norm(line[-1] - line[root])


@pytest.mark.parametrize("dt", [1 / 15, 1 / 30, 1 / 500])
def test_a_rope_sags_as_a_beam_at_any_tick_rate(dt):
    simulator = rope_cantilever(8e-3)
    settle(simulator, 1.5, dt)
    sag, length = sag_beyond(points(simulator), 8)
    assert sag == pytest.approx(0.05 * G * length**4 / (8 * 8e-3), rel=0.05)


def test_stiffness_does_not_depend_on_the_number_of_steps():
    alone = rope_cantilever()
    # A stiff neighbour makes the whole world take several times as many.
    hard = rope([(0, 1, 0.005), (0.1, 1, 0.005)], stretch_stiffness=100)
    hurried = Simulator(replace(alone.scene, objects=(*alone.scene.objects, hard)))
    change(hurried, link_poses=alone.state().link_poses, link_active=True)
    for simulator in (alone, hurried):
        settle(simulator, 2)
    assert points(alone)[-1, 2] < 0.27
    assert sag_beyond(points(hurried), 12) == pytest.approx(sag_beyond(points(alone), 12), rel=0.02)


def test_each_world_has_its_own_mass_and_stiffness():
    simulator = rope_cantilever(8e-3, worlds=3)
    simulator.deformables.set_parameters(mass=[[0.012], [0.024], [0.012]], stiffness=[[1], [1], [2]])
    settle(simulator, 2)
    sags = np.array([sag_beyond(points(simulator, world=world), 8)[0] for world in range(3)])
    assert sags / sags[0] == pytest.approx([1, 2, 0.5], rel=0.05)


def test_a_soft_beam_sags_as_theory_says():
    young, side = 1.5e5, 0.03
    item = sponge(at(0.06, 0, 0.3), (0.24, side, side), youngs_modulus=young, poisson_ratio=0.1, mass=0.03)
    clamp = fingers(at(-0.03, 0, 0.3, (np.pi / 2, 0, 0)), side - 0.001, (0.06, 0.01, 0.06))
    simulator = simulate(item, links=clamp, link_friction=1)
    settle(simulator, 1.5)

    rest, now = item.particles.positions, points(simulator)
    slices = np.cumsum(np.diff(np.sort(rest[:, 0]), prepend=-1) > 0.004)[np.argsort(np.argsort(rest[:, 0]))] - 1
    line = np.array([now[slices == index].mean(0) for index in range(slices.max() + 1)])
    sag, length = sag_beyond(line, np.searchsorted(line[:, 0], 0.02))
    depth = np.ptp(rest[:, 2])
    assert sag == pytest.approx(0.03 * G / 0.24 * length**4 / (8 * young * depth**4 / 12), rel=0.15)


def test_a_strip_of_cloth_sags_as_a_plate():
    item = cloth(at(0.02, 0, 0.3), (0.16, 0.1), bend_stiffness=2e-4)
    clamp = fingers(at(-0.01, 0, 0.3, (np.pi / 2, 0, 0)), 0.0016, (0.12, 0.01, 0.2))
    simulator = simulate(item, links=clamp)
    settle(simulator, 1.5)
    tip = points(simulator)[item.particles.positions[:, 0] > 0.079]
    sag = points(simulator)[:, 2].max() - tip[:, 2].mean()
    assert sag == pytest.approx(item.mass * G / 0.016 * 0.05**4 / (8 * 2e-4), rel=0.3)


@pytest.mark.parametrize(("kind", "stiffness"), [(rope, 2.0), (cloth, 10.0)])
def test_its_own_weight_stretches_it_as_its_stiffness_says(kind, stiffness):
    options = {"stretch_stiffness": stiffness, "pose": at(0, 0, 0.5, (0, np.pi / 2, 0)), "mass": 0.01}
    item = rope([(-0.1, 0, 0), (0.1, 0, 0)], 0.001, **options) if kind is rope else cloth(**options)
    hand = at(0, 0, 0.6, (0, 0, np.pi / 2))
    simulator = simulate(item, links=fingers(hand, 0.0016, (0.3, 0.01, 0.04)), link_friction=1)
    settle(simulator, 1.5)
    along = item.particles.positions[:, 0]
    drop = 0.5 - along - points(simulator)[:, 2]
    per_length = 0.05 * G / (stiffness * (1 if kind is rope else 0.2))
    free = along > -0.06
    assert np.polyfit((0.1 - along[free]) ** 2 / 2, -drop[free], 1)[0] == pytest.approx(per_length, rel=0.15)


def test_a_twist_spreads_evenly_between_two_grips():
    hands = at(-0.1, 0, 0.3), at(0.1, 0, 0.3)
    item = rope([(-0.11, 0, 0.3), (0.11, 0, 0.3)], bend_stiffness=2e-3, twist_stiffness=1e-4)
    simulator = simulate(item, links=fingers(hands[0], 0.009) + fingers(hands[1], 0.009), link_friction=1)
    run(simulator, 0.2)
    move(simulator, 1, lambda s: [*finger_poses(hands[0], 0.009), *finger_poses(at(0.1, 0, 0.3, (2 * s, 0, 0)), 0.009)])
    placed = run(simulator, 1)[-1].particle_poses[0]
    expected = np.interp(placed[:, 0], [-0.09, 0.09], [0, 2])
    assert poses.rotvec_from_quaternion(placed[:, 3:])[:, 0] == pytest.approx(expected, abs=0.12)


def test_a_twist_travels_at_the_speed_that_its_stiffness_gives():
    radius, length, mass, stiffness = 0.01, 0.3, 0.06, 1e-5
    item = rope([(0, 0, 100), (length, 0, 100)], radius, mass=mass, bend_stiffness=1e-5, twist_stiffness=stiffness)
    simulator = simulate(item)
    state = simulator.state()
    state.particle_twists[0, :, 3] = np.cos(np.pi * item.particles.positions[:, 0] / length)
    simulator.set_state(state)
    spins = np.array([state.particle_twists[0, 0, 3] for state in run(simulator, 0.3, 0.002)])
    quarter = length / 2 / np.sqrt(stiffness / (mass / length * radius**2 / 2))
    assert 0.002 * np.argmax(spins < 0) == pytest.approx(quarter, rel=0.15)


@pytest.mark.parametrize(("poisson", "least", "most"), [(0.49, 0.98, 1.0), (0.0, 0.69, 0.73)])
def test_volume_under_a_squash(poisson, least, most):
    item = sponge(poisson_ratio=poisson, friction=0)
    plate = trimesh.creation.box((0.2, 0.2, 0.02))
    simulator = simulate(item, links=[(plate, at(z=0.06))], link_friction=0)
    move(simulator, 0.5, lambda s: [at(z=0.06 - 0.015 * s)])
    run(simulator, 0.1)
    assert points(simulator)[:, 2].max() == pytest.approx(0.035, abs=0.001)
    assert least < cell_volumes(points(simulator)[item.elements]).sum() / item.element_sizes.sum() < most
    move(simulator, 0.4, lambda s: [at(z=0.045 + 0.03 * s)])
    assert cell_volumes(points(simulator)[item.elements]) == pytest.approx(item.element_sizes, rel=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_no_energy_is_gained_in_a_fall_onto_an_edge(kind):
    ridge = solid(trimesh.creation.box((0.04, 0.4, 0.06)), at(z=0.03), kind="static")
    simulator = simulate(kind(pose=at(0.02, 0, 0.2, (0.3, 0.2, 0.1))), ridge)
    scene = simulator.scene
    start = particle_energy(scene, simulator.state())
    states = run(simulator, 3)
    energies = np.array([particle_energy(scene, state) for state in states])
    assert energies.max() <= start
    assert energies[45:].max() <= energies[20:45].max() + 1e-3 * start
    assert np.abs(states[-1].particle_twists[..., :3]).mean() < 0.004


@pytest.mark.parametrize("kind", KINDS)
def test_in_flight_it_keeps_its_momentum_and_its_particles_turn_with_it(kind):
    item = kind(pose=at(z=10))
    simulator = simulate(item)
    state, spin = simulator.state(), np.array([0.0, 0, 3])
    rest = item.particles.positions - item.center_of_mass
    state.particle_twists[0] = np.c_[np.cross(spin, rest) + np.array([0.2, 0, 0]), np.tile(spin, (len(rest), 1))]
    simulator.set_state(state)
    last = run(simulator, 0.5)[-1]
    assert masses(simulator.scene) @ last.particle_twists[0, :, :3] / item.mass == pytest.approx(
        [0.2, 0, -G / 2], abs=0.002
    )
    assert np.abs(poses.rotvec_from_quaternion(last.particle_poses[0, :, 3:]) - spin / 2).max() < 0.08
    assert np.abs(last.particle_twists[0, :, 3:].mean(0) - spin).max() < 0.15


def test_a_stiffness_that_is_too_high_is_lowered_with_a_warning(caplog):
    simulator = simulate(sponge(at(z=0.026), youngs_modulus=1e9))
    assert "`youngs_modulus` is too high" in caplog.text
    run(simulator, 0.3)
    assert np.ptp(points(simulator), axis=0) == pytest.approx([0.079, 0.059, 0.049], abs=0.001)


@pytest.mark.parametrize(
    "wrong", [{"mass": 0}, {"stiffness": np.nan}, {"friction": -1}, {"stiffness": 1e4}, {"mass": [1, 2, 3]}]
)
def test_wrong_parameters_are_refused(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))}|broadcast"):
        simulate(rope(), worlds=2).deformables.set_parameters(**wrong)

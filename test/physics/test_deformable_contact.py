"""Ropes, cloths and soft bodies against the ground, links, bodies and each other."""

import numpy as np
import pytest
import trimesh
from physics.floppy import cloth, masses, move, points, rope, sponge
from physics.props import G, at, ball, box, change, pose_of, rod, run, simulate, solid
from scipy.spatial.distance import cdist

from realissim.geometry import poses

KINDS = [rope, cloth, sponge]


def on_slope(kind, slope, **options):
    item = kind()
    return kind(pose=poses.compose(at(turn=(0, slope, 0)), item.pose), **options)


@pytest.mark.parametrize("kind", KINDS)
def test_each_world_sticks_or_slides_by_its_own_friction(kind):
    slope = 0.3
    simulator = simulate(on_slope(kind, slope), slope=slope, worlds=2)
    simulator.deformables.set_parameters(friction=[[0.36], [0.2]])
    before = run(simulator, 0.5)[-1]
    after = run(simulator, 0.5)[-1]
    assert np.abs(after.particle_poses - before.particle_poses)[0, :, :3].max() < 2e-5
    gained = np.linalg.norm((after.particle_twists - before.particle_twists)[1, :, :3].mean(0))
    assert gained == pytest.approx(0.5 * G * (np.sin(slope) - 0.2 * np.cos(slope)), rel=0.02)


def test_a_rope_stays_in_the_curve_in_which_it_was_laid():
    angles = np.linspace(0, 5, 100)
    simulator = simulate(rope(np.c_[0.05 * np.cos(angles), 0.05 * np.sin(angles), 0.005 + 0 * angles]))
    start = points(simulator)
    run(simulator, 1)
    assert points(simulator) == pytest.approx(start, abs=1e-4)


def test_what_starts_in_the_ground_rises_without_a_jump():
    simulator = simulate(sponge(at(z=0.021)))
    heights = [state.particle_poses[0, :, 2].min() for state in run(simulator, 0.5)]
    assert heights[-1] > 0
    assert max(heights) < 0.001


@pytest.mark.parametrize("kind", [rope, sponge])
def test_a_needle_does_not_slip_between_the_particles(kind):
    item = rope([(-0.5, 0, 0.002), (0.5, 0, 0.002)], 0.002) if kind is rope else sponge()
    along = np.unique(item.particles.positions[:, 0].round(3))
    x = along[len(along) // 2] + 0.005
    simulator = simulate(item, links=[(rod(0.001), at(x, -0.04, 0.001))])
    move(simulator, 1, lambda s: [at(x, -0.04 + 0.08 * s, 0.001)])
    now = points(simulator)
    assert now[np.abs(now[:, 0] - x) < 0.012, 1].min() > 0.025


def test_the_particles_that_a_link_presses_on_are_known():
    simulator = simulate(rope(), links=[(rod(), at(0, -0.013, 0.001))], worlds=2)
    for y in (-0.011, -0.009, -0.007):
        simulator.step(1 / 30, np.array([[at(0, y, 0.001)], [at(0, -0.013, 0.001)]]))
    pressed, spared = simulator.particle_contacts()
    assert pressed[20] == pytest.approx([0, 1, 0], abs=0.15)
    assert not pressed[:18].any()
    assert not spared.any()


def test_a_needle_holds_up_a_cloth():
    simulator = simulate(cloth(at(z=0.205)), links=[(rod(0.001), at(0.003, 0.002, 0.1))])
    run(simulator, 1.5)
    heights = points(simulator)[:, 2]
    assert heights.max() > 0.19
    assert heights.min() < 0.13


@pytest.mark.parametrize("height", [0.004, 0.001, -0.003])
def test_a_rod_that_presses_on_a_cloth_drags_it(height):
    simulator = simulate(cloth(), links=[(rod(), at(0.07, 0, 0.02))])
    start = points(simulator)
    under = np.linalg.norm(start - [0.07, 0, 0], axis=1).argmin()
    states = move(simulator, 0.3, lambda s: [at(0.07, 0, 0.02 + (height - 0.02) * s)])
    states += move(simulator, 0.8, lambda s: [at(0.07 + 0.1 * s, 0, height)])
    assert points(simulator)[under, 0] - start[under, 0] == pytest.approx(0.1, abs=0.005)
    assert (points(simulator) - start)[:, 0].min() > 0.07
    assert max(np.abs(state.particle_twists[..., :3]).max() for state in states) < 0.8


def test_a_cloth_that_is_pushed_wrinkles():
    simulator = simulate(cloth(), links=[(rod(), at(-0.08, 0, 0.002))])
    move(simulator, 1, lambda s: [at(-0.08 + 0.08 * s, 0, 0.002)])
    assert points(simulator)[:, 2].max() > 0.012
    assert points(simulator)[:, 0].max() < 0.14


def test_a_sponge_bears_a_block_and_gives_as_its_modulus_says():
    item = sponge(youngs_modulus=2e4, poisson_ratio=0, mass=0.02)
    simulator = simulate(item, box(at(z=0.0605), (0.1, 0.08, 0.02), mass=0.5))
    states = run(simulator, 2)
    height, area = np.ptp(item.particles.positions[:, 2]), np.ptp(item.particles.positions[:, :2], axis=0).prod()
    assert 0.06 - pose_of(simulator)[2] == pytest.approx(0.51 * G * height / (2e4 * area), rel=0.15)
    assert states[-1].body_poses == pytest.approx(states[-15].body_poses, abs=1e-4)


def test_a_sponge_that_lands_on_a_light_block_does_not_make_it_jump():
    simulator = simulate(sponge(at(z=0.15), mass=0.1), box(at(z=0.01), (0.1, 0.1, 0.02), mass=0.02))
    heights = np.array([state.body_poses[0, 0, 2] for state in run(simulator, 1, 1 / 120)])
    assert heights.min() > 0.0085
    assert heights.max() < 0.0105
    assert points(simulator)[:, 2].min() == pytest.approx(0.02, abs=0.001)


def test_a_collision_with_a_body_keeps_the_momentum():
    simulator = simulate(sponge(at(z=10), mass=0.05), box(at(-0.09, 0, 10), mass=0.1))
    change(simulator, body_twists=[0.5, 0, 0, 0, 0, 0])
    last = run(simulator, 0.3)[-1]
    theirs = masses(simulator.scene) @ last.particle_twists[0, :, 0]
    assert theirs > 0.015
    assert theirs + 0.1 * last.body_twists[0, 0, 0] == pytest.approx(0.05, rel=0.02)


def test_a_link_pushes_a_body_through_a_sponge():
    simulator = simulate(
        sponge(), box(at(0.075, 0, 0.02), (0.06, 0.1, 0.04)), links=[(rod(0.01), at(-0.055, 0, 0.003))]
    )
    move(simulator, 1, lambda s: [at(-0.055 + 0.05 * s, 0, 0.003)])
    assert 0.1 < pose_of(simulator)[0] < 0.116


def test_a_cloth_carries_a_body_that_lies_on_it():
    simulator = simulate(cloth(), box(at(-0.03, 0, 0.022), (0.04,) * 3, mass=0.02), links=[(rod(), at(0.08, 0, 0.002))])
    move(simulator, 1, lambda s: [at(0.08 + 0.1 * s, 0, 0.002)])
    assert pose_of(simulator)[:3] == pytest.approx([0.07, 0, 0.022], abs=0.008)


def test_a_cloth_covers_a_ball():
    simulator = simulate(cloth(at(z=0.07)), ball(at(z=0.03)))
    run(simulator, 1)
    distances = np.linalg.norm(points(simulator) - pose_of(simulator)[:3], axis=1)
    assert 0.03 < distances.min() < 0.033
    assert points(simulator)[:, 2].min() < 0.005


def test_a_rope_lies_across_itself():
    t = np.linspace(-2.6, 2.6, 200)
    loop = np.c_[0.04 * t - 0.08 * np.sin(t), 0.06 * np.cos(t), 0.025 + 0.006 * t]
    simulator = simulate(rope(loop, bend_stiffness=2e-6))
    run(simulator, 1)
    now = points(simulator)
    apart = np.abs(np.subtract.outer(*[np.arange(len(now))] * 2)) > 4
    assert cdist(now, now)[apart].min() > 0.0095
    assert now[:, 2].max() == pytest.approx(0.015, abs=0.001)


def test_a_folded_cloth_lies_on_itself():
    item = cloth()
    simulator = simulate(item)
    state, x = simulator.state(), item.particles.positions[:, 0]
    angles = np.clip(x / 0.01, 0, np.pi)
    state.particle_poses[0, :, 0] = np.minimum(x, 0) + 0.01 * np.sin(angles) - np.maximum(x - 0.01 * np.pi, 0)
    state.particle_poses[0, :, 2] = 0.011 - 0.01 * np.cos(angles)
    simulator.set_state(state)
    run(simulator, 1)
    flap = points(simulator)[(x > 0.08) & (np.abs(item.particles.positions[:, 1]) < 0.08)]
    assert flap[:, 0].max() < -0.02
    assert flap[:, 2].min() == pytest.approx(0.003, abs=3e-4)


def test_deformables_lie_on_each_other():
    pile = sponge(size=(0.12, 0.12, 0.04)), cloth(at(z=0.05)), rope([(-0.05, 0, 0.07), (0.05, 0, 0.07)])
    simulator = simulate(*pile)
    run(simulator, 1)
    top = np.sort(points(simulator, 0)[:, 2])[-20]
    sheet = points(simulator, 1)
    assert sheet[np.abs(sheet[:, :2]).max(1) < 0.05, 2].min() == pytest.approx(top + 0.0015, abs=0.001)
    assert points(simulator, 2)[:, 2].min() == pytest.approx(top + 0.0075, abs=0.0015)


def test_a_thin_shelf_stops_a_thrown_rope():
    shelf = solid(trimesh.creation.box((0.6, 0.2, 0.001)), at(z=0.1), kind="static")
    simulator = simulate(rope(pose=at(z=0.3)), shelf)
    change(simulator, particle_twists=[0, 0, -4, 0, 0, 0])
    run(simulator, 0.5)
    assert points(simulator)[:, 2] == pytest.approx(0.1055, abs=5e-4)

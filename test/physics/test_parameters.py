"""Restitution, the centre of mass and the links' friction, each world with its own."""

from dataclasses import replace

import numpy as np
import pytest
from physics.floppy import rope
from physics.props import at, box, change, rod, run, simulate, tilt


def test_a_dropped_box_rebounds_by_its_restitution_squared_and_comes_to_rest():
    simulator, restitution = simulate(box(at(z=0.13)), worlds=3), np.array([0, 0.4, 0.7])
    simulator.model.set_parameters(restitution=restitution[:, None])
    heights = np.array([state.body_poses[:, 0, 2] - 0.03 for state in run(simulator, 0.4, dt=0.005)])
    np.testing.assert_allclose(heights[29:].max(0), 0.1 * restitution**2, atol=0.003)
    np.testing.assert_allclose(run(simulator, 1.5)[-1].body_twists, 0, atol=1e-4)


def test_a_collision_keeps_momentum_and_parts_by_the_larger_restitution():
    lively = replace(box(at(0.08, 0, 0.03), friction=0), restitution=0.6)
    simulator = simulate(box(at(z=0.03), friction=0), lively)
    change(simulator, body_twists=[[0.5, 0, 0, 0, 0, 0], [0] * 6])
    first, second = run(simulator, 0.2)[-1].body_twists[0, :, 0]
    assert first + second == pytest.approx(0.5, rel=1e-3) and second - first == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("others", [(), (rope(((0.05, -0.1, 0.005), (0.05, 0.1, 0.005))),)], ids=["alone", "rope"])
def test_a_worlds_centre_of_mass_acts_as_the_scenes_does(others):
    block, center = box(at(z=0.01), (0.06, 0.1, 0.02)), np.array([0.005, 0.025, 0])
    links = [(rod(), at(-0.04, 0, 0.002))]
    declared = simulate(replace(block, center_of_mass=center), *others, links=links)
    varied = simulate(block, *others, links=links, worlds=2)
    varied.model.set_parameters(center_of_mass=[[[0, 0, 0]], [center]])
    expected, found = (run(each, 0.4, link_velocity=[0.1, 0, 0])[-1].body_poses[:, 0] for each in (declared, varied))
    np.testing.assert_allclose(found[1], expected[0], atol=0.004)
    assert abs(found[0, 5]) < 0.02 < 0.08 < found[1, 5]


def test_a_centre_of_mass_beyond_the_support_tips_a_body():
    pedestal = box(at(z=0.02), (0.03, 0.1, 0.04), kind="static")
    simulator = simulate(box(at(z=0.045), (0.1, 0.05, 0.01)), pedestal, worlds=2)
    simulator.model.set_parameters(center_of_mass=[[[0.01, 0, 0]], [[0.02, 0, 0]]])
    stays, tips = map(tilt, run(simulator, 0.5)[-1].body_poses[:, 0])
    assert stays < 0.01 and tips > 0.3


def test_only_a_rough_link_drags_a_body_along():
    simulator = simulate(box(at(z=0.01), (0.06, 0.2, 0.02)), links=[(rod(), at(-0.037, 0, 0.002))], worlds=2)
    simulator.model.set_parameters(link_friction=[[0], [1]])
    smooth, rough = run(simulator, 0.2, link_velocity=[0.1, 0.05, 0])[-1].body_poses[:, 0, 1]
    assert abs(smooth) < 0.001 and rough > 0.005


def test_one_bad_parameter_changes_none():
    model = simulate(box(at(z=0.03))).model
    for bad, name in (({"restitution": 1.5}, "restitution"), ({"center_of_mass": np.nan}, "centre of mass")):
        with pytest.raises(ValueError, match=name):
            model.set_parameters(friction=0.1, **bad)
    assert model.friction.tolist() == [[0.5]]

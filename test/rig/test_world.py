from dataclasses import replace

import numpy as np
import pytest

from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.model import STEP_NS
from realissim.rig.scenarios import stage
from realissim.rig.world import World

pytestmark = pytest.mark.usefixtures("mujoco")


def run(world, seconds):
    for _ in range(round(seconds * 1e9 / STEP_NS)):
        world.step()


def test_inverse_kinematics_puts_the_tip_there():
    world = stage("push").world
    for goal in np.random.default_rng(0).uniform((0.15, -0.25, 0.0), (0.5, 0.25, 0.15), (20, 3)):
        world.place_arm(arm.joints_for_tip(goal))
        assert poses.displacement(poses.make(goal), world.link_pose(arm.TOOL_LINK)) == pytest.approx(0, abs=1e-9)
    with pytest.raises(ValueError, match="cannot reach"):
        arm.joints_for_tip(np.array([0.7, 0, 0]))


def test_the_arm_follows_its_targets_without_sag():
    world = stage("push").world
    target = arm.joints_for_tip(np.array([0.3, 0.1, 0.15]))
    world.set_joint_targets(target)
    run(world, 0.4)
    assert world.time_ns == 400_000_000
    assert world.joint_positions == pytest.approx(target, abs=1e-4)
    assert world.joint_velocities == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("friction", [0.25, 0.5])
def test_a_prop_has_the_mass_and_friction_that_the_truth_reports(friction):
    layout = stage("push").world.layout
    prop = replace(layout.props[0], friction=friction)
    world = World(replace(layout, props=(prop,)))
    assert world.model.body(prop.name).mass[0] == pytest.approx(prop.mass, rel=1e-4)
    world.data.joint(prop.name).qvel[0] = 0.8
    run(world, 0.5)
    slid = world.prop_pose(prop.name)[0] - prop.pose[0]
    assert slid == pytest.approx(0.8**2 / (2 * friction * 9.81), rel=0.05)

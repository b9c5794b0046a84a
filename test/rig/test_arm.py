import numpy as np
import pytest

from realissim import sample
from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.scenarios import stage
from realissim.scene.loader import load_scene


def test_the_twins_forward_kinematics_agree_with_mujocos(mujoco):
    (robot,) = load_scene(sample.SCENE).robots
    world = stage("push").world
    assert robot.joint_names == arm.JOINTS
    assert len(robot.links) == 7
    for positions in np.random.default_rng(0).uniform(-2, 2, (20, len(arm.JOINTS))):
        world.place_arm(positions)
        expected = np.array([world.link_pose(link.name) for link in robot.links])
        assert poses.displacement(expected, robot.link_poses(positions)) == pytest.approx(0, abs=1e-6)

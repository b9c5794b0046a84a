"""The scene, the limits and the controller of each example in config/ agree with each other."""

from pathlib import Path

import pytest
import yaml
from arms import FR3, UR5

from realissim.scene.loader import load_scene

CONFIG = Path(__file__).parents[1] / "config"


@pytest.mark.parametrize(("arm", "name", "urdf"), [("franka", "franka", FR3), ("ur5", "ur", UR5)], ids=["FR3", "UR5"])
def test_the_controller_takes_what_the_scene_sends(arm, name, urdf):
    (robot,) = load_scene(CONFIG / f"{arm}_realsense.yaml", {name: urdf}).robots
    ((controller, entry),) = yaml.safe_load((CONFIG / f"{arm}_controller.yaml").read_text()).items()
    settings = entry["ros__parameters"]
    assert robot.command_topic == f"/{controller}/joint_trajectory"
    assert tuple(settings["joints"]) == robot.controlled_joints == tuple(robot.joint_limits)
    assert settings["interpolate_from_desired_state"] is True

    for_each_joint = settings["gains" if settings["command_interfaces"] == ["effort"] else "constraints"]
    assert list(for_each_joint) == settings["joints"]
    assert {type(value) for each in for_each_joint.values() for value in each.values()} == {float}  # ROS is strict
    for joint in robot.joints:
        if limits := robot.joint_limits.get(joint.name):
            assert limits.max_velocity < joint.max_velocity
            assert limits.max_acceleration and limits.max_jerk

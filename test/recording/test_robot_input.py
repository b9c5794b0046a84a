import numpy as np
import pytest
from recording import lab
from recording.lab import JOINTS, START, Live

from realissim.recording.messages import MS, SECOND
from realissim.recording.robot_input import RobotInput
from realissim.scene.loader import load_scene


def positions(live, now_ns):
    return live.observe(now_ns).joints.get("arm")


def test_positions_are_interpolated_and_barely_extrapolated():
    live = Live(robot=True)
    assert positions(live, START) is None
    for step in range(5):
        live.move(START + step * 10 * MS)
    for now, shown in ((13, 13), (47, 47), (90, 52), (500, 40)):
        assert positions(live, START + now * MS) == pytest.approx(lab.joint_positions(START + shown * MS))
    assert live.health(START + SECOND, "arm").state == "stale"


def test_nan_positions_are_skipped():
    live = Live(robot=True)
    live.move(START, positions=[1, 2, 3])
    live.move(START + 10 * MS, positions=[np.nan, 2.5, np.inf])
    live.move(START + 11 * MS, positions=[])
    assert positions(live, START + 10 * MS) == pytest.approx([1, 2.5, 3])
    assert live.health(START + 10 * MS, "arm").corrupt == 1


def test_a_joint_that_wraps_does_not_sweep_back():
    live = Live(robot=True)
    live.move(START, positions=[3.14, 0, 0])
    live.move(START + 10 * MS, positions=[-3.14, 0, 0])
    assert [positions(live, START + at * MS)[0] for at in (5, 15)] == [-3.14, -3.14]


def test_a_joint_that_never_comes_takes_a_default_within_its_limits(lab_files):
    robot = RobotInput(load_scene(lab_files[0]).robots[0])
    robot.receive("/joint_states", lab.messages.joint_state(START, JOINTS[:2], [1, 2]), START)
    assert robot.positions(START + 10 * MS) is None
    assert robot.positions(START + 300 * MS) == pytest.approx([1, 2, 0.005])
    assert "finger" in robot.health(START + 300 * MS).warnings[0]


def test_other_joint_names_are_reported():
    live = Live(robot=True)
    live.move(START, positions=[1], names=["fr3_joint1"])
    health = live.health(START, "arm")
    assert health.state == "unusable" and "fr3_joint1" in health.message and "shoulder" in health.message

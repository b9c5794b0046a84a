"""The simulated robot obeys, within its limits and up to its obstacles."""

from dataclasses import replace

import numpy as np
import pytest
from control.cell import HOME, TELEOP, TICK_NS, Cell, box, rig_arm, tool_poses

from realissim.control.arbiter import Source
from realissim.control.commands import JointTarget, Refused, ToolPose, ToolTwist, Trajectory
from realissim.control.limits import DEFAULT_ACCELERATION, DEFAULT_VELOCITY, Limits
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig import arm
from realissim.scene.description import Table
from realissim.scene.robot import JointLimits
from realissim.scene.shapes import Surface

DT = TICK_NS / 1e9


def to(*position):
    return ToolPose(poses.make(position))


def test_the_stricter_limit_holds_and_defaults_are_cautious():
    given = {"elbow": JointLimits(0.5, 9, 20, 7, 900), "finger": JointLimits(max_velocity=0.03)}
    limits = Limits.of(rig_arm(True, joint_limits=given), ["elbow", "shoulder", "finger"])
    assert [limits.lower[0], limits.upper[0], *limits.rates[:, 0]] == [0.5, 2.7, 6, 7, 900]
    assert limits.rates[:, 1].tolist() == [0.75, 3, 150] and limits.rates[:2, 2].tolist() == [0.03, 0.75]
    with pytest.raises(UserError, match="elbow"):
        Limits.of(rig_arm(joint_limits={"elbow": JointLimits(3, 4)}), ["elbow"])


def test_joint_targets_add_up_and_stop_at_the_limits():
    cell = Cell()
    start = cell.joints
    cell.send(JointTarget(["wrist_roll"], [0.4]))
    first = cell.run(0.2)
    cell.send(JointTarget(["shoulder"], [-5]))
    joints = np.r_[[start, start], first, cell.run(2.5)]
    assert joints[-1] == pytest.approx([start[0], -2.198, *start[2:4], 0.4]) and joints[:, 1].min() > -2.2
    assert np.abs(np.diff(joints, axis=0)).max() < DEFAULT_VELOCITY * DT
    assert np.abs(np.diff(joints, 2, axis=0)).max() < DEFAULT_ACCELERATION * DT**2


def test_a_trajectory_is_on_time_or_if_too_fast_keeps_its_shape():
    cell = Cell()
    cell.send(Trajectory(["base_yaw"], [1.5, 3], [[0.3], [0]], [[0], [0]]))
    share = np.arange(1, 46) / 45
    assert cell.run(1.5)[:, 0] == pytest.approx(0.3 * share**2 * (3 - 2 * share), abs=0.002)
    cell.restart()
    cell.send(Trajectory(["base_yaw", "wrist_roll"], [0.01, 0.02], [[0.6, 0], [0.6, 0.6]]))
    joints = cell.run(3.5)[:, [0, 4]]
    assert joints[-1] == pytest.approx([0.6, 0.6]) and np.linalg.norm(joints - [0.6, 0], axis=1).min() < 0.1
    assert joints.max() < 0.63


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_points_a_nanosecond_apart_are_passed():
    cell = Cell()
    cell.send(Trajectory(["base_yaw"], [0, 1e-9], [[0.01], [0.01]]))
    assert cell.run(0.5)[-1, 0] == pytest.approx(0.01)


def test_a_lone_trajectory_runs_to_its_end_and_works_the_gripper():
    cell = Cell(rig_arm(has_gripper=True))
    cell.send(Trajectory(["base_yaw", "finger"], [1, 2.5], [[0.1, 0.045], [0.2, 0.02]]))
    assert cell.run(2.4)[-1, 5] == 0.045
    assert cell.run(0.8)[-1, [0, 5]] == pytest.approx([0.2, 0.02])


def test_a_stream_of_single_points_moves_arm_and_gripper():
    cell = Cell(rig_arm(has_gripper=True))
    joints = cell.run(1.5, Trajectory(["base_yaw", "finger"], [0.2], [[0.1, 0.02]]))
    assert joints[-1, [0, 5]] == pytest.approx([0.1, 0.02], abs=1e-3)
    cell.send(JointTarget(["base_yaw"], [0.2]))
    cell.send(Trajectory(["finger"], [0.1], [[0.03]]))
    assert cell.run(1)[-1, [0, 5]] == pytest.approx([0.2, 0.03])


def test_a_queued_chunk_takes_over_at_its_time():
    cell = Cell()
    cell.send(Trajectory(["base_yaw"], [0.6], [[0.1]]))
    cell.send(Trajectory(["base_yaw"], [0.6], [[0.0]], delay=0.7))
    assert cell.run(0.7)[-1, 0] == pytest.approx(0.1, abs=0.005)
    assert cell.run(1)[-1, 0] == pytest.approx(0)


@pytest.mark.parametrize("command", [to(0.25, 0.15, 0.1), ToolTwist([-0.12, 0.18, 0, 0, 0, 0])])
def test_the_tool_goes_straight(command):
    cell = Cell()
    X_WT = tool_poses(cell.robot.robot, np.r_[cell.run(0.9, command), cell.run(1.5)])
    way = X_WT[:, :3] - HOME
    assert np.linalg.norm(np.cross(way, np.array([-2, 3, 0]) / 13**0.5), axis=1).max() < 0.0015
    assert way[-1, 1] > 0.1 and np.abs(X_WT[:, 3:6]).max() < 0.002


def test_a_twist_may_be_in_the_tools_axes():
    cell = Cell()
    cell.run(2, JointTarget(["wrist_roll"], [0.5]))
    cell.run(1, ToolTwist([0.03, 0, 0, 0, 0, 0], in_tool_axes=True))
    assert cell.tool[:3] - HOME == pytest.approx([0.03 * np.cos(0.5), 0.03 * np.sin(0.5), 0], abs=0.002)


def test_it_stops_at_the_table_slides_and_backs_out():
    cell = Cell()
    heights = tool_poses(cell.robot.robot, cell.run(4, to(0.4, 0.1, -0.02)))[:, 2]
    assert heights.min() > 0.0005 and cell.tool == pytest.approx([0.4, 0.1, 0.001, 0, 0, 0, 1], abs=5e-4)
    cell.run(1.5, to(0.4, 0.1, 0.05))
    assert cell.tool[2] == pytest.approx(0.05)
    assert tool_poses(cell.robot.robot, cell.run(2, JointTarget(["shoulder"], [0.3])))[:, 2].min() > 0.0005


def test_beside_the_table_it_may_go_lower():
    table = Table(np.array([[-0.2, -0.2], [0.25, -0.2], [0.25, 0.2], [-0.2, 0.2]]), 0.7)
    cell = Cell(table=table)
    cell.run(2.5, to(0.35, 0, -0.05))
    cell.run(2.5, to(0.2, 0, -0.05))
    assert cell.tool[:3] == pytest.approx([0.259, 0, -0.05], abs=0.001)


def test_it_stops_at_a_thin_fixture_however_fast_and_slides_along_it():
    fast = dict.fromkeys(arm.JOINTS, JointLimits(max_velocity=5, max_acceleration=60))
    cell = Cell(rig_arm(joint_limits=fast), objects=[box("wall", (0.35, 0.1, 0.075), (0.5, 0.001, 0.15))])
    tips = tool_poses(cell.robot.robot, cell.run(2, to(0.4, 0.3, 0.05)))
    assert tips[:, 1].max() < 0.0905 and tips[-1, :3] == pytest.approx([0.4, 0.0885, 0.05], abs=0.002)
    cell.run(1, to(*HOME))
    assert cell.tool[:3] == pytest.approx(HOME, abs=1e-4)


@pytest.mark.parametrize("shape", ["front of a sheet", "back of a sheet", "particles"])
def test_it_stops_at_a_fixture_that_is_no_closed_mesh(shape):
    wall = box("wall", (0.35, 0.1, 0.075), (0.1, 0.02, 0.15))
    corners = np.array([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]]) * [0.05, 0, 0.075] - [0, 0.01, 0]
    faces = np.array([[0, 1, 2], [0, 2, 3]], np.int32)[:, :: -1 if "back" in shape else 1]
    cell = Cell(objects=[replace(wall, surface=Surface(corners, faces) if "sheet" in shape else None)])
    tips = tool_poses(cell.robot.robot, cell.run(2.5, to(0.35, 0.13, 0.1)))
    assert 0.075 < tips[-1, 1] <= tips[:, 1].max() < 0.082


@pytest.mark.parametrize("fixtures", [[], [("shelf", (0.35, 0, 0.0), (0.1, 0.1, 0.04))]])
def test_from_inside_an_obstacle_it_goes_no_deeper_and_comes_out(fixtures):
    start = 0.02 * len(fixtures) - 0.003
    cell = Cell(rig_arm(tip=(0.35, 0, start)), objects=[box(*item) for item in fixtures])
    assert tool_poses(cell.robot.robot, cell.run(0.5, to(0.35, 0, -0.05)))[:, 2].min() > start - 1e-4
    cell.run(2, to(*HOME))
    assert cell.tool[:3] == pytest.approx(HOME, abs=1e-4)


def test_it_stops_at_itself_and_comes_free():
    cell = Cell(rig_arm(tip=(0.2, 0, 0.06)))
    tips = tool_poses(cell.robot.robot, cell.run(3, to(0, 0, 0.06)))
    assert 0.053 < np.linalg.norm(tips[:, :2], axis=1).min() < 0.07  # the base has a radius of 0.05
    cell.run(4, to(*HOME))
    assert cell.tool[:3] == pytest.approx(HOME, abs=1e-3)


def test_a_turn_that_is_blocked_does_not_move_the_tool():
    cell = Cell(objects=[box("wall", (0.4, 0, 0.2), (0.01, 0.3, 0.4))])
    cell.run(2, ToolPose([*HOME, *poses.quaternion_from_rotvec(np.array([0, 1.0, 0]))]))
    assert cell.tool[:3] == pytest.approx(HOME, abs=0.003) and cell.tool[4] < 0.2


def test_it_stops_at_another_robot():
    other = replace(rig_arm(), name="other", pose=poses.make([0.35, 0.5, 0], [0, 0, -1, 1]))  # its tip is at y = 0.15
    cell = Cell(rig_arm(), other)
    assert 0.05 < tool_poses(cell.robot.robot, cell.run(2.5, to(0.35, 0.15, 0.1)))[:, 1].max() < 0.135


def test_commands_that_the_robot_cannot_take_change_nothing():
    cell = Cell(replace(rig_arm(has_gripper=True), gripper=None, tool_link=None))
    for command, words in ((to(*HOME), "tool_link"), (JointTarget(["base_yaw", "finger"], [1, 0]), "gripper")):
        with pytest.raises(Refused, match=words):
            cell.send(command)
    assert not np.ptp(cell.run(0.2), axis=0).any()
    cell.send(JointTarget(cell.robot.robot.joint_names, cell.joints + 0.1 * np.eye(6)[0]))  # an echo of its state
    assert cell.run(1)[-1, 0] == pytest.approx(0.1)


def test_a_second_source_waits_for_the_first_to_fall_silent():
    cell = Cell(rig_arm(has_gripper=True))
    cell.run(0.1, JointTarget(["base_yaw"], [0.0]))
    cell.send(to(0.35, 0.05, 0.1), Source("planner"))
    cell.send(JointTarget(["finger"], [0.03]), Source("hand"))
    assert cell.run(0.15)[-1, 0] == 0 and cell.joints[5] < 0.04
    cell.run(1.5)
    assert cell.tool[1] == pytest.approx(0.05)
    cell.send(JointTarget(["finger"], [0.0]), TELEOP)
    with pytest.raises(Refused, match="teleoperation"):
        cell.send(JointTarget(["finger"], [0.04]))
    assert cell.run(1)[-1, 5] == pytest.approx(0)

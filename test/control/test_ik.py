import numpy as np
import pytest
from control.cell import rig_arm, seven_joint_arm, tool_poses

from realissim.control.ik import InverseKinematics, Jacobians
from realissim.control.limits import Limits, arm_joints
from realissim.geometry import poses
from realissim.rig import arm


def solver(robot):
    limits = Limits.of(robot, arm_joints(robot))
    return InverseKinematics(robot, limits), limits


def test_jacobians_match_finite_differences_also_for_mimics():
    robot = rig_arm(has_gripper=True)
    joints = robot.start_positions + np.random.default_rng(0).uniform(-0.2, 0.2, (3, 6))
    X_WL, nudged = robot.link_poses(joints), robot.link_poses(joints[:, None] + 1e-7 * np.eye(6))
    expected = poses.displacement(X_WL[:, None], nudged).transpose(2, 0, 3, 1) / 1e-7
    jacobians = Jacobians(robot, robot.joint_names)
    for link in range(len(robot.links)):
        assert jacobians.of_link(X_WL, link) == pytest.approx(expected[link], abs=1e-5)


@pytest.mark.parametrize("robot", [rig_arm, seven_joint_arm])
def test_a_batch_reaches_poses_as_each_would_alone(robot):
    ik, limits = solver(robot := robot())
    rng = np.random.default_rng(1)
    middle = robot.start_positions if robot.start_joints else np.array([0, 0.7, 0, 1.4, 0, 0.9, 0])
    start, targets = middle + rng.uniform(-0.3, 0.3, (2, 4, 8, len(middle)))
    X_WT = tool_poses(robot, targets)
    solved = ik.solve(start, X_WT)
    assert np.abs(poses.displacement(tool_poses(robot, solved), X_WT)).max() < 1e-5
    assert ((limits.lower <= solved) & (solved <= limits.upper)).all()
    assert ik.solve(start[2, 3], X_WT[2, 3]) == pytest.approx(solved[2, 3], abs=1e-5)


def test_five_joints_are_exact_in_position_whatever_the_orientation():
    ik, _ = solver(robot := rig_arm())
    X_WT = poses.make([0.3, 0.1, 0.15], poses.quaternion_from_rotvec(np.random.default_rng(2).normal(0, 0.4, (16, 3))))
    assert np.abs(ik.tool_pose(ik.solve(robot.start_positions, X_WT, 100)) - X_WT)[:, :3].max() < 2e-4


def test_out_of_reach_it_settles_at_the_nearest_place():
    ik, _ = solver(robot := seven_joint_arm())
    X_WT = poses.make([1.2, 0, 1.2])
    joints = ik.solve(np.full(7, 0.5), X_WT, 200)
    nearest = np.hypot(1.2, 1.2 - 0.3) - 0.7
    assert np.linalg.norm(tool_poses(robot, joints)[:3] - X_WT[:3]) == pytest.approx(nearest, abs=0.01)
    assert np.abs(ik.step(joints, X_WT)).max() < 0.01


def test_it_leaves_a_singularity_at_a_joint_limit():
    ik, limits = solver(rig_arm())
    X_WT = poses.make([0.3, 0, 0.1])
    assert np.abs(ik.step(np.zeros(5), X_WT)).max() < 0.5
    assert ik.solve(np.zeros(5), X_WT, 100) == pytest.approx(arm.joints_for_tip(X_WT[:3]), abs=1e-4)
    behind = ik.solve(np.array([2.8, -1, 1.5, -0.5, 0]), poses.make([-0.4, 0, 0.1]))
    assert behind[0] == pytest.approx(limits.upper[0])

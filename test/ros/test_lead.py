"""The rules of mode lead, each with its fault injected through real topics."""

from ros.leading import HOME, WORKSPACE, LedLab, joints, tool_at, trajectory, twist, write_scene
from ros.peer import PERIOD, Peer

# isort: split
from contextlib import ExitStack, closing

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from domains import claimed_domain
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.action import ActionServer, GoalResponse
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from realissim.control.limits import DEFAULT_ACCELERATION
from realissim.recording.messages import stamp_of
from realissim.ros.messages import time_message

pytest.importorskip("ruckig", reason="needs the `lead` extra")


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lead")
    with ExitStack() as cleanup:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
            patch.setenv("ROS_LOG_DIR", str(folder / "log"))
            patch.setenv("ROS_DOMAIN_ID", str(cleanup.enter_context(claimed_domain())))
            for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
                patch.delenv(name, raising=False)
            lab = LedLab(cleanup.enter_context(closing(Peer())), cleanup, write_scene(folder))
        assert lab.reason == "not_armed" and not lab.sent
        yield lab


@pytest.fixture
def disarmed(shared_lab):
    """Healthy, and at rest at home."""
    lab = shared_lab
    lab.set_armed(False)
    lab.mend()
    lab.run(0.4)
    lab.run_until(lambda: lab.entries["block"].message == "tracked", 5)
    lab.sent.clear()
    lab.mend()
    yield lab
    assert not lab.controller.rejected, lab.controller.rejection


@pytest.fixture
def lab(disarmed):
    answer = disarmed.set_armed(True)
    assert answer.success, answer.message
    assert disarmed.armed[-1].message == "armed"
    return disarmed


@pytest.fixture
def moving(lab):
    """In the middle of a long motion."""
    lab.command("joint_command", joints(base_yaw=0.9))
    lab.run(0.5)
    assert lab.controller.desired[1, 0] > 0.3
    return lab


def assert_stops(lab, reason, after, within):
    """It is disarmed in this time, names the reason, brakes smoothly, and then sends nothing whatever it is told."""
    assert after <= lab.run_until(lambda: lab.reason, within)
    assert lab.reason == reason and lab.armed[-1].message.startswith("disarmed: ")
    assert lab.armed[-1].level == (DiagnosticStatus.WARN if reason == "requested" else DiagnosticStatus.ERROR)
    count, speeds = len(lab.sent), [lab.controller.desired[1, 0]]
    for _ in range(15):
        lab.run(PERIOD / 1e9, joint_command=joints(base_yaw=0.9))
        speeds.append(lab.controller.desired[1, 0])
    assert len(lab.sent) == count and speeds[-1] == 0
    assert np.abs(np.diff(speeds)).max() < DEFAULT_ACCELERATION * PERIOD / 1e9


def test_nothing_is_sent_until_armed_and_then_from_where_the_real_robot_is(disarmed):
    lab = disarmed
    lab.mend(HOME + 0.1)
    lab.run(0.1)
    assert lab.simulated[:5] == pytest.approx(lab.real)
    assert "moving" in lab.set_armed(True).message
    lab.command("joint_command", joints(base_yaw=0.9))
    lab.run(0.6)
    assert lab.simulated[0] > 0.25 and not lab.sent

    lab.command("joint_trajectory", trajectory("elbow", {0.2: 1.0}, lab.now_ns + 10 * PERIOD))
    lab.step()
    lab.command("tool_command", tool_at(0.2, 0.2, 0.2))  # not even read yet
    assert lab.set_armed(True).success
    lab.run(0.7)
    assert lab.simulated[:5] == pytest.approx(HOME + 0.1) and len(lab.sent) > 15
    for message in lab.sent:
        assert stamp_of(message) == 0
        assert np.array([point.positions for point in message.points]) == pytest.approx(np.array([HOME + 0.1]))


def test_the_real_robot_follows_each_kind_of_command(lab):
    lab.command("joint_command", joints(base_yaw=0.1))
    lab.run(0.9)
    assert lab.real == pytest.approx(HOME + np.eye(5)[0] * 0.1, abs=1e-3)
    lab.command("joint_trajectory", trajectory("wrist_roll", {0.3: 0.05, 0.6: 0.1}))
    lab.run(1.1)
    assert lab.real[[0, 4]] == pytest.approx([0.1, 0.1], abs=1e-3)
    lab.command("tool_command", tool_at(0.37, 0.0, 0.08, frame="/world"))
    lab.run(1.2)
    assert lab.tool == pytest.approx([0.37, 0, 0.08], abs=1e-4)
    assert lab.real == pytest.approx(lab.simulated[:5], abs=1e-3) and not lab.reason


def test_the_tool_stays_in_its_workspace(lab):
    robot, reach = lab.stack.scene.robots[0], []
    for _ in range(45):
        lab.run(PERIOD / 1e9, tool_twist=twist(x=0.3))
        reach.append(robot.link_poses([*lab.real, 0])[-1, 0])
    assert WORKSPACE["max"][0] - 0.003 < max(reach) < WORKSPACE["max"][0]


def test_a_robot_outside_its_limits_is_not_armed(disarmed):
    for change, words in ((np.eye(5)[0] * 1.4, "workspace"), (np.eye(5)[4] * 3.1, "wrist_roll")):
        disarmed.mend(HOME + change)
        disarmed.run(0.3)
        answer = disarmed.set_armed(True)
        assert not answer.success and words in answer.message and disarmed.reason == "outside_limits"
    assert not disarmed.sent


def test_disarming_stops_the_robot_and_forgets_its_command(moving):
    assert moving.set_armed(False).success
    assert_stops(moving, "requested", 0, 0.1)
    assert moving.set_armed(True).success
    before = moving.real
    moving.run(0.3)
    assert moving.real == pytest.approx(before, abs=1e-6) and before[0] < 0.4


def test_reset_is_refused_while_armed(moving):
    answer = moving.peer.call(Trigger, "/twin/reset")
    assert not answer.success and "armed" in answer.message
    moving.stack.request_reset()  # as the viewer's button does
    moving.run(0.1)
    assert not moving.reason and moving.entries["block"].message == "tracked"
    moving.set_armed(False)
    assert moving.peer.call(Trigger, "/twin/reset").success


def test_bad_commands_are_refused(lab):
    nan, old, backwards = float("nan"), joints(elbow=1), trajectory("elbow", {0.5: 1, 0.2: 1.1})
    old.header.stamp = time_message(lab.now_ns - 2 * 10**9)
    ragged, wild = trajectory("elbow", {0.2: 1, 0.5: 1.1}), trajectory("elbow", {0.2: 1})
    ragged.points[0].velocities, wild.points[0].accelerations = [0.0], [nan]
    too_long = trajectory("elbow", {0.2: 1})
    too_long.points[0].accelerations = [0.0, 0.0]
    bad = {
        "joint_command": [
            *(joints(base_yaw=0.5, elbow=value) for value in (nan, float("inf"), 1e300)),
            joints(base_yaw=0.5, knee=1),
            joints(finger=nan),
            JointState(name=["elbow", "elbow"], position=[1.0, 1.1]),
            JointState(name=["elbow", "shoulder"], position=[1.0]),
            JointState(position=[1.0] * 5),
            JointState(name=["elbow"], position=[1.0], velocity=[nan]),
            JointState(name=["elbow"], position=[1.0], velocity=[0.0, 0.0]),
            old,
        ],
        "joint_trajectory": [
            *(backwards, ragged, wild, too_long),
            trajectory("elbow", {0.2: 1, 0.4: nan}),
            trajectory("elbow", {0.2: 1}, lab.now_ns - 10**9),
        ],
        "tool_command": [
            tool_at(nan, 0, 0.1),
            tool_at(0.3, 0, 0.1, (0, 0, 0, 0)),
            tool_at(0.3, 0, 0.1, frame="camera"),
        ],
        "tool_twist": [twist(0.1, nan), twist(float("inf"))],
        "teleop/tool_twist": [twist(0.1, nan)],
    }
    for leaf, messages in bad.items():
        for message in messages:
            lab.command(leaf, message)
            lab.run(0.1)
            assert lab.simulated == pytest.approx([*HOME, 0.04]), message
    assert lab.real == pytest.approx(HOME) and not lab.reason
    lab.run(0.2, joint_command=joints(base_yaw=0.5))
    assert lab.simulated[0] > 0.01


@pytest.mark.parametrize(
    ("leaf", "message"),
    [
        ("tool_twist", twist(y=0.05)),
        ("teleop_tool_twist", twist(y=0.05)),
        ("teleop_tool_command", tool_at(0.3, 0.28, 0.1)),
    ],
)
def test_motion_expires_when_its_sender_falls_silent(lab, leaf, message):
    lab.run(0.2, **{leaf: message})
    lab.run(0.75)
    stopped = lab.tool
    lab.run(0.3)
    assert lab.tool == pytest.approx(stopped, abs=1e-9) and 0.01 < stopped[1] < 0.15


def test_chunks_expire_when_their_sender_falls_silent(lab):
    lab.run(0.2, joint_trajectory=trajectory("base_yaw", {4: 0.4}))
    lab.command("joint_trajectory", trajectory("wrist_roll", {0.1: 1}, lab.now_ns + 39 * PERIOD))
    lab.run(1.6)
    assert 0.08 < lab.simulated[0] < 0.14 and lab.simulated[4] == pytest.approx(HOME[4])


def test_one_source_commands_at_a_time(lab):
    lab.run(0.1, tool_twist=twist(y=0.05))
    lab.run(0.5, joint_command=joints(base_yaw=-0.5), tool_twist=twist(y=0.05))
    assert lab.tool[1] > 0.02
    lab.run(0.9, joint_command=joints(base_yaw=-0.5))
    assert lab.tool[1] < 0


def test_teleoperation_overrides_a_policy(lab):
    policy = {"tool_command": tool_at(0.35, -0.2, 0.1)}
    lab.run(0.1, **policy)
    lab.run(0.8, teleop_tool_twist=twist(y=0.05), **policy)
    assert lab.tool[1] > 0.01
    lab.run(0.9)
    left = lab.tool
    lab.run(0.2)
    assert lab.tool == pytest.approx(left)  # the policy's target has not come back
    lab.run(0.3, **policy)
    assert lab.tool[1] < left[1] - 0.01


def test_only_all_cameras_going_stale_disarms(lab):
    lab.cameras = ["front"]
    lab.run(0.7, joint_command=joints(base_yaw=0.9))
    assert not lab.reason
    lab.cameras = []
    assert_stops(lab, "stale_cameras", 0.39, 0.55)
    assert "cameras" in lab.set_armed(True).message


@pytest.mark.parametrize("fault", ["silent", "not finite", "one missing"])
def test_stale_joints_disarm(moving, fault):
    moving.joint_fault = fault
    assert_stops(moving, "stale_joints", 0.15, 0.25)
    assert "joints" in moving.set_armed(True).message


def test_a_lost_object_disarms(moving):
    moving.has_block = False
    assert_stops(moving, "object_lost", 0, 2)
    assert "block" in moving.armed[-1].message and not moving.set_armed(True).success


def test_a_following_error_disarms(moving):
    moving.is_jammed = True
    assert_stops(moving, "following_error", 0.1, 0.45)
    assert "base_yaw" in moving.armed[-1].message


def test_a_leap_of_the_clock_disarms(moving):
    moving.now_ns += 60 * PERIOD
    moving.step()
    assert moving.reason == "time_jump"


def test_deactivating_the_simulator_disarms(moving):
    def change(transition):
        request = ChangeState.Request(transition=Transition(id=transition))
        assert moving.peer.call(ChangeState, "/twin/simulator/change_state", request).success

    change(Transition.TRANSITION_DEACTIVATE)
    moving.peer.until(lambda: moving.reason == "inactive")
    assert not moving.set_armed(True).success
    change(Transition.TRANSITION_ACTIVATE)


def test_an_empty_trajectory_stops_the_arm(moving):
    moving.command("joint_trajectory", JointTrajectory())
    moving.run(1)
    assert moving.real[0] < 0.4 and not moving.reason


def test_the_robot_comes_to_rest_if_nothing_more_arrives(moving):
    """As when the twin is killed: any message may be the last."""
    assert not any(
        any(message.points[-1].velocities) or any(message.points[-1].accelerations) for message in moving.sent
    )
    last = moving.simulated[:5]
    moving.coast(0.6)
    assert moving.real == pytest.approx(last) and not moving.controller.desired[1:].any()


@pytest.mark.parametrize("kind", ["GripperCommand", "ParallelGripperCommand"])
def test_the_gripper_gets_what_it_was_told_and_only_while_armed(disarmed, kind):
    lab, action, goals = disarmed, getattr(pytest.importorskip("control_msgs.action"), kind), []

    def on_goal(goal):
        goals.append(goal.command)
        return GoalResponse.ACCEPT if len(goals) < 3 else GoalResponse.REJECT

    def execute(handle):
        handle.abort()  # as some do on every grasp
        return action.Result()

    server = ActionServer(lab.peer.node, action, "/gripper", execute, goal_callback=on_goal)
    try:
        lab.run(0.2, joint_command=joints(finger=0.01))
        lab.peer.until(lambda: kind in lab.gripper_clients(), lab.step)
        assert lab.set_armed(True).success
        lab.run(0.2)
        assert not goals
        lab.run(0.5, joint_command=joints(finger=-1))
        lab.peer.until(lambda: goals)
        lab.command("joint_command", JointState(name=["finger"], position=[0.03], effort=[5.0]))
        lab.peer.until(lambda: len(goals) == 2, lab.step)
        if kind == "GripperCommand":
            assert [(goal.position, goal.max_effort) for goal in goals] == [(0, 15), (0.03, 5)]
        else:
            assert [(*goal.name, *goal.position, *goal.effort) for goal in goals] == [
                ("finger", 0, 15),
                ("finger", 0.03, 5),
            ]
        assert not lab.reason
        lab.command("joint_command", joints(finger=0.02))
        lab.peer.until(lambda: lab.reason, lab.step)
        assert lab.reason == "gripper" and "rejected" in lab.armed[-1].message
    finally:
        server.destroy()
    lab.peer.until(lambda: not lab.gripper_clients(), lab.step)
    assert lab.set_armed(True).success
    lab.run(0.1, joint_command=joints(finger=0))
    assert lab.reason == "gripper" and "missing" in lab.armed[-1].message


def test_a_damaged_message_shields_no_command_from_arming(disarmed):
    disarmed.command("joint_command", serialize_message(joints(elbow=1)).replace(b"elbow", b"\xfflbow"))
    disarmed.command("joint_command", joints(base_yaw=0.9))
    assert disarmed.set_armed(True).success
    disarmed.run(0.3)
    assert disarmed.real == pytest.approx(HOME)

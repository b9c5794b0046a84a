"""The rig's robot, through its topics and actions. The test steps its world."""

from ros.peer import LATCHED, values

# isort: split
from contextlib import closing

import numpy as np
import pytest
from builtin_interfaces.msg import Duration
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.action import ActionClient
from rclpy.parameter import Parameter
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from realissim.errors import UserError
from realissim.recording.messages import MS, SECOND
from realissim.rig import arm
from realissim.rig.scenarios import stage
from realissim.rig.scene_folder import provide_scene
from realissim.ros.context import RosContext
from realissim.ros.messages import time_message
from realissim.ros.rig_pace import Lockstep
from realissim.ros.rig_robot import Robot
from realissim.scene.schema import read_scene_file

SUCCEEDED, CANCELED, ABORTED = 4, 5, 6  # of action_msgs/GoalStatus


class Bench:
    def __init__(self, peer, cleanup, folder, *ros_args):
        self.entry = read_scene_file(provide_scene("lead-pick", 0, folder / "rig")).robots["arm"]
        context = cleanup.enter_context(closing(RosContext(ros_args)))
        self.peer, self.node, self.world = peer, context.node("rig"), stage("lead-pick").world
        self.robot = cleanup.enter_context(closing(Robot(self.node, self.world, context.serve)))
        self.commands = peer.node.create_publisher(JointTrajectory, self.entry.command_topic, 10)
        peer.until(lambda: self.node.count_publishers(self.entry.command_topic))
        peer.until(self.commands.get_subscription_count, self.advance)

    def advance(self, steps=20):
        for _ in range(steps):
            self.robot.update(100 * SECOND + self.world.time_ns)
            self.world.step()

    def result(self, future):
        self.peer.until(future.done, self.advance)
        return future.result()


def test_the_arm_follows_the_scenes_command_topic_and_counts_what_it_rejects(mujoco, peer, cleanup, tmp_path):
    bench = Bench(peer, cleanup, tmp_path, "-p", "speed_scaling:=0")
    statuses = peer.collect(DiagnosticStatus, "/rig/controller", LATCHED)
    commands, start = bench.commands, bench.world.joint_positions[:5]
    end = JointTrajectoryPoint(positions=(start - 0.1).tolist(), time_from_start=Duration(nanosec=200 * MS))
    commands.publish(JointTrajectory(joint_names=arm.JOINTS, points=[end]))
    commands.publish(JointTrajectory(joint_names=arm.JOINTS))
    peer.until(
        lambda: statuses and {("accepted", "1"), ("rejected", "1")} <= values(statuses[-1]).items(), bench.advance
    )
    assert (statuses[-1].level, statuses[-1].message) == (DiagnosticStatus.WARN, "it has no points")

    bench.advance(300)
    assert bench.world.joint_positions[:5] == pytest.approx(start, abs=0.002)
    assert bench.node.set_parameters([Parameter("speed_scaling", value=1.0)])[0].successful
    bench.advance(400)
    assert bench.world.joint_positions[:5] == pytest.approx(start - 0.1, abs=0.001)


@pytest.mark.parametrize("is_parallel", [False, True])
def test_the_gripper_serves_either_action(mujoco, peer, cleanup, tmp_path, is_parallel):
    actions = pytest.importorskip("control_msgs.action", reason="needs control_msgs, which `make dev` builds")
    kind = actions.ParallelGripperCommand if is_parallel else actions.GripperCommand
    bench = Bench(peer, cleanup, tmp_path, "-p", f"parallel_gripper:={is_parallel}")
    block = bench.world.prop_pose("block")
    around = arm.joints_for_tip(np.array([*block[:2], 0.01]), 2 * np.arctan2(block[5], block[6]))
    client = ActionClient(peer.node, kind, bench.entry.gripper.action)
    cleanup.callback(client.destroy)
    peer.until(client.server_is_ready)

    def send(position, effort=7.0, velocity=()):
        goal = kind.Goal()
        if is_parallel:
            goal.command.name, goal.command.position, goal.command.effort = ["finger"], [position], [effort]
            goal.command.velocity = velocity
        else:
            goal.command.position, goal.command.max_effort = position, effort
        return bench.result(client.send_goal_async(goal))

    assert not send(0.09).accepted
    assert not send(float("nan")).accepted
    for height in (0.1, 0.01):
        above = arm.joints_for_tip(np.array([*block[:2], height]), around[0] + around[4]).tolist()
        end = JointTrajectoryPoint(positions=above, time_from_start=Duration(nanosec=300 * MS))
        bench.commands.publish(JointTrajectory(joint_names=arm.JOINTS, points=[end]))
        peer.until(lambda: np.abs(bench.world.joint_positions[:5] - above).max() < 0.001, bench.advance)  # noqa: B023

    squeeze = bench.result(send(0.0).get_result_async())
    assert (squeeze.status, squeeze.result.stalled, squeeze.result.reached_goal) == (SUCCEEDED, True, False)
    assert (squeeze.result.state.effort[0] if is_parallel else squeeze.result.effort) == pytest.approx(-7)
    bench.advance(100)
    assert bench.world.grip_force == pytest.approx(-7)

    assert bench.result(send(0.04).get_result_async()).result.reached_goal
    assert bench.world.joint_positions[-1] == pytest.approx(0.04, abs=0.001)

    if is_parallel:  # only it can be told to be slow enough
        replaced, last = send(0.0, velocity=[0.001]), send(0.01, velocity=[0.001])
        assert bench.result(replaced.get_result_async()).status == ABORTED
        bench.result(last.cancel_goal_async())
        assert bench.result(last.get_result_async()).status == CANCELED
        stopped = bench.world.joint_positions[-1]
        bench.advance(500)
        assert bench.world.joint_positions[-1] == pytest.approx(stopped, abs=1e-4)


def test_in_lockstep_the_clock_waits_for_the_next_tick_but_not_for_a_twin_that_left(peer, cleanup):
    node = cleanup.enter_context(closing(RosContext())).node("rig")
    with pytest.raises(UserError, match="no topic name"):
        Lockstep(node, "a b")
    lockstep, ticks = Lockstep(node, "/twin/status"), peer.node.create_publisher(DiagnosticArray, "/twin/status", 10)

    def waits(milliseconds):
        looks = []
        lockstep.wait(SECOND + milliseconds * MS, lambda: looks.append(None) or len(looks) > 1)
        return len(looks) > 1

    def tick(milliseconds):
        message = DiagnosticArray()
        message.header.stamp = time_message(SECOND + milliseconds * MS)
        ticks.publish(message)

    assert not waits(500)
    peer.until(lambda: waits(500), lambda: tick(0))
    peer.until(lambda: waits(85), lambda: tick(30))
    assert not waits(70)
    peer.node.destroy_publisher(ticks)
    peer.until(lambda: not waits(500))

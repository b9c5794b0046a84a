"""Joy messages steer an offline twin's robot, through real topics."""

from ros.peer import SIM_TIME, Lab, edited_scene, vector

# isort: split
from contextlib import closing

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState, Joy

from realissim.cli.run import show
from realissim.control.teleop import Steering
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig.scene_folder import provide_scene
from realissim.ros.context import RosContext
from realissim.ros.stack import Stack
from realissim.ros.teleop_joy import JoyTeleop

ARM = "/twin/robots/arm"


class Twin:
    def __init__(self, peer, cleanup, folder):
        self.scene = provide_scene("lead-pick", 0, folder / "rig")
        self.tools, self.joints = (
            peer.collect(PoseStamped, f"{ARM}/tool_pose"),
            peer.collect(JointState, f"{ARM}/joint_states"),
        )
        self.stack = cleanup.enter_context(Stack(self.scene, mode="offline", ros_args=SIM_TIME))
        self.lab = Lab(peer)
        self.lab.connect()
        peer.until(lambda: self.tools and self.joints, self.lab.tick)

    @property
    def tool(self):
        return np.array(vector(self.tools[-1].pose.position))

    def comes_to_rest(self, tick):
        for _ in range(20):
            tick()
        return np.abs(self.joints[-1].velocity[:5]).max() < 1e-3


def test_a_gamepad_overrides_a_policy_keeps_to_its_plane_grips_and_stops(peer, cleanup, tmp_path):
    twin, settings = Twin(peer, cleanup, tmp_path), ("planar:=true", "plane_height:=0.15", "timeout:=2")
    context = RosContext([part for each in settings for part in ("-p", each)], "/twin")
    teleop, start = JoyTeleop(cleanup.enter_context(closing(context)), twin.scene, "gamepad"), twin.tool
    pad, policy = (
        peer.node.create_publisher(Joy, "/joy", 1),
        peer.node.create_publisher(PoseStamped, f"{ARM}/tool_command", 1),
    )
    stay = PoseStamped(pose=twin.tools[-1].pose)

    def tick(forward=0.0, down=(9,), has_policy=True):
        pad.publish(Joy(axes=[0.0, forward, 0.0, forward, 0.0, 0.0], buttons=[int(at in down) for at in range(15)]))
        if has_policy:
            policy.publish(stay)
        teleop.update()
        twin.lab.tick()

    def grab():
        for down in ((), (), (9,), (9,)):
            tick(down=down)

    peer.until(lambda: twin.tool[2] < start[2] - 0.002, grab)
    peer.until(lambda: twin.tool[0] > start[0] + 0.12, lambda: tick(1.0))
    assert twin.tool[1:] == pytest.approx([start[1], 0.15], abs=0.003)
    peer.until(lambda: twin.joints[-1].position[-1] < 0.002, lambda: tick(down=(9, 0)))
    assert twin.comes_to_rest(lambda: tick(1.0, down=(), has_policy=False))
    assert twin.joints[-1].position[-1] < 0.002
    peer.until(lambda: np.linalg.norm(twin.tool - start) < 0.002, lambda: tick(1.0, down=()))

    client = peer.node.create_client(SetParameters, "/twin/teleop/set_parameters")
    peer.until(client.service_is_ready)
    axes = [Parameter("axes", value=[0] * count).to_parameter_msg() for count in (5, 6)]
    peer.until((answer := client.call_async(SetParameters.Request(parameters=axes))).done, teleop.update)
    assert [each.successful for each in answer.result().results] == [False, True]


def test_what_the_viewer_asks_for_reaches_the_robot_and_it_hears_of_arming(peer, cleanup, tmp_path):
    class Viewer:
        asked, armed = Steering(), None

        def steering(self, snapshot):
            return {"arm": self.asked}

        def show(self, snapshot, frames, armed):
            self.armed = armed

    twin, viewer = Twin(peer, cleanup, tmp_path), Viewer()
    show(twin.stack, viewer, steers=True)
    goal = twin.tool + np.array([0.04, 0.03, 0])
    viewer.asked = Steering(pose=poses.make(goal))
    peer.until(lambda: viewer.armed and np.linalg.norm(twin.tool - goal) < 0.001, twin.lab.tick)
    assert viewer.armed[0] is False and "offline" in viewer.armed[1]


def test_the_robot_must_be_clear(cleanup, tmp_path):
    context = cleanup.enter_context(closing(RosContext()))
    for edit, robot, message in (
        (lambda scene: scene["robots"]["arm"].pop("tool_link"), None, "no robot with a `tool_link`"),
        (lambda scene: scene["robots"].update(other=dict(scene["robots"]["arm"])), None, "--robot from: arm, other"),
        (lambda scene: None, "arn", "no robot `arn`"),
    ):
        with pytest.raises(UserError, match=message):
            JoyTeleop(context, edited_scene(tmp_path, edit), "gamepad", robot)

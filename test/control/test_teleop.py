"""Steering by hand, without ROS or a browser."""

import numpy as np
import pytest
from tabletop import gantry

from realissim.control.joystick import DEVICES, Joystick
from realissim.control.teleop import DRAG_SPEEDS, LEASH, GripperSwitch, towards
from realissim.geometry import poses

GROUND, CENTRED = np.array([0, 0, 1.0, -0.5]), [0.0] * 6


class Operator:
    def __init__(self, device="spacemouse", ground=GROUND, gripper=None, **changes):
        self.settings = DEVICES[device][1].model_copy(update=changes)
        self.joystick, self.now = Joystick(self.settings, ground, gripper), 0.0

    def send(self, axes=CENTRED, held=True, gripping=False, after=0.05, tool=None):
        buttons = [0] * 12
        buttons[self.settings.dead_man_button], buttons[self.settings.gripper_button] = held, gripping
        self.now += after
        self.joystick.hear(axes, buttons, self.now)
        return self.joystick.steer(tool, self.now)

    def engaged(self):
        self.send(held=False)
        self.send()
        return self


def test_a_gamepads_sticks_move_forward_left_up_and_turn():
    pad = Operator("gamepad").engaged()
    for axis, component, speed in ((1, 0, 0.1), (0, 1, 0.1), (3, 2, 0.1), (2, 5, 0.5)):
        assert pad.send(np.eye(6)[axis]).twist == pytest.approx(speed * np.eye(6)[component])
    assert not pad.send([0, 0, 0, 0, 1, -1]).twist.any()  # the triggers


def test_the_dead_band_leaves_no_step_and_no_deflection_exceeds_the_speeds():
    mouse = Operator(scales=[-9.0] * 6).engaged()
    assert not mouse.send([0.09] * 6).twist.any()
    assert 0 < np.abs(mouse.send([0.1001] * 6).twist).max() < 0.001
    assert np.linalg.norm(mouse.send([3.0] * 6).twist.reshape(2, 3), axis=1) == pytest.approx([0.1, 0.5])


def test_the_heading_turns_the_operators_axes():
    assert Operator(heading=np.pi / 2).engaged().send(np.eye(6)[0]).twist == pytest.approx(0.1 * np.eye(6)[1])


@pytest.mark.parametrize(
    "fault",
    [
        lambda mouse: mouse.send([1.0] * 6, held=False),
        lambda mouse: mouse.joystick.steer(None, mouse.now + 0.3),
        lambda mouse: mouse.send([1.0] * 6, after=0.3),
        lambda mouse: mouse.send([np.nan] * 6),
        lambda mouse: mouse.send([1.0] * 5),
    ],
    ids=["released", "silent", "back after a gap", "not finite", "too few axes"],
)
def test_it_stops_once_falls_silent_and_needs_a_fresh_start(fault):
    mouse = Operator().engaged()
    assert mouse.send([1.0] * 6).twist.any()
    assert not fault(mouse).twist.any()
    assert mouse.joystick.steer(None, mouse.now).twist is None
    twist = mouse.send([1.0] * 6).twist
    assert twist is None or not twist.any()
    assert mouse.engaged().send([1.0] * 6).twist.any()


def test_a_button_that_is_down_from_the_start_or_unlisted_does_not_steer():
    mouse = Operator()
    assert mouse.send().twist is None
    assert "press it again" in mouse.joystick.state
    mouse.joystick.hear([1.0] * 6, [], mouse.now)
    assert mouse.joystick.steer(None, mouse.now).twist is None


def test_on_a_tilted_plane_the_tool_settles_at_its_height_and_does_not_turn():
    ground, tool = np.array([0.6, 0, 0.8, -0.1]), poses.make((0.1, 0, 0.2))
    mouse = Operator(ground=ground, planar=True, plane_height=0.03).engaged()
    for _ in range(100):
        tool = poses.displace(tool, 0.05 * mouse.send([1.0] * 6, tool=tool).twist)
    assert ground @ [*tool[:3], 1] == pytest.approx(0.03, abs=1e-3)
    assert tool[1] > 0.2
    assert tool[3:] == pytest.approx(poses.IDENTITY[3:])


def test_the_gripper_button_reverses_the_last_move_once_for_each_press_with_the_dead_man():
    robot = gantry((0, 0, 0))
    joint = next(joint for joint in robot.joints if joint.name == robot.joint_names[0])
    switch = GripperSwitch(robot, joint.name)
    mouse = Operator(gripper=switch)
    switch.watch(joint.upper)
    assert mouse.send(held=False, gripping=True).gripper is None
    assert [mouse.send(gripping=down).gripper for down in (1, 0, 1, 1, 0)] == [None, None, joint.lower, None, None]
    switch.watch(0.8 * joint.upper + 0.2 * joint.lower)  # on a wide object
    assert mouse.send(gripping=True).gripper == joint.upper
    switch.watch(joint.lower)  # by a policy
    assert switch.press() == joint.upper


def test_a_dragged_target_is_approached_at_a_limited_speed_and_waits_for_a_blocked_tool():
    goal, command = poses.make((2, 0, 0), (0, 0, 1, 0.1)), poses.IDENTITY
    step = poses.displacement(command, towards(command, goal, command, 0.1))
    assert np.linalg.norm(step.reshape(2, 3), axis=1) == pytest.approx(0.1 * np.array(DRAG_SPEEDS))
    for _ in range(200):
        command = towards(command, goal, poses.IDENTITY, 0.01)
    assert poses.displacement(poses.IDENTITY, command)[[0, 5]] == pytest.approx(LEASH, abs=0.011)
    for _ in range(100):
        command = towards(command, goal, command, 0.1)
    assert command == pytest.approx(goal)

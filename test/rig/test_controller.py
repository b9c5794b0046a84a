"""The rig's trajectory controller and gripper, without ROS."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.interpolate import BPoly, PPoly

from realissim.errors import UserError
from realissim.recording.messages import MS, SECOND, header
from realissim.rig import arm
from realissim.rig.acceptance import why_rejected
from realissim.rig.controller import ControllerSettings, TrajectoryController
from realissim.rig.gripper import Gripper
from realissim.rig.record import record
from realissim.rig.scenarios import stage

JOINTS, NOW, REST = ("a", "b"), 100 * SECOND, (0.0, 0.0)


def point(seconds, positions, velocities=(), accelerations=(), effort=()):
    return SimpleNamespace(
        time_from_start=header(round(seconds * SECOND)).stamp,
        positions=positions,
        velocities=velocities,
        accelerations=accelerations,
        effort=effort,
    )


def trajectory(*points, names=JOINTS, stamp_ns=0):
    return SimpleNamespace(header=header(stamp_ns), joint_names=names, points=points)


def played(messages, steps, measured=REST, **settings):
    """The desired states [steps, 3, 2]; `messages` are by the step in which they are sent."""
    controller = TrajectoryController(JOINTS, np.zeros(2))
    controller.settings, states = ControllerSettings(**settings), []
    for step in range(steps):
        if step in messages:
            controller.send(messages[step], NOW + step * MS)
        controller.update(NOW + step * MS, np.array(measured), np.zeros(2))
        states.append(controller.desired)
    return controller, np.array(states)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (trajectory(), "no points"),
        (trajectory(point(1, [1]), names=["a"]), "names the joints"),
        (trajectory(point(1, [1, 1, 1]), names=["a", "b", "finger"]), "names the joints"),
        (trajectory(point(1, REST), names=["a", "c"]), "names the joints"),
        (trajectory(point(1, REST), names=["a", "a"]), "names the joints"),
        (trajectory(point(1, (), REST)), "0 positions"),
        (trajectory(point(1, REST, [0])), "1 velocities"),
        (trajectory(point(1, REST, REST, [0])), "1 accelerations"),
        (trajectory(point(1, REST, effort=REST)), "efforts"),
        (trajectory(point(1, [0, np.nan])), "not finite"),
        (trajectory(point(1, REST, [0, -2e-7])), "ends with a velocity"),
        (trajectory(point(1, REST), stamp_ns=NOW - SECOND - 1), "in the past"),
        (trajectory(point(1, REST), point(1, REST)), "strictly increase"),
    ],
)
def test_it_rejects_what_ros2_control_does_and_plays_on(message, reason):
    controller, states = played({0: trajectory(point(0.02, [1, 2])), 5: message}, 25)
    assert (controller.accepted, controller.rejected) == (1, 1)
    assert reason in controller.rejection
    assert states[-1, 0] == pytest.approx([1, 2])


def test_it_accepts_a_start_in_the_past_and_a_rounding_error_at_the_end():
    message = trajectory(point(0, REST, [1, 1]), point(1, REST, [0, 1e-7]), stamp_ns=NOW - SECOND)
    assert why_rejected(message, JOINTS, NOW) is None


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_it_interpolates_with_the_degree_that_the_points_allow_in_its_own_joint_order(rows):
    knots = np.random.default_rng(rows).normal(size=(3, 3, 2))
    knots[0], knots[-1, 1:] = 0, 0
    points = [point(seconds, *knot[:rows, ::-1]) for seconds, knot in zip((0.1, 0.25), knots[1:], strict=True)]
    controller, states = played({0: trajectory(*points, names=JOINTS[::-1])}, 300, interpolate_from_desired_state=False)
    spline = PPoly.from_bernstein_basis(BPoly.from_derivatives([0, 0.1, 0.25], knots[:, :rows]))
    times = np.arange(1, 250) / 1000
    for order in range(3):
        assert states[:249, order] == pytest.approx(spline(times, order), abs=1e-6)
    assert controller.peaks == pytest.approx([np.abs(spline(times, order)).max() for order in (1, 2, 3)], abs=1e-3)
    assert states[-1] == pytest.approx(np.array([knots[-1, 0], REST, REST]))


@pytest.mark.parametrize(("from_desired", "least", "most"), [(True, 0, 0.005), (False, 0.4, 0.6)])
def test_a_new_message_starts_from_the_desired_or_the_measured_state(from_desired, least, most):
    messages = {step: trajectory(point(1 - step / 1000, [1, 1], REST, REST)) for step in (0, 500)}
    _, states = played(messages, 510, interpolate_from_desired_state=from_desired)
    assert least < np.abs(np.diff(states[:, 0], axis=0)).max() < most


def test_a_first_point_that_is_due_makes_it_jump_and_a_stamp_postpones_the_end():
    assert played({0: trajectory(point(0, [1, 1]), point(1, [1, 1]))}, 1)[1][0, 0] == pytest.approx([1, 1])
    _, states = played({0: trajectory(point(0.1, [1, 1]), stamp_ns=NOW + 100 * MS)}, 100)
    assert states[-1, 0] == pytest.approx([0.5, 0.5], abs=0.01)


def test_a_delay_postpones_a_trajectory_and_scaling_stretches_it():
    controller, states = played({0: trajectory(point(0.1, [1, 1]))}, 300, delay=0.05, speed_scaling=0.5)
    assert states[[49, 150, 260], 0, 0] == pytest.approx([0, 0.5, 1], abs=0.02)
    assert controller.peaks[0] == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(("effort", "is_lifted"), [(0.5, False), (12.0, True)])
def test_the_gripper_squeezes_with_the_commanded_effort(mujoco, effort, is_lifted):
    world = stage("lead-pick").world
    start = world.prop_pose("block")
    tip, facing = np.array([*start[:2], 0.01]), 2 * np.arctan2(start[5], start[6])
    world.place_arm(np.append(arm.joints_for_tip(tip, facing), arm.OPENING / 2))
    gripper = Gripper(world)
    gripper.command(0.0, effort)
    for rise in np.r_[np.zeros(1000), np.linspace(0, 0.02, 400)]:
        world.set_joint_targets(np.append(arm.joints_for_tip(tip + rise * np.eye(3)[2], facing), gripper.update()))
        world.step()
        if world.time_ns == SECOND:
            assert gripper.is_stalled
            assert gripper.effort == pytest.approx(-effort)
    assert (world.prop_pose("block")[2] - start[2] > 0.015) == is_lifted


def test_a_scenario_without_a_script_cannot_be_recorded(tmp_path):
    with pytest.raises(UserError, match="realissim rig lead-push"):
        record("lead-push", tmp_path / "out")
    assert not (tmp_path / "out").exists()

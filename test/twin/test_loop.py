"""Odd scenes, odd clocks and wrong inputs."""

from dataclasses import replace

import numpy as np
import pytest
from tabletop import LENS, Prop, Tabletop, assert_tracked, at, gantry, settled, statuses

from realissim.errors import UserError
from realissim.scene.observation import Observation


def test_without_cameras_physics_alone_runs():
    outcomes = Tabletop((), block=Prop(at(z=0.1))).run(20)
    assert statuses(outcomes) == {"predicted"}
    assert outcomes[-1].pose[2] == pytest.approx(0.02, abs=1e-3)


@pytest.mark.parametrize("props", [{}, {"shelf": Prop(at(), kind="static")}], ids=["empty", "a fixture"])
def test_a_scene_needs_no_bodies(props):
    lab = Tabletop(**props)
    lab.step()
    lab.twin.relocate()
    snapshot = lab.step(restarted=True)
    assert not snapshot.objects and set(snapshot.cameras) == {"front", "left"}
    frame = lab.frame("front")
    assert np.abs(lab.twin.render(frame).astype(int) - frame.rgb).mean() < 5


@pytest.mark.parametrize("place", [(0.9, 0), (0.05, -1.0), (0.05, -0.7)], ids=["beside", "behind", "level with"])
def test_an_object_outside_the_view_is_predicted(place):
    outcomes = Tabletop(("front",), block=Prop(at(*place))).run(6)
    assert statuses(outcomes) == {"predicted"} and outcomes[-1].mm < 0.5


@pytest.mark.parametrize("jump_ns", [-round(1e9 / 30), -(10**10), 10**13], ids=["stands", "goes back", "leaps"])
def test_tracking_goes_on_whatever_the_clock_does(jump_ns):
    lab = settled()
    for _ in range(3):
        lab.time_ns += jump_ns
        assert_tracked(*lab.run(1))
    assert_tracked(*lab.run(8, (0.1, 0, 0, 0, 0, 0)))


def test_a_restart_forgets_motion_and_finds_the_object_where_the_recording_begins():
    lab = settled()
    lab.run(15, (0.2, 0, 0, 0, 0, 0))
    lab.poses["block"] = at()
    block = lab.step((), restarted=True).objects["block"]
    assert block.status.value == "predicted" and np.abs(block.twist[:3]).max() < 0.01
    assert_tracked(lab.run(15)[-1])


def test_a_snapshot_is_the_callers_to_keep():
    lab = settled()
    block = lab.step().objects["block"]
    pose = block.pose.copy()
    lab.run(3, (0.1, 0, 0, 0, 0, 0))
    np.testing.assert_array_equal(block.pose, pose)
    lab.step().objects["block"].pose[:] = 0
    assert_tracked(*lab.run(2))


def test_a_robot_that_jumps_does_not_sweep_through_objects():
    lab = Tabletop((), robot=gantry((0, 0, 0.065)), block=Prop(at()))
    lab.slide = -0.2
    lab.run(2)
    lab.slide = 0.2
    assert lab.run(3)[-1].mm < 0.5
    lab.slide += 0.01
    assert lab.step().robots["gantry"].velocities == pytest.approx([0.3])


@pytest.mark.parametrize(
    ("joints", "message"),
    [({"arm": [0.0]}, "has: gantry"), ({"gantry": [np.nan]}, "each of: slide"), ({"gantry": [0, 0]}, "each of: slide")],
)
def test_wrong_joints_are_refused(joints, message):
    with pytest.raises(UserError, match=message):
        Tabletop((), robot=gantry((0, 0, 0.065))).twin.step(Observation(0, joints=joints))


def test_a_frame_from_an_unknown_camera_is_refused():
    lab = Tabletop()
    with pytest.raises(UserError, match="has: front, left"):
        lab.step([replace(lab.frame("front"), camera="top")])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rgb": np.zeros((90, 160, 3), np.uint8)}, r"rgb .* \(90, 160, 3\)\. .* \(180, 320, 3\)"),
        ({"rgb": np.zeros((180, 320, 3))}, "float64"),
        ({"depth": np.zeros((180, 320), np.uint16)}, "depth .* float32"),
        ({"intrinsics": replace(LENS, fx=float("nan"))}, "impossible intrinsics"),
        ({"X_WC": np.full(7, np.nan)}, "seven finite numbers"),
    ],
)
def test_a_malformed_frame_is_refused_and_tracking_goes_on(change, message):
    lab = settled()
    with pytest.raises(UserError, match=message):
        lab.step([replace(lab.frame("front"), **change)])
    assert_tracked(lab.run(2)[-1])


def test_depth_that_is_not_a_number_counts_as_unknown():
    lab = settled()
    for value in (np.nan, np.inf):
        frames = [replace(frame, depth=np.full((180, 320), value, np.float32)) for frame in lab.frames()]
        assert_tracked(lab.judge(lab.step(frames)))


def test_a_frame_of_a_few_pixels_is_not_used():
    lab = settled()
    speck = replace(lab.frame("front"), rgb=np.zeros((1, 1, 3), np.uint8), intrinsics=LENS.resized(1, 1))
    assert_tracked(lab.judge(lab.step([speck])), lab.run(1)[-1])

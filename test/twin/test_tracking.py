"""The twin follows what the cameras show."""

from dataclasses import replace

import numpy as np
import pytest
from painter import TABLE
from tabletop import BLUE, LENS, Prop, Tabletop, assert_tracked, at, gantry, settled, statuses

from realissim.geometry import poses
from realissim.twin.settings import Settings
from realissim.twin.twin import Twin

DRAG = (0.12, 0.05, 0, 0, 0, 0.8)


@pytest.mark.parametrize(
    "cameras", [("front",), ("front", "left"), ("front", "left", "right")], ids=["one", "two", "three"]
)
def test_converges_from_a_wrong_start_pose(cameras):
    lab = Tabletop(cameras, block=Prop(at()))
    lab.poses["block"] = at(0.012, -0.008, yaw=0.45)
    assert_tracked(*lab.run(10)[5:], mm=1, degrees=1)


@pytest.mark.parametrize("physics", [True, False])
def test_follows_dragging_that_physics_knows_nothing_of(physics):
    lab = settled(settings=Settings(physics=physics))
    assert_tracked(*lab.run(20, DRAG))
    assert_tracked(*lab.run(8))


def test_reports_the_speed_of_a_dragged_object():
    lab = settled()
    lab.run(15, DRAG)
    lab.move(DRAG)
    block = lab.step().objects["block"]
    np.testing.assert_allclose(block.twist[:3], DRAG[:3], atol=0.03)
    np.testing.assert_allclose(block.twist[3:], DRAG[3:], atol=0.3)


def test_follows_an_object_into_the_air_and_holds_it_there():
    lab = settled()
    assert_tracked(*lab.run(15, (0, 0, 0.1, 0.4, 0, 0))[3:], mm=4, degrees=4)
    assert_tracked(*lab.run(15)[5:])


def test_depth_fixes_the_distance_of_a_held_object_for_a_single_camera():
    lab = Tabletop(("front",), block=Prop(at()))
    lab.depth = True
    lab.run(8)
    along_the_ray = (0.008, -0.072, 0.053, 0, 0, 0)
    lab.run(20, along_the_ray)
    assert_tracked(*lab.run(8)[3:])


def test_a_mask_rescues_an_object_of_the_tables_colour():
    lab = Tabletop(block=Prop(None, color=tuple(channel / 0.92 for channel in TABLE)))
    lab.poses["block"], lab.mask, lab.contrast = at(0.04, 0.02), True, 0.15
    assert_tracked(lab.run(10)[-1])
    assert_tracked(*lab.run(12, DRAG))


def test_holds_while_the_light_fades_by_half():
    lab, outcomes = settled(), []
    for lab.light in np.linspace(1, 0.5, 20):
        outcomes += lab.run(1, DRAG)
    assert_tracked(*outcomes)
    assert lab.step().cameras["front"].brightness == pytest.approx(0.5, abs=0.03)


def test_learns_the_colour_of_an_object_that_was_declared_in_another():
    lab = Tabletop(block=Prop(at()))
    lab.colors["block"] = BLUE
    lab.run(8)
    assert_tracked(*lab.run(12, DRAG))


def test_neighbours_that_look_alike_keep_their_identity():
    lab = Tabletop(("front", "left", "right"), block=Prop(at(-0.07, 0.033, yaw=0)), other=Prop(at(0, -0.033, yaw=0)))
    lab.run(6)
    for _ in range(28):
        lab.move((0.15, 0, 0, 0, 0, 0))
        snapshot = lab.step()
        assert_tracked(lab.judge(snapshot), lab.judge(snapshot, "other"), mm=3, degrees=3)


def test_the_robot_hides_part_of_an_object_without_pulling_it():
    lab = Tabletop(("front",), robot=gantry((0, -0.1, 0.07)), block=Prop(at()))
    lab.slide = -0.12
    lab.run(8)
    outcomes, visible = [], []
    for lab.slide in np.linspace(-0.12, 0.12, 25):
        snapshot = lab.step()
        outcomes.append(lab.judge(snapshot))
        visible.append(snapshot.objects["block"].visible)
    assert_tracked(*outcomes)
    assert min(visible) < 0.7 and visible[-1] > 0.9


def test_a_hidden_object_moves_when_the_robot_pushes_it():
    lab = Tabletop(robot=gantry((-0.09, 0, 0.065)), block=Prop(at(yaw=0)))
    lab.run(8)
    lab.live = []
    for lab.slide in np.linspace(0, 0.045, 20):
        block = lab.judge(lab.step())
    assert block.status == "predicted"
    assert block.pose[0] == pytest.approx(0.03, abs=0.004)


def test_nothing_drifts_in_a_long_still_run():
    lab = settled()
    outcomes = lab.run(450)
    assert_tracked(*outcomes, mm=0.6, degrees=0.6)
    early, late = (np.mean([outcome.error[:3] for outcome in part], 0) for part in (outcomes[:100], outcomes[-100:]))
    assert np.linalg.norm(late - early) < 1e-4
    assert outcomes[-1].sigma_mm == pytest.approx(outcomes[50].sigma_mm, rel=0.2)
    assert lab.step().cameras["front"].brightness == pytest.approx(1, abs=0.01)
    frame = lab.frame("front")
    on_block = np.s_[LENS.height // 2 - 15 : LENS.height // 2 + 5, LENS.width // 2 - 20 : LENS.width // 2 + 20]
    assert np.abs(lab.twin.render(frame).astype(int) - frame.rgb)[on_block].mean() < 6


@pytest.mark.parametrize(("shape", "height"), [("ball", 0.03), ("can", 0.04)])
def test_follows_the_position_of_round_objects(shape, height):
    lab = Tabletop(block=Prop(at(z=height), shape))
    lab.run(6)
    assert_tracked(*lab.run(15, DRAG), mm=3, degrees=180)


def test_without_visual_forces_the_cameras_move_nothing():
    lab = Tabletop(block=Prop(at()), settings=Settings(visual_forces=False))
    outcomes = lab.run(10, DRAG)
    assert statuses(outcomes) == {"predicted"}
    np.testing.assert_allclose(outcomes[-1].pose, at(), atol=5e-4)
    lab.twin.settings = Settings()
    assert_tracked(lab.run(12)[-1])


def test_the_same_frames_give_the_same_result_also_after_a_reset():
    def story(lab):
        lab.poses["block"] = at(0.03, -0.02, yaw=1.0)
        return np.array([np.r_[o.pose, o.covariance.ravel()] for o in lab.run(6) + lab.run(6, DRAG)])

    first, second, third = (Tabletop(block=Prop(None, "wedge")) for _ in range(3))
    expected = story(first)
    np.testing.assert_array_equal(story(second), expected)
    first.twin.reset()
    third.twin = first.twin
    np.testing.assert_array_equal(story(third), expected)


def test_the_spin_of_a_scanned_plain_can_is_left_to_physics_and_said_to_be_unknown():
    lab = Tabletop(block=Prop(at(z=0.04, yaw=0), "can"))
    can, rng = lab.scene.objects[0], np.random.default_rng(0)
    askew = poses.quaternion_from_rotvec(np.array([0.02, 0.01, 0]))
    skin = replace(
        can.gaussians,
        means=(poses.rotate(askew, can.gaussians.means) + rng.normal(0, 0.0003, (len(can.gaussians), 3))).astype("f"),
        colors=can.gaussians.colors * (0.85 + 0.15 * can.gaussians.normals[:, :1]),
        unseen=np.zeros(len(can.gaussians), bool),
    )
    axes = poses.rotation_matrix(askew)
    lab.twin = Twin(replace(lab.scene, objects=(replace(can, gaussians=skin, inertia=axes @ can.inertia @ axes.T),)))
    last = lab.run(40, velocity=[0.03, 0, 0, 0, 0, 0])[-1]
    assert_tracked(last, degrees=3)
    assert last.covariance[5, 5] > 1

"""The status and the covariance say how far a pose can be trusted."""

import numpy as np
import pytest
from painter import Thing
from tabletop import BLUE, RED, Prop, Tabletop, assert_tracked, at, hand, mesh, settled, statuses


def deviations(outcome, part=slice(0, 3)):
    """The Mahalanobis distance of the truth."""
    error = outcome.error[part]
    return float(np.sqrt(error @ np.linalg.solve(outcome.covariance[part, part], error)))


def test_a_hidden_object_coasts_with_growing_doubt_and_is_tracked_again():
    lab = settled()
    lab.strangers = [hand("front"), hand("left")]
    hidden = lab.run(20)[2:]
    assert statuses(hidden) == {"predicted"}
    assert max(outcome.mm for outcome in hidden) < 1
    assert (np.diff([outcome.sigma_mm for outcome in hidden]) > 0).all()
    lab.strangers, lab.poses["block"] = [], at(0.008, 0.004)
    shown = lab.run(6)
    assert_tracked(*shown[2:])
    assert shown[-1].sigma_mm < hidden[-1].sigma_mm / 3


def test_one_camera_carries_on_while_the_other_is_covered():
    lab = settled()
    lab.strangers = [hand("front")]
    assert_tracked(*lab.run(12, (0.05, 0, 0, 0, 0, 0)))


def test_a_removed_object_is_lost_and_is_found_when_it_returns():
    lab = settled()
    lab.poses["block"] = None
    gone = lab.run(30)
    assert "tracked" not in statuses(gone) and statuses(gone[3:]) == {"lost"}
    assert gone[-1].sigma_mm > 50
    lab.poses["block"] = at(-0.08, 0.05, yaw=0.9)
    assert_tracked(lab.run(15)[-1])


def test_an_object_that_is_not_where_the_scene_says_nor_anywhere_else_is_lost():
    lab = Tabletop(block=Prop(at()))
    lab.poses["block"] = None
    outcomes = lab.run(30)
    assert "tracked" not in statuses(outcomes) and outcomes[-1].status == "lost"


def test_an_object_that_jumps_onto_another_face_is_found_again():
    lab = settled(shape="wedge")
    lab.poses["block"] = at(0.09, 0.04, 0.03, yaw=1.0, roll=np.pi / 2)
    outcomes = lab.run(15)
    assert_tracked(outcomes[-1])
    assert all(outcome.mm < 10 for outcome in outcomes if outcome.status == "tracked")


@pytest.mark.parametrize("yaw", [0.4, 2.2, -1.9])
def test_an_object_without_a_pose_is_located(yaw):
    lab = Tabletop(block=Prop(None, "wedge"))
    lab.poses["block"] = at(0.06, -0.03, yaw=yaw)
    assert_tracked(lab.run(10)[-1])


def test_an_absent_object_without_a_pose_stays_locating():
    lab = Tabletop(block=Prop(None))
    lab.strangers = [Thing(mesh("box"), at(), BLUE)]
    assert statuses(lab.run(20)) == {"locating"}


@pytest.mark.parametrize("yaw", [0.3, 0.3 + np.pi])
def test_of_symmetric_poses_the_one_nearest_the_last_is_chosen(yaw):
    lab = Tabletop(block=Prop(at(-0.06, yaw=yaw)))
    lab.run(6)
    lab.poses["block"] = at(0.08, 0.04, yaw=yaw + 0.6)
    assert_tracked(lab.run(15)[-1])


def test_a_lost_object_does_not_claim_its_tracked_double():
    lab = Tabletop(block=Prop(at(-0.07)), other=Prop(at(0.07)))
    lab.run(6)
    lab.poses["block"] = None
    snapshots = [lab.step() for _ in range(20)]
    assert statuses(lab.judge(snapshot) for snapshot in snapshots[3:]) == {"lost"}
    assert_tracked(*(lab.judge(snapshot, "other") for snapshot in snapshots))


def test_a_lost_object_does_not_claim_a_thing_of_its_colour_and_another_shape():
    lab = settled(("front",))
    lab.poses["block"], lab.strangers = None, [Thing(mesh("can"), at(0.1, 0.03, 0.04), RED)]
    assert "tracked" not in statuses(lab.run(20))


def test_relocate_doubts_an_object_until_the_cameras_confirm_it():
    lab = settled()
    lab.twin.relocate()
    assert lab.judge(lab.step(())).status == "lost"
    assert_tracked(lab.run(4)[-1])


def test_a_search_outlasts_the_cameras_it_began_with():
    lab = settled(("front", "left", "right"))
    lab.poses["block"] = at(0.1, 0.05, yaw=0.8)
    lab.run(3)
    lab.live = []
    assert "tracked" not in statuses(lab.run(10))
    lab.live = ["right"]
    assert_tracked(lab.run(15)[-1])


@pytest.mark.parametrize("cameras", [("front",), ("front", "left")], ids=["one", "two"])
def test_the_covariance_covers_the_error_without_being_useless(cameras):
    lab = settled(cameras)
    outcomes = lab.run(10) + lab.run(20, (0.1, 0.05, 0, 0, 0, 0.8))
    assert max(deviations(outcome, slice(0, 6)) for outcome in outcomes) < 4.5
    assert max(outcome.sigma_mm for outcome in outcomes) < 15


def test_the_covariance_covers_a_slow_lift_that_one_camera_cannot_see():
    lab = settled(("front",))
    last = lab.run(20, (0, 0, 0.03, 0, 0, 0))[-1]
    assert last.mm < 4 * last.sigma_mm, last


def test_the_covariance_covers_the_spin_of_a_plain_can():
    lab = Tabletop(block=Prop(at(z=0.04), "can"))
    lab.run(5)
    last = lab.run(20, (0, 0, 0, 0, 0, 1.0))[-1]
    assert deviations(last, slice(3, 6)) < 4


def test_the_covariance_grows_over_a_long_gap_between_ticks():
    lab = settled()
    lab.time_ns += 60 * 10**9
    block = lab.judge(lab.step(()))
    assert block.status == "predicted" and block.sigma_mm > 20

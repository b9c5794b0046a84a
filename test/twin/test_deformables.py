"""Rope, cloth and soft bodies in painted frames, moved by a hand that physics knows nothing of."""

from dataclasses import replace

import numpy as np
import pytest
from painter import Thing
from pliable import YELLOW, Pliable, Shape, assert_followed, assert_honest
from tabletop import BLUE, RED, Prop, assert_tracked, at, camera, gantry, hand, mesh, statuses, turned

from realissim.cli.doctor.checks import findings
from realissim.cli.doctor.evidence import Evidence
from realissim.cli.doctor.overlay import OBJECT, Overlay
from realissim.geometry import poses
from realissim.scene.observation import Observation
from realissim.twin.settings import Settings
from realissim.twin.twin import Twin

KINDS = [("rope", False), ("cloth", True), ("soft", False)]  # and whether it is printed
DEFORMED = {
    "rope": {"curl": 12, "x": 0.03},
    "cloth": {"fold": 0.9, "x": 0.02, "yaw": 0.3},
    "soft": {"squash": 0.2, "x": 0.04, "yaw": 0.5},
}


def settled(kind, **options):
    lab = Pliable(kind, **options)
    assert_followed(lab.watch(4)[-1], mm=1.5)
    return lab


def plate_shows_blue(lab):
    plate = lab.twin._estimator.cameras.backgrounds[0].picture()
    return np.count_nonzero(plate[..., 2] > 2 * plate[..., 0]) > 5


@pytest.mark.parametrize(
    ("kind", "printed", "physics"),
    [*((*kind, True) for kind in KINDS), ("rope", False, False), ("cloth", True, False), ("soft", True, False)],
)
def test_it_is_followed_as_it_deforms(kind, printed, physics):
    lab = settled(kind, printed=printed, settings=Settings(physics=physics))
    assert_followed(*lab.watch(10, **DEFORMED[kind]), mm=4)
    item, truth = lab.snapshot.deformables[kind], lab.shape.of(lab.item.particles.positions)
    as_rigid = poses.transform_points(item.pose, lab.item.particles.positions)
    assert np.linalg.norm(item.particles - truth) < 0.8 * np.linalg.norm(as_rigid - truth)
    assert item.visible > 0.8 and item.residual < 1
    assert not plate_shows_blue(lab)


def test_without_visual_forces_it_stays_where_physics_has_it():
    lab = Pliable("rope", settings=Settings(visual_forces=False))
    outcomes = lab.watch(5, y=0.03)
    assert statuses(outcomes) == {"predicted"}
    assert outcomes[-1].mm == pytest.approx(30, abs=0.5)
    assert not lab.snapshot.deformables["rope"].particle_forces.any()


def test_its_pose_and_twist_are_those_of_the_whole():
    lab = settled("soft")
    lab.watch(10, x=0.04, yaw=0.4)
    item = lab.snapshot.deformables["soft"]
    assert poses.displacement(poses.IDENTITY, item.pose) == pytest.approx([0.04, 0, 0, 0, 0, 0.4], abs=0.02)
    assert item.twist[0] == pytest.approx(0.12, abs=0.04)
    assert item.twist[5] == pytest.approx(1.2, abs=0.4)
    assert item.visual_force[:3] == pytest.approx(item.particle_forces.sum(0))


def test_a_plain_rope_neither_slides_nor_shrinks():
    lab = settled("rope")
    assert_followed(*lab.watch(8, x=0.06), *lab.watch(2), *lab.watch(8, x=0.0, curl=-10))
    length = np.linalg.norm(np.diff(lab.snapshot.deformables["rope"].particles, axis=0), axis=1).sum()
    assert length == pytest.approx(0.24, rel=0.01)


def test_the_hidden_middle_of_a_rope_goes_with_its_ends():
    lab = settled("rope")
    lab.others = [Thing(mesh((0.06, 0.1, 0.01)), at(z=0.025, yaw=0), (0.9, 0.62, 0.55))]
    assert_followed(*lab.watch(8, y=0.02, yaw=0.2), mm=3)


def test_a_plaid_is_not_taken_for_itself_one_check_on():
    lab = settled("cloth", printed=True)
    lab.shape = Shape(x=0.025)
    outcomes = lab.watch(4)
    assert_honest(outcomes)
    assert_followed(outcomes[-1])


@pytest.mark.parametrize(("kind", "printed"), KINDS)
def test_it_is_found_again_after_a_jump(kind, printed):
    lab = settled(kind, printed=printed)
    lab.shape = Shape(0.03, 0.09, 0.5, curl=-8 * (kind == "rope"))
    outcomes = lab.watch(10)
    assert_honest(outcomes)
    assert_followed(*outcomes[-2:])


@pytest.mark.parametrize("kind", ["rope", "soft"])
def test_hidden_it_is_predicted_and_taken_away_it_is_lost(kind):
    lab = settled(kind)
    lab.others = [hand("front"), hand("left")]
    hidden = lab.watch(8)
    assert statuses(hidden[1:]) == {"predicted"}
    assert hidden[-1].mm < 1 and hidden[-1].sigma_mm > 7
    lab.others, lab.shape = [], None
    assert lab.watch(4)[-1].status == "lost"
    assert lab.watch(1)[0].sigma_mm > 50
    lab.shape = Shape()
    assert_followed(lab.watch(6)[-1])


@pytest.mark.parametrize(("kind", "printed", "declared"), [("rope", False, RED), ("cloth", True, None)])
def test_a_wrong_or_missing_colour_is_learnt(kind, printed, declared):
    lab = settled(kind, printed=printed, declared=declared)
    lab.watch(8)
    colors = lab.snapshot.colors[kind]
    for color in (BLUE, YELLOW)[: 1 + printed]:
        assert (np.abs(colors / colors.sum(1, keepdims=True) - np.divide(color, sum(color))).max(1) < 0.1).mean() > 0.2
    assert_followed(*lab.watch(6, x=0.02, yaw=0.2))
    lab.twin.reset()
    assert not lab.twin.snapshot().colors


def test_the_table_is_not_learnt_as_its_colour():
    lab = Pliable("cloth", declared=None)
    lab.shape = None
    assert "tracked" not in statuses(lab.watch(12))
    assert not lab.snapshot.colors


def test_two_cameras_outvote_one_that_is_off():
    lab = Pliable("rope", ("front", "left", "right"))
    lab.mounts["left"] = turned(lab.mounts["left"], (1, 1, 0))
    assert_followed(*lab.watch(4), *lab.watch(8, **DEFORMED["rope"]))


def test_light_may_change_and_cameras_may_take_turns_late():
    lab, late = settled("rope"), []
    lab.light = 0.6
    for tick in range(12):
        lab.shape = Shape(y=0.003 * tick, curl=0.5 * tick)
        late.append(lab.frame(lab.live[tick % 2]))
        outcome = lab.outcome(lab.step(late[-3:-2]))
    assert_followed(outcome, mm=4)
    lab.live = []
    assert lab.watch(8)[-1].status == "predicted"


def test_depth_settles_what_one_camera_leaves_open():
    with_depth, without = settled("soft", cameras=("front",)), settled("soft", cameras=("front",))
    with_depth.depth = with_depth.mask = True
    outcomes = with_depth.watch(10, **DEFORMED["soft"])
    assert_followed(*outcomes, mm=3.5)
    assert outcomes[-1].sigma_mm < 0.6 * without.watch(1)[0].sigma_mm


def test_a_grey_camera_follows_a_print():
    lab = Pliable("cloth", printed=True)
    for tick in range(10):
        lab.shape = Shape(x=0.003 * max(tick - 2, 0))
        greys = [(frame, np.uint8(frame.rgb @ [[0.3], [0.59], [0.11]])) for frame in lab.frames()]
        snapshot = lab.step([replace(frame, rgb=grey.repeat(3, 2), monochrome=True) for frame, grey in greys])
    assert_followed(lab.outcome(snapshot), mm=3)


def test_it_shares_the_table_with_a_block_and_a_robot():
    lab = settled("rope", robot=gantry((-0.05, -0.06, 0.065)), block=Prop(at(0.08, -0.06, yaw=0)))
    for tick in range(8):
        lab.slide, lab.shape = 0.004 * tick, Shape(y=0.002 * tick, curl=0.8 * tick)
        lab.move([0, -0.05, 0, 0, 0, 0])
        assert_followed(lab.outcome(snapshot := lab.step()))
    assert_tracked(lab.judge(snapshot))
    frame = lab.frame("left")
    blue = [picture[..., 2] > 2.0 * picture[..., 0] for picture in (frame.rgb, lab.twin.render(frame))]
    assert np.count_nonzero(blue[0] & blue[1]) > 0.7 * np.count_nonzero(blue[0] | blue[1])


def test_relocate_restart_and_reset():
    lab = settled("rope")
    lab.watch(6, y=0.03, curl=8)
    lab.twin.relocate()
    assert lab.twin.snapshot().deformables["rope"].status.value == "lost"
    assert_followed(lab.watch(3)[-1])
    lab.shape, lab.time_ns = Shape(), lab.time_ns - 10**10
    outcomes = [lab.outcome(lab.step(restarted=True)), *lab.watch(8)]
    assert_honest(outcomes)
    assert_followed(outcomes[-1])
    lab.watch(4, y=0.02)
    lab.twin.reset()
    lab.shape = Shape()
    assert lab.outcome(lab.twin.snapshot()).mm < 0.01
    assert_followed(lab.watch(2)[-1])


@pytest.mark.parametrize("kind", ["rope", "cloth"])
def test_frames_of_noise_black_or_white_leave_it_where_it_is(kind):
    lab, rng = settled(kind), np.random.default_rng(0)
    for tick in range(9):
        frames = lab.frames()
        rgb = [rng.integers(0, 256, frames[0].rgb.shape), 0 * frames[0].rgb, 0 * frames[0].rgb + 255][tick // 3]
        depth = np.full(rgb.shape[:2], np.nan, np.float32)
        outcome = lab.outcome(lab.step([replace(frame, rgb=np.uint8(rgb), depth=depth) for frame in frames]))
    assert outcome.status != "tracked" and outcome.mm < 5
    assert_followed(lab.watch(12)[-1])


def test_two_ropes_of_one_colour_keep_their_identity():
    lab = Pliable("rope")
    other = replace(lab.item, name="other", pose=poses.make((0, -0.06, 0)))
    lab.others = lab.things(Shape(y=-0.06))
    lab.twin = Twin(replace(lab.scene, objects=(other, lab.item)))
    assert_followed(*lab.watch(4)[1:], *lab.watch(6, y=-0.035))
    lab.shape = None
    assert "tracked" not in statuses(lab.watch(15)[2:])
    lab.shape = Shape(y=0.06, curl=5)
    assert_followed(lab.watch(25)[-1])
    kept = lab.snapshot.deformables["other"]
    assert kept.status.value == "tracked" and kept.pose[:3] == pytest.approx((0, -0.06, 0), abs=0.002)


def test_a_cloth_is_followed_on_top_of_a_fixture():
    lab = Pliable("cloth", printed=True, tray=Prop(at(z=0.02, yaw=0), (0.26, 0.2, 0.04), (0.5, 0.5, 0.5), "static"))
    lab.twin = Twin(replace(lab.scene, objects=(*lab.scene.fixtures, replace(lab.item, pose=poses.make((0, 0, 0.04))))))
    lab.shape = Shape(z=0.04)
    assert_followed(*lab.watch(4)[1:], *lab.watch(8, x=0.03, fold=0.6))


def test_a_camera_on_the_robot_follows_it_and_one_that_looks_away_does_no_harm():
    X_WL = poses.make((-0.1, -0.3, 0.3))
    riding = camera(
        "front",
        poses.compose(poses.invert(X_WL), poses.look_at((-0.1, -0.27, 0.3), (0, 0, 0))),
        parent_link="gantry/paddle",
    )
    away = camera("right", poses.look_at((0.1, 0.02, 0.01), (1, 0, 0.01)))
    lab = settled("rope", cameras=(riding, "left", away), robot=gantry(tuple(X_WL[:3])))
    lab.live.remove("left")
    for tick in range(10):
        lab.slide, lab.shape = 0.005 * tick, Shape(y=0.002 * tick, curl=0.6 * tick)
        assert_followed(lab.outcome(lab.step()), mm=3)


def test_the_doctor_draws_it_and_checks_that_it_is_in_view():
    lab = Pliable("rope")
    frame, scene = lab.frame("front"), lab.scene
    evidence = Evidence(scene)
    evidence.add_observation(Observation(0, lab.frames()))
    rows, columns = np.nonzero((Overlay(scene).draw(evidence.sights["front"]) == OBJECT).all(2))
    blue = np.argwhere(frame.rgb[..., 2] > 2.0 * frame.rgb[..., 0])
    assert (rows.max(), columns.max()) == pytest.approx(3 * blue.max(0), abs=6)
    evidence.scene = replace(scene, objects=(replace(lab.item, pose=poses.make((0, 0, 3))),))
    assert any("outside the view" in finding.text for finding in findings(evidence))

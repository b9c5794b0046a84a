import json
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from realissim import UserError
from realissim.geometry import poses
from realissim.identification.calibration_file import Calibration, CameraCalibration, Estimate, RobotCalibration
from realissim.learning import PushT, Randomization, States, StraightenRope
from realissim.learning.task_worlds import TaskWorlds
from realissim.learning.variations import Variations

pusht = cache(PushT)
EVERYTHING = Randomization(
    *[(0.6, 1.4)] * 3,
    latency=(0, 0.25),
    color=(0.6, 1.4),
    surroundings_color=(0.8, 1.2),
    light=(0.7, 1.3),
    light_direction=0.8,
    camera_position=0.01,
    camera_rotation=0.05,
)


def drawn(seeds, **ranges):
    variations = Variations(Randomization(**ranges), pusht().scene, len(seeds))
    variations.draw(seeds, np.arange(len(seeds)))
    return variations.values


def middles(states):
    return states.poses["tblock"][:, :2] if states.poses else states.particles["rope"][:, 12, :2]


@pytest.mark.parametrize("make", [pusht, StraightenRope])
def test_an_episode_is_the_same_whatever_ran_before_or_beside_it(make):
    task = make()
    alone, crowd = (TaskWorlds(task, count, ["wrist"], randomization=EVERYTHING) for count in (1, 3))
    alone.reset([3])
    start = middles(alone.states)
    crowd.reset([5, 3, 4])
    for _ in range(9):
        alone.step(middles(alone.states))
        crowd.step(middles(crowd.states))
    crowd.reset([3], np.array([1]))
    for step in range(9):
        crowd.step(middles(crowd.states))
        if step % 4 == 3:
            crowd.reset([step], np.array([2]))
    assert np.linalg.norm(middles(alone.states) - start) > 0.003
    for key, arrays in vars(alone.states).items():
        for name, array in arrays.items():
            assert np.array_equal(array[0], getattr(crowd.states, key)[name][1]), (key, name)
    assert np.array_equal(alone.observe()["images/wrist"][0], crowd.observe()["images/wrist"][1])


def test_values_fill_their_ranges_and_do_not_depend_on_other_keys():
    values = drawn(range(100), friction=(0.5, 1.5), mass={"tblock": {"absolute": (1, 2)}})
    for key, ends in {"friction/tblock": (0.2, 0.6), "mass/tblock": (1, 2)}.items():
        assert ends[0] <= values[key].min() < values[key].max() <= ends[1]
        assert np.ptp(values[key]) > 0.9 * np.ptp(ends)
    assert abs(np.corrcoef(*values.values())[0, 1]) < 0.3
    assert drawn([42], friction=(0.5, 1.5))["friction/tblock"] == values["friction/tblock"][42]


def test_each_world_slides_by_its_own_friction():
    worlds, start = TaskWorlds(pusht(), 3, randomization={"friction": (0.5, 2)}), pusht().start(0)
    away = {"arm": pusht().pusher.joints(np.array([0.25, 0.2]))[None]}
    worlds.reset([0, 1, 2], starts=States(start.poses, away, twists={"tblock": np.array([[0.6, 0, 0, 0, 0, 0]])}))
    for _ in range(4):
        worlds.step(np.full((3, 2), np.nan))
    friction, slid = worlds.variations.values["friction/tblock"], middles(worlds.states) - middles(start)
    assert np.ptp(friction) > 0.1
    assert slid[:, 0] == pytest.approx(0.6**2 / (2 * 9.81 * friction), abs=0.002)


@pytest.mark.parametrize("ticks", [1, 3, 7])
def test_latency_delays_actions_by_whole_ticks(ticks):
    task = pusht()
    late, plain = TaskWorlds(task, 1, randomization={"latency": [ticks / 30 + 0.01] * 2}), TaskWorlds(task, 1)
    actions = np.array([[0.3, 0.2], [0.5, 0.2], [0.3, -0.2], [0.5, 0.0]])[:, None]
    late.reset([0])
    plain.reset([0])
    for action in actions:
        late.step(action)
    for tick in range(12 - ticks):
        plain.worlds.step(1 / 30, task.targets(actions[tick // 3]))
    assert late.states.joints["arm"] == pytest.approx(plain.worlds.states().joints["arm"], abs=1e-7)
    assert np.abs(late.states.joints["arm"] - task.start(0).joints["arm"]).max() > 0.01


def test_colour_light_and_camera_pose_show_in_the_pictures():
    def picture(**ranges):
        worlds = TaskWorlds(pusht(), 1, ["top"], randomization=ranges)
        worlds.reset([0])
        return worlds.observe()["images/top"][0].astype(int)

    plain = picture()
    block = np.abs(plain - (27, 99, 200)).max(2) < 6
    assert block.sum() > 20
    painted = picture(color={"tblock": {"absolute": [(0.8, 0.2, 0.1)] * 2}})
    assert np.median(painted[block], axis=0) == pytest.approx(0.97 * 255 * np.array([0.8, 0.2, 0.1]), abs=3)
    assert np.abs(picture(light=(0.5, 0.5)) - plain / 2).max() <= 1
    turned = picture(light_direction=1.0)
    assert (turned[block] != plain[block]).any() and (turned[-1] == plain[-1]).all()
    assert (picture(camera_position={"wrist": 0.05}) == plain).all()
    assert np.abs(picture(camera_rotation=0.2)[block] - plain[block]).max() > 50


def test_a_camera_keeps_within_its_limits():
    variations = Variations(EVERYTHING, pusht().scene, 50)
    variations.draw(range(50), np.arange(50))
    moves = poses.displacement(poses.IDENTITY, variations.looks(np.arange(50)).camera_offsets["wrist"])
    assert np.abs(moves).max(0) == pytest.approx(np.repeat([0.0095, 0.0475], 3), rel=0.053)


def test_a_frozen_world_keeps_its_state_and_picture_until_it_is_reset():
    worlds = TaskWorlds(pusht(), 2, ["wrist"])
    worlds.reset([3, 3])
    worlds.step(middles(worlds.states))
    before = worlds.observe()
    worlds.freeze(np.array([True, False]))
    worlds.step(middles(worlds.states))
    after = worlds.observe()
    for key in ("robot", "images/wrist"):
        assert (after[key][0] == before[key][0]).all() and (after[key][1] != before[key][1]).any()
    worlds.reset([3], np.array([0]))
    for _ in range(2):
        worlds.step(middles(worlds.states))
    assert (worlds.observe()["images/wrist"][0] == after["images/wrist"][1]).all()


def test_a_file_of_format_1_opens_and_survives_json():
    loaded = Randomization.load(Path(__file__).with_name("formats") / "randomization1.yaml")
    assert (loaded.friction, loaded.mass) == ((0.7, 1.3), {"tblock": {"absolute": (0.1, 0.25)}})
    assert (loaded.camera_position, loaded.camera_rotation, loaded.stiffness) == ({"wrist": 0.004}, 0.02, None)
    assert Randomization.load(json.loads(json.dumps(asdict(loaded)))) == loaded


def test_a_calibration_gives_its_intervals(tmp_path):
    unknown, shift = Estimate.undetermined(1, "Push it."), Estimate.fitted(0.5, 0.498, 0.502, 0)
    camera = CameraCalibration(
        position=(shift, unknown, shift), rotation=(unknown,) * 3, latency=unknown, color_gain=(unknown,) * 3
    )
    objects = {
        "a": {"friction": Estimate.fitted(0.3, 0.25, 0.4, 1), "mass": unknown, "center_of_mass": (shift,) * 3},
        "b": {"youngs_modulus": Estimate.fitted(4000, 2000, 8000, 1)},
    }
    robots = {"arm": RobotCalibration(following_delay=Estimate.fitted(0.02, -0.01, 0.05, 0))}
    (tmp_path / "calibration.json").write_text(
        Calibration(cameras={"c": camera}, robots=robots, objects=objects).text()
    )
    assert {key: value for key, value in asdict(Randomization.load(tmp_path)).items() if value} == {
        "friction": {"a": {"absolute": (0.25, 0.4)}},
        "stiffness": {"b": (0.5, 2)},
        "latency": (0, 0.05),
        "camera_position": pytest.approx(0.002),
    }
    (tmp_path / "calibration.json").write_text(Calibration(objects={"a": {"mass": unknown}}).text())
    with pytest.raises(UserError, match="determines nothing"):
        Randomization.load(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format: 2", "Update realissim"),
        ("- 1", "holds no ranges"),
        ("frcition: [1, 2]", "friction"),
        ("friction: [2, 1]", "low <= high"),
        ("friction: 0.5", r"\[low, high\]"),
        ("mass: [0, 1]", "0 < low"),
        ("mass: {tblock: {absolut: [1, 2]}}", "mass.tblock"),
        ("mass: {absolute: [1, 2]}", "tblock"),
        ("stiffness: {tblock: [1, 2]}", "no such thing"),
        ("latency: [0, 100]", "5 s"),
        ("light: [nan, 1]", "light"),
        ("color: {tblock: {absolute: [0, 1]}}", r"\[r, g, b\]"),
        ("camera_position: {wirst: 0.01}", "wrist"),
        ("camera_rotation: 5", "rad"),
    ],
)
def test_bad_ranges_are_named(tmp_path, text, message):
    (path := tmp_path / "ranges.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        Variations(Randomization.load(path), pusht().scene, 1)

from dataclasses import replace

import numpy as np
import pytest

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.learning.demonstrations import Start, play
from realissim.learning.footprints import Footprint
from realissim.learning.planner import Planner
from realissim.learning.pusht import PushT
from realissim.learning.routes import GAP, Roadmap
from realissim.learning.task_worlds import Judge
from realissim.scene.batches import States


@pytest.fixture(scope="module")
def task():
    return PushT(time_limit=15)


def block_at(task, *offset):
    return States({"tblock": task.spatial(task.planar_goal + offset)[None]})


def test_starts_depend_on_the_seed_alone_and_leave_the_rod_free(task):
    starts = [task.start(seed) for seed in (0, 1, 0)]
    assert np.array_equal(starts[0].poses["tblock"], starts[2].poses["tblock"])
    assert np.array_equal(starts[0].joints["arm"], starts[2].joints["arm"])
    assert np.abs(starts[0].poses["tblock"] - starts[1].poses["tblock"]).max() > 0.01
    for start in starts:
        assert not task.success(start)[0]
        assert Footprint.of(task.scene, start, 0.05).distances(task.observe(start)["robot"])[0] > 0.025


def test_success_is_geometry_in_space(task):
    offsets = [(0.009, 0, 0.08), (0.011, 0, 0), (0, 0, 0.09), (0, 0, np.pi)]
    assert [task.success(block_at(task, *offset))[0] for offset in offsets] == [True, False, False, False]
    for move in ([0, 0, 0.05, 0, 0, 0], [0, 0, 0, 0, np.pi, 0]):  # lifted; upside down
        assert not task.success(States({"tblock": poses.displace(task.goal().poses["tblock"], np.array(move))}))[0]


def test_passing_through_the_goal_is_no_success(task):
    judge = Judge(task, 1)
    for is_there in [True] * 4 + [False] + [True] * 5:
        judge.see(block_at(task, 0 if is_there else 0.05, 0, 0))
    assert not judge.succeeded[0]
    judge.see(task.goal())
    assert judge.succeeded[0]


def test_the_options_make_the_same_task_on_a_scene_whose_block_is_elsewhere(task):
    moved = replace(task.item, pose=task.spatial(np.array([0.3, 0.1, 1.0])))
    again = PushT(replace(task.scene, objects=(moved,)), **task.options)
    assert again.options == task.options
    assert again.errors(task.goal())["angle_deg"][0] < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [({"goal": [0.4, 0]}, "`goal`"), ({"tolerance": "tight"}, "`tolerance`"), ({"object": "tblok"}, "tblock")],
)
def test_bad_options_are_named(task, options, message):
    with pytest.raises(UserError, match=message):
        PushT(task.scene, **options)


def test_a_route_goes_around_the_block(task):
    roadmap = Roadmap(Footprint.of(task.scene, task.goal(), 0.05), task.pusher.radius)
    start, stop = np.array([0.37, 0.12]), roadmap.stops[:, 1].argmin()
    routes = roadmap.routes(start, np.ones(len(roadmap.stops), bool))
    corners = np.r_[[start], routes.to(stop)]
    way = np.linspace(corners[:-1], corners[1:], 20)
    assert roadmap.footprint.distances(way).min() > task.pusher.radius + GAP / 2
    assert 0.26 < routes.lengths[stop] < 0.36


def test_the_planner_brings_the_block_to_its_goal_whatever_runs_beside_it(task):
    planner = Planner(task)
    played = list(play(task, planner, [Start("", seed) for seed in range(4)]))
    for each in played:
        errors = task.errors(each.states[-1])
        assert each.succeeded and errors["position_mm"][0] <= 10 and errors["angle_deg"][0] <= 5
    (alone,) = play(task, planner, [Start("", 2)])
    assert np.allclose(alone.actions, played[2].actions, atol=1e-6)


def test_it_samples_afresh_where_another_object_lies(task):
    other = replace(task.item, name="other", pose=task.spatial(np.array([0.52, 0.17, 0.0])))
    crowded = PushT(replace(task.scene, objects=(task.item, other)), object="tblock", time_limit=15)
    placed = block_at(task, 0, 0.03, 0).poses | {"other": other.pose[None]}
    start = States(placed, {"arm": task.pusher.joints(np.array([0.33, 0.16]))[None]})
    (played,) = play(crowded, Planner(crowded), [Start("", 0, start)])
    assert played.succeeded
    assert np.abs(played.states.poses["other"] - other.pose).max() < 1e-3

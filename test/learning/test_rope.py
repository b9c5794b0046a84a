import json

import numpy as np
import pytest

from realissim.learning import States, StraightenRope
from realissim.learning.task_worlds import TaskWorlds


@pytest.fixture(scope="module")
def task():
    return StraightenRope()


def test_starts_are_seeded_bent_and_at_rest(task):
    worlds = TaskWorlds(task, 4)
    worlds.reset([0, 1, 4, 0])
    start = worlds.states.particles["rope"][..., :3]
    assert (start[0] == start[3]).all() and np.abs(start[0] - start[1]).max() > 0.02
    assert np.linalg.norm(np.diff(start, axis=1), axis=2).sum(1) == pytest.approx(0.24, abs=1e-5)
    assert np.linalg.norm(start[:, -1] - start[:, 0], axis=1).max() < 0.23
    assert not task.success(worlds.states).any()
    for _ in range(3):
        worlds.step(np.full((4, 2), np.nan))
    assert np.abs(worlds.states.particles["rope"][..., :3] - start).max() < 5e-4


def test_success_is_a_straight_rope_on_the_line_either_way_round(task):
    line = task.goal().particles["rope"][0]
    x, y, z = np.eye(7)[:3]
    folded, kinked = line[np.abs(np.arange(len(line)) - len(line) // 2)], line.copy()
    kinked[7] += 0.012 * x
    good = [line, line[::-1], line + 0.009 * x, line[::-1] + 0.025 * y]
    bad = [line + 0.011 * x, line + 0.035 * y, line + 0.02 * z, folded, kinked]
    states = States(particles={"rope": np.array(good + bad)}, joints=task.start(0)[[0] * 9].joints)
    assert task.success(states).tolist() == [True] * 4 + [False] * 5
    assert task.cost(states)[:3] == pytest.approx([0, 0, 0.009], abs=1e-6)
    assert task.errors(states)["across_mm"][-1] == pytest.approx(12)
    assert (task.observe(states)["objects"][0] == task.observe(states)["objects"][1]).all()


def test_the_options_make_the_same_task_again(task):
    moved = StraightenRope(task.scene, goal=(0.4, 0.02, 0.0))
    again = StraightenRope(task.scene, **json.loads(json.dumps(moved.options)))
    assert again.goal().particles["rope"][0, [0, -1], :2] == pytest.approx(np.array([[0.28, 0.02], [0.52, 0.02]]))
    assert (again.start(2).particles["rope"] == moved.start(2).particles["rope"]).all()


def test_the_rod_pushes_a_bow_out(task):
    bow = task.goal().particles["rope"].copy()
    bow[..., 0] += 0.02 * np.exp(-((bow[..., 1] / 0.06) ** 2))
    worlds, rod = TaskWorlds(task, 1), task.pusher.joints(np.array([0.42, 0]))
    worlds.reset([0], starts=States(particles={"rope": bow}, joints={"arm": rod[None]}))
    assert not task.success(worlds.states)[0]
    for step in range(14):
        worlds.step(np.array([[max(0.41 - 0.006 * step, 0.388), 0]]))
    assert worlds.judge.succeeded[0]

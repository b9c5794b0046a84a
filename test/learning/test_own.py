"""A lab's own task, policy and episodes."""

from dataclasses import replace

import numpy as np
import pytest
from takes import FORMAT_1

from realissim.errors import UserError
from realissim.learning import Policy, PushT, Targets
from realissim.learning.policy import targets_for
from realissim.learning.registry import TaskSpec, load_policy, made_task, task_spec
from realissim.learning.task_episodes import recorded_actions
from realissim.learning.training_data import samples_of
from realissim.recording.episodes import open_episode, write_episode
from realissim.scene.batches import States


class Slower(PushT):
    rate = 5.0


class Still(Policy):
    def __call__(self, observations):
        return observations["robot"]


@pytest.fixture(scope="module")
def task():
    return PushT(goal=(0.36, 0.01, 0.2))


@pytest.fixture(scope="module")
def episode(task, tmp_path_factory):
    """As in mirror: nothing is commanded."""
    states, times = States.concatenate([task.start(0)] * 8), np.arange(8) * 10**8
    states.joints["arm"][:, 0] += 0.01 * np.arange(8)
    about = {"text": "", "outcome": "success", "metadata": {"task": {"name": "pusht", "options": task.options}}}
    return open_episode(write_episode(tmp_path_factory.mktemp("own"), task.scene, times, states, Targets(), **about))


def test_a_subclass_has_its_own_name_and_keeps_its_parents_goal(task, episode):
    assert (PushT.name, Slower.name) == ("pusht", "Slower")
    assert task_spec(f"{__name__}:Slower", None, {}, episodes=[episode]).options == task.options


@pytest.mark.parametrize(
    ("members", "message"),
    [({"text": None}, "sets no text"), ({"options": {"goal": np.zeros(3)}}, "must be JSON")],
)
def test_what_a_task_lacks_is_named(task, members, message):
    with pytest.raises(UserError, match=message):
        made_task(type("Own", (PushT,), members), "Own", task.scene, {})


def test_a_task_never_meets_nan_and_then_its_robot_is_told_nothing(task):
    tools = targets_for(task, np.array([[0.4, 0], [np.nan, np.nan]])).tools["arm"]
    assert np.array_equal(tools[0], task.pusher.pose(np.array([0.4, 0]))) and np.isnan(tools[1]).all()


def test_a_policy_needs_no_constructor_and_a_run_is_no_policy(task, tmp_path):
    assert isinstance(load_policy(f"{__name__}:Still", task), Still)
    (tmp_path / "step-0000001.safetensors").touch()
    with pytest.raises(UserError, match=r"such as .*step-0000001"):
        task_spec(None, None, {}, tmp_path)


def test_episodes_bring_their_scene():
    recorded = open_episode(FORMAT_1)
    assert task_spec(None, None, {}, episodes=[recorded]) == TaskSpec("pusht", recorded.scene_path)


def test_actions_need_no_recorded_tool_but_the_same_robot(task, episode):
    toolless = replace(episode, columns={key: rows for key, rows in episode.columns.items() if key[0] != "tools"})
    assert np.allclose(recorded_actions(toolless, task), recorded_actions(episode, task), atol=1e-6)
    moved = replace(episode, columns=episode.columns | {("tools", "arm"): episode.columns["tools", "arm"] + 0.1})
    with pytest.raises(UserError, match="another pose"):
        recorded_actions(moved, task)


def test_no_sample_reaches_across_a_lost_object(task, episode):
    statuses, warnings = np.array([1, 1, 1, 3, 3, 1, 1, 1], np.uint8), []
    broken = replace(episode, columns=episode.columns | {("statuses", "tblock"): statuses})
    samples = samples_of([broken], task, warnings.append)
    assert (samples.first.tolist(), samples.last.tolist()) == ([0, 0, 0, 3, 3, 3], [2, 2, 2, 5, 5, 5])
    assert samples.episodes() == {"simulated": 1, "real": 0} and (np.diff(samples.progress) > 0).all()
    assert "do not end in the task's success" in warnings[0]

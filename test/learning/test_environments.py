import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import realissim.learning
from realissim import UserError
from realissim.learning import PushT, States
from realissim.learning.pushing import SCENES
from realissim.learning.views import TaskView

PUSHT = "realissim/PushT-v0"
task = cache(PushT)


def brief(**options):
    return {"scene": task().scene, "task_options": {"time_limit": 0.3}, **options}


def at_goal(offset=0.0, rod=(0.5, 0.0)):
    X_WO = task().goal().poses["tblock"] + np.eye(7)[0] * offset
    return States({"tblock": X_WO}, {"arm": task().pusher.joints(np.array(rod))[None]})


def test_the_public_names_are_these_and_importing_them_is_light():
    names = {"Policy", "PushT", "Randomization", "States", "StraightenRope", "Targets", "Task"}
    assert {getattr(realissim.learning, name).__name__ for name in realissim.learning.__all__} == names
    code = f"import sys, gymnasium, realissim.learning; gymnasium.spec('{PUSHT}'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"warp", "torch", "cv2", "pydantic"} & set(loaded)


@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize(
    ("name", "options", "keys"),
    [
        (PUSHT, {}, ["objects", "robot"]),
        (PUSHT, {"observations": "images", "randomization": {"light": (0.5, 1)}}, ["images/wrist", "robot"]),
        ("realissim/StraightenRope-v0", {"observations": "both", "cameras": "top"}, ["images/top", "objects", "robot"]),
    ],
)
def test_gymnasiums_checker_passes(name, options, keys):
    env = gymnasium.make(name, **options)
    check_env(env.unwrapped, skip_render_check=bool(options), skip_close_check=bool(options))
    assert sorted(env.observation_space.keys()) == keys
    assert env.metadata["render_fps"] == 10


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_native_vector_env_does_what_gymnasium_does_with_single_ones(mode):
    options = brief(num_envs=2, observations="both", randomization={"latency": (0, 0.1), "color": (0.5, 1)})
    ours = gymnasium.make_vec(PUSHT, autoreset_mode=mode, **options)
    theirs = gymnasium.make_vec(PUSHT, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options)
    assert ours.metadata["autoreset_mode"] is mode
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert data_equivalence(ours.reset(seed=5), theirs.reset(seed=5), exact=True)
    ours.action_space.seed(0)
    ends = 0
    for step in range(8):
        if step == 1:
            ours_now, theirs_now = (
                each.reset(options={"reset_mask": np.array([False, True])}) for each in (ours, theirs)
            )
            assert data_equivalence(ours_now[0], theirs_now[0], exact=True)
        actions = ours.action_space.sample()
        (*results, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        assert data_equivalence(results, expected, exact=True)
        assert results[0] in ours.observation_space
        assert infos.keys() == their_infos.keys()
        assert infos["seed"].tolist() == their_infos["seed"].tolist()
        if "final_obs" in infos:
            assert data_equivalence(list(infos["final_obs"]), list(their_infos["final_obs"]), exact=True)
        ends += results[3].sum()
    assert ends == 4


def test_without_autoreset_an_ended_world_must_be_reset():
    envs = gymnasium.make_vec(PUSHT, num_envs=2, autoreset_mode="Disabled", max_episode_steps=1, task=task())
    actions = envs.reset(seed=[7, 3])[0]["robot"]
    assert envs.step(actions)[3].all()
    infos = envs.reset(seed=20, options={"reset_mask": np.array([False, True])})[1]
    assert (infos["seed"].tolist(), infos["_seed"].tolist()) == ([7, 21], [False, True])
    with pytest.raises(ResetNeeded, match=r"\[0\]"):
        envs.step(actions)


def test_pushing_the_block_to_the_goal_is_rewarded_and_ends_the_episode():
    env = gymnasium.make(PUSHT, task=task())
    observation, info = env.reset(seed=0, options={"start": at_goal(0.014)})
    assert info["position_mm"] == pytest.approx(14, abs=0.01)
    rewards, near = [], []
    for _ in range(50):
        action = observation["robot"] - [0.003 * (info["position_mm"] > 10), 0]
        observation, reward, terminated, truncated, info = env.step(action)
        rewards.append(reward)
        near.append(info["position_mm"] <= 10)
        if terminated:
            break
    assert (terminated, truncated, info["is_success"], sum(near)) == (True, False, True, 6)
    assert sum(rewards[:-1]) == pytest.approx(
        0.014 - np.hypot(info["position_mm"], 2 * info["angle_deg"]) / 1000, abs=1e-4
    )
    assert rewards[-1] == pytest.approx(1, abs=0.001)


def test_bad_actions_are_named_and_move_nothing():
    envs = gymnasium.make_vec(PUSHT, num_envs=2, task=task())
    with pytest.raises(ResetNeeded):
        envs.step(np.zeros((2, 2)))
    rods = envs.reset(seed=0)[0]["robot"]
    for actions, message in ((np.zeros(2), r"Give \(2, 2\)"), ([[0.4, 0], [np.nan, 0]], "world 1"), ("up", "numbers")):
        with pytest.raises(UserError, match=message):
            envs.step(actions)
    for arguments, message in (
        ({"seed": -1}, "seed"),
        ({"seed": [1]}, "for 2 worlds"),
        ({"options": {"strat": 1}}, "start"),
        ({"options": {"start": States(at_goal().poses)}}, "tblock, arm"),
        ({"options": {"reset_mask": np.array([0, 1])}}, "booleans"),
    ):
        with pytest.raises(UserError, match=message):
            envs.reset(**arguments)
    assert envs.step(rods)[0]["robot"] == pytest.approx(rods, abs=1e-4)
    for _ in range(15):
        rods = envs.step(np.full((2, 2), -1e9))[0]["robot"]
    assert rods == pytest.approx(envs.action_space.low, abs=0.002)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observations": "pixels"}, "'images'"),
        ({"cameras": ["wrist"]}, "observations="),
        ({"observations": "both", "cameras": ["wirst"]}, "wrist"),
        ({"randomisation": {}}, "randomization"),
        ({"task_options": {"gaol": 1}}, "goal"),
        ({"task": PushT, "task_options": {"gaol": 1}}, "goal"),
        ({"task": dict}, "no subclass"),
        ({"render_size": (0, 4)}, "width"),
        ({"num_envs": 0}, "one or more"),
        ({"autoreset_mode": "never"}, "NextStep"),
        ({"scene": SCENES / "rope.yaml"}, "rigid object"),
    ],
)
def test_bad_keywords_are_named(options, message):
    with pytest.raises(UserError, match=message):
        gymnasium.make_vec(PUSHT, **brief(**options))


@pytest.mark.parametrize("has_camera", [True, False])
def test_the_goal_is_drawn_where_the_block_belongs(has_camera):
    own = task() if has_camera else PushT(replace(task().scene, virtual_cameras=()))
    states = States.concatenate([at_goal(offset, (0.2, 0.2)) for offset in (0, 3)])
    solved, beside = TaskView(own, (160, 120)).render(states).astype(int)
    block, goal = solved[..., 2] > solved[..., 0] + 60, beside[..., 1] > beside[..., [0, 2]].max(2) + 30
    assert block.sum() > 100
    assert (block & goal).sum() > 0.7 * (block | goal).sum()  # their rims differ
    assert np.argwhere(goal).mean(0) == pytest.approx(np.argwhere(block).mean(0), abs=1)


def test_the_examples_in_the_docs_run():
    text = (Path(__file__).parents[2] / "docs/environments.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", text, re.S)
    assert len(examples) == 3
    for example in examples:
        exec(example.replace("64", "2"), {})

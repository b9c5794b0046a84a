"""Against the real package, if REALISSIM_LEROBOT_PYTHON names a Python with lerobot[dataset,diffusion]."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from cli.inline import run

from realissim.learning.demonstrations import Start, demonstrate
from realissim.learning.lerobot_folder import PYTHON_VARIABLE
from realissim.learning.lerobot_process import lerobot_python
from realissim.learning.policy import FunctionPolicy
from realissim.learning.pusht import PushT
from realissim.learning.registry import load_policy

pytestmark = pytest.mark.skipif(not os.environ.get(PYTHON_VARIABLE), reason=f"{PYTHON_VARIABLE} is not set")
KEYS = {
    "robot": "observation.state",
    "objects": "observation.environment_state",
    "images/wrist": "observation.images.wrist",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The task, the folder, our own arrays, and what LeRobot has read and computed."""
    folder, task = tmp_path_factory.mktemp("lerobot"), PushT(time_limit=0.7)
    expert = FunctionPolicy(lambda seen: seen["objects"][:, :2])
    list(demonstrate(task, expert, [Start("a", 0), Start("b", 1)], folder / "episodes"))
    for name, flags in {"video": [], "png": ["--png"], "npz": ["--format", "npz"]}.items():
        run("export", folder / "episodes", "--out", folder / name, "--outcome", "failure", "--camera", "wrist", *flags)
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder / "cache")}
    script = Path(__file__).with_name("lerobot_side.py")
    subprocess.run([lerobot_python(), "-E", script, folder], env=environment, check=True)
    episodes = [np.load(path) for path in sorted(folder.glob("npz/data/*.npz"))]
    ours = {key: np.stack([each[key] for each in episodes]) for key in episodes[0]}
    return task, folder, ours, np.load(folder / "theirs.npz")


def test_lerobot_reads_what_was_exported(made):
    task, _, ours, theirs = made
    for key in (*KEYS.values(), "action", "next.done"):
        wanted = np.concatenate(ours[key])
        np.testing.assert_array_equal(theirs[f"png/{key}"], wanted)
        assert np.abs(theirs[f"video/{key}"] - wanted.astype(float)).mean() <= (1.5 if "images" in key else 0)
    assert set(theirs["video/task"]) == {task.text}


def played(policy, ours, worlds, seeds):
    policy.reset(seeds)
    rows = range(ours["action"].shape[1])
    return np.stack([policy({name: ours[key][worlds, row] for name, key in KEYS.items()}) for row in rows], 1)


def test_act_gives_the_actions_that_it_gives_under_lerobot(made):
    task, folder, ours, theirs = made
    with closing(load_policy(folder / "act", task)) as policy:
        assert policy.cameras == ("wrist",)
        for _ in range(2):  # an episode ends in the middle of a chunk
            np.testing.assert_allclose(played(policy, ours, [0, 1], [0, 1]), theirs["act"], atol=1e-5)


def test_diffusion_follows_each_worlds_seed_in_any_batch(made):
    task, folder, ours, theirs = made
    with closing(load_policy(folder / "diffusion", task)) as policy:
        together = played(policy, ours, [0, 1, 1], [0, 1, 2])
        np.testing.assert_allclose(together[:2], theirs["diffusion"], atol=1e-4)
        assert np.abs(together[1] - together[2]).max() > 1e-3

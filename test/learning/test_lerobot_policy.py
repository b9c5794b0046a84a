"""The adapter without LeRobot: the real worker's loop, around a model that adds up what it is given."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from realissim import UserError
from realissim.geometry.camera import Intrinsics
from realissim.learning import lerobot_worker
from realissim.learning.export_folder import MANIFEST
from realissim.learning.lerobot_folder import PYTHON_VARIABLE, read_saved_policy
from realissim.learning.lerobot_policy import load_lerobot_policy
from realissim.scene.batches import States
from realissim.scene.description import Scene, VirtualCamera

STATE, OBJECTS, WRIST = "observation.state", "observation.environment_state", "observation.images.wrist"
ADDER = """
import os, runpy, sys, time
import numpy as np

class Adder:
    def __init__(self, folder, text):
        print("Noise on standard output", flush=True)
        self.pid = os.getpid()
    def reset(self, seeds):
        self.seeds = np.array(seeds)
    def act(self, seen):
        if self.seeds[0] == 13:
            raise ValueError("unlucky")
        if self.seeds[0] == 14:
            time.sleep(600)
        sums = sum(array.reshape(len(array), -1).sum(1) for array in seen.values())
        return np.c_[sums + self.seeds + len(os.environ.get("PYTHONPATH", "")), 0 * sums + self.pid]

runpy.run_path(sys.argv[-3])["serve"](Adder)
"""


@pytest.fixture
def task():
    """All that the adapter reads of one. Its block has five particles."""
    wrist = VirtualCamera("wrist", Intrinsics(200, 150, 100.0, 100.0, 100.0, 75.0), np.zeros(7))
    block = SimpleNamespace(name="block", kind="rigid", particles=SimpleNamespace(positions=np.zeros((5, 3))))
    return SimpleNamespace(
        name="pusht",
        text="Push.",
        rate=10.0,
        action_low=np.zeros(2),
        scene=Scene(objects=(block,), virtual_cameras=(wrist,)),
        start=lambda seed: States({"block": np.array([[1.0, 1, 1, 0, 0, 0, 1]])}),
        observe=lambda states: seen(1),
    )


def seen(count):
    pictures = np.ones((count, 150, 200, 3), np.uint8)  # more than a pipe holds
    return {"robot": np.ones((count, 2)), "objects": np.ones((count, 4)), "images/wrist": pictures}


def saved(run, inputs, actions=2, renamed=None):
    (folder := run / "checkpoints/last/pretrained_model").mkdir(parents=True, exist_ok=True)
    features = {key: {"type": "VISUAL" if len(s) == 3 else "STATE", "shape": s} for key, s in inputs.items()}
    config = {"type": "act", "input_features": features, "output_features": {"action": {"shape": [actions]}}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "policy_preprocessor.json").write_text(json.dumps({"steps": [{"config": {"rename_map": renamed}}]}))
    (folder / "model.safetensors").touch()
    return folder


@pytest.fixture
def adder(tmp_path, monkeypatch):
    (tmp_path / "adder.py").write_text(ADDER)
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/bin/python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path}/adder.py" "$@"\n')
    (tmp_path / "env/bin/python").chmod(0o755)
    monkeypatch.setenv(PYTHON_VARIABLE, str(tmp_path / "env"))
    return saved(tmp_path, {STATE: [2]})


def is_running(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_inputs_reach_the_child_and_it_ends_with_its_policy(adder, tmp_path, task, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/opt/ros/of/another/python")
    saved(
        tmp_path,
        {STATE: [2], OBJECTS: [15], "observation.images.one": [3, 150, 200]},
        2,
        {WRIST: "observation.images.one"},
    )
    policy = load_lerobot_policy(tmp_path, task)
    policy.reset(np.array([7, 8]))
    policy.see(task.start(0)[[0, 0]])
    sums, pids = policy(seen(2)).T
    assert policy.cameras == ("wrist",) and sums.tolist() == [90_024, 90_025] and is_running(pids[0])
    with pytest.raises(UserError, match="images/wrist"):
        policy({"robot": np.ones((2, 2))})
    del policy
    gc.collect()
    assert not is_running(pids[0])


def test_the_childs_errors_and_its_death_are_told(adder, task):
    with closing(load_lerobot_policy(adder, task)) as policy:
        policy.reset([13])
        with pytest.raises(UserError, match="ValueError: unlucky"):
            policy(seen(1))
        os.kill(int(policy(seen(3))[0, 1]), signal.SIGKILL)
        with pytest.raises(UserError, match=r"(?s)signal 9.*Noise on standard output"):
            policy(seen(3))
        with pytest.raises(UserError, match="has ended"):
            policy.reset([0])


def test_a_busy_child_ends_when_its_parents_pipes_close(adder, tmp_path):
    """As they do when the parent is killed."""
    (requests, asking), (hearing, answers) = os.pipe(), os.pipe()
    command = [tmp_path / "env/bin/python", lerobot_worker.__file__, str(requests), str(answers)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=(requests, answers)) as child:
        with os.fdopen(asking, "wb") as pipe, os.fdopen(hearing, "rb") as replies:
            for request in ({"do": "load", "folder": "", "text": ""}, {"do": "reset", "seeds": [14]}):
                lerobot_worker.send(pipe, request)
                assert lerobot_worker.receive(replies) == ({}, {})
            lerobot_worker.send(pipe, {"do": "act"})
        child.stdin.close()
        assert child.wait(60) == 0
    for descriptor in (requests, answers):
        os.close(descriptor)


def test_a_python_without_lerobot_or_no_python(tmp_path, task, monkeypatch):
    folder, bare = saved(tmp_path, {STATE: [2]}), tmp_path / "bare"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    (tmp_path / "lerobot").mkdir()  # the current folder's is not the package
    monkeypatch.chdir(tmp_path)
    for python, message in ((bare, "has no `lerobot`"), (tmp_path / "absent", "no program"), ("false", "status 1")):
        monkeypatch.setenv(PYTHON_VARIABLE, str(python))
        with pytest.raises(UserError, match=f"{message}.*--lerobot-python"):
            load_lerobot_policy(folder, task)


@pytest.mark.parametrize(
    "inputs, actions, message",
    [
        ({STATE: [2]}, 7, "actions of 7 numbers, and the task pusht takes 2"),
        ({STATE: [5]}, 2, "5 numbers as observation.state, and the task pusht has 2"),
        ({OBJECTS: [7]}, 2, "7 numbers as observation.environment_state, and the task pusht has 4"),
        ({"observation.images.wrst": [3, 150, 200]}, 2, "Did you mean 'wrist'"),
        ({WRIST: [3, 200, 150]}, 2, "150x200 colour pictures from 'wrist'"),
        ({"observation.effort": [2]}, 2, "observation.effort, which the twin does not give"),
    ],
)
def test_misfits_are_refused(tmp_path, task, inputs, actions, message):
    with pytest.raises(UserError, match=message):
        load_lerobot_policy(saved(tmp_path, inputs, actions), task)


def test_an_incomplete_folder_is_refused(tmp_path, task):
    folder = saved(tmp_path, {STATE: [2]})
    for text, message in (("{", "is not JSON"), ("[]", "not as LeRobot saves")):
        (folder / "config.json").write_text(text)
        with pytest.raises(UserError, match=message):
            load_lerobot_policy(folder, task)
    for name in ("model.safetensors", "policy_preprocessor.json", "config.json"):
        (folder / name).unlink()
        with pytest.raises(UserError, match=f"no {name}"):
            load_lerobot_policy(folder, task)


def test_the_data_set_tells_the_rate_until_it_is_replaced(tmp_path, task):
    folder, dataset = saved(tmp_path, {STATE: [2]}), tmp_path / "dataset"
    shutil.copytree(Path(__file__).parent / "formats/export-1", dataset, copy_function=shutil.copy)
    (folder / "train_config.json").write_text(json.dumps({"dataset": {"root": str(dataset)}}))
    task.rate = 30.0
    with pytest.raises(UserError, match="trained at 10 Hz"):
        load_lerobot_policy(folder, task)
    os.utime(dataset / MANIFEST, (time.time() + 60,) * 2)
    assert read_saved_policy(folder).rate is None


def test_a_worlds_noise_follows_from_its_seed_alone():
    torch = pytest.importorskip("torch", reason="needs the `learn` extra")

    def draws(*seeds):
        with lerobot_worker.noise_by_world(seeds):
            x = torch.randn(size=(len(seeds), 9))
            choices = torch.multinomial(torch.ones(9 * len(seeds), 50), num_samples=1).reshape(x.shape)
            return torch.stack([x, torch.rand_like(x), torch.normal(mean=100.0, std=2.0, size=x.shape), choices], 1)

    together = draws(3, 4, 5)
    assert torch.equal(together[1], draws(4)[0]) and not (together[0] == together[1]).all(1).any()
    assert (together[:, 2] - 100).abs().max() < 10

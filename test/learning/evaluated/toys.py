"""A user's task and policies whose results are known beforehand."""

import os
import signal
from pathlib import Path

import numpy as np
from toy_place import LINE

from realissim.learning.policy import Policy
from realissim.learning.pusht import PushT
from realissim.scene.batches import States


class Reach(PushT):
    """The rod starts 3 cm before a line, clear of the block, and must cross it. Its x tells the seed."""

    name, text, criterion, hold = "reach", "Cross the line.", "The rod is over the line", 0.1

    def __init__(self, scene=None, time_limit=0.8):
        super().__init__(scene, time_limit=time_limit)

    @property
    def options(self):
        return {"time_limit": self.time_limit}

    def start(self, seed):
        joints = self.pusher.joints(np.array([0.3 + 0.005 * (seed % 20), LINE - 0.03]))
        return States(self.goal().poses, {"arm": joints[None]})

    def success(self, states):
        return self.errors(states)["short_mm"] < 0

    def errors(self, states):
        return {"short_mm": 1000 * (LINE - self.pusher.position(states.joints["arm"])[:, 1])}


def seeds_in(observations):
    return np.rint((observations["robot"][:, 0] - 0.3) / 0.005)


def good(observations):
    return np.c_[observations["robot"][:, 0], np.full(len(observations["robot"]), LINE + 0.02)]


def even(observations):
    return np.where(seeds_in(observations)[:, None] % 2 == 0, good(observations), observations["robot"])


class Boaster(Policy):
    def __init__(self, task):
        pass

    def __call__(self, observations):
        self.progress = np.ones(len(observations["robot"]))
        return observations["robot"]


def nan_at_1(observations):
    return np.where(seeds_in(observations)[:, None] == 1, np.nan, good(observations))


def raises_at_2(observations):
    if 2 in seeds_in(observations):
        raise ValueError("<script>no</script>")
    return good(observations)


def shaky(observations):
    return good(observations) + np.random.normal(0, 0.01, observations["robot"].shape)


def stopped_in_a_block_of_2(observations):
    if len(observations["robot"]) == 2 and "TOY_STOP" in os.environ:
        raise KeyboardInterrupt
    return shaky(observations)


def mortal(observations):
    """Kills its own process once for each time that the file $TOY_FUSE is put there."""
    try:
        Path(os.environ["TOY_FUSE"]).unlink()
    except FileNotFoundError:
        return shaky(observations) + np.loadtxt(Path(__file__).with_name("toy_offset.txt"))
    os.kill(os.getpid(), signal.SIGKILL)

"""The committed episode of format 1, and ticks like its own: a gantry, a block, a rope and a camera from TF."""

import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from staging import posed

from realissim import Frame, Intrinsics, Observation, open_episode
from realissim.geometry import poses

FORMAT_1 = Path(__file__).parent / "recording/episodes1/push"
START_NS, PERIOD_NS = 1_700_000_000 * 10**9, 33_333_333
LENS = Intrinsics.from_fov(0.9, 32, 24)


@cache
def scene():
    return open_episode(FORMAT_1).load_scene()


def copied(folder):
    return shutil.copytree(FORMAT_1.parent, folder / "episodes") / FORMAT_1.name


def frame(time_ns, index):
    ramp = np.arange(32 * 24).reshape(24, 32)
    rgb = np.dstack([ramp % 32 * 6, ramp // 32 * 8, np.full_like(ramp, 20 * index % 250)]).astype(np.uint8)
    X_WC = poses.look_at((0.3 + 0.001 * index, 0, 0.4), (0, 0, 0))
    depth = np.where(ramp % 7, 0.4 + ramp % 50 / 1000, 0).astype(np.float32)
    return Frame("front", time_ns, rgb, LENS, X_WC, depth, np.uint8(ramp % 32 > 9), np.uint8(ramp > 31))


def tick(index, lab=None):
    """The gantry and the block move 1 mm a tick. Every other tick has a frame, exposed 50 ms before it."""
    lab, time_ns = lab or scene(), START_NS + index * PERIOD_NS
    joints = {"gantry": np.array([0.001 * index, 0.0])}
    places = {"block": poses.make((0.001 * index, 0, 0.025)), "rope": lab.deformables[0].particles.positions}
    frames = () if index % 2 else (frame(time_ns - 50_000_000, index),)
    return Observation(time_ns, frames, joints), replace(posed(lab, places, joints), time_ns=time_ns)

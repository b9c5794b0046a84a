"""A rig whose scene file is wrong in all the ways that a calibration must find."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from realissim.geometry import poses
from realissim.rig.director import Director, Script, wait
from realissim.rig.layout import Layout, RigCamera
from realissim.rig.scripts import STILL_START
from realissim.rig.staging import CENTER, heading, random_layout, random_prop, random_shape

SLIDE = 0.06  # m that a shove is meant to send the block on its own


def layout(rng: np.random.Generator, seed: int) -> Layout:
    """Even seeds declare too much friction and odd ones too little. Of every four, two misplace a second camera."""
    start = CENTER + 0.06 * heading(rng.choice([-1, 1]) * np.pi / 2 + rng.uniform(-0.4, 0.4))
    prop = random_prop(rng, *random_shape(rng, scale=0.9), start)
    friction = rng.uniform(0.38, 0.5) if seed % 2 else rng.uniform(0.2, 0.32)
    declared = friction * rng.uniform(1.7, 2.3) ** (-1 if seed % 2 else 1)
    offset = rng.uniform(0.07, 0.11) * prop.shape.extents.max() * heading(rng.uniform(-np.pi, np.pi))
    prop = replace(prop, friction=round(friction, 3), declared_friction=round(declared, 2), mass_offset=(*offset, 0.0))
    sound = random_layout(rng, [prop])
    misplaced = rng.permutation(len(sound.cameras))[: 1 + seed // 2 % 2]
    cameras = tuple(_faulty(camera, index in misplaced, rng) for index, camera in enumerate(sound.cameras))
    return replace(sound, cameras=cameras)


def _faulty(camera: RigCamera, is_misplaced: bool, rng: np.random.Generator) -> RigCamera:
    gain = rng.uniform(0.85, 1.1) * rng.uniform(0.88, 1.12, 3)
    camera = replace(camera, latency=round(rng.uniform(0.015, 0.08), 3), gain=tuple(gain.round(3).tolist()))
    if not is_misplaced:
        return camera
    shift, turn = (direction / np.linalg.norm(direction) for direction in rng.normal(size=(2, 3)))
    error = np.r_[shift * rng.uniform(0.006, 0.014), turn * np.radians(rng.uniform(0.9, 1.8))]
    return replace(camera, declared_pose=poses.displace(camera.pose, error))


def _push(director: Director) -> Script:
    (prop,), rng = director.props.values(), director.rng
    goal = CENTER + 0.07 * heading(director.bearing(prop.name, CENTER) + rng.uniform(-1.2, 1.2))
    offset = rng.choice([-1, 1]) * rng.uniform(0.05, 0.2) * prop.shape.extents.max()
    yield from director.push(prop.name, director.bearing(prop.name, goal), rng.uniform(0.07, 0.09), 0.9, offset)


def _shove(director: Director) -> Script:
    """The pusher stops short, so that the block slides on alone."""
    (prop,), rng = director.props.values(), director.rng
    speed, run_up, distance = np.sqrt(2 * prop.friction * 9.81 * SLIDE) * rng.uniform(1.1, 1.3), 0.04, 0.04
    bearing = director.bearing(prop.name, CENTER) + rng.uniform(-0.3, 0.3)
    seconds = 1.5 * (run_up + distance) / speed
    yield from director.push(prop.name, bearing, distance, seconds, rng.uniform(-0.008, 0.008), run_up=run_up)
    yield from wait(0.45)


def push_and_shove(director: Director) -> Script:
    yield from wait(2 * STILL_START)
    for move in (_push, _shove, _shove, _push, _shove):
        yield from move(director)


def shove_and_push(director: Director) -> Script:
    yield from wait(2 * STILL_START)
    for move in (_shove, _push, _shove, _push, _shove):
        yield from move(director)

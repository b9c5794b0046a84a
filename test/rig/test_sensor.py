from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from realissim.rig.renderer import Renderer
from realissim.rig.scenarios import stage
from realissim.rig.sensor import Sensor


@pytest.fixture
def rig(opengl):
    world = stage("push").world
    camera = world.layout.cameras[0]
    camera = replace(camera, intrinsics=camera.intrinsics.resized(160, 90), rate=20, phase=0.01, gain=(1.1, 1.0, 0.8))
    with closing(Renderer(world)) as renderer:
        yield Sensor(camera, np.random.default_rng(0)), world, renderer


def pictures(sensor, world, renderer, milliseconds):
    taken = []
    for _ in range(milliseconds):
        world.step()
        taken.append(sensor.poll(world, renderer))
    return [picture for picture in taken if picture is not None]


def test_pictures_keep_the_cameras_beat_gain_and_noise(rig):
    sensor, _, renderer = rig
    taken = pictures(*rig, 200)
    assert [picture.time_ns / 1e9 for picture in taken] == pytest.approx([0.01, 0.06, 0.11, 0.16], abs=0.0021)
    residual = taken[-1].rgb - renderer.color(sensor.camera.intrinsics, sensor.camera.pose) * np.array([1.1, 1.0, 0.8])
    assert residual.mean((0, 1)) == pytest.approx(0, abs=0.2)
    assert residual.std() == pytest.approx(sensor.camera.noise, rel=0.1)


def test_a_frozen_camera_repeats_itself_and_a_silent_one_returns_on_its_beat(rig):
    sensor = rig[0]
    (live,) = pictures(*rig, 50)
    sensor.frozen = True
    (repeat,) = pictures(*rig, 50)
    assert np.array_equal(repeat.rgb, live.rgb)
    assert repeat.time_ns > live.time_ns
    sensor.frozen, sensor.silent = False, True
    assert pictures(*rig, 100) == []
    sensor.silent = False
    (back,) = pictures(*rig, 50)
    assert not np.array_equal(back.rgb, live.rgb)

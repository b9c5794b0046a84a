from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from identification.scripted import START, TOUCHING, ramp, reading, shapes, simulated
from tabletop import START_NS

from realissim.geometry.camera import Intrinsics
from realissim.identification.divergence import Divergence, GapWatch
from realissim.identification.divergence_keeper import AFTER, BEFORE, Keeper
from realissim.physics.simulator import Simulator
from realissim.scene.observation import Frame, Observation
from realissim.twin.snapshot import Snapshot


def shove(time):
    return TOUCHING - 0.01 + ramp(time, 1, 1.2, 0.12)


def push(time):
    return TOUCHING - 0.01 + ramp(time, 1, 2.2, 0.24)


def watched(own, readings):
    watch = GapWatch(own)
    divergences = [watch.add(readings[first : first + 6], 0.02) for first in range(0, len(readings), 6)]
    objects, cameras = watch.standings()
    assert all(standing.cause is None for standing in cameras.values())
    return objects["block"], list(filter(None, divergences))


def dragged(readings, distance):
    for each in readings:
        each.state.body_poses[0, 0, 1] += distance(each.time_ns / 1e9 - START)
    return readings


def test_a_well_modelled_run_has_no_error_and_no_cause():
    standing, divergences = watched(*simulated(3, shove))
    assert standing.cause is None and not divergences
    assert all(standing.values[f"open_loop_{horizon}s_m"] < 0.001 for horizon in ("0.5", "1", "2"))


def test_wrong_friction_is_physics():
    standing, (divergence,) = watched(*simulated(3, shove, friction=0.15))
    farther = 0.6**2 / 2 / 9.81 * (1 / 0.15 - 1 / 0.6)
    assert standing.cause.kind == "physics"
    assert standing.values["open_loop_2s_m"] == pytest.approx(farther, rel=0.15)
    assert divergence.object == "block" and 1.2 < divergence.time - START < 1.5


def test_late_stamps_are_not_physics():
    standing, _ = watched(*simulated(3, push, late_ticks=3))
    assert (standing.cause.kind, standing.cause.size) == ("latency", pytest.approx(100, abs=20))


def test_one_long_divergence_is_reported_once_and_is_the_environments():
    own, readings = simulated(16, lambda t: -0.3)
    dragged(readings, lambda t: ramp(t, 1, 8, 0.35) + ramp(t, 13, 14, 0.05))
    standing, divergences = watched(own, readings)
    assert [round(each.time - START) for each in divergences] == [1, 13]
    assert standing.cause.kind == "environment"


def test_a_robot_that_leaps_ends_the_prediction():
    own, readings = simulated(3, lambda t: -0.3)
    for each in readings[45:]:
        each.state.link_poses[0, 1, 0] += 0.6  # swept there, it would hit the block
    assert watched(own, readings)[1] == []


def test_a_large_scene_pauses_between_predictions_unless_it_must_miss_nothing():
    own = shapes("a", "b", "c")
    state = Simulator(own.scene).state()
    readings = dragged([reading(own, tick, deepcopy(state)) for tick in range(120)], lambda t: ramp(t, 3, 3.5, 0.05))
    assert GapWatch(own).add(readings, 0.02, may_pause=True) is None
    assert GapWatch(own).add(readings, 0.02).object == "a"


def ticks(seconds):
    frame = Frame("front", 0, np.zeros((20, 50, 3), np.uint8), Intrinsics.from_fov(1, 50, 20))
    for tick in range(30 * seconds):
        time_ns = START_NS + tick * 10**9 // 30
        frames = tuple(replace(frame, camera=name, time_ns=time_ns) for name in ("front", "left"))
        yield Observation(time_ns, frames), Snapshot(time_ns, {}, {}, {})


@pytest.mark.parametrize(("most_bytes", "share"), [(1_100_000, 1), (360_000, 1 / 3)])
def test_a_clip_spans_its_divergence_within_the_memory_allowed(most_bytes, share):
    keeper, clips = Keeper(shapes("block").scene, most_bytes), []
    for observation, snapshot in ticks(12):
        if observation.time_ns == START_NS + 8_500_000_000:
            keeper.mark(Divergence(START + 8, "block", 0.03))
        clips += filter(None, [keeper.add(observation, snapshot)])
    (clip,) = clips
    times = [observation.time_ns / 1e9 - START for observation, _ in clip.ticks]
    assert (times[0], times[-1]) == pytest.approx((8 - BEFORE, 8 + AFTER), abs=0.04)
    frames = [frame for observation, _ in clip.ticks for frame in observation.frames]
    assert len(frames) == pytest.approx(2 * len(times) * share, abs=3)
    assert sum(frame.rgb.nbytes for frame in frames) < most_bytes

import threading
import tracemalloc

import numpy as np
import pytest
from recording import lab
from recording.lab import START, Live

from realissim.geometry import poses
from realissim.recording import messages
from realissim.recording.clocks import Clocks
from realissim.recording.messages import MS, SECOND

HOUR = 3600 * SECOND
SMALL = np.zeros((6, 8, 3), np.uint8)


def test_honest_stamps_are_kept_through_jitter_and_a_stall():
    clock, rng = Clocks().stream("image"), np.random.default_rng(0)
    stamps = START + np.arange(300) * 33 * MS
    received = stamps + rng.integers(-5 * MS, 30 * MS, 300)
    received[100:160] = stamps[160] + np.arange(60) * MS // 10  # two seconds of backlog, delivered at once
    assert [clock.map(int(s), int(r)).time_ns for s, r in zip(stamps, received, strict=True)] == stamps.tolist()


def test_streams_on_one_wrong_clock_keep_their_relative_timing():
    clocks, rng = Clocks(), np.random.default_rng(1)
    camera, joints = clocks.stream("image"), clocks.stream("joint_states")
    for now_ns in range(START, START + 5 * SECOND, 20 * MS):
        joint_time = joints.map(now_ns - HOUR, now_ns + int(rng.integers(MS, 3 * MS))).time_ns
        assert camera.map(now_ns - HOUR - 40 * MS, now_ns + 5 * MS).time_ns == joint_time - 40 * MS
    assert camera.skew_ns == pytest.approx(HOUR, abs=3 * MS)


@pytest.mark.parametrize("drift", [-1e-3, 1e-3])
def test_a_drifting_clock_is_followed(drift):
    clock = Clocks().stream("image")
    for elapsed in range(0, 100 * SECOND, 50 * MS):
        time_ns = clock.map(HOUR + round(elapsed * (1 + drift)), START + elapsed).time_ns
        assert abs(time_ns - START - elapsed) < 4 * MS


def test_a_paused_player_is_followed_after_it_resumes():
    clock = Clocks().stream("image")
    for index in range(100):
        received_ns = START + index * 33 * MS + (20 * SECOND if index >= 50 else 0)
        time_ns = clock.map(START + index * 33 * MS, received_ns).time_ns
    assert time_ns == pytest.approx(received_ns, abs=MS)


def play(live, clock, stamps):
    """Three seconds of two cameras and a robot. `clock` and `stamps(source)` map elapsed ns to times."""
    observations = []
    for elapsed in range(0, 3 * SECOND, 10 * MS):
        live.move(stamps("arm", elapsed), clock(elapsed))
        name = {0: "left", 20 * MS: "right"}.get(elapsed % (30 * MS))
        if name:
            live.show(stamps(name, elapsed), clock(elapsed), SMALL, name)
        observations.append(live.observe(clock(elapsed)))
    return observations


def steady(elapsed):
    return START + elapsed


def looping(elapsed):
    return START + elapsed % (2 * SECOND)


@pytest.mark.parametrize("clock", [steady, looping])
def test_a_loop_restarts_once_and_before_any_of_the_new_lap_is_given(clock):
    observations = play(Live(("left", "right"), robot=True), clock, lambda _, elapsed: looping(elapsed))
    (at,) = [index for index, item in enumerate(observations) if item.restarted]
    assert 200 <= at <= 203
    assert not any(item.frames for item in observations[200:at])
    assert observations[at - 1].joints["arm"][0] > 1.1 and observations[at].joints["arm"][0] < 0.25
    late = [(item, frame) for item in observations[at:] for frame in item.frames]
    assert len(late) > 60 and all(0 <= item.time_ns - frame.time_ns <= 30 * MS for item, frame in late)


@pytest.mark.parametrize("source", ["left", "arm"])
def test_one_driver_with_a_new_clock_restarts_nothing(source):
    live = Live(("left", "right"), robot=True)
    observations = play(live, steady, lambda name, elapsed: (looping if name == source else steady)(elapsed))
    assert not any(item.restarted for item in observations)
    assert sum(len(item.frames) for item in observations) >= 197
    health = live.health(steady(3 * SECOND), source)
    assert health.skew_s == pytest.approx(2) and "2.000 s behind" in health.warnings[0]


def test_simulated_time_that_starts_at_zero():
    live = Live()
    live.show(START, received_ns=0)  # the node has not heard /clock yet
    live.observe(0)
    live.show(START + 33 * MS)
    assert live.observe(START + 50 * MS).frames[0].time_ns == START + 33 * MS


def feed(live, steps):
    for step in steps:
        now_ns = START + step * 10 * MS
        live.move(now_ns)
        live.receive(
            "/tf", messages.transforms(now_ns, [("world", "optical", poses.make([step * 1e-3, 0, 0]))]), now_ns
        )
        live.show(now_ns, now_ns, SMALL)


def test_memory_is_flat_even_if_nobody_observes():
    live, sizes = Live(robot=True, pose=None), []
    tracemalloc.start()
    for start in (0, 1100):
        feed(live, range(start, start + 1100))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 30_000


def test_receiving_on_another_thread():
    live, times = Live(robot=True, pose=None), []
    thread = threading.Thread(target=feed, args=(live, range(2000)))
    thread.start()
    while True:
        finished = not thread.is_alive()
        now_ns = START + live.health(START).received * 10 * MS
        times += [frame.time_ns for frame in live.observe(now_ns).frames]
        if finished:
            break
    assert times == sorted(set(times))
    assert live.health(now_ns).received == 2000
    assert live.observe(now_ns - 10 * MS).joints["arm"] == pytest.approx(lab.joint_positions(now_ns - 10 * MS))

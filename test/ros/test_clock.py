import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2: source an installation, or install the `ros` extra")

from realissim.recording.messages import MS
from realissim.ros.clock import Tick, TickGrid


def test_late_ticks_are_skipped_and_the_grid_holds():
    grid = TickGrid(10)
    ticks = [grid.due(ms * MS) for ms in (1030, 1099, 1100, 1470, 1501)]
    assert ticks == [Tick(1000 * MS), None, Tick(1100 * MS), Tick(1400 * MS, missed=2), Tick(1500 * MS)]
    assert grid.wait_ns(1530 * MS) == 70 * MS


def test_a_small_step_back_is_sat_out_and_a_jump_starts_over():
    grid = TickGrid(10)
    ticks = [grid.due(ms * MS) for ms in (5000, 4800, 1000, 3_600_000)]
    assert ticks == [Tick(5000 * MS), None, Tick(1000 * MS, jumped=True), Tick(3_600_000 * MS, jumped=True)]


def test_a_new_rate_misses_nothing():
    grid = TickGrid(1)
    grid.due(1000 * MS)
    grid.rate = 100
    assert grid.due(1505 * MS) == Tick(1500 * MS)


def tick_times(grid, arrivals_ms, seconds=3):
    """Of a loop that looks every millisecond, and follows the frames that have come."""
    ticks = []
    for ms in range(1000 * seconds):
        if (tick := grid.due(ms * MS)) is not None:
            assert not tick.missed and not tick.jumped
            ticks.append(tick.time_ns / MS)
            grid.follow([round(at * MS) for at in arrivals_ms if at < ms][-90:])
    return np.array(ticks)


@pytest.mark.parametrize("first_ms", [1, 10, 17, 25])
@pytest.mark.parametrize("camera_hz", [30, 29.97, 15])
def test_ticks_move_smoothly_to_just_after_the_frames(first_ms, camera_hz):
    frames = first_ms + np.arange(90)[:, None] * 1000 / camera_hz + [0, 2, 5]
    arrivals = np.sort((frames + np.random.default_rng(0).uniform(0, 2, frames.shape)).ravel())
    ticks = tick_times(TickGrid(30), arrivals)
    assert np.diff(ticks) == pytest.approx(1000 / 30, abs=2.1)
    late = arrivals[(arrivals > 1500) & (arrivals < ticks[-1])]
    assert (ticks[np.searchsorted(ticks, late)] - late).max() < 13


def test_ticks_stay_put_for_frames_of_another_rate_and_return_when_told():
    grid = TickGrid(10)
    grid.follow([round(index * 1000 / 57 * MS) for index in range(180)])
    assert not (tick_times(grid, []) % 100).any()
    grid = TickGrid(10)
    assert tick_times(grid, np.arange(30, 3000, 100))[-1] % 100 > 30
    grid.unfollow()
    assert [tick for ms in range(3000, 4000) if (tick := grid.due(ms * MS))][-1] == Tick(3900 * MS)


def test_a_pause_is_a_jump_and_misses_nothing():
    grid = TickGrid(10)
    grid.due(1000 * MS)
    grid.pause()
    assert [grid.due(ms * MS) for ms in (1050, 4000, 4100)] == [None, Tick(4000 * MS, jumped=True), Tick(4100 * MS)]

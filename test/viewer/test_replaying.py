from contextlib import ExitStack

import pytest
import takes

from realissim import open_episode
from realissim.viewer.reel import Reel


def test_the_slider_goes_to_any_tick_and_back_with_the_frames_of_that_time():
    pytest.importorskip("viser", reason="needs the `viewer` extra")
    from realissim.viewer.replaying import ReplayControls
    from realissim.viewer.server import Server

    with ExitStack() as cleanup:
        cleanup.callback((server := Server("127.0.0.1", 0)).stop)
        controls = ReplayControls(server, Reel(open_episode(takes.FORMAT_1), takes.scene()))
        for index, framed in ((5, 4), (1, 0)):
            controls._slider.value = index
            tick = controls.update(None)
            assert tick.snapshot.objects["block"].pose[0] == pytest.approx(index / 1000)
            assert tick.shots["front"].snapshot.time_ns == takes.START_NS + framed * takes.PERIOD_NS
        controls._play.value, controls._updated = True, controls._updated - 1
        assert controls.update(None).snapshot.time_ns == takes.START_NS + 5 * takes.PERIOD_NS
        assert controls.update(None).snapshot.time_ns == takes.START_NS

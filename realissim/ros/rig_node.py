"""Runs the stand-in rig as a ROS node, on a clock of its own that never outruns the wall's."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from realissim.recording.messages import SECOND
from realissim.rig import scripts
from realissim.rig.director import Director, Script, wait
from realissim.rig.record import JOINT_PERIOD_NS
from realissim.rig.renderer import Renderer
from realissim.rig.scenarios import SCENARIOS, draw
from realissim.ros.context import RosContext, on_interrupt
from realissim.ros.rig_drivers import CLOCK_PERIOD_NS, Drivers

STILL_TIME = 0.5  # s on the rig's clock for which a first subscriber sees nothing move
MAX_CATCH_UP, NOTABLE_LAG = 0.1, 1.0  # s on the wall's clock


def run_rig(
    scenario: str,
    seed: int = 0,
    *,
    loop: bool = False,
    speed: float = 1.0,
    wait_seconds: float = 30.0,
    ros_args: Sequence[str] = (),
    say: Callable[[str], None] = print,
) -> None:
    """Plays until the end, SIGINT or SIGTERM. The arm waits up to `wait_seconds` for a camera's first subscriber."""
    interruptions: list[None] = []
    with on_interrupt(lambda: interruptions.append(None)), closing(RosContext(ros_args)) as context:
        director = _staged(scenario, seed)
        drivers = Drivers(context.node("rig", has_parameters=False), director.world.layout)
        pace, deadline = _Pace(speed, say), time.monotonic() + wait_seconds

        def script(director: Director) -> Script:
            """The one source of joint targets."""
            while not drivers.is_watched and time.monotonic() < deadline:
                yield
            yield from wait(STILL_TIME)
            yield from SCENARIOS[scenario].script(director)
            if loop:
                yield from scripts.go_home(director)

        start_ns = time.time_ns()
        while not interruptions:
            start_ns += JOINT_PERIOD_NS - start_ns % JOINT_PERIOD_NS
            with closing(Renderer(director.world)) as renderer:
                for time_ns in director.perform(script(director)):
                    if time_ns % CLOCK_PERIOD_NS == 0:
                        time.sleep(pace.delay(start_ns + time_ns))
                    if interruptions:
                        break
                    drivers.publish(director, renderer, start_ns + time_ns)
            if not loop:
                break
            start_ns, director = start_ns + director.world.time_ns, _staged(scenario, seed)
        drivers.flush()


def _staged(scenario: str, seed: int) -> Director:
    """With depth on every picture, since a subscriber may come at any time."""
    layout, rng = draw(scenario, seed)
    return Director(replace(layout, cameras=tuple(replace(each, depth_once=False) for each in layout.cameras)), rng)


class _Pace:
    """Holds the rig's clock to `speed` times the wall's. Time that it loses stays lost, but for a picture's worth."""

    def __init__(self, speed: float, say: Callable[[str], None]) -> None:
        self._speed, self._say = speed, say
        self._first_ns: int | None = None
        self._started = self._lost = 0.0  # s on the wall's clock

    def delay(self, stamp_ns: int) -> float:
        """The seconds until that stamp is due."""
        if self._first_ns is None:
            self._first_ns, self._started = stamp_ns, time.monotonic()
        early = self._started + self._lost + (stamp_ns - self._first_ns) / SECOND / self._speed - time.monotonic()
        lost_before, self._lost = self._lost, self._lost + max(-early - MAX_CATCH_UP, 0)
        if lost_before <= NOTABLE_LAG < self._lost:
            self._say("The rig cannot keep up, so its clock runs slow. Nodes that use it need use_sim_time:=true.")
        return max(early, 0)

from dataclasses import replace

import numpy as np
import pytest
from identification.scripted import SEEN, START, scripted

from realissim.identification.cause_absences import robot_outages, unfound
from realissim.identification.cause_sources import camera_causes, misaligned
from realissim.recording.health import Health
from realissim.scene.state import Status


def causes(extras, healths=()):
    shapes, measures = scripted(4, extras=extras, block=lambda t: 0)
    return camera_causes(shapes.scene, measures, healths) + misaligned(shapes.scene, measures)


def left(**changes):
    return {"cameras": {"left": replace(SEEN, **changes)}}


def silent(start, end):
    return lambda t: {"framed": ["front"] if start <= t < end else ["front", "left"]}


def test_a_slow_camera_a_late_start_and_small_errors_are_no_causes():
    assert causes(lambda t: {"framed": ["front", "left"] if round(30 * t) % 20 == 0 else ["front"]}) == []
    assert causes(silent(0, 0.8)) == causes(silent(2, 2.3)) == []
    assert causes(lambda t: left(misalignment=np.radians(0.3), brightness=1 - 0.04 * t)) == []
    assert causes(lambda t: left(brightness=0.5 if 1 < t < 1.1 else 1)) == []


@pytest.mark.parametrize("span", [(1, 2), (2.5, 4), (0, 4)])
def test_a_silent_camera(span):
    (cause,) = causes(silent(*span))
    assert (cause.kind, cause.subject, cause.fault) == ("perception", "left", "silent")
    assert (cause.start - START, cause.end - START) == pytest.approx(span, abs=0.05)


def test_a_frozen_camera_is_told_from_a_silent_one():
    (cause,) = causes(silent(1, 2), [(START + 1.5, [Health("left", "camera", "image", "frozen", "It repeats.")])])
    assert cause.fault == "frozen" and "It repeats." in cause.evidence[-1]


def test_light():
    (cause,) = causes(lambda t: left(brightness=0.6 if 1 < t < 3 else 1))
    assert (cause.subject, cause.fault, cause.size) == ("left", "light", pytest.approx(-40))


def test_a_bump_is_not_also_a_wrong_calibration():
    (bump,) = causes(lambda t: left(bumped=t >= 1, misalignment=np.radians(2) * (t >= 1)))
    assert (bump.fault, bump.size, bump.start - START) == ("bumped", pytest.approx(2), pytest.approx(1, abs=0.01))
    (wrong,) = causes(lambda t: left(misalignment=np.radians(2)))
    assert (wrong.subject, wrong.fault) == ("left", "calibration")


def test_an_object_that_takes_long_to_find():
    def found_at(time):
        return scripted(
            3, extras=lambda t: {"status": Status.LOCATING if t < time else Status.TRACKED}, block=lambda t: 0
        )

    assert unfound(*found_at(0.8), []) == []
    (cause,) = unfound(*found_at(9), [])
    assert (cause.kind, cause.subject, cause.fault) == ("perception", "block", "unfound")
    assert unfound(*scripted(1.2, extras=lambda t: {"status": Status.LOCATING}, block=lambda t: 0), [])


def test_joint_states_that_stop():
    def health(time):
        state = "waiting" if time < 0.3 else "stale" if 1.5 <= time < 2.5 else "ok"
        return START + time, [Health("gantry", "robot", "joints", state, state, age_s=max(time - 1, 0))]

    shapes, _ = scripted(0.1, block=lambda t: 0)
    (cause,) = robot_outages(shapes.scene, [health(time) for time in np.arange(0, 4, 0.1)])
    assert (cause.kind, cause.subject, len(cause.spans)) == ("latency", "gantry", 1)
    assert cause.start - START == pytest.approx(1, abs=0.11) and 2.5 <= cause.end - START <= 3
    assert cause.size == pytest.approx(1.5, abs=0.11)

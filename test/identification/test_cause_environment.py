import numpy as np
import pytest
from identification.scripted import START, TOUCHING, ramp, scripted
from tabletop import Prop, Tabletop, at, gantry, hand

from realissim.identification.cause_environment import environment_causes
from realissim.identification.measure_shapes import Shapes
from realissim.identification.measures import Measures, read
from realissim.scene.observation import Observation
from realissim.scene.state import Status


def found(shapes, measures, blind=()):
    return [(cause.subject, cause.fault) for cause in environment_causes(shapes, measures, blind)]


def pushing(time):
    return TOUCHING - 0.05 + ramp(time, 0.7, 1.2, 0.15)


def pushed(time):
    return max(pushing(time) - TOUCHING, 0)


def test_what_starts_to_move_by_itself_was_moved():
    (cause,) = environment_causes(*scripted(3, block=lambda t: ramp(t, 1, 2, 0.08)))
    assert (cause.kind, cause.subject, cause.fault) == ("environment", "block", "moved")
    assert (cause.start - START, cause.end - START) == pytest.approx((1, 2), abs=0.15)
    assert cause.size == pytest.approx(80, abs=3)


def test_a_slow_drag_counts_and_a_nudge_within_the_noise_of_real_footage_does_not():
    assert found(*scripted(4, block=lambda t: ramp(t, 1, 3.5, 0.04))) == [("block", "moved")]
    assert found(*scripted(3, block=lambda t: ramp(t, 1, 1.2, 0.005))) == []


def test_a_push_and_the_longest_slide_after_it_are_the_robots():
    def sliding(time):
        return pushed(time) + 0.3 * 1.5 * (1 - np.exp(-max(time - 1.2, 0) / 1.5))

    assert found(*scripted(4, pushing, block=sliding)) == []
    assert found(*scripted(4, pushing, block=lambda t: sliding(t - 0.15))) == []  # on cameras that are late


def test_a_bounce_is_no_new_start():
    def bouncing(time):
        return 0.4 - abs(0.3 - 0.25 * (time - 1.2)) if time > 1.2 else pushed(time)

    assert found(*scripted(3.3, pushing, block=bouncing)) == []


def test_a_robot_that_rests_at_the_object_excuses_nothing():
    shapes, measures = scripted(4, pushing, block=lambda t: (pushed(t), ramp(t, 2.5, 3, 0.05)))
    (cause,) = environment_causes(shapes, measures)
    assert cause.start - START == pytest.approx(2.5, abs=0.15)
    assert found(shapes, measures, [(START + 2.4, START + 3)]) == []


def test_of_two_objects_the_one_that_moves_first_is_blamed():
    def second(first):
        return lambda t: max(first(t) + 0.1, 0.16)

    def dragged(time):
        return ramp(time, 1, 2, 0.15)

    assert found(*scripted(3, pushing, a=pushed, b=second(pushed))) == []
    assert found(*scripted(3, a=dragged, b=second(dragged))) == [("a", "moved")]


def test_a_fall_is_gravitys_and_a_lift_is_not():
    assert found(*scripted(3, block=lambda t: (0, 0, max(0.12 - 4.9 * max(t - 1, 0) ** 2, 0.02)))) == []
    assert found(*scripted(3, block=lambda t: (0, 0, 0.05) if t < 1.5 else (0.15, 0, 0.02))) == [("block", "moved")]
    assert found(*scripted(3, block=lambda t: (0, 0, 0.02 + ramp(t, 1, 2, 0.1)))) == [("block", "moved")]


def test_the_first_corrections_are_no_motion():
    assert found(*scripted(2, block=lambda t: ramp(t, 0, 0.2, 0.03))) == []


def test_a_jump_while_unseen_counts_unless_the_robot_was_there():
    def unseen(time):
        return {"status": Status.PREDICTED if 0.6 < time < 2 else Status.TRACKED}

    assert found(*scripted(3, extras=unseen, block=lambda t: 0.15 * (t >= 2))) == [("block", "moved")]
    assert found(*scripted(3, pushing, unseen, block=lambda t: pushed(t) + 0.05 * (t >= 2))) == []


def test_an_object_that_stays_lost_was_removed():
    lost = scripted(3, extras=lambda t: {"status": Status.LOST if t > 1 else Status.TRACKED}, block=lambda t: 0)
    assert found(*lost) == [("block", "removed")]


@pytest.mark.parametrize("depth", [False, True])
def test_a_hand_covers_and_the_robot_does_not(depth):
    lab = Tabletop(robot=gantry((0, -0.09, 0.07)), block=Prop(at()), rate=15)
    shapes, readings, lab.depth = Shapes(lab.scene), [], depth

    def run(ticks):
        for _ in range(ticks):
            frames = lab.frames()
            observation = Observation(lab.time_ns, frames)
            readings.append(read(shapes, lab.twin, observation, lab.step(frames)))

    lab.slide = 0.3
    run(4)
    lab.slide = 0.01
    run(8)
    assert readings[-1].agreements[0][0].exposed < 0.6
    assert found(shapes, Measures.of(shapes, readings)) == []

    lab.strangers.append(hand("left"))
    run(8)
    (cause,) = environment_causes(shapes, Measures.of(shapes, readings))
    assert (cause.fault, cause.start) == ("covered", pytest.approx(readings[-8].time_ns / 1e9, abs=0.1, rel=0))
    assert cause.size > 80 and len(cause.evidence) == 1 and "In left" in cause.evidence[0]

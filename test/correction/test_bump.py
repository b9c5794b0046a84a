import numpy as np
import pytest
from painter import Thing, expose, paint
from tabletop import LENS, RED, at, camera, mesh, turned

from realissim.correction import bump

X_WC = camera("front").pose
TURN = (0.7, -1.2, 0.4)  # degrees


def plate(contrast=0.07):
    return paint(LENS, X_WC, [], contrast).colors / 255


def picture(pose, things=(), contrast=0.07):
    return expose(paint(LENS, pose, things, contrast).colors, np.random.default_rng(0))


def test_measures_the_turn_of_a_camera():
    turn = bump.measure_turn(plate(), picture(turned(X_WC, TURN)), LENS)
    np.testing.assert_allclose(np.degrees(turn), TURN, atol=0.06)


@pytest.mark.parametrize("things", [[], [Thing(mesh((0.25, 0.2, 0.04)), at(), RED)]], ids=["bare", "half covered"])
def test_a_camera_that_stands_still_has_no_turn(things):
    assert bump.measure_turn(plate(), picture(X_WC, things), LENS) is None


def test_a_featureless_table_tells_nothing():
    assert bump.measure_turn(plate(0.0), picture(turned(X_WC, TURN), contrast=0.0), LENS) is None


def test_the_turned_plate_is_what_the_turned_camera_sees():
    expected, middle = paint(LENS, turned(X_WC, TURN), []).colors / 255, np.s_[20:-20, 20:-20]
    error = np.abs(bump.turned(plate(), np.radians(TURN), LENS) - expected)[middle].mean()
    assert error < 0.15 * np.abs(plate() - expected)[middle].mean()

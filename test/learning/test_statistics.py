import math

import numpy as np
import pytest

from realissim.learning import statistics
from realissim.learning.films import chosen_failures


def chance(successes, trials, rate):
    return math.comb(trials, successes) * rate**successes * (1 - rate) ** (trials - successes)


@pytest.mark.parametrize(("successes", "trials"), [(1, 2), (17, 20), (48, 60)])
def test_each_end_of_an_interval_leaves_a_tail_of_2_5_percent(successes, trials):
    low, high = statistics.interval(successes, trials)
    assert sum(chance(k, trials, low) for k in range(successes, trials + 1)) == pytest.approx(0.025)
    assert sum(chance(k, trials, high) for k in range(successes + 1)) == pytest.approx(0.025)


def test_no_failure_in_twenty_is_not_certainty():
    assert statistics.interval(20, 20) == pytest.approx((0.025 ** (1 / 20), 1))
    assert statistics.interval(0, 20) == pytest.approx((0, 1 - 0.025 ** (1 / 20)))


@pytest.mark.parametrize(
    ("wins", "losses", "p"), [(0, 0, 1), (3, 3, 1), (5, 0, 1 / 16), (0, 6, 1 / 32), (9, 1, 22 / 1024)]
)
def test_the_paired_test_is_that_of_a_fair_coin(wins, losses, p):
    assert statistics.paired_p(wins, losses) == pytest.approx(p)


def test_holm_keeps_the_order_of_the_tests():
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert statistics.holm([]) == []


def test_mmrv_charges_real_differences_and_not_the_twins():
    assert statistics.mmrv([0.1, 0.2, 0.3], [0.0, 0.5, 1.0]) == 0
    assert statistics.mmrv([0.9, 0.1, 1.0], [0.4, 0.5, 0.8]) == pytest.approx(0.2 / 3)
    assert statistics.mmrv([0.3, 0.2, 0.1], [0.0, 0.5, 1.0]) == pytest.approx(2.5 / 3)
    assert statistics.mmrv([0.5, 0.5], [0.2, 0.8]) == pytest.approx(0.3)
    assert statistics.mmrv([0.5], [0.2]) is None


def test_there_is_no_correlation_without_three_points_that_differ():
    assert statistics.pearson([0, 0.5, 1], [0, 1, 0.5]) == pytest.approx(0.5)
    assert statistics.pearson([0, 1], [0, 1]) is None
    assert statistics.pearson([0.1] * 3, [0, 0.5, 1]) is None
    assert statistics.pearson_interval(0.95, 5) == pytest.approx((0.418, 0.997), abs=1e-3)
    assert statistics.pearson_interval(0.95, 3) is statistics.pearson_interval(np.float64(1), 9) is None


def test_policies_share_the_films():
    assert chosen_failures([[0, 1, 2, 3], [], [7]], 3) == [(2, 7), (0, 0), (0, 1)]

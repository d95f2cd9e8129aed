"""A value above its group's range is judged by the group's own tail."""

import numpy as np

from micad.checks.base import STRONG
from micad.checks.document.ranges import Ranges


def evidence_of_four_times_the_largest(values):
    keys = np.zeros(len(values), int)
    judged = Ranges.fit(keys, values).judge(keys[:1], 4 * values.max(keepdims=True), 2.5)
    return judged["evidence"].item()


def test_a_price_that_has_fallen_for_years_still_has_a_ceiling():
    assert evidence_of_four_times_the_largest(np.geomspace(20, 2, 700)) > STRONG


def test_a_few_prices_as_far_apart_set_none():
    assert evidence_of_four_times_the_largest(np.geomspace(20, 2, 8)) < STRONG


def test_a_long_tail_sets_none_though_most_prices_are_equal():
    prices = np.r_[np.full(630, 5.0), np.geomspace(5, 500, 70)]
    assert evidence_of_four_times_the_largest(prices) < STRONG

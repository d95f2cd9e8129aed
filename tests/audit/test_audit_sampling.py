"""The sample and its bound, against published factors and against what they promise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad.audit.sampling import confidence_factor, draw_sample, stringer_bound


# The AICPA's guide "Audit Sampling" tabulates these for 0, 1, 2... errors, and rounds them up.
@pytest.mark.parametrize(
    ("confidence", "published"),
    [(0.95, [3.00, 4.75, 6.30, 7.76, 9.16, 10.52]), (0.90, [2.31, 3.89, 5.33, 6.69, 8.00])],
)
def test_the_factors_are_the_published_ones(confidence, published):
    ours = [confidence_factor(errors, confidence) for errors in range(len(published))]
    assert (np.ceil(np.array(ours) * 100) / 100).tolist() == published


def test_the_bound_is_the_one_worked_out_with_those_factors():
    checked = [(100, 20), (500, 250), (9000, 700), (300, 0), (200, -50)]
    bound = stringer_bound(checked, 5000, 0.95)
    assert bound.projected == 700 + 5000 * (0.5 + 0.2)
    assert bound.upper == pytest.approx(700 + 5000 * (3.00 + 1.75 * 0.5 + 1.55 * 0.2), rel=0.002)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(10**6), 10**8), min_size=1), st.integers(1, 80), st.integers(0, 9))
def test_a_sample_has_each_large_amount_and_only_positive_ones(cents, size, seed):
    amounts = np.array(cents) / 100
    sample = draw_sample(amounts, size, seed)
    assert (sample is None) == (amounts.max() <= 0)
    if sample:
        assert (amounts[sample.places] > 0).all() and len(sample.places) <= size
        assert set(np.flatnonzero(amounts > sample.interval * 1.000001)) <= set(sample.places)
        assert (sample.places == draw_sample(amounts, size, seed).places).all()


def test_the_bound_holds_as_often_as_it_promises():
    random = np.random.default_rng(0)
    amounts = random.lognormal(6, 1.5, 3000)
    errors = amounts * (random.random(3000) < 0.08) * random.choice([0.1, 0.9, 1], 3000)
    times = []
    for seed in range(400):
        order = random.permutation(3000)
        sample = draw_sample(amounts[order], 60, seed)
        checked = zip(amounts[order][sample.places], errors[order][sample.places], strict=True)
        times.append(stringer_bound(checked, sample.interval, 0.95).upper / errors.sum())
    assert np.quantile(times, 0.05) >= 1 and np.median(times) < 3

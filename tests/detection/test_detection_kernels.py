"""The kernels and the probability functions, against numpy, scipy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor

from micad.checks.conditional.boosting import BoostedTrees
from micad.checks.conditional.discretizer import Discretizer, searchsorted
from micad.checks.conditional.error_model import bin_error_probabilities
from micad.checks.conditional.forest import Forest
from micad.checks.conditional.frequency_table import FrequencyTable
from micad.checks.conditional.linear import RandomEffects, add_linear_terms
from micad.checks.conditional.location_scale import WIDTHS, bin_pmf, interval_probabilities
from micad.checks.conditional.mixture import mixture_weights
from micad.checks.conditional.predictors import Inputs
from micad.checks.conditional.rarity import add_subset_distances
from micad.checks.conditional.working_scale import WorkingScale
from micad.core.trees import Trees


@pytest.fixture
def random():
    """A seeded random generator."""
    return np.random.default_rng(0)


@pytest.mark.parametrize("size", [0, 1, 2, 7, 64, 301])
def test_search_is_searchsorted(random, size):
    edges = np.sort(random.integers(50, size=size) * 1.0)
    values = np.arange(-1, 52, 0.5)
    assert np.array_equal(searchsorted(edges, values), np.searchsorted(edges, values))


def test_interval_probabilities_are_those_of_the_normal_and_of_t(random):
    ends = np.sort(random.normal(0, 4, (2, 500)), axis=0)
    location, scale = random.normal(size=500), random.lognormal(size=500)
    normal, *heavy = interval_probabilities(ends, location, scale)
    exact = np.diff(stats.norm.cdf(ends, location, WIDTHS[0] * scale), axis=0)[0]
    assert normal == pytest.approx(exact, abs=5e-4)
    for probabilities, width in zip(heavy, WIDTHS[1:], strict=True):
        assert probabilities == pytest.approx(
            np.diff(stats.t.cdf(ends, 4, location, width * scale).T)[:, 0]
        )


def test_far_tails_keep_their_digits():
    probability = interval_probabilities(np.array([[1e5], [2e5]]), np.zeros(1), np.ones(1))[-1, 0]
    exact = -np.diff(stats.t.sf([1e5, 2e5], 4, scale=WIDTHS[-1]))[0]
    assert probability == pytest.approx(exact, rel=1e-9, abs=0)


def test_the_bins_of_a_number_hold_all_probability(random):
    number = Discretizer.fit(random.lognormal(size=500).round(2))
    location = random.normal(size=9)
    scale = np.full(9, 0.3)
    weights = np.array([4, 3, 2, 1]) / 10
    pmf = bin_pmf(number.bounds, location, scale, weights)
    assert pmf.sum(axis=1) == pytest.approx(1)
    assert bin_error_probabilities(number, pmf[0]).sum() == pytest.approx(1)
    bins = random.integers(pmf.shape[1], size=9)
    by_density = interval_probabilities(number.bounds[[bins, bins + 1]], location, scale)
    assert weights @ by_density == pytest.approx(pmf[np.arange(9), bins])


def test_the_working_scale_lessens_skew_and_can_be_undone(random):
    values = random.lognormal(3, 1, 2000)
    scale = WorkingScale.fit(values)
    assert abs(stats.skew(scale.to_z(values))) < 0.3
    assert scale.from_z(scale.to_z(values)) == pytest.approx(values)


def test_products_skip_blanks_and_count_their_variance(random):
    terms = random.normal(size=(4, 50)).astype("f4")
    slopes = random.uniform(-1, 1, 4)
    terms[random.random(terms.shape) < 0.2] = np.nan
    centre, variance = np.zeros((2, 50))
    add_linear_terms(terms, slopes, centre, variance)
    assert centre == pytest.approx(slopes @ np.nan_to_num(terms))
    assert variance == pytest.approx(slopes**2 / 2 @ np.isnan(terms))


def test_the_linear_stage_finds_slopes_and_effects_despite_gross_errors(random):
    terms = random.normal(size=(2, 2000)).astype("f4")
    keys = random.integers(20, size=(1, 2000))
    effects = stats.zscore(random.normal(size=20)) / 2
    y = [0.7, -0.3] @ terms + effects[keys[0]] + random.normal(0, 0.1, 2000)
    y[::20] += 10
    model, _ = RandomEffects.fit(Inputs(terms, keys, keys, keys), [20], y, robust=True)
    assert model.slopes == pytest.approx([0.7, -0.3], abs=0.02)
    assert model.level_effects[0][0] + model.intercept == pytest.approx(effects, abs=0.05)


def test_boosting_learns_an_interaction_and_predicts_as_its_arrays_say(random):
    ranks = random.integers(64, size=(3, 2000)).astype(np.uint8)
    truth = (ranks[0] > 20) * (ranks[1] > 40) * 1.0
    model = BoostedTrees.fit(ranks, truth + random.normal(0, 0.3, 2000), 120, 3)
    leaves = np.einsum("tdr,d->tr", ranks[model.columns] > model.cuts[:, :, None], [4, 2, 1])
    by_numpy = model.baseline + np.take_along_axis(model.leaves, leaves, 1).sum(axis=0)
    assert model.predict(ranks) == pytest.approx(by_numpy, abs=1e-5)
    assert np.std(by_numpy - truth) < 0.1


def test_the_walker_reaches_the_leaves_that_scikit_learn_does(random):
    table = random.integers(64, size=(1500, 4)).astype(np.uint8)
    forest = ExtraTreesRegressor(3, max_leaf_nodes=40, random_state=0).fit(table, table.sum(axis=1))
    trees = Trees.from_sklearn(forest.estimators_, np.uint8)
    assert np.array_equal(trees.leaves(table.T).T - trees.roots, forest.apply(table))


def test_a_forest_gives_the_shares_among_like_records_and_spares_only_likely_ones(random):
    ranks = random.integers(64, size=(3, 1500)).astype(np.uint8)
    codes = np.where(random.random(1500) < 0.2, 2, ranks[0] > 30)
    forest = Forest.fit(ranks, np.zeros(3, bool), codes, ordered=False)
    pmf = forest.pmf(ranks, np.array([0, 1.0, 0]), 3)
    records = np.arange(1500)
    assert pmf.sum(axis=1) == pytest.approx(1)
    assert pmf[ranks[0] > 30].mean(axis=0) == pytest.approx([0, 0.8, 0.2], abs=0.05)
    full, quick = (
        forest.probabilities(ranks, codes, np.full(1500, enough), [0, 1, 0])[1]
        for enough in (2, 0.5)
    )
    assert full == pytest.approx(pmf[records, codes])
    assert (quick != full).mean() > 0.5
    assert np.array_equal(quick[full < 0.1], full[full < 0.1])


def test_a_frequency_table_is_a_smoothed_cross_table(random):
    keys, codes = random.integers(9, size=60), random.integers(5, size=60)
    table = FrequencyTable.fit(0, 2.0, keys, codes)
    marginal = np.full(6, 1 / 6)
    counts = pd.crosstab(keys, codes).reindex(index=range(12), columns=range(6), fill_value=0)
    exact = (counts + 2 / 6).div(counts.sum(axis=1) + 2, axis=0).to_numpy()
    assert table.pmf(np.arange(12), marginal) == pytest.approx(exact)
    assert table.probabilities(*np.divmod(np.arange(72), 6), marginal) == pytest.approx(
        exact.ravel()
    )


def test_mixture_weights_are_the_shares_of_the_components(random):
    values = random.normal(np.repeat([0, 3], [3000, 1000]))
    densities = stats.norm.pdf(values, [[0], [3], [9]])
    assert mixture_weights(densities) == pytest.approx([0.75, 0.25, 0], abs=0.02)


def test_distances_to_subsets_are_those_of_scipy(random):
    points = random.normal(size=(3, 32)).astype("f4")
    queries = random.normal(size=(9, 3))
    distances = np.zeros(9)
    add_subset_distances(
        queries=queries.T.astype("f4", "C"),
        query_hashes=np.ones(9, "u8"),
        points=points,
        point_hashes=np.zeros(32, "u8"),
        weights=np.ones(3, "f4"),
        number_count=3,
        subsets=4,
        buffer=np.empty((2, 4), "f4"),
        out=distances,
    )
    exact = cdist(queries, points.T, "cityblock").reshape(9, -1, 4).min(axis=1).mean(axis=1)
    assert distances == pytest.approx(exact, rel=1e-5)

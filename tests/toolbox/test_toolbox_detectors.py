"""The classical detectors: worked values, their common interface, and known pitfalls."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import LocalOutlierFactor

from micad import synthetic
from micad.config import InputError
from micad.core.space import UNIT
from micad.detectors.base import TableDetector
from micad.detectors.boxplot import Boxplot
from micad.detectors.dbscan import Dbscan
from micad.detectors.grubbs import Grubbs
from micad.detectors.lof import Lof
from micad.detectors.peer_groups import PeerGroups
from micad.detectors.rare_values import RareValues
from micad.detectors.shares import Shares
from micad.detectors.toolbox import DETECTORS, build

ALL_DETECTORS = [
    *build({name: {} for name in DETECTORS if name != "shares"}).values(),
    Shares({"district": {"Centre": 0.1}}),
    PeerGroups(),
    PeerGroups(by="district"),
]
for_every_detector = pytest.mark.parametrize(
    "detector", ALL_DETECTORS, ids=lambda detector: type(detector).__name__
)


def fees(*values: float) -> pd.DataFrame:
    """Return a table with these values in its one column."""
    return pd.DataFrame({"fee": np.array(values, dtype=float)})


def listings(seed: int) -> pd.DataFrame:
    """Return synthetic house listings with 5% blanks."""
    table = synthetic.houses(400, seed)
    return table.mask(np.random.default_rng(seed).random(table.shape) < 0.05)


def test_grubbs_gives_the_worked_values() -> None:
    table = fees(199.31, 199.53, 200.19, 200.82, 201.92, 201.95, 202.18, 245.57)
    grubbs = Grubbs().fit(table)
    assert grubbs.rounds_["fee"][0]["z"] == pytest.approx(2.4688, abs=1e-4)
    assert grubbs.rounds_["fee"][0]["critical"] == pytest.approx(2.1266, abs=1e-4)
    assert grubbs.predict(table).tolist() == [False] * 7 + [True]


def test_the_boxplot_fences_are_one_and_a_half_boxes_out() -> None:
    boxplot = Boxplot().fit(fees(*range(1, 10)))  # quartiles 3 and 7, fences -3 and 13
    assert boxplot.predict(fees(-3.1, -3, 13, 13.1, np.nan)).tolist() == [1, 0, 0, 1, 0]


def test_tied_quartiles_still_rank() -> None:
    table = fees(*[0] * 8, 5, 900)
    scores = Boxplot().fit(table).decision_function(table)
    assert scores[0] == 0 < scores[8] < scores[9]


@pytest.mark.parametrize("detector", [Boxplot(), Grubbs(), Lof(), Dbscan()], ids=repr)
def test_one_sentinel_does_not_hide_another(detector: TableDetector) -> None:
    table = fees(*np.random.default_rng(0).integers(18, 80, 300), 400, 2147483647)
    assert np.flatnonzero(detector.fit(table).predict(table)).tolist() == [300, 301]


@pytest.mark.parametrize("detector", [Boxplot(), Grubbs(), Lof(), Dbscan(), PeerGroups()], ids=repr)
def test_a_constant_that_moves_is_flagged(detector: TableDetector) -> None:
    assert detector.fit(fees(*[0] * 100)).predict(fees(0, 1e6)).tolist() == [False, True]


def test_duplicates_do_not_break_lof() -> None:
    lof = Lof().fit(fees(*[100] * 30, *np.random.default_rng(0).uniform(50, 200, 100)))
    scores = lof.decision_function(fees(100.01, 1000))
    assert np.isfinite(scores).all()
    assert lof.flag(scores).tolist() == [False, True]


def test_lof_agrees_with_scikit_learn_on_new_records() -> None:
    reference, batch = np.split(np.random.default_rng(0).normal(size=(600, 3)), [500])
    lof = Lof().fit(reference)
    theirs = LocalOutlierFactor(n_neighbors=15, novelty=True).fit(lof.points_ / UNIT)
    expected = -theirs.score_samples((batch - lof.scale_[0]) / lof.scale_[1])
    assert lof.decision_function(batch) == pytest.approx(expected, rel=0.02)


def test_dbscan_agrees_with_scikit_learn() -> None:
    table = synthetic.houses(600)
    dbscan = Dbscan().fit(table)
    theirs = DBSCAN(eps=dbscan.radius_ + 1e-9, min_samples=10).fit_predict(dbscan.points_ / UNIT)
    assert (dbscan.predict(table) == (theirs == -1)).all()
    assert adjusted_rand_score(dbscan.clusters(table), theirs) == 1


def test_dbscan_memory_is_bounded_on_nearly_equal_invoices() -> None:
    table = pd.DataFrame({"fee": np.random.default_rng(0).normal(100, 0.01, 500_000)})
    tracemalloc.start()
    try:
        flags = Dbscan().fit(table).predict(table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6
    assert flags.mean() < 0.01


def test_a_new_region_is_rare_and_a_new_supplier_is_not() -> None:
    random = np.random.default_rng(0)
    reference = pd.DataFrame(
        {
            "region": random.choice(["North", "South", "East", "West"], 5000),
            "supplier": random.integers(4000, size=5000).astype(str),
        }
    )
    batch = pd.DataFrame({"region": ["Moon", " NORTH", None], "supplier": ["1", "new", None]})
    assert RareValues().fit(reference).predict(batch).tolist() == [True, False, False]


def test_shares_flags_a_category_in_excess() -> None:
    table = pd.DataFrame({"paid": ["cash"] * 300 + ["card"] * 700})
    shares = Shares({"paid": {"Cash": 0.1, "card": 0.9}}).fit(table)
    batch = pd.DataFrame({"paid": ["cash", "card", "barter"]})
    assert shares.decision_function(batch) == pytest.approx([3, 1, 1000])
    assert not Shares({"paid": {"cash": 0.29, "card": 0.71}}).fit(table).predict(table).any()


@for_every_detector
def test_a_score_is_the_same_in_any_batch(detector: TableDetector) -> None:
    fitted = clone(detector).fit(listings(0))
    batch = listings(1)
    scores = fitted.decision_function(batch)
    for row in (0, 7, 399):
        assert fitted.decision_function(batch.iloc[[row]]) == scores[row]
        assert (fitted.decision_function(batch.iloc[[row] * 300]) == scores[row]).all()
    assert (fitted.decision_function(batch.iloc[:, ::-1].assign(extra=1.0)) == scores).all()
    assert fitted.decision_function(batch[:0]).shape == (0,)


@for_every_detector
def test_parameters_and_plain_state_rebuild_a_detector(detector: TableDetector) -> None:
    fitted = clone(detector).fit(listings(0))
    assert fitted.get_params() == detector.get_params()
    rebuilt = clone(fitted)
    assert not hasattr(rebuilt, "threshold_")
    for name in vars(fitted).keys() - fitted.get_params().keys():
        value = getattr(fitted, name)
        assert name.endswith("_")
        if isinstance(value, np.ndarray):
            assert value.dtype != object
        else:
            value = json.loads(json.dumps(value, allow_nan=False))
        setattr(rebuilt, name, value)
    assert (rebuilt.decision_function(listings(1)) == fitted.decision_function(listings(1))).all()


@for_every_detector
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_table_without_numbers_is_scored(detector: TableDetector) -> None:
    table = listings(0)[["district"]]
    assert np.isfinite(clone(detector).fit(table).decision_function(table)).sum() == len(table)


values = st.one_of(st.floats(), st.sampled_from([0.0, 1.0]))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(values, values), min_size=1, max_size=40))
def test_scores_are_finite_on_any_numbers(rows: list[tuple[float, float]]) -> None:
    table = pd.DataFrame(rows)
    for detector in (Boxplot(), Grubbs(), Lof(), Dbscan(), PeerGroups(min_size=3)):
        assert np.isfinite(detector.fit(table).decision_function(table)).all()


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"dbscam": {}}, "Did you mean 'dbscan'"),
        ({"lof": {"neighbors": 5}}, "Did you mean 'neighbours'"),
        ({"grubbs": {"alpha": 2}}, r"'alpha' in \[detectors.grubbs\]"),
        ({"shares": {}}, "needs the shares"),
        ({"shares": {"expected": {"paid": {"a": 0.7, "b": 0.7}}}}, "add up to 1.4"),
    ],
)
def test_bad_settings_name_the_remedy(sections: dict[str, dict], words: str) -> None:
    with pytest.raises(InputError, match=words):
        build(sections)

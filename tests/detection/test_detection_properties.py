"""What holds for any table."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from micad import Detector, InputError
from micad.core.plain import from_plain, to_plain
from micad.core.sampling import draw_sample, sample_size
from micad.synthetic import claims

MAKERS = {
    "normal": lambda random, n: random.normal(size=n),
    "skewed": lambda random, n: random.lognormal(3, 3, n).round(2),
    "counts": lambda random, n: random.poisson(0.4, n),
    "tiny": lambda random, n: random.normal(size=n) * 1e-200,
    "wild": lambda random, n: random.choice([0, 1, -1e308, 1e308, np.inf, 3.5], n),
    "constant": lambda random, n: np.full(n, 7.0),
    "lonely": lambda random, n: np.where(np.arange(n) == 3, 1.5, np.nan),
    "flag": lambda random, n: random.random(n) < 0.1,
    "kind": lambda random, n: random.choice(list("abcdefghij"), n),
    "single": lambda random, n: np.full(n, "same"),
    "day": lambda random, n: np.datetime64("2020-01-01") + random.integers(900, size=n),
    "moment": lambda random, n: (
        np.datetime64("2020-01-01T00:00:00") + random.integers(10**8, size=n)
    ),
}


@st.composite
def tables(draw_sample):
    """Draw a small table of awkward columns, with or without blanks."""
    random = np.random.default_rng(draw_sample(st.integers(0, 1000)))
    rows = draw_sample(st.sampled_from([30, 45, 150]))
    names = draw_sample(
        st.lists(st.sampled_from(sorted(MAKERS)), min_size=1, max_size=5, unique=True)
    )
    table = pd.DataFrame({name: MAKERS[name](random, rows) for name in names})
    return table.mask(random.random(table.shape) < draw_sample(st.sampled_from([0, 0.3])))


@settings(max_examples=12, phases=[Phase.generate], deadline=None, derandomize=True, database=None)
@given(tables())
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_table_gets_finite_scores_that_add_up_whatever_its_order(table):
    table = table.assign(anchor=np.arange(len(table)) % 7 * 1.5)
    detector = Detector()
    rows = detector.fit_score(table).rows
    assert np.isfinite(rows["score"]).all()
    assert rows["top_variable"].isin(table.columns).all()
    assert rows["p_value"].between(0, 1).all()

    explained = detector.explain(table)
    assert explained.rows["score"].equals(rows["score"])
    assert (explained.rows["reason"] != "").all()
    assert np.allclose(explained.cells.groupby("row")["contribution"].sum(), rows["micad_score"])
    assert not (explained.cells["low"] > explained.cells["high"]).any()

    reversed_rows = Detector().fit_score(table.iloc[::-1, ::-1]).rows
    assert np.allclose(reversed_rows["score"].sort_index(), rows["score"])


@pytest.mark.parametrize("method", ["calibrated", "classic"])
def test_plain_data_gives_the_same_results(method):
    table = claims(400)[0]
    detector = Detector(method=method, settings={"entity": "provider", "detectors": {"lof": {}}})
    before = detector.fit(table).score(table)
    detector.model_ = replace(detector.model_, fitted=from_plain(*to_plain(detector.model_.fitted)))
    after = detector.score(table)
    assert after.rows.equals(before.rows)
    assert after.cells.equals(before.cells)


def test_results_keep_the_index_and_never_lose_an_id_named_like_ours():
    table = claims(100)[0].rename(columns={"claim_id": "score"}).set_axis(list("ab") * 50)
    detector = Detector(id="score")
    rows = detector.fit_score(table).rows
    assert list(rows.index) == list(table.index)
    assert list(rows["score (id)"]) == list(table["score"])
    assert rows["score"].dtype == float
    assert list(detector.score(table[:0]).rows.columns) == list(rows.columns)


def test_a_detector_is_an_estimator():
    detector = clone(Detector(weights={"bil": 2}))
    assert detector.get_params()["weights"] == {"bil": 2}
    with pytest.raises(NotFittedError):
        detector.score(claims(50)[0])
    with pytest.raises(InputError, match="Did you mean 'bill'"):
        detector.fit(claims(50)[0])


def test_the_sample_serves_rare_levels_and_ignores_the_chunk_size():
    rows = 1_000_000
    table = pd.DataFrame(
        {"kind": pd.array(np.where(np.arange(rows) % 200_000, "usual", "rare"), dtype="str")}
    )
    whole, count = draw_sample(lambda _: [table], list(table), ["kind"], sample_size(1))
    pieces, _ = draw_sample(
        lambda _: (table[k : k + 77_777] for k in range(0, rows, 77_777)),
        list(table),
        ["kind"],
        sample_size(1),
    )
    assert count == rows
    assert len(whole) < rows / 3
    assert (whole["kind"] == "rare").sum() == 5
    assert pieces.equals(whole)


def test_the_python_interface_never_loads_prefect():
    code = "import sys, micad.cli; from micad import Detector; sys.exit('prefect' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

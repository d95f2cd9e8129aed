"""The Python interface: other kinds of table, saved models, scikit-learn and notebooks."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from micad import Detector, InputError
from micad.synthetic import claims

COLUMNS = ["claim_id", "injury", "injured_on", "bill", "medicines", "fee", "total"]


@pytest.fixture(scope="module")
def history():
    return claims(400, seed=0)[0][COLUMNS]


@pytest.fixture(scope="module")
def tonight():
    table = claims(60, seed=1, fault_share=0)[0][COLUMNS]
    table.loc[7, "total"] *= 100
    table.loc[7, "claim_id"] = "<b>C7</b>"
    return table


@pytest.fixture(scope="module")
def detector(history):
    return Detector().fit(history)


@pytest.fixture(scope="module")
def result(detector, tonight):
    return detector.score(tonight)


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        lambda table: pa.table(table.set_index("claim_id")).to_reader(),
        pl.from_pandas,
        lambda table: pl.from_pandas(table).lazy(),
    ],
)
def test_arrow_and_polars_give_the_same_result(detector, tonight, result, convert):
    other = detector.score(convert(tonight))
    pd.testing.assert_frame_equal(other.rows, result.rows)
    pd.testing.assert_frame_equal(other.findings, result.findings)
    assert other.rows["top_variable"][7] == "total"


@pytest.mark.parametrize("thing", ["claims.csv", None, np.zeros((2, 2, 2))])
def test_what_is_no_table_is_refused(detector, thing):
    with pytest.raises(InputError, match="not a table"):
        detector.score(thing)


def test_a_saved_model_scores_alike(detector, tonight, result, tmp_path):
    detector.save(folder := tmp_path / "models" / "claims")
    pd.testing.assert_frame_equal(Detector.load(folder).score(tonight).rows, result.rows)
    with pytest.raises(InputError, match="there already"):
        detector.save(folder)
    with pytest.raises(InputError, match="no model"):
        Detector.load(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["models"]


def test_a_workspace_s_model_scores_as_the_pipeline(run_stages, history, tonight, result, tmp_path):
    history.to_csv(tmp_path / "history.csv", index=False, sep=";", decimal=",")
    tonight.to_excel(tmp_path / "tonight.xlsx", index=False)
    run_stages(tmp_path / "out", "train", tmp_path / "history.csv")
    run = run_stages(tmp_path / "out", "score", tmp_path / "tonight.xlsx")
    scores = pd.read_parquet(run.folder / "scores.parquet").sort_values("row")["score"]
    assert np.allclose(scores, result.rows["score"])
    assert np.allclose(scores, Detector.load(tmp_path / "out").decision_function(tonight))


def test_last_in_a_pipeline(history, tonight):
    past, batch = (table.select_dtypes("number") for table in (history, tonight))
    pipeline = make_pipeline(StandardScaler(), Detector())
    assert pipeline.fit_predict(past).mean() < 0.05
    assert pipeline.decision_function(batch).argmax() == 7
    flagged = pipeline.predict(batch)
    assert flagged[7]
    assert flagged.sum() <= 3


def test_a_notebook_shows_the_cases_as_text(detector, tonight, result):
    page = result._repr_html_()
    assert "<td>&lt;b&gt;C7&lt;/b&gt;</td>" in page
    assert result.rows["reason"][7] in page
    assert "<table" not in detector.score(tonight[:0])._repr_html_()

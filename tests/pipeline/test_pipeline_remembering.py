"""No file and no new model makes a feed forget a case or a payment."""

import pandas as pd
import pytest

from micad.store.workspace import Workspace
from micad.synthetic import ledger

TABLE, _ = ledger(2000, fault_share=0)


@pytest.fixture
def stage(tmp_path, run_stages):
    def stage(kind, table, name, **settings):
        table.to_csv(tmp_path / name, index=False)
        return run_stages(tmp_path / "out", kind, tmp_path / name, **settings)

    return stage


def states(tmp_path):
    return [run.state for run in Workspace(tmp_path / "out").runs()]


def paid_again(stage, payments):
    """Return the share of these payments that is flagged when a later night has them again."""
    night = TABLE[1900:]
    ids = "X" + payments["payment_id"]
    copies = payments.assign(payment_id=ids, paid_on=night["paid_on"].max())
    run = stage("score", pd.concat([night, copies]), "last.csv")
    return pd.read_parquet(run.folder / "scores.parquet")["flagged"][len(night) :].mean()


def one_off(table):
    return table[~TABLE.duplicated("amount", keep=False)[table.index]].query("amount > 300")[:3]


@pytest.mark.parametrize(
    "later",
    [TABLE[1200:1400], pd.concat([TABLE[1200:1201], TABLE[1300:1600]])],
    ids=["part", "rolling"],
)
def test_a_file_that_lacks_records_of_its_namesake_takes_none_away(stage, tmp_path, later):
    stage("train", TABLE[:1200], "past.csv")
    stage("score", TABLE[1200:1500], "export.csv")
    stage("score", later, "export.csv")
    assert states(tmp_path) == ["completed", "completed"]
    assert paid_again(stage, one_off(TABLE[1200:1500].drop(later.index, errors="ignore"))) == 1


@pytest.mark.parametrize(("dropped", "state"), [([], "superseded"), ([1210], "completed")])
def test_without_an_id_a_mended_record_is_known_by_its_place(stage, tmp_path, dropped, state):
    table = TABLE.drop(columns=["payment_id", "invoice_no"])
    stage("train", table[:1200], "past.csv")
    stage("score", table[1200:1500], "export.csv")
    table.loc[1250, "amount"] += 1
    stage("score", table[1200:1510].drop(dropped), "export.csv")
    assert states(tmp_path) == [state, "completed"]


def test_a_new_model_forgets_no_payment_of_the_first_training(stage):
    stage("train", TABLE[:900], "first.csv")
    stage("train", TABLE[900:1900], "second.csv")
    assert paid_again(stage, one_off(TABLE[700:900])) == 1

"""Checks across nights: each batch is history once, and never its own."""

import shutil

import pandas as pd
import pytest

from micad.synthetic import ledger


@pytest.fixture(scope="module")
def year(tmp_path_factory, run_stages):
    """A model of ten months, with November scored. Returns its folder, and both last months."""
    folder, (table, _) = tmp_path_factory.mktemp("year"), ledger(1500, fault_share=0)
    month = table["paid_on"].dt.month
    table[month < 11].to_csv(folder / "history.csv", index=False)
    table[month == 11].to_csv(folder / "november.csv", index=False)
    run_stages(folder / "out", "train", folder / "history.csv", id="payment_id")
    run_stages(folder / "out", "score", folder / "november.csv")
    return folder, table[month == 11], table[month == 12]


@pytest.fixture
def score(year, tmp_path, run_stages):
    shutil.copytree(year[0] / "out", tmp_path / "out")

    def score(table, name="batch.csv"):
        table.to_csv(tmp_path / name, index=False)
        run = run_stages(tmp_path / "out", "score", tmp_path / name)
        return run, pd.read_parquet(run.folder / "findings.parquet").query("check == 'duplicate'")

    return score


def paid_again(table):
    varied = table[~table.duplicated("amount", keep=False)].nlargest(1, "amount")
    return varied.assign(payment_id="P09000001", paid_on=pd.Timestamp("2025-12-30"))


def test_an_invoice_of_an_earlier_night_is_known_again(year, score):
    _, november, december = year
    _, found = score(pd.concat([december, paid_again(november)]))
    (twin,) = found["related"].item()
    assert twin["run"].endswith("-november")
    assert november.iloc[twin["row"]]["amount"] == found["at_stake"].item()


def test_a_batch_scored_again_or_overlapping_is_not_its_own_duplicate(year, score):
    _, november, december = year
    assert score(november, "copy.csv")[1].empty
    assert score(pd.concat([november[40:], december]))[1].empty


def test_a_rerun_leaves_one_history_and_the_same_findings(year, score, finish):
    _, november, december = year
    run, found = score(pd.concat([december, paid_again(november)]))
    shutil.rmtree(run.work / "micad")
    finish(run)
    again = pd.read_parquet(run.folder / "findings.parquet").query("check == 'duplicate'")
    assert list(again["message"]) == list(found["message"]) != []
    assert len(list(run.feed.folder("history").glob("records/*"))) == 3


def test_what_a_later_file_of_the_same_name_lacks_is_still_history(year, score):
    december = year[2]
    early, late = december[:70], december[70:]
    taken_out = paid_again(early)
    score(early, "early.csv")
    score(early.drop(taken_out.index), "early.csv")
    assert score(pd.concat([late, taken_out]), "late.csv")[1]["row"].tolist() == [len(late)]

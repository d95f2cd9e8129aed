"""Findings hold facts: they are stored without loss, and nothing depends on their wording."""

import dataclasses
import datetime
import typing

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad import Detector, wording
from micad.ranking.combine import Ranker
from micad.ranking.rejected import rejected_findings
from micad.schemas import facts
from micad.schemas.columns import CAUSE, CAUSE_COLUMN, ROW
from micad.schemas.facts import Expectation, Facts
from micad.schemas.findings import FINDINGS, findings, read_findings, write_findings
from micad.synthetic import claims, ledger
from micad.wording import sentences

TEXTS = st.text(min_size=1, max_size=6)
NUMBERS = st.floats(-1e9, 1e9).map(lambda number: round(number, 3))
TIMES = st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)).map(pd.Timestamp)
VALUES = st.none() | TEXTS | NUMBERS | TIMES
RECORDS = st.dictionaries(TEXTS, VALUES, max_size=2)


@st.composite
def expectations(draw):
    values, aspects = draw(
        st.sampled_from([(NUMBERS, ["value"]), (TIMES, ["time", "weekday", "hour", "gap"])])
    )
    low, expected, high = sorted(draw(values) for _ in range(3))
    aspect, context = draw(st.sampled_from(aspects)), {"start": draw(values)}
    return Expectation(draw(TEXTS), draw(values), expected, low, high, aspect, context)


def strategy_for(hint):
    """Any value of a field's type."""
    simple = {
        str: TEXTS,
        int: st.integers(0, 10**6),
        float: NUMBERS,
        bool: st.booleans(),
        type(None): st.none(),
        datetime.date: st.dates(),
        pd.Timestamp: TIMES,
        typing.Any: VALUES,
        dict[str, typing.Any]: RECORDS,
        Expectation: expectations(),
    }
    if hint in simple:
        return simple[hint]
    if dataclasses.is_dataclass(hint):
        return st.builds(hint, **{f.name: strategy_for(f.type) for f in dataclasses.fields(hint)})
    if typing.get_origin(hint) is dict:
        return st.dictionaries(*map(strategy_for, typing.get_args(hint)), max_size=2)
    if typing.get_origin(hint) is typing.Literal:
        return st.sampled_from(typing.get_args(hint))
    return st.one_of(*map(strategy_for, typing.get_args(hint)))


# These two are parts of other facts, and no findings by themselves.
KINDS = [kind for kind in Facts.__subclasses__() if kind not in (facts.Twin, facts.PeerPayments)]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.tuples(*map(strategy_for, KINDS)).map(list))
def test_every_kind_of_facts_comes_back_from_parquet_with_its_sentence(tmp_path_factory, written):
    path = tmp_path_factory.mktemp("facts") / "findings.parquet"
    causes = [None, *written[1:]]
    table = findings("any", range(len(written)), 1.0, facts=written, cause_facts=causes)
    write_findings(table, path)
    read = read_findings(path)
    assert read["facts"].tolist() == written
    columns = ["message", "group", "cause"]
    pd.testing.assert_frame_equal(wording.worded(read)[columns], wording.worded(table)[columns])


def test_a_cause_is_known_by_its_fields():
    cause = facts.cause_id(facts.PaidMoreThanOnce(0.3, "Kier Build"))
    assert cause == "fdb5636574bb2f7c"  # the same in every process
    assert cause == facts.cause_id(facts.PaidMoreThanOnce(0.1 + 0.2, " Kier  Build"))
    assert cause != facts.cause_id(facts.PaidMoreThanOnce(0.31, "Kier Build"))
    assert facts.cause_id(facts.MixedStyles("mass")) != facts.cause_id(facts.ReadyMade("mass"))


def test_a_later_sentence_of_a_reason_keeps_the_case_of_a_columns_name():
    rare, blank = facts.RareRecord({"days": 3.0}), facts.NoValue("The Code")
    assert wording.sentence(rare) == "The record is rare as a whole, in days = 3"
    assert ". Also, the record is" in wording.continued("Odd", rare, wording.sentence(rare))
    assert ". Also, The Code is" in wording.continued("Odd", blank, wording.sentence(blank))


@pytest.fixture(scope="module")
def dirty_orders(orders):
    """A detector, and a batch with faults that are single, grouped, pervasive and swapped."""
    rules = [{"name": "few units", "holds": "units < 38"}]
    detector = Detector(settings={"rules": rules}).fit(orders())
    batch = orders(300, seed=1)
    batch.loc[10:15, "supplier"] = "Eversehds"
    batch.loc[20:22, "supplier"] = "Northgate Hier"
    batch.loc[batch.index[batch["depot"] == "west"][-25:], "phone"] = "n0t a phone"
    batch.loc[30, ["town", "depot"]] = batch.loc[30, ["depot", "town"]].to_numpy()
    batch.loc[[12, 40], "total"] *= 10
    return detector, batch


def test_cases_do_not_depend_on_the_wording(dirty_orders, monkeypatch):
    detector, batch = dirty_orders
    worded = detector.score(batch)
    monkeypatch.setattr(sentences, "clause", lambda _: "Something")
    constant = detector.score(batch)

    assert set(constant.findings["message"]) == {"Something"}
    assert set(constant.findings["group"].dropna()) == {"Something"}
    assert worded.cases["cause"].nunique() >= 4
    for name, words in (("cases", ["group", "reason"]), ("findings", ["group", "message"])):
        before, after = getattr(worded, name), getattr(constant, name)
        pd.testing.assert_frame_equal(before.drop(columns=words), after.drop(columns=words))


def test_each_cause_has_one_description(dirty_orders):
    detector, batch = dirty_orders
    pairs = detector.score(batch).findings[["cause", "group"]].drop_duplicates()
    assert pairs["cause"].is_unique and pairs["group"].is_unique
    assert (pairs["cause"].isna() == pairs["group"].isna()).all()


def test_in_reason_marks_the_findings_that_a_reason_says(dirty_orders):
    detector, batch = dirty_orders
    result = detector.score(batch)
    main = result.findings[result.findings["in_reason"]]
    rebuilt = main.groupby("row")["message"].agg(". Also, ".join).str.lower()
    assert rebuilt.to_dict() == result.rows["reason"][result.rows["flagged"]].str.lower().to_dict()
    swap = result.findings[result.findings["message"].str.endswith("they look swapped")]
    assert swap["in_reason"].tolist() == [True, False]


def test_a_cell_is_exact_where_one_value_is_expected(dirty_orders):
    detector, batch = dirty_orders
    cells = detector.score(batch).cells.set_index(["row", "variable"])
    assert cells["exact"][10, "supplier"] and cells["exact"][40, "total"]
    explained = Detector().fit(claims(300)[0]).explain(claims(5, 1)[0]).cells
    assert not explained.query("variable == 'age'")["exact"].any()
    assert Expectation("menu", "set", "a la carte", None, None).is_exact
    assert not Expectation("menu", "set", "a la carte", None, None, unsure=True).is_exact
    assert not Expectation("bill", 9400.0, 980.0, 700.0, 1300.0).is_exact


@pytest.fixture(scope="module")
def ledger_findings():
    """Findings on a ledger's planted faults, and on a vendor with round and rising amounts."""
    table, _ = ledger(3000, seed=1)
    varied = table.groupby("vendor")["amount"].nunique().sort_values()
    rows = table.index[table["vendor"] == varied.index[-5]]
    table.loc[rows, "amount"] = 100.0 * np.arange(1, len(rows) + 1)
    return Detector(id="payment_id").fit_score(table).findings


def test_each_finding_has_the_subject_of_its_kind(ledger_findings):
    subjects = ledger_findings.groupby("check")["subject"].agg(set)
    assert subjects["amount"] == {"cell"}
    assert subjects["duplicate"] == {"record"}
    assert subjects["digits"] == {"party"}
    changed = ledger_findings.query("check == 'history' and variable == 'bank_account'")
    assert set(changed["subject"]) == {"party"}


def test_a_lean_is_about_its_party():
    table = claims(1200)[0]
    table.loc[table["provider"] == table["provider"].mode()[0], "bill"] *= 1.3
    result = Detector(settings={"entity": "provider"}).fit_score(table)
    assert set(result.findings.query("check == 'lean'")["subject"]) == {"party"}


def test_a_file_of_an_earlier_release_gets_the_new_columns(ledger_findings, tmp_path):
    path, added = tmp_path / "findings.parquet", ["subject", "cause", "in_reason"]
    write_findings(ledger_findings, path)
    # Its id column happens to have the name of a new one.
    earlier = pq.read_table(path).drop_columns(added).rename_columns({"payment_id": "cause"})
    pq.write_table(earlier, path)
    read = FINDINGS.validate(read_findings(path))

    assert read["cause (id)"].tolist() == ledger_findings["payment_id"].tolist()
    assert read["subject"].tolist() == ledger_findings["subject"].tolist()
    assert read["in_reason"].tolist() == ledger_findings["in_reason"].tolist()
    assert (pd.factorize(read["cause"])[0] == pd.factorize(ledger_findings["cause"])[0]).all()


def test_a_rejected_row_is_about_the_column_that_its_field_names():
    rows = pd.DataFrame(
        {
            ROW: [4, 7, 9],
            CAUSE: ["too old", "too old", "'age' cannot be told from the next cell"],
            CAUSE_COLUMN: pd.array(["age", "age", None], dtype="str"),
            "age": [130.0, 140.0, np.nan],
        }
    )
    table, _ = rejected_findings(Ranker(5.0, 5.0, np.zeros(1)), None, rows)
    assert table["subject"].tolist() == ["cell", "cell", "record"]
    assert table["message"][0] == "The row was rejected: too old (130)"
    assert table["group"][2] == "The row was rejected: it could not be read"
    assert table["cause"][0] == table["cause"][1] != table["cause"][2]

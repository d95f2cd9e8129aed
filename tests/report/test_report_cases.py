"""Cases are built in one place, from fields, and those of earlier formats are completed."""

import json
import re
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from micad import Detector, synthetic
from micad.cases.building import money_at_stake
from micad.cases.values import with_cents
from micad.ranking.queue import queue_of
from micad.report import words
from micad.schemas.cases import Case, RecordValue, Rule
from micad.schemas.findings import findings
from micad.scoring import steps
from micad.store.old_cases import read_queue, upgraded_details
from micad.store.workspace import Workspace

SETTINGS = {"amount": "bill", "rules": [{"name": "small", "holds": "bill < 3000"}]}


@pytest.fixture(scope="module")
def claims(tmp_path_factory, run_stages):
    """A run in which 12 rows are rejected, a rule is often broken, and row 100 lacks a date."""
    folder, table = tmp_path_factory.mktemp("claims"), synthetic.claims(1500)[0]
    table.loc[5:16, "age"] = -3
    table.loc[100, "injured_on"] = None
    table.loc[100, "total"] *= 100
    table.to_csv(folder / "claims.csv", index=False)
    limits = {"age": {"min": 0}}
    return run_stages(folder / "out", "run", folder / "claims.csv", columns=limits, **SETTINGS)


def stored_cases(workspace):
    """Return the case that the database keeps of each record, by the record's number there."""
    with workspace.database() as database:
        details = database.pairs("select id, details from evidence")
    return {record: Case.model_validate_json(text) for record, text in details.items()}


def test_the_database_has_the_cases_of_the_summary(claims):
    by_row = {case.row: case for case in stored_cases(claims.feed.workspace).values()}
    single = [case for case in claims.summary().queue if case.group is None]
    assert single
    for case in single:
        assert by_row[case.row] == case.model_copy(update={"members": []})


def test_a_rejected_row_shows_the_table_s_columns_only(claims):
    (case,) = [case for case in claims.summary().queue if case.row == 5]
    assert [value.name for value in case.detail.record] == [c.name for c in claims.columns()]
    assert (case.size, case.top_variable, case.flagged) == (12, "age", True)


def test_a_headline_names_a_broken_rule_once(claims):
    headlines = [case.headline for case in claims.summary().queue if case.size > 1]
    assert "12 records: The row was rejected: 'age' is below the minimum of 0" in headlines
    assert any(line.endswith("records: The rule 'small' is broken") for line in headlines)


def test_a_blank_date_is_blank_in_the_sheet_and_in_the_database(claims):
    header, *lines = openpyxl.load_workbook(claims.folder / "review.xlsx").worksheets[0].values
    (line,) = [line for line in lines if line[header.index("row")] == 100]
    assert line[header.index("injured_on")] is None
    with claims.feed.workspace.database() as database:
        record = json.loads(database.value("select record from evidence where row = 100"))
    assert record["injured_on"] is None


def test_rewording_a_reason_changes_nothing_else(orders):
    rejected, case, *_ = orders.summary.queue
    assert rejected.findings[0].check == "rule"
    assert case.findings[0].in_reason
    assert [rule.text for rule in case.detail.violated_rules] == ["total = net + post"]
    reworded = case.model_copy(update={"reason": "Die Summe ist falsch"})
    assert words.further_findings(reworded) == words.further_findings(case) == []


@pytest.mark.parametrize(("expected", "exact"), [("a la carte", True), ("12", False)])
def test_a_repair_is_offered_by_exactness_and_not_by_wording(orders, expected, exact):
    case = orders.scored[0].model_copy(deep=True)
    finding = case.findings[0]
    finding.expected, finding.confidence = expected, None
    case.suspects = [RecordValue(name=finding.variable, text="x", expected=expected, exact=exact)]
    assert case.offered_repair() == ((finding.variable, expected) if exact else None)


def test_a_guess_that_the_reason_leaves_out_is_no_repair(orders):
    case = orders.scored[0].model_copy(deep=True)
    (finding,) = case.findings = case.findings[:1]
    finding.expected, finding.confidence, finding.in_reason = "12", None, False
    case.suspects = [RecordValue(name=finding.variable, text="x", expected="12", exact=True)]
    assert case.offered_repair() is None


def test_sums_of_money_have_their_cents(orders):
    for case in orders.summary.queue:
        (total,) = [value.text for value in case.detail.record if value.name == "total"]
        assert re.fullmatch(r"[\d,]+\.\d\d", total)
    shown = [with_cents(text) for text in ("-96.1", "1,200", "0.125", "blank")]
    assert shown == ["-96.10", "1,200.00", "0.125", "blank"]
    assert [words.money(sum) for sum in (6396.1, -5, -0.001)] == ["+6,396.10", "-5.00", "0.00"]


def test_the_detector_groups_a_sampled_table_as_the_stages_do(tmp_path, run_stages, monkeypatch):
    monkeypatch.setattr(steps, "_SAMPLE_ROWS", 300)
    table = synthetic.claims(1500)[0]
    table.to_parquet(tmp_path / "claims.parquet")
    run = run_stages(tmp_path / "out", "run", tmp_path / "claims.parquet", **SETTINGS)
    result = Detector(settings=SETTINGS).fit_score(table)
    queue = pd.read_parquet(run.work / "cases.parquet")
    assert result.cases["rows"].tolist() == queue["rows"].map(list).tolist()
    assert result.cases["cause"].equals(queue["cause"])


def test_cases_of_format_2_show_and_offer_what_they_did(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-2-database.zip", tmp_path)
    workspace = Workspace(tmp_path / "out")
    in_database = list(stored_cases(workspace).values())
    in_summaries = [
        case
        for run in workspace.runs()
        if run.manifest.state == "completed"
        for case in run.summary().queue
    ]
    for cases in (in_database, in_summaries):
        suspects = [suspect for case in cases for suspect in case.suspects]
        assert {suspect.exact for suspect in suspects} == {True, False}
        assert not any(s.exact for s in suspects if s.expected.startswith("about "))
        assert any(case.offered_repair() for case in cases)
        assert all(case.level for case in cases if case.flagged)
        assert all(case.findings[0].in_reason for case in cases if case.flagged)


def test_a_queue_of_format_2_gets_the_levels_that_its_summary_does(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format-2-inbox.zip", tmp_path)
    seen = set()
    for run in Workspace(tmp_path / "out").runs():
        if run.manifest.state == "completed":
            summary, levels = run.summary(), read_queue(run.folder)["level"].tolist()
            assert [case.level for case in summary.queue] == levels[: len(summary.queue)]
            assert sum(summary.levels.values()) == len(levels)
            seen.update(levels)
    assert seen >= {"likely", "unusual"}


def test_an_old_case_keeps_the_broken_rules_that_name_a_suspect(orders):
    case = orders.scored[0]
    rules = [*case.detail.violated_rules, Rule(text="subtotal = 2 units", holds=1.0)]
    old = case.model_dump(mode="json", exclude={"detail": {"violated_rules"}})
    old["detail"]["broken_rules"] = [rule.text for rule in rules]
    about = json.dumps({"rules": [rule.model_dump() for rule in rules]})
    assert Case.model_validate_json(upgraded_details(json.dumps(old), about)) == case


def test_a_duplicates_money_is_at_stake_and_no_larger_guess_beside_it():
    found = findings(
        ["duplicate", "value"], [0, 0], [6.0, 2.0], level=["wrong", "unusual"], at_stake=[400, -817]
    )
    found = found.assign(points=found["evidence"], cause=None, group=None).astype({"cause": "str"})
    assert queue_of(found, pd.Series([8.0]))["at_stake"].tolist() == [400]
    assert money_at_stake(found.to_dict("records")) == 400

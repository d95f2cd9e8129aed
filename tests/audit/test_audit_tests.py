"""Each named test lists its hits and no other record, and a user's own stays in its sandbox."""

import json

import numpy as np
import pandas as pd
import pytest

from micad.audit.checks_run import CHECKS
from micad.audit.named_tests import run_tests
from micad.audit.population import population_of
from micad.checks.wiring import FOR_CALIBRATED, FOR_EITHER_METHOD
from micad.config import InputError, parse_settings


def results_of(run, config=None):
    return {result.test.name: result for result in run_tests(population_of(run, config=config))}


@pytest.fixture(scope="module")
def results(audited):
    return results_of(audited.run)


@pytest.fixture
def own(audited, tmp_path):
    """`own(sql)`: the result of a test that was added to the settings after the run."""

    def own(sql, more=""):
        test = f'{more}\n[[tests]]\nname = "mine"\nsql = {json.dumps(sql)}\n'
        (tmp_path / "micad.toml").write_text(audited.settings + test)
        return results_of(audited.run, tmp_path / "micad.toml")["mine"]

    return own


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("Exact duplicates", [100, 101]),
        ("Round sums", [200]),
        ("Just under a limit", [300]),
        ("Late entries", [400]),
        ("Rare users", [500]),
        ("Keywords", [600]),
    ],
)
def test_a_test_lists_what_was_planted_and_nothing_else(results, name, rows):
    assert results[name].hits["_record"].tolist() == rows


def test_the_largest_the_new_and_the_missing(audited, results):
    table = audited.table
    largest = results["Largest items"].hits["_record"]
    assert largest.tolist() == table["amount"].abs().nlargest(25, keep="all").index.tolist()
    new = table["vendor"][results["New parties"].hits["_record"]]
    first_days = table.groupby("vendor")["paid_on"].min()
    assert "Newcomer <b>Ltd" in set(new) and first_days[new].min() > pd.Timestamp("2025-03-25")
    assert results["Gaps in a sequence"].hits["missing"].tolist() == [3]


def test_holidays_are_those_of_the_region(audited, results):
    hits = results["Weekends and holidays"].hits
    days = set(audited.table["entered_on"][hits["_record"]].dt.strftime("%m-%d"))
    assert {"04-18", "04-21", "08-25"} <= days and "07-04" not in days and len(days) <= 8
    assert "Good Friday" in set(hits["day of rest"])
    with pytest.raises(InputError, match="GB-ENG"):
        parse_settings({"holidays": "Atlantis"})


def test_benfords_deviation_is_that_of_the_definition(audited, results):
    sizes = audited.table["amount"].abs().loc[lambda size: size >= 10]
    digits = sizes.map(lambda size: int(str(size)[:2]))
    pairs = np.arange(10, 100)
    shares = digits.value_counts(normalize=True).reindex(pairs, fill_value=0)
    deviation = np.abs(shares - np.log10(1 + 1 / pairs)).mean()
    assert f"deviation {deviation:.4f}" in results["Benford's law"].outcome
    assert results["Benford's law"].population == len(sizes)


def test_a_test_that_cannot_run_says_why(results):
    assert results["Unbalanced entries"].population is None
    assert "no journal" in results["Unbalanced entries"].outcome


def test_an_unbalanced_entry_is_listed_with_all_its_lines(tmp_path, run_stages):
    sums = np.random.default_rng(0).lognormal(5, 1, 200).round(2)
    journal = pd.DataFrame(
        {
            "entry_no": np.repeat(np.arange(1000, 1200), 2),
            "account": ["6000", "1200", "6100", "1200"] * 100,
            "debit": np.column_stack([sums, 0 * sums]).ravel(),
            "credit": np.column_stack([0 * sums, sums]).ravel(),
        }
    )
    journal.loc[20, "debit"] += 9
    journal.to_csv(tmp_path / "journal.csv", index=False)
    results = results_of(run_stages(tmp_path / "out", "run", tmp_path / "journal.csv"))
    assert results["Unbalanced entries"].hits.to_numpy().tolist() == [[20, 9], [21, 9]]


def test_a_users_test_reads_across_records(audited, own):
    result = own("select vendor, count(*) as n from records group by vendor having n = 1")
    assert "Newcomer <b>Ltd" in set(result.hits["vendor"]) and not result.lists_records
    assert own("select _record from records where clerk = 'EVE'").hits["_record"].tolist() == [500]


@pytest.mark.parametrize(
    ("sql", "settings", "words"),
    [
        ("select * from 'FILE'", "", "fails"),
        ("select * from read_csv('FILE')", "", "disabled"),
        ("copy records to 'FILE'", "", "one `select`"),
        ("select 1; drop view roles", "", "one `select`"),
        ("select -1 as _record", "", "no record's"),
        ("select sum(hash(range)) from range(1000000000000)", "[audit]\nseconds = 1", "over 1 s"),
        ("select * from records a, records b, records c", "[audit]\nmegabytes = 50", "over 50 MB"),
    ],
)
def test_a_users_test_stays_within_its_limits(audited, own, sql, settings, words):
    result = own(sql.replace("FILE", str(audited.folder / "books.csv")), settings)
    assert result.population is None and words in result.outcome


def test_each_check_is_described():
    assert {check.name for check in (*FOR_EITHER_METHOD, *FOR_CALIBRATED)} == set(CHECKS)

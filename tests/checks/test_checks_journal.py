"""The checks of a journal, on synthetic journals with planted faults and with none."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector
from micad.model import comparing

CHECKS = ["balance", "pair", "posting", "late", "user"]
SETTINGS = {
    "document": "entry",
    "account": "account",
    "date": "date",
    "user": "user",
}
# The debited and the credited account, the usual amount, the tax account, and who posts it.
HABITS = [
    ("6100 Goods", "4400 Payables", 900, "1570 Input tax", ["ann", "bob"]),
    ("6300 Power", "4400 Payables", 240, "1570 Input tax", ["ann", "bob"]),
    ("4400 Payables", "1200 Bank", 1100, None, ["cem"]),
    ("1400 Receivables", "8400 Sales", 2500, None, ["dee", "eve"]),
    ("1200 Bank", "1400 Receivables", 2500, None, ["cem"]),
]


def journal(entries: int = 1500, seed: int = 0, first: int = 0) -> pd.DataFrame:
    """Return a sound journal whose entries follow the HABITS in turn, five on each day."""
    rng = np.random.default_rng(seed)
    lines = []
    for number in range(first, first + entries):
        debited, credited, usual, tax_account, users = HABITS[number % len(HABITS)]
        net = round(usual * rng.lognormal(0, 0.4), 2)
        tax = round(0.2 * net, 2) if tax_account else 0
        date = pd.Timestamp("2025-01-01") + pd.Timedelta(days=number // 5)
        entered = date + pd.Timedelta(days=int(rng.integers(0, 6)))
        header = (f"J{number:05}", date, entered, rng.choice(users))
        postings = [(debited, net), (tax_account, tax), (credited, -round(net + tax, 2))]
        lines += [(*header, account, amount) for account, amount in postings if account]
    return pd.DataFrame(lines, columns=["entry", "date", "entry_date", "user", "account", "amount"])


def rows_of(table: pd.DataFrame, entry: int) -> list[int]:
    return table.index[table["entry"] == f"J{entry:05}"].tolist()


def with_faults(table: pd.DataFrame, first: int = 0) -> pd.DataFrame:
    """Return the journal with a fault for each of the CHECKS, in the entries of `FAULTY`."""
    table = table.copy()
    rows = {check: rows_of(table, first + entry) for check, entry in FAULTY.items()}
    table.loc[rows["balance"], "amount"] = [1380.0, 366.0, -2196.0]  # 1,830 was meant
    table.loc[rows["pair"][0], "account"] = "1200 Bank"
    table.loc[rows["pair"][1], "account"] = "6100 Goods"
    table.loc[rows["posting"], "amount"] = [5200.0, 1040.0, -6240.0]
    table.loc[rows["late"], "entry_date"] += pd.Timedelta(days=120)
    table.loc[rows["user"], "user"] = "ann"
    return table


FAULTY = {"balance": 10, "pair": 24, "posting": 31, "late": 42, "user": 53}


def entries_by_check(result, table: pd.DataFrame) -> dict[str, set[str]]:
    findings = result.findings[result.findings["check"].isin(CHECKS)]
    entries = table["entry"].to_numpy()[findings["row"]]
    return pd.Series(entries).groupby(findings["check"].to_numpy()).agg(set).to_dict()


def message_of(result, check: str) -> str:
    return result.findings.query("check == @check")["message"].iloc[0]


@pytest.fixture(scope="module")
def detector():
    return Detector(settings=SETTINGS).fit(journal())


@pytest.fixture(scope="module")
def faulty():
    table = with_faults(journal())
    return table, Detector(settings=SETTINGS).fit_score(table)


@pytest.fixture
def later():
    return journal(200, seed=1, first=1500)


def test_a_sound_journal_has_no_finding(detector, later):
    assert entries_by_check(detector.score(later), later) == {}
    table = journal(seed=2)
    assert entries_by_check(Detector(settings=SETTINGS).fit_score(table), table) == {}


@pytest.mark.parametrize("check", CHECKS)
def test_each_fault_is_found_in_the_reference_and_in_a_later_batch(check, faulty, detector, later):
    table, result = faulty
    assert f"J{FAULTY[check]:05}" in entries_by_check(result, table)[check]
    later = with_faults(later, first=1500)
    assert f"J{1500 + FAULTY[check]:05}" in entries_by_check(detector.score(later), later)[check]


@pytest.mark.parametrize("check", CHECKS)
def test_an_entry_is_one_case(check, faulty):
    table, result = faulty
    rows = set(rows_of(table, FAULTY[check]))
    assert [set(case) for case in result.cases["rows"] if rows & set(case)] == [rows]


def test_the_reasons(faulty):
    _, result = faulty
    assert message_of(result, "balance") == (
        "Entry J00010 does not balance: its credits of 2,196.00 exceed its debits of 1,746.00 by "
        "450.00. It would balance if the line on account 6100 Goods were a debit of 1,830.00, "
        "in place of a debit of 1,380.00"
    )
    assert result.findings.query("check == 'balance'")["at_stake"].sum() == 450
    assert "debits account 1200 Bank and credits account 6100 Goods" in message_of(result, "pair")
    assert "were made within 5 days" in message_of(result, "late")
    assert set(result.findings.query("check in @CHECKS")["subject"]) == {"document"}


def test_a_line_on_the_wrong_side_and_a_lost_line(detector, later):
    later.loc[rows_of(later, 1500)[1], "amount"] *= -1
    later = later.drop(rows_of(later, 1502)[1]).reset_index(drop=True)
    messages = detector.score(later).findings.query("check == 'balance'")["message"].unique()
    assert len(messages) == 2
    assert any("account 1570 Input tax were a debit of" in message for message in messages)
    assert any("its only line is a debit of" in message for message in messages)


def test_two_sides_give_the_same_findings_as_one_signed_amount(faulty):
    table, result = faulty
    sides = table.assign(debit=table["amount"].clip(0), credit=(-table["amount"]).clip(0))
    by_sides = Detector(settings=SETTINGS).fit_score(sides.drop(columns="amount"))
    assert entries_by_check(by_sides, table) == entries_by_check(result, table)


def test_buckets_and_the_order_of_lines_change_nothing(detector, later, monkeypatch):
    later = with_faults(later, first=1500)
    expected = entries_by_check(detector.score(later), later)
    monkeypatch.setattr(comparing, "BUCKET_RECORDS", 100)
    shuffled = later.sample(frac=1, random_state=0).reset_index(drop=True)
    assert entries_by_check(detector.score(shuffled), shuffled) == expected


def test_an_extract_without_one_account_is_one_case(detector, later):
    later = later[later["account"] != "1570 Input tax"].reset_index(drop=True)
    findings = detector.score(later).findings.query("check == 'balance'")
    assert findings["group"].str.startswith("Many entries do not balance").all()
    assert len(findings) == 80


def test_a_new_habit_and_a_new_colleague_are_no_faults(detector, later):
    later.loc[later["account"] == "8400 Sales", "account"] = "6300 Power"
    later.loc[later["user"] == "cem", "user"] = "fay"
    assert not {"pair", "user"} & entries_by_check(detector.score(later), later).keys()


def test_late_entries_of_one_date_are_one_case(detector, later):
    later.loc[later["date"] == later["date"].max(), "entry_date"] += pd.Timedelta(days=70)
    findings = detector.score(later).findings.query("check == 'late'")
    assert findings["group"].unique().tolist() == [
        "Entries dated 2025-12-06 that were made long afterwards"
    ]


def test_equal_outliers_do_not_hide_each_other():
    table = journal()
    for entry in (3, 8, 13):
        table.loc[rows_of(table, entry), "amount"] = [60_000.0, -60_000.0]
    found = entries_by_check(Detector(settings=SETTINGS).fit_score(table), table)
    assert found == {"posting": {"J00003", "J00008", "J00013"}}


def skipped_in(table: pd.DataFrame, **settings) -> dict[str, str]:
    fitted = Detector(settings=settings).fit(table).model_.fitted
    return {check: why for check, why in fitted.skipped.items() if check in CHECKS}


def test_a_check_that_cannot_run_says_what_it_needs():
    skipped = skipped_in(journal(100).drop(columns=["user", "entry_date"]), document="entry")
    assert skipped.keys() == {"pair", "late", "user"}
    assert "500 entries" in skipped["pair"]
    assert "a second date" in skipped["late"]
    assert "`user`" in skipped["user"]


def test_invoice_lines_with_accounts_are_no_journal():
    table = journal(200).query("amount > 0").reset_index(drop=True)
    table = table.rename(columns={"entry": "invoice"})
    settings = {**SETTINGS, "document": "invoice"}
    fitted = Detector(settings=settings).fit(table).model_.fitted
    assert "balance" not in [check.name for check in fitted.checks]


def test_chunks_that_cut_entries_change_no_finding(faulty, run_stages, tmp_path):
    table, result = faulty
    table.to_csv(tmp_path / "journal.csv", index=False)
    run = run_stages(
        tmp_path / "out", "run", tmp_path / "journal.csv", compute={"chunk_rows": 1000}, **SETTINGS
    )
    stored = pd.read_parquet(run.folder / "findings.parquet").query("check in @CHECKS")
    assert list(stored["message"]) == list(result.findings.query("check in @CHECKS")["message"])


@pytest.mark.parametrize("numbered", [0, 0.5])
def test_a_line_without_an_entry_number_is_still_judged_beside_its_account(numbered):
    table = journal()
    table = table.assign(
        entry=table["entry"].where(table.index >= (1 - numbered) * len(table)),
        debit=table["amount"].clip(lower=0),
        credit=-table["amount"].clip(upper=0),
    ).drop(columns="amount")
    table.loc[3, "debit"] = 24_130.0
    result = Detector().fit_score(table)
    assert result.roles["record"] == "journal line"
    assert 3 in result.findings.query("check == 'amount' and level == 'likely'")["row"].tolist()

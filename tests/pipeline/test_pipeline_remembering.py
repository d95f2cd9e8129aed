"""A feed remembers each record once, and no file and no new model makes it forget one."""

import shutil

import numpy as np
import pandas as pd
import pytest

from micad.checks.money import possible_twins
from micad.correcting import write_corrected
from micad.feedback.intake import take_in
from micad.history import matching, sieve, sifting
from micad.runs.opening import open_run
from micad.runs.resuming import reopen_run
from micad.store import queue
from micad.store.corrections import accepted_corrections
from micad.store.workspace import Workspace
from micad.synthetic import ledger

TABLE = ledger(2000, fault_share=0)[0]
TABLE["state"] = np.random.default_rng(0).choice(["open", "paid"], len(TABLE))
IS_ONE_OFF = ~TABLE.duplicated("amount", keep=False) & (TABLE["amount"] > 300)
WRONG, OTHER, THIRD = TABLE[1200:1300][IS_ONE_OFF[1200:1300]].index[:3]
MONDAY, TUESDAY = slice(1200, 1500), slice(1500, 1700)


class Books:
    """A workspace, to which tables are given as files."""

    def __init__(self, folder, run_stages, finish):
        self.folder, self.run_stages, self.finish = folder, run_stages, finish
        self.feed = Workspace(folder / "out").feed()

    def give(self, kind, table, name="export.csv", **settings):
        table.to_csv(self.folder / name, index=False)
        return self.run_stages(self.feed.root, kind, self.folder / name, **settings)

    def score(self, *tables, name="export.csv", **fields):
        pd.concat(tables).to_csv(self.folder / name, index=False)
        return self.finish(
            open_run(self.feed, "score", [str(self.folder / name)], None, {}, **fields)
        )

    def cases(self, row=None):
        """The records of all cases; or with `row`, those of that row of TABLE."""
        with self.feed.workspace.database() as database:
            rows = queue.case_records(database, "all", ["default"])
        table = pd.DataFrame(rows, columns=queue.CASE_RECORD_COLUMNS)
        return table if row is None else table[table["record_id"] == TABLE["payment_id"][row]]

    def statuses(self, row):
        return sorted(self.cases(row)["status"])

    def decide(self, row, verdict, **more):
        line = {"payment_id": [TABLE["payment_id"][row]], "verdict": verdict, **more}
        pd.DataFrame(line).to_csv(self.folder / "verdicts.csv", index=False)
        take_in(self.feed, self.folder / "verdicts.csv")

    def found_again(self, payments):
        """Return the share of these payments that is flagged when a later night has them again."""
        night = TABLE[1900:]
        ids = "X" + payments["payment_id"]
        copies = payments.assign(payment_id=ids, paid_on=night["paid_on"].max())
        found = findings(self.score(night, copies, name="last.csv")).query("check == 'duplicate'")
        return ids.isin(found["payment_id"]).mean()


@pytest.fixture(scope="module")
def trained(tmp_path_factory, run_stages, finish):
    books = Books(tmp_path_factory.mktemp("trained"), run_stages, finish)
    books.give("train", TABLE[:1200], "past.csv")
    return books.feed.root


@pytest.fixture
def empty(tmp_path, run_stages, finish):
    return Books(tmp_path, run_stages, finish)


@pytest.fixture
def books(trained, empty):
    shutil.copytree(trained, empty.feed.root)
    return empty


def changed(table, row, **values):
    table = table.copy()
    table.loc[row, list(values)] = list(values.values())
    return table


def overpaid(row=WRONG, times=100):
    return changed(TABLE, row, amount=round(TABLE["amount"][row] * times, 2))


def updated(table, row):
    return changed(table, row, state="paid" if table["state"][row] == "open" else "open")


def one_off(table):
    return table[IS_ONE_OFF[table.index]][:3]


def findings(run):
    return pd.read_parquet(run.folder / "findings.parquet")


def judged(run):
    return pd.read_parquet(run.folder / "scores.parquet")["payment_id"].tolist()


@pytest.mark.parametrize(
    "later", [TABLE[1350:1450], TABLE[1400:1600], TABLE[1500:1700]], ids=["part", "rolling", "next"]
)
def test_a_file_that_lacks_records_of_its_namesake_takes_none_away(books, later):
    books.score(overpaid()[MONDAY])
    run = books.score(later)
    assert judged(run) == later.loc[1500:, "payment_id"].tolist()
    assert books.statuses(WRONG) == ["open"]
    assert books.found_again(one_off(TABLE[1300:1350])) == 1


def test_a_full_extract_has_each_record_judged_once_and_keeps_only_those(books):
    table = overpaid()
    runs = [books.score(table[:end].sample(frac=1, random_state=end)) for end in (1500, 1600, 1700)]
    assert sorted(id for run in runs for id in judged(run)) == table["payment_id"][:1700].tolist()
    assert runs[2].manifest.rows["unchanged"] == 1600
    assert len(pd.read_parquet(runs[2].work / "records.parquet")) == 100
    assert books.cases()["record_id"].is_unique and books.statuses(WRONG) == ["open"]
    assert len(judged(books.score(table[:1700], judges_all=True))) == 1700
    assert books.cases()["record_id"].is_unique


@pytest.mark.parametrize("verdict", [None, "anomaly"])
def test_a_record_that_is_put_right_is_mended_and_says_by_how_much(books, verdict):
    books.score(overpaid()[MONDAY])
    if verdict:
        books.decide(WRONG, verdict)
    run = books.score(TABLE.loc[[WRONG]], TABLE[TUESDAY])
    (case,) = books.cases(WRONG).itertuples()
    right = TABLE["amount"][WRONG]
    assert (case.status, case.put_right) == ("mended", pytest.approx(99 * right))
    assert case.changed.startswith("amount: ") and case.changed.endswith(f"-> {right:,.2f}")
    assert (run.summary().mended, run.summary().put_right) == (1, pytest.approx(99 * right))
    assert books.found_again(TABLE.loc[[WRONG]]) == 1


def test_an_old_copy_changes_nothing_but_a_fault_that_returns_reopens_its_case(books):
    books.score(overpaid()[MONDAY])
    books.score(TABLE[1200:1600])
    assert judged(books.score(overpaid()[1200:1400], name="desk.csv")) == []
    assert books.statuses(WRONG) == ["mended"]
    books.score(overpaid()[1200:1700])
    assert books.statuses(WRONG) == ["open"]


@pytest.mark.parametrize(
    ("verdict", "status"), [(None, "open"), ("anomaly", "confirmed"), ("normal", "dismissed")]
)
def test_a_change_that_leaves_the_fault_raises_no_second_case(books, verdict, status):
    books.score(overpaid()[MONDAY])
    if verdict:
        books.decide(WRONG, verdict)
    run = books.score(updated(overpaid(), WRONG)[1200:1600])
    assert books.statuses(WRONG) == [status]
    assert run.manifest.rows["cleared"] == (verdict == "normal")
    books.score(TABLE[1200:1700])
    assert books.statuses(WRONG) == (["dismissed", "open"] if verdict == "normal" else ["mended"])


def test_an_amount_that_is_still_wrong_keeps_its_case(books):
    books.score(overpaid(times=1000)[MONDAY])
    books.score(overpaid()[1200:1600])
    (case,) = books.cases(WRONG).itertuples()
    assert case.status == "open" and f"{overpaid()['amount'][WRONG]:,.2f}" in case.reason


def test_a_changed_amount_or_bank_account_of_a_payment_is_worth_a_look(books):
    books.score(TABLE[MONDAY])
    table = changed(overpaid(times=1.25), OTHER, bank_account="11112222")
    found = findings(books.score(updated(table, THIRD)[1200:1600])).query("check == 'changed'")
    assert found[["payment_id", "variable"]].to_numpy().tolist() == [
        [TABLE["payment_id"][WRONG], "amount"],
        [TABLE["payment_id"][OTHER], "bank_account"],
    ]
    assert set(found["level"]) == {"likely"}
    assert found["at_stake"].iloc[0] == pytest.approx(TABLE["amount"][WRONG] / 4, abs=0.01)
    books.score(TABLE[1200:1700])
    assert books.statuses(WRONG) == books.statuses(OTHER) == ["mended"]


def test_a_broken_column_is_mended_with_no_case_and_forgets_no_payment(books):
    in_cents = TABLE.assign(amount=TABLE["amount"] * 100)
    books.score(overpaid()[MONDAY])
    assert books.score(in_cents[1200:1700]).manifest.incidents
    assert books.statuses(WRONG) == ["open"]
    run = books.score(overpaid()[1200:1700])
    assert judged(run) == TABLE["payment_id"][TUESDAY].tolist()
    assert "changed" not in set(findings(run)["check"])
    assert books.found_again(pd.concat([one_off(TABLE[1300:1500]), one_off(TABLE[TUESDAY])])) == 1


@pytest.mark.parametrize("how", ["same file", "all", "updated"])
def test_a_night_that_is_scored_again_has_one_case_for_a_pair(books, how):
    books.score(TABLE[MONDAY])
    copy = TABLE.loc[[WRONG]].assign(payment_id="X1", paid_on=TABLE["paid_on"][1600])
    books.score(TABLE[TUESDAY], copy)
    again = {
        "same file": TABLE[MONDAY],
        "all": TABLE[1200:1400],
        "updated": updated(TABLE, WRONG)[MONDAY],
    }
    run = books.score(again[how], judges_all=how == "all")
    assert TABLE["payment_id"][WRONG] in judged(run)
    assert books.cases().query("check == 'duplicate'")["record_id"].tolist() == ["X1"]


def test_an_amount_that_is_corrected_into_a_duplicate_is_found(books):
    books.score(overpaid(times=1.5)[MONDAY])
    copy = TABLE.loc[[WRONG]].assign(payment_id="X1", paid_on=TABLE["paid_on"][1600])
    books.score(TABLE[TUESDAY], copy)
    assert "duplicate" in set(findings(books.score(TABLE.loc[[WRONG]]))["check"])


def test_a_batch_that_is_finished_late_replaces_no_newer_version(books):
    overpaid()[MONDAY].to_csv(books.folder / "monday.csv", index=False)
    monday = open_run(books.feed, "score", [str(books.folder / "monday.csv")], None, {})
    books.score(TABLE[1200:1400], TABLE[TUESDAY])
    assert judged(books.finish(monday)) == TABLE["payment_id"][1400:1500].tolist()
    assert books.statuses(WRONG) == []


def test_redoing_either_night_leaves_a_case_mended(books):
    monday = books.score(overpaid()[MONDAY], name="monday.csv")
    tuesday = books.score(TABLE[1200:1600])
    for run in (monday, tuesday):
        books.finish(reopen_run(run, "ingest"))
        assert books.statuses(WRONG) == ["mended"]
    books.score(overpaid()[MONDAY], name="monday.csv")
    assert books.statuses(WRONG) == ["mended"]


def test_ids_that_start_again_each_night_name_other_records(books):
    def numbered(table):
        return table.assign(payment_id=TABLE["payment_id"][1200 : 1200 + len(table)].array)

    books.score(overpaid()[MONDAY])
    run = books.score(numbered(TABLE[TUESDAY]))
    assert (len(judged(run)), run.manifest.rows["changed"]) == (200, 0)
    assert books.statuses(WRONG)[0] == "open"
    assert books.found_again(one_off(TABLE[1300:1400])) == 1


def test_next_months_pay_under_the_same_id_mends_nothing(empty):
    random = np.random.default_rng(0)
    grade = random.integers(0, 5, 400)
    staff = pd.DataFrame({"employee_id": [f"E{k:04}" for k in range(400)], "grade": grade})
    staff["unit"] = random.choice(list("abcdefgh"), 400)
    staff["salary"] = (2000 + 800 * grade + random.normal(0, 60, 400)).round(2)
    empty.give("train", staff.assign(paid_on="2025-01-31").pipe(changed, 0, paid_on="2025-01-30"))
    empty.score(changed(staff, 7, salary=90_000.0).assign(paid_on="2025-02-28"))
    run = empty.score(staff.assign(paid_on="2025-03-31"))
    assert (run.manifest.rows["scored"], run.manifest.rows["changed"]) == (400, 0)
    assert empty.cases().query("record_id == 'E0007'")["status"].tolist() == ["open"]


def test_where_the_id_is_the_invoice_number_a_later_payment_is_a_duplicate(empty):
    table = TABLE.drop(columns="payment_id").drop_duplicates("invoice_no")
    empty.give("train", table.loc[:1199], id="invoice_no")
    empty.score(table.loc[1200:1499])
    again = table.loc[[WRONG]].assign(paid_on=TABLE["paid_on"][1600])
    run = empty.score(updated(table, OTHER).loc[[OTHER]], again, table.loc[1500:1699])
    assert findings(run).query("check == 'duplicate'")["row"].tolist() == [1]
    assert run.manifest.rows["changed"] == 1


def test_without_an_id_a_payment_is_known_by_its_party_number_and_day(empty):
    empty.give("train", TABLE[:1200].drop(columns="payment_id"))
    empty.score(overpaid()[MONDAY].drop(columns="payment_id"))
    run = empty.score(TABLE[1200:1600].drop(columns="payment_id"))
    assert (run.manifest.rows["scored"], run.summary().mended) == (101, 1)


def test_without_any_number_a_record_is_known_where_it_is_missing_among_the_others(empty):
    def plain(table):
        return table.drop(columns=["payment_id", "invoice_no"])

    empty.give("train", plain(TABLE[:1200]))
    empty.score(plain(overpaid()[MONDAY]))
    run = empty.score(plain(updated(TABLE, OTHER)[MONDAY]), plain(TABLE.loc[[1450]]))
    assert [run.manifest.rows[name] for name in ("scored", "changed")] == [3, 2]
    assert run.summary().mended == 1

    # On their own, the same rows may as well be further payments of that day.
    alike = updated(overpaid(1400), 1410).loc[[1400, 1410]]
    run = empty.score(plain(alike), plain(TABLE[TUESDAY]))
    assert [run.manifest.rows[name] for name in ("scored", "changed")] == [202, 0]
    assert empty.score(plain(TABLE[TUESDAY]).assign(state="closed")).manifest.rows["changed"] == 200


def test_without_any_number_many_neighbours_can_be_changed_at_once(empty):
    plain = TABLE.drop(columns=["payment_id", "invoice_no"])
    empty.give("train", plain[:1200])
    empty.score(plain[MONDAY])
    plain.loc[1300:1319, "amount"] += 1
    assert empty.score(plain[MONDAY]).manifest.rows["changed"] >= 15  # but for look-alikes


def test_an_id_is_the_same_however_an_export_writes_it(empty):
    table = TABLE.assign(payment_id=np.arange(2000) * 7 + 10_000)
    empty.give("train", table[:1200], id="payment_id")
    empty.score(table[MONDAY])
    for ids in (table["payment_id"].astype(float), table["payment_id"].map("{:08}".format)):
        assert empty.score(table.assign(payment_id=ids)[MONDAY]).manifest.rows["scored"] == 0


def test_rows_that_are_equal_by_chance_are_all_judged(empty):
    def answers(seed):
        return pd.DataFrame(
            np.random.default_rng(seed).choice(list("abc"), (300, 3)), columns=list("xyz")
        )

    empty.give("train", answers(0))
    empty.score(answers(1))
    assert empty.score(answers(2)).manifest.rows["scored"] == 300


def test_a_mended_line_has_its_whole_entry_judged_again(empty):
    random = np.random.default_rng(0)
    amounts = random.lognormal(6, 1, 500).round(2).repeat(2)
    is_debit = np.arange(1000) % 2 == 0
    journal = pd.DataFrame(
        {
            "line_id": [f"L{k:05}" for k in range(1000)],
            "entry_no": [f"J{k // 2:04}" for k in range(1000)],
            "posting_date": pd.date_range("2025-01-01", periods=100).repeat(10),
            "account": np.where(is_debit, random.choice(["6100", "6200", "6300"], 1000), "1200"),
            "debit": np.where(is_debit, amounts, 0),
            "credit": np.where(is_debit, 0, amounts),
        }
    )
    empty.give("train", journal[:800])
    empty.score(changed(journal, 810, debit=amounts[810] + 500)[800:900])
    assert set(empty.cases().query("check == 'balance'")["status"]) == {"open"}
    run = empty.score(journal[800:])
    assert run.manifest.rows["scored"] == 102
    assert set(empty.cases().query("check == 'balance'")["status"]) == {"mended"}


def test_a_rejected_row_is_one_case_until_it_is_mended(books):
    rules, table = {"amount": {"max": 10**8}}, changed(TABLE, WRONG, amount=10.0**9)
    books.give("score", table[MONDAY], columns=rules)
    again = books.give("score", table[1200:1600], columns=rules)
    assert "rule" not in set(findings(again)["check"])
    assert books.statuses(WRONG) == ["open"]
    books.give("score", TABLE[1200:1700], columns=rules)
    assert books.statuses(WRONG) == ["mended"]


def test_a_table_that_is_run_again_after_mending_closes_its_case(empty):
    empty.give("run", overpaid()[:1500])
    assert empty.statuses(WRONG) == ["open"]
    for table, status in ((overpaid(times=50), "open"), (TABLE, "mended")):
        run = empty.give("run", table[:1500])
        assert empty.statuses(WRONG) == [status]
        empty.finish(reopen_run(run, "micad"))
        assert empty.statuses(WRONG) == [status]


def test_cases_of_tables_whose_ids_have_other_types_are_mended_together(empty):
    def numbered(table):
        return table.assign(payment_id=table.index * 7 + 10_000)

    numbered(overpaid()[:1400]).to_parquet(path := empty.folder / "typed.parquet")
    empty.run_stages(empty.feed.root, "run", path, id="payment_id")
    empty.give("run", numbered(changed(TABLE, 1450, amount=9e6)[1300:1900]), id="payment_id")
    assert empty.give("run", numbered(TABLE[:1500]), id="payment_id").summary().mended == 2


def test_a_new_model_forgets_no_payment_and_no_version(books):
    books.score(overpaid()[MONDAY])
    books.give("train", TABLE[1500:1900].drop(columns="state"), "second.csv")
    assert judged(books.score(TABLE[MONDAY])) == [TABLE["payment_id"][WRONG]]
    assert books.statuses(WRONG) == ["mended"]
    assert books.found_again(pd.concat([one_off(TABLE[1000:1200]), one_off(TABLE[1300:1500])])) == 1


def test_retraining_takes_each_record_once_in_its_newest_version(books):
    books.score(overpaid()[MONDAY])
    books.score(TABLE[1200:1700])
    run = books.run_stages(books.feed.root, "retrain")
    taken = pd.concat(pd.read_parquet(run.work / f"{name}.parquet") for name in ("records", "held"))
    assert sorted(taken["amount"]) == sorted(TABLE["amount"][1200:1700])


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_corrected_full_extract_has_all_its_rows_and_earlier_corrections(books, is_gone):
    books.score(overpaid()[MONDAY])
    right = {"correct column": "amount", "correct value": TABLE["amount"][WRONG]}
    books.decide(WRONG, "anomaly", **right)
    run = books.score(overpaid()[1200:1700])
    if is_gone:
        (books.folder / "export.csv").unlink()
    write_corrected(run, books.folder / "right.csv", accepted_corrections(run), auto=True)
    corrected = pd.read_csv(books.folder / "right.csv")
    assert corrected["payment_id"].tolist() == TABLE["payment_id"][1200:1700].tolist()
    assert corrected["amount"].tolist() == TABLE["amount"][1200:1700].tolist()


def test_a_trial_changes_nothing(books):
    books.score(overpaid()[MONDAY])
    before = books.cases()
    trial = books.score(overpaid(OTHER)[1200:1600], from_app=True, is_trial=True)
    assert len(judged(trial)) == 400 and TABLE["payment_id"][OTHER] in set(
        findings(trial)["payment_id"]
    )
    assert books.cases().equals(before)
    night = books.score(overpaid()[1200:1600])
    assert (len(judged(night)), len(night.summary().trend)) == (100, 2)


def test_a_payment_is_found_again_behind_any_number_of_newer_ones(books, monkeypatch):
    monkeypatch.setattr(possible_twins, "NEWEST_RECORDS", 100)
    monkeypatch.setattr(possible_twins, "NEWEST_BATCHES", 1)
    books.score(TABLE[1200:1900])
    assert books.found_again(pd.concat([one_off(TABLE[800:1200]), one_off(TABLE[MONDAY])])) == 1
    assert len(books.cases().query("check == 'duplicate'")) == 6


def test_a_huge_batchs_new_records_skip_the_matching_and_its_known_ones_do_not(books, monkeypatch):
    books.score(overpaid()[MONDAY])
    matched = []

    def match(hashes, *rest):
        matched.append(len(hashes))
        return matching.match(hashes, *rest)

    monkeypatch.setattr(sieve, "PAIRS_AT_ONCE", 50)
    monkeypatch.setattr(sifting, "match", match)
    batch = pd.concat([TABLE[1500:], TABLE[MONDAY]])
    run = books.give("score", batch, compute={"chunk_rows": 100})
    # The first part stays, with the 300 known records and the few that the sieve lets through.
    assert 400 <= matched[0] < 410
    assert judged(run) == [*TABLE["payment_id"][1500:], TABLE["payment_id"][WRONG]]
    assert books.statuses(WRONG) == ["mended"]

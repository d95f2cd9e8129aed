"""Ledgers: what an auditor looks for is found, and what is usual in a ledger is not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from micad import Detector
from micad.checks.money.book import neighbours
from micad.synthetic import claims, ledger

LIMIT = 5000


@pytest.fixture(scope="module")
def books():
    """Ten sound months as the reference, and the two after them as the batch."""
    table, _ = ledger(3000, fault_share=0)
    later = table["paid_on"] >= "2025-11-01"
    detector = Detector(id="payment_id", settings={"approval_limits": [LIMIT]}).fit(table[~later])
    return detector, table[~later], table[later].reset_index(drop=True)


def found_on(books, *added):
    """Score the batch with these records at its end, and return the findings on them."""
    detector, _, batch = books
    extra = pd.DataFrame(added).assign(payment_id=[f"P09{k:06}" for k in range(len(added))])
    found = detector.score(pd.concat([batch, extra], ignore_index=True)).findings
    return found[found["row"] >= len(batch)].assign(row=lambda t: t["row"] - len(batch))


def an_invoice(table, **changes):
    """The last payment above the median to the busiest vendor whose amounts vary."""
    varied = table[table.groupby("vendor")["amount"].transform("nunique") > 10]
    varied = varied[varied["amount"] > table["amount"].median()]
    record = varied[varied["vendor"] == varied["vendor"].mode()[0]].iloc[-1].to_dict()
    return record | {"paid_on": pd.Timestamp("2025-12-30")} | changes


def test_the_roles_are_found_and_said(books):
    notes = " ".join(books[0].score(books[2]).notes)
    for words in ("'vendor'", "'amount'", "'paid_on'", "'invoice_no'"):
        assert words in notes
    assert notes.count("refunds") == 1


def test_a_sound_batch_keeps_the_promise_and_its_refunds_pass(books):
    detector, _, batch = books
    flagged = detector.score(batch).rows["flagged"]
    assert flagged.mean() <= 0.015
    assert (batch["amount"] < 0).sum() > 5
    assert flagged[batch["amount"] < 0].sum() <= 1


def test_a_table_that_is_no_ledger_gets_no_roles():
    table = claims(400)[0][["age", "days", "injury", "treatment"]]
    result = Detector().fit_score(table)
    assert not any("ledger" in note for note in result.notes)
    assert result.findings["at_stake"].isna().all()


def test_the_planted_faults_of_a_ledger_are_found_by_their_checks():
    table, faults = ledger(3000, seed=1)
    result = Detector(id="payment_id").fit_score(table)
    checks = result.findings.groupby("row")["check"].agg(set)
    wanted = {"overpaid": {"amount", "value"}, "paid twice": {"duplicate"}}
    right = [
        bool(checks.get(row, set()) & wanted.get(kind, {"history", "dependency"}))
        for row, kind in faults.items()
    ]
    assert np.mean(right) >= 0.9
    assert result.rows["flagged"].drop(faults.index).mean() <= 0.01


def test_one_amount_in_twenty_times_ten_is_no_convention(books):
    detector, _, batch = books
    rows = batch.index[batch["amount"] > 100][::18]
    spoilt = batch.assign(amount=batch["amount"].mask(batch.index.isin(rows), batch["amount"] * 10))
    result = detector.score(spoilt)
    assert result.rows["flagged"][rows].mean() >= 0.9
    assert spoilt.index[result.cases["row"][:5]].isin(rows).all()
    for _, of_level in result.cases.dropna(subset="at_stake").groupby("level"):
        assert of_level["at_stake"].abs().is_monotonic_decreasing


def test_a_negative_is_flagged_where_the_reference_has_none(books):
    _, reference, batch = books
    batch = batch[batch["amount"] > 0].reset_index(drop=True)
    row = batch["amount"].idxmax()
    batch.loc[row, "amount"] *= -1
    result = Detector(id="payment_id").fit(reference[reference["amount"] > 0]).score(batch)
    assert result.rows["flagged"][row]


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text,
        lambda text: text.replace("INV-", ""),
        lambda text: text.lower().replace("-", " 00"),
        lambda text: text + "/A",
        lambda text: text[:4] + text[5] + text[4] + text[6:],
    ],
    ids=["same", "bare", "padded", "suffixed", "transposed"],
)
def test_an_invoice_of_the_reference_is_known_again_however_it_is_typed(books, retype):
    twin = an_invoice(books[1])
    found = found_on(books, twin | {"invoice_no": retype(twin["invoice_no"])})
    (duplicate,) = found[found["check"] == "duplicate"].itertuples()
    assert duplicate.at_stake == twin["amount"]
    assert [(r["run"], r["id"]) for r in duplicate.related] == [("reference", twin["payment_id"])]


def test_an_invoice_paid_again_to_a_respelt_party(books):
    twin = an_invoice(books[2])
    found = found_on(books, twin | {"vendor": twin["vendor"].upper() + " LTD"})
    assert twin["payment_id"] in found["message"][found["check"] == "duplicate"].item()


def test_a_reversed_payment_that_is_paid_anew_is_no_duplicate(books):
    twin = an_invoice(books[2])
    found = found_on(books, twin | {"amount": -twin["amount"]}, twin)
    assert "duplicate" not in set(found["check"])


def test_rents_are_no_duplicates_and_nor_is_the_reference_of_itself(books):
    detector, reference, batch = books
    assert batch.duplicated(["vendor", "amount"]).sum() > 10
    for table in (batch, reference):
        assert "duplicate" not in set(detector.score(table).findings["check"])


def test_a_purchase_split_under_the_limit_is_one_case(books):
    first = an_invoice(books[2], vendor="Novel Interiors", bank_account="12345678")
    parts = [first | {"amount": 4900.0 - 37 * k, "invoice_no": f"INV-7{k}{k}00"} for k in range(3)]
    found = found_on(books, *parts).query("check == 'split'")
    assert list(found["row"]) == [0, 1, 2]
    assert found["group"].nunique() == 1
    assert "5,000" in found["message"].iloc[0]


def test_a_large_first_payment_is_a_case_and_a_small_one_is_not(books):
    large = an_invoice(books[2], vendor="Novel Interiors", amount=240_113.5, invoice_no="INV-77001")
    small = large | {"vendor": "Other Newcomer", "amount": 212.4, "invoice_no": "INV-88002"}
    found = found_on(books, large | {"bank_account": "12345678"}, small).query("check == 'history'")
    assert list(found["row"]) == [0]
    assert "first payment" in found["message"].item()


def test_a_changed_bank_account_is_a_case_that_is_never_repaired(books):
    usual = an_invoice(books[2], invoice_no="INV-77001")
    usual["amount"] += 1.11
    found = found_on(books, usual | {"bank_account": "12345678"})
    assert "changed to" in " ".join(found["message"])
    assert found.query("check == 'history'")["level"].tolist() == ["likely"]
    assert set(found["expected"][found["variable"] == "bank_account"]) == {usual["bank_account"]}
    assert not (found["confidence"] >= 0.9).any()


def test_a_date_out_of_the_batchs_period(books):
    late = an_invoice(books[2], paid_on=pd.Timestamp("2028-12-04"), invoice_no="INV-77001")
    found = found_on(books, late | {"amount": late["amount"] + 1.11})
    assert "period" in set(found["check"])


def test_an_impossible_date_comes_before_a_large_payment(books):
    detector, _, batch = books
    usual = an_invoice(batch)
    large = usual | {"payment_id": "P09000000", "invoice_no": "INV-77001"}
    large["amount"] *= 100
    misdated = usual | {"payment_id": "P09000001", "invoice_no": "INV-77002"}
    misdated |= {"paid_on": pd.Timestamp("2035-12-30"), "amount": usual["amount"] + 1.11}
    result = detector.score(pd.concat([batch, pd.DataFrame([large, misdated])], ignore_index=True))
    assert result.cases["row"][:2].tolist() == [len(batch) + 1, len(batch)]


def test_a_party_with_round_amounts_among_peers_without(books):
    usual = an_invoice(books[2], vendor="Round Figures", bank_account="12345678")
    many = [usual | {"amount": 100.0 + 10 * k, "invoice_no": f"INV-7{7 * k:04}"} for k in range(30)]
    found = found_on(books, *many).query("check == 'digits'")
    assert "30 of 30 are round" in " ".join(found["message"])


def test_a_difference_below_materiality_raises_no_case(books):
    _, reference, batch = books
    row = batch["amount"][batch["amount"] > 20].idxmin()
    spoilt = batch.assign(amount=batch["amount"].mask(batch.index == row, batch["amount"] * 100))
    detector = Detector(id="payment_id").fit(reference)
    assert detector.score(spoilt).rows["flagged"][row]
    detector.settings = {"materiality": 1e6}
    assert not detector.score(spoilt).rows["flagged"][row]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 9)), max_size=40), st.integers(1, 4))
def test_neighbours_are_of_one_block_and_grow_with_the_records(entries, window):
    block, order = np.array(entries, int).reshape(-1, 2).T
    first, second = neighbours(block, order, window)
    assert (block[first] == block[second]).all() and (block[first] >= 0).all()
    sizes = np.bincount(block[block >= 0])
    assert len(first) == sum(np.maximum(sizes - lag, 0).sum() for lag in range(1, window + 1))
    assert len(set(zip(first, second, strict=True))) == len(first)


def test_a_shop_that_charges_more_for_the_same_count_leans():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"shop": random.choice(list("abcdefghijkl"), 600)})
    table["count"] = random.integers(1, 60, 600)
    price = np.where(table["shop"] == "c", 11, 10) * random.lognormal(0, 0.05, 600)
    table["total"] = (table["count"] * price).round(2)
    found = Detector(settings={"entity": "shop"}).fit_score(table).findings
    leans = found["message"][found["check"] == "lean"]
    assert leans.str.match(r"shop c: .* total is on average (9|10|11)% above").any()
    assert leans.str.startswith("shop c").all()

"""The app names a party, draws one currency at a time, and shows money in the base currency."""

import re

import numpy as np
import pandas as pd
import pytest


def invoices(count=1500):
    """Synthetic lines of numbered vendors, each of whom bills in euros and in yen."""
    rng = np.random.default_rng(0)
    vendor, item = rng.integers(0, 25, count), rng.integers(0, 8, count)
    in_yen, quantity = rng.random(count) < 0.3, rng.integers(1, 12, count)
    price = np.linspace(20.5, 90.5, 8)[item] * np.where(in_yen, 200, 1)
    return pd.DataFrame(
        {
            "date": pd.Timestamp("2026-01-05") + pd.to_timedelta(np.arange(count) // 5, "D"),
            "vendor_no": 70_000 + 7 * vendor,
            "vendor_name": [f"{chr(65 + number) * 4} Ltd" for number in vendor],
            "item": [f"Part {number}" for number in item],
            "quantity": quantity,
            "unit_price": price,
            "amount": quantity * price,
            "currency": np.where(in_yen, "JPY", "EUR"),
        }
    )


@pytest.mark.parametrize(
    ("name", "form", "shown"),
    [
        ("amount", "£{:,.2f}", r"£[\d,]+\.\d\d"),
        ("amount_jpy", "{:.2f}", r"[\d,]+ JPY"),
    ],
)
def test_sums_are_shown_in_their_currency_and_never_added_to_another(
    home, ann, books, run_stages, tmp_path, name, form, shown
):
    table = books.table[:1200].query("amount > 0")
    table = table.assign(
        amount=table["amount"].map(form.format), payment_id="X" + table["payment_id"]
    )
    table.rename(columns={"amount": name}).to_csv(tmp_path / "other.csv", index=False)
    run_stages(home.root, "run", tmp_path / "other.csv")
    for path in ("/", "/trends"):
        assert re.search(rf">[\d,]+\.\d\d \+ {shown}[ <]", ann.get(path).text)


def test_a_wrong_price_in_yen(home, ann, cases, run_stages, tmp_path):
    table = invoices()
    row = table.index[table["currency"] == "JPY"][50]
    right = table.loc[row].copy()
    table.loc[row, ["unit_price", "amount"]] *= 10
    table.to_csv(tmp_path / "invoices.csv", index=False)
    (tmp_path / "rates.csv").write_text("currency,rate\nJPY,0.005\n")
    settings = {"base_currency": "EUR", "rates": str(tmp_path / "rates.csv")}
    for options in ({}, settings):  # the open case gets its money once the rate is known
        run_stages(home.root, "run", tmp_path / "invoices.csv", entity="vendor_no", **options)
        (case,) = [case for case in cases() if case["name"] == f"row {row}"]
        assert bool(case["stake"]) == bool(options)

    assert case["party_name"] == right["vendor_name"]
    assert case["stake"] == pytest.approx(9 * right["amount"] * 0.005)
    in_yen = table[(table["vendor_no"] == right["vendor_no"]) & (table["currency"] == "JPY")]
    page = ann.get(f"/cases/{case['id']}").text
    assert re.search(r"5,9(89|90)\.\d\d EUR</b> at stake", page)
    assert f"History of {right['vendor_name']} in JPY" in page
    assert f"{len(in_yen) - 1} other records" in page

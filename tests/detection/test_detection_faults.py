"""Kinds of fault that detectors are prone to, each with its right result."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector, InputError


def invoices(rows=1000, seed=0):
    """Return synthetic invoices whose bill follows from the region and the days."""
    random = np.random.default_rng(seed)
    region = random.choice(["North", "South", "East", "West"], rows)
    days = random.integers(1, 15, rows)
    level = pd.Series(region).map({"North": 1, "South": 1.5, "East": 2, "West": 3})
    bill = (100 * days * level * random.lognormal(0, 0.1, rows)).round(2)
    return pd.DataFrame({"region": region, "days": days, "bill": bill})


@pytest.fixture(scope="module")
def fitted():
    """A detector that is fitted on invoices with a surcharge that is always 0."""
    return Detector().fit(invoices().assign(surcharge=0))


def tonight(rows=1, **values):
    """Return new invoices for the `fitted` detector, with these columns set."""
    return invoices(rows, seed=1).assign(surcharge=0).assign(**values)


@pytest.mark.parametrize("method", ["calibrated", "classic"])
def test_a_mostly_zero_fee_has_zero_as_a_class_of_its_own(method):
    random = np.random.default_rng(0)
    table = invoices()
    table["fee"] = np.where(table["days"] > 12, random.uniform(3, 8, 1000).round(2), 0)
    batch = pd.DataFrame({"region": "North", "days": 2, "bill": 200.0, "fee": [0, 5, 900]})
    result = Detector(method=method).fit(table).explain(batch)
    zero, five, large = result.rows["score"]
    assert zero < five <= large
    assert method == "classic" or five < large
    assert set(result.cells.query("variable == 'fee'")["expected"]) == {0}


def test_900_is_stranger_than_5_where_both_were_seen():
    table = pd.DataFrame({"fee": ([0] * 8 + [5, 900]) * 10, "age": np.arange(100) % 37 + 20})
    rows = Detector().fit(table).score(pd.DataFrame({"fee": [0, 5, 900], "age": 40})).rows
    assert rows["score"].idxmax() == 2


def test_duplicates_leave_every_score_finite():
    fees = np.append([100.0] * 30, np.random.default_rng(0).uniform(50, 150, 70).round(2))
    rows = Detector().fit_score(pd.DataFrame({"fee": [*fees, 100.01, 1000]})).rows
    assert np.isfinite(rows["score"]).all()
    assert rows["score"].idxmax() == 101
    assert list(rows.index[rows["flagged"]]) == [101]


def test_a_record_scores_the_same_in_any_batch(fitted):
    huge = tonight(bill=1e6)
    batches = [huge, pd.concat([huge, tonight(1000)]), pd.concat([huge] * 300)]
    alone, among, copies = (fitted.score(batch).rows.iloc[0] for batch in batches)
    assert alone["flagged"]
    assert alone.equals(among)
    assert alone.equals(copies)


def test_a_constant_that_changes_is_flagged_and_named(fitted):
    row = fitted.score(tonight(surcharge=1_000_000)).rows.iloc[0]
    assert row["flagged"]
    assert row["reason"] == "surcharge is 1,000,000; expected 0"


@pytest.mark.parametrize("rows", [60, 200, 2000])
def test_a_new_region_is_flagged_as_never_seen(rows):
    detector = Detector().fit(invoices(rows))
    row = detector.score(invoices(1, seed=1).assign(region="Atlantis")).rows.iloc[0]
    assert row["flagged"]
    assert row["reason"].startswith("region is Atlantis, never seen")


@pytest.mark.parametrize(("rows", "price_spread"), [(6000, 0), (6000, 0.6)])
def test_a_new_supplier_among_thousands_neither_causes_nor_hides_a_flag(rows, price_spread):
    random = np.random.default_rng(2)
    table = invoices(rows)
    supplier = random.integers(3000, size=rows)
    table["supplier"] = [f"S{number}" for number in supplier]
    table["bill"] = (table["bill"] * random.lognormal(0, price_spread, 3000)[supplier]).round(2)
    batch = invoices(300, seed=1).assign(supplier=[f"S{3000 + k}" for k in range(300)])
    batch["bill"] = (batch["bill"] * random.lognormal(0, price_spread, 300)).round(2)
    batch.loc[0, "bill"] *= 1000 if price_spread else 10
    scored = Detector().fit(table).score(batch).rows
    assert scored["flagged"][1:].mean() <= 0.01
    assert (scored["flagged"][0], scored["top_variable"][0]) == (True, "bill")


def test_columns_match_by_name(fitted):
    batch = tonight(200)
    shuffled = batch[batch.columns[::-1]].assign(extra=1.5).rename(columns=str.upper)
    shuffled["REGION"] = " " + shuffled["REGION"].str.lower()
    assert fitted.score(shuffled).rows["score"].equals(fitted.score(batch).rows["score"])


def test_ids_and_notes_are_left_out_and_amounts_stay():
    notes = [f"called the customer back about item {k * 7} on the phone" for k in range(1000)]
    model = Detector().fit(invoices().assign(claim_no=np.arange(1000) + 5000, notes=notes)).model_
    assert model.recipe.variables == ["bill", "days", "region"]
    assert model.recipe.id == "claim_no"


def test_an_exact_tax_raises_no_alarms_until_it_is_broken():
    price = np.random.default_rng(0).lognormal(5, 1, 1000).round(2)
    table = pd.DataFrame({"price": price, "tax": (0.2 * price).round(2)})
    detector = Detector()
    assert detector.fit_score(table).rows["flagged"].sum() <= 2
    row = detector.score(pd.DataFrame({"price": [150.0], "tax": [33.0]})).rows.iloc[0]
    assert row["flagged"]
    assert "price = 150" in row["reason"]
    assert "tax = 33" in row["reason"]
    assert "conflict" in row["reason"]


def test_one_sentinel_does_not_hide_another():
    table = invoices().assign(age=np.random.default_rng(0).integers(18, 90, 1000))
    table.loc[[3, 4], "age"] = [2147483647, 400]
    rows = Detector().fit_score(table).rows.loc[[3, 4]]
    assert rows["flagged"].all()
    assert set(rows["top_variable"]) == {"age"}


@pytest.mark.parametrize("years", [0.1, 8])
def test_dates_that_move_on_neither_cause_nor_hide_flags(years):
    def dated(table, start, span):
        """Add a date within `span` days from `start`, and a payment some days after it."""
        random = np.random.default_rng(len(table))
        sent = pd.Timestamp(start) + pd.to_timedelta(random.integers(span, size=len(table)), "D")
        wait = pd.to_timedelta(random.integers(5, 30, len(table)), "D")
        return table.assign(sent=sent, paid=sent + wait)

    start = pd.Timestamp("2026-01-01") + pd.Timedelta(days=round(365 * years))
    batch = dated(invoices(400, seed=1), start, 1)
    batch.loc[0, "bill"] *= 10
    batch.loc[1, "paid"] -= pd.Timedelta(days=200)
    rows = Detector().fit(dated(invoices(), "2025-01-01", 365)).score(batch).rows
    assert rows["flagged"][2:].mean() <= 0.01
    assert rows["flagged"][:2].all()
    assert rows["top_variable"][0] == "bill"
    assert rows["top_variable"][1] in ("sent", "paid")


def test_repeated_rows_neither_cause_nor_hide_flags():
    table = invoices()
    table.loc[0, "bill"] *= 10
    once = Detector().fit_score(table).rows["flagged"]
    thrice = Detector().fit_score(pd.concat([table] * 3)).rows["flagged"]
    padded = Detector().fit_score(pd.concat([table, *[table[:2]] * 40])).rows["flagged"]
    assert once[0]
    assert thrice[:1000].equals(once)
    assert padded.loc[0].all()
    assert not padded.loc[1].any()


def test_a_table_of_few_combinations_is_not_all_strange():
    pairs = [("pen", "office", 2.0), ("desk", "furniture", 150.0), ("ink", "office", 9.0)]
    table = pd.DataFrame(
        [*pairs * 100, ("pen", "furniture", 2.0)], columns=["item", "kind", "price"]
    )
    rows = Detector().fit_score(table).rows
    assert list(rows.index[rows["flagged"]]) == [300]
    assert rows["top_variable"][300] == "kind"


def test_a_blank_is_odd_only_where_the_other_values_say_so():
    table = invoices(2000)
    table["ward"] = np.where(table["days"] > 7, "general", None)
    batch = pd.DataFrame(
        {"region": "North", "days": [3, 12], "bill": [300.0, 1200.0], "ward": None}
    )
    rows = Detector().fit(table).score(batch).rows
    assert list(rows["flagged"]) == [False, True]
    assert rows["reason"][1].startswith("ward is blank; expected general for days = 12")


def test_a_rare_group_with_large_sound_values_is_served():
    table = invoices(60_000)
    rare = table.index[::250]
    table.loc[rare, "region"] = "Offshore"
    table.loc[rare, "bill"] = table.loc[rare, "days"] * 20_000.0
    table.loc[rare, "bill"] *= np.random.default_rng(0).lognormal(0, 0.1, len(rare))
    assert Detector().fit_score(table).rows["flagged"][rare].mean() < 0.03


def test_thirty_rows_are_enough_and_fewer_are_refused():
    table = invoices(30)
    table.loc[0, "bill"] *= 1000
    assert Detector().fit_score(table).rows["score"].idxmax() == 0
    with pytest.raises(InputError, match="29 records, and a fit needs at least 30"):
        Detector().fit(table[:29])


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_an_exception_to_a_rule_that_other_values_foretell_is_no_fault(share):
    random = np.random.default_rng(0)
    price = random.lognormal(5, 1, 3000).round(2)
    exempt, discounted = random.random((2, 3000)) < share
    table = pd.DataFrame({"goods": np.where(exempt, "books", "other"), "price": price})
    table["tax"] = (np.where(exempt, 0.07, 0.2) * price).round(2)
    table["discount"] = (discounted * price * random.uniform(0.1, 0.3, 3000)).round(2)
    table["total"] = (price + table["tax"] - table["discount"]).round(2)
    flagged = Detector().fit_score(table).rows["flagged"]
    assert flagged[exempt | discounted].mean() < 0.1
    assert flagged.mean() <= 0.005


@pytest.mark.parametrize(("rows", "count"), [(40, 3), (100, 2), (100, 5), (200, 3), (200, 5)])
def test_a_few_gross_errors_in_a_small_table_do_not_hide_each_other(rows, count):
    random = np.random.default_rng(rows)
    table = pd.DataFrame(
        {
            "kind": random.choice(["meal", "taxi"], rows),
            "amount": random.uniform(10, 60, rows).round(2),
        }
    )
    table.loc[: count - 1, "amount"] = [4500, 3900, 5200, 4100, 4800][:count]
    flagged = Detector().fit_score(table).rows["flagged"]
    assert list(flagged.index[flagged]) == list(range(count))


def test_the_long_tail_of_a_count_is_no_heap_of_errors():
    random = np.random.default_rng(0)
    table = invoices(3000).assign(visits=random.poisson(random.lognormal(-0.7, 1.7, 3000)))
    assert Detector().fit_score(table).rows["flagged"].mean() <= 0.015


def test_a_level_that_occurs_twice_is_no_stranger_than_one_that_occurs_once():
    random = np.random.default_rng(0)
    flats = [f"{floor}{door}" for floor in range(2, 17) for door in "ABCD"] * 2
    table = invoices(4000).assign(kind="house", flat=None)
    table.loc[:399, "kind"] = "flat"
    table.loc[:399, "flat"] = [*flats, *random.choice(["1A", "1B", "1C"], 280)]
    rows = Detector().fit_score(table).rows
    assert (rows["flagged"] & (rows["top_variable"] == "flat")).sum() <= 4


def dated_sales(rows, start, seed=0):
    """Return synthetic sales and refunds over 300 days from `start`, with calendar columns."""
    random = np.random.default_rng(seed)
    sent = pd.Timestamp(start) + pd.to_timedelta(random.integers(300, size=rows), "D")
    refund = random.random(rows) < 0.07
    plan = random.integers(3, size=rows)
    return pd.DataFrame(
        {
            "sent": sent,
            "paid": sent + pd.to_timedelta(random.integers(1, 60, rows), "D"),
            "year": sent.year,
            "month": sent.month,
            "kind": np.where(refund, "refund", "sale"),
            "amount": (np.where(refund, -1, 1) * random.lognormal(4, 0.6, rows)).round(2),
            "plan": np.array(["basic", "plus", "pro"])[plan],
            "fee": np.array([10.0, 25, 60])[plan],
        }
    )


@pytest.mark.parametrize(
    ("column", "mistake"),
    [
        ("paid", lambda table: table["sent"] - pd.Timedelta(days=20)),
        ("amount", lambda table: -table["amount"]),
        ("month", lambda table: 13),
        ("fee", lambda table: 0.0),
    ],
)
def test_everyday_mistakes_are_flagged_though_they_recur(column, mistake):
    table = dated_sales(1000, "2025-01-01")
    table.loc[:4, column] = mistake(table[:5])
    flagged = Detector().fit_score(table).rows["flagged"]
    assert flagged[:5].sum() >= 4
    assert flagged[5:].sum() <= 3


def test_a_year_and_a_month_move_on_with_their_date():
    batch = dated_sales(300, "2026-11-01", seed=1)
    batch.loc[0, "year"] = 2025
    rows = Detector().fit(dated_sales(1000, "2025-01-01")).score(batch).rows
    assert rows["reason"][0].startswith(
        f"year is 2025; expected {batch['sent'][0].year} for sent = "
    )
    assert rows["flagged"][1:].mean() <= 0.01


def test_forty_invoices_are_enough_for_a_rule():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"quantity": random.integers(1, 20, 40), "price": random.uniform(5, 90, 40).round(2)}
    )
    table["total"] = (table["quantity"] * table["price"]).round(2)
    table.loc[0, "total"] *= 10
    table.loc[1, "quantity"] = -3
    rows = Detector().fit_score(table).rows
    assert list(rows.index[rows["flagged"]]) == [0, 1]
    assert "125.97" in rows["reason"][0]
    assert rows["reason"][1].startswith("quantity is -3; expected 13")


def test_no_level_is_called_expected_where_none_is_likely():
    table = invoices(2000).assign(supplier=[f"S{k % 200}" for k in range(2000)])
    (reason,) = Detector().fit(table).score(table[:1].assign(supplier=None)).rows["reason"]
    assert reason.startswith("supplier is blank; expected a value, such as S")

"""An invoice of several lines is one thing, and its lines are judged against their items."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector

ROLES = {"entity": "customer", "document": "order", "item": "item", "date": "date"}


def orders(count=400):
    """Synthetic orders of two to five lines, whose money is only quantity x unit price."""
    rng = np.random.default_rng(0)
    order = np.arange(count).repeat(rng.integers(2, 6, count))
    item = rng.integers(0, 40, len(order))
    return pd.DataFrame(
        {
            "order": [f"SO{7000 + number}" for number in order],
            "customer": [f"Shop {'ABCDEFGHIJ'[k] * 3}" for k in rng.integers(0, 10, count)[order]],
            "date": pd.Timestamp("2025-01-01") + pd.to_timedelta(order // 2, "D"),
            "item": [f"Part {number}" for number in item],
            "quantity": rng.integers(5, 15, len(order)),
            "unit_price": np.linspace(10.01, 30, 40).round(2)[item],
        }
    )


def an_order(table, lines, place=30):
    sizes = table.groupby("order").size()
    return table[table["order"] == sizes.index[sizes == lines][place]]


def case_of(result, rows):
    """The one case that holds these rows."""
    (case,) = [case for case in result.cases.itertuples() if set(case.rows) & set(rows)]
    assert set(case.rows) == set(rows)
    return case


@pytest.fixture(scope="module")
def detector():
    return Detector(settings=ROLES).fit(orders())


def test_sound_orders_raise_nothing():
    found = Detector(settings=ROLES).fit_score(orders()).findings
    assert not found["check"].isin(["duplicate", "total", "item"]).any()


def test_a_document_of_the_reference_that_comes_again_is_one_duplicate(detector):
    again = an_order(orders(), 5, -1).assign(order="SO7400", date=pd.Timestamp("2025-07-20"))
    result = detector.score(again)
    case_of(result, range(5))
    found = result.findings.query("check == 'duplicate'")
    assert set(found["subject"]) == {"document"}
    assert found["at_stake"].sum() == pytest.approx(again["quantity"] @ again["unit_price"])
    assert "in 5 lines, looks entered twice" in found["message"].iloc[0]
    assert found["related"].iloc[0][0]["run"] == "reference"


@pytest.mark.parametrize("days", [0, 9])
def test_lines_that_share_an_invoice_number_are_one_duplicate(days):
    table = orders().rename(columns={"order": "invoice_no"})
    table["amount"] = (table.pop("quantity") * table.pop("unit_price")).round(2)
    again = an_order(table.assign(order=table["invoice_no"]), 4).drop(columns="order")
    both = pd.concat([table, again.assign(date=again["date"] + pd.Timedelta(days=days))])
    settings = {"entity": "customer", "reference": "invoice_no", "document": False}
    result = Detector(settings=settings).fit_score(both.reset_index(drop=True))
    assert "in 4 lines, looks entered twice" in case_of(result, range(len(table), len(both))).reason


def test_a_total_is_judged_against_the_partys_other_documents(detector):
    lines = orders().drop_duplicates(["item", "quantity"])[:80]
    large = lines.assign(order="SO7400", customer="Shop AAA", date=pd.Timestamp("2025-07-20"))
    result = detector.score(large.reset_index(drop=True))
    assert "in 80 lines; expected about" in case_of(result, range(80)).reason


def test_prices_and_quantities_are_judged_against_their_item_and_are_one_case(detector):
    lines = an_order(orders(), 4).reset_index(drop=True)
    lines = lines.assign(order="SO7400", date=pd.Timestamp("2025-07-20"))
    price, quantity = lines["unit_price"][0], lines["quantity"][0]
    lines.loc[0, "unit_price"] *= 10
    lines.loc[2, "quantity"] = 9000
    result = detector.score(lines)
    case_of(result, [0, 2])
    found = result.findings.query("check == 'item'").set_index("row")
    assert found["variable"].to_dict() == {0: "unit_price", 2: "quantity"}
    assert found["at_stake"][0] == pytest.approx(9 * price * quantity)


def test_the_lines_of_one_document_are_no_split_purchase():
    result = Detector(settings={**ROLES, "approval_limits": [250]}).fit_score(orders())
    assert not (result.findings["check"] == "split").any()


def test_a_document_of_an_earlier_night_is_one_case_whatever_the_chunks(tmp_path, run_stages):
    table = orders()
    first, second = table[900:1150], table[1150:]
    again = an_order(first, 5, 3).assign(order="SO7400")  # even its date is the same
    nights = {
        "history": table[:900],
        "first": first,
        "second": pd.concat([first[-60:], second, again]),
    }
    for name, records in nights.items():
        records.to_csv(tmp_path / f"{name}.csv", index=False)
    results = []
    for rows in (1000, 58):
        out, options = tmp_path / str(rows), {**ROLES, "compute": {"chunk_rows": rows}}
        run_stages(out, "train", tmp_path / "history.csv", **options)
        run_stages(out, "score", tmp_path / "first.csv", **options)
        run = run_stages(out, "score", tmp_path / "second.csv", **options)
        (case,) = [case for case in run.summary().queue if "twice" in case.reason]
        assert case.size == 5
        assert case.at_stake == pytest.approx(again["quantity"] @ again["unit_price"])
        assert run.summary().stake_unit == "quantity x unit_price"
        assert "at stake" in pd.read_excel(run.folder / "review.xlsx", engine="calamine")
        results.append(pd.read_parquet(run.folder / "findings.parquet")[["row", "points", "check"]])
    pd.testing.assert_frame_equal(*results)


def test_equal_lines_of_one_document_are_no_split_purchase():
    table = orders()
    line = table[-1:].assign(order="SO7400", customer="Shop ZZZ", quantity=160, unit_price=30.0)
    table = pd.concat([table, line, line, line], ignore_index=True)
    result = Detector(settings={**ROLES, "approval_limits": [5000]}).fit_score(table)
    assert not (result.findings["check"] == "split").any()


def test_a_trifling_document_that_comes_again_flags_none_of_its_lines():
    again = an_order(orders(), 5, -1).assign(order="SO7400", date=pd.Timestamp("2025-07-20"))
    detector = Detector(settings={**ROLES, "materiality": 5000}).fit(orders())
    assert not detector.score(again).rows["flagged"].any()

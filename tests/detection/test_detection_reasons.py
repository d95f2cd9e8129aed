"""What is worth a flag, which value is named, and what a reason may say."""

import re

import numpy as np
import pandas as pd
import pytest

from micad import Detector
from micad.schemas.facts import Expectation
from micad.wording.display import duration
from micad.wording.values import expectation, wrong_value


def orders(rows, seed=0):
    random = np.random.default_rng(seed)
    prices = pd.Series({"bed": 600, "stool": 60, "table": 250}).sample(
        rows, replace=True, random_state=seed
    )
    table = pd.DataFrame({"item": prices.index, "count": random.integers(1, 9, rows)})
    return table.assign(price=(prices.to_numpy() * random.lognormal(0, 0.1, rows)).round(2))


@pytest.fixture(scope="module")
def trips():
    """Metered trips by day and night. The first six are of note."""
    random, rows = np.random.default_rng(0), 1500
    miles = random.lognormal(0.7, 0.6, rows).round(2)
    minutes = 2 + miles * random.lognormal(1.4, 0.25, rows)
    start = pd.Timestamp("2025-03-01") + pd.to_timedelta(random.integers(2_600_000, size=rows), "s")
    table = pd.DataFrame({"start": start, "miles": miles})
    table["fare"] = (2.5 + 1.7 * miles + 0.35 * minutes + random.normal(0, 0.2, rows)).round(1)
    table["toll"] = 5.76 * (random.random(rows) < 0.1)
    table["tip"] = (table["fare"] * 0.2 * (random.random(rows) < 0.6)).round(2)
    table.loc[:5, ["miles", "fare", "tip"]], minutes[:6] = (2.5, 10.8, 0), 11.5
    table.loc[0, "start"] = pd.Timestamp("2025-03-14 23:55")
    table.loc[1, "toll"], table.loc[2, "tip"], minutes[3] = 5.75, 0.02, 90
    table.loc[4, "fare"], minutes[5] = 58, 0.5
    table["end"] = table["start"] + pd.to_timedelta((minutes * 60).round(), "s")
    table["total"] = table[["fare", "toll", "tip"]].sum(axis=1) + random.choice([1, 1.5, 2], rows)
    detector = Detector().fit(table)
    return table, detector.explain(table[:60])


def test_midnight_and_trifles_are_passed_over(trips):
    assert not trips[1].rows["flagged"][:3].any()


def test_the_time_between_two_dates_is_told_once_as_a_duration(trips):
    row = trips[1].rows.loc[3]
    assert row["flagged"]
    assert re.match(
        r"end is [-\d :]+, 90 minutes after start; expected about 1\d minutes after", row["reason"]
    )
    assert "Also, start" not in row["reason"]


def test_a_wrong_fare_is_named_though_its_total_vouches_for_it(trips):
    row = trips[1].rows.loc[4]
    assert (row["flagged"], row["top_variable"]) == (True, "fare")


def test_only_the_possible_is_expected(trips):
    table, cells = trips[0], trips[1].cells.set_index(["variable", "row"])
    assert (cells.loc["end"]["low_date"].sort_index() > table["start"][:60]).all()
    assert (cells.loc["start"]["high_date"].sort_index() < table["end"][:60]).all()
    assert (cells["low"].dropna() >= 0).all()


def test_rare_is_not_wrong():
    random = np.random.default_rng(0)
    built = random.integers(1900, 2015, 6000)
    renovated = random.random(6000) < 0.16 * np.exp((1900 - built) / 25)
    year = renovated * random.integers(np.minimum(built + 5, 2014), 2016)
    table = pd.DataFrame({"built": built, "renovated": year, "rooms": random.poisson(3, 6000) + 1})
    assert Detector().fit_score(table).rows["flagged"][renovated].mean() < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_a_wrong_price_that_was_carried_into_its_total_is_flagged_in_a_small_table(seed):
    table = orders(200, seed)
    row = table.index[table["item"] == "bed"][0]
    table.loc[row, "price"] = 60.0
    rows = Detector().fit_score(table.assign(total=table["count"] * table["price"])).rows
    assert list(rows.index[rows["flagged"]]) == [row]
    assert "price" in rows["reason"][row]


@pytest.mark.parametrize(("whole", "factor"), [(1, "discount"), (100, "discount / 100")])
def test_a_discounted_total_is_an_exact_rule_that_names_the_wrong_value(whole, factor):
    table = orders(300).assign(discount=np.resize([0, 0, 0.05, 0.1, 0.2], 300) * whole)
    table["total"] = (table["count"] * table["price"] * (1 - table["discount"] / whole)).round(2)
    wrong = ["total", "price", "count", "discount"]
    for row, name in enumerate(wrong):
        table.loc[row, name] *= 4 if name == "discount" else 10
    detector = Detector()
    rows = detector.fit_score(table).rows
    (rule,) = detector.model_.fitted.engine.rules()
    assert rule["text"] == f"total = count x price x (1 - {factor})"
    assert list(rows["top_variable"][rows["flagged"]]) == wrong


def test_a_value_between_two_modes_lies_outside_the_range_that_its_reason_gives():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"area": random.lognormal(4.5, 0.4, 800).round()})
    sold = random.random(800) < 0.65
    table["value"] = (sold * table["area"] * random.lognormal(8, 0.2, 800)).round(-3)
    result = Detector().fit(table).explain(table[:20].assign(value=table["area"][:20] * 200))
    cells = result.cells.query("variable == 'value'")
    flagged = result.rows["flagged"].to_numpy()
    assert flagged.mean() > 0.8
    assert (cells["low"] > cells["value"])[flagged].all()


def test_a_reason_gives_no_range_that_holds_its_value_and_is_no_more_exact_than_the_model():
    said = wrong_value(Expectation("bill", 900.0, 1234.567, 500.0, 2000.0))
    assert said == "bill is 900; expected about 1,200"


@pytest.mark.parametrize(
    ("span", "words"), [("8min 10s", "8 minutes"), ("1D", "1 day"), ("-26h", "26 hours")]
)
def test_a_duration_takes_the_unit_that_suits_it(span, words):
    assert duration(pd.Timedelta(span)) == words


def test_a_small_end_of_a_wide_range_is_not_rounded_to_nothing():
    known = Expectation("amount", 1e6, 188_400.0, 3160.0, 354_800.0)
    assert expectation(known) == "about 190,000 (3,000 to 350,000)"

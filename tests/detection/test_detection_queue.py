"""What reaches the queue, and in how many cases, on synthetic tables."""

import numpy as np
import pandas as pd

from micad import Detector


def trips(rows=1500):
    random = np.random.default_rng(0)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1800, rows), "D")
    nights = random.integers(1, 4, rows)
    return pd.DataFrame(
        {
            "start": start,
            "end": start + pd.to_timedelta(nights, "D"),
            "airfare": random.integers(9000, 90000, rows) / 100,
            "lodging": (nights * random.normal(120, 10, rows)).round(2),
            "other": random.integers(100, 9000, rows) / 100,
        }
    )


def level_of(result, row):
    return next(case.level for case in result.cases.itertuples() if row in case.rows)


def test_a_date_that_is_right_but_for_its_year_is_likely():
    table = trips()
    year_off, late = table.index[table["start"].dt.year == 2022][:2]
    table.loc[year_off, "end"] += pd.DateOffset(years=1)
    table.loc[late, "end"] += pd.Timedelta(days=200)
    result = Detector().fit_score(table)
    assert [level_of(result, row) for row in (year_off, late)] == ["likely", "unusual"]


def test_a_day_of_the_month_is_judged_against_its_date():
    table = trips().assign(start_day=lambda table: table["start"].dt.day)
    right = table.loc[5, "start_day"]
    table.loc[5, "start_day"] = (right + 10) % 28 + 1
    findings = Detector().fit_score(table).findings
    finding = findings[(findings["row"] == 5) & (findings["variable"] == "start_day")].iloc[0]
    assert float(finding["expected"]) == right


def test_a_sum_holds_where_a_part_is_sometimes_blank_and_more_often_zero():
    table = trips()
    table.loc[::2, "other"] = 0.0
    table.loc[::6, "other"] = np.nan
    table["total"] = table[["airfare", "lodging", "other"]].sum(axis=1).round(2)
    table.loc[12, "total"] += 180
    first = Detector().fit_score(table).cases.iloc[0]
    assert (first["row"], first["level"]) == (12, "wrong")


def test_a_value_flags_no_record_if_no_other_is_likely_in_its_place():
    random = np.random.default_rng(0)
    branch = random.integers(0, 10, 6000)
    buyer = 20 * branch + random.integers(0, 20, 6000)
    buyer[[3, 900]] = (buyer[[3, 900]] + 100) % 200  # at another branch for once
    table = pd.DataFrame(
        {
            "branch": np.array(list("abcdefghij"))[branch],
            "buyer": [f"{number:03}x{number * 7919 % 1000}" for number in buyer],
            "weight": random.normal(50 * branch, 5).round(1),
        }
    )
    result = Detector().fit_score(table)
    assert not result.rows["reason"].str.contains("another value, such as").any()
    last = result.cases.iloc[-1]
    assert last["group"].endswith("but so would any other be")
    assert {3, 900} <= set(last["rows"])


def test_three_records_with_one_wrong_value_are_one_case():
    table = trips()
    table.loc[[4, 400, 800], "other"] = 99999.0
    first = Detector().fit_score(table).cases.iloc[0]
    assert sorted(first["rows"]) == [4, 400, 800]


def test_a_reason_is_one_line_whatever_the_column_is_called():
    table = trips().rename(columns={"lodging": "HOTEL \nBILL"})
    table.loc[4, "HOTEL \nBILL"] = 9999.0
    assert "HOTEL BILL is 9,999" in Detector().fit_score(table).rows["reason"][4]


def test_a_postcode_with_a_dash_is_no_number():
    codes = np.random.default_rng(0).choice([f"323{k:02}" for k in range(40)], 1500).astype("U10")
    codes[::40], codes[7] = "32301-", "32309-2959"
    result = Detector().fit_score(trips().assign(zip=codes))
    assert "type" not in set(result.findings["check"])


def test_a_value_does_not_conflict_with_its_copy():
    random = np.random.default_rng(0)
    table = trips().assign(gift=random.choice([2.0, 5.0, 10.0, 25.0, 50.0], 1500))
    table.loc[[3, 9], "gift"] = 500.0, 300.0
    result = Detector().fit_score(table.assign(shown=table["gift"]))
    assert result.rows["flagged"][[3, 9]].all()
    assert not result.findings["message"].str.contains("conflict").any()

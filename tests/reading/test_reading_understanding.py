"""What looks like something else: brackets, codes, offsets and a firm called Total."""

import numpy as np
import pandas as pd
import pytest

from micad import Detector
from micad.config import InputError


def findings_of(table, check):
    return Detector().fit_score(table).findings.query("check == @check")


@pytest.mark.parametrize("note", ["Invoiced Separately", "waived", "See DN-{} (ID#:7)", "900+"])
def test_a_recurring_note_among_numbers_is_no_finding(orders, note):
    table = orders.astype({"amount": str})
    table.loc[::20, "amount"] = [note.format(number) for number in range(10)]
    table.loc[7, "amount"] = "ask Kim"
    assert findings_of(table, "type")["row"].tolist() == [7]


def test_a_column_named_for_a_date_is_one_where_most_cells_hold_a_standard_note():
    random = np.random.default_rng(0)
    ordered = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 300, 900), "D")
    delivered = ordered + pd.to_timedelta(random.integers(3, 60, 900), "D")
    table = pd.DataFrame({"order_date": ordered.strftime("%Y-%m-%d"), "delivered": delivered})
    table["weight"] = random.lognormal(3, 1, 900).round(1)
    table.loc[table.index % 3 > 0, "order_date"] = "From stock"
    table.loc[30, "delivered"] = ordered[30] - pd.Timedelta(days=120)
    findings = Detector().fit_score(table).findings
    assert findings.query("check in ('order', 'type')")["row"].tolist() == [30]


def test_mistyped_numbers_are_findings_however_often_they_recur(orders):
    table = orders.astype({"amount": str})
    table.loc[::20, "amount"] = [f"1{number}o.50" for number in range(10)]
    assert len(findings_of(table, "type")) == 10


@pytest.mark.parametrize("brackets", [["6-7", "10+"], ["6 to 9", "10 or more"], ["<1", "6–9"]])
def test_numbers_beside_brackets_are_categories(read, orders, brackets):
    ages = np.resize(["1", "2", "3", "4", "5", "1", "2", "3", *brackets], 200)
    result = read(orders.assign(age=ages))
    assert (result.kinds["age"], result.summary.strays) == ("category", {})


def test_a_vague_number_makes_no_brackets(read, orders):
    table = orders.astype({"qty": int}).astype({"qty": str})
    table.loc[::25, "qty"] = "2-3"
    assert read(table).summary.strays == {"qty": 8}


@pytest.mark.parametrize(
    ("name", "codes", "kind"),
    [
        ("NAICS", [23, 4451, 541110, 722], "category"),
        ("sic_2007", [1110, 47110, 62012], "category"),
        ("Industry", [11, 23, 42, 54], "category"),
        ("nace_rev2", [47.11, 62.01, 1.13], "category"),
        ("industry", [24.7, 31.25, 18.4], "number"),
    ],
)
def test_industry_codes_are_no_sizes(read, orders, name, codes, kind):
    table = orders.assign(**{name: np.resize(codes, 200)})
    assert read(table).kinds[name] == read(table.to_csv(index=False)).kinds[name] == kind


def test_one_lost_character_is_one_finding(read, orders):
    orders.loc[9, "item"] = "child¿s desk"
    read(orders.to_csv(index=False).encode("cp1252")).assert_holds(orders)
    orders.loc[10, "item"] = "¿mesa?"
    assert findings_of(orders, "format")["row"].tolist() == [9]


@pytest.mark.parametrize("row", [",Total,,,,85.2", ",Total,,2025-12-30,,85.2", ",TOTAL,,,,9100"])
def test_a_last_row_for_the_firm_total_is_a_record(read, orders, row):
    assert read(orders.to_csv(index=False) + row).summary.accepted == 201


def test_a_total_that_misses_a_few_rows_is_no_record(read, orders):
    text = orders[3:].to_csv(index=False) + f",Total,,,,{orders['amount'].sum():.2f}"
    assert read(text).summary.causes == {"a totals row": 1}


def test_a_last_name_that_no_row_reaches_is_an_empty_column(read, orders):
    result = read(orders.to_csv(index=False).replace("\n", ",remark\n", 1))
    assert (result.summary.accepted, result.kinds["remark"]) == (200, "empty")
    with pytest.raises(InputError, match="number of fields"):
        read(orders.to_csv(index=False).replace("\n", ",remark,author\n", 1))


@pytest.mark.parametrize("minutes", [0, 30])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_time_with_an_offset_keeps_its_day(read, orders, minutes, as_text):
    orders["ordered"] += pd.Timedelta(minutes=minutes)
    zoned = orders["ordered"].dt.tz_localize("Europe/Berlin")
    stamps = zoned.map(pd.Timestamp.isoformat) if as_text else zoned
    read(orders.assign(ordered=stamps)).assert_holds(orders)


def test_times_from_several_zones_and_older_models_are_in_utc(read):
    mixed = read("at,n\n2025-03-03T00:30+01:00,1\n2025-03-03T09:00-05:00,2\n")
    assert mixed.records["at"].dt.hour.tolist() == [23, 14]
    text = "at,n\n2025-03-03T00:00+01:00,1\n2025-03-04T00:00+01:00,2\n"
    stored = [column.model_dump(exclude={"local_time"}) for column in read(text).columns]
    older = [type(mixed.columns[0])(**fields) for fields in stored]
    assert read(text, stored=older).records["at"][0] == pd.Timestamp("2025-03-02 23:00")


@pytest.mark.parametrize("name", ["__written__x", "__written__amount", "__key__", "__cause__"])
def test_a_column_named_like_micads_own_is_asked_to_be_renamed(read, orders, name):
    table = orders.rename(columns={"item": name})
    for attempt in (read, Detector().fit_score):
        with pytest.raises(InputError, match=r"\[rename\]"):
            attempt(table)
    read(table, rename={name: "item"}).assert_holds(orders)


def test_long_codes_stay_codes_beside_a_negative_stand_in(read, orders):
    files = np.resize([f"2506400{k:04}202301" for k in range(9)] + ["-8"], 200)
    assert read(orders.assign(file=files)).kinds["file"] == "category"

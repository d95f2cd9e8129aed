"""Units, names of months and zones, placeholders, codes, and yes and no."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from micad.config import Settings
from micad.reading import conform, infer_columns, stray_cells
from micad.reading.cells import as_text, cell_text
from micad.reading.dates import parse_dates
from micad.reading.numerals import parse_numbers
from micad.schemas.columns import written_name


def taken(cells, name="x", **settings):
    """The column, its values and its strays, for one column of cells."""
    frame, settings = pd.DataFrame({name: cells}), Settings(**settings)
    (column,) = infer_columns(frame, settings)
    records = conform(frame, [column], settings)
    return column, records[name], np.flatnonzero(stray_cells(records, name)).tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("{} kg", "{}kg", "AED {}", "{} SAR", "{}円", "{} DR", "{} m²", "{} °C", "Rp{}"),
        *("{} km/h", "Rs. {}/-", "'{}", "\u200f{}"),
    ],
)
def test_a_shared_affix(orders, form):
    column, values, strays = taken(orders["amount"].map("{:,.2f}".format).map(form.format))
    assert (column.kind, strays) == ("number", [])
    assert values.equals(orders["amount"])


def test_scales_and_sides():
    cells = {"$1.1K": 1100, "£2.5m": 2.5e6, "12.50 CR": -12.5, "3 Dr": 3, '="7.5"': 7.5, "3K": None}
    assert parse_numbers(pa.array(list(cells)), ".").to_pylist() == list(cells.values())
    assert taken(["1.2K", "950", "3M", "15K"])[1].tolist() == [1200, 950, 3e6, 15e3]
    assert taken(["5.50", "7.25", "1.10 DR"])[1].tolist() == [5.5, 7.25, -1.1]


def test_durations_and_other_digits():
    cells = {"1 days 02:00:00": 93_600, "1 day, 0:00:01": 86_401, "PT1H30M": 5_400, "2h 5m": 7_500}
    cells |= {"١٢٣": 123, "CHF 12.-": 12, "P1": None}
    assert parse_numbers(pa.array(list(cells)), ".").to_pylist() == list(cells.values())
    assert taken(["8GB", "16GB", "64GB"])[1].tolist() == [8, 16, 64]


@pytest.mark.parametrize("form", ["%Y%m%d%H%M%S", "%H:%M %d/%m/%Y", "%d\u200f/%m\u200f/%Y %Hh%M"])
def test_stamps_in_other_orders(orders, form):
    stamps = orders["ordered"] + pd.Timedelta(minutes=605)
    assert taken(stamps.dt.strftime(form))[1].equals(stamps)


def test_another_unit_is_a_stray_and_another_spelling_is_not():
    cells = [f"{10 + row % 7} oz" for row in range(40)] + ["12 OZ.", "13 ounce", "13 lb", "350 ml"]
    assert taken(cells)[2] == [42, 43]


@pytest.mark.parametrize(
    "codes",
    [
        ["Ward 3", "Ward 4", "Ward 11", "Ward 7"],
        [f"R-{number}" for number in range(1000, 1024, 2)],
        ["12A", "14B", "15A", "3A"],
        ["100AB", "137AB", "212AB"],
        ["0007 EU", "0120 EU", "4410 EU"],
        ["1 Main St", "8 Main St", "15 Main St"],
        ["4th", "5th", "6th", "1st"],
        ["TOP 10", "TOP 50", "TOP 100"],
        ["50:50", "60:40", "80:20"],
        ["2-1-20", "3-4-11", "1-2-15", "4-7-32"],
        [f"Apr-{day:02}" for day in range(1, 20)],
        [4000, 4100, 4210, 6300, 8400],
        ["4000.1", "4000.10", "4000.2", "4000.20", "6300.15"],
        [f"2.{section}" for section in range(1, 13)],
    ],
)
def test_codes_are_known_by_their_values(codes):
    column, values, _ = taken(codes * 20)
    assert column.kind == "category"
    assert values.tolist() == [*map(str, codes)] * 20


def test_a_code_with_a_point_or_a_number_in_two_spellings():
    for codes in (["250.0", "250.00", "401.9"], ["4000.10", "4000.20", "6300.15"]):
        assert taken(codes * 20, "gl_code")[1].tolist() == codes * 20
    joined = ["4500.5", "3200.2"] * 20 + ["4500.50", "3200.20"] * 20
    for cells in (["4.5", "4.50", "3.25"] * 20, joined):
        column = taken(cells)[0]
        assert column.kind == "number"
        assert f"{cells[0]} and {cells[0]}0 are one number" in column.note


def test_long_text_is_no_category_however_often_it_repeats():
    assert taken(["lorem ipsum " * 30, "dolor " * 50] * 20)[0].kind == "text"


def test_quantities_and_dates_that_resemble_codes(orders):
    grams = 2700 + 25 * np.random.default_rng(0).integers(100, size=900)
    for cells in (
        grams,
        [1299, 1499, 3999] * 30,
        [2019, 2020, 2026] * 30,
        ["8:30", "12:15", "17:45"] * 30,
    ):
        assert taken(cells)[0].kind == "number"
    serials = (orders["ordered"] - pd.Timestamp("1899-12-30")).dt.days
    for name in ("shipped", "paid_on"):
        assert taken(serials, name)[1].equals(orders["ordered"])
    short = orders["ordered"].map(lambda day: f"{day.day}-{day.month}-{day:%y}")
    assert taken(short)[1].equals(orders["ordered"])


def test_zones_and_months():
    cases = {
        "2026-07-04 10:00:00 Europe/Berlin": "2026-07-04 08:00",
        "2026-01-04 10:00 America/New_York": "2026-01-04 15:00",
        "2026-03-04T10:00+01:00[Europe/Paris]": "2026-03-04 09:00",
        "2026-03-04 10:00:00 +0900 JST": "2026-03-04 01:00",
        "2026-03-04 10:00 AEDT": "2026-03-03 23:00",
        "2026-03-04 10:00 CST": "2026-03-04 16:00",
        "2026-03-04 10:00 PST": "2026-03-04 18:00",
        "2026-07-04 10:00 BST": "2026-07-04 09:00",
        "2026-03-04 10:00 IST": "2026-03-04 04:30",
        "Wed Mar  4 10:00:00 UTC 2026": "2026-03-04 10:00",
        "04-MAR-26 01.30.00.000000000 PM": "2026-03-04 13:30",
        "2026-03-04-13.30.00.000000": "2026-03-04 13:30",
        "2026. márc. 4.": "2026-03-04",
        "2026년 3월 4일": "2026-03-04",
        "2026年3月": "2026-03-01",
        "Apr-25": "2025-04-01",
        "4 mrt 2026": "2026-03-04",
        "4 de outubro de 2026": "2026-10-04",
        "4. marraskuuta 2026": "2026-11-04",
        "4 Sept 2026": "2026-09-04",
        "4 fevrier 2026": "2026-02-04",
        "2026-03-04 10:00 Nowhere/Land": None,
        "4 Marble 2026": None,
        "0000-01-01": None,
    }
    found = dict(zip(cases, parse_dates(pa.array(list(cases)), True).to_pylist(), strict=True))
    assert found == {text: value and pd.Timestamp(value) for text, value in cases.items()}


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        *(("%Y-%m-%d", m) for m in ("9999-12-31", "1900-01-01", "0000-00-00", "0001-01-01")),
        *(("%Y-%m-%d", m) for m in ("1970-01-01", "4712-12-31", "9999-12-31 23:59:59")),
        *(("%d/%m/%Y", m) for m in ("30/12/1899", "31/12/9999", "00/00/0000")),
        *(("%Y%m%d", m) for m in ("99991231", "00000000")),
    ],
)
def test_a_placeholder_date_is_none(orders, form, mark):
    absent = orders.index % 3 == 0
    _, values, strays = taken(orders["ordered"].dt.strftime(form).mask(absent, mark))
    assert values.equals(orders["ordered"].mask(absent))
    assert not strays


@pytest.mark.parametrize("mark", [-999, -9999, -1, 999999, -999.25])
def test_a_placeholder_number_is_none_where_it_is_frequent(orders, mark):
    amounts = orders["amount"].mask(orders.index % 10 == 0, mark)
    for cells in (amounts, amounts.map("{:.2f}".format)):
        column, values, strays = taken(cells)
        assert values.equals(amounts.mask(amounts == mark))
        assert "means none" in column.note and not strays
    assert taken(amounts, columns={"x": {"placeholders": False}})[1].equals(amounts)
    assert taken(orders["amount"].mask(orders.index == 5, mark))[1][5] == mark


def test_frequent_values_that_belong_are_no_placeholders():
    years = pd.date_range("1900-01-01", periods=12, freq="10YS").repeat(5)
    for cells in ([19, 29, 49, 999], [-1, 0, 1, 2, 3], [5, 20, 99, -99, 150], years):
        assert taken(list(cells) * 20)[1].notna().all()


def test_a_date_in_the_other_order_is_a_stray(orders):
    cells = orders["ordered"].dt.strftime("%d/%m/%Y").mask(orders.index == 7, "04/23/1965")
    assert taken(cells)[2] == [7]


def test_a_third_may_be_stray(orders):
    cells = orders["amount"].astype(str).mask(orders.index % 3 == 0, "1x4.50")
    assert taken(cells)[2] == [*range(0, 200, 3)]


@pytest.mark.parametrize("trained", [("Yes", "No"), (True, False), (1, 0), ("J", "N")])
@pytest.mark.parametrize("tonight", [("Y", "N"), ("TRUE", "FALSE"), (1, 0), (True, False)])
def test_yes_and_no_in_another_spelling(trained, tonight):
    column, values, _ = taken([*trained] * 20)
    batch = conform(pd.DataFrame({"x": tonight}), [column], Settings())
    assert str(batch["x"].tolist()).lower() == str(values[:2].tolist()).lower()


def test_three_letters_are_three_codes():
    assert set(taken(["T", "F", "N"] * 20)[1]) == {"T", "F", "N"}


def test_the_text_as_written_is_kept_where_it_differs():
    random = np.random.default_rng(0)
    numbers = random.normal(size=3000) * 10.0 ** random.integers(-8, 18, 3000)
    assert as_text(pa.array(numbers)).to_pylist() == [*map(cell_text, numbers.tolist())]
    cells = [f"{number:.{random.integers(6)}f}" for number in numbers] + ["007", "1.", ".5"]
    frame, settings = pd.DataFrame({"x": cells}), Settings(amount="x")
    records = conform(frame, infer_columns(frame, settings), settings)
    shortest, written = records["x"].map(cell_text), records[written_name("x")]
    assert written.fillna(shortest).tolist() == cells
    assert (written != shortest).all()

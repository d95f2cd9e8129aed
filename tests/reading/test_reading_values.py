"""Numbers, dates, kinds and roles."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from micad.config import InputError, Settings
from micad.reading import conform, infer_columns, stray_cells
from micad.reading.dates import parse_dates
from micad.reading.numerals import parse_numbers
from micad.schemas.columns import written_name


@pytest.mark.parametrize(
    ("decimal", "cases"),
    [
        (
            ".",
            {"1,257.98": 1257.98, "(45.50)": -45.5, "$ (3)": -3, "-£2": -2, "12%": 12, "1e3": 1e3},
        ),
        (".", {"12,34,567": 1234567, "−4": -4, "１２": 12, "USD 5": 5, "1:30": 5400, ".5": 0.5}),
        (".", {"1,5": None, "12 kg": None, "1.2.3": None, "10²": None, "-": None, "$ -": 0}),
        (",", {"1.234,5": 1234.5, "1\u202f234,5 €": 1234.5, "7,5-": -7.5, "1.5": None}),
    ],
)
def test_numbers(decimal, cases):
    assert parse_numbers(pa.array(list(cases)), decimal).to_pylist() == list(cases.values())


def test_dates():
    cases = {
        "2026-03-04T10:00:00+02:00": "2026-03-04 08:00",
        "2026-03-04 10:00:00.25Z": "2026-03-04 10:00:00.25",
        "Wed, 04 Mar 2026 10:00:00 EST": "2026-03-04 15:00",
        "4/3/26 12:05 AM": "2026-03-04 00:05",
        "March 4th, 2026 1:30 pm": "2026-03-04 13:30",
        "4. März 2026": "2026-03-04",
        "04MAR2026:10:00:00": "2026-03-04 10:00",
        "46085.5": "2026-03-04 12:00",
        "1772618400": "2026-03-04 10:00",
        "9999-12-31": "9999-12-31",
        "30/02/2026": None,
        "soon": None,
    }
    expected = [value and pd.Timestamp(value).to_pydatetime() for value in cases.values()]
    assert parse_dates(pa.array(list(cases)), True).to_pylist() == expected


def test_a_stray_word_is_kept_as_written_and_blank_words_are_no_strays(read, claims):
    table = claims.astype({"bill": object})
    table.loc[[1, 2, 3, 4, 5], "bill"] = ["?", "n/a", "#N/A", "about 12", 2147483647]
    result = read(table.to_csv(index=False))
    assert (result.summary.rejected, result.summary.strays) == (0, {"bill": 1})
    written = result.whole[written_name("bill")].dropna()
    assert written.loc[:5].to_dict() == {1: "?", 2: "n/a", 3: "#N/A", 4: "about 12"}
    assert np.flatnonzero(stray_cells(result.whole, "bill")).tolist() == [4]
    assert result.records["bill"].isna().sum() == 4
    assert (result.records["town"] == "NA").sum() == 10


def test_an_ignored_column_rejects_nothing_and_asks_nothing(read, claims):
    table = claims.assign(days=["many", *claims["days"][1:]], paid="03/04/2026")
    result = read(table.to_csv(index=False), ignore=["Days", "paid"])
    assert result.summary.rejected == 0
    assert result.records["paid"][0] == "03/04/2026"


def test_the_decimal_mark_is_borrowed_or_asked_for(read):
    assert read("a;b\n1.234;2,5\n5.678;3,5\n").records["a"].tolist() == [1234, 5678]
    doubtful = "a;b\n1.234;x\n5.678;y\n"
    with pytest.raises(InputError, match="'a' do not settle whether the decimal mark"):
        read(doubtful)
    assert read(doubtful, reading={"decimal": "."}).records["a"].tolist() == [1.234, 5.678]


def test_the_order_of_day_and_month_is_borrowed_or_asked_for(read):
    borrowed = read("due,paid\n03/04/2026,04/23/2026\n05/04/2026,04/24/2026\n")
    assert borrowed.records["due"][0] == pd.Timestamp("2026-03-04")
    doubtful = "due,bill\n03/04/2026,1\n05/04/2026,2\n"
    with pytest.raises(InputError, match="day_first"):
        read(doubtful)
    told = read(doubtful, columns={"due": {"day_first": True}})
    assert told.records["due"][0] == pd.Timestamp("2026-04-03")


def test_leading_zeros_and_long_ids_survive(read):
    rows = [f"{10**19 + row},{('007', '7')[row % 2]},{row % 5}" for row in range(30)]
    result = read("\n".join(["claim_no,seen_by,days", *rows]))
    assert result.records["seen_by"].unique().tolist() == ["007", "7"]
    assert result.records["claim_no"][1] == "10000000000000000001"


def test_kinds_and_roles(read):
    random, count = np.random.default_rng(0), 200
    table = pd.DataFrame(
        {
            "line": np.arange(count),
            "id": np.r_[0, random.permutation(count - 1)] * 977,
            "token": [f"k{row:x}" for row in range(count)],
            "notes": [f"caller {row} rang about the bill" for row in range(count)],
            "nothing": np.nan,
            "SellerID": random.integers(5, size=count),
            "zipcode": random.choice([98178.0, 98125.0], count),
            "grade": random.choice(["1", "2", "3", "4", "2A"], count),
            "amount": random.permutation(count) + 100,
            "odometer": random.choice(10**6, count, replace=False),
            "surcharge": 0,
            "order_date": 46000 + random.integers(90, size=count),
        }
    )
    expected = {
        **dict.fromkeys(["line", "token"], ("id", "left out")),
        "id": ("id", "id"),
        "notes": ("text", "left out"),
        "nothing": ("empty", "left out"),
        **dict.fromkeys(["SellerID", "zipcode", "grade"], ("category", "variable")),
        **dict.fromkeys(["amount", "odometer", "surcharge"], ("number", "variable")),
        "order_date": ("date", "variable"),
    }
    typed, written = read(table), read(table.to_csv(index=False))
    for result in (typed, written):
        assert {c.name: (c.kind, c.role) for c in result.columns} == expected
        assert all(c.note for c in result.columns if c.role == "left out")
        assert set(result.records["zipcode"]) == {"98178", "98125"}
    assert typed.records["id"].equals(table["id"])


def test_a_large_category_is_not_taken_for_an_id():
    codes = pd.Series(np.random.default_rng(0).integers(100_000, size=1_000_000)).astype(str)
    assert infer_columns(pd.DataFrame({"payee_id": "p" + codes}), Settings())[0].kind == "category"


def test_one_common_remark_does_not_make_free_text_a_category():
    notes = "rang about bill " + pd.Series(range(400_000)).astype(str)
    notes[::15] = "no remark"
    assert infer_columns(notes.to_frame("notes"), Settings())[0].kind == "text"


def test_a_categorical_of_numbers_is_a_category():
    frame = pd.DataFrame({"ward": pd.Categorical([1, 2] * 20), "x": np.arange(40.0)})
    assert [column.kind for column in infer_columns(frame, Settings())] == ["category", "number"]


def test_a_column_filled_only_at_the_end_is_not_empty(read):
    table = pd.DataFrame({"fee": np.r_[np.full(150_000, np.nan), 5.5], "days": 1})
    assert read(table).kinds["fee"] == "number"


def test_a_table_of_blanks_has_empty_columns(read):
    assert read("a,b\nn/a,n/a\nn/a,-\n").kinds == {"a": "empty", "b": "empty"}


def test_pandas_types():
    frame = pd.DataFrame(
        {
            0: [1.5, np.inf, np.nan],
            "flag": pd.array([True, None, False], "boolean"),
            "count": pd.array([1, None, 3], "Int64"),
            "size": pd.Categorical(["S", None, "L"]),
            "band": pd.cut([1, 5, 9], [0, 4, 10]),
            "seen": pd.date_range("2026-01-01", periods=3, tz="Asia/Tokyo", unit="ns"),
            "wait": pd.to_timedelta([90, None, 1.5], unit="s"),
            "mixed": [1, "2.5", None],
            "id": pd.array([2**60 + 1, None, 5], "Int64"),
        }
    ).set_axis(["x", "x", "y"])
    result = conform(frame, infer_columns(frame, Settings()), Settings())
    assert result.index.tolist() == ["x", "x", "y"]
    assert result.iloc[0, :9].tolist() == [
        *(1.5, "True", 1.0, "S", "(0, 4]", pd.Timestamp("2026-01-01"), 90.0, 1.0, 2**60 + 1)
    ]
    assert result["0"].iloc[1] == np.inf
    assert result.iloc[1, :9].isna().sum() == 5
    assert result["seen"].dtype == "datetime64[us]"


def test_conform_gives_the_types_of_records_and_keeps_a_stray_word(read, claims):
    result = read(claims)
    shuffled = claims.astype(str).iloc[:, ::-1].rename(columns=str.upper)
    conformed = conform(shuffled, result.columns, Settings())
    pd.testing.assert_frame_equal(conformed[claims.columns], claims)
    assert conform(claims[:0], result.columns, Settings()).dtypes[:5].equals(claims.dtypes)
    shuffled.loc[3, "BILL"] = "lots"
    conformed = conform(shuffled, result.columns, Settings())
    assert conformed.loc[stray_cells(conformed, "bill"), written_name("bill")].to_dict() == {
        3: "lots"
    }


def test_two_digit_years_that_come_first_are_refused():
    days = pd.Series(pd.date_range("2025-01-01", periods=200))
    (column,) = infer_columns(days.dt.strftime("%d-%m-%y").repeat(2).to_frame("paid"), Settings())
    assert column.day_first
    with pytest.raises(InputError, match="two-digit years"):
        infer_columns(days.dt.strftime("%y-%m-%d").repeat(2).to_frame("paid"), Settings())

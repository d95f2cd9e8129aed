"""Batches read with a model's columns, rules, labels and the names in the settings."""

import copy
import tomllib
from datetime import date

import numpy as np
import pandas as pd
import pytest

from micad.config import InputError, parse_settings
from micad.reading import ingest


def test_columns_match_by_name_not_place(read, claims):
    trained = read(claims)
    batch = claims.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}").assign(extra=1)
    result = read(batch.to_csv(index=False), stored=trained.columns)
    pd.testing.assert_frame_equal(result.records.drop(columns="extra"), trained.records)
    assert result.roles["extra"] == "left out"


def test_dates_are_read_in_the_form_that_training_showed(read, claims):
    night = "claim_id,town,bill,days,paid\n1,NA,5,1,03/04/2026\n"
    for form, expected in (("%d/%m/%Y", "2026-04-03"), ("%m/%d/%Y", "2026-03-04")):
        stored = read(claims.to_csv(index=False, date_format=form)).columns
        assert read(night, stored=stored).records["paid"][0] == pd.Timestamp(expected)


def test_a_batch_saved_with_the_other_decimal_mark(read, claims):
    trained = read(claims.to_csv(index=False))
    result = read(claims.to_csv(index=False, sep=";", decimal=","), stored=trained.columns)
    pd.testing.assert_frame_equal(result.records, trained.records)


def test_a_blank_column_keeps_its_kind_and_type(read, claims):
    trained = read(claims)
    result = read(claims.assign(town=np.nan, bill=None, paid=np.nan), stored=trained.columns)
    assert result.kinds == trained.kinds
    assert result.records.dtypes.equals(trained.records.dtypes)


def test_the_suggested_renames_work(read, claims):
    trained = read(claims)
    batch = claims.rename(columns={"claim_id": "Claim ID", "town": "place", "bill": "Bill (€)"})
    for tables, stored in (([batch], trained.columns), ([claims, batch], None)):
        with pytest.raises(InputError, match="lacks the columns 'town', 'bill'") as refusal:
            read(*tables, stored=stored)
        suggested = tomllib.loads(str(refusal.value).partition("\n\n")[2])
        result = read(*tables, stored=stored, **suggested)
        assert result.records["bill"].tolist() == claims["bill"].tolist() * len(tables)
        assert list(result.kinds) == list(trained.kinds)


def test_a_batch_may_lack_the_label_and_ignored_columns(read, claims):
    settings = {"label": "fraud", "ignore": ["days"]}
    stored = read(claims.assign(fraud=[0, 1] * 20), **settings).columns
    result = read(claims.drop(columns="days"), stored=stored, **settings)
    assert list(result.records) == ["__row__", "claim_id", "town", "bill", "paid"]


def test_too_many_rejected_rows_fail_with_the_main_cause(read, claims, tmp_path):
    stored = read(claims).columns
    broken = claims.assign(days=[None] * 10 + ["1"] * 30)
    rules = {"days": {"required": True}}
    with pytest.raises(InputError, match=r"10 of 40 rows.*'days' is blank"):
        read(broken, stored=stored, columns=rules)
    assert len(pd.read_parquet(tmp_path / "rejected.parquet")) == 10
    lenient = {"max_rejected_share": 0.3}
    assert read(broken, stored=stored, columns=rules, reading=lenient).summary.accepted == 30


def test_rules(read, claims):
    claims.loc[1, "bill"], claims.loc[2, "bill"], claims.loc[3, "days"] = -1, np.inf, np.nan
    claims.loc[4, "town"], claims.loc[5, "town"] = "Oslo", "ZÜRICH"
    claims.loc[38, "paid"] += pd.Timedelta(hours=9)
    rules = {
        "bill": {"min": 0, "max": 5000},
        "days": {"required": True},
        "town": {"allowed": ["Zürich", "Orléans", "Malmö", "NA"]},
        "paid": {"max": date(2026, 2, 8)},
    }
    result = read(claims, columns=rules)
    assert dict(zip(result.rejected["row"], result.rejected["reason"], strict=True)) == {
        1: "'bill' is below the minimum of 0",
        2: "'bill' is above the maximum of 5000",
        3: "'days' is blank, but required",
        4: "'town' is not an allowed value",
        39: "'paid' is above the maximum of 2026-02-08",
    }
    assert "ZÜRICH" in set(result.records["town"])


def test_unique_holds_across_files_and_chunks(read, claims):
    table = claims.assign(claim_id=pd.array([None, None, *range(38)], "Int64"))
    result = read(
        table, table[5:8], columns={"claim_id": {"unique": True}}, compute={"chunk_rows": 7}
    )
    assert result.rejected["row"].tolist() == [40, 41, 42]


@pytest.mark.parametrize("rules", [{"max": 7}, {"unique": True}])
def test_files_that_workers_read_give_the_same_result(read, orders, tmp_path, rules):
    (folder := tmp_path / "parts").mkdir()
    for start, case in ((0, str.lower), (70, str.upper), (140, str.title)):
        orders[start : start + 70].rename(columns=case).to_csv(folder / f"{start:03}.csv", sep=";")
    settings = {"columns": {"qty": rules}, "reading": {"max_rejected_share": 1}}
    here, files = read(folder, **settings), (tmp_path / "apart", tmp_path / "refused")

    def spread(work):
        return (copy.deepcopy(each)() for each in work)

    assert ingest([folder], parse_settings(settings), *files, spread=spread) == here.summary
    pd.testing.assert_frame_equal(pd.read_parquet(files[0]), here.whole)
    pd.testing.assert_frame_equal(pd.read_parquet(files[1]), here.rejected)


def test_a_limit_of_the_wrong_kind_is_refused(read, claims):
    with pytest.raises(InputError, match="does not fit 'town'"):
        read(claims, columns={"town": {"min": 0}})


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (["Yes", "no", None, "Y"], {}, [1, 0, np.nan, 1]),
        ([1.0, 0.0, np.nan, 0.0], {}, [1, 0, np.nan, 0]),
        ([True, False, True, False], {"positive": True}, [1, 0, 1, 0]),
        (["bad", "fine", "open", None], {"positive": "BAD"}, [1, 0, 0, np.nan]),
        (
            ["bad", "fine", "open", None],
            {"positive": "bad", "negative": "fine"},
            [1, 0, np.nan, np.nan],
        ),
    ],
)
def test_labels(read, values, settings, expected):
    result = read(
        pd.DataFrame({"bill": [1.5, 2, 3, 4], "checked": values}), label="Checked", **settings
    )
    np.testing.assert_array_equal(result.records["__label__"], expected)
    assert result.roles["checked"] == "label"


def test_an_unclear_label_or_a_mistyped_value_is_refused(read, claims):
    with pytest.raises(InputError, match="no obvious yes or no"):
        read(claims, label="town")
    with pytest.raises(InputError, match="No record has 'Oslo'"):
        read(claims, label="town", positive="Oslo")


@pytest.mark.parametrize(
    "settings",
    [
        *({key: "bil"} for key in ("id", "label", "entity", "amount")),
        {"ignore": ["bil"]},
        {"weights": {"bil": 2}},
        {"columns": {"bil": {"min": 0}}},
        {"peer_groups": {"by": "bil"}},
    ],
)
def test_an_unknown_column_in_the_settings(read, claims, settings):
    with pytest.raises(InputError, match=r"column 'bil'.*Did you mean 'bill'"):
        read(claims, **settings)

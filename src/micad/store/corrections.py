"""The right values that reviewers accepted or typed."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from micad.config import InputError
from micad.reading.values import convert_cells
from micad.schemas.columns import Column
from micad.schemas.findings import as_text
from micad.store.feeds import Feed
from micad.store.runs import Run

_EXAMPLES = {"number": "a number, such as 1234.5", "date": "a date, such as 2026-03-31"}


def accepted_corrections(run: Run) -> pd.DataFrame:
    """Return `row`, `variable` and `value` for a run's records, whichever run they were typed in.

    A value is text that parses back exactly, like a finding's `expected`, or null for a blank.
    """
    with run.feed.workspace.database() as database:
        corrections = database.rows(
            "select key, variable, value from corrections where feed = ? order by seq",
            run.feed.name,
        )
        in_cases = database.rows(
            "select row, key from sightings join records on id = record where run = ?", run.name
        )
    corrected_keys = {correction["key"] for correction in corrections}
    rows = pd.DataFrame([*map(tuple, in_cases), *_rows_with_keys(run, corrected_keys)])
    rows = rows.reindex(columns=[0, 1]).set_axis(["row", "key"], axis=1)
    given = pd.DataFrame(corrections, columns=["key", "variable", "value"], dtype="str")
    found = given.merge(rows.astype({"row": "int64", "key": "str"}))
    found = found.drop_duplicates(["row", "variable"], keep="last").dropna(subset="value")
    found = found.assign(value=found["value"].replace("", None))
    return found[["row", "variable", "value"]].sort_values("row", ignore_index=True)


def corrections_in_cases(feed: Feed) -> pd.DataFrame:
    """Return the `former_run`, `former_row`, `variable` and `value` of each one in force."""
    with feed.workspace.database() as database:
        rows = database.rows(
            "select run, row, corrections.variable, value, max(seq) from corrections"
            " join records using (feed, key) join sightings on record = id"
            " where feed = ? group by run, row, corrections.variable",
            feed.name,
        )
    given = [(*row[:3], row["value"] or None) for row in rows if row["value"] is not None]
    types = {"former_run": "str", "former_row": "int64", "variable": "str", "value": "str"}
    return pd.DataFrame(given, columns=list(types)).astype(types)


def parse_correction(text: str, column: Column) -> str:
    """Return what somebody typed in the form that is stored. Its decimal mark is a point."""
    if column.kind not in _EXAMPLES or not text.strip():
        return text.strip()
    values, _ = convert_cells(pa.array([text]), column.model_copy(update={"decimal": "."}))
    value = as_text(values.to_pandas()[0])
    if value in (None, "inf", "-inf"):
        example = _EXAMPLES[column.kind]
        raise InputError(
            f"{text[:80]!r} cannot be the {column.name}. Give {example}; or a space for a blank."
        )
    return str(value)


def is_unchanged(record: Mapping[str, Any], column: Column, value: str) -> bool:
    """Return True if a record, as the database keeps it, has this parsed correction already."""
    if column.name not in record:
        return False
    return (as_text(record[column.name]) or "").removesuffix(" 00:00:00") == value


def _rows_with_keys(run: Run, keys: set[str]) -> list[tuple[int, str]]:
    """Return the row and the key of each of the run's records that has one of these keys."""
    by_number = {int(key, 16): key for key in keys}
    table = pd.read_parquet(run.work / "keys.parquet", columns=["row", "key"])
    table = table[table["key"].isin(pd.array(list(by_number), "uint64"))]
    return [(row, by_number[key]) for row, key in table.itertuples(index=False)]

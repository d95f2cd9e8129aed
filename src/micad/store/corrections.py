"""The right values that reviewers accepted or typed."""

import pandas as pd
import pyarrow as pa

from micad.config import InputError
from micad.reading.values import convert
from micad.schemas.columns import Column
from micad.schemas.findings import as_text
from micad.store.database import transaction
from micad.store.layout import Workspace
from micad.store.runs import Run

_FORMS = {"number": "a number, such as 1234.5", "date": "a date, such as 2026-03-31"}


def accepted(workspace: Workspace, run: Run) -> pd.DataFrame:
    """Return `row`, `variable` and `value` for a run's records, in whichever run they were seen.

    A value is text that parses back exactly, like a finding's `expected`, or null for a blank.
    """
    with transaction(workspace.root) as database:
        given = pd.read_sql(
            "select seq, coalesce(other.key, c.key) as key, variable, value from corrections c"
            " left join aliases own using (key) left join aliases other using (record)",
            database,
        )
        seen = pd.read_sql(
            "select row, key from sightings join aliases using (record) where run = ?",
            database,
            params=[run.name],
        )
    keys = pd.read_parquet(run.work / "keys.parquet").filter(["row", "key", "verdict_key"])
    keys = keys.melt("row", value_name="hash")
    keys = keys[keys["hash"].isin(pd.array([int(key, 16) for key in given["key"]], "uint64"))]
    keys = keys.assign(key=[f"{each:016x}" for each in keys["hash"]])
    rows = pd.concat([seen, keys[["row", "key"]]]).astype({"row": "int64", "key": "str"})
    found = rows.merge(given.astype({"key": "str"})).sort_values("seq")
    found = found.drop_duplicates(["row", "variable"], keep="last").dropna(subset="value")
    found = found.assign(value=found["value"].astype("str").replace("", None))
    return found[["row", "variable", "value"]].sort_values("row", ignore_index=True)


def parsed(text: str, column: Column) -> str:
    """Return what somebody typed in the form that is stored. Its decimal mark is a point."""
    if column.kind not in _FORMS or not text.strip():
        return text.strip()
    values, _ = convert(pa.array([text]), column.model_copy(update={"decimal": "."}))
    if (value := as_text(values.to_pandas()[0])) is None:
        raise InputError(f"{text[:80]!r} cannot be the {column.name}. Give {_FORMS[column.kind]}.")
    return value

"""The findings table. docs/outputs.md describes its columns."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandera.pandas import Check, Column, DataFrameSchema

FINDINGS = DataFrameSchema(
    {
        "row": Column("int64", Check.ge(0)),
        "check": Column(str),
        "variable": Column(str, nullable=True),
        "value": Column(str, nullable=True),
        "expected": Column(str, nullable=True),
        "confidence": Column(float, Check.in_range(0, 1), nullable=True),
        "evidence": Column(float),
        "at_stake": Column(float, nullable=True),
        "related": Column(object, nullable=True),
        "group": Column(str, nullable=True),
        "message": Column(str, Check.str_length(min_value=1)),
        "points": Column(float, Check.ge(0)),
    },
    name="findings",
)
_TEXTS = ("check", "variable", "value", "expected", "group", "message", "held")
_RELATED = pa.struct(
    {"run": pa.string(), "row": pa.int64(), "id": pa.string(), "values": pa.string()}
)
_LISTS = {"related": pa.list_(_RELATED), "about": pa.list_(pa.string())}


def as_text(value: Any) -> str | None:
    """One column holds numbers, dates and categories, so they are text that parses back exactly."""
    if value is None or pd.isna(value):
        return None
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def with_texts(found: pd.DataFrame) -> pd.DataFrame:
    """Return findings with what was expected as text, and the same types whatever they hold."""
    found = found.assign(expected=[as_text(each) for each in found["expected"]])
    return found.astype({name: "str" for name in _TEXTS if name in found})


def write_findings(found: pd.DataFrame, path: Path) -> None:
    table = with_texts(found)
    arrays = {name: pa.array(table[name], _LISTS.get(name), from_pandas=True) for name in table}
    pq.write_table(pa.table(arrays), path, compression="zstd")


def read_findings(
    path: Path, first: int = 0, last: int = 2**62, rows: list[int] | None = None
) -> pd.DataFrame:
    """Return the findings on the rows from `first` to `last`, or on some `rows`."""
    among = [("row", "in", rows)] if rows else [("row", ">=", first), ("row", "<=", last)]
    table = pq.read_table(path, filters=among)
    found = table.to_pandas()
    for name in _LISTS.keys() & set(found):
        found[name] = pd.Series(table[name].to_pylist(), dtype=object)
    return found

"""Contracts for what is read: the records, built from kinds and rules, and the rejected rows."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pandera.pandas as pa
from pandera.config import ValidationDepth, config_context

from micad.config import InputError
from micad.config.reading import ColumnSettings
from micad.schemas.columns import Column, match_key

# The user's own columns stand beside these two, as text.
REJECTED = pa.DataFrameSchema(
    {
        "row": pa.Column("int64", pa.Check.ge(0), unique=True),
        "reason": pa.Column(str, pa.Check.str_length(min_value=1)),
    },
    name="rejected",
)

_DTYPES: dict[str, Any] = {"number": "float64", "date": "datetime64[us]", "id": None}


def input_schema(
    columns: Sequence[Column], rules: Mapping[str, ColumnSettings]
) -> pa.DataFrameSchema:
    """Return the contract for parsed records. Each check's `error` says what is wrong.

    A `unique` rule remembers what it has seen, so one schema serves all the chunks of one input.
    """
    ruled = {
        c.name: pa.Column(_DTYPES.get(c.kind, str), _checks(c, rules[c.name]), nullable=True)
        for c in columns
        if c.name in rules
    }
    return pa.DataFrameSchema(ruled, name="records")


def violations(schema: pa.DataFrameSchema, records: pd.DataFrame) -> pd.DataFrame:
    """Return the `index`, `column` and `check` of each value in `records` that breaks a rule."""
    depth = ValidationDepth.SCHEMA_AND_DATA
    try:
        # PANDERA_* variables meant for another program must not switch the user's rules off.
        with config_context(validation_enabled=True, validation_depth=depth):
            schema.validate(records, lazy=True)
    except pa.errors.SchemaErrors as errors:
        cases = errors.failure_cases
        if cases["index"].isna().any():
            raise  # not a fault of any record, but of the reader
        return cases[["index", "column", "check"]]
    return pd.DataFrame(columns=["index", "column", "check"])


def _checks(column: Column, rules: ColumnSettings) -> list[pa.Check]:
    tests: dict[str, Callable[[pd.Series], Any]] = {}
    if rules.required:
        tests["is blank, but required"] = lambda values: values.notna()
    if rules.min is not None and column.kind != "empty":
        low = _bound(column, rules.min)
        tests[f"is below the minimum of {_shown(low)}"] = lambda values: ~(values < low)
    if rules.max is not None and column.kind != "empty":
        high = last = _bound(column, rules.max)
        if column.kind == "date" and high == high.normalize():
            last = high + pd.Timedelta(days=1, microseconds=-1)  # a bare date includes its day
        tests[f"is above the maximum of {_shown(high)}"] = lambda values: ~(values > last)
    if rules.allowed is not None:
        allowed = _allowed(column, rules.allowed)
        tests["is not an allowed value"] = lambda v: v.isna() | _keys(v).isin(allowed)
    if rules.unique:
        tests["repeats an earlier value"] = _FirstSeen()
    return [pa.Check(test, error=error, ignore_na=False) for error, test in tests.items()]


def _bound(column: Column, bound: float | date) -> Any:
    if column.kind != ("date" if isinstance(bound, date) else "number"):
        raise InputError(
            f"The limit {bound} does not fit '{column.name}', whose kind is {column.kind}. "
            f'Correct min and max under [columns."{column.name}"], or set its kind there.'
        )
    return pd.to_datetime(bound, utc=True).tz_localize(None) if isinstance(bound, date) else bound


def _shown(bound: Any) -> str:
    return f"{bound:.15g}" if isinstance(bound, float) else str(bound).removesuffix(" 00:00:00")


def _allowed(column: Column, values: list[str | int | float]) -> pd.Series:
    try:
        if column.kind in ("number", "date"):
            return pd.Series(values).astype(_DTYPES[column.kind])
    except ValueError:
        raise InputError(
            f"The allowed values of '{column.name}' do not fit its kind, {column.kind}. "
            f'Correct them under [columns."{column.name}"], or set its kind there.'
        ) from None
    return _keys(pd.Series([_shown(value) for value in values], dtype=str))


def _keys(values: pd.Series) -> pd.Series:
    """Return `values` in the form in which they are compared."""
    if values.dtype.kind in "fM":
        return values
    codes, distinct = pd.factorize(values.astype(str))
    keys = np.array([*map(match_key, distinct.tolist()), ""], object)
    return pd.Series(keys[codes], values.index)


class _FirstSeen:
    """Passes blanks and each value's first occurrence. It keeps eight bytes a value."""

    def __init__(self) -> None:
        self._seen = np.empty(0, np.uint64)

    def __call__(self, values: pd.Series) -> pd.Series:
        hashes = pd.util.hash_pandas_object(_keys(values), index=False).to_numpy()
        distinct, first = np.unique(hashes, return_index=True)
        places = self._seen.searchsorted(distinct)
        new = places == self._seen.searchsorted(distinct, side="right")
        self._seen = np.insert(self._seen, places[new], distinct[new])
        passed = values.isna().to_numpy(copy=True)
        passed[first[new]] = True
        return pd.Series(passed, values.index)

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

# An id may have any dtype, and the kinds that are not listed are text.
_DTYPES: dict[str, Any] = {"number": "float64", "date": "datetime64[us]", "id": None}
_VIOLATION_COLUMNS = ["index", "column", "check"]


def input_schema(
    columns: Sequence[Column], rules: Mapping[str, ColumnSettings]
) -> pa.DataFrameSchema:
    """Return the contract for parsed records, which covers the columns that have settings.

    A `unique` rule remembers what it has seen, so one schema serves all the chunks of one input.

    Args:
        columns: The table's columns.
        rules: The settings of single columns, by name.
    """
    contracts = {}
    for column in columns:
        if column.name in rules:
            checks = _build_checks(column, rules[column.name])
            contracts[column.name] = pa.Column(_DTYPES.get(column.kind, str), checks, nullable=True)
    return pa.DataFrameSchema(contracts, name="records")


def violations(schema: pa.DataFrameSchema, records: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each value that breaks a rule.

    It has the record's `index`, the `column`, and in `check` what is wrong, such as
    `is blank, but required`.
    """
    depth = ValidationDepth.SCHEMA_AND_DATA
    try:
        # PANDERA_* variables meant for another program must not switch the user's rules off.
        with config_context(validation_enabled=True, validation_depth=depth):
            schema.validate(records, lazy=True)
    except pa.errors.SchemaErrors as errors:
        failures = errors.failure_cases
        if failures["index"].isna().any():
            raise  # not a fault of any record, but of the reader
        return failures[_VIOLATION_COLUMNS]
    return pd.DataFrame(columns=_VIOLATION_COLUMNS)


def _build_checks(column: Column, rules: ColumnSettings) -> list[pa.Check]:
    """Return a pandera check for each of a column's rules. Blanks break only `required`."""
    passes_by_error: dict[str, Callable[[pd.Series], Any]] = {}
    if rules.required:
        passes_by_error["is blank, but required"] = lambda values: values.notna()
    if rules.min is not None and column.kind != "empty":
        minimum = _typed_limit(column, rules.min)
        error = f"is below the minimum of {_as_text(minimum)}"
        passes_by_error[error] = lambda values: ~(values < minimum)
    if rules.max is not None and column.kind != "empty":
        maximum = _typed_limit(column, rules.max)
        highest = _end_of_day(maximum) if column.kind == "date" else maximum
        error = f"is above the maximum of {_as_text(maximum)}"
        passes_by_error[error] = lambda values: ~(values > highest)
    if rules.allowed is not None:
        allowed = _allowed_keys(column, rules.allowed)
        error = "is not an allowed value"
        passes_by_error[error] = lambda values: values.isna() | _match_keys(values).isin(allowed)
    if rules.unique:
        passes_by_error["repeats an earlier value"] = _UniquenessCheck()
    return [
        pa.Check(passes, error=error, ignore_na=False) for error, passes in passes_by_error.items()
    ]


def _typed_limit(column: Column, limit: float | date) -> Any:
    """Return `min` or `max` as a number or a time. The wrong kind raises InputError."""
    is_date = isinstance(limit, date)
    if column.kind != ("date" if is_date else "number"):
        raise InputError(
            f"The limit {limit} does not fit '{column.name}', whose kind is {column.kind}. "
            f'Correct min and max under [columns."{column.name}"], or set its kind there.'
        )
    return pd.to_datetime(limit, utc=not column.local_time).tz_localize(None) if is_date else limit


def _end_of_day(moment: pd.Timestamp) -> pd.Timestamp:
    """Return the last microsecond of a date that has no time, and any other moment as it is."""
    if moment != moment.normalize():
        return moment
    return moment + pd.Timedelta(days=1, microseconds=-1)


def _as_text(value: Any) -> str:
    """Return a value from the settings as a person would write it: 3.0 as `3`."""
    return f"{value:.15g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _allowed_keys(column: Column, allowed: list[str | int | float]) -> pd.Series:
    """Return the allowed values in the form in which the column's values are compared."""
    if column.kind not in ("number", "date"):
        return _match_keys(pd.Series([_as_text(value) for value in allowed], dtype=str))
    try:
        return pd.Series(allowed).astype(_DTYPES[column.kind])
    except ValueError:
        raise InputError(
            f"The allowed values of '{column.name}' do not fit its kind, {column.kind}. "
            f'Correct them under [columns."{column.name}"], or set its kind there.'
        ) from None


def _match_keys(values: pd.Series) -> pd.Series:
    """Return floats and dates as they are, and other values as their `match_key`."""
    if values.dtype.kind in "fM":
        return values
    codes, distinct = pd.factorize(values.astype(str))
    keys = np.array([*map(match_key, distinct.tolist()), ""], object)  # a blank's code is -1
    return pd.Series(keys[codes], values.index)


class _UniquenessCheck:
    """A check that remembers each value from chunk to chunk, as a hash of eight bytes."""

    def __init__(self) -> None:
        self._seen_hashes = np.empty(0, np.uint64)  # sorted

    def __call__(self, values: pd.Series) -> pd.Series:
        """Return True for blanks and for each value's first occurrence, and False for repeats."""
        hashes = pd.util.hash_pandas_object(_match_keys(values), index=False).to_numpy()
        distinct, first_rows = np.unique(hashes, return_index=True)
        positions = self._seen_hashes.searchsorted(distinct)
        is_new = positions == self._seen_hashes.searchsorted(distinct, side="right")
        self._seen_hashes = np.insert(self._seen_hashes, positions[is_new], distinct[is_new])
        passes = values.isna().to_numpy(copy=True)
        passes[first_rows[is_new]] = True
        return pd.Series(passes, values.index)

"""A table's variables as one matrix of floats, and back to the user's own values."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from micad.core.plain import stored
from micad.core.variables import as_table, categories, keys_of, kind_of, numbers

UNSEEN = -1.0
_MIX = np.uint64(0x9E3779B97F4A7C15)
_MICROSECONDS_A_DAY = 86_400_000_000
_DAYS = (-719_162, 2_932_896)  # the years 1 to 9999


@stored
class Variable:
    """A modelled column. A category's levels are in order of frequency."""

    name: str
    kind: str
    keys: list[str]
    spellings: list[str]
    repeated: int  # the number of levels that occur more than once

    @classmethod
    def fit(cls, name: str, values: pd.Series) -> "Variable":
        if kind_of(values) != "category":
            return cls(name, kind_of(values), [], [], 0)
        codes, spellings = categories(values)
        counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
        keys = [key for _, key in sorted(zip(-counts, spellings, strict=True))]
        return cls(
            name, "category", keys, [spellings[key] for key in keys], int((counts > 1).sum())
        )

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Return numbers as they are, dates as days since 1970 and levels as their places."""
        values = table[self.name]
        if self.kind == "number":
            return numbers(table, self.name) + 0.0  # the sum turns -0.0 into 0.0
        if self.kind == "date":
            ticks = values.to_numpy("datetime64[us]").astype(np.int64)
            return np.where(values.isna(), np.nan, ticks / _MICROSECONDS_A_DAY)
        codes, keys = keys_of(values)
        return np.append(pc.index_in(keys, self._levels).fill_null(int(UNSEEN)), np.nan)[codes]

    @cached_property
    def _levels(self) -> pa.Array:
        return pa.array(self.keys, pa.large_string())

    def decode(self, value: float) -> Any:
        """Return a float, a Timestamp or a spelling; None for a blank or an unseen level."""
        if np.isnan(value):
            return None
        if self.kind == "date":
            return pd.Timestamp(np.datetime64(round(np.clip(value, *_DAYS) * 86_400), "s"))
        if self.kind == "category":
            return None if value == UNSEEN else self.spellings[int(value)]
        return float(value)


def fit_variables(table: pd.DataFrame) -> list[Variable]:
    """Return the variables of `table` by name, so that the order of its columns has no bearing."""
    return [Variable.fit(name, table[name]) for name in sorted(table.columns)]


def encode(variables: list[Variable], table: pd.DataFrame) -> np.ndarray:
    """Return the records as a matrix shaped (variables, records), with NaN for blanks."""
    return np.array([variable.encode(table) for variable in variables], dtype=float)


def scramble(bits: np.ndarray) -> np.ndarray:
    """Mix 64-bit integers with SplitMix64's finaliser."""
    bits = bits + _MIX
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def record_hashes(frame: pd.DataFrame) -> np.ndarray:
    """Return a uint64 for each record's values: the same in any run, chunk and order of columns.

    Review sheets name records by it, so its bits are part of the stored format.
    """
    table = as_table(frame)
    return chained((cell_hashes(table[name]) for name in sorted(table.columns)), len(table))


def chained(columns: Iterable[np.ndarray], records: int) -> np.ndarray:
    """Return one hash for each record from those of its cells."""
    hashes = np.zeros(records, dtype=np.uint64)
    for cells in columns:
        hashes = hash_array(hashes * _MIX + cells + _MIX)
    return hashes


def cell_hashes(values: pd.Series) -> np.ndarray:
    """Return a uint64 for each value, whatever its letter case or number type; 0 for a blank."""
    return np.where(values.isna(), np.uint64(0), _hash_values(values) + _MIX)


def _hash_values(values: pd.Series) -> np.ndarray:
    kind = kind_of(values)
    if kind == "number":
        if values.dtype.kind in "iu":  # a long id has more digits than a float holds
            whole = values.to_numpy("int64", na_value=0)
            exact = np.abs(whole) <= 2**53
            return np.where(exact, hash_array(whole.astype(float)), hash_array(whole))
        return hash_array(values.to_numpy(float, na_value=np.nan) + 0.0)  # -0.0 becomes 0.0
    if kind == "date":
        return hash_array(values.dt.as_unit("us").array.asi8)
    codes, keys = keys_of(values)
    return hash_array(
        np.append(np.asarray(keys, object), np.array([""], object)), categorize=False
    )[codes]

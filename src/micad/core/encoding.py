"""A table's variables as one matrix of floats, the way back to the user's values, and hashes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from micad.core.plain import stored
from micad.core.variables import as_table, categories, factorize_keys, kind_of, numbers

UNSEEN = -1.0  # the encoded value of a level that the reference lacks

_SECONDS_A_DAY = 86_400
_MICROSECONDS_A_DAY = _SECONDS_A_DAY * 1_000_000
_FIRST_DAY = -719_162  # 1 January of the year 1, in days since 1970
_LAST_DAY = 2_932_896  # 31 December 9999
_THURSDAY = 3  # the weekday of 1 January 1970

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 over the golden ratio, as in SplitMix64
_MAX_EXACT_INTEGER = 2**53  # up to which a float holds every whole number


@stored
class Variable:
    """A modelled column, and how its values are encoded.

    Attributes:
        name: The column's name.
        kind: `number`, `category` or `date`.
        keys: A category's levels, commonest first, each without letter case and stray spaces.
        spellings: Each of those levels as it was first written.
        repeated: The number of levels that occur more than once.
    """

    name: str
    kind: str
    keys: list[str]
    spellings: list[str]
    repeated: int

    @classmethod
    def fit(cls, name: str, values: pd.Series) -> "Variable":
        """Return the variable for a column of the reference."""
        kind = kind_of(values)
        if kind != "category":
            return cls(name, kind, keys=[], spellings=[], repeated=0)
        codes, spelling_of_key = categories(values)
        counts = np.bincount(codes[codes >= 0], minlength=len(spelling_of_key))
        # Levels that are equally common go by their keys, so the records' order has no bearing.
        keys = [key for _, key in sorted(zip(-counts, spelling_of_key, strict=True))]
        spellings = [spelling_of_key[key] for key in keys]
        return cls(name, kind, keys, spellings, repeated=int((counts > 1).sum()))

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Return this variable's column of `table` as floats, with NaN for blanks.

        A number stays as it is, a date becomes days since 1970, and a level becomes its position
        in `keys`, or UNSEEN.
        """
        values = table[self.name]
        if self.kind == "number":
            return numbers(table, self.name) + 0.0  # the sum turns -0.0 into 0.0
        if self.kind == "date":
            microseconds = values.to_numpy("datetime64[us]").astype(np.int64)
            return np.where(values.isna(), np.nan, microseconds / _MICROSECONDS_A_DAY)
        codes, keys = factorize_keys(values)
        level_of_code = pc.index_in(keys, self._key_array).fill_null(int(UNSEEN))
        return np.append(level_of_code, np.nan)[codes]  # a blank's code of -1 takes the NaN

    def decode(self, value: float) -> Any:
        """Return an encoded value as a float, a Timestamp or a spelling.

        A blank and an unseen level give None.
        """
        if np.isnan(value):
            return None
        if self.kind == "date":
            seconds = round(np.clip(value, _FIRST_DAY, _LAST_DAY) * _SECONDS_A_DAY)
            return pd.Timestamp(np.datetime64(seconds, "s"))
        if self.kind == "category":
            return None if value == UNSEEN else self.spellings[int(value)]
        return float(value)

    @cached_property
    def _key_array(self) -> pa.Array:
        """`keys` as an Arrow array, which is made once for all batches."""
        return pa.array(self.keys, pa.large_string())


def fit_variables(table: pd.DataFrame) -> list[Variable]:
    """Return a variable for each column, sorted by name so that their order has no bearing."""
    return [Variable.fit(name, table[name]) for name in sorted(table.columns)]


def encode(variables: list[Variable], table: pd.DataFrame) -> np.ndarray:
    """Return the records as a matrix shaped (variables, records), with NaN for blanks.

    Such a matrix is called `raw` throughout micad.
    """
    return np.array([variable.encode(table) for variable in variables], dtype=float)


def weekdays(days: np.ndarray) -> np.ndarray:
    """Return the weekday of each encoded date, from 0 for Monday to 6; NaN for a blank."""
    return (np.floor(days) + _THURSDAY) % 7


def scramble(bits: np.ndarray) -> np.ndarray:
    """Return a well-mixed hash of each uint64, by SplitMix64's finaliser."""
    bits = bits + _GOLDEN_RATIO
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def record_hashes(frame: pd.DataFrame) -> np.ndarray:
    """Return a uint64 for each record's values: the same in any run, chunk and order of columns.

    Review sheets name records by it, so its bits are part of the stored format.
    """
    table = as_table(frame)
    return combine_hashes((cell_hashes(table[name]) for name in sorted(table.columns)), len(table))


def combine_hashes(columns: Iterable[np.ndarray], records: int) -> np.ndarray:
    """Return one hash for each of the `records`, from the `cell_hashes` of its columns in order.

    Its bits are part of the stored format.
    """
    hashes = np.zeros(records, dtype=np.uint64)
    for cells in columns:
        hashes = hash_array(hashes * _GOLDEN_RATIO + cells + _GOLDEN_RATIO)
    return hashes


def cell_hashes(values: pd.Series) -> np.ndarray:
    """Return a uint64 for each value, whatever its letter case or number type; 0 for a blank.

    Its bits are part of the stored format.
    """
    kind = kind_of(values)
    if kind == "number":
        hashes = _hash_numbers(values)
    elif kind == "date":
        hashes = hash_array(values.dt.as_unit("us").array.asi8)
    else:
        hashes = _hash_levels(values)
    return np.where(values.isna(), np.uint64(0), hashes + _GOLDEN_RATIO)


def _hash_numbers(values: pd.Series) -> np.ndarray:
    """Return a hash of each number, which is the same for an integer and the equal float."""
    if values.dtype.kind not in "iu":
        return hash_array(values.to_numpy(float, na_value=np.nan) + 0.0)  # -0.0 becomes 0.0
    integers = values.to_numpy("int64", na_value=0)
    fits_a_float = np.abs(integers) <= _MAX_EXACT_INTEGER  # a long id does not
    return np.where(fits_a_float, hash_array(integers.astype(float)), hash_array(integers))


def _hash_levels(values: pd.Series) -> np.ndarray:
    """Return a hash of each category's key. A blank is hashed as empty text."""
    codes, keys = factorize_keys(values)
    keys_and_blank = np.append(np.asarray(keys, object), np.array([""], object))
    return hash_array(keys_and_blank, categorize=False)[codes]

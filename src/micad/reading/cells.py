"""Cells as Arrow arrays: from Python objects, to text, and what counts as blank."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Marks for a missing value. Among categories only the first set is blank: NA may be Namibia.
MARKS = ("?", "#N/A", "\\N")
BLANK_WORDS = frozenset(
    {"?", "??", "-", "--", "---", "–", "—", ".", "..", "...", "\\n", "na", "n/a", "n.a.", "n.a"}
    | {"nan", "-nan", "nat", "<na>", "null", "(null)", "none", "nil", "missing", "(blank)"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_SPACES = " \t\r\n\v\f\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
_NO_TEXT = pa.scalar(None, pa.string())


@dataclass
class Block:
    """Consecutive rows of a source, as written, and why some cannot be records.

    `faults` maps a row's place in the block to a cause, which holds no value, and a full reason.
    """

    names: list[str]
    arrays: list[pa.Array]
    faults: dict[int, tuple[str, str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.arrays[0]) if self.arrays else 0


def is_text(array: pa.Array) -> bool:
    """Whether `array` holds strings."""
    return bool(array.type == pa.string())


def is_numeric(array: pa.Array) -> bool:
    """Whether `array` holds integers or floats."""
    return bool(pa.types.is_integer(array.type) or pa.types.is_floating(array.type))


def flags(array: pa.Array) -> np.ndarray:
    """Return a boolean array for numpy, with False for blanks."""
    return np.asarray(array.fill_null(False))


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return which of `texts` match the whole of `pattern`, in any letter case."""
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True))


def on_distinct(array: pa.Array, function: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply `function` once to each distinct value, and spread the results over the rows."""
    encoded = array.dictionary_encode()
    return function(encoded.dictionary).take(encoded.indices)


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `array` as one of: text, integers, float64, booleans, naive timestamps, durations."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return plain(array.dictionary_decode())
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_duration(kind):
        return array
    if types.is_floating(kind):
        return array.cast(pa.float64())
    if types.is_timestamp(kind) or types.is_date(kind):
        return array.cast(pa.timestamp("us"), safe=False)
    if types.is_decimal(kind):
        text = array.cast(pa.string())
        return text.cast(pa.float64()) if kind.scale else text
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return array.cast(pa.string())
    return from_objects(array.to_pylist())


def from_objects(values: Sequence[Any]) -> pa.Array:
    """Return Python objects as numbers where they all are, and otherwise as text."""
    kinds = set(map(type, values)) - {type(None)}
    if Decimal in kinds:
        return from_objects([_undecimal(value) for value in values])
    try:
        if kinds <= {str}:
            return pa.array(values, pa.string())
        if kinds <= {int, float}:
            return pa.array(values, pa.float64() if float in kinds else pa.int64())
    except (OverflowError, ValueError):
        pass  # integers too long for a number type keep their digits as text
    texts = (None if value is None else cell_text(value) for value in values)
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def cell_text(value: Any) -> str:
    """Return one cell as a person would write it."""
    if isinstance(value, float):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, timedelta):
        return cell_text(value.total_seconds())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, dict | list):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def as_text(array: pa.Array) -> pa.Array:
    """Return a plain array as text; whole floats lose their `.0`."""
    if is_text(array):
        return array
    if pa.types.is_integer(array.type):
        return array.cast(pa.string())
    if pa.types.is_timestamp(array.type):
        pattern = r"( 00:00:00)?\.0+$"
        return on_distinct(
            array, lambda stamps: pc.replace_substring_regex(stamps.cast(pa.string()), pattern, "")
        )
    if pa.types.is_floating(array.type):
        # Within these sizes Arrow writes the same shortest digits as Python, and far faster.
        size = np.abs(np.asarray(array))
        odd = ((size < 1e-4) | ~(size < 1e10)) & flags(array.is_valid())
        texts = array.cast(pa.string())
        return pc.replace_with_mask(texts, odd, _texts(array.filter(odd))) if odd.any() else texts
    return _texts(array)


def _texts(array: pa.Array) -> pa.Array:
    return on_distinct(
        array, lambda values: pa.array(map(cell_text, values.to_pylist()), pa.string())
    )


def tidy(array: pa.Array) -> pa.Array:
    """Return a plain array with text trimmed, and with null for empty text and NaN."""
    if is_text(array):
        array = pc.utf8_trim(array, _SPACES)
        blank = pc.equal(pc.binary_length(array), 0)
    elif pa.types.is_floating(array.type):
        blank = pc.is_nan(array)
    else:
        return array
    return pc.if_else(blank, pa.scalar(None, array.type), array) if blank.true_count else array


def without_marks(texts: pa.Array) -> pa.Array:
    """Return categories with null for the marks that can only mean a missing value."""
    marked = pc.is_in(texts, pa.array(MARKS))
    return pc.if_else(marked, _NO_TEXT, texts) if marked.true_count else texts


def blank_words(texts: pa.Array) -> np.ndarray:
    """Return which of `texts` stand for a missing number or date."""
    return flags(pc.is_in(pc.utf8_lower(texts), pa.array(BLANK_WORDS)))


def empty_rows(arrays: Sequence[pa.Array]) -> np.ndarray:
    """Return which rows have no filled cell."""
    empty = np.ones(len(arrays[0]), bool)
    for array in arrays:
        if not empty.any():
            break
        empty &= flags(tidy(array).is_null())
    return empty


def to_series(array: pa.Array) -> pd.Series:
    """Return a pandas column in which integers stay exact beside blanks."""
    if pa.types.is_integer(array.type) and array.null_count:
        signed = pa.types.is_signed_integer(array.type)
        return array.to_pandas(
            types_mapper=lambda _: pd.Int64Dtype() if signed else pd.UInt64Dtype()
        )
    return array.to_pandas()


def _undecimal(value: Any) -> Any:
    if not isinstance(value, Decimal):
        return value
    return int(value) if value.is_finite() and value == int(value) else float(value)

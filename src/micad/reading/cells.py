"""Cells as Arrow arrays: from Python objects, to text, and what counts as blank."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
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
_SPACES = " \t\r\n\v\f\0\x1a\xa0\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
# The letters of most scripts. A pattern compiles many times faster with these than with \pL.
LETTERS = r"a-zA-Zµ\x{c0}-\x{1fff}\x{3040}-\x{d7ff}"
NO_TEXT = pa.scalar(None, pa.string())
STAMP = pa.timestamp("us")
FIRST_DAY, LAST_DAY = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")
# Typed numbers among text. Each keeps its value, so that no decimal mark can change it.
MIXED = pa.struct([("text", pa.string()), ("number", pa.float64())])

Choices = dict[str, Any]  # how a source was read: its format, encoding, sheet and so on
Faults = dict[int, tuple[str, str]]
# Given a query's column names and its rows, it yields the rows to read.
Sift = Callable[[list[str], Iterable[Sequence[Any]]], Iterator[Any]]


@dataclass
class Block:
    """Consecutive rows of a source, as written, and why some cannot be records.

    `faults` maps a row's place in the block to a cause, which holds no value, and a full reason.
    `sheet` tells apart the tables of one workbook.
    """

    names: list[str]
    arrays: list[pa.Array]
    faults: Faults = field(default_factory=dict)
    sheet: str = ""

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


def text_bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the UTF-8 of all `texts`, and the offsets that part them, without a copy."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def on_distinct(array: pa.Array, function: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply `function` once to each distinct value, and spread the results over the rows."""
    encoded = array.dictionary_encode()
    return function(encoded.dictionary).take(encoded.indices)


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `array` as text, integers, float64, MIXED, booleans, naive timestamps or durations."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return plain(array.dictionary_decode())
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_duration(kind):
        return array
    if types.is_floating(kind):  # a float32 by its shortest digits, so that 0.2 stays 0.2
        return (array.cast(pa.string()) if kind == pa.float32() else array).cast(pa.float64())
    if types.is_timestamp(kind) or types.is_date(kind):
        return _stamps(array)
    if types.is_decimal(kind):
        texts = array.cast(pa.string())
        numbers = texts.cast(pa.float64())
        if kind.scale and not (np.abs(np.asarray(numbers)) >= 1e15).any():
            return numbers
        texts = pc.replace_substring_regex(texts, r"\.0+$|^(0)E-\d+$", r"\1")
        return _mixed(texts, numbers) if kind.scale else texts
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return array.cast(pa.string())
    return from_objects(array.to_pylist())


def _stamps(array: pa.Array) -> pa.Array:
    """Return timestamps, or text if a year lies outside 1 to 9999: that cell is then a stray."""
    moments = array.to_numpy(zero_copy_only=False)
    days = moments.astype("M8[D]")
    if not ((days < FIRST_DAY) | (days > LAST_DAY)).any():
        return array.cast(STAMP, safe=False)
    texts = pa.array(np.datetime_as_string(moments), pa.string(), mask=np.isnat(moments))
    return _without_idle_zeros(pc.replace_substring(texts, "T", " "))


def _without_idle_zeros(stamps: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(stamps, r"( 00:00:00)?\.0+$", "")


def _mixed(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays([texts, numbers], fields=list(MIXED), mask=texts.is_null())


def from_objects(values: Sequence[Any]) -> pa.Array:
    """Return Python objects as numbers or timestamps where they all are, else as text or MIXED."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, Decimal | np.number) for kind in kinds - {np.timedelta64}):
        return from_objects([_builtin(value) for value in values])
    try:
        if kinds <= {str}:
            return pa.array(values, pa.string())
        if kinds <= {int, float}:
            return pa.array(values, pa.float64() if float in kinds else pa.int64())
    except (OverflowError, ValueError):
        pass  # integers too long for a number type keep their digits as text
    if kinds <= {date, datetime}:
        days = (datetime(v.year, v.month, v.day) if type(v) is date else v for v in values)
        return plain(pa.array(days, STAMP))
    words = (None if value is None else cell_text(value) for value in values)
    texts = pa.array([word and word.encode(errors="replace") for word in words], pa.string())
    if not kinds & {float, timedelta}:
        return texts
    typed = pa.array([type(value) in (float, timedelta) for value in values])
    return _mixed(texts, pc.if_else(typed, tidy(texts), NO_TEXT).cast(pa.float64()))


def cell_text(value: Any) -> str:
    """Return one cell as a person would write it."""
    if isinstance(value, float):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, timedelta):
        return cell_text(value.total_seconds())
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, dict | list):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def as_text(array: pa.Array) -> pa.Array:
    """Return a plain array as text; whole floats lose their `.0`."""
    if is_text(array):
        return array
    if array.type == MIXED:
        return array.flatten()[0]
    if pa.types.is_integer(array.type):
        return array.cast(pa.string())
    if pa.types.is_timestamp(array.type):
        return on_distinct(array, lambda stamps: _without_idle_zeros(stamps.cast(pa.string())))
    if pa.types.is_floating(array.type):
        # Within these sizes Arrow writes the same shortest digits as Python, and far faster.
        size = np.abs(np.asarray(array))
        odd = ((size < 1e-4) | ~(size < 1e10)) & flags(array.is_valid())
        texts = array.cast(pa.string())
        return pc.replace_with_mask(texts, odd, _texts(array.filter(odd))) if odd.any() else texts
    return _texts(array)


def _texts(array: pa.Array) -> pa.Array:
    return on_distinct(array, lambda cells: pa.array(map(cell_text, cells.to_pylist()), "str"))


def tidy(array: pa.Array) -> pa.Array:
    """Return a plain array with text trimmed, and with null for empty text and NaN."""
    if array.type == MIXED:
        return _mixed(tidy(as_text(array)), array.flatten()[1])
    if is_text(array):
        data, _ = text_bytes(array)
        if data.min(initial=33) <= 32 or data.max(initial=0) > 127:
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
    return pc.if_else(marked, NO_TEXT, texts) if marked.true_count else texts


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
    if array.type == MIXED:
        array = as_text(array)
    if pa.types.is_integer(array.type) and array.null_count:
        exact = pd.Int64Dtype() if pa.types.is_signed_integer(array.type) else pd.UInt64Dtype()
        return array.to_pandas(types_mapper=lambda _: exact)
    return array.to_pandas()


def _builtin(value: Any) -> Any:
    """Return a Decimal or a numpy number as an int or a float, by the digits that it shows."""
    if isinstance(value, np.complexfloating):
        return str(value)
    if not isinstance(value, Decimal | np.number) or isinstance(value, np.timedelta64):
        return value
    number = Decimal(str(value))
    return int(number) if number.is_finite() and number == int(number) else float(number)

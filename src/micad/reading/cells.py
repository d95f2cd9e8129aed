"""Converting cells between Python objects, Arrow arrays, text and pandas.

The reader works on *plain* arrays, which have one of a few types (see `to_plain_array`). A *tidy*
array is a plain one whose text is trimmed and whose blanks are null (see `tidy`).
"""

import json
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import (
    FIRST_DAY,
    LAST_DAY,
    MIXED,
    NULL_TEXT,
    TIMESTAMP,
    is_text,
    map_distinct,
    null_where,
    text_bytes,
    to_mask,
)

_SPACES = " \t\r\n\v\f\0\x1a\xa0\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
_LAST_ASCII = 127
# From this size on, a float64 cannot hold every digit of a decimal.
_INEXACT_SIZE = 1e15
# Between these sizes Arrow writes the same shortest digits as Python, and far faster.
_SMALLEST_ARROW_FLOAT = 1e-4
_LARGEST_ARROW_FLOAT = 1e10


def to_plain_array(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return any Arrow array in one of the few types that the reader works on.

    These are string, the integers, float64, MIXED, bool, TIMESTAMP and the durations.
    """
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return to_plain_array(array.dictionary_decode())
    if pa.types.is_integer(data_type) or pa.types.is_boolean(data_type):
        return array
    if pa.types.is_duration(data_type):
        return array
    if data_type == pa.float32():  # by its shortest digits, so that 0.2 stays 0.2
        return array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(data_type):
        return array.cast(pa.float64())
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        return _plain_timestamps(array)
    if pa.types.is_decimal(data_type):
        return _plain_decimals(array)
    if data_type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return array.cast(pa.string())
    return from_objects(array.to_pylist())


def _plain_timestamps(array: pa.Array) -> pa.Array:
    """Return dates or times as TIMESTAMP, or as text if any year lies outside 1 to 9999.

    The text is parsed later, and only the cells with such a year become strays. A time in a
    zone is that zone's local time, so that its day is the one that its owner sees.
    """
    if pa.types.is_timestamp(array.type) and array.type.tz:
        array = pa.array(array.to_pandas().dt.tz_localize(None))
    moments = array.to_numpy(zero_copy_only=False)
    days = moments.astype("M8[D]")
    if not ((days < FIRST_DAY) | (days > LAST_DAY)).any():
        return array.cast(TIMESTAMP, safe=False)
    texts = pa.array(np.datetime_as_string(moments), pa.string(), mask=np.isnat(moments))
    return _shorten_timestamps(pc.replace_substring(texts, "T", " "))


def _plain_decimals(array: pa.Array) -> pa.Array:
    """Return decimals without losing a digit.

    A type without decimal places becomes text, since it may hold long ids. Any other becomes
    float64, or MIXED if a value is too large for that.
    """
    has_decimal_places = bool(array.type.scale)
    texts = array.cast(pa.string())
    numbers = texts.cast(pa.float64())
    if has_decimal_places and not (np.abs(np.asarray(numbers)) >= _INEXACT_SIZE).any():
        return numbers
    texts = pc.replace_substring_regex(texts, r"\.0+$|^(0)E-\d+$", r"\1")
    return _mixed_array(texts, numbers) if has_decimal_places else texts


def _shorten_timestamps(texts: pa.Array) -> pa.Array:
    """Return timestamps in text without a fraction of zero, and without a time of midnight."""
    return pc.replace_substring_regex(texts, r"( 00:00:00)?\.0+$", "")


def _mixed_array(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """Return a MIXED array, which is null where its text is."""
    return pa.StructArray.from_arrays([texts, numbers], fields=list(MIXED), mask=texts.is_null())


def from_objects(values: Sequence[Any]) -> pa.Array:
    """Return Python objects as a plain array.

    It holds numbers or timestamps if all the objects are such. Otherwise it holds text, or MIXED
    if there are floats or durations among the objects.
    """
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(cls, Decimal | np.number) for cls in types - {np.timedelta64}):
        return from_objects([_as_builtin_number(value) for value in values])
    try:
        if types <= {str}:
            return pa.array(values, pa.string())
        if types <= {int, float}:
            return pa.array(values, pa.float64() if float in types else pa.int64())
    except (OverflowError, ValueError):
        pass  # integers too long for a number type keep their digits as text
    if types <= {date, datetime}:
        moments = (
            datetime(value.year, value.month, value.day) if type(value) is date else value
            for value in values
        )
        return to_plain_array(pa.array(moments, TIMESTAMP))

    # Encoding replaces lone surrogates, which Arrow would refuse.
    encoded = [
        None if value is None else cell_text(value).encode(errors="replace") for value in values
    ]
    texts = pa.array(encoded, pa.string())
    if not types & {float, timedelta}:
        return texts
    is_number = pa.array([type(value) in (float, timedelta) for value in values])
    numbers = pc.if_else(is_number, tidy(texts), NULL_TEXT).cast(pa.float64())
    return _mixed_array(texts, numbers)


def _as_builtin_number(value: Any) -> Any:
    """Return a Decimal or a numpy number as an int or a float, by the digits that it shows.

    A complex number becomes text, and any other value is returned as it is.
    """
    if isinstance(value, np.complexfloating):
        return str(value)
    if not isinstance(value, Decimal | np.number) or isinstance(value, np.timedelta64):
        return value
    number = Decimal(str(value))
    if number.is_finite() and number == int(number):
        return int(number)
    return float(number)


def cell_text(value: Any) -> str:
    """Return one Python value as a person would write it: 3.0 as `3`, and NaN as empty text."""
    if isinstance(value, float):
        if np.isnan(value):
            return ""
        return str(int(value) if value.is_integer() else value)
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
    """Return a plain array as strings, each written as `cell_text` writes it."""
    if is_text(array):
        return array
    if array.type == MIXED:
        texts, _ = array.flatten()
        return texts
    if pa.types.is_integer(array.type):
        return array.cast(pa.string())
    if pa.types.is_timestamp(array.type):
        return map_distinct(array, lambda moments: _shorten_timestamps(moments.cast(pa.string())))
    if pa.types.is_floating(array.type):
        return _floats_as_text(array)
    return _as_text_in_python(array)


def _floats_as_text(floats: pa.Array) -> pa.Array:
    """Return floats as text. Arrow writes those of ordinary size, and Python the rest."""
    sizes = np.abs(np.asarray(floats))
    is_ordinary = (sizes >= _SMALLEST_ARROW_FLOAT) & (sizes < _LARGEST_ARROW_FLOAT)
    needs_python = ~is_ordinary & to_mask(floats.is_valid())
    texts = floats.cast(pa.string())
    if not needs_python.any():
        return texts
    replacements = _as_text_in_python(floats.filter(needs_python))
    return pc.replace_with_mask(texts, needs_python, replacements)


def _as_text_in_python(array: pa.Array) -> pa.Array:
    """Return an array as text, by calling `cell_text` on each distinct value."""
    return map_distinct(array, lambda cells: pa.array(map(cell_text, cells.to_pylist()), "str"))


def tidy(array: pa.Array) -> pa.Array:
    """Return a plain array with its text trimmed, and with null for empty text and NaN."""
    if array.type == MIXED:
        texts, numbers = array.flatten()
        return _mixed_array(tidy(texts), numbers)
    if is_text(array):
        data, _ = text_bytes(array)
        # Visible ASCII alone needs no trimming, and a look at the bytes is far cheaper.
        if len(data) and (data.min() <= ord(" ") or data.max() > _LAST_ASCII):
            array = pc.utf8_trim(array, _SPACES)
        return null_where(pc.equal(pc.binary_length(array), 0), array)
    if pa.types.is_floating(array.type):
        return null_where(pc.is_nan(array), array)
    return array


def to_series(array: pa.Array) -> pd.Series:
    """Return a plain array as a pandas column, in which integers stay exact beside blanks."""
    if array.type == MIXED:
        array = as_text(array)
    if pa.types.is_integer(array.type) and array.null_count:
        dtype = pd.Int64Dtype() if pa.types.is_signed_integer(array.type) else pd.UInt64Dtype()
        return array.to_pandas(types_mapper=lambda _: dtype)
    return array.to_pandas()

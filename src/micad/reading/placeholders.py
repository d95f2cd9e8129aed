"""Numbers and dates that stand for "none", such as -999 and 9999-12-31.

The shares and factors here are rules of thumb.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import LETTERS, fullmatch, null_where
from micad.reading.blanks import is_blank_word
from micad.reading.cells import as_text
from micad.reading.dates import parse_in_both_orders

# Text that has a date's form but is no day, such as 0000-00-00.
NO_DATE = r"[0 :./t-]*0|9{8}|9999-99-99|99[./]99[./]9999|10000-01-01.*"
# Runs of nines, eights or sevens, and the limits of integer types.
_PLACEHOLDER_DIGITS = (
    r"(9[,. ']?)+9[78]?|8{3,}|7{3,}|3276[78]|65535|214748364[78]|4294967295|\d{20,}"
)
# Those, -1 or -9, also with decimals, a currency or a unit.
_PLACEHOLDER_NUMBER = (
    rf"([{LETTERS}]+ )?\p{{Sc}}? ?(-[19]|-?\p{{Sc}}?({_PLACEHOLDER_DIGITS}))([.,](0+|9+|25))?"
    rf"( ?[%\p{{Sc}}]| \D+|[{LETTERS}]{{2,}})?"
)
# Placeholder days lie at or beyond the ends of 32-bit Unix time.
_FIRST_ORDINARY_YEAR = np.datetime64("1971")
_FIRST_REMOTE_YEAR = np.datetime64("2038")

# A placeholder is a convention, so it is frequent. A rare one is a wrong value.
_MIN_NUMBER_SHARE = 0.02
_MIN_DATE_SHARE = 0.005
_MIN_COUNT = 3
_MIN_OTHER_VALUES = 3  # different ones; fewer have no range to lie outside of
_TAIL_DIVISOR = 50  # the usual range leaves out one value in this many at each end

# A day is isolated if it is this many times as frequent as all its neighbours together.
_ISOLATION_FACTOR = 10
_SAME_DAY = np.timedelta64(2, "D")  # a time zone may shift a placeholder by a day or two
_NEIGHBOURHOOD = np.timedelta64(15 * 365, "D")

# How far outside the usual range a number must lie, in widths of that range.
_WIDTHS_ABOVE = 8
_WIDTHS_BELOW = 3
_PRICES_TO_LOOK_AT = 500
_MAX_SHARE_ENDING_IN_9 = 0.3  # above it, 999 is a price among 19 and 49
_MAX_MIRRORED_SHARE = 0.01  # above it, -99 is the refund of a frequent 99
_SMALLEST_RUN_OF_NINES = 99
_MIN_FLOOR_FOR_MINUS_ONE = 5  # -1 and -9 may be real in a column that comes closer to zero


def find_placeholders(values: pa.Array) -> tuple[str, ...]:
    """Return, as text, the numbers or days in a sample that stand for "none".

    These are frequent, have a placeholder's form, and lie far from all the other values.
    """
    are_dates = pa.types.is_timestamp(values.type)
    cells = np.asarray(_without_time_of_day(values.drop_null()))
    distinct, counts = np.unique(cells, return_counts=True)
    min_share = _MIN_DATE_SHARE if are_dates else _MIN_NUMBER_SHARE
    frequent = distinct[counts >= max(min_share * len(cells), _MIN_COUNT)]
    suspects = frequent[_has_placeholder_form(as_text(pa.array(frequent)), dates=are_dates)]
    others = cells[~np.isin(cells, suspects)]
    if not len(suspects) or len(np.unique(others)) < _MIN_OTHER_VALUES:
        return ()

    tail = len(others) // _TAIL_DIVISOR
    low, high = np.sort(others)[[tail, -1 - tail]]
    outside = [suspect for suspect in suspects if not low <= suspect <= high]
    if are_dates:
        placeholders = [day for day in outside if _is_isolated_day(day, cells)]
    else:
        placeholders = [number for number in outside if _is_far_outside(number, cells, low, high)]
    return tuple(as_text(pa.array(np.array(placeholders, cells.dtype))).to_pylist())


def without_placeholders(values: pa.Array, placeholders: tuple[str, ...]) -> pa.Array:
    """Return numbers or timestamps with null for the placeholders."""
    if not placeholders:
        return values
    typed_placeholders = pa.array(placeholders).cast(values.type)
    return null_where(pc.is_in(_without_time_of_day(values), typed_placeholders), values)


def means_none(texts: pa.Array, *, dates: bool) -> np.ndarray:
    """Return a mask of the texts that are a blank word or have a placeholder's form.

    Of the cells that were read as no value, these are the ones that are no strays.

    Args:
        texts: The cells.
        dates: True in a column of dates, and False in one of numbers.
    """
    return is_blank_word(texts) | _has_placeholder_form(texts, dates=dates)


def _without_time_of_day(values: pa.Array) -> pa.Array:
    """Return timestamps at the midnight of their day, and numbers as they are."""
    return pc.floor_temporal(values, unit="day") if pa.types.is_timestamp(values.type) else values


def _has_placeholder_form(texts: pa.Array, *, dates: bool) -> np.ndarray:
    """Return a mask of the texts that are a run of nines, a type's limit, or a remote day."""
    if not dates or not len(texts):
        return fullmatch(texts, _PLACEHOLDER_NUMBER)
    day_first, month_first = parse_in_both_orders(texts)
    days = np.where(np.isnat(day_first), month_first, day_first)
    # An early day that only one order can read may be a real one, written the other way round.
    in_both_orders = np.isnat(day_first) == np.isnat(month_first)
    ends_a_year = fullmatch(texts, r"(3[01]\D+12|12\D+3[01])\D.*")
    is_early = (days < _FIRST_ORDINARY_YEAR) & (in_both_orders | ends_a_year)
    return is_early | (days >= _FIRST_REMOTE_YEAR) | fullmatch(texts, NO_DATE)


def _is_isolated_day(day: np.datetime64, days: np.ndarray) -> bool:
    """Return True if few of the column's other `days` lie within years of this one."""
    gaps = np.abs(days - day)
    neighbours = ((gaps > _SAME_DAY) & (gaps < _NEIGHBOURHOOD)).sum()
    return bool(_ISOLATION_FACTOR * neighbours < (days == day).sum())


def _is_far_outside(number: float, numbers: np.ndarray, low: float, high: float) -> bool:
    """Return True if a number outside the usual range is too far out to be a real value.

    Args:
        number: The suspected placeholder.
        numbers: All the sampled numbers of the column.
        low: The lower end of the usual range.
        high: Its upper end.
    """
    width = high - low
    if number > high:
        usual = as_text(pa.array(numbers[numbers <= high][:_PRICES_TO_LOOK_AT]))
        are_prices = fullmatch(usual, ".*9").mean() > _MAX_SHARE_ENDING_IN_9
        return bool(number - high > _WIDTHS_ABOVE * width and not are_prices)
    if number > 0 or (numbers == -number).mean() > _MAX_MIRRORED_SHARE:
        return False
    if number <= -_SMALLEST_RUN_OF_NINES:
        return bool(low >= 0 or low - number > _WIDTHS_BELOW * width)
    return bool(low >= _MIN_FLOOR_FOR_MINUS_ONE)

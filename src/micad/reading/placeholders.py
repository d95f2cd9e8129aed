"""Numbers and dates that stand for "none", such as -999 and 9999-12-31."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import LETTERS, as_text, blank_words, matches
from micad.reading.dates import by_both_orders

NO_DATE = r"[0 :./t-]*0|9{8}|9999-99-99|99[./]99[./]9999|10000-01-01.*"
_DIGITS = r"(9[,. ']?)+9[78]?|8{3,}|7{3,}|3276[78]|65535|214748364[78]|4294967295|\d{20,}"
_NUMBER = (
    rf"([{LETTERS}]+ )?\p{{Sc}}? ?(-[19]|-?\p{{Sc}}?({_DIGITS}))([.,](0+|9+|25))?"
    rf"( ?[%\p{{Sc}}]| \D+|[{LETTERS}]{{2,}})?"
)
_NEAR = np.timedelta64(15 * 365, "D")


def find_placeholders(values: pa.Array) -> tuple[str, ...]:
    """Return the sampled numbers or days that are frequent and lie far from all the others.

    A rare one is no convention but a wrong value, and stays for the checks to find.
    """
    dates = pa.types.is_timestamp(values.type)
    cells = np.asarray(_comparable(values.drop_null()))
    distinct, counts = np.unique(cells, return_counts=True)
    frequent = distinct[counts >= max((0.005 if dates else 0.02) * len(cells), 3)]
    suspects = frequent[_could_be(as_text(pa.array(frequent)), dates)]
    rest = cells[~np.isin(cells, suspects)]
    if not len(suspects) or len(np.unique(rest)) < 3:
        return ()
    low, high = np.sort(rest)[[len(rest) // 50, -1 - len(rest) // 50]]
    apart = _date_apart if dates else _number_apart
    found = [s for s in suspects if not low <= s <= high and apart(s, cells, low, high)]
    return tuple(as_text(pa.array(np.array(found, cells.dtype))).to_pylist())


def without_placeholders(values: pa.Array, placeholders: tuple[str, ...]) -> pa.Array:
    """Return numbers or timestamps with null for the `placeholders`."""
    if not placeholders:
        return values
    marked = pc.is_in(_comparable(values), pa.array(placeholders).cast(values.type))
    return pc.if_else(marked, pa.scalar(None, values.type), values)


def means_none(texts: pa.Array, *, dates: bool) -> np.ndarray:
    """Return which of `texts`, all read as no value, say "none" and are no strays."""
    return blank_words(texts) | _could_be(texts, dates)


def _comparable(values: pa.Array) -> pa.Array:
    return pc.floor_temporal(values, unit="day") if pa.types.is_timestamp(values.type) else values


def _could_be(texts: pa.Array, dates: bool) -> np.ndarray:
    """Which of `texts` have a placeholder's form: a run of nines, a type's limit, a remote day."""
    if not dates or not len(texts):
        return matches(texts, _NUMBER)
    day, month = by_both_orders(texts)
    either = np.where(np.isnat(day), month, day)
    # A real date in the other order of day and month is a stray.
    sure = (np.isnat(day) == np.isnat(month)) | matches(texts, r"(3[01]\D+12|12\D+3[01])\D.*")
    remote = (either >= np.datetime64("2038")) | (sure & (either < np.datetime64("1971")))
    return remote | matches(texts, NO_DATE)


def _date_apart(day: np.datetime64, cells: np.ndarray, *_: np.datetime64) -> bool:
    gaps = np.abs(cells - day)
    neighbours = (gaps > np.timedelta64(2, "D")) & (gaps < _NEAR)
    return bool(10 * neighbours.sum() < (cells == day).sum())


def _number_apart(number: float, cells: np.ndarray, low: float, high: float) -> bool:
    if number > high:
        # 999 among 19 and 49 is a price.
        prices = matches(as_text(pa.array(cells[cells <= high][:500])), ".*9").mean() > 0.3
        return bool(number - high > 8 * (high - low) and not prices)
    if number > 0 or (cells == -number).mean() > 0.01:  # -99 beside many of 99 is a refund
        return False
    impossible = low >= (0 if number <= -99 else 5)
    return bool(impossible or (number <= -99 and low - number > 3 * (high - low)))

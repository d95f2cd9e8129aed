"""Numbers as people write them."""

import unicodedata
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import LETTERS, MIXED, flags, is_numeric, is_text, matches, on_distinct

Mark = Literal[".", ","]
Units = tuple[tuple[str, float], ...]

CLOCK = r"\d{1,4}:[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?"
_DURATION = r"-?\d+ days?,? \+?\d+:\d\d:[\d.]+|(?-i:P(\d+D)?T([\d.]+[HMS])+)|\d+h \d+m(in)?( \d+s)?"
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|HUF|TRY|BRL|MXN|ZAR"
_SIGN = r"(?:US|[RACS]|AU|CA|NZ|HK)?\p{Sc}"
# Letters count as a currency only beside a space: CAD1042 is a code.
_BEFORE = rf"^([-+(]?) ?(?:{_SIGN} ?|(?:{_CODES}|[kK]r\.?|Rs\.?) )"
_AFTER = rf"(?: ?(?:\p{{Sc}}|%)| (?:{_CODES}|kr\.?|zł|Kč|TL))([-)]?)$"
# A number between words. A word is part of an affix; signs and brackets stay with the number.
_AFFIXED = (
    rf"^(?P<open>[-+(]?)(?P<before>[{LETTERS}][{LETTERS}./]*\p{{Sc}}?)? ?"
    r"(?P<number>[-+(\p{Sc} ]*\.?\d(?:[\d.,' ]*\d)?\)?) ?"
    rf"(?P<after>[{LETTERS}°‰\"/][^\d()]*[23]?)?(?P<close>\)?)$"
)
SCALES = {"#k": 1e3, "#m": 1e6, "#mn": 1e6, "#b": 1e9, "#bn": 1e9, "#万": 1e4, "#億": 1e8}
_NARROW = {"−": "-", "–": "-", "’": "'", "\u200e": "", "\u200f": ""}
_SIDES = {"#dr": 1.0, "#cr": -1.0}  # debit and credit


def parse_numbers(array: pa.Array, decimal: Mark | None, units: Units = ()) -> pa.Array:
    """Return a tidy array as float64, with null for whatever is not a number.

    Durations and times of day become seconds, and 12% is 12. `units` are the column's own affixes.
    """
    if array.type == MIXED:
        texts, numbers = array.flatten()
        return pc.coalesce(numbers, parse_numbers(texts, decimal, units))
    if is_numeric(array) or pa.types.is_boolean(array.type):
        return array.cast(pa.float64(), safe=False)
    if pa.types.is_duration(array.type):
        seconds = array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
        return pa.array(seconds, from_pandas=True)
    if not is_text(array):
        return pa.nulls(len(array), pa.float64())
    if decimal != ",":
        try:
            array[:100].cast(pa.float64())  # Arrow is slow to fail on a whole column
            return array.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    return on_distinct(array, lambda texts: _parse(texts, decimal or ".", units))


def split_affixes(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return each text's affix, such as `#kg` or `aed#`, and its number; null if it has none."""
    parts = pc.extract_regex(pc.replace_substring_regex(_narrow(texts), " +", " "), _AFFIXED)
    opening, before, number, after, closing = parts.flatten()
    affixes = pc.utf8_lower(pc.binary_join_element_wise(before, after, "#"))
    numbers = pc.binary_join_element_wise(opening, number, closing, "")
    return pc.replace_substring_regex(affixes, r"[. ]", ""), numbers


def by_both_marks(array: pa.Array, units: Units = ()) -> np.ndarray:
    """Return the numbers as read with a decimal point and with a comma, shaped (2, cells)."""
    return np.array([parse_numbers(array, mark, units) for mark in (".", ",")])


def _parse(texts: pa.Array, decimal: Mark, units: Units) -> pa.Array:
    """Read the bare numbers at once, and spend the slower steps on the rest."""
    bare = matches(texts, rf"-?\d+(\{decimal}\d+)?")
    values = np.full(len(texts), np.nan)
    values[bare] = pc.replace_substring(texts.filter(bare), ",", ".").cast(pa.float64())
    rest = ~bare & flags(pc.less(pc.utf8_length(texts), 50))
    rest &= matches(texts, r"(.{0,8}\p{Nd}.*|[-+]?inf(inity)?|[\p{Sc} -]{2,})")
    if rest.any():
        values[rest] = _parse_dressed(texts.filter(rest), decimal)
    rest &= np.isnan(values) & ~matches(texts, r"[-\d.,/: ]*")
    if rest.any():
        values[rest] = _parse_affixed(texts.filter(rest), decimal, units)
    return pa.array(values, from_pandas=True)


def _parse_affixed(texts: pa.Array, decimal: Mark, units: Units) -> np.ndarray:
    """Read the column's own affixes, DR and CR, and a scale after a currency sign, as in $1.2K."""
    affixes, numbers = split_affixes(texts)
    factors = np.full(len(texts), np.nan)
    money = matches(numbers, r".*\p{Sc}.*")
    for known, where in ((SCALES, money), (_SIDES | dict(units), True)):
        places = pc.index_in(affixes, pa.array(list(known)))
        found = np.asarray(pa.array(list(known.values()), pa.float64()).take(places))
        factors = np.where(where & ~np.isnan(found), found, factors)
    rows = ~np.isnan(factors)
    scaled = factors[rows] * _parse_dressed(numbers.filter(rows), decimal)
    factors[rows] = np.where(factors[rows] > 1, scaled.round(4), scaled)  # 1.1 * 1e3 is not 1100
    return factors


def _parse_dressed(texts: pa.Array, decimal: Mark) -> np.ndarray:
    texts = _narrow(texts)
    for pattern, replacement in (
        (" +", " "),
        ('^="(.*)"$', r"\1"),
        (r"^'|(\d)[.,/]--?$", r"\1"),  # a spreadsheet's guard, and a dash for no cents
        (_BEFORE, r"\1"),
        (_AFTER, r"\1"),
        (r"^\( ?([^-+]*?) ?\)$", r"-\1"),
        (r"^([^-+]*\d)-$", r"-\1"),
        (r"^(?:\+|(-)) ?", r"\1"),
        (r"^-$", "0"),  # accounting formats write zero as "$ -"
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    group = "," if decimal == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
    valid = matches(texts, rf"-?(({whole}(\{decimal}\d*)?|\{decimal}\d+)(e[-+]?\d+)?|inf(inity)?)")
    digits = pc.replace_substring_regex(texts.filter(valid), f"[{group} ']", "")
    values = np.full(len(texts), np.nan)
    values[valid] = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    clock = matches(texts, CLOCK)
    values[clock] = [_seconds(text) for text in texts.filter(clock).to_pylist()]
    if (spans := matches(texts, _DURATION)).any():
        lengths = pd.to_timedelta(texts.filter(spans).to_pylist(), errors="coerce")
        values[spans] = lengths.total_seconds()
    return values


def _narrow(texts: pa.Array) -> pa.Array:
    """Return `texts` with ASCII digits, spaces and signs. NFKC alone would turn 10² into 102."""
    if flags(pc.string_is_ascii(texts)).all():
        return texts
    for wide in set("".join(texts.to_pylist())):
        narrow = _NARROW.get(wide, unicodedata.normalize("NFKC", wide))
        narrow = str(unicodedata.decimal(wide, narrow))
        if narrow != wide and unicodedata.category(wide) != "No":
            texts = pc.replace_substring(texts, wide, narrow)
    return texts


def _seconds(clock: str) -> float:
    hours, minutes, *seconds = map(float, clock.lower().rstrip(" apm").split(":"))
    if clock[-1] in "mM":
        hours = hours % 12 + 12 * (clock[-2] in "pP")
    return 3600 * hours + 60 * minutes + sum(seconds)

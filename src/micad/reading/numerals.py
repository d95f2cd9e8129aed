"""Parsing numbers as people write them.

An *affix* is the words around a number, in lower case and with `#` for the number: `12 kg` has
the affix `#kg`, and `AED 12` has `aed#`.
"""

import unicodedata
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import (
    LETTERS,
    MIXED,
    fullmatch,
    is_numeric,
    is_text,
    map_distinct,
    to_mask,
    try_cast,
)

DecimalMark = Literal[".", ","]
Units = tuple[tuple[str, float], ...]  # affixes, each with the factor that it stands for

CLOCK_TIME = r"\d{1,4}:[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?"
SCALES = {"#k": 1e3, "#m": 1e6, "#mn": 1e6, "#b": 1e9, "#bn": 1e9, "#万": 1e4, "#億": 1e8}
_DEBIT_AND_CREDIT = {"#dr": 1.0, "#cr": -1.0}

# 2 days 01:30:00, PT90M or 1h 30m.
_DURATION = r"-?\d+ days?,? \+?\d+:\d\d:[\d.]+|(?-i:P(\d+D)?T([\d.]+[HMS])+)|\d+h \d+m(in)?( \d+s)?"
_CURRENCY_CODE = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|HUF|TRY|BRL|MXN|ZAR"
_CURRENCY_SIGN = r"(?:US|[RACS]|AU|CA|NZ|HK)?\p{Sc}"
# Letters count as a currency only beside a space: CAD1042 is a code.
_CURRENCY_BEFORE = rf"^([-+(]?) ?(?:{_CURRENCY_SIGN} ?|(?:{_CURRENCY_CODE}|[kK]r\.?|Rs\.?) )"
_CURRENCY_OR_PERCENT_AFTER = rf"(?: ?(?:\p{{Sc}}|%)| (?:{_CURRENCY_CODE}|kr\.?|zł|Kč|TL))([-)]?)$"
# Patterns and their replacements, which leave digits, their marks and a leading minus.
_CLEANUPS = (
    (" +", " "),
    ('^="(.*)"$', r"\1"),  # ="007", which keeps a spreadsheet from changing a cell
    (r"^'|(\d)[.,/]--?$", r"\1"),  # '007 likewise, and 12,- for no cents
    (_CURRENCY_BEFORE, r"\1"),
    (_CURRENCY_OR_PERCENT_AFTER, r"\1"),
    (r"^\( ?([^-+]*?) ?\)$", r"-\1"),  # (12)
    (r"^([^-+]*\d)-$", r"-\1"),  # 12-
    (r"^(?:\+|(-)) ?", r"\1"),  # +12 and - 12
    (r"^-$", "0"),  # accounting formats write zero as "$ -"
)
# A number between words. The words are its affix; signs and brackets stay with the number.
_NUMBER_WITH_AFFIX = (
    rf"^(?P<open>[-+(]?)(?P<before>[{LETTERS}][{LETTERS}./]*\p{{Sc}}?)? ?"
    r"(?P<number>[-+(\p{Sc} ]*\.?\d(?:[\d.,' ]*\d)?\)?) ?"
    rf"(?P<after>[{LETTERS}°‰\"/][^\d()]*[23]?)?(?P<close>\)?)$"
)
# Only text with an early digit, an infinity or a lone "$ -" is worth the slower steps.
_MAY_BE_NUMBER = r"(.{0,8}\p{Nd}.*|[-+]?inf(inity)?|[\p{Sc} -]{2,})"
_TOO_LONG_FOR_A_NUMBER = 50  # characters
# Scaled numbers are rounded to these decimals, since 1.1 * 1e3 is not exactly 1100.
_SCALED_DECIMALS = 4
# Characters that Unicode's NFKC form leaves alone, and what they mean in a number.
_ASCII_FORMS = {"−": "-", "–": "-", "’": "'", "\u200e": "", "\u200f": ""}


def parse_numbers(array: pa.Array, decimal: DecimalMark | None, units: Units = ()) -> pa.Array:
    """Return a tidy array as float64, with null for whatever is not a number.

    Durations and times of day become seconds, and 12% is 12.

    Args:
        array: The cells.
        decimal: The decimal mark of those that are text. None counts as a point.
        units: The affixes that the column's numbers may have.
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
        numbers = try_cast(array, pa.float64())
        if numbers is not None:
            return numbers
    return map_distinct(array, lambda texts: _parse_texts(texts, decimal or ".", units))


def parse_with_both_marks(array: pa.Array, units: Units = ()) -> np.ndarray:
    """Return the numbers as read with a decimal point and with a comma, shaped (2, cells)."""
    return np.array([parse_numbers(array, ".", units), parse_numbers(array, ",", units)])


def currency_of(texts: pa.Array) -> str:
    """Return the one currency sign or code that the numbers bear; "" if none, or several."""
    pattern = rf"(?P<mark>{_CURRENCY_SIGN}|{_CURRENCY_CODE})"
    marks = pc.unique(pc.extract_regex(texts, pattern).drop_null().field("mark"))
    return marks[0].as_py() if len(marks) == 1 else ""


def split_affixes(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return each text's affix, such as `#kg`, and its number as text.

    A bare number has the affix `#`. Both are null for a text that is no number between words.
    """
    texts = pc.replace_substring_regex(_to_ascii_forms(texts), " +", " ")
    opening, before, number, after, closing = pc.extract_regex(texts, _NUMBER_WITH_AFFIX).flatten()
    affixes = pc.utf8_lower(pc.binary_join_element_wise(before, after, "#"))
    numbers = pc.binary_join_element_wise(opening, number, closing, "")
    return pc.replace_substring_regex(affixes, r"[. ]", ""), numbers


def _parse_texts(texts: pa.Array, decimal: DecimalMark, units: Units) -> pa.Array:
    """Return texts as float64. Bare digits are read first, so the slower steps see few texts."""
    is_bare = fullmatch(texts, rf"-?\d+(\{decimal}\d+)?")
    values = np.full(len(texts), np.nan)
    values[is_bare] = pc.replace_substring(texts.filter(is_bare), ",", ".").cast(pa.float64())

    is_short = to_mask(pc.less(pc.utf8_length(texts), _TOO_LONG_FOR_A_NUMBER))
    unparsed = ~is_bare & is_short & fullmatch(texts, _MAY_BE_NUMBER)
    if unparsed.any():
        values[unparsed] = _parse_formatted(texts.filter(unparsed), decimal)

    has_no_word = fullmatch(texts, r"[-\d.,/: ]*")
    unparsed &= np.isnan(values) & ~has_no_word
    if unparsed.any():
        values[unparsed] = _parse_with_affixes(texts.filter(unparsed), decimal, units)
    return pa.array(values, from_pandas=True)


def _parse_with_affixes(texts: pa.Array, decimal: DecimalMark, units: Units) -> np.ndarray:
    """Return the value of each text that has an accepted affix, and NaN for the others.

    Accepted are the column's `units`, DR and CR, and a scale after a currency sign, as in $1.2K.
    """
    affixes, numbers = split_affixes(texts)
    factors = _look_up_factors(affixes, _DEBIT_AND_CREDIT | dict(units))
    may_have_scale = np.isnan(factors) & fullmatch(numbers, r".*\p{Sc}.*")
    factors = np.where(may_have_scale, _look_up_factors(affixes, SCALES), factors)

    accepted = ~np.isnan(factors)
    scaled = factors[accepted] * _parse_formatted(numbers.filter(accepted), decimal)
    values = np.full(len(texts), np.nan)
    values[accepted] = np.where(factors[accepted] > 1, scaled.round(_SCALED_DECIMALS), scaled)
    return values


def _look_up_factors(affixes: pa.Array, factors: dict[str, float]) -> np.ndarray:
    """Return the factor of each affix, or NaN where `factors` lacks it."""
    positions = pc.index_in(affixes, pa.array(list(factors)))
    return np.asarray(pa.array(list(factors.values()), pa.float64()).take(positions))


def _parse_formatted(texts: pa.Array, decimal: DecimalMark) -> np.ndarray:
    """Return the values of numbers with grouping, currency signs or brackets, and of times.

    Times and durations become seconds. Any other text becomes NaN.
    """
    texts = _to_ascii_forms(texts)
    for pattern, replacement in _CLEANUPS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    values = _parse_grouped_digits(texts, decimal)

    is_time = fullmatch(texts, CLOCK_TIME)
    values[is_time] = [_clock_seconds(time) for time in texts.filter(is_time).to_pylist()]
    is_duration = fullmatch(texts, _DURATION)
    if is_duration.any():
        durations = pd.to_timedelta(texts.filter(is_duration).to_pylist(), errors="coerce")
        values[is_duration] = durations.total_seconds()
    return values


def _parse_grouped_digits(texts: pa.Array, decimal: DecimalMark) -> np.ndarray:
    """Return the values of numbers such as -1,234.5 or 1e3, and NaN where the grouping is wrong."""
    grouping = "," if decimal == "." else "."
    in_threes = rf"[1-9]\d{{0,2}}([{grouping} ']\d{{3}})+"
    in_lakhs = rf"[1-9]\d?([{grouping}]\d\d)+[{grouping}]\d{{3}}"  # 12,34,567, as in India
    mantissa = rf"(\d+|{in_threes}|{in_lakhs})(\{decimal}\d*)?|\{decimal}\d+"
    is_number = fullmatch(texts, rf"-?(({mantissa})(e[-+]?\d+)?|inf(inity)?)")

    ungrouped = pc.replace_substring_regex(texts.filter(is_number), f"[{grouping} ']", "")
    values = np.full(len(texts), np.nan)
    values[is_number] = pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())
    return values


def _to_ascii_forms(texts: pa.Array) -> pa.Array:
    """Return the texts with ASCII digits, spaces and signs for those of other scripts."""
    if to_mask(pc.string_is_ascii(texts)).all():
        return texts
    for character in set("".join(texts.to_pylist())):
        replacement = _ASCII_FORMS.get(character, unicodedata.normalize("NFKC", character))
        replacement = str(unicodedata.decimal(character, replacement))
        # Superscripts and fractions stay, or 10² would turn into 102.
        if replacement != character and unicodedata.category(character) != "No":
            texts = pc.replace_substring(texts, character, replacement)
    return texts


def _clock_seconds(time: str) -> float:
    """Return the seconds since midnight of a time such as `1:30`, `13:30:05` or `1:30 pm`."""
    time = time.lower()
    hours, minutes, *seconds = map(float, time.rstrip(" apm").split(":"))
    if time.endswith("am"):
        hours = hours % 12
    elif time.endswith("pm"):
        hours = hours % 12 + 12
    return 3600 * hours + 60 * minutes + sum(seconds)

"""Numbers as people write them."""

import unicodedata
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import flags, is_numeric, is_text, matches, on_distinct

Mark = Literal[".", ","]

CLOCK = r"\d{1,4}:[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?"
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|HUF|TRY|BRL|MXN|ZAR"
_SIGN = r"(?:US|[RACS]|AU|CA|NZ|HK)?\p{Sc}"
# Letters count as a currency only beside a space: CAD1042 is a code.
_BEFORE = rf"^([-+(]?) ?(?:{_SIGN} ?|(?:{_CODES}|[kK]r\.?|Rs\.?) )"
_AFTER = rf"(?: ?(?:\p{{Sc}}|%)| (?:{_CODES}|kr\.?|zł|Kč|TL))([-)]?)$"


def parse_numbers(array: pa.Array, decimal: Mark | None) -> pa.Array:
    """Return a tidy array as float64, with null for whatever is not a number.

    Durations and times of day become seconds, and 12% is 12.
    """
    if is_numeric(array) or pa.types.is_boolean(array.type):
        return array.cast(pa.float64(), safe=False)
    if pa.types.is_duration(array.type):
        seconds = array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
        return pa.array(seconds, from_pandas=True)
    if not is_text(array):
        return pa.nulls(len(array), pa.float64())
    if decimal != ",":
        try:
            return array.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    return on_distinct(array, lambda texts: _parse(texts, decimal or "."))


def decimal_votes(texts: pa.Array) -> tuple[int, int, int]:
    """Count the values that need a decimal point, need a decimal comma, or differ with the mark."""
    marked = texts.filter(pc.or_(pc.match_substring(texts, "."), pc.match_substring(texts, ",")))
    point, comma = (np.asarray(parse_numbers(marked, mark)) for mark in (".", ","))
    by_point, by_comma = ~np.isnan(point), ~np.isnan(comma)
    either = by_point & by_comma & (point != comma)
    return int((by_point & ~by_comma).sum()), int((by_comma & ~by_point).sum()), int(either.sum())


def _parse(texts: pa.Array, decimal: Mark) -> pa.Array:
    """Read the bare numbers at once, and spend the slower steps on the rest."""
    bare = matches(texts, rf"-?\d+(\{decimal}\d+)?")
    values = np.full(len(texts), np.nan)
    values[bare] = pc.replace_substring(texts.filter(bare), ",", ".").cast(pa.float64())
    rest = ~bare & matches(texts, r"(.{0,8}\p{Nd}.{0,40}|[-+]?inf(inity)?|[\p{Sc} -]{2,})")
    if rest.any():
        values[rest] = _parse_dressed(texts.filter(rest), decimal)
    return pa.array(values, from_pandas=True)


def _parse_dressed(texts: pa.Array, decimal: Mark) -> np.ndarray:
    if not flags(pc.string_is_ascii(texts)).all():
        # Not NFKC on everything, which would turn 10² into 102.
        texts = pa.array([_narrow(text) for text in texts.to_pylist()])
    for pattern, replacement in (
        (" +", " "),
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
    return values


def _narrow(text: str) -> str:
    """Return `text` with ASCII digits, spaces and signs."""
    return "".join(
        {"−": "-", "–": "-", "’": "'"}.get(char)
        or (char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char))
        for char in text
    )


def _seconds(clock: str) -> float:
    hours, minutes, *seconds = map(float, clock.lower().rstrip(" apm").split(":"))
    if clock[-1] in "mM":
        hours = hours % 12 + 12 * (clock[-2] in "pP")
    return 3600 * hours + 60 * minutes + sum(seconds)

"""The form of a column of codes: which shapes are sound, and which check digit they have."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import STRONG, findings, joined
from micad.checks.text.columns import PERVASIVE
from micad.checks.text.shapes import SCHEMES, passes, shapes_of
from micad.core.plain import stored
from micad.schemas.facts import Facts, LostZeros, WrongCheckDigit, WrongShape

_EVIDENCE = STRONG + 2  # a broken form flags its record, with a margin for a higher bar
# The chance that restored zeros are right: where the check digit then passes, or there is none.
_CONFIRMED_BY_CHECK_DIGIT, _UNCONFIRMED = 0.99, 0.9
_SCHEME_SAMPLE = 2000  # codes on which the check digits are tried; it bounds the time

# These were chosen on the tuning tables.
_FEWEST_CODES = 20  # different ones, from which a column has a form
_USUAL = 0.6  # the share of a column that its form must cover, so that a third may be dirty
_MAIN_SHAPES = 3  # that may cover this share together
_SHORTEST_CHECKED = 6  # characters of a code that may have a check digit
_FEWEST_REPEATS = 3  # of a code in another shape, for that shape to be sound
_COUNTING_GAPS = 20  # mean gaps by which the lowest number may miss a power of ten
_SHAPES_PER_CHARACTER = 4  # that one keystroke can make of a code
_MOST_WRONG_SHAPES = 25
_SHORT_CODE = 4  # characters, under which many shapes are natural


@stored
class Form:
    """The form of a column of codes.

    Attributes:
        usual: The commonest shape, such as `AA-9999`.
        shapes: Patterns that match the sound shapes. With none, any shape is sound.
        zeros: True if its codes are digits that can begin with 0.
        scheme: The name of its check digit, if it has one.
    """

    usual: str
    shapes: list[str]
    zeros: bool
    scheme: str | None

    @classmethod
    def fit(cls, texts: pd.Series) -> "Form | None":
        """Return the form of a column, or None if it holds no codes or they have no form."""
        counts = texts.value_counts()
        if len(counts) < _FEWEST_CODES:
            return None
        codes = pd.DataFrame({"count": counts, "shape": shapes_of(counts.index.to_series())})
        by_shape = codes.groupby("shape")["count"].agg(records="sum", most_repeats="max")
        by_shape = by_shape.sort_values("records")
        usual = by_shape.index[-1]
        if not _is_a_code(usual):
            return None

        form = cls(usual, [], False, _find_scheme(counts.index.to_series(), usual))
        shares = by_shape["records"] / counts.sum()
        if shares.iloc[-_MAIN_SHAPES:].sum() < _USUAL or shares.iloc[-1] < _USUAL / 2:
            return form.check_digit_only()

        usual_codes = codes["count"][codes["shape"] == usual]
        zeros = bool(usual.isdigit() and usual_codes.index.str.startswith("0").any())
        # Mistakes seldom repeat as a true code does, and one kind of them is seldom very common.
        # Where no one shape prevails, any code that recurs is a true one.
        typical_repeats = usual_codes.median() if shares.iloc[-1] >= _USUAL else 0
        recurs = by_shape["most_repeats"] >= max(_FEWEST_REPEATS, typical_repeats / 2)
        is_sound = recurs | (shares > PERVASIVE / 2)
        if zeros:
            is_sound &= ~(by_shape.index.str.isdigit() & (by_shape.index.str.len() < len(usual)))
        counts_up = not zeros and _counts_up(usual_codes.index)
        patterns = sorted({_pattern(shape, counts_up) for shape in by_shape.index[is_sound]})
        is_sound |= by_shape.index.str.fullmatch("|".join(patterns))

        wrong_shares = shares[~is_sound]
        if wrong_shares.sum() > 1 - _USUAL or _is_a_long_tail(wrong_shares, usual):
            return form.check_digit_only()
        return replace(form, shapes=patterns, zeros=zeros)

    def check_digit_only(self) -> "Form | None":
        """Return a form in which any shape is sound, or None if there is no check digit either."""
        return Form(self.usual, [], False, self.scheme) if self.scheme else None

    def allowing(self, shapes: pd.Index) -> "Form":
        """Return a copy in which these shapes are sound too."""
        if not self.shapes:
            return self
        return replace(self, shapes=self.shapes + [_pattern(shape) for shape in shapes])

    def findings(self, name: str, texts: pd.Series) -> pd.DataFrame:
        """Return the findings on the column `name`. Their `row` is the label of their text."""
        texts = texts.dropna()
        shapes = shapes_of(texts)
        codes, distinct = pd.factorize(shapes)
        pattern = "|".join(self.shapes) or "(?s).*"
        is_sound = np.asarray(distinct.str.fullmatch(pattern), bool)[codes]
        is_odd = pd.Series(~is_sound, texts.index)

        tables = []
        if self.zeros:
            is_short = is_odd & shapes.str.isdigit() & (shapes.str.len() < len(self.usual))
            tables.append(self._lost_zeros(name, texts[is_short]))
            is_odd &= ~is_short
        odd = texts[is_odd]
        facts: list[Facts] = [WrongShape(name, text, self.usual) for text in odd]
        tables.append(format_findings(name, odd.index, facts))
        if self.scheme:
            sound = texts[is_sound]
            failing = sound[~passes(self.scheme, sound)]
            facts = [WrongCheckDigit(name, text, self.scheme) for text in failing]
            tables.append(format_findings(name, failing.index, facts))
        return joined(tables)

    def _lost_zeros(self, name: str, short: pd.Series) -> pd.DataFrame:
        """Return the findings on codes that are too `short`, with their zeros restored."""
        padded = short.str.zfill(len(self.usual))
        confidence: Any = _UNCONFIRMED
        if self.scheme:
            confidence = np.where(passes(self.scheme, padded), _CONFIRMED_BY_CHECK_DIGIT, 0.0)
        facts: list[Facts] = [LostZeros(name, text) for text in short]
        return format_findings(name, short.index, facts, expected=padded, confidence=confidence)


def format_findings(name: str, rows: pd.Index, facts: list[Facts], **fields: Any) -> pd.DataFrame:
    """Return findings of the check `format` on some cells of the column `name`."""
    return findings("format", rows, _EVIDENCE, variable=name, facts=facts, **fields)


def _is_a_code(shape: str) -> bool:
    """Return True if a shape has a digit, and is not several words as an address is."""
    has_words = len(re.findall(r"\bA{3,}\b", shape)) > 1 and " " in shape
    return "9" in shape and not has_words


def _find_scheme(codes: pd.Series, usual: str) -> str | None:
    """Return the name of the first check digit that most of these different codes pass."""
    if len(usual) < _SHORTEST_CHECKED:
        return None
    sample = codes[:: len(codes) // _SCHEME_SAMPLE + 1]
    return next((name for name in SCHEMES if passes(name, sample).mean() >= _USUAL), None)


def _pattern(shape: str, counts_up: bool = False) -> str:
    """Return a regular expression for a shape.

    Its last number may grow longer if it `counts_up`, or is the one digit of a line's number.
    """
    parts = re.fullmatch(r"(?s)(.*?)(9*)([^9]*)", shape)
    assert parts, "the expression matches any text"
    head, digits, tail = parts.groups()
    is_line_number = len(digits) == 1 and "9" in head
    if digits and (counts_up or is_line_number):
        digits = "9+"
    return re.escape(head) + digits + re.escape(tail)


def _counts_up(codes: pd.Index) -> bool:
    """Return True if codes of one shape are counted without padding, so that P10 follows P9.

    Their last numbers then begin just above a power of ten.
    """
    digits = codes.str.replace(r"(?s)^(?:.*\D)?(\d{1,15})\d*\D*$", r"\1", regex=True)
    numbers = digits.astype(float)
    power_of_ten = 10 ** (digits.str.len().max() - 1)
    reach = _COUNTING_GAPS * np.ptp(numbers) / len(numbers)
    return bool(power_of_ten <= numbers.min() <= power_of_ten + reach)


def _is_a_long_tail(shares: pd.Series, usual: str) -> bool:
    """Return True if the other shapes, with these shares, are too many to be mistakes."""
    are_many = len(shares) > min(_SHAPES_PER_CHARACTER * len(usual), _MOST_WRONG_SHAPES)
    return bool(are_many and (len(usual) < _SHORT_CODE or shares.sum() > PERVASIVE))

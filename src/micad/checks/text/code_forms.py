"""The form of a column of codes: which shapes are sound, and which check digit they have."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from micad.checks.base import STRONG, Level, findings, joined
from micad.checks.text.shapes import SCHEMES, SHORTEST_CHECKED, passes, shapes_of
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
_SHAPE_IN_USE = 0.05  # the share of a column from which any shape is sound
_LONG_TAIL = 0.1  # the share from which many rare shapes are natural
_FEWEST_REPEATS = 3  # of a code, or of a shape that no slip makes, for that shape to be sound
_NEARLY_ALL = 0.95  # of the different codes; where fewer pass, the others may follow another rule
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
        zeros: The most zeros with which one of its codes begins, if they are digits.
        scheme: The name of its check digit, if it has one.
        strict: True if nearly all codes pass that check digit.
        foreign_share: The share of the different codes whose shape is no slip from a sound one.
    """

    usual: str
    shapes: list[str]
    zeros: int = 0
    scheme: str | None = None
    strict: bool = False
    foreign_share: float = 0.0

    @classmethod
    def fit(cls, texts: pd.Series) -> "Form | None":
        """Return the form of a column, or None if it holds no codes or they have no form."""
        counts = texts.value_counts()
        if len(counts) < _FEWEST_CODES:
            return None
        codes = pd.DataFrame({"count": counts, "shape": shapes_of(counts.index.to_series())})
        by_shape = codes.groupby("shape")["count"].agg(
            records="sum", most_repeats="max", codes="size"
        )
        by_shape = by_shape.sort_values("records")
        usual = by_shape.index[-1]
        if not _is_a_code(usual):
            return None

        scheme, strict = _find_scheme(counts, usual)
        form = cls(usual, [], scheme=scheme, strict=strict)
        shares = by_shape["records"] / counts.sum()
        if shares.iloc[-_MAIN_SHAPES:].sum() < _USUAL or shares.iloc[-1] < _USUAL / 2:
            return form.check_digit_only()

        usual_codes = codes["count"][codes["shape"] == usual]
        zeros = _most_leading_zeros(usual_codes.index) if usual.isdigit() else 0
        # Mistakes seldom repeat as a true code does, and one kind of them is seldom very common.
        # Where no one shape prevails, any code that recurs is a true one.
        typical_repeats = usual_codes.median() if shares.iloc[-1] >= _USUAL else 0
        recurs = by_shape["most_repeats"] >= max(_FEWEST_REPEATS, typical_repeats / 2)
        is_sound = recurs | (shares > _SHAPE_IN_USE)
        is_foreign = ~_are_slips(by_shape.index, by_shape.index[is_sound].tolist() or [usual])
        has_digit = by_shape.index.str.contains("9")
        codes_recur = by_shape["records"] >= 2 * by_shape["codes"]
        is_sound |= (by_shape["codes"] >= _FEWEST_REPEATS) & has_digit & (is_foreign | codes_recur)
        if zeros:
            is_sound &= ~(by_shape.index.str.isdigit() & (by_shape.index.str.len() < len(usual)))
        counts_up = not zeros and _counts_up(usual_codes.index)
        patterns = sorted({_pattern(shape, counts_up) for shape in by_shape.index[is_sound]})
        is_sound |= by_shape.index.str.fullmatch("|".join(patterns))

        wrong_shares = shares[~is_sound]
        if wrong_shares.sum() > 1 - _USUAL or _is_a_long_tail(wrong_shares, usual):
            return form.check_digit_only()
        foreign_codes = by_shape["codes"][is_foreign & has_digit].sum()
        foreign_share = foreign_codes / len(codes) if foreign_codes >= _FEWEST_REPEATS else 0.0
        return replace(form, shapes=patterns, zeros=zeros, foreign_share=float(foreign_share))

    def check_digit_only(self) -> "Form | None":
        """Return a form in which any shape is sound, or None if there is no check digit either."""
        return replace(self, shapes=[], zeros=0) if self.scheme else None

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
            is_short = is_odd & shapes.str.isdigit()
            is_short[is_short] = self._lacks_only_zeros(texts[is_short])
            tables.append(self._lost_zeros(name, texts[is_short]))
            is_odd &= ~is_short
        if self.scheme:
            is_passing = passes(self.scheme, texts)
            is_odd &= ~is_passing  # a Dutch IBAN among German ones
            failing = texts[is_sound & ~is_passing]
            facts: list[Facts] = [WrongCheckDigit(name, text, self.scheme) for text in failing]
            level = Level.WRONG if self.strict else Level.UNUSUAL
            tables.append(
                format_findings(name, failing.index, facts, level=level, pattern="check digit")
            )
        tables.append(self._wrong_shapes(name, texts[is_odd], shapes[is_odd]))
        return joined(tables)

    def _lacks_only_zeros(self, texts: pd.Series) -> pd.Series:
        """Return True for each text that is too short by no more zeros than codes begin with.

        A bar code that is sound as it stands lacks none.
        """
        lacking = len(self.usual) - texts.str.len()
        zeros = len(self.usual) - texts.str.lstrip("0").str.len()
        is_short = (lacking > 0) & (zeros <= self.zeros)
        return is_short & ~passes("EAN", texts) if self.scheme == "EAN" else is_short

    def _wrong_shapes(self, name: str, texts: pd.Series, shapes: pd.Series) -> pd.DataFrame:
        """Return the findings on codes of no sound shape.

        One that is no slip from the usual shape may come from elsewhere, as a foreign tax number
        does. The evidence against it is how seldom that happens in the reference.
        """
        evidence = np.full(len(texts), _EVIDENCE)
        if self.foreign_share:
            is_foreign = ~_are_slips(pd.Index(shapes), [self.usual])
            evidence[is_foreign] = min(-np.log(self.foreign_share), _EVIDENCE)
        facts = [WrongShape(name, text, self.usual) for text in texts]
        return findings("format", texts.index, evidence, variable=name, facts=facts, pattern=shapes)

    def _lost_zeros(self, name: str, short: pd.Series) -> pd.DataFrame:
        """Return the findings on codes that are too `short`, with their zeros restored."""
        padded = short.str.zfill(len(self.usual))
        confidence: Any = _UNCONFIRMED
        if self.scheme:
            confidence = np.where(passes(self.scheme, padded), _CONFIRMED_BY_CHECK_DIGIT, 0.0)
        facts: list[Facts] = [LostZeros(name, text) for text in short]
        return format_findings(
            name, short.index, facts, expected=padded, confidence=confidence, pattern="zeros"
        )


def format_findings(name: str, rows: pd.Index, facts: list[Facts], **fields: Any) -> pd.DataFrame:
    """Return findings of the check `format` on some cells of the column `name`."""
    return findings("format", rows, _EVIDENCE, variable=name, facts=facts, **fields)


def _is_a_code(shape: str) -> bool:
    """Return True if a shape has a digit, and is not several words as an address is."""
    has_words = len(re.findall(r"\bA{3,}\b", shape)) > 1 and " " in shape
    return "9" in shape and not has_words


def _find_scheme(counts: pd.Series, usual: str) -> tuple[str | None, bool]:
    """Return the first check digit that most codes pass, if any, and True if nearly all do.

    Where many fail, and those recur as the others do, they follow a rule that is only similar.

    Args:
        counts: How many records have each code.
    """
    if len(usual) < SHORTEST_CHECKED:
        return None, False
    sample = counts[:: len(counts) // _SCHEME_SAMPLE + 1]
    recurs = (sample > 1).to_numpy()
    for name in SCHEMES:
        is_passing = passes(name, sample.index.to_series())
        if is_passing.mean() >= _NEARLY_ALL:
            return name, True
        if is_passing.mean() >= _USUAL:
            failures_are_slips = recurs[~is_passing].mean() <= recurs[is_passing].mean() / 2
            return (name if failures_are_slips else None), False
    return None, False


def _most_leading_zeros(codes: pd.Index) -> int:
    """Return the most zeros with which one of these codes begins."""
    return int((codes.str.len() - codes.str.lstrip("0").str.len()).max())


def _are_slips(shapes: pd.Index, sound: list[str]) -> np.ndarray:
    """Return True for each shape that is at most one keystroke from one of the `sound` ones."""
    edits = cdist(shapes.tolist(), sound, scorer=OSA.distance, score_cutoff=1, dtype=np.int8)
    return np.asarray((edits <= 1).any(axis=1))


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
    return bool(are_many and (len(usual) < _SHORT_CODE or shares.sum() > _LONG_TAIL))

"""Dates: how far outside the reference's time one lies, and which of its aspects to speak of."""

import numpy as np

from micad.checks.conditional.aspects import Aspect
from micad.checks.conditional.evidence import NO_EVIDENCE
from micad.checks.conditional.expectation import HIGH, LOW, VALUE
from micad.checks.conditional.parameters import P
from micad.core.plain import stored

_DAYS_A_YEAR = 365.25
_QUANTILES = (0.1, 0.5, 0.9)  # of the reference's dates: `first`, `middle` and `last`

# A date at d > 1 allowances from the reference has the evidence 4 + 7.5 log(d), up to 17. That is
# enough for a flag from one and a half allowances on.
_EVIDENCE_AT_ALLOWANCE = 4
_EVIDENCE_SLOPE = 7.5
_MAX_EVIDENCE = 17


@stored
class DateRange:
    """The days, counted from 1970, in which most of one date's reference values lie.

    Attributes:
        variable: The index of the date among the variables.
        first: The first decile.
        middle: The median.
        last: The last decile.
    """

    variable: int
    first: float
    middle: float
    last: float

    @classmethod
    def fit(cls, variable: int, days: np.ndarray) -> "DateRange":
        """Return the range of a date's reference values, in which NaN is a blank."""
        days = days[~np.isnan(days)]
        first, middle, last = np.quantile(days if len(days) else [0], _QUANTILES, method="nearest")
        return cls(variable, first, middle, last)

    def evidence(self, days: np.ndarray) -> np.ndarray:
        """Return the evidence against each date for being far too early or too late.

        There is none within an allowance, which is the range's own length plus some years.
        """
        length = self.last - self.first
        too_early = (self.first - days) / (length + P.years_earlier * _DAYS_A_YEAR)
        too_late = (days - self.last) / (length + P.years_later * _DAYS_A_YEAR)
        allowances = np.fmax(np.fmax(too_early, too_late), 1)
        evidence = _EVIDENCE_AT_ALLOWANCE + _EVIDENCE_SLOPE * np.log(allowances)
        return np.where(allowances > 1, np.minimum(evidence, _MAX_EVIDENCE), NO_EVIDENCE)

    def choose_aspect(
        self, aspects: list[Aspect], evidence: np.ndarray, raw: np.ndarray
    ) -> np.ndarray:
        """Return, for each record, the position in `aspects` of the one that explains its date.

        That is the one with the most evidence, or the time itself if none has much. But a gap is
        preferred unless only another aspect is odd, since it gives the closest expectation.

        Args:
            aspects: The date's aspects, with the time first and any gap last.
            evidence: The evidence against each, shaped (aspects, records).
            raw: The encoded records.
        """
        evidence = evidence.copy()
        evidence[0] = np.maximum(evidence[0], self.evidence(raw[self.variable]))
        is_any_odd = evidence.max(axis=0) > P.min_offset
        oddest = np.where(is_any_odd, evidence.argmax(axis=0), 0)
        if aspects[-1].kind != "gap":
            return oddest
        has_gap = ~np.isnan(aspects[-1].values(raw))
        is_gap_odd = evidence[-1] > P.min_offset
        return np.where(has_gap & (is_gap_odd | ~is_any_odd), len(aspects) - 1, oddest)

    def as_dates(self, aspect: Aspect, expectation: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Convert the expectation of one aspect into that of this date, in days from 1970."""
        actual = raw[self.variable]
        if aspect.variable != self.variable:  # the gap is that of a later date from this one
            return raw[aspect.variable] - expectation[[VALUE, HIGH, LOW]]
        if aspect.kind == "gap":
            return raw[aspect.partner] + expectation
        if aspect.kind == "hour":
            hours = expectation.copy()
            hours[HIGH] += 1  # the range runs to the end of its last hour
            return np.floor(actual) + hours / 24
        if aspect.kind == "weekday":  # the nearest such day, up to three days either way
            return actual + (expectation - aspect.values(raw) + 3) % 7 - 3
        # Of the time itself, only a blank or a date is expected.
        dates = np.full(expectation.shape, np.nan)
        dates[VALUE, ~np.isnan(expectation[VALUE])] = self.middle
        return dates

"""Dates: how far outside the reference's time one lies, and which of its aspects to speak of."""

import numpy as np

from micad.checks.conditional.conditional import NO_EVIDENCE
from micad.checks.conditional.features import Feature
from micad.checks.conditional.parameters import P
from micad.core.plain import stored

_YEAR = 365.25


@stored
class Period:
    """The days in which most of the reference lies."""

    variable: int
    first: float
    middle: float
    last: float

    @classmethod
    def fit(cls, variable: int, days: np.ndarray) -> "Period":
        known = days[~np.isnan(days)]
        ends = np.quantile(known if len(known) else [0], [0.1, 0.5, 0.9], method="nearest")
        return cls(variable, *ends)

    def evidence(self, days: np.ndarray) -> np.ndarray:
        """None within the allowance, and enough for a flag at one and a half times it."""
        span = self.last - self.first
        early = (self.first - days) / (span + P.years_earlier * _YEAR)
        late = (days - self.last) / (span + P.years_later * _YEAR)
        beyond = np.fmax(np.fmax(early, late), 1e-3)
        return np.where(beyond > 1, np.minimum(4 + 7.5 * np.log(beyond), 17), NO_EVIDENCE)

    def oddest_aspect(
        self, aspects: list[Feature], evidence: np.ndarray, raw: np.ndarray
    ) -> np.ndarray:
        """Return the aspect that says the most of each record. The time itself comes first."""
        says = evidence.copy()
        says[0] = np.maximum(says[0], self.evidence(raw[self.variable]))
        oddest = np.where(says.max(axis=0) > P.offsets[0], says.argmax(axis=0), 0)
        if aspects[-1].aspect != "gap":
            return oddest
        # The distance from another date gives the closest expectation.
        known = ~np.isnan(aspects[-1].values(raw))
        apt = (says[-1] > P.offsets[0]) | (says.max(axis=0) <= P.offsets[0])
        return np.where(known & apt, len(aspects) - 1, oddest)

    def as_dates(self, aspect: Feature, expected: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Turn an aspect's expected value, low and high into dates."""
        own = raw[self.variable]
        if aspect.variable != self.variable:
            return raw[aspect.variable] - expected[[0, 2, 1]]
        if aspect.aspect == "gap":
            return raw[aspect.partner] + expected
        if aspect.aspect == "hour":
            return np.floor(own) + (expected + np.array([[0], [0], [1]])) / 24
        if aspect.aspect == "weekday":
            return own + (expected - aspect.values(raw) + 3) % 7 - 3
        return np.array([[self.middle], [np.nan], [np.nan]]) + 0 * expected[0]

"""Dates far outside the reference's time. Later dates are what every night brings."""

import numpy as np

from micad.detectors.plain import stored

_YEAR = 365.25
_LATER = 15 * _YEAR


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
        return cls(
            variable, *np.quantile(known if len(known) else [0], [0.1, 0.5, 0.9], method="nearest")
        )

    def evidence(self, days: np.ndarray) -> np.ndarray:
        """None within the allowance, and enough for a flag at twice the allowance."""
        span = self.last - self.first
        early, late = (self.first - days) / (span + 2 * _YEAR), (days - self.last) / (span + _LATER)
        beyond = np.fmax(np.fmax(early, late), 1e-3)
        return np.where(beyond > 1, np.minimum(3 + 6 * np.log(beyond), 14), -10)

"""A number's working scale `z`, on which it is roughly symmetric with a spread of 1."""

import numpy as np

from micad.checks.conditional.parameters import P
from micad.core.plain import stored
from micad.core.space import centre_and_spread

MAX_EXPONENT = 230  # exp(230) is about 1e100, whose square is still a finite float

# The knee is at least this share of the median size, so that one tiny value cannot set it.
_MIN_KNEE = 1e-6
# A number is an amount with a sign if this quantile of its sizes exceeds this share of the median.
_SMALL_QUANTILE = 0.1
_SMALL_SHARE = 0.25
# Skew is measured on these, which a few gross errors do not move.
_SKEW_QUANTILES = (0.03, 0.15, 0.5, 0.85, 0.97)


@stored
class WorkingScale:
    """The transformation z = (asinh(x / knee) - centre) / spread.

    Attributes:
        knee: The size at which asinh turns from linear to logarithmic. 0 means no asinh, so that
            z = (x - centre) / spread.
        centre: The median, after asinh.
        spread: A robust standard deviation, after asinh.
    """

    knee: float
    centre: float
    spread: float

    @classmethod
    def fit(cls, values: np.ndarray) -> "WorkingScale":
        """Return the scale of `values`, which hold no NaN. It uses asinh if that lessens skew."""
        knee = _choose_knee(values)
        centre, spread = centre_and_spread(np.arcsinh(values / knee) if knee else values)
        return cls(knee, centre, spread)

    def to_z(self, values: np.ndarray) -> np.ndarray:
        """Convert values from the number's own units to z."""
        transformed = np.arcsinh(values / self.knee) if self.knee else values
        return (transformed - self.centre) / self.spread

    def from_z(self, z: np.ndarray) -> np.ndarray:
        """Convert z back to the number's own units."""
        transformed = z * self.spread + self.centre
        if not self.knee:
            return transformed
        return self.knee * np.sinh(np.clip(transformed, -MAX_EXPONENT, MAX_EXPONENT))


def _choose_knee(values: np.ndarray) -> float:
    """Return the knee for asinh, or 0 if asinh would not lessen the skew of `values`."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 0.0
    low, middle = np.quantile(sizes, [P.knee_quantile, 0.5])
    knee = float(max(low / 2, _MIN_KNEE * middle))
    if not knee:
        return 0.0
    # Sales and refunds are amounts with a sign: few lie near 0, and it is their sizes that skew.
    is_signed = np.quantile(np.abs(values), _SMALL_QUANTILE) > _SMALL_SHARE * np.median(sizes)
    compared = np.abs(values) if is_signed else values
    return 0.0 if _skew(np.arcsinh(compared / knee)) >= _skew(compared) else knee


def _skew(values: np.ndarray) -> float:
    """Return the absolute skew, from 0 to 1, by Bowley's measure on two pairs of quantiles."""
    lowest, low, middle, high, highest = np.quantile(values, _SKEW_QUANTILES)
    width = highest - lowest + high - low
    return abs(highest + lowest + high + low - 4 * middle) / width if width > 0 else 0.0

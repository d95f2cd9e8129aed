"""A number's location-scale model: z = location(x) + scale(x) e, with e normal or Student's t."""

import numpy as np

from micad.checks.conditional.boosting import Boosted
from micad.checks.conditional.linear import Prediction
from micad.checks.conditional.parameters import P
from micad.core.kernels import kernel
from micad.core.plain import stored

# The densities of e that are mixed, by their widths: one normal, and three of t on 4 degrees.
WIDTHS = np.array([1.25, 0.45, 1.2, 3.5])
DEVIATION = WIDTHS[0]  # of normal errors, in scales
MIDDLING = 2  # the place of the t that is as wide as the normal


@stored
class LocationScale:
    """location = linear centre + correction; scale = sqrt(noise² + variance) exp(log_scale)."""

    correction: Boosted
    noise: float
    log_scale: Boosted

    @classmethod
    def fit(
        cls, correction: Boosted, ranks: np.ndarray, errors: np.ndarray, variance: np.ndarray
    ) -> "LocationScale":
        """Fit the scale of `errors`, which come from models that did not see their records."""
        noise = max(float(np.quantile(np.abs(errors), 0.68)), 1e-4)  # one deviation, if normal
        logs = np.log(np.abs(errors) / np.sqrt(noise**2 + variance) + P.log_error_floor)
        return cls(correction, noise, Boosted.fit(ranks, logs, P.scale_trees, P.depth))

    def predict(self, linear: Prediction) -> tuple[np.ndarray, np.ndarray]:
        factor = np.exp(self.log_scale.predict(linear.ranks))
        location = linear.centre + self.correction.predict(linear.ranks)
        return location, np.sqrt(self.noise**2 + linear.variance) * factor


def interval_probabilities(ends: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return each density's probability of intervals: (2, ..., records) to (densities, ...)."""
    low, high = (ends - location) / scale
    out = np.zeros((len(WIDTHS), *low.shape))
    for k, width in enumerate(WIDTHS):
        _add_between(low.ravel(), high.ravel(), width, k == 0, 1.0, out[k].ravel())
    return out


def bin_pmf(
    bounds: np.ndarray, location: np.ndarray, scale: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the weighted densities' probability of every bin, shaped (records, bins)."""
    ends = ((bounds - location[:, None]) / scale[:, None]).ravel()
    out = np.zeros(len(ends))
    for k in np.flatnonzero(weights):
        _add_between(ends[:-1], ends[1:], WIDTHS[k], k == 0, weights[k], out)
    return out.reshape(-1, len(bounds))[:, :-1]


def smoothing_kernel(bounds: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    """Return the probability of every bin under a t density of this width about each centre."""
    scale = np.full(len(centres), width / WIDTHS[-1])
    return bin_pmf(bounds, centres, scale, np.eye(len(WIDTHS))[-1])


@kernel
def _add_between(
    low: np.ndarray, high: np.ndarray, width: float, normal: bool, weight: float, out: np.ndarray
) -> None:
    """out += weight P(low < width e < high), from the outer tails, which do not cancel."""
    for i in range(len(low)):
        below, above = _tail(abs(low[i]) / width, normal), _tail(abs(high[i]) / width, normal)
        one_side = (low[i] > 0) == (high[i] > 0)
        out[i] += weight * (abs(below - above) if one_side else 1 - below - above)


@kernel
def _tail(x: float, normal: bool) -> float:
    """P(e > x), for a normal e (Hastings' approximation) or t on 4."""
    if normal:
        rising = 1 + x * (0.196854 + x * (0.115194 + x * (0.000344 + x * 0.019527)))
        return 0.5 / ((rising * rising) * (rising * rising))
    root = np.sqrt(4 + x * x)
    short = 4 / (root * (root + x))  # 1 - x / root
    return short * short * (3 - short) / 4

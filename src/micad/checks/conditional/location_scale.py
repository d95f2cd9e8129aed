"""A number's location-scale model: z = location(x) + scale(x) e, with e normal or Student's t."""

import numpy as np

from micad.checks.conditional.boosting import BoostedTrees
from micad.checks.conditional.linear import LinearPrediction
from micad.checks.conditional.parameters import P
from micad.core.kernels import kernel, kernel_step
from micad.core.plain import stored

# The mixture has four densities of e: a normal, and a narrow, a middling and a wide t on 4 degrees
# of freedom. These are their widths, in scales.
WIDTHS = np.array([1.25, 0.45, 1.2, 3.5])
NORMAL = 0
MIDDLING_T = 2
WIDE_T = 3
DEVIATION = WIDTHS[NORMAL]  # the standard deviation of normal errors, in scales

_ONE_DEVIATION = 0.68  # the share of normal errors that lie within one standard deviation
_MIN_NOISE = 1e-4  # in z, so that an exact fit still has a positive scale


@stored
class LocationScale:
    """Predicts a number's location and scale, in z, from the linear stage's prediction.

    Attributes:
        correction: location = the linear stage's centre + this.
        noise: The typical size of an error, in z.
        log_scale: scale = sqrt(noise² + the linear stage's variance) x exp(this).
    """

    correction: BoostedTrees
    noise: float
    log_scale: BoostedTrees

    @classmethod
    def fit(
        cls, correction: BoostedTrees, ranks: np.ndarray, errors: np.ndarray, variance: np.ndarray
    ) -> "LocationScale":
        """Return the model with this fitted `correction`, and a scale that is fitted on `errors`.

        Args:
            correction: The trees that correct the linear stage's centre.
            ranks: The trees' predictors, shaped (columns, records).
            errors: Each record's z less the location from a model that did not see the record.
            variance: The linear stage's variance for each record.
        """
        noise = max(float(np.quantile(np.abs(errors), _ONE_DEVIATION)), _MIN_NOISE)
        log_errors = np.log(np.abs(errors) / np.sqrt(noise**2 + variance) + P.log_error_floor)
        return cls(correction, noise, BoostedTrees.fit(ranks, log_errors, P.scale_trees, P.depth))

    def predict(self, linear: LinearPrediction) -> tuple[np.ndarray, np.ndarray]:
        """Return the location and the scale of each record, in z."""
        location = linear.centre + self.correction.predict(linear.ranks)
        factor = np.exp(self.log_scale.predict(linear.ranks))
        return location, np.sqrt(self.noise**2 + linear.variance) * factor


def interval_probabilities(ends: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the probability of intervals under each density, shaped (densities, ..., records).

    Args:
        ends: The intervals' lower and upper ends in z, shaped (2, ..., records).
        location: The location of each record.
        scale: The scale of each record.
    """
    low, high = (ends - location) / scale
    probabilities = np.zeros((len(WIDTHS), *low.shape))
    for density, width in enumerate(WIDTHS):
        out = probabilities[density].ravel()
        _add_interval_probabilities(low.ravel(), high.ravel(), width, density == NORMAL, 1.0, out)
    return probabilities


def bin_pmf(
    bounds: np.ndarray, location: np.ndarray, scale: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the probability of every bin for each record, shaped (records, bins).

    Args:
        bounds: The ends of the bins, in z.
        location: The location of each record.
        scale: The scale of each record.
        weights: The weight of each of the four densities.
    """
    # All records are done in one pass. The interval from one's last end to the next one's first
    # is meaningless, and is dropped at the end.
    ends = ((bounds - location[:, None]) / scale[:, None]).ravel()
    pmf = np.zeros(len(ends))
    for density in np.flatnonzero(weights):
        _add_interval_probabilities(
            ends[:-1], ends[1:], WIDTHS[density], density == NORMAL, weights[density], pmf
        )
    return pmf.reshape(-1, len(bounds))[:, :-1]


def smoothing_kernel(bounds: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    """Return every bin's probability under a t density about each centre, shaped (centres, bins).

    `bounds`, `centres` and the density's `width` are in z.
    """
    weights = np.zeros(len(WIDTHS))
    weights[WIDE_T] = 1
    return bin_pmf(bounds, centres, np.full(len(centres), width / WIDTHS[WIDE_T]), weights)


@kernel
def _add_interval_probabilities(
    low: np.ndarray, high: np.ndarray, width: float, is_normal: bool, weight: float, out: np.ndarray
) -> None:
    """Add weight x P(low < width e < high) to `out`, for e normal or t on 4 degrees of freedom.

    It is computed from the outer tails, so that a far interval keeps its digits.
    """
    for i in range(len(low)):
        beyond_low = _upper_tail(abs(low[i]) / width, is_normal)
        beyond_high = _upper_tail(abs(high[i]) / width, is_normal)
        is_on_one_side = (low[i] > 0) == (high[i] > 0)
        between = abs(beyond_low - beyond_high) if is_on_one_side else 1 - beyond_low - beyond_high
        out[i] += weight * between


@kernel_step
def _upper_tail(x: float, is_normal: bool) -> float:
    """Return P(e > x) for x >= 0: by Hastings' approximation if e is normal, and exactly for t."""
    if is_normal:
        polynomial = 1 + x * (0.196854 + x * (0.115194 + x * (0.000344 + x * 0.019527)))
        return 0.5 / ((polynomial * polynomial) * (polynomial * polynomial))
    root = np.sqrt(4 + x * x)
    shortfall = 4 / (root * (root + x))  # equals 1 - x / root, without the cancellation
    return shortfall * shortfall * (3 - shortfall) / 4

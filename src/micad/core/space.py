"""Records as points: robust scaling, and sums and distances that are the same in any batch.

Coordinates are whole numbers, `UNIT` of them to a spread. Sums of their products are exact in
floating point, so the way a matrix product splits its work can never change a score.
"""

import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np

UNIT = 1024

_IQR_OF_NORMAL = 1.349  # the interquartile range of a normal distribution, in standard deviations
_CONSTANT_SPREAD = 1e-3  # the spread of a number that never varies, as a share of its value
_MIN_SPREAD = 1e-100  # keeps a division by the spread finite
_BEND = 10  # in spreads from the centre. Beyond it, a coordinate grows by its logarithm
_MAX_COORDINATE = 25 * _BEND  # in spreads. It keeps sums of products exact


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Return the median, and a positive estimate of the standard deviation that ignores outliers.

    Blanks are left out.
    """
    values = values[~np.isnan(values)]
    if not len(values):
        return 0.0, 1.0
    lower_quartile, centre, upper_quartile = np.quantile(values, [0.25, 0.5, 0.75])
    distances = np.abs(values[values != centre] - centre)
    if upper_quartile > lower_quartile:
        spread = (upper_quartile - lower_quartile) / _IQR_OF_NORMAL
    elif len(distances):  # most values are equal: take the others to lie at their median distance
        spread = np.median(distances) * np.sqrt(len(distances) / len(values))
    else:
        spread = _CONSTANT_SPREAD * (abs(centre) or 1)
    return float(centre), max(float(spread), _MIN_SPREAD)


def fit_scale(values: np.ndarray) -> np.ndarray:
    """Return a row of centres and a row of spreads, for `values` shaped (records, variables)."""
    return np.array([centre_and_spread(column) for column in values.T]).reshape(-1, 2).T


def to_points(values: np.ndarray, scale: np.ndarray, limit: float | None = None) -> np.ndarray:
    """Return `values` as whole-number coordinates. Blanks stay NaN.

    Args:
        values: Shaped (records, variables).
        scale: The result of `fit_scale`.
        limit: The number of spreads at which a value is cut. Without it, far values are drawn in
            by their logarithm.
    """
    centres, spreads = scale
    points = values - centres
    points /= spreads
    if limit is None:
        is_far = np.abs(points) > _BEND
        far = points[is_far]
        points[is_far] = np.sign(far) * _BEND * (1 + np.log(np.abs(far) / _BEND))
        limit = _MAX_COORDINATE
    np.clip(points, -limit, limit, out=points)
    points *= UNIT
    return np.rint(points, out=points)


def weighted_sum(weights: Iterable[float], rows: Iterable[np.ndarray]) -> np.ndarray:
    """Return the weighted sum of `rows`.

    Unlike `weights @ rows`, it adds in a fixed order, and so rounds a record alike in any batch.
    """
    weighted_rows = (weight * row for weight, row in zip(weights, rows, strict=True))
    return reduce(operator.iadd, weighted_rows)


def closest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the index of each point's closest target, ignoring the point's blank coordinates.

    Both arrays are shaped (records, variables).
    """
    # |point - target|² = |point|² + |target|² - 2 point @ target. The first term decides nothing.
    is_blank = np.isnan(points)
    if is_blank.any():
        target_norms = ~is_blank @ (targets**2).T
        points = np.where(is_blank, 0, points)
    else:
        target_norms = (targets**2).sum(axis=1)
    return (target_norms - points @ (2 * targets.T)).argmin(axis=1)

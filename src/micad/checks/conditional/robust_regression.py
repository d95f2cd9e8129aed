"""A regression that recovers an exact linear relation in spite of gross errors in any column."""

import numpy as np

_WINSOR_QUANTILE = 0.98  # distances from the median are cut here, so that errors set no scale
_MAX_ROUNDS = 14  # bounds the time, since a fit is tried for every number and form
_RIDGE = 1e-11  # as a share of the trace. It keeps collinear inputs solvable
_CAUCHY_SCALE = 2  # in median errors: a record that is off by this much has half the weight
_EXACT_ERROR = 1e-9  # the median error, in spreads, at which nothing is left to gain
# A fit that still has this median error after so many rounds is given up.
_HOPELESS_ERROR = 0.05
_PATIENCE = 5


def robust_slopes(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes of `y` on the rows of `x`, and the mean deviation of each of those rows.

    The method is iteratively reweighted least squares with Cauchy weights, whose scale shrinks
    with the median error. So the records that keep a relation exactly end up with all the weight.

    Args:
        x: The inputs, shaped (inputs, records), without NaN.
        y: The target of each record, without NaN.
    """
    table = np.vstack([x, y])
    table -= np.median(table, axis=1, keepdims=True)
    spreads = _mean_deviations(np.abs(table))
    table /= spreads[:, None]
    # Each record is scaled to one length, so that a gross error has no more say than another.
    lengths = np.sqrt(1 + (table**2).sum(axis=0))
    design = np.vstack([table[:-1], np.ones(len(y))]) / lengths
    target = table[-1] / lengths

    weights = np.ones(len(y))
    middle = len(y) // 2
    for round_number in range(1, _MAX_ROUNDS + 1):
        weighted = design * weights
        gram = weighted @ design.T
        gram += _RIDGE * np.trace(gram) * np.eye(len(gram))
        coefficients = np.linalg.solve(gram, weighted @ target)
        errors = np.abs(target - coefficients @ design)
        median_error = np.partition(errors, middle)[middle] + 1e-12
        weights = 1 / (1 + (errors / (_CAUCHY_SCALE * median_error)) ** 2)
        is_hopeless = round_number >= _PATIENCE and median_error > _HOPELESS_ERROR
        if is_hopeless or median_error < _EXACT_ERROR:
            break
    input_spreads = spreads[:-1]
    return coefficients[:-1] * spreads[-1] / input_spreads, input_spreads


def _mean_deviations(distances: np.ndarray) -> np.ndarray:
    """Return the winsorised mean of each row of `distances`, or its maximum if that mean is 0."""
    limits = np.quantile(distances, _WINSOR_QUANTILE, axis=1, keepdims=True)
    means = np.minimum(distances, limits).mean(axis=1)
    return np.where(means > 0, means, distances.max(axis=1) + 1e-100)

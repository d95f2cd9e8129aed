"""Records as points: robust scaling, and distances that are the same in any batch.

Coordinates are whole numbers, `UNIT` of them to a spread. Sums of their products are exact in
floating point, so the way a matrix product splits its work can never change a score.
"""

import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np

UNIT = 1024
_BEND = 10  # spreads from the centre, beyond which a coordinate grows by its logarithm


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Return the median, and a positive stand-in for the deviation that sentinels cannot move."""
    values = values[~np.isnan(values)]
    if not len(values):
        return 0.0, 1.0
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75])
    apart = np.abs(values[values != centre] - centre)
    if high > low:
        spread = (high - low) / 1.349
    elif len(apart):
        spread = np.median(apart) * np.sqrt(len(apart) / len(values))
    else:
        spread = 1e-3 * (abs(centre) or 1)
    return float(centre), max(float(spread), 1e-100)


def fit_scale(values: np.ndarray) -> np.ndarray:
    """Return the centres and spreads, shaped (2, variables), of (records, variables)."""
    return np.array([centre_and_spread(variable) for variable in values.T]).reshape(-1, 2).T


def to_points(values: np.ndarray, scale: np.ndarray, limit: float | None = None) -> np.ndarray:
    """Scale `values`, cutting them at `limit` spreads if one is given. Blanks stay NaN."""
    points = values - scale[0]
    points /= scale[1]
    if limit is None:
        far = np.abs(points) > _BEND
        points[far] = np.sign(points[far]) * _BEND * (1 + np.log(np.abs(points[far]) / _BEND))
        limit = 25 * _BEND
    np.clip(points, -limit, limit, out=points)
    points *= UNIT
    return np.rint(points, out=points)


def mix(weights: Iterable[float], rows: Iterable[np.ndarray]) -> np.ndarray:
    """Return weights @ rows, summed in a fixed order, so that it is the same in any batch."""
    return reduce(operator.iadd, (weight * row for weight, row in zip(weights, rows, strict=True)))


def closest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the place of each point's closest target, by the coordinates that it has."""
    blank = np.isnan(points)
    if not blank.any():
        return ((targets**2).sum(axis=1) - points @ (2 * targets.T)).argmin(axis=1)
    return (~blank @ (targets**2).T - np.where(blank, 0, points) @ (2 * targets.T)).argmin(axis=1)

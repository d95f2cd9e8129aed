"""The bell-shaped part of a number's distribution: where it lies, and how wide it is."""

import numpy as np
from numba import njit

from micad.detectors.calibrated.boosting import Boosted
from micad.detectors.calibrated.knobs import K
from micad.detectors.plain import stored

WIDTHS = np.array([0.6, 1.4, 3.5])  # of the three curves that are mixed, in typical errors


@stored
class Curve:
    """Boosted corrections to a linear centre, and a boosted model of the error's size."""

    correction: Boosted
    noise: float
    log_size: Boosted
    rake: np.ndarray  # by cell: what the reference holds over what the curves give it

    def size(self, bins: np.ndarray, doubt: np.ndarray) -> np.ndarray:
        return np.sqrt(self.noise**2 + doubt) * np.exp(self.log_size.predict(bins))


def fit_correction(bins: np.ndarray, residuals: np.ndarray) -> Boosted:
    return Boosted.fit(
        bins, residuals, K("bt", 120), K("bd", 4) if len(residuals) > 500 else 3, K("br", 0.2)
    )


def fit_curve(
    correction: Boosted, bins: np.ndarray, errors: np.ndarray, doubt: np.ndarray, cells: int
) -> Curve:
    """Fit the size of `errors`, which come from models that did not see their records."""
    errors = np.abs(errors)
    noise = max(float(np.quantile(errors, 0.68)), 1e-4)
    relative = errors / np.sqrt(noise**2 + doubt)
    return Curve(
        correction, noise, Boosted.fit(bins, np.log(relative + 0.15), 48, 3, 0.2), np.ones(cells)
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _tail(distance: float) -> float:
    """The upper tail of Student's t on 4 degrees of freedom, exact far out."""
    root = np.sqrt(4 + distance * distance)
    short = 4 / (root * (root + abs(distance)))
    return short * short * (3 - short) / 4


@njit(cache=True, nogil=True, error_model="numpy")
def _between(low: float, high: float, below: float, above: float) -> float:
    return abs(below - above) if (low > 0) == (high > 0) else 1 - below - above


@njit(cache=True, nogil=True, error_model="numpy")
def cell_chances(
    low: np.ndarray, high: np.ndarray, centre: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Return each curve's chance of each record's cell, shaped (curves, records)."""
    out = np.empty((len(WIDTHS), len(centre)))
    for curve in range(len(WIDTHS)):
        for i in range(len(centre)):
            a, b = (low[i] - centre[i]) / size[i], (high[i] - centre[i]) / size[i]
            out[curve, i] = _between(a, b, _tail(a / WIDTHS[curve]), _tail(b / WIDTHS[curve]))
    return out


@njit(cache=True, nogil=True, error_model="numpy")
def cell_table(
    bounds: np.ndarray, centre: np.ndarray, size: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the mixed curves' chance of every cell, shaped (records, cells)."""
    out = np.empty((len(centre), len(bounds) - 1))
    tails = np.empty(len(bounds))
    whole = 0.0
    for weight in weights:
        whole += weight
    for i in range(len(centre)):
        for k in range(len(bounds)):
            tails[k] = 0
        for curve in range(len(WIDTHS)):
            share, scale = weights[curve] / whole, 1 / (size[i] * WIDTHS[curve])
            for k in range(len(bounds)):
                tails[k] += share * _tail((bounds[k] - centre[i]) * scale)
        for k in range(len(bounds) - 1):
            low, high = bounds[k] - centre[i], bounds[k + 1] - centre[i]
            out[i, k] = whole * _between(low, high, tails[k], tails[k + 1])
    return out


def blur(bounds: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    """Return the chance of every cell under one curve of this width about each of `centres`."""
    return cell_table(bounds, centres, np.full(len(centres), width / WIDTHS[1]), np.eye(3)[1])

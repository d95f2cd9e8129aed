"""The bell-shaped part of a number's distribution: where it lies, and how wide it is."""

import numpy as np

from micad.checks.conditional.boosting import Boosted
from micad.core.kernels import kernel
from micad.core.plain import stored

# The widths of the curves that are mixed, in typical errors: one normal, and three of Student's t.
WIDTHS = np.array([1.25, 0.45, 1.2, 3.5])
DEVIATION = 1.25  # of normal errors, in typical errors


@stored
class Curve:
    """Boosted corrections to a linear centre, and a boosted model of the error's size."""

    correction: Boosted
    noise: float
    log_size: Boosted

    def size(self, bins: np.ndarray, doubt: np.ndarray) -> np.ndarray:
        return np.sqrt(self.noise**2 + doubt) * np.exp(self.log_size.predict(bins))


def fit_correction(bins: np.ndarray, residuals: np.ndarray) -> Boosted:
    return Boosted.fit(bins, residuals, 120, 4 if len(residuals) > 500 else 3, 0.2)


def fit_curve(
    correction: Boosted, bins: np.ndarray, errors: np.ndarray, doubt: np.ndarray
) -> Curve:
    """Fit the size of `errors`, which come from models that did not see their records."""
    errors = np.abs(errors)
    noise = max(float(np.quantile(errors, 0.68)), 1e-4)
    relative = errors / np.sqrt(noise**2 + doubt)
    return Curve(correction, noise, Boosted.fit(bins, np.log(relative + 0.15), 48, 3, 0.2))


@kernel
def _tail(distance: float, normal: bool) -> float:
    """The upper tail of the normal curve (Hastings' approximation), or of t on 4 degrees."""
    x = abs(distance)
    if normal:
        rising = 1 + x * (0.196854 + x * (0.115194 + x * (0.000344 + x * 0.019527)))
        return 0.5 / ((rising * rising) * (rising * rising))
    root = np.sqrt(4 + x * x)
    short = 4 / (root * (root + x))
    return short * short * (3 - short) / 4


@kernel
def _between(low: float, high: float, below: float, above: float) -> float:
    return abs(below - above) if (low > 0) == (high > 0) else 1 - below - above


@kernel
def cell_chances(
    low: np.ndarray, high: np.ndarray, centre: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Return each curve's chance of each record's cell, shaped (curves, records)."""
    out = np.empty((len(WIDTHS), len(centre)))
    for curve in range(len(WIDTHS)):
        for i in range(len(centre)):
            scale = 1 / (size[i] * WIDTHS[curve])
            a, b = (low[i] - centre[i]) * scale, (high[i] - centre[i]) * scale
            out[curve, i] = _between(a, b, _tail(a, curve == 0), _tail(b, curve == 0))
    return out


@kernel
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
            if weights[curve] == 0:
                continue
            share, scale = weights[curve] / whole, 1 / (size[i] * WIDTHS[curve])
            for k in range(len(bounds)):
                tails[k] += share * _tail((bounds[k] - centre[i]) * scale, curve == 0)
        for k in range(len(bounds) - 1):
            low, high = bounds[k] - centre[i], bounds[k + 1] - centre[i]
            out[i, k] = whole * _between(low, high, tails[k], tails[k + 1])
    return out


def blur(bounds: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    """Return the chance of every cell under one t curve of this width about each of `centres`."""
    return cell_table(
        bounds, centres, np.full(len(centres), width / WIDTHS[2]), np.eye(len(WIDTHS))[2]
    )

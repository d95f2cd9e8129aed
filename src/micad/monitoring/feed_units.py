"""Finding the part of a batch that is the reference over again, times a factor.

`before` and `now` are a number's values in the reference and in the batch, without blanks. Sizes
are compared as their logarithms to base 10, on which a factor is a *shift*, counted in decades.
"""

from typing import NamedTuple

import numpy as np

from micad.monitoring.feed_columns import MIN_VALUES, empirical_cdf, ks_distance, min_incident_share

_FAR_SHIFT = np.log10(7)  # more than a season explains
_NEAR_SHIFT = np.log10(1.5)  # the least shift that counts, and only where the shape is kept
_ALL_SHIFTS = np.arange(-180, 181) / 20  # up to a factor of a billion either way
_SHIFTS = _ALL_SHIFTS[np.abs(_ALL_SHIFTS) >= _FAR_SHIFT]
_DRIFTS = np.arange(-10, 11) * 0.03  # of the part that kept its unit: up to twice or half the size
_POWER_OF_TEN_MARGIN = 0.16  # a shift this near to a whole number is reported as that

_CDF_POINTS = 100  # the quantiles of each sample at which the two are compared
_EPSILON = 1e-6  # in decades, so that rounding cannot put equal values apart
# The two samples differ if their distance is at least this, and this many times chance.
_MIN_DISTANCE = 0.12
_MIN_DISTANCE_NOISES = 2

# A mixture fits if it leaves at most a quarter of the distance, or at most half of it and this
# many times chance.
_MISFIT_NOISES = 1.5
# Its squared error must also be this many times less than with a share that gross errors reach.
_BETTER_THAN_GROSS = 3
_GROSS_SHARE = 0.12
# Beyond the reference's edge, the batch must have this much of what the mixture predicts there,
# and at least the share that the reference has there itself.
_EDGE_SHARE = 0.02
_REACHED_SHARE = 0.6

# The whole batch has shifted if this share of it is outside the reference's range.
_RANGE_QUANTILES = (0.005, 0.995)
_OUTSIDE_IF_FAR = 0.7
_OUTSIDE_IF_NEAR = 0.85
# Its shape is kept if, shifted back, it is within this distance plus this many times chance.
_SAME_SHAPE = 0.1
_SAME_SHAPE_NOISES = 2

_MAX_MINORITY_SHARE = 0.3  # a reference with more of the other sign has no usual sign
# Where refunds are a part of life, a night can hold many of them. So a flip takes this many times
# their usual share, or else this share.
_FLIP_TO_MINORITY = 10
_SURE_FLIP_SHARE = 0.7
# Flipped values have the usual sizes if they are within this distance plus so many times chance.
_SAME_SIZES = 0.25
_SAME_SIZES_NOISES = 1.5
# Their sizes do not matter if over this share is flipped, where the reference had under this.
_TOTAL_FLIP_SHARE = 0.9
_NEGLIGIBLE_MINORITY = 0.01

_MAX_UNCHANGED = 0.75  # of the usual number of values are left, if changed ones replaced some


class Rescaling(NamedTuple):
    """A change in which the `share` of the values that are not 0 was multiplied by `factor`."""

    factor: float
    share: float


class _MixtureFit(NamedTuple):
    """The best fit of a batch as the reference, with a part of it shifted."""

    shift: float
    share: float  # of the shifted part
    misfit: float  # the largest distance left between the distribution functions
    beats_gross_errors: bool  # no mixture with a small share fits nearly as well


def find_rescaling(before: np.ndarray, now: np.ndarray) -> Rescaling | None:
    """Return the change of unit that explains a large part of the batch, if there is one."""
    old = _log_sizes(before)
    new = _log_sizes(now)
    if min(len(old), len(new)) < MIN_VALUES:
        return None
    if abs(np.sign(before[before != 0]).mean() - np.sign(now[now != 0]).mean()) > 1:
        return None  # a level that has crossed 0 is on no other scale
    points = _comparison_points(old, new)
    distance = np.abs(empirical_cdf(new, points) - empirical_cdf(old, points)).max()
    noise = _sampling_noise(old, new)
    if distance < max(_MIN_DISTANCE, _MIN_DISTANCE_NOISES * noise):
        return None

    median_shift = float(np.median(new) - np.median(old))
    fit = _fit_mixture(old, new, points, median_shift)
    max_misfit = min(distance / 2, max(distance / 4, _MISFIT_NOISES * noise))
    if (
        fit.misfit <= max_misfit
        and fit.beats_gross_errors
        and _reaches_beyond_reference(old, new, fit)
        and _is_more_than_errors(fit.share, before, now)
    ):
        return Rescaling(_factor_of(fit.shift), fit.share)
    if _is_wholly_shifted(old, new, median_shift) and _is_more_than_errors(1, before, now):
        return Rescaling(_factor_of(median_shift), 1.0)
    return None


def find_sign_flip(before: np.ndarray, now: np.ndarray) -> Rescaling | None:
    """Return a change by -1 if many values have the usual size but the unusual sign."""
    usual_sign = 1 if (before > 0).sum() >= (before < 0).sum() else -1
    usual_sizes = np.abs(before[usual_sign * before > 0])
    flipped_sizes = np.abs(now[usual_sign * now < 0])
    if min(len(usual_sizes), len(flipped_sizes)) < MIN_VALUES:
        return None
    minority_before = 1 - len(usual_sizes) / np.count_nonzero(before)
    if minority_before > _MAX_MINORITY_SHARE:
        return None
    # Flipping a share s turns a minority m into m + s (1 - 2 m).
    minority_now = len(flipped_sizes) / np.count_nonzero(now)
    share = min((minority_now - minority_before) / (1 - 2 * minority_before), 1)
    if share < min(_FLIP_TO_MINORITY * minority_before, _SURE_FLIP_SHARE):
        return None
    if not _is_more_than_errors(share, before, now):
        return None
    max_distance = _SAME_SIZES + _SAME_SIZES_NOISES * _sampling_noise(usual_sizes, flipped_sizes)
    has_usual_sizes = ks_distance(usual_sizes, flipped_sizes) <= max_distance
    is_total = share > _TOTAL_FLIP_SHARE and minority_before < _NEGLIGIBLE_MINORITY
    return Rescaling(-1.0, float(share)) if has_usual_sizes or is_total else None


def _log_sizes(values: np.ndarray) -> np.ndarray:
    """Return log10 of the absolute values that are not 0, sorted."""
    return np.sort(np.log10(np.abs(values[values != 0])))


def _comparison_points(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return points just below and just above evenly spaced quantiles of two sorted samples."""
    quantiles = np.concatenate(
        [sizes[np.linspace(0, len(sizes) - 1, _CDF_POINTS).astype(int)] for sizes in (old, new)]
    )
    return np.concatenate([quantiles - _EPSILON, quantiles + _EPSILON])


def _fit_mixture(
    old: np.ndarray, new: np.ndarray, points: np.ndarray, median_shift: float
) -> _MixtureFit:
    """Fit the batch as a mixture of the reference, slightly drifted, and a shifted copy of it.

    Every pair of a drift and a shift is tried, each with its share by least squares on the
    distribution functions.

    Args:
        old: The reference's sorted log sizes.
        new: The batch's.
        points: Where the distribution functions are compared.
        median_shift: The shift between the medians, which is tried too if it is large.
    """
    shifts = np.append(_SHIFTS, median_shift) if abs(median_shift) >= _FAR_SHIFT else _SHIFTS
    # The model is observed = share x predicted. These arrays are shaped (drifts, shifts, points),
    # though the first two are the same for every shift.
    drifted = empirical_cdf(old, points - _DRIFTS[:, None, None])
    observed = empirical_cdf(new, points) - drifted
    predicted = empirical_cdf(old, points - shifts[:, None]) - drifted
    observed_squares = (observed**2).sum(axis=2)
    products = (predicted * observed).sum(axis=2)
    predicted_squares = np.maximum((predicted**2).sum(axis=2), 1e-12)

    def squared_errors(shares: np.ndarray) -> np.ndarray:
        """Return the sum of (observed - share x predicted)² for each drift and shift."""
        return observed_squares - 2 * shares * products + shares**2 * predicted_squares

    shares = np.clip(products / predicted_squares, 0, 1)
    errors = squared_errors(shares)
    errors_if_gross = squared_errors(np.minimum(shares, _GROSS_SHARE))
    drift, shift = np.unravel_index(errors.argmin(), errors.shape)
    share = float(shares[drift, shift])
    return _MixtureFit(
        shift=float(shifts[shift]),
        share=share,
        misfit=np.abs(observed[drift, 0] - share * predicted[drift, shift]).max(),
        beats_gross_errors=errors_if_gross.min() > _BETTER_THAN_GROSS * errors[drift, shift],
    )


def _reaches_beyond_reference(old: np.ndarray, new: np.ndarray, fit: _MixtureFit) -> bool:
    """Return True if the batch's log sizes pass the reference's edge about as `fit` predicts.

    A night of large payments stays within what the reference knows. Another unit reaches beyond.
    """
    edge = np.quantile(old, 1 - _EDGE_SHARE if fit.shift > 0 else _EDGE_SHARE)
    direction = np.sign(fit.shift)
    share_beyond = np.mean(direction * (new - edge) > _EPSILON)
    shifted_beyond = np.mean(direction * (old + fit.shift - edge) > _EPSILON)
    return bool(share_beyond >= max(_REACHED_SHARE * fit.share * shifted_beyond, _EDGE_SHARE))


def _is_wholly_shifted(old: np.ndarray, new: np.ndarray, shift: float) -> bool:
    """Return True if the batch's sorted log sizes have left the reference's range by `shift`."""
    if new[0] == new[-1]:  # a single value is stuck, and not on another scale
        return False
    low, high = np.quantile(old, _RANGE_QUANTILES)
    share_outside = np.mean(new > high if shift > 0 else new < low)
    if abs(shift) >= _FAR_SHIFT and share_outside >= _OUTSIDE_IF_FAR:
        return True
    if abs(shift) < _NEAR_SHIFT or share_outside < _OUTSIDE_IF_NEAR:
        return False
    max_distance = _SAME_SHAPE + _SAME_SHAPE_NOISES * _sampling_noise(old, new)
    return ks_distance(old + _EPSILON, new - shift) <= max_distance


def _is_more_than_errors(share: float, before: np.ndarray, now: np.ndarray) -> bool:
    """Return True if a change in this `share` of the non-zero values is too large for errors."""
    non_zero = int(np.count_nonzero(now))
    min_share = min_incident_share(non_zero)
    if share < min_share:
        return False
    # In a column that is mostly 0, errors can outnumber the sound values without replacing any. So
    # the change must be large among all the records, or unchanged values must have become scarce.
    share_of_all = share * non_zero / len(now)
    unchanged_to_usual = (1 - share) * (non_zero / len(now)) / np.mean(before != 0)
    return bool(share_of_all >= min_share or unchanged_to_usual <= _MAX_UNCHANGED)


def _sampling_noise(first: np.ndarray, second: np.ndarray) -> float:
    """Return the scale of the distance that chance puts between two samples of these sizes."""
    return float(np.sqrt(1 / len(first) + 1 / len(second)))


def _factor_of(shift: float) -> float:
    """Return the factor for a shift: a power of ten where one is close, and else two digits."""
    if abs(shift - round(shift)) <= _POWER_OF_TEN_MARGIN:
        return 10.0 ** round(shift)
    return float(f"{10**shift:.2g}")

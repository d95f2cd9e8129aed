"""Finding the gross errors among a number's reference values, so that they are not learnt.

Left in, a twentieth of slipped decimal points would be learnt as something that happens. Such
errors lie far from their predictions with a gap before them, where a heavy tail has none.
"""

import numpy as np

from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.location_scale import DEVIATION
from micad.checks.conditional.parameters import P

# A number with fewer distinct values and a smaller range than this is a small count, in which
# three where one is usual is no gross error.
_SMALL_COUNT = 15
# A gross error is off by more than this factor, or by more than this much in z.
_GROSS_FACTOR = 3
_GROSS_Z = 2
_GROSS_TO_SHOULDER = 1.5  # gross errors must be this many times the other far values
# A heap exceeds the valley before it by this many Poisson deviations, and by one in so many of
# all far values.
_HEAP_DEVIATIONS = 3
_HEAP_ONE_IN = 10


def find_gross_errors(
    number: Discretizer,
    values: np.ndarray,
    location: np.ndarray,
    scale: np.ndarray,
    predicts_sign: bool,
) -> np.ndarray:
    """Return True for each of the `values` that is a gross error.

    Args:
        number: The number's discretizer.
        values: Its reference values, without blanks and point masses.
        location: Each value's prediction in z, from a model that did not see it.
        scale: The scale of that prediction.
        predicts_sign: True if the predictions nearly always have the value's sign.
    """
    no_errors = np.zeros(len(values), dtype=bool)
    if len(np.unique(values)) < _SMALL_COUNT and np.ptp(values) < _SMALL_COUNT:
        return no_errors
    expected = number.scale.from_z(location)
    distance = np.abs(number.scale.to_z(values) - location)
    smaller = np.minimum(np.abs(values), np.abs(expected))
    is_large = (np.abs(values - expected) > (_GROSS_FACTOR - 1) * smaller) | (distance > _GROSS_Z)

    # A count that is nearly always 0 has a scale far under its step of 1.
    size = np.abs(expected)
    step = number.scale.to_z(size + 10.0**-number.decimals) - number.scale.to_z(size)
    deviations = distance / np.maximum(DEVIATION * scale, step / 2)
    if not predicts_sign:  # where the other sign recurs, as refunds do, it is sound
        deviations[values * expected < 0] = 0

    for gap in P.gross_gaps:
        is_far = deviations > gap.near
        is_gross = is_large & (deviations > gap.far)
        shoulder = (is_far & ~is_gross).sum()
        min_errors = _GROSS_TO_SHOULDER * shoulder + gap.min_excess
        is_heap = _heaps_up(deviations[is_far] / gap.near, gap.far / gap.near)
        if is_heap and min_errors < is_gross.sum() < P.max_gross * len(values):
            return is_gross
    return no_errors


def _heaps_up(distances: np.ndarray, factor: float) -> bool:
    """Return True if a stretch from d to `factor` x d holds clearly more than a nearer one does.

    A skewed count's tail is heavy too, but only thins out. The `distances` start at 1.
    """
    half_stretches = (2 * np.log(distances) / np.log(factor)).astype(int)
    half_counts = np.bincount(half_stretches, minlength=2)
    counts = half_counts[1:] + half_counts[:-1]
    valleys = np.minimum.accumulate(counts)
    min_rise = np.maximum(_HEAP_DEVIATIONS * np.sqrt(valleys), len(distances) / _HEAP_ONE_IN)
    return bool((counts - valleys > min_rise).any())

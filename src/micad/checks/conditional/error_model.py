"""The error model q: what a wrong value looks like."""

import numpy as np

from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.features import BLANK, NEW
from micad.checks.conditional.location_scale import smoothing_kernel
from micad.checks.conditional.parameters import P

_PSEUDOCOUNT = 0.1  # added to each class, so that no share is 0 or 1
_MIN_BINNED_Q = 0.5  # whatever its class, a wrong number is as likely as not to land in the bins

# A tail starts after this many values at least, where the first percentile would be fewer.
_MIN_TAIL_RECORDS = 3
# The unit of distance beyond a tail is at least this share of the range, this much in z, and this
# many of the usual steps between values.
_MIN_UNIT_SHARE = 0.1
_MIN_UNIT = 0.1
_MIN_UNIT_STEPS = 1.5
_MAX_TAIL_UNITS = 30  # the evidence stops growing at this distance

_SIGN_MAJORITY = 15  # the usual sign must be at least this many times as common as the other


def class_error_probabilities(counts: np.ndarray, is_number: bool) -> np.ndarray:
    """Return q of each class: the probability that an error gives it, in a record of another.

    A swap turns j into k with probability s[k] / (1 - s[j]), where s are the shares. Averaged over
    j != k, q[k] = s[k] / (1 - s[k]) sum(s[j] / (1 - s[j])).

    Args:
        counts: The number of reference records in each class. The first class is a blank.
        is_number: True if the other classes are point masses and, last, all the bins. False if
            they are a new level and the known levels.
    """
    counts = counts + _PSEUDOCOUNT
    shares = np.append(0, counts[1:] / (counts[1:].sum() + _PSEUDOCOUNT))  # among filled values
    odds = shares / (1 - shares)
    q = np.minimum((1 - P.stray) * odds * (odds.sum() - odds) + P.stray / len(counts), 1)

    # A class that is rare but established is not flagged for its rarity alone: few houses are
    # renovated, and that is fine. So q is capped by the share, less so the fewer its records.
    cap_factor = 1 + (P.established / counts) ** 2
    if is_number:
        q[-1] = max(q[-1], _MIN_BINNED_Q)
        q = np.minimum(q, np.sqrt(shares) * cap_factor)
    q = np.minimum(q, P.rarity_cap * shares * cap_factor)

    blank_share = counts[BLANK] / counts.sum()
    q[BLANK] = max(P.new_level * blank_share, P.stray)
    if not is_number:  # among thousands of suppliers, a new one is no sign of an error
        q[NEW] = P.new_level * min(1, (P.settled_levels / len(counts)) ** 2)
    return q


def bin_error_probabilities(number: Discretizer, marginal: np.ndarray) -> np.ndarray:
    """Return q of each bin: the probability that a swap, a slip or an arbitrary error lands in it.

    `marginal` has the share of the sound values in each bin.
    """
    bounds = number.bounds
    middle_values = number.scale.from_z(number.middles)
    slipped = np.zeros(len(marginal))
    for slip in P.slips:
        slipped_z = number.scale.to_z(middle_values * slip.factor)
        slipped += slip.share * marginal @ smoothing_kernel(bounds, slipped_z, P.slip_width)
    near = smoothing_kernel(bounds, np.zeros(1), P.any_width)[0]
    far = np.diff(np.arcsinh(bounds / P.any_width))  # even in the logarithm
    arbitrary = (near + far / far.sum()) / 2
    return P.swap * marginal + P.slip * slipped + (1 - P.swap - P.slip) * arbitrary


def tail_evidence(bounds: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the further evidence against each bin for lying beyond the reference's values `z`.

    The densities overrate far tails. The evidence is log(1 + d ** tail_power), where d is the
    distance beyond the first or last percentile, in units of the stretch from there to the decile.
    So a few ages of 400 in the reference excuse no other.
    """
    distinct = np.unique(z)
    if len(z) < P.min_records or len(distinct) < 2:
        return np.zeros(len(bounds) - 1)
    percentile = min(max(len(z) // 100, _MIN_TAIL_RECORDS), len(z) // 10)  # in records from an end
    decile = min(10 * percentile, len(z) // 2)
    lowest, low, high, highest = np.sort(z)[[percentile, decile, -1 - decile, -1 - percentile]]
    min_unit = max(
        _MIN_UNIT_SHARE * (highest - lowest),
        _MIN_UNIT,
        _MIN_UNIT_STEPS * np.median(np.diff(distinct)),
    )
    above = (bounds[:-1] - highest) / max(highest - high, min_unit)
    below = (lowest - bounds[1:]) / max(low - lowest, min_unit)
    return np.log1p(np.clip(np.maximum(above, below), 0, _MAX_TAIL_UNITS) ** P.tail_power)


def usual_sign(values: np.ndarray) -> int:
    """Return 1 for values that are hardly ever negative, -1 for the reverse, and else 0."""
    positive = int((values > 0).sum())
    negative = int((values < 0).sum())
    one_percent = np.clip(len(values) / 100, P.min_stray_signs, P.max_stray_signs)
    max_strays = min(one_percent, max(positive, negative) / _SIGN_MAJORITY)
    if min(positive, negative) > max_strays:
        return 0
    return int(np.sign(positive - negative))

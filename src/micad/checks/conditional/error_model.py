"""The error model q: what a wrong value looks like."""

import numpy as np

from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.features import BLANK, NEW
from micad.checks.conditional.location_scale import smoothing_kernel
from micad.checks.conditional.parameters import P


def class_errors(counts: np.ndarray, is_number: bool) -> np.ndarray:
    """Return the probability that an error gives each class, in a record of another class.

    A swap turns j into k with probability s[k] / (1 - s[j]), where s are the shares. Averaged over
    j != k, q[k] = s[k] / (1 - s[k]) sum(s[j] / (1 - s[j])).
    """
    counts = counts + 0.1
    shares = counts / counts.sum()
    filled = np.append(0, counts[1:] / (counts[1:].sum() + 0.1))
    odds = filled / (1 - filled)
    q = np.minimum((1 - P.stray) * odds * (odds.sum() - odds) + P.stray / len(counts), 1)
    unsettled = 1 + (P.established / counts) ** 2
    if is_number:  # whatever its class, a wrong number is as likely as not to be some other value
        q[-1] = max(q[-1], 0.5)
        q = np.minimum(q, np.sqrt(filled) * unsettled)  # few houses are renovated, and that is fine
    # A class that is rare but established is not flagged for its rarity alone.
    q = np.minimum(q, P.rarity_cap * filled * unsettled)
    q[BLANK] = max(P.new_level * shares[BLANK], P.stray)
    if not is_number:  # among thousands of suppliers a new one is news, not an error
        q[NEW] = P.new_level * min(1, (P.settled_levels / len(counts)) ** 2)
    return q


def bin_errors(number: Discretizer, marginal: np.ndarray) -> np.ndarray:
    """Return the probability that an error gives each bin: a swap, a slipped factor or anything."""
    bounds, values = number.bounds, number.scale.from_z(number.middles)
    slipped = sum(
        share * marginal @ smoothing_kernel(bounds, number.scale.to_z(values * by), P.slip_width)
        for by, share in P.slips
    )
    near = smoothing_kernel(bounds, np.zeros(1), P.any_width)[0]
    far = np.diff(np.arcsinh(bounds / P.any_width))  # even in the logarithm
    anything = (near + far / far.sum()) / 2
    return P.swap * marginal + P.slip * slipped + (1 - P.swap - P.slip) * anything


def tail_evidence(bounds: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return log(1 + d ** tail_power) for each bin: how much the densities overrate its tail.

    d is the distance beyond the first or last percentile of `z` (or its third value), in units of
    the tail inside, from there to the decile. So a few ages of 400 excuse no other.
    """
    distinct = np.unique(z)
    if len(z) < P.min_records or len(distinct) < 2:
        return np.zeros(len(bounds) - 1)
    few = min(max(len(z) // 100, 3), len(z) // 10)
    many = min(10 * few, len(z) // 2)
    first, low, high, last = np.sort(z)[[few, many, -1 - many, -1 - few]]
    least = max(0.1 * (last - first), 0.1, 1.5 * np.median(np.diff(distinct)))
    above = (bounds[:-1] - last) / max(last - high, least)
    below = (first - bounds[1:]) / max(low - first, least)
    return np.log1p(np.clip(np.maximum(above, below), 0, 30) ** P.tail_power)


def usual_sign(values: np.ndarray) -> int:
    """Return 1 for a number that is hardly ever negative, -1 for the reverse, and else 0."""
    above, below = int((values > 0).sum()), int((values < 0).sum())
    stray = min(np.clip(len(values) / 100, *P.sign_records), max(above, below) / 15)
    return int(np.sign(above - below)) if min(above, below) <= stray else 0

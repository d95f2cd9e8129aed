"""What a wrong value looks like: the yardstick against which a value's own chance is held."""

import numpy as np

from micad.checks.conditional.axis import Axis
from micad.checks.conditional.curve import blur
from micad.checks.conditional.features import BLANK, NEW

_SLIPS = {10: 0.25, 0.1: 0.25, 100: 0.05, 0.01: 0.05, 1.7: 0.15, 2.6: 0.15, -1: 0.1}


def class_shares(counts: np.ndarray, seldom: list[int]) -> np.ndarray:
    """Return the classes' shares. A handful of `seldom` ones may be mistakes, and count less."""
    counts = counts.astype(float)
    counts[seldom] *= np.maximum(counts[seldom] - 1, 0) / (counts[seldom] + 4)
    counts += 0.3
    counts[seldom] -= 0.28
    return counts / counts.sum()


def wrong_classes(counts: np.ndarray, is_number: bool) -> np.ndarray:
    """Return the chance that a mistake gives each class: mostly, another record's value."""
    shares = (counts + 0.1) / (counts[1:].sum() + 0.1 * len(counts))
    shares[BLANK] = 0
    odds = shares / (1 - shares)
    swapped = shares * (odds.sum() - odds) / (1 - shares)
    wrong = np.minimum(0.98 * swapped + 0.02 / len(counts), 1)
    # A level that is rare but established is not flagged for its rarity alone.
    wrong = np.minimum(wrong, 70 * shares * (1 + (20 / (counts + 0.1)) ** 2))
    wrong[BLANK] = max(0.2 * counts[BLANK] / counts.sum(), 0.02)
    if is_number:
        wrong[-1] = max(wrong[-1], 0.5)
    else:
        # Among thousands of suppliers a new one is news, not a mistake.
        wrong[NEW] = 0.2 * min(1, (10 / len(counts)) ** 2)
    return wrong


def wrong_cells(axis: Axis, shares: np.ndarray) -> np.ndarray:
    """Return the chance that a mistake gives each cell: a swap, a slipped factor, 0 or anything."""
    bounds = axis.bounds()
    middles = axis.scale.from_z((bounds[1:] + bounds[:-1]) / 2)
    slipped = sum(
        chance * shares @ blur(bounds, axis.scale.to_z(middles * factor), 0.2)
        for factor, chance in _SLIPS.items()
    )
    stretched = np.diff(np.arcsinh(bounds / 3))
    anything = blur(bounds, np.zeros(1), 3.0)[0] / 2 + stretched / stretched.sum() / 2
    zero = np.arange(len(shares)) == np.searchsorted(axis.edges, axis.scale.to_z(np.zeros(1)))
    return 0.74 * shares + 0.2 * slipped + 0.05 * anything + 0.01 * zero


def beyond_reach(axis: Axis, z: np.ndarray) -> np.ndarray:
    """Return the log of how much less likely each cell is than the curves' heavy tails make it.

    It is 0 within the reference's first and last percentile or three values, and grows with the
    distance beyond them, measured by the tail inside. So a few ages of 400 excuse no other.
    """
    bounds, distinct = axis.bounds(), np.unique(z)
    if len(z) < 20 or len(distinct) < 2:
        return np.zeros(len(bounds) - 1)
    ordered, few = np.sort(z), min(max(len(z) // 100, 3), len(z) // 10)
    many = min(10 * few, len(z) // 2)
    first, low, high, last = ordered[[few, many, -1 - many, -1 - few]]
    least = max(0.1 * (last - first), 0.1, 1.5 * np.median(np.diff(distinct)))
    above = (bounds[:-1] - last) / max(last - high, least)
    below = (first - bounds[1:]) / max(low - first, least)
    return np.log1p(np.clip(np.maximum(above, below) / 1, 0, 30) ** 3)


def usual_sign(values: np.ndarray) -> int:
    """Return 1 for a number that is hardly ever negative, -1 for the reverse, and else 0."""
    above, below = int((values > 0).sum()), int((values < 0).sum())
    rare = min(above, below) <= min(np.clip(len(values) / 100, 3, 30), max(above, below) / 15)
    return int(np.sign(above - below)) if rare else 0

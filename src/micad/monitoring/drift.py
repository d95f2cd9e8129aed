"""How far a variable's distribution in a batch lies from that in the reference."""

import numpy as np

from micad.monitoring.feed_columns import ColumnPair, ks_distance
from micad.schemas.feed import Drift

_MIN_EXPECTED = 10  # records in the smaller sample. Rarer categories are pooled


def measure_drift(pair: ColumnPair, moves_on: bool) -> Drift:
    """Return how one variable has changed. `moves_on` says that it is a date or a period."""
    drift = Drift(
        name=pair.name,
        kind=pair.kind,
        moves_on=moves_on,
        blank_before=pair.blank_share_before,
        blank_now=pair.blank_share_now,
        distance=_distance(pair),
    )
    if pair.kind == "number":
        drift.median_before = float(np.median(pair.before)) if len(pair.before) else None
        drift.median_now = float(np.median(pair.now)) if len(pair.now) else None
    if pair.kind == "category":
        new_counts = pair.counts_now[pair.counts_before == 0]
        drift.new_categories = len(new_counts)
        drift.new_share = float(new_counts.sum() / max(len(pair.now), 1))
    return drift


def _distance(pair: ColumnPair) -> float:
    """Return the Kolmogorov-Smirnov distance, or for a category the total variation.

    Where one side is all blank, it is the change in the share of blanks.
    """
    if not len(pair.all_now):
        return 0.0
    if not len(pair.before) or not len(pair.now):
        return abs(pair.blank_share_now - pair.blank_share_before)
    if pair.kind == "category":
        return _total_variation(pair.counts_before, pair.counts_now)
    return ks_distance(pair.before, pair.now)


def _total_variation(counts_before: np.ndarray, counts_now: np.ndarray) -> float:
    """Return the total variation distance between two samples' counts of the same categories.

    Rare categories count as one. Apart, their sampling noise alone would add up to nearly 1.
    """
    size_before = counts_before.sum()
    size_now = counts_now.sum()
    differences = counts_before / size_before - counts_now / size_now
    expected = (counts_before + counts_now) * min(size_before, size_now) / (size_before + size_now)
    is_rare = expected < _MIN_EXPECTED
    total = np.abs(differences[~is_rare]).sum() + abs(differences[is_rare].sum())
    return min(float(total) / 2, 1.0)

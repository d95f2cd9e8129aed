"""How far a variable's distribution in a batch lies from that in the reference."""

import numpy as np

from micad.monitoring.feed_columns import ColumnPair, largest_gap
from micad.schemas.feed import Drift

_LEAST_EXPECTED = 10


def measure_drift(pair: ColumnPair, moves_on: bool) -> Drift:
    """Return the Kolmogorov-Smirnov distance, or for categories the total variation."""
    before, now = pair.blank_shares
    drift = Drift(
        name=pair.name, kind=pair.kind, moves_on=moves_on, blank_before=before, blank_now=now
    )
    if pair.kind == "number":
        drift.median_before = float(np.median(pair.before)) if len(pair.before) else None
        drift.median_now = float(np.median(pair.now)) if len(pair.now) else None
    if pair.kind == "category":
        new = pair.counts[1][pair.counts[0] == 0]
        drift.new_categories, drift.new_share = len(new), float(new.sum() / max(len(pair.now), 1))
    if not len(pair.before) or not len(pair.now):
        drift.distance = abs(now - before) if len(pair.all_now) else 0.0
    elif pair.kind == "category":
        drift.distance = _total_variation(*pair.counts)
    else:
        drift.distance = largest_gap(pair.before, pair.now)
    return drift


def _total_variation(before: np.ndarray, now: np.ndarray) -> float:
    """Rare categories count as one: apart, their sampling noise alone would add up to nearly 1."""
    sizes = before.sum(), now.sum()
    gaps = before / sizes[0] - now / sizes[1]
    rare = (before + now) * min(sizes) / sum(sizes) < _LEAST_EXPECTED
    return min(float(np.abs(gaps[~rare]).sum() + abs(gaps[rare].sum())) / 2, 1.0)

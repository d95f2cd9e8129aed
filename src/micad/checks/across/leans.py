"""Entities whose values of one variable lie to one side of what is expected."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

LEAST_RECORDS = 8
ALPHA = 0.1

_CUT = 2.5  # residuals are cut here, so that a few gross errors make no lean
_LEAST_EFFECT = 0.3
_NATURAL_SPREADS = np.geomspace(0.02, 2, 50)
_USUAL_SPREAD = 0.1
_LEANING_SHARE = 0.02


class Lead(NamedTuple):
    """A finding about the entity at `place`, with its p-value not yet corrected."""

    place: int
    records: int
    effect: float
    p_value: float
    evidence: str


def find_leans(
    variable: str, places: np.ndarray, residuals: np.ndarray, ratios: np.ndarray
) -> tuple[list[Lead], int]:
    """Return the leads and the number of entities tested, given each record's entity."""
    places, residuals, ratios = (each[~np.isnan(residuals)] for each in (places, residuals, ratios))
    cut = np.clip(residuals, -_CUT, _CUT)
    telling = np.isfinite(ratios) & (ratios > 0) & (np.abs(residuals) <= 4 * _CUT)
    parts = (None, cut, cut**2, cut > 0, telling, np.log(np.where(telling, ratios, 1)))
    sums = np.array([np.bincount(places, part) for part in parts], float)
    places, seen = np.flatnonzero(sums[0] >= LEAST_RECORDS), sums[:2, sums[0] > 0]
    if not len(places) or seen.shape[1] < 2:
        return [], 0
    counts, totals, squares, above, telling, logs = sums[:, places]
    means = totals / counts
    scatter = np.maximum(squares - totals * means, 0)
    pooled = max(scatter.sum() / (counts - 1).sum(), 0.25)
    # An entity's own variance counts only by as much as it clearly exceeds everybody's.
    own = scatter / (counts - 1) / (1 + np.sqrt(2 / counts))
    noise = np.maximum(own, pooled) / counts
    # What all entities share, such as a rise in prices, is nobody's lean.
    effects = means - np.median(means if len(places) >= 5 else seen[1] / seen[0])
    p_values = _p_values(effects, noise + noise.mean() / len(places))
    leads = []
    for at in np.flatnonzero((p_values <= ALPHA) & (np.abs(effects) >= _LEAST_EFFECT)):
        records, high = int(counts[at]), effects[at] > 0
        size = f"{abs(effects[at]):.1f} standard deviations"
        if telling[at] >= records / 2:
            usual = np.median((logs / np.maximum(telling, 1))[telling > 0])
            change = np.expm1(logs[at] / telling[at] - (usual if len(places) >= 5 else 0))
            size = f"{abs(change):.0%}" if change * np.sign(effects[at]) >= 0.005 else size
        side, agreeing = ("above", above[at]) if high else ("below", records - above[at])
        evidence = (
            f"Over {records:,} records, {variable} is on average {size} {side} what is "
            f"expected, beside other entities; {agreeing:,.0f} of them lie {side} it."
        )
        leads.append(Lead(int(places[at]), records, effects[at], p_values[at], evidence))
    return leads, len(places)


def _p_values(effects: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Two-sided tails where sound entities also differ by nature, by a spread that is unknown.

    The spread is the median of its posterior. A few entities are allowed to lean far, so that the
    ones that we look for do not widen it.
    """
    fits = np.log(_NATURAL_SPREADS) - _NATURAL_SPREADS / _USUAL_SPREAD
    for at, spread in enumerate(_NATURAL_SPREADS):
        sound = (1 - _LEANING_SHARE) * _density(effects, noise + spread**2)
        leaning = _LEANING_SHARE * _density(effects, noise + spread**2 + 1)
        fits[at] += np.log(sound + leaning).sum()
    spread = _NATURAL_SPREADS[np.searchsorted(softmax(fits).cumsum(), 0.5)]
    return 2 * ndtr(-np.abs(effects) / np.sqrt(noise + spread**2))


def _density(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return np.exp(-(values**2) / (2 * variances)) / np.sqrt(variances)

"""Formulas with several rates, such as tax = net x (0.2, 0.05 or 0).

No column need say which rate applies. A rate is a ratio on which many different amounts agree to
within rounding, and on which they would not agree if they were paired by chance.

Throughout, `actual` has the target's value in each record, `base` has the amount of which it may be
a multiple, and `tolerance` is the rounding of the target.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from math import ceil

import numpy as np

from micad.checks.conditional.constraints import TESTING_RECORDS
from micad.checks.conditional.formula import Formula, rounding_tolerance
from micad.checks.conditional.parameters import P

_SCREENING_TRIALS = P.rate_trials // 4  # the ratios tried to see whether an input is promising
_MIN_RATE_SHARE = P.rate_share / 5  # a ratio that fewer of the records share is not looked for
_SIGNIFICANT_DIGITS = (1, 2, 3, 4, 5, 17)  # tried for a rate. 17 leaves a float as it is


def find_rates(
    formula: Formula | None, values: np.ndarray, target: int, inputs: list[int], decimals: int
) -> Formula | None:
    """Return a formula with several rates if one holds better than `formula`, and else `formula`.

    Args:
        formula: The best formula without rates, if there is one.
        values: The records in random order, shaped (features, records).
        target: The index of the number to explain.
        inputs: The indices of the numbers of which it may be a multiple.
        decimals: The number of decimals to which the target is rounded.
    """
    if not inputs or (formula and formula.exact and len(formula.inputs) > 1):
        return formula
    tolerance = rounding_tolerance(decimals)
    screened = values[:, : P.rate_records]
    bases = [
        _identity(feature)
        for feature in inputs
        if _has_common_ratio(screened[feature], screened[target], tolerance)
    ]
    if formula and len(formula.inputs) > 1 and not formula.target_adjustment:
        bases.append(_without_own_rate(formula))

    best = formula
    for base in bases:
        candidate = _fit_rates(base, values, target, tolerance)
        if candidate and (best is None or candidate.violated_share < best.violated_share):
            best = candidate
    return best


def _identity(feature: int) -> Formula:
    """Return the formula target = `feature`."""
    return Formula(
        is_product=False,
        inputs=[feature],
        slopes=np.ones(1),
        constant=0.0,
        input_adjustments=np.zeros(1),
    )


def _without_own_rate(formula: Formula) -> Formula:
    """Return the formula without its overall factor: 0.2 x (a + b) becomes a + b."""
    if formula.is_product:
        return replace(formula, constant=0.0)
    return replace(formula, slopes=formula.slopes / np.abs(formula.slopes).max(), constant=0.0)


def _fit_rates(
    base_formula: Formula, values: np.ndarray, target: int, tolerance: float
) -> Formula | None:
    """Return `base_formula` with the rates that make it exact; None unless several rates do."""
    sample = values[:, :TESTING_RECORDS]
    base = base_formula.predict(sample)
    actual = sample[target]
    rates = _common_rates(base, actual, tolerance)
    rates.sort(key=lambda rate: rate == 0)  # the first rate is the usual one, which 0 must not be
    # In net = tax x 5, a tax of 0 goes with any net amount. That counts as one more rate.
    has_zero_bases = np.mean((base == 0) & (actual != 0)) >= P.rate_share
    if not any(rates) or (len(rates) == 1 and not has_zero_bases):
        return None
    formula = replace(
        base_formula,
        tolerance=tolerance,
        rates=rates,
        zero_tolerance=_negligible_size(actual),
        silent_below=_negligible_size(base) * abs(rates[0]) if has_zero_bases else 0.0,
    )
    formula.violated_share = formula.measure_violations(values, target)
    return formula if formula.exact else None


def _negligible_size(values: np.ndarray) -> float:
    """Return the size under which one of these values is as good as 0."""
    return P.zero_tolerance * float(np.median(np.abs(values[np.abs(values) > 0])))


def _has_common_ratio(base: np.ndarray, actual: np.ndarray, tolerance: float) -> bool:
    """Return True if one ratio holds in enough of the records where neither amount is 0."""
    usable = np.abs(base * actual) > 0
    if usable.sum() < P.min_bin_records:
        return False
    agrees = _shares_commonest_ratio(base[usable], actual[usable], tolerance, _SCREENING_TRIALS)
    return bool(agrees.mean() > P.commonest_rate)


def _common_rates(base: np.ndarray, actual: np.ndarray, tolerance: float) -> list[float]:
    """Return the rates, from the commonest down, without those rare enough to be flagged.

    The list is empty where there are many rates, as among the ratios of small whole numbers.
    """
    usable = (np.abs(base) > 0) & ~np.isnan(actual)
    share_of_rate = _rate_shares(base[usable], actual[usable], tolerance)
    if len(share_of_rate) > P.max_rates:
        return []
    rarest_first = sorted(share_of_rate, key=lambda rate: share_of_rate[rate])
    cumulative_shares = np.cumsum([share_of_rate[rate] for rate in rarest_first])
    return list(compress(rarest_first, cumulative_shares > P.rate_share))[::-1]


def _rate_shares(base: np.ndarray, actual: np.ndarray, tolerance: float) -> dict[float, float]:
    """Return each rate's share of the records, by taking out the commonest ratio again and again.

    The search ends at the first ratio that could be chance, or at one rate more than is allowed.
    """
    share_of_rate: dict[float, float] = {}
    unexplained = np.ones(len(base), dtype=bool)
    min_records = max(P.rate_amounts, _MIN_RATE_SHARE * len(base))
    while unexplained.sum() >= min_records and len(share_of_rate) <= P.max_rates:
        rows = np.flatnonzero(unexplained)
        rows = rows[_shares_commonest_ratio(base[rows], actual[rows], tolerance, P.rate_trials)]
        rate = _simplest_rate(base[rows], actual[rows], tolerance)
        agrees = unexplained & _agrees(base, actual, rate, tolerance)

        # A rate of 0 agrees with any base, so pairing at random would tell nothing about it.
        mispaired = unexplained & _agrees(np.roll(base, 1), actual, rate, tolerance)
        by_chance = mispaired.sum() if rate else 0
        is_common = agrees.sum() >= max(min_records, P.beyond_chance * by_chance)
        min_amounts = P.rate_amounts if share_of_rate else P.min_bin_records
        is_varied = len(np.unique(base[agrees])) >= min_amounts
        typical_base = np.median(np.abs(base[rows]))
        is_distinct = all(
            abs(rate - other) * typical_base > P.rates_apart * tolerance for other in share_of_rate
        )
        if not (is_common and is_varied and is_distinct):
            break

        unexplained &= ~agrees
        # A moved point or a lost sign recurs too, and is a rate only if too common for an error.
        if not _is_slip_of(rate, share_of_rate) or agrees.mean() > P.max_violations:
            share_of_rate[rate] = agrees.mean()
    return share_of_rate


def _is_slip_of(rate: float, others: Iterable[float]) -> bool:
    """Return True if `rate` is one of the `others` but for its sign or a power of ten."""
    if not rate:
        return False
    return any(np.log10(abs(rate / other)).round(6) % 1 == 0 for other in others if other)


def _shares_commonest_ratio(
    base: np.ndarray, actual: np.ndarray, tolerance: float, trials: int
) -> np.ndarray:
    """Return True for each record that has the commonest ratio of `actual` to `base`.

    The ratios of `trials` records are tried. They come from the larger half of the amounts, where
    rounding matters least.
    """
    larger_half = np.argsort(np.abs(base))[len(base) // 2 :]
    tried = larger_half[:: ceil(len(larger_half) / trials), None]
    # The tried record is rounded too, and its error grows with the size of the other amount.
    tolerances = tolerance * (1 + np.abs(base / base[tried]))
    agrees = _agrees(base, actual, actual[tried] / base[tried], tolerances)
    return agrees[agrees.sum(axis=1).argmax()]


def _simplest_rate(base: np.ndarray, actual: np.ndarray, tolerance: float) -> float:
    """Return these records' rate, in as few digits as fit about as well as any.

    The digits may be those of its inverse, as for 1 / 1.2.
    """
    sum_of_squares = base @ base
    if sum_of_squares == 0:  # the amounts are so small that their squares underflow
        return 0.0
    rate = float(base @ actual / sum_of_squares)
    if abs(rate) * np.abs(base).max() <= tolerance or np.mean(actual == 0) > 0.5:
        return 0.0
    candidates = []
    for digits in _SIGNIFICANT_DIGITS:
        for power in (1, -1):
            candidates.append(float(f"{rate**power:.{digits}g}") ** power)
    counts = np.array([_agrees(base, actual, rounded, tolerance).sum() for rounded in candidates])
    return candidates[np.argmax(counts >= (1 - P.rate_share) * counts.max())]


def _agrees(
    base: np.ndarray, actual: np.ndarray, rate: np.ndarray | float, tolerance: np.ndarray | float
) -> np.ndarray:
    """Return True where actual = rate x base. A rate above 1 enlarges the base's rounding."""
    return np.abs(actual - rate * base) <= tolerance * np.maximum(np.abs(rate), 1)

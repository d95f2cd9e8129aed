"""Constraints with several rates, such as tax = net x (0.2, 0.05 or 0).

No column need say which rate applies. A rate is a ratio on which many different amounts agree to
within rounding, and on which they would not agree if they were paired by chance.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from micad.checks.conditional.constraints import Constraint, rounding, share_violated
from micad.checks.conditional.parameters import P


def with_rates(
    found: Constraint | None, values: np.ndarray, target: int, inputs: list[int], decimals: int
) -> Constraint | None:
    """Return a constraint with several rates if one holds better than `found`, and else that."""
    if not inputs or (found and found.exact and len(found.inputs) > 1):
        return found
    some, tolerance = values[:, : 5 * P.constraint_records], rounding(decimals)
    promising = _with_common_ratio(
        some[inputs, : P.rate_records], some[target, : P.rate_records], tolerance
    )
    formulas = [Constraint(False, [inputs[k]], np.zeros(2), np.ones(1), 0.0) for k in promising]
    if found and len(found.inputs) > 1 and not found.rates[0]:
        formulas.append(_unscaled(found))
    for formula in formulas:
        base, actual = formula.predict(some), some[target]
        multiples = _multiples(base, actual, tolerance)
        silent = np.mean((base == 0) & (actual != 0)) >= P.rate_share
        if any(multiples) and len(multiples) + silent > 1:
            other = replace(
                formula,
                tolerance=tolerance,
                multiples=sorted(multiples, key=lambda each: each == 0),
                trifle=_trifle(actual),
                silent_below=_trifle(base) * abs(next(filter(None, multiples))) * silent,
            )
            other.violated = share_violated(other, values, target)
            if other.exact and (not found or other.violated < found.violated):
                found = other
    return found


def _trifle(values: np.ndarray) -> float:
    return P.zero_trifle * float(np.median(np.abs(values[np.abs(values) > 0])))


def _unscaled(formula: Constraint) -> Constraint:
    """The formula without its own rate."""
    if formula.product:
        return replace(formula, constant=0.0)
    return replace(formula, slopes=formula.slopes / np.abs(formula.slopes).max(), constant=0.0)


def _with_common_ratio(bases: np.ndarray, actual: np.ndarray, tolerance: float) -> list[int]:
    """The bases of which `actual` is one multiple in enough of the records where neither is 0."""
    found = []
    for place, base in enumerate(bases):
        both = np.abs(base * actual) > 0
        if both.sum() >= P.min_bin_records:
            agreeing = _commonest(base[both], actual[both], tolerance, P.rate_trials // 4)
            found += [place] * bool(agreeing.mean() > P.commonest_rate)
    return found


def _multiples(base: np.ndarray, actual: np.ndarray, tolerance: float) -> list[float]:
    """The rates, from the commonest down, until those left out are rare enough to be flagged.
    None where there are many, as among the ratios of small whole numbers."""
    known = (np.abs(base) > 0) & ~np.isnan(actual)
    base, actual, shares = base[known], actual[known], dict[float, float]()
    left, fewest = np.ones(len(base), dtype=bool), max(P.rate_amounts, P.rate_share / 5 * len(base))
    while left.sum() >= fewest and len(shares) <= P.max_rates:
        own = np.flatnonzero(left)[_commonest(base[left], actual[left], tolerance, P.rate_trials)]
        rate = _simplest(base[own], actual[own], tolerance)
        agree = left & _agree(base, actual, rate, tolerance)
        by_chance = rate and (left & _agree(np.roll(base, 1), actual, rate, tolerance)).sum()
        varied = len(np.unique(base[agree])) >= (P.rate_amounts if shares else P.min_bin_records)
        size = np.median(np.abs(base[own]))
        distinct = all(abs(rate - each) * size > P.rates_apart * tolerance for each in shares)
        if not (varied and distinct) or agree.sum() < max(fewest, P.beyond_chance * by_chance):
            break
        left &= ~agree
        # A moved point or a lost sign recurs too, and is a rate only if too common for an error.
        slip = rate and any(np.log10(abs(rate / each)).round(6) % 1 == 0 for each in shares if each)
        if not slip or agree.mean() > P.max_violations:
            shares[rate] = agree.mean()
    if len(shares) > P.max_rates:
        return []
    rates = sorted(shares, key=shares.__getitem__)
    with_rarer = np.cumsum([shares[each] for each in rates])
    return list(compress(rates, with_rarer > P.rate_share))[::-1]


def _commonest(base: np.ndarray, actual: np.ndarray, tolerance: float, tried: int) -> np.ndarray:
    """The records that share the commonest ratio. Those tried are from the larger half of the
    amounts, where rounding matters least."""
    larger = np.argsort(np.abs(base))[len(base) // 2 :]
    chosen = larger[:: -(-len(larger) // tried), None]
    slack = tolerance * (1 + np.abs(base / base[chosen]))
    agree = _agree(base, actual, actual[chosen] / base[chosen], slack)
    return agree[agree.sum(axis=1).argmax()]


def _simplest(base: np.ndarray, actual: np.ndarray, tolerance: float) -> float:
    """The rate of these records, in as few digits as fit no worse: its own, or its inverse's."""
    rate = float(base @ actual / (base @ base))
    if abs(rate) * np.abs(base).max() <= tolerance or np.mean(actual == 0) > 0.5:
        return 0.0
    forms = [
        float(f"{rate**power:.{digits}g}") ** power
        for digits in (1, 2, 3, 4, 5, 17)
        for power in (1, -1)
    ]
    counts = np.array([_agree(base, actual, each, tolerance).sum() for each in forms])
    return forms[np.argmax(counts >= (1 - P.rate_share) * counts.max())]


def _agree(
    base: np.ndarray, actual: np.ndarray, rate: np.ndarray | float, slack: np.ndarray | float
) -> np.ndarray:
    """A rate above 1 enlarges the rounding of its base."""
    return np.abs(actual - rate * base) <= slack * np.maximum(np.abs(rate), 1)

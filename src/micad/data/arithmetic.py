"""The arithmetic that shows what numbers mean in any language: products, totals and balances."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from micad.core.sampling import uniform_hash

_MOST_RECORDS = 600  # on which a formula is tried; it bounds the time
_FEWEST_RECORDS = 10  # on which a formula must say something, so that it is no coincidence
_HUGE = 1e15  # larger numbers are no money, and their products could overflow
_ROUNDING = 0.011  # a cent, and the error of a float
_PRICE_ROUNDING = 0.002  # of a product, since a price is rounded before it is multiplied
_TRIMMING_ROUNDS = 3  # fits of a sum, each without the records that the last one missed most

# These leave room for faults, discounts and entries that an extract cuts in two. They were chosen
# on the tuning tables.
_HOLDS = 0.8  # the share of the records, or of the entries, for which a formula must hold
_BOTH_SIDES = 0.02  # the share of the lines that may have both a debit and a credit


class Product(NamedTuple):
    """Three columns, of which `result` is `left` times `right`."""

    result: str
    left: str
    right: str


def find_products(numbers: pd.DataFrame) -> list[Product]:
    """Return the products that hold among some columns of numbers, whatever their signs."""
    names = list(numbers)
    values = np.abs(_sample(numbers))
    products = []
    for left, right in combinations(range(len(names)), 2):
        factors = values[:, [left, right]]
        # A factor of 0 or 1 makes a product of any column that equals the other factor.
        is_telling = ((factors > 0) & (factors != 1)).all(axis=1)
        if is_telling.sum() < _FEWEST_RECORDS:
            continue
        expected = factors[is_telling].prod(axis=1, keepdims=True)
        fits = np.abs(values[is_telling] - expected) <= _ROUNDING + _PRICE_ROUNDING * expected
        for result in np.flatnonzero(fits.mean(axis=0) >= _HOLDS):
            if result not in (left, right):
                products.append(Product(names[result], names[left], names[right]))
    return products


def is_total(numbers: pd.DataFrame, name: str) -> bool:
    """Return True if a column is the sum of two or more of the others, with blanks as 0."""
    totals = _sample(numbers[[name]])[:, 0]
    parts = _sample(numbers.drop(columns=name))[totals != 0]
    totals = totals[totals != 0]
    if len(totals) < _FEWEST_RECORDS:
        return False
    is_smaller = (np.abs(parts) <= np.abs(totals)[:, None] + _ROUNDING).mean(axis=0) >= _HOLDS
    is_copy = (parts == totals[:, None]).all(axis=0)
    parts = parts[:, is_smaller & ~is_copy & parts.any(axis=0)]
    if parts.shape[1] < 2:
        return False

    shares = parts / totals[:, None]
    is_fitted = np.ones(len(totals), bool)
    for _ in range(_TRIMMING_ROUNDS):
        weights = np.linalg.lstsq(shares[is_fitted], np.ones(is_fitted.sum()))[0]
        misses = np.abs(shares @ weights - 1)
        is_fitted = misses <= np.quantile(misses, (1 + _HOLDS) / 2)
    summed = parts[:, weights.round() == 1]
    if summed.shape[1] < 2:
        return False
    # A record that has only the commonest part would fit a mere copy of that part as well.
    commonest = np.count_nonzero(summed, axis=0).argmax()
    is_telling = np.delete(summed, commonest, axis=1).any(axis=1)
    fits = np.abs(summed.sum(axis=1) - totals) <= _ROUNDING * summed.shape[1]
    return bool(is_telling.sum() >= _FEWEST_RECORDS and fits[is_telling].mean() >= _HOLDS)


def are_two_sides(debit: pd.Series, credit: pd.Series) -> bool:
    """Return True if most records have a number other than 0 in one of two columns, not in both."""
    has_debit, has_credit = debit.fillna(0) != 0, credit.fillna(0) != 0
    return bool(
        has_debit.any()
        and has_credit.any()
        and (has_debit & has_credit).mean() <= _BOTH_SIDES
        and (has_debit | has_credit).mean() >= _HOLDS
    )


def entries_balance(entries: np.ndarray, amounts: np.ndarray) -> bool:
    """Return True if the signed amounts of most entries sum to 0.

    Args:
        entries: Each line's entry as a number from 0, or -1 if it has none.
        amounts: Each line's amount, or NaN.
    """
    counts = (entries >= 0) & (amounts != 0) & (np.abs(amounts) < _HUGE)
    sums = np.bincount(entries[counts], amounts[counts])
    sums = sums[np.bincount(entries[counts]) > 0]
    return len(sums) >= _FEWEST_RECORDS and bool(np.mean(np.abs(sums) <= _ROUNDING) >= _HOLDS)


def _sample(numbers: pd.DataFrame) -> np.ndarray:
    """Return a sample of records, shaped (records, columns), with 0 for blank and huge values."""
    # Evenly spaced records could all be the first line of their entry.
    rows = np.argsort(uniform_hash(0, len(numbers)))[:_MOST_RECORDS]
    values = numbers.take(rows).to_numpy(float)
    return np.where(np.abs(values) < _HUGE, values, 0.0)

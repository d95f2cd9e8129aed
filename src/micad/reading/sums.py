"""The arithmetic that tells whether a stated number is the sum or the mean of other cells."""

from typing import NamedTuple

import numpy as np

_HALF_A_CENT = 0.005
_MAX_RELATIVE_ERROR = 1e-3  # so that small numbers cannot match on the rounding of cents alone
_MAX_DECIMALS = 6
_HALF_A_DIGIT = 0.501  # a little more than half, for floating-point error
_CANCELLATION_ERROR = 1e-9  # relative, in E[x²] - E[x]²
_MAX_EXACT_SIZE = 1e15  # a larger cell would swamp the others in a float64 sum
# Rules of thumb.
_ROWS_TO_LOOK_AT = 200
_MIN_RECORDS_PER_SUM = 1.5
_MIN_MATCHING_DIGITS = 6  # in all the sums together; small whole numbers add up by chance


class Moments(NamedTuple):
    """The count, sum and sum of squares of each of several sets of numbers, as equal arrays."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray


def rounding_tolerance(sums: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """Return how far a stated total may lie from the sum of `counts` cells rounded to cents."""
    # Independent rounding errors grow with the root of their number. The total has one too.
    return np.minimum(_HALF_A_CENT * np.sqrt(counts + 1), _MAX_RELATIVE_ERROR * np.abs(sums))


def match_means(stated: np.ndarray, moments: Moments) -> tuple[np.ndarray, float]:
    """Return a mask of the stated numbers that equal their set's mean, and the evidence for that.

    A number matches if it is the mean to its own last digit. By chance, that happens once in
    (standard deviation / last digit) tries. The evidence is -log10 of the chance of all matches.
    """
    with np.errstate(all="ignore"):
        means = moments.sums / moments.counts
        last_digit = _last_digit_sizes(stated)
        is_mean = (np.abs(stated - means) <= _HALF_A_DIGIT * last_digit) & (moments.counts > 1)
        variances = moments.squares / moments.counts - (1 + _CANCELLATION_ERROR) * means**2
        evidence = np.log10(np.fmax(np.sqrt(variances) / last_digit, 1))
        return is_mean, evidence[is_mean].sum()


def _last_digit_sizes(numbers: np.ndarray) -> np.ndarray:
    """Return the place value of each number's last decimal: 0.01 for 2.25, and 1 for 300."""
    sizes = np.full(len(numbers), 10.0**-_MAX_DECIMALS)
    for decimals in reversed(range(_MAX_DECIMALS)):
        sizes[numbers.round(decimals) == numbers] = 10.0**-decimals
    return sizes


def _match_sums(stated: np.ndarray, moments: Moments) -> tuple[np.ndarray, float]:
    """Return a mask of the stated numbers that equal their set's sum, and their count of digits."""
    tolerance = rounding_tolerance(moments.sums, moments.counts)
    is_sum = (np.abs(stated - moments.sums) < tolerance) & (moments.counts > 1)
    matches = stated[is_sum]
    in_smallest_unit = np.abs(matches) * np.where(matches % 1, 100, 1)  # cents, if there are any
    return is_sum, np.log10(in_smallest_unit).sum()


def are_subtotals(numbers: np.ndarray, rows: np.ndarray, is_record: np.ndarray) -> bool:
    """Return True if most of these rows hold the sum or the mean of the records next to them.

    The rows divide the column into runs. All must go with the run above, or all with the one below.

    Args:
        numbers: One column of a block, with NaN for blanks.
        rows: The positions of the suspected subtotals, in order.
        is_record: A mask of the rows that count towards a subtotal.
    """
    if len(rows) > _ROWS_TO_LOOK_AT:
        end = rows[_ROWS_TO_LOOK_AT]
        return are_subtotals(numbers[:end], rows[:_ROWS_TO_LOOK_AT], is_record[:end])
    stated = numbers[rows]
    for moments in _moments_above_and_below(numbers, rows, is_record):
        if moments.counts.sum() < _MIN_RECORDS_PER_SUM * len(rows):
            continue
        testable_count = (moments.counts > 1).sum()
        for is_match, digits in (_match_sums(stated, moments), match_means(stated, moments)):
            if 2 * is_match.sum() >= testable_count and digits >= _MIN_MATCHING_DIGITS:
                return True
    return False


def _moments_above_and_below(
    numbers: np.ndarray, rows: np.ndarray, is_record: np.ndarray
) -> tuple[Moments, Moments]:
    """Return the moments of the run of records above each of the rows, and of the run below."""
    is_counted = is_record & (np.abs(numbers) < _MAX_EXACT_SIZE)
    cells = np.where(is_counted, numbers, 0)
    # A 0 in front keeps the first run from being empty, which reduceat cannot handle.
    terms = np.pad([is_counted, cells, cells**2], [(0, 0), (1, 0)])
    by_run = np.add.reduceat(terms, np.append(0, rows + 1), axis=1)
    return Moments(*by_run[:, :-1]), Moments(*by_run[:, 1:])

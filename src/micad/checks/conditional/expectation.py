"""What a feature's model expects, in the feature's own units.

An expectation is an array of three rows, with a column for each record: the expected value, and
the low and the high end of a range. NaN is a blank, or no range.
"""

import numpy as np

from micad.checks.conditional.conditional import ConditionalModel
from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.features import BLANK, FIRST_LEVEL, NEW, FeatureView
from micad.checks.conditional.parameters import P

VALUE = 0
LOW = 1
HIGH = 2

_MAX_PROBABILITIES = 250_000  # records x codes that are held in memory at a time
# In choosing a side, point masses count this little: "expected 0" is more exact than the model is.
_MASS_WEIGHT = 0.05


def expect(
    model: ConditionalModel, fold: int, view: FeatureView, is_suspect: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the expectation of each record, and True where even its likeliest level is unlikely.

    The expected value is a number's median, or a category's likeliest level.

    Args:
        model: The feature's model.
        fold: The fold of the records.
        view: The records.
        is_suspect: True for each record whose actual value must not be what is expected.
    """
    if is_suspect is None:
        is_suspect = np.zeros(len(view), dtype=bool)
    expectation = np.full((3, len(view)), np.nan)
    is_unsure = np.zeros(len(view), dtype=bool)
    step = max(_MAX_PROBABILITIES // len(model.class_of_code), 1)
    for start in range(0, len(view), step):
        rows = np.arange(start, min(start + step, len(view)))
        block = view.take(rows) if len(view) > step else view
        pmf = model.pmf(fold, block)
        codes = block.codes[model.target]
        suspects = np.flatnonzero(is_suspect[rows])
        if model.number:
            pmf[suspects, codes[suspects]] = 0
            actual = block.values[model.target]
            expectation[:, rows] = _expect_number(model.number, pmf, actual, suspects)
        else:
            pmf[suspects, model.class_of_code[codes[suspects]]] = 0
            pmf[:, NEW] = 0
            likeliest = pmf.argmax(axis=1)
            expectation[VALUE, rows] = np.where(likeliest == BLANK, np.nan, likeliest - FIRST_LEVEL)
            is_unsure[rows] = pmf.max(axis=1) < P.likely

    if model.number and model.bins:
        expectation = expectation.clip(*model.bins.possible_range)
        if model.rule:
            by_rule = model.expect_by_rule(fold, view, is_suspect)
            expectation = np.where(np.isnan(by_rule[VALUE]), expectation, by_rule)
        if model.part_of_sum:
            repairs = model.part_of_sum.repairs(view.values, model.target)
            expectation = np.where(np.isnan(repairs), expectation, repairs)
        expectation = expectation.round(model.number.decimals) + 0.0  # the sum turns -0.0 into 0.0
    return expectation, is_unsure


def _expect_number(
    number: Discretizer, pmf: np.ndarray, actual: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """Return a number's expectation, whose range never holds the actual value of a suspect.

    Args:
        number: The number's discretizer.
        pmf: The probability of every code, shaped (records, codes).
        actual: The value in each record.
        suspects: The positions of the records whose value is suspect.
    """
    expectation = _median_and_range(number, pmf)
    # A suspect can lie between two modes, as a price of 1 does between gifts and sales. A range
    # over both would seem to excuse it, so that of one side is given.
    is_inside = (expectation[LOW] <= actual) & (actual <= expectation[HIGH])
    rows = suspects[is_inside[suspects]]
    expectation[:, rows] = _median_and_range(
        number, _likelier_side(number, pmf[rows], actual[rows])
    )

    # A number that is there is compared with a number, unless a blank is all but sure.
    expects_blank = pmf[:, BLANK] > np.where(np.isnan(actual), 0.5, P.coverage)
    expectation[:, expects_blank] = np.nan
    return expectation


def _likelier_side(number: Discretizer, pmf: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Return `pmf` with zeros on the less likely side of each record's `actual` value."""
    z_of_code = np.concatenate([[np.nan], number.scale.to_z(number.masses), number.middles])
    is_above = z_of_code > number.scale.to_z(actual)[:, None]
    is_bin = np.arange(len(z_of_code)) >= number.first_bin
    weighted = pmf * np.where(is_bin, 1, _MASS_WEIGHT)
    above = (weighted * is_above).sum(axis=1)
    below = (weighted * ~is_above)[:, BLANK + 1 :].sum(axis=1)
    return pmf * (is_above == (above > below)[:, None])


def _median_and_range(number: Discretizer, pmf: np.ndarray) -> np.ndarray:
    """Return the median and the central range of each row of `pmf`, given that it is not blank.

    Within a bin, a quantile is interpolated in z.
    """
    # These three describe the codes after the blank. A point mass is a bin without width.
    mass_z = number.scale.to_z(number.masses)
    lower_ends = np.append(mass_z, number.bounds[:-1])
    upper_ends = np.append(mass_z, number.bounds[1:])
    only_values = np.append(number.masses, number.only_value)
    middles = (lower_ends + upper_ends) / 2
    ascending = np.argsort(np.where(np.isnan(only_values), middles, number.scale.to_z(only_values)))

    pmf = pmf.take(1 + ascending, axis=1)
    cumulative = pmf.cumsum(axis=1)
    records = np.arange(len(pmf))
    quantiles = []
    for level in (0.5, (1 - P.coverage) / 2, (1 + P.coverage) / 2):
        wanted = level * cumulative[:, -1]
        position = (cumulative < wanted[:, None]).sum(axis=1)
        overshoot = (cumulative[records, position] - wanted) / (pmf[records, position] + 1e-300)
        bins = ascending[position]
        z = upper_ends[bins] - overshoot * (upper_ends[bins] - lower_ends[bins])
        only_value = only_values[bins]
        quantiles.append(np.where(np.isnan(only_value), number.scale.from_z(z), only_value))
    return np.array(quantiles)

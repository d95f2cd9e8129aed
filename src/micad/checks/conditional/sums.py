"""Totals whose parts may be blank, such as pay = salary + overtime + bonus, with blank as 0.

A regression on complete records cannot find them, since hardly a record has all its parts. They are
sought once for the whole table, so a total may have any number of parts.

Throughout, `values` is shaped (features, records), with the records in random order, and `amounts`
is the same with 0 for each blank. A relation is a vector with -1, 0 or 1 for each feature, whose
product with a record's amounts is 0.
"""

from dataclasses import replace

import numpy as np

from micad.checks.conditional.formula import Formula, rounding_tolerance
from micad.checks.conditional.parameters import P
from micad.checks.conditional.robust_regression import robust_slopes

_MIN_MEMBERS = 3  # a total and two parts
_MIN_DISTINCT_TOTALS = 3  # a number with fewer values is as good as a category
_RECORDS_A_PART = 2  # with fewer records for each candidate, a regression fits anything
_SLOPE_MARGIN = 0.25  # a slope this near to 1 or -1 is tried as a part
_ROUNDED_APART_SHARE = 0.005  # misses by rounding in this share of the records are no errors


def find_sums(values: np.ndarray, decimals: dict[int, int]) -> dict[int, Formula]:
    """Return the exact sums in which a blank part counts as 0, by the index of their totals.

    No total is a part of another: a grand total is given by the parts of its subtotals.

    Args:
        values: The records, shaped (features, records), with NaN for blanks.
        decimals: For each number that may take part, by its index, the decimals that it has.
    """
    if len(decimals) < _MIN_MEMBERS or not any(_has_blanks(values[i]) for i in decimals):
        return {}
    amounts = np.nan_to_num(values)
    sizes = np.abs(amounts).mean(axis=1)
    sums: dict[int, Formula] = {}
    # Each number is tried as a sum of smaller ones. Totals are taken out as they are found, so
    # that the candidates stay independent and a regression on them has one solution.
    candidates: list[int] = []
    for largest in sorted(decimals, key=lambda index: sizes[index]):
        relation = _find_relation(amounts, largest, candidates, decimals[largest])
        candidates.append(largest)
        if relation is None:
            continue
        total = _choose_total(relation, sizes)
        if any(total in formula.inputs for formula in sums.values()):
            total = largest
        candidates.remove(total)
        if formula := _exact_formula(values, relation, total, decimals[total]):
            sums[total] = formula
    return sums


def solved_for_part(formula: Formula, total: int, part: int) -> Formula:
    """Return the sum `formula` of the feature `total`, rearranged to give the feature `part`."""
    position = formula.inputs.index(part)
    sign = formula.slopes[position]
    inputs = list(formula.inputs)
    inputs[position] = total
    slopes = -sign * formula.slopes
    slopes[position] = sign
    return replace(formula, inputs=inputs, slopes=slopes)


def _has_blanks(column: np.ndarray) -> bool:
    """Return True if blanks recur in a column."""
    return bool(np.isnan(column).sum() >= P.min_bin_records)


def _find_relation(
    amounts: np.ndarray, target: int, candidates: list[int], decimals: int
) -> np.ndarray | None:
    """Return the relation that gives `target` from some `candidates` in most records, if any."""
    rows = np.flatnonzero(amounts[target])
    if not candidates or len(rows) < max(P.min_records, _RECORDS_A_PART * len(candidates)):
        return None
    fitted = amounts[:, rows[: P.formula_records]]
    slopes, _ = robust_slopes(fitted[candidates], fitted[target])
    relation = np.zeros(len(amounts))
    relation[candidates] = np.where(np.abs(np.abs(slopes) - 1) < _SLOPE_MARGIN, np.sign(slopes), 0)
    relation[target] = -1
    tolerance = rounding_tolerance(decimals) * np.count_nonzero(relation)
    if np.mean(np.abs(relation @ fitted) <= tolerance) < 0.5:
        return None
    return _with_rare_parts(amounts, relation, candidates, tolerance)


def _with_rare_parts(
    amounts: np.ndarray, relation: np.ndarray, candidates: list[int], tolerance: float
) -> np.ndarray:
    """Return `relation` with each candidate added, subtracted or left out, as holds most often.

    A part that few records have, such as severance pay, escapes a regression on a sample.
    """
    relation = relation.copy()
    misses = relation @ amounts
    has_changed = True
    while has_changed:
        has_changed = False
        for part in candidates:
            rows = np.flatnonzero(amounts[part])
            without_part = misses[rows] - relation[part] * amounts[part, rows]
            holding = {
                sign: np.sum(np.abs(without_part + sign * amounts[part, rows]) <= tolerance)
                for sign in (0, 1, -1)
            }
            best = max(holding, key=lambda sign: holding[sign])
            if holding[best] > holding[int(relation[part])]:
                relation[part] = best
                misses[rows] = without_part + best * amounts[part, rows]
                has_changed = True
    relation[~amounts.any(axis=1)] = 0
    return relation


def _choose_total(relation: np.ndarray, sizes: np.ndarray) -> int:
    """Return the largest member of the relation's shorter side, as net in net + tax = a + b + c."""
    sides = [np.flatnonzero(relation < 0), np.flatnonzero(relation > 0)]
    shorter = min((side for side in sides if len(side)), key=len)
    return int(shorter[sizes[shorter].argmax()])


def _exact_formula(
    values: np.ndarray, relation: np.ndarray, total: int, decimals: int
) -> Formula | None:
    """Return the relation as a formula for `total`; None unless it is exact with blanks as 0."""
    parts = [int(index) for index in np.flatnonzero(relation) if index != total]
    if len(parts) + 1 < _MIN_MEMBERS or not any(_has_blanks(values[i]) for i in parts):
        return None
    formula = Formula(
        is_product=False,
        inputs=parts,
        slopes=-relation[total] * relation[parts],
        constant=0.0,
        input_adjustments=np.zeros(len(parts)),
        tolerance=rounding_tolerance(decimals),
        blank_is_zero=True,
    )
    actual = values[total]
    # Where each part was rounded by itself, their errors add up.
    residuals = formula.residuals(values, actual)
    if np.mean((residuals > 1) & (residuals <= len(parts) + 1)) > _ROUNDED_APART_SHARE:
        formula.tolerance *= len(parts) + 1
    formula.violated_share = formula.measure_violations(values, total)

    # Where a blank is an unknown amount, the sum fails in just the records that have one.
    with_blank = np.isnan(values[parts]).any(axis=0) & (np.abs(actual) > 0)
    holds_with_blanks = formula.measure_violations(values[:, with_blank], total) <= P.max_violations
    is_varied = len(np.unique(actual[with_blank])) >= _MIN_DISTINCT_TOTALS
    return formula if formula.exact and holds_with_blanks and is_varied else None

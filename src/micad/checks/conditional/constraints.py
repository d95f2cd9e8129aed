"""Searching the data for the sum or the product that gives one number from the others.

Throughout, `values` is shaped (features, records), with the records in random order, and `target`
and `inputs` are indices of its rows.
"""

from typing import NamedTuple

import numpy as np

from micad.checks.conditional.formula import Formula, log_factors, rounding_tolerance
from micad.checks.conditional.parameters import P
from micad.checks.conditional.robust_regression import robust_slopes

# The records on which a formula's forms are compared, which may be more than it is fitted on.
TESTING_RECORDS = 5 * P.formula_records

# The ways in which x can enter a product: x, 1 - x, 1 + x, and the last two for a percentage.
_ADJUSTMENTS = (0, -1, 1, -0.01, 0.01)
_SHARE_OFF = -1
_PERCENT_OFF = -0.01

_MIN_DISTINCT_VALUES = 3  # a number with fewer is as good as a category
_VARIED_TO_ORDINARY = 3  # records off the commonest value, for each record taken as it comes
_TYPICAL_QUANTILE = 0.7  # of the absolute residuals, which is the typical residual
_IMPROVEMENT = 2  # a more complex form must divide the residual by this
_TOLERANCE_RESIDUALS = 4  # the tolerance is this many typical residuals, or else the rounding
# A formula may be exact if its tolerance is under this share of the spread, or its typical
# residual under this share of the tolerance.
_NEGLIGIBLE_SHARE = 0.01
_MAX_EXTRA_VIOLATIONS = 1e-3  # another form is as good if it adds at most this share of violations

_MAX_BLANK_SHARE = 0.3  # an input that is blank or undefined more often is not offered
_RECORDS_AN_INPUT = 6  # one input is offered for every so many records
_COMPLETE_RECORDS_AN_INPUT = 4  # and a fit needs this many records without blanks for each
_PRUNING_ROUNDS = 3
_HOPELESS_ERROR = 2 * P.max_residual  # as a share of the spread, at which a fit is given up
_MIN_EFFECT = 1e-5  # an input must move the target by this share of its spread, even if exact
_SIGNIFICANT_DIGITS = (1, 2, 3, 4, 17)  # tried for the slopes. 17 leaves a float as it is
_ROUNDING_COST = 1.1  # rounded slopes may raise the error by this factor


class _FormulaFit(NamedTuple):
    """A fitted formula, and its median residual as a share of the target's mean deviation."""

    formula: Formula | None
    error: float


_NO_FIT = _FormulaFit(None, np.inf)


def find_formula(
    values: np.ndarray, target: int, inputs: list[int], decimals: int, max_residual: float
) -> Formula | None:
    """Return the formula that comes closest to the feature `target`, if one comes close.

    Args:
        values: The records, shaped (features, records), with NaN for blanks.
        target: The index of the number to explain.
        inputs: The indices of the numbers that the formula may use.
        decimals: The number of decimals to which the target is rounded.
        max_residual: The largest typical residual, as a share of the target's spread.
    """
    actual = values[target]
    filled_rows = np.flatnonzero(~np.isnan(actual))
    distinct, counts = np.unique(actual[filled_rows], return_counts=True)
    if not inputs or len(distinct) < _MIN_DISTINCT_VALUES:
        return None
    # A value that most records share would make a formula of a constant. So formulas are judged
    # on the other records, and are fitted mostly on those.
    mode = distinct[counts.argmax()]
    varied_rows = filled_rows[actual[filled_rows] != mode]
    if len(varied_rows) < P.min_records:
        return None
    fitted_rows = varied_rows[: P.formula_records]
    fitted_rows = np.union1d(fitted_rows, filled_rows[: len(fitted_rows) // _VARIED_TO_ORDINARY])
    varied = actual[varied_rows]
    spread = min(np.median(np.abs(varied - mode)), np.mean(np.abs(varied - np.median(varied))))

    best = None
    best_residual = np.inf
    for is_product in (False, True):
        formula = _fit_formula(values[:, fitted_rows], target, inputs, is_product)
        if formula is None:
            continue
        residual = _typical_residual(np.abs(actual - formula.predict(values))[varied_rows])
        if residual < (best_residual / _IMPROVEMENT if best else max_residual * spread):
            best = formula
            best_residual = residual
    if best is None:
        return None

    best.tolerance = max(_TOLERANCE_RESIDUALS * best_residual, rounding_tolerance(decimals))
    if min(best.tolerance / spread, best_residual / best.tolerance) < _NEGLIGIBLE_SHARE:
        best = _refine(best, values[:, :TESTING_RECORDS], target, inputs, fitted_rows)
        best.violated_share = best.measure_violations(values, target)
    return best


def _typical_residual(residuals: np.ndarray) -> float:
    """Return the size that most residuals stay under; infinity if too few are known."""
    residuals = residuals[~np.isnan(residuals)]
    return np.quantile(residuals, _TYPICAL_QUANTILE) if len(residuals) >= P.min_records else np.inf


def _refine(
    formula: Formula, values: np.ndarray, target: int, inputs: list[int], fitted_rows: np.ndarray
) -> Formula:
    """Return a form of `formula` that also covers its violations, with as few inputs as will do.

    An input that is nearly always 0, such as a toll, shows only in the violations.
    """
    fitted_rows = fitted_rows[fitted_rows < values.shape[1]]
    residuals = formula.residuals(values, values[target])
    violating_rows = np.flatnonzero(residuals > 1)[: P.formula_records // 2]
    if len(violating_rows) >= P.min_records:
        holding_rows = np.flatnonzero(residuals <= 1)[: len(violating_rows)]
        balanced_rows = np.union1d(violating_rows, holding_rows)
        if wider := _refit_if_no_worse(formula, values, target, inputs, balanced_rows):
            formula = wider
            fitted_rows = balanced_rows
    for dropped in list(formula.inputs):
        fewer_inputs = [feature for feature in formula.inputs if feature != dropped]
        if simpler := _refit_if_no_worse(formula, values, target, fewer_inputs, fitted_rows):
            formula = simpler
    return formula


def _refit_if_no_worse(
    formula: Formula, values: np.ndarray, target: int, inputs: list[int], rows: np.ndarray
) -> Formula | None:
    """Return `formula` fitted anew on these inputs and rows; None if more records violate that."""
    refitted = _fit_formula(values[:, rows], target, inputs, formula.is_product)
    if refitted is None:
        return None
    refitted.tolerance = formula.tolerance
    extra = refitted.measure_violations(values, target) - formula.measure_violations(values, target)
    return refitted if extra <= _MAX_EXTRA_VIOLATIONS else None


def _fit_formula(
    values: np.ndarray, target: int, inputs: list[int], is_product: bool
) -> Formula | None:
    """Return the sum or the product of some `inputs` that fits best; None if none fits."""
    if is_product:
        return _fit_product(values, target, inputs)
    return _fit_terms(values, target, inputs, adjustments=None).formula


def _fit_product(values: np.ndarray, target: int, inputs: list[int]) -> Formula | None:
    """Return the best product, in which a factor may be a discount or a surcharge."""
    adjustments = np.zeros(len(values))
    # A number that is often 0 can be a factor only as 1 - x: as a share, or else a percentage.
    for feature in (target, *inputs):
        if np.mean(values[feature] == 0) > P.stray:
            is_share = np.mean(values[feature] > 1) < P.stray
            adjustments[feature] = _SHARE_OFF if is_share else _PERCENT_OFF
    best, best_error = _fit_terms(values, target, inputs, adjustments)
    if best is None or (np.abs(best.slopes) == 1).all():
        return best

    # A power other than 1 hints that some factor enters in another way.
    for feature in [*best.inputs, target]:
        for adjustment in _ADJUSTMENTS:
            if adjustment == adjustments[feature]:
                continue
            trial = adjustments.copy()
            trial[feature] = adjustment
            formula, error = _fit_terms(values, target, best.inputs, trial)
            if formula and error < best_error / _IMPROVEMENT:
                best = formula
                best_error = error
                adjustments = trial
    return best


def _fit_terms(
    values: np.ndarray, target: int, inputs: list[int], adjustments: np.ndarray | None
) -> _FormulaFit:
    """Fit a linear formula on all inputs, drop those that add less than the error, and fit again.

    With `adjustments`, which has one for each row of `values`, the fit is on the logarithms of the
    factors, and so gives a product. With None it gives a sum.
    """
    features = np.array([target, *inputs])
    if adjustments is None:
        table = values[features]
    else:
        table = log_factors(values[features], adjustments[features, None])
    # Row 0 of the table is the target. `used` has the rows of the inputs that are still in.
    used = 1 + np.flatnonzero(np.isnan(table[1:]).mean(axis=1) < _MAX_BLANK_SHARE)
    used = used[: table.shape[1] // _RECORDS_AN_INPUT]
    for _ in range(_PRUNING_ROUNDS):
        complete = table[np.append(0, used)]
        complete = complete[:, ~np.isnan(complete).any(axis=0)]
        y = complete[0]
        x = complete[1:]
        if not len(used) or len(y) < max(P.min_records, _COMPLETE_RECORDS_AN_INPUT * len(used)):
            return _NO_FIT
        slopes, input_spreads = robust_slopes(x, y)
        _, error = _median_and_error(y - slopes @ x)
        spread = np.abs(y - np.median(y)).mean()
        if error >= _HOPELESS_ERROR * spread:
            return _NO_FIT
        is_needed = np.abs(slopes) * input_spreads > max(error, _MIN_EFFECT * spread)
        if is_needed.all():
            break
        used = used[is_needed]
        slopes = slopes[is_needed]
    if not 0 < len(used) <= P.max_terms:
        return _NO_FIT

    _, error = _median_and_error(table[0] - slopes @ table[used])
    slopes, constant = _round_slopes(table[used], table[0], slopes, error)
    formula = Formula(
        is_product=adjustments is not None,
        inputs=features[used].tolist(),
        slopes=slopes,
        constant=constant,
        input_adjustments=np.zeros(len(used)),
    )
    if adjustments is not None:
        formula.input_adjustments = adjustments[formula.inputs]
        formula.target_adjustment = float(adjustments[target])
    return _FormulaFit(formula, error / spread)


def _round_slopes(
    x: np.ndarray, y: np.ndarray, slopes: np.ndarray, error: float
) -> tuple[np.ndarray, float]:
    """Return the slopes in as few digits as fit about as well, and the constant to go with them.

    `x` is shaped (inputs, records), and `error` is that of the slopes as they are.
    """
    for digits in _SIGNIFICANT_DIGITS:
        rounded = np.array([float(f"{slope:.{digits}g}") for slope in slopes])
        constant, rounded_error = _median_and_error(y - rounded @ x)
        if rounded_error <= _ROUNDING_COST * error + 1e-12:
            break
    return rounded, constant


def _median_and_error(residuals: np.ndarray) -> tuple[float, float]:
    """Return the residuals' median, and their median distance from it, ignoring NaN."""
    median = float(np.nanmedian(residuals))
    return median, float(np.nanmedian(np.abs(residuals - median)))

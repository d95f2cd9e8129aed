"""Judging a number by an exact formula: whether the formula holds, and at which rate."""

import numpy as np

from micad.checks.conditional.evidence import NO_EVIDENCE, log_evidence
from micad.checks.conditional.formula import VIOLATION_OUTCOMES, Formula
from micad.checks.conditional.mixture import Mixture
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Inputs
from micad.core.plain import stored

# With s = -log p(violation), a violation's evidence is at most 2 s - 1, and at most s + 3. So one
# that the other values foretell has little, however large it is.
_SURPRISE_SLOPE = 2
_SURPRISE_DEDUCTION = 1
_SURPRISE_BONUS = 3

_RANGE_TOLERANCES = 0.98  # the expected range lies just inside the tolerance
_MOVED_POINT_FACTORS = (10, 100, 1000, 0.1, 0.01, -1)  # a lost sign counts as one of these
_REPAIR_ROUNDINGS = 2  # the actual and the repaired value are both rounded
_MIN_MOVE = 30  # in such allowances. A smaller change could match a factor by rounding alone
_SMALL_RATE = 0.5  # a target whose rates are all under this is a share, such as a tax


@stored
class ExactRule:
    """An exact formula, with a model of its outcome in each record.

    The methods take the `fold` whose model judges the records, the records' predictors `inputs`,
    their `values` shaped (features, records), and the target's `actual` values.

    Attributes:
        formula: The formula.
        outcomes: The distribution of `Formula.outcomes`, given the predictors.
        q: The error model's probability of each outcome.
    """

    formula: Formula
    outcomes: Mixture
    q: np.ndarray

    def revise_evidence(
        self,
        evidence: np.ndarray,
        fold: int,
        inputs: Inputs,
        values: np.ndarray,
        actual: np.ndarray,
    ) -> np.ndarray:
        """Return the `evidence` of the statistical model, as revised by the rule.

        Where the rule holds, only its rate can be wrong. Where it is violated, the evidence is at
        least that of the violation. Where it cannot be tested, nothing changes.
        """
        residuals = self.formula.residuals(values, actual)
        revised = np.where(
            residuals <= 1, self._rate_evidence(fold, inputs, values, actual), evidence
        )
        rows = np.flatnonzero(residuals > 1)
        outcomes = self.formula.outcomes(values[:, rows], actual[rows])
        every_tree = np.ones(len(self.q))  # as q, this asks for a precise p of every outcome
        p = self.outcomes.probabilities(fold, inputs.take(rows), outcomes, every_tree)
        surprise = -np.log(p)
        cap = np.minimum(
            _SURPRISE_SLOPE * surprise - _SURPRISE_DEDUCTION, _SURPRISE_BONUS + surprise
        )
        by_violation = np.minimum(P.violation_slope * np.log(residuals[rows]), cap)
        revised[rows] = np.maximum(by_violation, revised[rows])
        return revised

    def expect(
        self,
        fold: int,
        inputs: Inputs,
        values: np.ndarray,
        actual: np.ndarray,
        is_suspect: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return three rows: the value that the rule calls for, and a range's low and high end.

        They are NaN where the rule is unlikely to hold. Where a value `is_suspect`, its own rate is
        not expected of it.
        """
        outcome_pmf = self.outcomes.pmf(fold, inputs).T
        rate_pmf = outcome_pmf[:-VIOLATION_OUTCOMES]
        rate_pmf = rate_pmf / rate_pmf.sum(axis=0)
        rate_count = len(rate_pmf)
        actual_outcomes = self.formula.outcomes(values, actual)
        is_doubted = actual_outcomes >= rate_count
        if is_suspect is not None:
            is_doubted |= is_suspect
        is_actual_rate = actual_outcomes == np.arange(rate_count)[:, None]
        rate_pmf[is_doubted & is_actual_rate] = 0
        likeliest_rate = rate_pmf.argmax(axis=0)

        # The range spans all but the least likely rates, unless it could then hold a doubted value.
        records = np.arange(len(actual))
        is_spanned = (rate_pmf > (1 - P.coverage) / rate_count) & ~is_doubted
        is_spanned[likeliest_rate, records] = True
        by_rate = self.formula.predict_by_rate(values)
        margins = _RANGE_TOLERANCES * self.formula.tolerance_by_rate[:, None]
        low = np.where(is_spanned, by_rate - margins, np.inf).min(axis=0)
        high = np.where(is_spanned, by_rate + margins, -np.inf).max(axis=0)

        is_likely_to_hold = outcome_pmf[-VIOLATION_OUTCOMES:].sum(axis=0) < 0.5
        applies = is_likely_to_hold & ~self.formula.is_silent(values)
        return np.where(applies, [by_rate[likeliest_rate, records], low, high], np.nan)

    def repair_odds(self, actual: np.ndarray, repaired: np.ndarray) -> np.ndarray:
        """Return the further log odds that `actual` is the wrong value, given its repair.

        All the numbers of a rule violate it alike. The odds favour a repair that only moves the
        decimal point, and the repair of a tax over that of its net amount.
        """
        odds = np.where(
            is_moved_point(actual, repaired, self.formula.tolerance), P.moved_point, 0.0
        )
        if max(self.formula.rates) < _SMALL_RATE:
            odds += P.miscalculated
        return odds

    def _rate_evidence(
        self, fold: int, inputs: Inputs, values: np.ndarray, actual: np.ndarray
    ) -> np.ndarray | float:
        """Return the evidence against each record's rate, which is judged as a category."""
        if len(self.formula.rates) == 1:
            return NO_EVIDENCE
        outcomes = self.formula.outcomes(values, actual)
        p = self.outcomes.probabilities(fold, inputs, outcomes, self.q)
        return log_evidence(self.q[outcomes], p)


def is_moved_point(actual: np.ndarray, repaired: np.ndarray, tolerance: float) -> np.ndarray:
    """Return True where a repair only moves the decimal point or changes the sign."""
    allowance = _REPAIR_ROUNDINGS * tolerance
    is_moved = np.zeros(len(actual), dtype=bool)
    for factor in _MOVED_POINT_FACTORS:
        is_moved |= np.abs(actual / factor - repaired) <= allowance * max(1, 1 / factor)
    return is_moved & (np.abs(actual - repaired) > _MIN_MOVE * allowance)

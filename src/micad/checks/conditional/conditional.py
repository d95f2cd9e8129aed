"""One feature given the rest of its record, and the evidence against its value.

A number is modelled in two steps: its class (blank, a point mass, or any other value), and for
other values its bin. A category has a class alone.
"""

import numpy as np

from micad.checks.conditional.constraints import Constraint
from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.features import View
from micad.checks.conditional.location_scale import DEVIATION, MIDDLING, interval_probabilities
from micad.checks.conditional.mixture import Mixture
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Design, Inputs
from micad.core.plain import stored

NO_EVIDENCE = -10.0
_MOVED_POINTS = (10, 100, 1000, 0.1, 0.01, -1)


@stored
class Bins:
    """The model of a number's other values."""

    mixture: Mixture
    errors: np.ndarray  # q of each bin
    tail: np.ndarray  # further evidence against each bin
    sign: int  # that nearly all values have, or 0
    sign_foretold: bool  # both signs occur, and the other values tell which
    possible: np.ndarray  # the least and the greatest value that can be expected


@stored
class Conditional:
    """The model of the feature at `place`. Levels seen in only one fold share the class NEW."""

    place: int
    number: Discretizer | None
    design: Design
    class_of_code: np.ndarray
    classes: Mixture
    errors: np.ndarray  # q of each class
    bins: Bins | None = None
    constraint: Constraint | None = None
    violations: Mixture | None = None  # of an exact constraint's outcomes
    rate_errors: np.ndarray | None = None  # q of each outcome
    # Set in a model that does not see this constraint's total, into which errors may be carried.
    carried: Constraint | None = None

    def inputs(self, view: View) -> Inputs:
        return inputs_of(self.design, self.constraint, self.number, view)

    def probabilities(self, fold: int, inputs: Inputs, codes: np.ndarray) -> np.ndarray:
        """Return p(code | the other features) for each record."""
        p = self.classes.probabilities(fold, inputs, self.class_of_code[codes], self.errors)
        if self.number and self.bins:
            bins, errors = codes - self.number.first_bin, self.bins.errors * np.exp(self.bins.tail)
            in_bin = self.bins.mixture.probabilities(fold, inputs, bins.clip(0), errors)
            p *= np.where(bins < 0, 1, in_bin)
        return p

    def pmf(self, fold: int, view: View) -> np.ndarray:
        """Return the probabilities of all codes, shaped (records, codes)."""
        inputs = self.inputs(view)
        pmf = self.classes.pmf(fold, inputs)
        if self.bins:
            return np.hstack([pmf[:, :-1], pmf[:, -1:] * self.bins.mixture.pmf(fold, inputs)])
        return pmf

    def evidence(self, fold: int, view: View) -> np.ndarray:
        """Return log(q (1 - p) / p): an error also needs the true value to be another."""
        codes, values, inputs = view.codes[self.place], view.values[self.place], self.inputs(view)
        p = self.probabilities(fold, inputs, codes)
        evidence = _log_ratio(self._errors()[codes], p)
        if self.number and self.bins:
            odd = np.flatnonzero((evidence > P.slips_from) & (codes >= self.number.first_bin))
            evidence[odd] += self._slip_evidence(fold, inputs.take(odd), codes[odd])
            evidence += np.append(np.zeros(self.number.first_bin), self.bins.tail)[codes]
            evidence += P.wrong_sign * (values * self.bins.sign < 0)
        if self.constraint and self.violations:
            residuals = self.constraint.residuals(view.values, values)
            holds, broken = residuals <= 1, np.flatnonzero(residuals > 1)
            evidence[holds] = self._rate_evidence(fold, inputs, view, holds)
            outcomes = self.constraint.outcomes(view.values[:, broken], values[broken])
            surprise = self._surprise(fold, inputs.take(broken), outcomes)
            most = np.minimum(2 * surprise - 1, 3 + surprise)
            violation = np.minimum(P.violation_slope * np.log(residuals[broken]), most)
            evidence[broken] = np.maximum(violation, evidence[broken])
        if self.carried:
            agrees = self.carried.residuals(view.values, values, relative=0.1) <= 1
            return np.where(agrees, evidence - P.carried, NO_EVIDENCE)
        return evidence

    def by_constraint(self, fold: int, view: View, suspect: np.ndarray | None = None) -> np.ndarray:
        """Return three rows: the value that an exact constraint calls for, and a range. They are
        NaN where none is likely to hold. A `suspect` value's own rate is not expected of it."""
        if not (self.constraint and self.violations):
            return np.full((3, len(view)), np.nan)
        constraint, records = self.constraint, np.arange(len(view))
        pmf = self.violations.pmf(fold, self.inputs(view)).T
        likely, rates = pmf[-2:].sum(axis=0) < 0.5, pmf[:-2] / pmf[:-2].sum(axis=0)
        own = constraint.outcomes(view.values, view.values[self.place])
        doubted = (own >= len(rates)) | (False if suspect is None else suspect)
        rates[doubted & (own == np.arange(len(rates))[:, None])] = 0
        chosen = rates.argmax(axis=0)
        # The range spans all but the least likely rates, unless it could then hold a doubted value.
        spanned = (rates > (1 - P.coverage) / len(rates)) & ~doubted
        spanned[chosen, records] = True
        values, slack = constraint.predictions(view.values), 0.98 * constraint.tolerances[:, None]
        low = np.where(spanned, values - slack, np.inf).min(axis=0)
        high = np.where(spanned, values + slack, -np.inf).max(axis=0)
        likely &= ~np.asarray(constraint.is_silent(view.values))
        return np.where(likely, [values[chosen, records], low, high], np.nan)

    def repair_odds(self, actual: np.ndarray, repaired: np.ndarray) -> np.ndarray:
        """Return log odds for a repair that only moves the decimal point, or that mends a tax and
        not its net. They tell apart the numbers of an exact constraint, which violate it alike."""
        if not (self.constraint and self.violations):
            return np.zeros(len(actual))
        slack = 2 * self.constraint.tolerance
        slips = [np.abs(actual / by - repaired) <= slack * max(1, 1 / by) for by in _MOVED_POINTS]
        moved = np.any(slips, axis=0) & (np.abs(actual - repaired) > 30 * slack)
        return P.moved_point * moved + P.miscalculated * (max(self.constraint.multiples) < 0.5)

    def _errors(self) -> np.ndarray:
        """q of each code."""
        return (
            _joint(self.errors, self.bins.errors) if self.bins else self.errors[self.class_of_code]
        )

    def _slip_evidence(self, fold: int, inputs: Inputs, codes: np.ndarray) -> np.ndarray:
        """What q gains where a value is a slip away from the one that this record calls for."""
        assert self.number and self.bins
        components, number = self.bins.mixture.folds[fold], self.number
        if not (components.density and len(codes)):
            return np.zeros(len(codes))
        bins, (factors, shares) = codes - number.first_bin, np.transpose(P.slips)
        ends = number.scale.from_z(number.bounds[[bins, bins + 1]])
        meant = np.sort(number.scale.to_z(ends[:, None] / factors[:, None]), axis=0)
        location, scale = components.location_and_scale(inputs)
        p = interval_probabilities(meant, location, scale)[MIDDLING]
        gain = np.log1p(P.slip * sum(shares[:, None] * p) / self.bins.errors[bins])
        # The sign is wrong where all of the expected range lies on the other side of 0.
        near = number.scale.from_z(location + np.array([[-2], [2]]) * DEVIATION * scale)
        opposite = (near * ends.sum(axis=0) < 0).all(axis=0)
        return gain + P.wrong_sign * (self.bins.sign_foretold & opposite)

    def _rate_evidence(
        self, fold: int, inputs: Inputs, view: View, holds: np.ndarray
    ) -> np.ndarray | float:
        """Where a constraint holds, only its rate can be wrong, and is judged as a category."""
        assert self.constraint and self.violations and self.rate_errors is not None
        if len(self.constraint.multiples) == 1:
            return NO_EVIDENCE
        rates = self.constraint.outcomes(view.values, view.values[self.place])
        p = self.violations.probabilities(fold, inputs, rates, self.rate_errors)
        return _log_ratio(self.rate_errors[rates], p)[holds]

    def _surprise(self, fold: int, inputs: Inputs, outcomes: np.ndarray) -> np.ndarray:
        """-log p(violation): little where the other values foretell one, as for untaxed goods."""
        assert self.violations and self.rate_errors is not None
        certain = np.ones(len(self.rate_errors))
        return -np.log(self.violations.probabilities(fold, inputs, outcomes, certain))


def inputs_of(
    design: Design, constraint: Constraint | None, number: Discretizer | None, view: View
) -> Inputs:
    """Return the predictors, with the constraint's value as a last linear term."""
    inputs = design.inputs(view)
    if constraint and number:
        z = number.scale.to_z(constraint.predict(view.values)).clip(-P.z_limit, P.z_limit)
        inputs.terms = np.vstack([inputs.terms, z.astype(np.float32)])
    return inputs


def _log_ratio(q: np.ndarray, p: np.ndarray) -> np.ndarray:
    return np.log(q * np.maximum(1 - p, 0.01) / p)


def _joint(classes: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return np.append(classes[:-1], classes[-1] * bins)

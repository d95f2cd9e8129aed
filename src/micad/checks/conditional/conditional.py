"""One feature given the rest of its record, and the evidence against its value.

A number is modelled in two steps: its class (blank, a point mass, or any other value), and for
other values its bin. A category has a class alone.
"""

import numpy as np

from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.evidence import NO_EVIDENCE, log_evidence
from micad.checks.conditional.exact_rule import ExactRule, is_moved_point
from micad.checks.conditional.features import FeatureView
from micad.checks.conditional.formula import Formula
from micad.checks.conditional.location_scale import DEVIATION, MIDDLING_T, interval_probabilities
from micad.checks.conditional.mixture import Mixture
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Inputs, Predictors
from micad.core.plain import stored

_TOTAL_AGREES_WITHIN = 0.1  # a part agrees with its total if it is within this share of the formula
_SIGN_DEVIATIONS = 2  # a sign is foretold if 0 is this many deviations from the prediction


@stored
class BinModel:
    """The model of a number's values that are neither blank nor at a point mass.

    Attributes:
        mixture: The distribution of the bin, given the predictors.
        q: The error model's probability of each bin.
        tail_evidence: The further evidence against each bin.
        usual_sign: 1 or -1 if nearly all values have that sign; else 0.
        is_sign_predictable: True if both signs occur, and the other values tell which.
        possible_range: The least and the greatest value that can be expected.
    """

    mixture: Mixture
    q: np.ndarray
    tail_evidence: np.ndarray
    usual_sign: int
    is_sign_predictable: bool
    possible_range: np.ndarray


@stored
class PartOfSum:
    """How a number follows from a sum whose blank parts count as 0.

    Attributes:
        total: The index of the total's feature.
        formula: Gives the number from the total and the other parts.
    """

    total: int
    formula: Formula

    def repairs(self, values: np.ndarray, target: int) -> np.ndarray:
        """Return the value of the part `target` that mends each broken sum; else NaN."""
        is_broken = self.formula.residuals(values, np.nan_to_num(values[target])) > 1
        has_total = ~np.isnan(values[self.total])
        parts = [target, *(index for index in self.formula.inputs if index != self.total)]
        has_parts = ~np.isnan(values[parts]).all(axis=0)
        return np.where(is_broken & has_total & has_parts, self.formula.predict(values), np.nan)


@stored
class ConditionalModel:
    """The model of one feature given the others.

    Methods that take a `fold` use the model that was fitted without that fold, and must be given
    records of that fold only.

    Attributes:
        target: The index of the feature.
        number: Its discretizer, if it is judged as a number.
        predictors: The features that predict it.
        class_of_code: The class of each code. A number's bins share the last class, and levels
            that only one fold holds share the class NEW.
        classes: The distribution of the class, given the predictors.
        class_q: The error model's probability of each class.
        bins: A number's model of its bins.
        formula: The formula that gives the number from others, exact or rough, if there is one.
        rule: That formula as a rule, if it is exact.
        part_formula: Set in the second model of a part of a total, which does not see the total:
            the formula that gives the part from the total. Such a model finds the errors that were
            carried into the total.
        part_of_sum: Set for a part of a sum with blanks. Its model does not see that sum's total.
    """

    target: int
    number: Discretizer | None
    predictors: Predictors
    class_of_code: np.ndarray
    classes: Mixture
    class_q: np.ndarray
    bins: BinModel | None = None
    formula: Formula | None = None
    rule: ExactRule | None = None
    part_formula: Formula | None = None
    part_of_sum: PartOfSum | None = None

    def inputs(self, view: FeatureView) -> Inputs:
        """Return the values of this model's predictors for the records of `view`."""
        return model_inputs(self.predictors, self.formula, self.number, view)

    def probabilities(self, fold: int, inputs: Inputs, codes: np.ndarray) -> np.ndarray:
        """Return p(code | the other features) for each record's code."""
        p = self.classes.probabilities(fold, inputs, self.class_of_code[codes], self.class_q)
        if self.number and self.bins:
            bins = codes - self.number.first_bin  # negative for a blank or a point mass
            bin_q = self.bins.q * np.exp(self.bins.tail_evidence)
            p_of_bin = self.bins.mixture.probabilities(fold, inputs, bins.clip(0), bin_q)
            p *= np.where(bins < 0, 1, p_of_bin)
        return p

    def pmf(self, fold: int, view: FeatureView) -> np.ndarray:
        """Return the probability of every code of a number, or of every class of a category.

        The result is shaped (records, codes or classes).
        """
        inputs = self.inputs(view)
        class_pmf = self.classes.pmf(fold, inputs)
        if not self.bins:
            return class_pmf
        p_of_any_bin = class_pmf[:, -1:]
        return np.hstack([class_pmf[:, :-1], p_of_any_bin * self.bins.mixture.pmf(fold, inputs)])

    def evidence(self, fold: int, view: FeatureView) -> np.ndarray:
        """Return the evidence against the target's value in each record, in nats."""
        evidence = self._evidence_against(
            fold, view, view.codes[self.target], view.values[self.target]
        )
        if self.part_of_sum:
            return self._with_broken_sums(evidence, fold, view)
        return evidence

    def _with_broken_sums(self, evidence: np.ndarray, fold: int, view: FeatureView) -> np.ndarray:
        """Return a part's `evidence`, raised where this part is the likely cause of a broken sum.

        Any member could mend the sum. The total is taken to be wrong as often as all its parts
        together, so a part is blamed only if its mended value is much likelier than its own.
        """
        assert self.number and self.part_of_sum
        formula = self.part_of_sum.formula
        repairs = self.part_of_sum.repairs(view.values, self.target)
        rows = np.flatnonzero(~np.isnan(repairs))
        revised = evidence - P.carried
        if not len(rows):
            return revised
        broken = view.take(rows)
        mended = np.where(np.abs(repairs[rows]) <= formula.tolerance, np.nan, repairs[rows])
        mended_codes = self.number.codes(mended, self.number.scale.to_z(mended))
        odds = evidence[rows] - self._evidence_against(fold, broken, mended_codes, mended).clip(0)
        is_slip = is_moved_point(broken.values[self.target], mended, formula.tolerance)
        odds += np.where(is_slip, P.moved_point + P.margin, 0) - np.log(len(formula.inputs))
        revised[rows] = np.where(odds > 0, P.broken_sum + odds, revised[rows])
        return revised

    def _evidence_against(
        self, fold: int, view: FeatureView, codes: np.ndarray, actual: np.ndarray
    ) -> np.ndarray:
        """Return the evidence if the records of `view` had these codes and values of the target."""
        inputs = self.inputs(view)
        evidence = log_evidence(self._q_of_codes()[codes], self.probabilities(fold, inputs, codes))
        if self.number and self.bins:
            first_bin = self.number.first_bin
            rows = np.flatnonzero((evidence > P.slips_from) & (codes >= first_bin))
            evidence[rows] += self._slip_evidence(fold, inputs.take(rows), codes[rows] - first_bin)
            evidence += np.append(np.zeros(first_bin), self.bins.tail_evidence)[codes]
            evidence[actual * self.bins.usual_sign < 0] += P.wrong_sign
        if self.rule:
            evidence = self.rule.revise_evidence(evidence, fold, inputs, view.values, actual)
        if self.part_formula:
            # An error was carried into the total only if the total agrees with the wrong value.
            residuals = self.part_formula.residuals(view.values, actual, _TOTAL_AGREES_WITHIN)
            evidence = np.where(residuals <= 1, evidence - P.carried, NO_EVIDENCE)
        return evidence

    def expect_by_rule(
        self, fold: int, view: FeatureView, is_suspect: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `ExactRule.expect` for the records of `view`; all NaN if there is no rule."""
        if not self.rule:
            return np.full((3, len(view)), np.nan)
        actual = view.values[self.target]
        return self.rule.expect(fold, self.inputs(view), view.values, actual, is_suspect)

    def _q_of_codes(self) -> np.ndarray:
        """Return the error model's probability of every code."""
        if self.bins:
            return np.append(self.class_q[:-1], self.class_q[-1] * self.bins.q)
        return self.class_q[self.class_of_code]

    def _slip_evidence(self, fold: int, inputs: Inputs, bins: np.ndarray) -> np.ndarray:
        """Return the further evidence where a value is a slip of what its own record calls for.

        The error model knows only slips of the values at large. A bill that is exactly ten times
        the one predicted for this record is likelier to be an error than that model says.
        """
        assert self.number and self.bins
        components = self.bins.mixture.components[fold]
        if not (components.density and len(bins)):
            return np.zeros(len(bins))
        working_scale = self.number.scale
        factors, shares = np.transpose(P.slips)
        bin_ends = working_scale.from_z(self.number.bounds[[bins, bins + 1]])
        # The ends, in z, of the values that were meant under each slip: (2, slips, records).
        meant = np.sort(working_scale.to_z(bin_ends[:, None] / factors[:, None]), axis=0)
        location, scale = components.location_and_scale(inputs)
        p_of_meant = interval_probabilities(meant, location, scale)[MIDDLING_T]
        # The built-in sum adds the rows in order, and so rounds alike in any batch.
        slipped_q = P.slip * sum(shares[:, None] * p_of_meant)
        evidence = np.log1p(slipped_q / self.bins.q[bins])
        if self.bins.is_sign_predictable:
            either_way = np.array([[-_SIGN_DEVIATIONS], [_SIGN_DEVIATIONS]])
            expected_range = working_scale.from_z(location + either_way * DEVIATION * scale)
            has_wrong_sign = (expected_range * bin_ends.sum(axis=0) < 0).all(axis=0)
            evidence[has_wrong_sign] += P.wrong_sign
        return evidence


def model_inputs(
    predictors: Predictors, formula: Formula | None, number: Discretizer | None, view: FeatureView
) -> Inputs:
    """Return the predictors' values, with the z of a number's formula as a last linear term."""
    inputs = predictors.inputs(view)
    if formula and number:
        z = number.scale.to_z(formula.predict(view.values)).clip(-P.z_limit, P.z_limit)
        inputs.terms = np.vstack([inputs.terms, z.astype(np.float32)])
    return inputs

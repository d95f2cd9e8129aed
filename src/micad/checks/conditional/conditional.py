"""One feature given the rest of its record: the evidence against its value, and what to expect.

A number is modelled in two steps: its class (blank, a point mass, or any other value), and for
other values its cell. A category has a class alone.
"""

import numpy as np
from scipy.special import expit

from micad.checks.conditional.axis import Axis
from micad.checks.conditional.features import BLANK, NEW, View
from micad.checks.conditional.mixture import Mixture
from micad.checks.conditional.predictors import Design, Inputs
from micad.checks.conditional.rules import Rule
from micad.core.plain import stored

_WRONG_SIGN = 4.0  # further evidence
_SLIPS = (10, 100, 1000, 0.1, 0.01, -1)


@stored
class Conditional:
    """The model of the feature at `place`. Levels seen only once share the class NEW."""

    place: int
    blanks_only: bool  # for the time itself, which moves on
    axis: Axis | None
    design: Design
    rule: Rule | None
    breaks: Mixture | None  # whether an exact rule holds (0) or not (1); None if it is not exact
    classes: Mixture
    wrong_class: np.ndarray
    cells: Mixture | None
    wrong_cell: np.ndarray
    sign: int  # that nearly all values have, or 0
    excess: np.ndarray  # by cell: further evidence against a value that was not foretold

    def inputs(self, view: View) -> Inputs:
        return inputs_of(self.design, self.rule, self.axis, view)

    def class_of(self, codes: np.ndarray) -> np.ndarray:
        return class_of(codes, len(self.wrong_class), self.axis, self.blanks_only)

    def chances(self, fold: int, view: View, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the chance of each code's class, and of its cell within that class."""
        inputs = self.inputs(view)
        of_class = self.classes.chances(fold, inputs, self.class_of(codes))
        if not (self.axis and self.cells):
            return of_class, np.ones(len(codes))
        cells = codes - self.axis.first_cell
        return of_class, np.where(
            cells < 0, 1, self.cells.chances(fold, inputs, np.maximum(cells, 0))
        )

    def evidence(self, fold: int, view: View) -> np.ndarray:
        """Return the log of how much likelier each value is as a mistake than as the truth."""
        codes, values = view.codes[self.place], view.values[self.place]
        of_class, of_cell = self.chances(fold, view, codes)
        wrong = self.wrong_class[self.class_of(codes)]
        if not (self.axis and self.cells):
            return np.log(wrong * np.maximum(1 - of_class, 0.01) / of_class)
        in_cell = codes >= self.axis.first_cell
        cells = np.maximum(codes - self.axis.first_cell, 0)
        wrong *= np.where(in_cell, self.wrong_cell[cells], 1)
        chance = of_class * of_cell
        evidence = np.log(wrong * np.maximum(1 - chance, 0.01) / chance)
        # A far value that the other values foretold is no error for being far.
        excess = self.excess[cells] + _WRONG_SIGN * (values * self.sign < 0)
        evidence += in_cell * excess * expit(2 * evidence + 1)
        if self.rule and self.breaks:
            miss, surprise = (
                self.rule.miss(view.values, values),
                self._surprise_at_a_break(fold, view),
            )
            most = np.minimum(2 * surprise - 1, 3 + surprise)
            broken = np.minimum(2.5 * np.log(np.fmax(miss, 1)), most) + np.maximum(evidence, 0) / 2
            evidence = np.where(miss > 1, np.maximum(broken, evidence), evidence)
            evidence = np.where(miss <= 1, np.minimum(evidence, 0) - 3, evidence)
        return evidence

    def by_rule(self, fold: int, view: View) -> np.ndarray:
        """Return the value that an exact rule calls for; NaN where none is expected to hold."""
        if not (self.rule and self.breaks):
            return np.full(len(view), np.nan)
        holds = self._surprise_at_a_break(fold, view) > np.log(2)
        return np.where(holds, self.rule.predict(view.values), np.nan)

    def _surprise_at_a_break(self, fold: int, view: View) -> np.ndarray:
        """Little where the other values foretell an exception, as for goods that bear no tax."""
        assert self.breaks
        return -np.log(self.breaks.chances(fold, self.inputs(view), np.ones(len(view), dtype=int)))

    def clues(self, fold: int, actual: np.ndarray, repaired: np.ndarray) -> np.ndarray:
        """Return what tells the numbers of a broken rule apart, which all break it equally.

        One is the likelier culprit where its repair is a more usual value, or only moves the point.
        """
        if not (self.axis and self.cells and self.rule and self.breaks):
            return np.zeros(len(actual))
        usual = self.classes.folds[fold].overall
        usual = np.append(usual[:-1], usual[-1] * self.cells.folds[fold].overall)
        wrong = np.append(self.wrong_class[:-1], self.wrong_class[-1] * self.wrong_cell)
        before, after = (
            self.axis.codes(each, self.axis.scale.to_z(each)) for each in (actual, repaired)
        )
        oddness = np.log(wrong / usual)
        slack = 2 * self.rule.tolerance
        slipped = [
            np.abs(actual / factor - repaired) <= slack * max(1, 1 / factor) for factor in _SLIPS
        ]
        moved = np.any(slipped, axis=0) & (np.abs(actual - repaired) > 30 * slack)
        return oddness[before] - oddness[after] + 5 * moved

    def table(self, fold: int, view: View) -> np.ndarray:
        """Return the chances of all codes, shaped (records, codes)."""
        inputs = self.inputs(view)
        table = self.classes.table(fold, inputs)
        if self.cells:
            return np.hstack([table[:, :-1], table[:, -1:] * self.cells.table(fold, inputs)])
        return table


def class_of(codes: np.ndarray, size: int, axis: Axis | None, blanks_only: bool) -> np.ndarray:
    """Return the class of each code, of `size` classes."""
    if blanks_only:
        return np.where(codes == BLANK, BLANK, NEW + 1)
    return np.minimum(codes, size - 1) if axis else np.where(codes < size, codes, NEW)


def inputs_of(design: Design, rule: Rule | None, axis: Axis | None, view: View) -> Inputs:
    """Return the predictors, with the rule's value as a last linear term."""
    inputs = design.inputs(view)
    if rule and axis:
        z = axis.scale.to_z(rule.predict(view.values))
        term = np.where(np.isnan(z), 0, np.clip(z, -15, 15)).astype(np.float32)
        inputs.terms = np.vstack([inputs.terms, term])
        inputs.blanks = np.vstack([inputs.blanks, np.isnan(z)])
    return inputs

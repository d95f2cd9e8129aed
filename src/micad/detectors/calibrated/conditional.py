"""One feature given the rest of its record: the evidence against its value, and what to expect.

A number is modelled in two steps: its class (blank, a point mass, or any other value), and for
other values its cell. A category has a class alone.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from micad.detectors.calibrated.axis import Axis
from micad.detectors.calibrated.curve import blur
from micad.detectors.calibrated.faults import beyond_reach, class_shares, wrong_cells, wrong_classes
from micad.detectors.calibrated.features import BLANK, NEW, Feature, View
from micad.detectors.calibrated.knobs import K
from micad.detectors.calibrated.mixture import Lesson, Mixture, fit_mixture
from micad.detectors.calibrated.predictors import Design, Inputs
from micad.detectors.calibrated.rules import Rule, find_rule
from micad.detectors.plain import stored

_SLIPS = (10, 100, 1000, 0.1, 0.01, -1)
_FEW_VALUES = 40  # up to which a number can be the key of a lookup


@stored
class Conditional:
    """The model of the feature at `place`. Levels seen only once share the class NEW."""

    place: int
    blanks_only: bool
    axis: Axis | None
    design: Design
    rule: Rule | None
    classes: Mixture
    wrong_class: np.ndarray
    cells: Mixture | None
    wrong_cell: np.ndarray

    def inputs(self, view: View) -> Inputs:
        return _inputs(self.design, self.rule, self.axis, view)

    def class_of(self, codes: np.ndarray) -> np.ndarray:
        if self.blanks_only:
            return np.where(codes == BLANK, BLANK, NEW + 1)
        return _class_of(codes, len(self.wrong_class), self.axis)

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
        if self.rule and self.rule.tolerance:
            miss = self.rule.miss(view.values, values)
            broken = np.minimum(2.5 * np.log(np.fmax(miss, 1)), 3 - np.log(self.rule.broken_share))
            evidence = np.where(miss > 1, broken + np.maximum(evidence, 0) * 0.5, evidence)
            evidence = np.where(miss <= 1, np.minimum(evidence, 0) - 3, evidence)
        return evidence

    def clues(self, fold: int, actual: np.ndarray, repaired: np.ndarray) -> np.ndarray:
        """Return what tells the numbers of a broken rule apart, which all break it equally.

        One is the likelier culprit where its repair is a more usual value, or only moves the point.
        """
        if not (self.axis and self.cells and self.rule and self.rule.tolerance):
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
        return K("c1", 1) * oddness[before] - K("c2", 1) * oddness[after] + K("c3", 5) * moved

    def table(self, fold: int, view: View) -> np.ndarray:
        """Return the chances of all codes, shaped (records, codes)."""
        inputs = self.inputs(view)
        table = self.classes.table(fold, inputs)
        if self.cells:
            return np.hstack([table[:, :-1], table[:, -1:] * self.cells.table(fold, inputs)])
        return table


@dataclass
class Reference:
    """The records that the models learn from, in random order."""

    features: list[Feature]
    view: View
    fold: np.ndarray
    folds: int


def fit_conditional(reference: Reference, place: int, predictors: list[int]) -> Conditional:
    """Fit the model of one feature."""
    features, view = reference.features, reference.view
    axis, codes = features[place].axis, view.codes[place]
    design = Design.of(features, predictors)
    rule = None
    if blanks_only := features[place].aspect == "time":
        # Of the time itself, only whether it is blank is judged.
        axis, codes, size = None, np.where(codes == BLANK, BLANK, NEW + 1), NEW + 2
    elif axis:
        numbers = [p for p in predictors if features[p].axis and features[p].aspect != "time"]
        rule = find_rule(view.values, place, numbers, axis.decimals)
        size = axis.first_cell + 1
    else:
        repeated = np.flatnonzero(np.bincount(codes) > 1)
        size = max(int(repeated.max(initial=0)), NEW) + 1
    classes = _class_of(codes, size, axis)
    counts = np.bincount(classes, minlength=size)
    keys = [p for p in predictors if _can_be_key(features[p], view.codes[p])]
    seldom = [BLANK, size - 1 if axis else NEW]
    lesson = Lesson(
        design,
        _inputs(design, rule, axis, view),
        reference.fold,
        reference.folds,
        classes,
        np.searchsorted([10, 60], counts),
        partial(class_shares, seldom=seldom),
        keys,
    )
    by_class = fit_mixture(lesson)
    by_class.floors *= np.minimum(by_class.floors / 0.3, 1) ** K("cshrink", 0)
    by_class.floors = np.maximum(by_class.floors, 1 / (1 + counts) ** K("cf", 1))
    wrong = wrong_classes(counts, axis is not None)
    model = Conditional(place, blanks_only, axis, design, rule, by_class, wrong, None, np.empty(0))
    if axis:
        _add_cells(model, axis, lesson, codes, view.values[place])
    return model


def _add_cells(
    model: Conditional, axis: Axis, lesson: Lesson, codes: np.ndarray, values: np.ndarray
) -> None:
    rows = np.flatnonzero(codes >= axis.first_cell)
    cells, values, bounds = codes[rows] - axis.first_cell, values[rows], axis.bounds()
    middles = (bounds[1:] + bounds[:-1]) / 2
    kernel = blur(bounds, middles, float(np.clip(1.5 * (len(rows) + 1) ** -0.25, 0.15, 1)))
    prior = blur(bounds, np.zeros(1), 1.0)[0]

    def shares(counts: np.ndarray) -> np.ndarray:
        trusted = counts * counts / (counts + 3)
        # A few far values do not vouch for one another.
        spread = np.where(np.abs(middles) < 8, counts - trusted, 0)
        smooth = trusted + spread @ kernel + prior
        return smooth / smooth.sum()

    counts = np.bincount(cells, minlength=len(middles))
    outward = np.minimum(counts.cumsum(), counts[::-1].cumsum()[::-1]) / max(len(rows), 1)
    model.cells = fit_mixture(
        replace(
            lesson,
            inputs=lesson.inputs.take(rows),
            fold=lesson.fold[rows],
            codes=cells,
            bands=np.searchsorted([0.01, 0.1], outward),
            shares=shares,
            z=np.clip(axis.scale.to_z(values), -15, 15),
            bounds=bounds,
        )
    )
    if len(model.cells.weights):
        floors = np.minimum(model.cells.floors, 1)
        model.cells.floors = floors * np.minimum(floors / 0.3, 1) ** K("shrink", 1)
    model.wrong_cell = wrong_cells(axis, shares(counts)) * beyond_reach(
        axis, axis.scale.to_z(values)
    )


def _class_of(codes: np.ndarray, size: int, axis: Axis | None) -> np.ndarray:
    return np.minimum(codes, size - 1) if axis else np.where(codes < size, codes, NEW)


def _can_be_key(feature: Feature, codes: np.ndarray) -> bool:
    few = np.count_nonzero(np.bincount(codes)) <= _FEW_VALUES
    return feature.axis is None or (few and feature.aspect != "time")


def _inputs(design: Design, rule: Rule | None, axis: Axis | None, view: View) -> Inputs:
    """The predictors, with the rule's value as a last linear term."""
    inputs = design.inputs(view)
    if rule and axis:
        z = axis.scale.to_z(rule.predict(view.values))
        term = np.where(np.isnan(z), 0, np.clip(z, -15, 15)).astype(np.float32)
        inputs.terms = np.vstack([inputs.terms, term])
    return inputs

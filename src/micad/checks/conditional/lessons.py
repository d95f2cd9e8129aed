"""Fitting one feature's conditional model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from micad.checks.conditional.axis import Axis
from micad.checks.conditional.conditional import Conditional, class_of, inputs_of
from micad.checks.conditional.curve import DEVIATION, blur
from micad.checks.conditional.faults import (
    beyond_reach,
    class_shares,
    usual_sign,
    wrong_cells,
    wrong_classes,
)
from micad.checks.conditional.features import BLANK, NEW, Feature, View
from micad.checks.conditional.mixture import Lesson, Mixture, fit_mixture
from micad.checks.conditional.predictors import Design
from micad.checks.conditional.rules import find_rule

_FEW_VALUES = 40  # up to which a number can be the key of a lookup
_MOST_GROSS = 0.12  # the share of far values beyond which they are the table's nature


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
    axis, codes, rule = features[place].axis, view.codes[place], None
    design = Design.of(features, predictors)
    if blanks_only := features[place].aspect == "time":
        axis, size = None, NEW + 2
    elif axis:
        numbers = [p for p in predictors if features[p].axis and features[p].aspect != "time"]
        rule, size = find_rule(view.values, place, numbers, axis.decimals), axis.first_cell + 1
    else:
        size = max(int(np.flatnonzero(np.bincount(codes) > 1).max(initial=0)), NEW) + 1
    classes = class_of(codes, size, axis, blanks_only)
    counts = np.bincount(classes, minlength=size)
    lesson = Lesson(
        design,
        inputs_of(design, rule, axis, view),
        reference.fold,
        reference.folds,
        classes,
        bands=np.searchsorted([10, 60], counts),
        shares=partial(class_shares, seldom=[BLANK, size - 1 if axis else NEW]),
        keys=[k for k, p in enumerate(predictors) if _can_be_key(features[p], view.codes[p])],
    )
    by_class = fit_mixture(lesson)
    # One can be no surer that a class does not belong than its number of records allows.
    by_class.floors = np.maximum(_distrusted(by_class.floors, 0.5), 1 / (1 + counts))
    wrong, empty = wrong_classes(counts, axis is not None), np.empty(0)
    breaks = (
        _fit_breaks(lesson, rule.miss(view.values, view.values[place]))
        if rule and rule.tolerance
        else None
    )
    model = Conditional(
        place, blanks_only, axis, design, rule, breaks, by_class, wrong, None, empty, 0, empty
    )
    if axis:
        values, rows = view.values[place], np.flatnonzero(codes >= axis.first_cell)
        # A handful of values far beyond all others would vouch for one another.
        far = beyond_reach(axis, axis.scale.to_z(values[rows]))[codes[rows] - axis.first_cell] > 2.5
        rows = rows[~far] if far.sum() < max(10, len(rows) / 1000) else rows
        cells = _cell_lesson(lesson, axis, rows, codes, values)
        model.cells = fit_mixture(cells)
        if (gross := _gross_errors(model.cells, cells, axis, values[rows])).any():
            rows = rows[~gross]
            cells = _cell_lesson(lesson, axis, rows, codes, values)
            model.cells = fit_mixture(cells)
        # However sure the other experts are, a value next to the expected one is no great error.
        model.cells.weights[:1] = np.maximum(model.cells.weights[:1], 0.07)
        model.cells.floors = _distrusted(np.minimum(model.cells.floors, 1), 1)
        model.wrong_cell = wrong_cells(
            axis, cells.shares(np.bincount(cells.codes, minlength=len(cells.bands)))
        )
        # Where mistakes have proved common, a stray value is all the likelier to be another.
        proven = np.log(max(gross.sum() / max(len(gross), 1) / 0.007, 1))
        model.sign = usual_sign(values[rows])
        model.excess = beyond_reach(axis, axis.scale.to_z(values[rows])) + proven
    return model


def _fit_breaks(lesson: Lesson, misses: np.ndarray) -> Mixture:
    rows = np.flatnonzero(~np.isnan(misses))
    broken = (misses[rows] > 1).astype(int)
    shares = partial(class_shares, seldom=[])
    return fit_mixture(replace(lesson.of(rows), codes=broken, bands=np.arange(2), shares=shares))


def _cell_lesson(
    lesson: Lesson, axis: Axis, rows: np.ndarray, codes: np.ndarray, values: np.ndarray
) -> Lesson:
    cells, bounds = codes[rows] - axis.first_cell, axis.bounds()
    middles = (bounds[1:] + bounds[:-1]) / 2
    kernel = blur(bounds, middles, float(np.clip(1.5 * (len(rows) + 1) ** -0.25, 0.15, 1)))
    prior = blur(bounds, np.zeros(1), 1.0)[0]

    def shares(counts: np.ndarray) -> np.ndarray:
        trusted = counts * counts / (counts + 3)
        # A few far values do not vouch for their neighbours.
        smooth = trusted + np.where(np.abs(middles) < 8, counts - trusted, 0) @ kernel + prior
        return smooth / smooth.sum()

    counts = np.bincount(cells, minlength=len(middles))
    outward = np.minimum(counts.cumsum(), counts[::-1].cumsum()[::-1]) / max(len(rows), 1)
    return replace(
        lesson.of(rows),
        codes=cells,
        bands=np.searchsorted([0.01, 0.1], outward),
        shares=shares,
        z=np.clip(axis.scale.to_z(values[rows]), -15, 15),
        bounds=bounds,
    )


def _gross_errors(mixture: Mixture, lesson: Lesson, axis: Axis, values: np.ndarray) -> np.ndarray:
    """Values that lie far off, with a gap between them and the rest, where heavy tails have none.

    Left in, a twentieth of slipped decimal points would be learnt as something that happens.
    """
    deviations, large = np.zeros(len(values)), np.zeros(len(values), dtype=bool)
    # Among small counts, three where one is usual is no gross error.
    if not mixture.folds[0].curve or (len(np.unique(values)) < 15 and np.ptp(values) < 15):
        return large
    for fold, experts in enumerate(mixture.folds):
        rows = np.flatnonzero(lesson.fold == fold)
        centre, size = experts.place(lesson.inputs.take(rows))
        actual, expected = values[rows], axis.scale.from_z(centre)
        apart = np.abs(axis.scale.to_z(actual) - centre)
        threefold = np.abs(actual - expected) > 2 * np.minimum(np.abs(actual), np.abs(expected))
        deviations[rows], large[rows] = apart / (DEVIATION * size), threefold | (apart > 2)
    for near, far, fewest in ((3.2, 4.5, 3), (4.5, 9, 1)):
        gross = large & (deviations > far)
        shoulder = ((deviations > near) & ~gross).sum()
        if 1.5 * shoulder + fewest < gross.sum() < _MOST_GROSS * len(values):
            return gross
    return np.zeros(len(values), dtype=bool)


def _distrusted(floors: np.ndarray, power: float) -> np.ndarray:
    """A small weight on the overall shares is largely the reference's own mistakes."""
    return floors * np.minimum(floors / 0.3, 1) ** power


def _can_be_key(feature: Feature, codes: np.ndarray) -> bool:
    few = int(np.count_nonzero(np.bincount(codes))) <= _FEW_VALUES
    return feature.axis is None or (few and feature.aspect != "time")

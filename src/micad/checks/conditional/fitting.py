"""Fitting one feature's conditional model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from micad.checks.conditional.conditional import BinModel, ConditionalModel, model_inputs
from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.error_model import (
    bin_error_probabilities,
    class_error_probabilities,
    tail_evidence,
    usual_sign,
)
from micad.checks.conditional.exact_rule import ExactRule
from micad.checks.conditional.features import BLANK, FIRST_LEVEL, NEW, Feature, FeatureView
from micad.checks.conditional.forest import MAX_CODES
from micad.checks.conditional.formula import VIOLATION_OUTCOMES, Formula
from micad.checks.conditional.gross_errors import find_gross_errors
from micad.checks.conditional.location_scale import smoothing_kernel
from micad.checks.conditional.mixture import MixtureData, MixtureFit, fit_mixture
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Predictors

# The limits, in z, of the width with which a number's marginal distribution is smoothed.
_MIN_BANDWIDTH = 0.15
_MAX_BANDWIDTH = 1
_HALF_TRUSTED_COUNT = 3  # a bin with this many records keeps half of them; the rest is smoothed


@dataclass
class TrainingRecords:
    """The records that the models of all features learn from, in random order.

    Attributes:
        features: The fitted features.
        view: The records as features.
        fold_of_record: The fold of each record.
        folds: The number of folds.
        key_features: The indices of the features that may be a frequency table's key.
    """

    features: list[Feature]
    view: FeatureView
    fold_of_record: np.ndarray
    folds: int
    key_features: set[int]


def fit_conditional(
    training: TrainingRecords,
    target: int,
    predictor_features: list[int],
    formula: Formula | None = None,
) -> ConditionalModel:
    """Return the fitted model of one feature.

    Args:
        training: The records to learn from.
        target: The index of the feature.
        predictor_features: The indices of the features that predict it.
        formula: The formula that gives it from other numbers, if there is one.
    """
    feature = training.features[target]
    number = feature.judged_number
    view = training.view
    codes = view.codes[target]
    class_of_code = _assign_classes(feature, codes, training.fold_of_record)
    class_count = int(class_of_code.max()) + 1
    predictors = Predictors.locate(training.features, predictor_features)
    # A number may be always at a point mass, and a category may have no new levels.
    optional_classes = [BLANK, class_count - 1 if number else NEW]
    data = MixtureData(
        predictors=predictors,
        inputs=model_inputs(predictors, formula, number, view),
        fold_of_record=training.fold_of_record,
        folds=training.folds,
        codes=class_of_code[codes],
        fit_marginal=partial(_class_shares, class_count=class_count, optional=optional_classes),
        key_candidates=[
            position
            for position, index in enumerate(predictor_features)
            if index in training.key_features
        ],
    )
    class_sizes = np.bincount(data.codes, minlength=class_count)
    return ConditionalModel(
        target=target,
        number=number,
        predictors=predictors,
        class_of_code=class_of_code,
        classes=fit_mixture(data),
        class_q=class_error_probabilities(class_sizes, is_number=number is not None),
        bins=_fit_bins(data, number, codes, view.values[target]) if number else None,
        formula=formula,
        rule=_fit_rule(data, formula, view.values, target) if formula and formula.exact else None,
    )


def _assign_classes(feature: Feature, codes: np.ndarray, fold_of_record: np.ndarray) -> np.ndarray:
    """Return the class of every code of `feature`, given the reference's `codes` and folds."""
    if feature.number:
        all_codes = np.arange(len(feature.number.rank_of_code))
        if feature.aspect.kind == "time":
            # Time moves on, so all that is judged of it is whether it is blank.
            return np.where(all_codes == BLANK, BLANK, FIRST_LEVEL)
        return np.minimum(all_codes, feature.number.first_bin)

    # A level that only one fold holds is new to the model that judges it.
    all_codes = np.arange(FIRST_LEVEL + feature.levels)
    folds = fold_of_record.max() + 1
    code_once_a_fold = np.unique(codes * folds + fold_of_record) // folds
    is_in_several_folds = np.bincount(code_once_a_fold, minlength=len(all_codes)) > 1
    has_own_class = (all_codes < FIRST_LEVEL) | (is_in_several_folds & (all_codes < MAX_CODES))
    return np.where(has_own_class, all_codes, NEW)


def _class_shares(classes: np.ndarray, class_count: int, optional: list[int]) -> np.ndarray:
    """Return the smoothed share of every class among the records' `classes`.

    The `optional` classes, which may never occur, get next to no prior.
    """
    prior = np.full(class_count, P.pseudocount)
    prior[optional] = P.stray
    return (np.bincount(classes, minlength=class_count) + prior) / (len(classes) + prior.sum())


def _fit_rule(data: MixtureData, formula: Formula, values: np.ndarray, target: int) -> ExactRule:
    """Return an exact formula with the model of its outcomes, given the predictors in `data`."""
    testable_rows = np.flatnonzero(~np.isnan(formula.residuals(values, values[target])))
    outcome_count = len(formula.rates) + VIOLATION_OUTCOMES
    data = replace(
        data,
        codes=formula.outcomes(values, values[target]),
        fit_marginal=partial(_class_shares, class_count=outcome_count, optional=[]),
    ).take(testable_rows)
    # The outcomes are treated as the levels of a category that is never blank or new.
    class_sizes = np.pad(np.bincount(data.codes, minlength=outcome_count), (FIRST_LEVEL, 0))
    q = class_error_probabilities(class_sizes, is_number=False)[FIRST_LEVEL:]
    return ExactRule(formula, fit_mixture(data), q)


def _fit_bins(
    data: MixtureData, number: Discretizer, codes: np.ndarray, values: np.ndarray
) -> BinModel:
    """Return the model of a number's bins, without the gross errors that a first fit shows.

    `data` has the predictors, and `codes` and `values` have the number in the same records.
    """
    bins = codes - number.first_bin
    rows = np.flatnonzero(bins >= 0)
    z = number.scale.to_z(values)
    smoother = _BinSmoother(number, len(rows))
    data = replace(
        data,
        codes=bins,
        fit_marginal=smoother.shares,
        z=z.clip(-P.z_limit, P.z_limit),
        bounds=number.bounds,
    )
    fit = MixtureFit(data.take(rows))

    predicts_sign = False
    gross_share = 0.0
    if fit.components[0].density:
        location, scale = _held_out_location_and_scale(fit)
        predicts_sign = usual_sign(values[rows] * number.scale.from_z(location)) > 0
        is_gross = find_gross_errors(number, values[rows], location, scale, predicts_sign)
        if is_gross.any():
            gross_share = is_gross.sum() / len(rows)
            rows = rows[~is_gross]
            fit = MixtureFit(data.take(rows))

    # Where errors have proved common, a stray value is all the likelier to be another.
    prevalence_evidence = np.log(max(gross_share / P.error_rate, 1))
    sign = usual_sign(values)
    return BinModel(
        mixture=fit.finish(),
        q=bin_error_probabilities(number, smoother.shares(bins[rows])),
        tail_evidence=tail_evidence(number.bounds, z[rows]) + prevalence_evidence,
        usual_sign=sign,
        is_sign_predictable=predicts_sign and sign == 0,
        possible_range=_possible_range(np.append(values[rows], number.masses), sign),
    )


class _BinSmoother:
    """Estimates a number's marginal distribution over its bins."""

    def __init__(self, number: Discretizer, records: int) -> None:
        """Set the smoothing for a reference with so many `records`: the more, the narrower."""
        width = np.clip(P.bandwidth * (records + 1) ** -0.25, _MIN_BANDWIDTH, _MAX_BANDWIDTH)
        self._kernel = smoothing_kernel(number.bounds, number.middles, float(width))
        # One record's worth about the centre. The farthest bins underflow, but must not be 0.
        self._prior = smoothing_kernel(number.bounds, np.zeros(1), 1.0)[0] + 1e-100

    def shares(self, bins: np.ndarray) -> np.ndarray:
        """Return the smoothed share of every bin. The fuller a bin, the less of it is spread."""
        counts = np.bincount(bins, minlength=len(self._prior))
        trusted = counts * counts / (counts + _HALF_TRUSTED_COUNT)
        smoothed = trusted + (counts - trusted) @ self._kernel + self._prior
        return smoothed / smoothed.sum()


def _held_out_location_and_scale(fit: MixtureFit) -> tuple[np.ndarray, np.ndarray]:
    """Return each record's location and scale in z, from the model that did not see it."""
    data = fit.data
    location = np.zeros(len(data.codes))
    scale = np.zeros(len(data.codes))
    for fold, components in enumerate(fit.components):
        rows = np.flatnonzero(data.fold_of_record == fold)
        location[rows], scale[rows] = components.location_and_scale(data.inputs.take(rows))
    return location, scale


def _possible_range(values: np.ndarray, sign: int) -> np.ndarray:
    """Return the least and the greatest value that may be expected of a number.

    An end of the reference's `values` is a limit if it recurs, as 100 does for a percentage, or if
    it guards the number's usual `sign`. Any other end is infinite.
    """
    values = values[values * sign >= 0]
    if not len(values):
        return np.array([-np.inf, np.inf])
    lowest = values.min()
    highest = values.max()
    has_floor = sign > 0 or (values == lowest).sum() >= P.min_bin_records
    has_ceiling = sign < 0 or (values == highest).sum() >= P.min_bin_records
    return np.array([lowest if has_floor else -np.inf, highest if has_ceiling else np.inf])

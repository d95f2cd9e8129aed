"""The linear stage: robust ridge regression, with random effects for large categories.

A level's effect is its sum of residuals over (its count + shrinkage), where shrinkage is the
variance within levels over that between them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from micad.checks.conditional.discretizer import RANKS
from micad.checks.conditional.features import FIRST_LEVEL
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Inputs, standardise
from micad.core.kernels import kernel
from micad.core.plain import stored

_MIN_RIDGE = 1e-4  # keeps the equations solvable where the fit is exact
_MAD_TO_DEVIATION = 1.48  # a normal's standard deviation over its median absolute deviation
# Where most residuals are 0, the deviation is their mean size, each cut at 1, divided by this.
_MEAN_ERROR_DIVISOR = 5
_MIN_DEVIATION = 1e-6  # this and the next keep an exact fit from dividing by 0
_MIN_VARIANCE = 1e-12
_MAX_SHRINKAGE = 500  # in records, for a category whose levels seem not to differ at all
_MIN_SHRINKAGE = 1e-3  # in records, so that a level without records has an effect of 0
_CENTRE_QUANTILES = (0.002, 0.998)  # the predictions between these are spread over the ranks
_EFFECT_DEVIATIONS = 6.4  # the ranks of effects span this many deviations, about 3 either way
_CLASS_PRIOR_RECORDS = 3  # shrinks the mean predictors of a rare class towards the overall mean
_CLASS_SCORES = 2  # the most linear models that are fitted for a category


@dataclass
class LinearPrediction:
    """The linear stage's output, from which the trees start.

    Attributes:
        centre: The predicted target of each record.
        variance: Its variance from uncertain effects and from blank predictors.
        ranks: Predictors for the trees, shaped (columns, records). One model gives the ranks of
            its centre and of each effect; `stack_predictions` puts the predictors' own first.
    """

    centre: np.ndarray
    variance: np.ndarray
    ranks: np.ndarray


@stored
class RandomEffects:
    """The model y = intercept + slopes @ terms + the effect of each large category's level.

    Attributes:
        intercept: The constant.
        slopes: One for each linear term.
        level_effects: For each large category, an array shaped (2, codes): each level's effect,
            and the variance of that estimate.
        between: For each large category, the variance of its levels' true effects.
        centre_range: The least and the greatest of nearly all predictions in the reference.
    """

    intercept: float
    slopes: np.ndarray
    level_effects: list[np.ndarray]
    between: np.ndarray
    centre_range: np.ndarray

    @classmethod
    def fit(
        cls, inputs: Inputs, code_counts: list[int], y: np.ndarray, robust: bool
    ) -> tuple["RandomEffects", LinearPrediction]:
        """Return the fitted model, and its prediction for the records that it was fitted on.

        In that prediction a level's effect leaves out the record's inner fold. Otherwise the trees
        would learn to trust the effects of rare levels, which merely repeat their own records.

        Args:
            inputs: The predictors.
            code_counts: The number of codes of each large category.
            y: The target of each record, with a spread of about 1.
            robust: Give less weight to records with large residuals.
        """
        fit = _backfit(inputs, y, robust)
        level_effects = []
        held_out_effects = []
        for category, codes in enumerate(inputs.large_codes):
            of_levels, held_out = _estimate_effects(fit, category, codes, code_counts[category])
            level_effects.append(of_levels)
            held_out_effects.append(held_out)
        model = cls(
            intercept=float(fit.coefficients[-1]),
            slopes=fit.coefficients[:-1],
            level_effects=level_effects,
            between=fit.between,
            centre_range=np.quantile(y - fit.residuals, _CENTRE_QUANTILES),
        )
        return model, model._predict_with(inputs, held_out_effects)

    def predict(self, inputs: Inputs) -> LinearPrediction:
        """Return the prediction for records that the model was not fitted on."""
        record_effects = [
            effects.take(codes, axis=1)
            for effects, codes in zip(self.level_effects, inputs.large_codes, strict=True)
        ]
        return self._predict_with(inputs, record_effects)

    def _predict_with(self, inputs: Inputs, record_effects: list[np.ndarray]) -> LinearPrediction:
        """Return the prediction, given each large category's (effect, variance) by record."""
        records = inputs.terms.shape[1]
        centre = np.zeros(records)
        variance = np.zeros(records)
        add_linear_terms(inputs.terms, self.slopes, centre, variance)
        ranks = np.empty((1 + len(record_effects), records), np.float32)
        for category, (effect, effect_variance) in enumerate(record_effects):
            centre += effect
            variance += effect_variance
            ranks_a_unit = float(RANKS / _EFFECT_DEVIATIONS / np.sqrt(self.between[category]))
            ranks[1 + category] = effect * ranks_a_unit + RANKS / 2
        centre += self.intercept
        lowest, highest = self.centre_range
        # The first and the last rank are left for the centres beyond the range.
        ranks[0] = (centre - lowest) * ((RANKS - 2) / (highest - lowest + 1e-9)) + 1
        return LinearPrediction(centre, variance, ranks.clip(0, RANKS - 1).astype(np.uint8))


def stack_predictions(inputs: Inputs, predictions: list[LinearPrediction]) -> LinearPrediction:
    """Return the first model's prediction, with the ranks of the predictors and of every model."""
    ranks = np.vstack([inputs.ranks, *(prediction.ranks for prediction in predictions)])
    return LinearPrediction(predictions[0].centre, predictions[0].variance, ranks)


def class_scores(inputs: Inputs, codes: np.ndarray) -> np.ndarray:
    """Return numeric targets that stand for a category's `codes`, shaped (scores, records).

    Two classes are scored 0 and 1. More are scored by the means of their predictors, along the two
    directions in which those means differ most. The scores are standardised.
    """
    _, classes, class_sizes = np.unique(codes, return_inverse=True, return_counts=True)
    if len(class_sizes) <= 2:
        return standardise(np.array([[0.0, 1.0]])[:, classes])
    commonest_levels = np.arange(FIRST_LEVEL, FIRST_LEVEL + P.max_indicator_levels)[:, None]
    indicators = [large_codes == commonest_levels for large_codes in inputs.large_codes]
    columns = standardise(np.nan_to_num(np.vstack([inputs.terms, *indicators])))
    class_sums = np.array([np.bincount(classes, column) for column in columns])
    class_means = class_sums / (class_sizes + _CLASS_PRIOR_RECORDS)
    eigenvectors = np.linalg.eigh((class_means * class_sizes) @ class_means.T).eigenvectors
    principal = eigenvectors[:, ::-1][:, :_CLASS_SCORES]
    return standardise((principal.T @ class_means)[:, classes])


class _Backfit(NamedTuple):
    """The state in which backfitting ends."""

    coefficients: np.ndarray  # the slopes, and then the intercept
    effects: np.ndarray  # (large categories, records)
    residuals: np.ndarray  # of each record
    weights: np.ndarray  # of each record
    between: np.ndarray  # for each large category, the variance between its levels
    shrinkage: np.ndarray  # for each large category, in records


def _backfit(inputs: Inputs, y: np.ndarray, robust: bool) -> _Backfit:
    """Fit the slopes and each large category's effects in turn, on what the others leave.

    The rounds are few and fixed, which bounds the time. A robust fit reweights the records after
    each. scikit-learn has no estimator with both robust weights and random effects.
    """
    categories = len(inputs.large_codes)
    if robust:
        rounds = P.robust_rounds
        weights = _cauchy_weights(y, deviation=1)
    else:
        rounds = P.backfitting_rounds if categories else 1
        weights = np.ones(len(y))
    design = np.vstack([np.nan_to_num(inputs.terms), np.ones(len(y))])
    effects = np.zeros((categories, len(y)))
    between = np.zeros(categories)
    shrinkage = np.zeros(categories)
    noise_variance = 1.0
    for _ in range(rounds):
        residuals = y - effects.sum(axis=0)
        coefficients = _ridge_regression(design, residuals, weights, noise_variance)
        residuals -= coefficients @ design
        for category, codes in enumerate(inputs.large_codes):
            residuals += effects[category]
            weighted = weights * residuals
            counts = np.bincount(codes, weights)
            sums = np.bincount(codes, weighted)
            between[category], shrinkage[category] = _variance_components(
                sums, counts, sum_of_squares=weighted @ residuals
            )
            effects[category] = (sums / (counts + shrinkage[category]))[codes]
            residuals -= effects[category]
        if robust:
            deviation = _robust_deviation(residuals)
            noise_variance = min(deviation**2, 1.0)
            weights = _cauchy_weights(residuals, deviation)
    return _Backfit(coefficients, effects, residuals, weights, between, shrinkage)


def _ridge_regression(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, noise_variance: float
) -> np.ndarray:
    """Return the coefficients of a weighted ridge regression of `y` on the rows of `design`.

    The last row is the constant, which has no penalty.
    """
    terms = len(design) - 1
    root_weights = np.sqrt(weights)
    weighted = design * root_weights
    gram = weighted @ weighted.T  # a matrix times its own transpose takes half the work
    # A normal prior under which the slopes together explain about the variance of y.
    gram[np.diag_indices(terms)] += _MIN_RIDGE + noise_variance * (2 + terms / 2)
    return np.linalg.solve(gram, weighted @ (root_weights * y))


def _cauchy_weights(residuals: np.ndarray, deviation: float) -> np.ndarray:
    """Return weights that fall from 1 as residuals grow beyond a few times `deviation`."""
    return 1 / (1 + (residuals / (P.cauchy_scale * deviation)) ** 2)


def _robust_deviation(residuals: np.ndarray) -> float:
    """Return a positive estimate of the residuals' standard deviation that ignores outliers."""
    errors = np.abs(residuals[: P.screening_records])
    return max(
        _MAD_TO_DEVIATION * np.median(errors),
        np.minimum(errors, 1).mean() / _MEAN_ERROR_DIVISOR,
        _MIN_DEVIATION,
    )


def _variance_components(
    sums: np.ndarray, counts: np.ndarray, sum_of_squares: float
) -> tuple[float, float]:
    """Return the variance between levels and the shrinkage, by a one-way analysis of variance.

    Args:
        sums: The weighted sum of the residuals in each level.
        counts: The weighted number of records in each level.
        sum_of_squares: The weighted sum of all squared residuals.
    """
    records = counts.sum()
    sums = sums[counts > 0]
    counts = counts[counts > 0]
    explained = sums @ (sums / counts)
    degrees_of_freedom = records - np.minimum(counts, 1).sum()
    prior_squares = P.prior_records * sum_of_squares / records
    within = (sum_of_squares - explained + prior_squares) / (degrees_of_freedom + P.prior_records)
    within = max(within, _MIN_VARIANCE)
    between = max((explained - len(counts) * within) / records, within / _MAX_SHRINKAGE)
    return between, max(within / between, _MIN_SHRINKAGE)


def _estimate_effects(
    fit: _Backfit, category: int, codes: np.ndarray, code_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return one large category's effects by level, and by record without its inner fold.

    Each of the two arrays has a row of effects and a row of their variances.
    """
    between = fit.between[category]
    shrinkage = fit.shrinkage[category]

    def posterior(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the effects and their variances, from sums of residuals and their counts."""
        support = np.maximum(counts, 0) + shrinkage
        return np.array([sums / support, between * shrinkage / support], np.float32)

    # A cell holds the records of one level in one inner fold.
    cells = codes * P.inner_folds + np.arange(len(codes)) % P.inner_folds
    weighted_residuals = fit.weights * (fit.residuals + fit.effects[category])
    cell_sums = np.bincount(cells, weighted_residuals, code_count * P.inner_folds)
    cell_counts = np.bincount(cells, fit.weights, code_count * P.inner_folds)
    level_sums = cell_sums.reshape(-1, P.inner_folds).sum(axis=1)
    level_counts = cell_counts.reshape(-1, P.inner_folds).sum(axis=1)
    held_out = posterior(
        level_sums.take(codes) - cell_sums.take(cells),
        level_counts.take(codes) - cell_counts.take(cells),
    )
    return posterior(level_sums, level_counts), held_out


@kernel
def add_linear_terms(
    terms: np.ndarray, slopes: np.ndarray, centre: np.ndarray, variance: np.ndarray
) -> None:
    """Add `slopes @ terms` to `centre`, and the variance that blank terms cause to `variance`.

    Unlike a matrix product, this rounds a record alike whatever else is in its batch. A blank term
    counts as 0, with a variance of one half, since the other terms tell some of it.
    """
    for term in range(len(slopes)):
        slope = slopes[term]
        values = terms[term]
        blank_variance = min(slope * slope / 2, 1.0)
        for i in range(len(centre)):
            is_blank = values[i] != values[i]  # only NaN differs from itself
            centre[i] += 0.0 if is_blank else slope * values[i]
            variance[i] += blank_variance if is_blank else 0.0

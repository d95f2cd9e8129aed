"""The linear stage: robust ridge regression, with random effects for large categories.

A level's effect is its sum of residuals over (its count + shrinkage), where shrinkage is the
variance within levels over that between them.
"""

from dataclasses import dataclass

import numpy as np

from micad.checks.conditional.discretizer import RANKS
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Inputs, standardised
from micad.core.kernels import kernel
from micad.core.plain import stored


@dataclass
class Prediction:
    """The linear stage's output, which the trees start from."""

    centre: np.ndarray
    variance: np.ndarray  # predictive, from uncertain effects and blank predictors
    ranks: np.ndarray  # the predictors', then those of each model's centre and effects


@stored
class RandomEffects:
    """`levels` holds, for each large category, its levels' effects and their variances."""

    intercept: float
    slopes: np.ndarray
    levels: list[np.ndarray]
    between: np.ndarray  # the variance of each category's true effects
    span: np.ndarray  # of nearly all centres

    @classmethod
    def fit(
        cls, inputs: Inputs, sizes: list[int], y: np.ndarray, robust: bool
    ) -> tuple["RandomEffects", Prediction]:
        """Fit by backfitting. The prediction's effects leave out each record's inner fold."""
        keys, terms = inputs.keys, len(inputs.terms)
        design = np.vstack([np.nan_to_num(inputs.terms), np.ones(len(y))])
        weights = 1 / (1 + (y / P.cauchy_scale) ** 2) if robust else np.ones(len(y))
        effects, noise = np.zeros(keys.shape), 1.0
        between, shrinkage = np.zeros((2, len(keys)))
        for _ in range(P.robust_rounds if robust else P.backfitting_rounds if sizes else 1):
            roots = np.sqrt(weights)
            weighted = design * roots
            gram = weighted @ weighted.T  # of one matrix, which halves the work
            # A normal prior under which the slopes together explain about the variance of y.
            gram[np.diag_indices(terms)] += 1e-4 + noise * (2 + terms / 2)
            residuals = y - effects.sum(axis=0)
            solution = np.linalg.solve(gram, weighted @ (roots * residuals))
            residuals -= solution @ design
            for k, key in enumerate(keys):
                residuals += effects[k]
                scaled = weights * residuals
                counts, totals = np.bincount(key, weights), np.bincount(key, scaled)
                between[k], shrinkage[k] = _variance_components(totals, counts, scaled @ residuals)
                effects[k] = (totals / (counts + shrinkage[k]))[key]
                residuals -= effects[k]
            if robust:
                errors = np.abs(residuals[: P.screening_records])
                deviation = max(1.48 * np.median(errors), np.minimum(errors, 1).mean() / 5, 1e-6)
                noise = min(deviation**2, 1.0)
                weights = 1 / (1 + (residuals / (P.cauchy_scale * deviation)) ** 2)

        levels, held_out, inner = [], [], np.arange(len(y)) % P.inner_folds
        for k, key in enumerate(keys):
            slots, size = key * P.inner_folds + inner, sizes[k] * P.inner_folds
            amounts = weights * (residuals + effects[k]), weights
            parts = np.array([np.bincount(slots, each, size) for each in amounts])
            whole = parts.reshape(2, -1, P.inner_folds).sum(axis=2)
            others = whole.take(key, axis=1) - parts.take(slots, axis=1)
            levels.append(_posterior(whole, between[k], shrinkage[k]))
            held_out.append(_posterior(others, between[k], shrinkage[k]))
        span = np.quantile(y - residuals, [0.002, 0.998])
        model = cls(float(solution[-1]), solution[:-1], levels, between, span)
        return model, model._predict(inputs, held_out)

    def predict(self, inputs: Inputs) -> Prediction:
        found = [each.take(key, axis=1) for each, key in zip(self.levels, inputs.keys, strict=True)]
        return self._predict(inputs, found)

    def _predict(self, inputs: Inputs, found: list[np.ndarray]) -> Prediction:
        centre, variance = np.zeros((2, inputs.terms.shape[1]))
        add_products(inputs.terms, self.slopes, centre, variance)
        ranks = np.empty((1 + len(found), len(centre)), np.float32)
        for k, (effect, uncertainty) in enumerate(found):
            centre += effect
            variance += uncertainty
            # The ranks span about 3 deviations either way.
            ranks[k + 1] = effect * float(RANKS / 6.4 / np.sqrt(self.between[k])) + RANKS / 2
        centre += self.intercept
        ranks[0] = (centre - self.span[0]) * ((RANKS - 2) / (np.ptp(self.span) + 1e-9)) + 1
        return Prediction(centre, variance, ranks.clip(0, RANKS - 1).astype(np.uint8))


def stack(inputs: Inputs, predictions: list[Prediction]) -> Prediction:
    """Return the first model's prediction, with the ranks of the predictors and of every model."""
    ranks = np.vstack([inputs.ranks, *(each.ranks for each in predictions)])
    return Prediction(predictions[0].centre, predictions[0].variance, ranks)


def class_scores(inputs: Inputs, codes: np.ndarray) -> np.ndarray:
    """Return targets for a category: its classes' means along their two principal directions."""
    present, classes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    scores = np.array([[0.0, 1.0]])
    if len(present) > 2:
        commonest = np.arange(2, 2 + P.max_indicator_levels)[:, None]
        columns = np.vstack([inputs.terms, *(key == commonest for key in inputs.keys)])
        columns = standardised(np.nan_to_num(columns))
        means = np.array([np.bincount(classes, each) for each in columns]) / (counts + 3)
        scores = np.linalg.eigh((means * counts) @ means.T)[1][:, :-3:-1].T @ means
    return standardised(scores[:, classes])


def _posterior(sums: np.ndarray, between: float, shrinkage: float) -> np.ndarray:
    """The effects and their variances, from (sums of residuals, counts)."""
    behind = np.maximum(sums[1], 0) + shrinkage
    return np.array([sums[0] / behind, between * shrinkage / behind], np.float32)


def _variance_components(
    totals: np.ndarray, counts: np.ndarray, squares: float
) -> tuple[float, float]:
    """The variance between levels and the shrinkage, by a one-way analysis of variance."""
    totals, counts, records = totals[counts > 0], counts[counts > 0], counts.sum()
    explained, freedom = totals @ (totals / counts), records - np.minimum(counts, 1).sum()
    prior = P.prior_records * squares / records
    within = max((squares - explained + prior) / (freedom + P.prior_records), 1e-12)
    between = max((explained - len(counts) * within) / records, within / 500)
    return between, max(within / between, 1e-3)


@kernel
def add_products(
    terms: np.ndarray, slopes: np.ndarray, centre: np.ndarray, variance: np.ndarray
) -> None:
    """centre += slopes @ terms, rounding each record alike whatever else is in its batch.

    A blank term counts as 0, with a variance of one half: the others tell some of it.
    """
    for term in range(len(slopes)):
        slope, values = slopes[term], terms[term]
        lost = min(slope * slope / 2, 1.0)
        for i in range(len(centre)):
            blank = values[i] != values[i]
            centre[i] += 0.0 if blank else slope * values[i]
            variance[i] += lost if blank else 0.0

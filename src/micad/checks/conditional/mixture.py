"""A distribution over codes: components, weighted by their likelihood on held-out records."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from micad.checks.conditional.boosting import Boosted
from micad.checks.conditional.components import Components
from micad.checks.conditional.forest import FOREST_WIDTHS, Forest
from micad.checks.conditional.frequency_table import FrequencyTable, choose_keys
from micad.checks.conditional.linear import Prediction, RandomEffects, class_scores, stack
from micad.checks.conditional.location_scale import LocationScale
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Design, Inputs
from micad.core.plain import stored
from micad.core.space import mix


@dataclass
class TrainingSet:
    """What a mixture learns from. `z` and `bounds` are set where the codes are a number's bins."""

    design: Design
    inputs: Inputs
    fold: np.ndarray
    folds: int
    codes: np.ndarray
    marginal: Callable[[np.ndarray], np.ndarray]  # the smoothed shares of all codes, from some
    keys: list[int]  # the predictors that a frequency table may go by
    z: np.ndarray | None = None
    bounds: np.ndarray = field(default_factory=lambda: np.empty(0))

    def take(self, rows: np.ndarray) -> "TrainingSet":
        inputs, z = self.inputs.take(rows), None if self.z is None else self.z[rows]
        return replace(self, inputs=inputs, fold=self.fold[rows], codes=self.codes[rows], z=z)


@stored
class Mixture:
    """The components of each fold, and the weights that all folds share."""

    folds: list[Components]
    weights: np.ndarray

    def probabilities(
        self, fold: int, inputs: Inputs, codes: np.ndarray, errors: np.ndarray
    ) -> np.ndarray:
        """`errors` has q of each code. p is rougher where it is plain that log(q / p) is small."""
        enough = errors[codes] / np.exp(P.plainly_sound)
        return mix(
            self.weights, self.folds[fold].probabilities(inputs, codes, enough, self.weights)
        )

    def pmf(self, fold: int, inputs: Inputs) -> np.ndarray:
        """Return the probabilities of all codes, shaped (records, codes)."""
        return self.folds[fold].pmf(inputs, self.weights / self.weights.sum())


def fit_mixture(data: TrainingSet) -> Mixture:
    """Fit the components of every fold on the other folds, and weigh them."""
    inside = [np.flatnonzero(data.fold != fold) for fold in range(data.folds)]
    codes = [data.codes[rows] for rows in inside]
    folds = []
    for marginal in map(data.marginal, codes):
        expected = marginal * max(len(data.codes), 1)
        flat = expected**2 / (expected**2 + P.flat_from**2)
        folds.append(Components(marginal, flat / flat.sum(), data.bounds, [], []))
    if not data.design.features or any(
        len(each) < max(P.min_records, np.bincount(each, minlength=1).max() + 3) for each in codes
    ):
        return Mixture(folds, np.array([1.0, 0.0]))

    keys = choose_keys({key: data.inputs.codes[key] for key in data.keys}, data.codes)
    trained = [
        _fit_linear_and_tables(each, data.take(rows), keys)
        for each, rows in zip(folds, inside, strict=True)
    ]
    if data.z is not None:
        _fit_densities(folds, data, data.z, inside, trained)

    def held_out(fold: int) -> np.ndarray:
        some = data.take(np.flatnonzero(data.fold[: P.weighing_records] == fold))
        marginal = folds[fold].marginal
        enough = np.minimum(marginal / (1.001 - marginal.max()), 0.7)[some.codes]  # about q
        return np.array(folds[fold].probabilities(some.inputs, some.codes, enough, None))

    def grow_forest(fold: int, trial: bool = False) -> None:
        linear, ordered = trained[fold], data.z is not None
        nominal = np.pad(data.design.nominal, (0, len(linear.ranks) - len(data.inputs.ranks)))
        folds[fold].forest = Forest.fit(linear.ranks, nominal, codes[fold], ordered, trial)
        folds[fold].usual_variance = float(np.quantile(linear.variance, P.coverage))

    grow_forest(0, trial=True)
    found = held_out(0)
    pays = _gains(found, found[: -len(FOREST_WIDTHS)])
    for fold, each in enumerate(folds):
        each.forest, each.linear = None, each.linear if pays or each.density else []
        if pays:
            grow_forest(fold)
    weights = mixture_weights(np.hstack([held_out(fold) for fold in range(data.folds)]))
    used = weights[2 : 2 + len(keys)] > P.least_table_weight
    weights = np.delete(weights, 2 + np.flatnonzero(~used))
    for each in folds:
        each.tables = list(compress(each.tables, used))
    # These two also take in the reference's own errors, which would excuse further ones. A
    # number's densities have heavy tails of their own, so it needs them least.
    weights[:2] *= min(weights[:2].sum() / P.clean_marginal_weight, 1) ** (
        0.5 if data.z is None else 1
    )
    # So does any component whose weight rests on a handful of records.
    weights *= weights / (weights + P.trusted_records / max(len(data.codes), 1))
    classes = 1 / folds[0].flat.max() if data.z is None else 2
    weights[1] = max(weights[1], P.least_flat * classes / len(data.codes))
    return Mixture(folds, weights)


def mixture_weights(probabilities: np.ndarray) -> np.ndarray:
    """Return the weights of (components, records), by expectation-maximisation with a prior."""
    weights = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(P.em_rounds):
        weights = weights * (probabilities @ (1 / (weights @ probabilities))) + P.pseudocount
        weights /= weights.sum()
    return weights


def _fit_linear_and_tables(
    components: Components, data: TrainingSet, keys: list[tuple[int, float]]
) -> Prediction:
    inputs, robust = data.inputs, data.z is not None
    targets = class_scores(inputs, data.codes) if data.z is None else [data.z]
    fits = [RandomEffects.fit(inputs, data.design.sizes, y, robust) for y in targets]
    components.linear = [model for model, _ in fits]
    components.tables = [FrequencyTable.fit(*key, inputs.codes[key[0]], data.codes) for key in keys]
    return stack(inputs, [prediction for _, prediction in fits])


def _fit_densities(
    folds: list[Components],
    data: TrainingSet,
    z: np.ndarray,
    inside: list[np.ndarray],
    trained: list[Prediction],
) -> None:
    """Fit each fold's location, and then its scale on the other folds' held-out errors."""
    errors, variance = np.empty((2, len(z)))
    ranks, corrections = np.empty((len(trained[0].ranks), len(z)), np.uint8), []
    for fold, (linear, rows) in enumerate(zip(trained, inside, strict=True)):
        correction = Boosted.fit(linear.ranks, z[rows] - linear.centre, P.location_trees, P.depth)
        held = np.flatnonzero(data.fold == fold)
        new = folds[fold].linear_stage(data.inputs.take(held))
        errors[held] = z[held] - new.centre - correction.predict(new.ranks)
        variance[held], ranks[:, held] = new.variance, new.ranks
        corrections.append(correction)
    for each, correction, rows in zip(folds, corrections, inside, strict=True):
        own = ranks.take(rows, axis=1), errors[rows], variance[rows]
        each.density = LocationScale.fit(correction, *own)


def _gains(more: np.ndarray, fewer: np.ndarray) -> bool:
    """True if further components raise the log likelihood by enough of the marginal's entropy."""
    if not more.size:
        return True
    gain = np.log(mixture_weights(more) @ more / (mixture_weights(fewer) @ fewer)).mean()
    return bool(gain > P.forest_gain * min(-np.log(more[0]).mean(), 1.5))

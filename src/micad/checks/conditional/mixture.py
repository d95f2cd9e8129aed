"""A distribution over codes: components, weighted by their likelihood on held-out records."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from micad.checks.conditional.boosting import BoostedTrees
from micad.checks.conditional.components import FIRST_TABLE, FLAT, MARGINAL, Components
from micad.checks.conditional.forest import Forest
from micad.checks.conditional.frequency_table import FrequencyTable, choose_keys
from micad.checks.conditional.linear import (
    LinearPrediction,
    RandomEffects,
    class_scores,
    stack_predictions,
)
from micad.checks.conditional.location_scale import LocationScale
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Inputs, Predictors
from micad.core.plain import stored
from micad.core.space import weighted_sum

_MIN_VARIED_RECORDS = 3  # off the commonest code, in every fold, for predictors to be used
_ALWAYS_ENOUGH = 0.7  # while weights are fitted, a code this likely skips the remaining trees
_JUST_OVER_ONE = 1.001  # keeps 1 - the largest share from being 0
_MAX_ENTROPY = 1.5  # in nats. The gain asked of a forest stops rising with the entropy here
_CLASSES_OF_BINS = 2  # a number's bins count as this many classes in the flat component's floor


@dataclass
class MixtureData:
    """The records that a mixture learns from, in random order.

    Attributes:
        predictors: Which features are the predictors.
        inputs: Their values.
        fold_of_record: The fold of each record.
        folds: The number of folds.
        codes: The target's code in each record.
        fit_marginal: Given some records' codes, returns the smoothed share of every code.
        key_candidates: The positions of the predictors that may be a frequency table's key.
        z: The target of each record in z, if the codes are a number's bins.
        bounds: The ends of those bins.
    """

    predictors: Predictors
    inputs: Inputs
    fold_of_record: np.ndarray
    folds: int
    codes: np.ndarray
    fit_marginal: Callable[[np.ndarray], np.ndarray]
    key_candidates: list[int]
    z: np.ndarray | None = None
    bounds: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def is_binned(self) -> bool:
        """True if the codes are a number's bins, and False if they are classes."""
        return self.z is not None

    def training_rows(self, fold: int) -> np.ndarray:
        """Return the positions of the records that the model of `fold` learns from."""
        return np.flatnonzero(self.fold_of_record != fold)

    def take(self, rows: np.ndarray) -> "MixtureData":
        """Return a copy with only the records at these positions."""
        return replace(
            self,
            inputs=self.inputs.take(rows),
            fold_of_record=self.fold_of_record[rows],
            codes=self.codes[rows],
            z=None if self.z is None else self.z[rows],
        )


@stored
class Mixture:
    """The distribution of a feature's code, given its predictors.

    Attributes:
        components: For each fold, the components that were fitted on the other folds.
        weights: The weight of each component, which all folds share. They may sum to under 1.
    """

    components: list[Components]
    weights: np.ndarray

    @property
    def has_density(self) -> bool:
        """True if the components include a location-scale model."""
        return self.components[0].density is not None

    def probabilities(
        self, fold: int, inputs: Inputs, codes: np.ndarray, q: np.ndarray
    ) -> np.ndarray:
        """Return p, the probability of each record's code, under the model of `fold`.

        `q` has the error model's probability of every code. Where it is plain that log(q / p) is
        small, p is estimated from fewer trees.
        """
        enough = q[codes] / np.exp(P.plainly_sound)
        by_component = self.components[fold].probabilities(inputs, codes, enough, self.weights)
        return weighted_sum(self.weights, by_component)

    def pmf(self, fold: int, inputs: Inputs) -> np.ndarray:
        """Return the probability of every code under the model of `fold`, as (records, codes)."""
        return self.components[fold].pmf(inputs, self.weights / self.weights.sum())


def fit_mixture(data: MixtureData) -> Mixture:
    """Fit each fold's components on the other folds, and weigh them on the held-out records."""
    return MixtureFit(data).finish()


class MixtureFit:
    """A mixture's fit in two steps, since a number's densities tell which records to fit it on.

    Making it fits the marginal and, for bins, the densities. `finish` does the rest.

    Attributes:
        data: The records to learn from.
        components: Those of each fold, as far as they are fitted.
    """

    def __init__(self, data: MixtureData) -> None:
        self.data = data
        self._rows = [data.training_rows(fold) for fold in range(data.folds)]
        training_codes = [data.codes[rows] for rows in self._rows]
        self.components = [_fit_marginal_and_flat(data, codes) for codes in training_codes]
        self._is_learnable = data.predictors.features and all(map(_is_learnable, training_codes))
        self._linear_predictions: dict[int, LinearPrediction] = {}
        if self._is_learnable and data.is_binned:
            linear_predictions = [self._linear(fold) for fold in range(data.folds)]
            _add_densities(self.components, data, linear_predictions)

    def finish(self) -> Mixture:
        """Add the tables, and a forest if it helps, and return the weighted mixture."""
        data, components = self.data, self.components
        if not self._is_learnable:
            return Mixture(components, weights=np.array([1.0, 0.0]))  # the marginal alone
        self._add_tables()
        forest_helps = self._forest_helps()
        for fold, of_fold in enumerate(components):
            of_fold.forest = None
            if forest_helps:
                self._add_forest(fold)
            elif not of_fold.density:
                of_fold.linear = []  # nothing is left that uses it

        held_out = [
            _held_out_probabilities(of_fold, data, fold) for fold, of_fold in enumerate(components)
        ]
        weights = mixture_weights(np.hstack(held_out))
        weights = _drop_weak_tables(components, weights)
        return Mixture(components, _shrink_weights(weights, data, components[0].flat))

    def _linear(self, fold: int) -> LinearPrediction:
        """Return a fold's linear prediction for its training records, fitted on first use."""
        if fold not in self._linear_predictions:
            training = self.data.take(self._rows[fold])
            self._linear_predictions[fold] = _add_linear(self.components[fold], training)
        return self._linear_predictions[fold]

    def _add_tables(self) -> None:
        """Fit every fold's frequency tables, on the keys that tell most of the codes."""
        codes, of_predictors = self.data.codes, self.data.inputs.codes
        candidates = {position: of_predictors[position] for position in self.data.key_candidates}
        keys = choose_keys(candidates, codes)
        for of_fold, rows in zip(self.components, self._rows, strict=True):
            of_fold.tables = [
                FrequencyTable.fit(
                    key.predictor, key.prior, of_predictors[key.predictor, rows], codes[rows]
                )
                for key in keys
            ]

    def _add_forest(self, fold: int, trial: bool = False) -> None:
        """Grow one fold's forest, on the predictors and on the linear stage's ranks."""
        data, linear, of_fold = self.data, self._linear(fold), self.components[fold]
        # The ranks that the linear stage appends to the predictors' are all ordered.
        appended = len(linear.ranks) - len(data.inputs.ranks)
        is_nominal = np.pad(data.predictors.is_nominal, (0, appended))
        codes = data.codes[self._rows[fold]]
        of_fold.forest = Forest.fit(linear.ranks, is_nominal, codes, data.is_binned, trial)
        of_fold.usual_variance = float(np.quantile(linear.variance, P.coverage))

    def _forest_helps(self) -> bool:
        """Return True if a forest raises the held-out log likelihood enough to be worth its time.

        A small one is tried on the first fold, unless the other components leave too little to
        gain, as where a code gives its label.
        """
        others = _held_out_probabilities(self.components[0], self.data, fold=0)
        if not others.size:
            return True
        entropy = -np.log(others[MARGINAL]).mean()
        wanted = _log_likelihood(others) + P.forest_gain * min(entropy, _MAX_ENTROPY)
        if wanted >= 0:  # which is certainty
            return False
        self._add_forest(0, trial=True)
        with_forest = _held_out_probabilities(self.components[0], self.data, fold=0)
        return bool(_log_likelihood(with_forest) > wanted)


def mixture_weights(probabilities: np.ndarray) -> np.ndarray:
    """Return the components' weights that best explain the records, which sum to 1.

    `probabilities` is shaped (components, records). The method is expectation-maximisation with a
    Dirichlet prior, for a fixed number of rounds.
    """
    weights = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(P.em_rounds):
        records_explained = weights * (probabilities @ (1 / (weights @ probabilities)))
        weights = records_explained + P.pseudocount
        weights /= weights.sum()
    return weights


def _is_learnable(codes: np.ndarray) -> bool:
    """Return True if there are enough records, and enough that differ, to learn from predictors."""
    commonest = np.bincount(codes, minlength=1).max()
    return len(codes) >= max(P.min_records, commonest + _MIN_VARIED_RECORDS)


def _fit_marginal_and_flat(data: MixtureData, training_codes: np.ndarray) -> Components:
    """Return one fold's components with only the two that need no predictors."""
    marginal = data.fit_marginal(training_codes)
    expected_counts = marginal * max(len(data.codes), 1)
    flat = expected_counts**2 / (expected_counts**2 + P.flat_from**2)
    return Components(marginal, flat / flat.sum(), data.bounds, linear=[], tables=[])


def _add_linear(components: Components, training: MixtureData) -> LinearPrediction:
    """Fit one fold's linear models, and return their prediction for `training`."""
    inputs = training.inputs
    targets = class_scores(inputs, training.codes) if training.z is None else [training.z]
    predictions = []
    for y in targets:
        model, prediction = RandomEffects.fit(
            inputs, training.predictors.code_counts, y, robust=training.is_binned
        )
        components.linear.append(model)
        predictions.append(prediction)
    return stack_predictions(inputs, predictions)


def _add_densities(
    components: list[Components], data: MixtureData, linear_predictions: list[LinearPrediction]
) -> None:
    """Fit every fold's location, and then its scale on the other folds' held-out errors.

    `linear_predictions` has each fold's prediction for its training records.
    """
    assert data.z is not None
    records = len(data.z)
    errors = np.empty(records)
    variance = np.empty(records)
    ranks = np.empty((len(linear_predictions[0].ranks), records), np.uint8)
    corrections = []
    for fold, linear in enumerate(linear_predictions):
        residuals = data.z[data.training_rows(fold)] - linear.centre
        correction = BoostedTrees.fit(linear.ranks, residuals, P.location_trees, P.depth)
        corrections.append(correction)
        rows = np.flatnonzero(data.fold_of_record == fold)
        held_out = components[fold].predict_linear(data.inputs.take(rows))
        errors[rows] = data.z[rows] - held_out.centre - correction.predict(held_out.ranks)
        variance[rows] = held_out.variance
        ranks[:, rows] = held_out.ranks
    for fold, correction in enumerate(corrections):
        rows = data.training_rows(fold)
        components[fold].density = LocationScale.fit(
            correction, ranks.take(rows, axis=1), errors[rows], variance[rows]
        )


def _held_out_probabilities(components: Components, data: MixtureData, fold: int) -> np.ndarray:
    """Return each component's probability of the codes in `fold`, as (components, records)."""
    held_out = data.take(np.flatnonzero(data.fold_of_record[: P.weighing_records] == fold))
    marginal = components.marginal
    # The error model is not fitted yet. This is roughly its q for a swapped value.
    rough_q = np.minimum(marginal / (_JUST_OVER_ONE - marginal.max()), _ALWAYS_ENOUGH)
    enough = rough_q[held_out.codes]
    return np.array(components.probabilities(held_out.inputs, held_out.codes, enough, None))


def _log_likelihood(probabilities: np.ndarray) -> float:
    """Return the records' mean log likelihood under the best mixture of the components.

    `probabilities` is shaped (components, records).
    """
    return float(np.log(mixture_weights(probabilities) @ probabilities).mean())


def _drop_weak_tables(components: list[Components], weights: np.ndarray) -> np.ndarray:
    """Remove the tables of negligible weight from every fold, and return the remaining weights."""
    table_weights = weights[FIRST_TABLE : FIRST_TABLE + len(components[0].tables)]
    is_useful = table_weights > P.min_table_weight
    for of_fold in components:
        of_fold.tables = list(compress(of_fold.tables, is_useful))
    return np.delete(weights, FIRST_TABLE + np.flatnonzero(~is_useful))


def _shrink_weights(weights: np.ndarray, data: MixtureData, flat: np.ndarray) -> np.ndarray:
    """Return the weights without the part that the reference's own errors have earned.

    That part would excuse further errors. `flat` is the flat component's distribution.
    """
    weights = weights.copy()
    records = len(data.codes)
    # The marginal and the flat component take in what nothing predicts, errors included. A
    # number's densities have heavy tails of their own, so it needs these two least.
    clean_share = min(weights[:FIRST_TABLE].sum() / P.clean_marginal_weight, 1)
    weights[:FIRST_TABLE] *= clean_share if data.is_binned else clean_share**0.5
    # Any component whose weight rests on a handful of records may owe it to errors.
    weights *= weights / (weights + P.trusted_records / records)
    classes = _CLASSES_OF_BINS if data.is_binned else 1 / flat.max()
    weights[FLAT] = max(weights[FLAT], P.min_flat_records * classes / records)
    return weights

"""From verdicts to a model that has learnt from them: its forest, and its weights."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import bdtr

from micad.checks.learnt.classifier import FeedbackClassifier, FeedbackFeatures
from micad.checks.learnt.term import Learnt, OutOfFold, evidence_of
from micad.core.encoding import encode, record_hashes
from micad.feedback.delong import auroc
from micad.model.calibration import calibration_records
from micad.model.model import Model
from micad.schemas.columns import LABEL

# These five are budgets of time.
_TREES = 100  # of the forest that is kept
_TRIAL_TREES = 32  # of each forest in cross-validation
_FOLDS = 4
_SHUFFLES = 3  # of each variable, to measure its importance
_MAX_UNREVIEWED = 5000  # reference records that show what is ordinary

_FALSE_ALARM_LEVEL = 0.01  # the significance at which a variable's alarms are taken for false

# The rest are empirical choices. A discount is the share of the detectors' score that a record
# loses where the forest is sure that it is normal.
_DISCOUNTS = (0.0, 0.5, 0.9)
_DISCOUNT_COST = 0.003  # the gain in AUROC that each step up must bring
# The detectors find what the verdicts confirm if, above this quantile of their scores, anomalies
# are this many times as common as overall, or are half of the records.
_TOP_QUANTILE = 0.9
_MIN_LIFT = 2


class FeedbackTrainer:
    """Fits models on some or all of the verdicts, from a starting model that has learnt nothing.

    The starting model judges the records once: those with verdicts, and then a sample of its
    reference. The methods take `rows`, which are positions among the `reviewed` ones.

    Attributes:
        start: The starting model.
        engine: Its engine.
        table: The records.
        reviewed: The positions of those with a verdict.
        unreviewed: The positions of the others.
        anomalous: True for each record with the verdict 'anomaly'.
        groups: A hash of each record, which is equal for identical ones.
        judgement: The engine's judgement of the records, out of fold.
        evidence: Its evidence, with a column for each variable that has a weight.
        base_scores: Each record's score before learning.
        base_threshold: The threshold before learning.
        was_flagged: True for each record that scores above it.
    """

    def __init__(self, start: Model, verdicts: pd.DataFrame) -> None:
        """Judge the records. `verdicts` has the model's variables and LABEL."""
        self.start = start
        self.engine = start.fitted.engine
        sample = calibration_records(start)
        sample = sample.sample(min(len(sample), _MAX_UNREVIEWED), random_state=0)
        names = start.recipe.variables
        self.table = pd.concat([verdicts[names], sample[names]])
        self.reviewed = np.arange(len(verdicts))
        self.unreviewed = np.arange(len(verdicts), len(self.table))
        self.anomalous = np.append(verdicts[LABEL] == 1, np.zeros(len(sample), bool))
        self.groups = record_groups(start, self.table)

        # With `own`, records that the reference holds are judged by models that did not see them.
        self.judgement = start.batch(self.table, own=True).judgement
        self.evidence = evidence_of(self.engine, self.judgement)
        self.base_scores = self.judgement.micad_scores() + self.judgement.rarity
        self.base_threshold = _positive_threshold(start)
        self.was_flagged = self.base_scores > self.base_threshold

    def folds(self, rows: np.ndarray, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each of `count` folds, the positions in `rows` to train on and to hold out.

        The folds have similar shares of anomalies, and identical records stay together.
        """
        from sklearn.model_selection import StratifiedGroupKFold

        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=0)
        return splitter.split(rows, self.anomalous[rows], self.groups[rows])

    def fit(self, rows: np.ndarray) -> tuple[Model, dict[str, float]]:
        """Return a model that has learnt from these verdicts, and each variable's importance.

        The model has yet to be calibrated.
        """
        probabilities, importances = self._cross_validate(rows)
        checks = [*self.start.fitted.checks, self._fit_learnt_check(rows, probabilities)]
        reference = encode(self.engine.variables, self.start.recipe.reference)
        engine = self.engine.reweighed(self._learn_weights(rows, importances), reference)
        return self.start.with_fitted(engine=engine, checks=checks), importances

    def _fit_learnt_check(self, rows: np.ndarray, held_out_probabilities: np.ndarray) -> Learnt:
        """Return the check that adds the forest's term to a score, scaled on unreviewed records."""
        recipe = self.start.recipe
        classifier = self._fit_classifier(rows, _TREES)
        weights_before = dict(zip(recipe.variables, self.engine.weights.tolist(), strict=True))
        out_of_fold = OutOfFold(
            self.groups[rows], held_out_probabilities, self.anomalous[rows], self.was_flagged[rows]
        )
        learnt = Learnt(classifier, weights_before, self.base_threshold, out_of_fold)
        usual_probabilities = classifier.predict_proba(
            self.table.take(self.unreviewed), self.evidence.take(self.unreviewed)
        )
        learnt = learnt.anchored(
            usual_probabilities, self.was_flagged[self.unreviewed], recipe.settings.false_alarm_rate
        )
        return _with_best_discount(
            learnt, self.anomalous[rows], held_out_probabilities, self.base_scores[rows]
        )

    def _fit_classifier(self, rows: np.ndarray, trees: int) -> FeedbackClassifier:
        """Return a forest of so many `trees`, fitted on these verdicts and on ordinary records."""
        rows = np.append(rows, self._ordinary_stand_ins(rows))
        anomalous = self.anomalous[rows]
        features, x = FeedbackFeatures.fit(
            self.table.take(rows), self.evidence.take(rows), anomalous
        )
        chosen, costs = balance(anomalous, self.start.recipe.settings.learning.imbalance)
        return FeedbackClassifier.fit(features, x[chosen], anomalous[chosen], costs, trees)

    def _ordinary_stand_ins(self, rows: np.ndarray) -> np.ndarray:
        """Return the positions of the unflagged, unreviewed records to add to `rows` as normal.

        Verdicts on the queue alone do not show what an ordinary record looks like. So unflagged
        records are added until they are as many as the flagged.
        """
        flagged = self.was_flagged[rows].sum()
        unflagged = len(rows) - flagged
        is_ordinary = ~self.was_flagged & ~np.isin(self.groups, self.groups[rows])
        return self.unreviewed[is_ordinary[self.unreviewed]][: max(flagged - unflagged, 0)]

    def _cross_validate(self, rows: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """Return each verdict's out-of-fold probability, and each variable's importance.

        The importance is the growth in squared error when the variable is shuffled, with both
        classes counting alike. One standard error is taken off, so that noise earns nothing.
        """
        names = self.evidence.columns
        anomalous = self.anomalous[rows]
        probabilities = np.empty(len(rows))
        shuffled_errors = np.zeros((len(names), len(rows)))
        random = np.random.default_rng(0)
        for train, test in self.folds(rows, _FOLDS):
            classifier = self._fit_classifier(rows[train], _TRIAL_TREES)
            x = classifier.features.matrix(
                self.table.take(rows[test]), self.evidence.take(rows[test])
            )
            probabilities[test] = classifier.predict_matrix(x)
            shuffled_errors[:, test] = _errors_when_shuffled(classifier, x, anomalous[test], random)
        growth = (shuffled_errors - (probabilities - anomalous) ** 2) * _class_costs(anomalous)
        standard_errors = growth.std(axis=1) / np.sqrt(len(rows))
        importances = np.maximum(growth.mean(axis=1) - standard_errors, 0)
        return probabilities, dict(zip(names, importances.round(6).tolist(), strict=True))

    def _learn_weights(self, rows: np.ndarray, importances: dict[str, float]) -> np.ndarray:
        """Return the variables' weights, each changed by a factor from 1 to 2 by its importance.

        A weight is multiplied by that factor, or divided if the variable's alarms are false: if
        they are confirmed less often than chance allows.
        """
        largest = max(importances.values()) or 1.0
        names = self.start.recipe.variables
        factors = np.array([round(1 + importances.get(name, 0) / largest, 2) for name in names])
        anomalous = self.anomalous[rows]
        is_alarm = self.judgement.contributions[:, rows] > self.base_threshold
        confirmed_alarms = (is_alarm & anomalous).sum(axis=1)
        chance = min(anomalous.mean(), 0.5)
        p_as_few = bdtr(confirmed_alarms, is_alarm.sum(axis=1), chance)  # binomial
        weights = self.engine.weights
        return np.where(p_as_few < _FALSE_ALARM_LEVEL, weights / factors, weights * factors)


def record_groups(model: Model, table: pd.DataFrame) -> np.ndarray:
    """Return a hash of each record, which is equal for those that agree in every weighted value."""
    return record_hashes(table[weighted_variables(model)])


def weighted_variables(model: Model) -> list[str]:
    """Return the names of the model's variables, but those whose weight is set to 0."""
    weights = model.recipe.settings.weights
    return [name for name in model.recipe.variables if weights.get(name, 1) != 0]


def balance(anomalous: np.ndarray, imbalance: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the records to train on, and the cost of a mistake on each.

    Args:
        anomalous: True for each record with the verdict 'anomaly'.
        imbalance: How both classes are made to count alike: by `costs`, by repeating the smaller
            class (`oversample`), or else by sampling the larger one.
    """
    if imbalance == "costs":
        return np.arange(len(anomalous)), _class_costs(anomalous)
    smaller, larger = sorted([np.flatnonzero(anomalous), np.flatnonzero(~anomalous)], key=len)
    size = len(larger) if imbalance == "oversample" else len(smaller)
    random = np.random.default_rng(0)
    rows = np.concatenate(
        [np.resize(random.permutation(members), size) for members in (smaller, larger)]
    )
    return rows, np.ones(len(rows))


def _class_costs(anomalous: np.ndarray) -> np.ndarray:
    """Return a weight for each record, with a mean of 1, under which both classes weigh alike."""
    class_sizes = np.where(anomalous, anomalous.sum(), (~anomalous).sum())
    return len(anomalous) / (2 * class_sizes)


def _positive_threshold(model: Model) -> float:
    """Return the model's threshold. Classic MICAD's can be 0, and gives half the least weight."""
    weights = model.fitted.engine.weights
    return model.fitted.ranker.threshold or float(weights[weights > 0].min()) / 2


def _errors_when_shuffled(
    classifier: FeedbackClassifier,
    x: np.ndarray,
    anomalous: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Return each record's mean squared error with each variable shuffled among the records.

    `x` is the records' feature matrix, and the result is shaped (variables, records).
    """
    variable_of_column = classifier.features.variable_of_columns()
    errors = np.zeros((len(classifier.features.variables), len(x)))
    for variable in range(len(errors)):
        columns = variable_of_column == variable
        for _ in range(_SHUFFLES):
            shuffled = x.copy()
            shuffled[:, columns] = random.permutation(x[:, columns])
            errors[variable] += (classifier.predict_matrix(shuffled) - anomalous) ** 2 / _SHUFFLES
    return errors


def _with_best_discount(
    learnt: Learnt, anomalous: np.ndarray, probabilities: np.ndarray, base_scores: np.ndarray
) -> Learnt:
    """Return `learnt` with the detectors discounted only as far as the verdicts show them to err.

    Args:
        learnt: The check, without a discount.
        anomalous: True for each record with the verdict 'anomaly'.
        probabilities: The forest's out-of-fold probability for each.
        base_scores: The score of each before learning.
    """
    options = [replace(learnt, discount=discount) for discount in _DISCOUNTS]
    is_top = base_scores >= np.quantile(base_scores, _TOP_QUANTILE)
    if anomalous[is_top].mean() < min(_MIN_LIFT * anomalous.mean(), 0.5):
        return options[-1]  # the detectors do not find these anomalies at all
    merits = []
    for step, option in enumerate(options):
        scores = base_scores + option.term(probabilities, base_scores)
        merits.append(auroc(anomalous, scores) - _DISCOUNT_COST * step)
    return options[int(np.argmax(merits))]

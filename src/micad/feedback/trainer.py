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

_TREES, _TRIAL_TREES = 100, 32
_UNREVIEWED = 5000
_FOLDS = 4
_SHUFFLES = 3
_DISCOUNTS = (0.0, 0.5, 0.9)
_LEAST_LIFT = 2
_WORTH_A_DISCOUNT = 0.003  # of AUROC, for each step


class FeedbackTrainer:
    """`start` has learnt nothing. It judges the verdicts' records, then a sample of its reference.

    Methods take `rows`, which are places among those records: the `reviewed`, or some of them.
    """

    def __init__(self, start: Model, verdicts: pd.DataFrame) -> None:
        sample, self.start, self.engine = calibration_records(start), start, start.fitted.engine
        sample = sample.sample(min(len(sample), _UNREVIEWED), random_state=0)
        self.table = pd.concat([each[start.recipe.variables] for each in (verdicts, sample)])
        self.reviewed, self.unreviewed = np.split(np.arange(len(self.table)), [len(verdicts)])
        self.anomalous = np.append(verdicts[LABEL] == 1, np.zeros(len(sample), bool))
        self.groups = groups_of(start, self.table)
        self.judgement = start.batch(self.table, own=True).judgement
        self.evidence = evidence_of(self.engine, self.judgement)
        self.base = self.judgement.micad_scores() + self.judgement.rarity
        weights = self.engine.weights
        # The threshold before learning. Classic MICAD's can be 0.
        self.unit = start.fitted.ranker.threshold or float(weights[weights > 0].min()) / 2
        self.loud = self.base > self.unit

    def folds(self, rows: np.ndarray, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the places in `rows` to train on and to hold out. Equal records stay together."""
        from sklearn.model_selection import StratifiedGroupKFold

        folds = StratifiedGroupKFold(count, shuffle=True, random_state=0)
        return folds.split(rows, self.anomalous[rows], self.groups[rows])

    def fit(self, rows: np.ndarray) -> tuple[Model, dict[str, float]]:
        """Return a model that has yet to be calibrated, and each variable's importance."""
        recipe, others = self.start.recipe, self.unreviewed
        proba, importances = self._cross_validate(rows)
        classifier = self._classifier(rows, _TREES)
        given = dict(zip(recipe.variables, self.engine.weights.tolist(), strict=True))
        out_of_fold = OutOfFold(self.groups[rows], proba, self.anomalous[rows], self.loud[rows])
        usual = classifier.predict_proba(self.table.take(others), self.evidence.take(others))
        learnt = Learnt(classifier, given, self.unit, out_of_fold)
        learnt = learnt.anchored(usual, self.loud[others], recipe.settings.false_alarm_rate)
        checks = [*self.start.fitted.checks, _discounted(learnt, self.base[rows])]
        raw = encode(self.engine.variables, recipe.reference)
        engine = self.engine.reweighed(self._weights(rows, importances), raw)
        return self.start.with_fitted(engine=engine, checks=checks), importances

    def _classifier(self, rows: np.ndarray, trees: int) -> FeedbackClassifier:
        """Verdicts on the queue alone do not show what an ordinary record looks like, so
        unflagged records stand in as normal until they are as many as the flagged."""
        lacking = max(2 * self.loud[rows].sum() - len(rows), 0)
        ordinary = ~self.loud & ~np.isin(self.groups, self.groups[rows])
        rows = np.append(rows, self.unreviewed[ordinary[self.unreviewed]][:lacking])
        table, evidence = self.table.take(rows), self.evidence.take(rows)
        features, x = FeedbackFeatures.fit(table, evidence, anomalous := self.anomalous[rows])
        places, costs = balance(anomalous, self.start.recipe.settings.learning.imbalance)
        return FeedbackClassifier.fit(features, x[places], anomalous[places], costs, trees)

    def _cross_validate(self, rows: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """Out-of-fold probabilities, and the growth of their squared error by shuffled variable.

        Both classes count alike. One standard error is taken off, so that noise earns nothing.
        """
        names, anomalous = self.evidence.columns, self.anomalous[rows]
        proba, growth = np.empty(len(rows)), np.zeros((len(names), len(rows)))
        random = np.random.default_rng(0)
        for train, test in self.folds(rows, _FOLDS):
            forest = self._classifier(rows[train], _TRIAL_TREES)
            x = forest.features.of(self.table.take(rows[test]), self.evidence.take(rows[test]))
            proba[test], owners = forest.proba(x), forest.features.owners()
            for place in np.repeat(np.arange(len(names)), _SHUFFLES):
                shuffled = x.copy()
                shuffled[:, owners == place] = random.permutation(x[:, owners == place])
                growth[place, test] += (forest.proba(shuffled) - anomalous[test]) ** 2 / _SHUFFLES
        growth = (growth - (proba - anomalous) ** 2) * balance(anomalous, "costs")[1]
        sure = np.maximum(growth.mean(axis=1) - growth.std(axis=1) / np.sqrt(len(proba)), 0)
        return proba, dict(zip(names, sure.round(6).tolist(), strict=True))

    def _weights(self, rows: np.ndarray, importances: dict[str, float]) -> np.ndarray:
        """The most important variable's weight doubles, or halves if its alarms are false."""
        most, anomalous = max(importances.values()) or 1.0, self.anomalous[rows]
        names = self.start.recipe.variables
        factors = np.array([round(1 + importances.get(name, 0) / most, 2) for name in names])
        raised = self.judgement.contributions[:, rows] > self.unit
        confirmed, chance = (raised & anomalous).sum(axis=1), min(anomalous.mean(), 0.5)
        false = bdtr(confirmed, raised.sum(axis=1), chance) < 0.01
        return np.where(false, self.engine.weights / factors, self.engine.weights * factors)


def groups_of(model: Model, table: pd.DataFrame) -> np.ndarray:
    """Return a hash of each record's values in the variables that have a say."""
    return record_hashes(table[weighted(model)])


def weighted(model: Model) -> list[str]:
    return [name for name in model.recipe.variables if model.recipe.settings.weights.get(name, 1)]


def balance(anomalous: np.ndarray, imbalance: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the records to train on, and the cost of a mistake on each."""
    if imbalance == "costs":  # n / (2 x the size of the record's class)
        sizes = np.where(anomalous, anomalous.sum(), (~anomalous).sum())
        return np.arange(len(anomalous)), len(anomalous) / (2 * sizes)
    random = np.random.default_rng(0)
    few, many = sorted((np.flatnonzero(anomalous), np.flatnonzero(~anomalous)), key=len)
    size = len(many if imbalance == "oversample" else few)
    places = np.concatenate([np.resize(random.permutation(each), size) for each in (few, many)])
    return places, np.ones(len(places))


def _discounted(learnt: Learnt, base: np.ndarray) -> Learnt:
    """The detectors' terms are discounted only as far as the verdicts show them to mislead."""
    options, known = [replace(learnt, discount=each) for each in _DISCOUNTS], learnt.out_of_fold
    top = known.anomalous[base >= np.quantile(base, 0.9)].mean()
    if top < min(_LEAST_LIFT * known.anomalous.mean(), 0.5):  # they do not even find these
        return options[-1]
    merits = [
        auroc(known.anomalous, base + option.term(known.proba, base)) - _WORTH_A_DISCOUNT * step
        for step, option in enumerate(options)
    ]
    return options[int(np.argmax(merits))]

"""From examples to a model that has learnt from them: its forest, and its weights."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binom
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from micad.checks.learnt.classifier import FeedbackClassifier, FeedbackFeatures
from micad.checks.learnt.term import Learnt, OutOfFold, evidence_of
from micad.core.encoding import encode
from micad.feedback.examples import Examples
from micad.model.calibration import calibration_records
from micad.model.model import Model

_TREES, _TRIAL_TREES = 100, 32
_UNREVIEWED = 5000
_FOLDS = 4
_SHUFFLES = 3
_DISCOUNTS = (0.0, 0.5, 0.9)
_LEAST_LIFT = 2
_WORTH_A_DISCOUNT = 0.003  # of AUROC, for each step


@dataclass
class FeedbackTrainer:
    """`start` has learnt nothing. `unreviewed` is a shuffled sample of its reference."""

    start: Model
    unreviewed: Examples

    @classmethod
    def of(cls, start: Model) -> "FeedbackTrainer":
        table = calibration_records(start)
        table = table.sample(min(len(table), _UNREVIEWED), random_state=0)
        return cls(start, Examples.judged(start, table, np.zeros(len(table), bool)))

    @property
    def unit(self) -> float:
        """The threshold before learning. Classic MICAD's can be 0."""
        weights = self.start.fitted.engine.weights
        return self.start.fitted.ranker.threshold or float(weights[weights > 0].min()) / 2

    def fit(self, examples: Examples) -> tuple[Model, dict[str, float]]:
        """Return a model that has yet to be calibrated, and each variable's importance."""
        engine, reference = self.start.fitted.engine, self.unreviewed
        proba, importances = self._cross_validate(examples)
        classifier = self._classifier(examples, _TREES)
        given = dict(zip(self.start.recipe.variables, engine.weights.tolist(), strict=True))
        out_of_fold = OutOfFold(
            examples.groups, proba, examples.anomalous, examples.base > self.unit
        )
        learnt = Learnt(classifier, given, self.unit, out_of_fold)
        usual, _ = classifier.predict_proba(
            reference.table, evidence_of(engine, reference.judgement)
        )
        learnt = learnt.anchored(
            usual, reference.base > self.unit, self.start.recipe.settings.false_alarm_rate
        )
        weights = np.array(list(self._weights(examples, given, importances).values()))
        engine = engine.reweighed(weights, encode(engine.variables, self.start.recipe.reference))
        checks = [*self.start.fitted.checks, _discounted(learnt, examples)]
        return self.start.with_fitted(engine=engine, checks=checks), importances

    def _classifier(self, examples: Examples, trees: int) -> FeedbackClassifier:
        """Verdicts on the queue alone do not show what an ordinary record looks like, so
        unflagged records stand in as normal until they are as many as the flagged."""
        lacking = 2 * int((examples.base > self.unit).sum()) - len(examples)
        ordinary = self.unreviewed.base <= self.unit
        ordinary &= ~np.isin(self.unreviewed.groups, examples.groups)
        examples = examples.join(self.unreviewed.take(np.flatnonzero(ordinary)[: max(lacking, 0)]))
        evidence = evidence_of(self.start.fitted.engine, examples.judgement)
        features = FeedbackFeatures.fit(examples.table, evidence, examples.anomalous)
        places, costs = balance(examples.anomalous, self.start.recipe.settings.learning.imbalance)
        x = features.of(examples.table, evidence)[places]
        return FeedbackClassifier.fit(features, x, examples.anomalous[places], costs, trees)

    def _cross_validate(self, examples: Examples) -> tuple[np.ndarray, dict[str, float]]:
        """Out-of-fold probabilities, and the growth of their squared error by shuffled variable.

        Both classes count alike. One standard error is taken off, so that noise earns nothing.
        """
        engine, random = self.start.fitted.engine, np.random.default_rng(0)
        names = list(evidence_of(engine, examples.judgement))
        proba, growth = np.empty(len(examples)), np.zeros((len(names), len(examples)))
        for train, test in examples.folds(_FOLDS):
            classifier, held = (
                self._classifier(examples.take(train), _TRIAL_TREES),
                examples.take(test),
            )
            x = classifier.features.of(held.table, evidence_of(engine, held.judgement))
            proba[test], owners = classifier.proba(x)[0], classifier.features.owners()
            for place in np.repeat(np.arange(len(names)), _SHUFFLES):
                shuffled = x.copy()
                shuffled[:, owners == place] = random.permutation(x[:, owners == place])
                growth[place, test] += (
                    classifier.proba(shuffled)[0] - held.anomalous
                ) ** 2 / _SHUFFLES
        growth -= (proba - examples.anomalous) ** 2
        growth *= compute_sample_weight("balanced", examples.anomalous)
        sure = np.maximum(growth.mean(axis=1) - growth.std(axis=1) / np.sqrt(len(proba)), 0)
        return proba, dict(zip(names, sure.round(6).tolist(), strict=True))

    def _weights(
        self, examples: Examples, given: dict[str, float], importances: dict[str, float]
    ) -> dict[str, float]:
        """The most important variable's weight doubles, or halves if its alarms are false."""
        weights, most = dict(given), max(importances.values()) or 1.0
        for name, importance in importances.items():
            raised = (
                examples.judgement.contributions[self.start.recipe.variables.index(name)]
                > self.unit
            )
            confirmed = int(examples.anomalous[raised].sum())
            false = binom.cdf(confirmed, raised.sum(), min(examples.anomalous.mean(), 0.5)) < 0.01
            factor = round(1 + importance / most, 2)
            weights[name] = given[name] / factor if false else given[name] * factor
        return weights


def balance(anomalous: np.ndarray, imbalance: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the records to train on, and the cost of a mistake on each."""
    if imbalance == "costs":
        return np.arange(len(anomalous)), compute_sample_weight("balanced", anomalous)
    random = np.random.default_rng(0)
    few, many = sorted((np.flatnonzero(anomalous), np.flatnonzero(~anomalous)), key=len)
    size = len(many if imbalance == "oversample" else few)
    places = np.concatenate([np.resize(random.permutation(each), size) for each in (few, many)])
    return places, np.ones(len(places))


def _discounted(learnt: Learnt, examples: Examples) -> Learnt:
    """The detectors' terms are discounted only as far as the verdicts show them to mislead."""
    options, base = [replace(learnt, discount=each) for each in _DISCOUNTS], examples.base
    top = examples.anomalous[base >= np.quantile(base, 0.9)].mean()
    if top < min(_LEAST_LIFT * examples.anomalous.mean(), 0.5):  # they do not even find these
        return options[-1]
    merits = [
        roc_auc_score(examples.anomalous, base + option.term(learnt.out_of_fold.proba, base))
        - _WORTH_A_DISCOUNT * step
        for step, option in enumerate(options)
    ]
    return options[int(np.argmax(merits))]

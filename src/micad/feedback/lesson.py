"""Learning from a table of verdicts, in steps: find leaks, cross-validate, fit."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from micad.config import InputError
from micad.detectors.calibration import calibrated, calibration_records, reweighed, with_fitted
from micad.detectors.model import Model
from micad.feedback.contest import Contest
from micad.feedback.examples import Examples, groups_of
from micad.feedback.leaks import find_leaks
from micad.feedback.teaching import Teacher

FEWEST_OF_EACH = 10
_MOST_OF_EACH = 5000
_FOLDS = 5
_UNREVIEWED = 5000


class TooFewVerdicts(InputError):
    """There is nothing to learn from yet."""


class Lesson:
    """What `model` can learn from records, oldest verdict first, whose index holds their keys."""

    def __init__(
        self, model: Model, table: pd.DataFrame, anomalous: np.ndarray, imbalance: str = "costs"
    ) -> None:
        newest = pd.Series(anomalous).groupby(anomalous).tail(_MOST_OF_EACH).index.to_numpy()
        newest = newest[np.argsort(table.index[newest])]
        self.model, self.imbalance = model, imbalance
        self.table, self.anomalous = table.take(newest), anomalous[newest]
        self._require_enough(groups_of(model, self.table))

    @cached_property
    def leaks(self) -> dict[str, str]:
        """The variables that give the verdict away, each with the sign of it."""
        learnt, weights = self.model.fitted.learnt, self.model.settings.weights
        heard = [name for name in self.model.variables if weights.get(name, 1)]
        found = find_leaks(self.table[heard], self.anomalous)
        if len(found) == len(heard):
            raise InputError(
                "Every variable gives the verdict away, so none is left to learn from. "
                "Train on a table without the fields that are filled in after a review."
            )
        return dict.fromkeys(learnt.leaks if learnt else (), "earlier verdicts showed it") | found

    @cached_property
    def start(self) -> Model:
        """The model without what it has learnt and without leaks, so that nothing compounds."""
        learnt = self.model.fitted.learnt
        weights = (learnt.given if learnt else {}) | dict.fromkeys(self.leaks, 0.0)
        if not weights:
            return self.model
        return calibrated(reweighed(with_fitted(self.model, learnt=None), weights))

    @cached_property
    def contest(self) -> Contest:
        return Contest.hold(self.anomalous, self._examples.groups, self._before(), self._held_out)

    @cached_property
    def taught(self) -> tuple[Model, dict[str, float]]:
        """The model that has learnt from all the verdicts, and each variable's importance."""
        model, importances = self._teacher.teach(self._examples)
        assert model.fitted.learnt
        keys = self.table.index.to_numpy(np.uint64)
        learnt = replace(
            model.fitted.learnt, leaks=list(self.leaks), keys=keys, held_out=self._held_out
        )
        return calibrated(with_fitted(model, learnt=learnt)), importances

    @cached_property
    def _examples(self) -> Examples:
        examples = Examples.judged(self.start, self.table, self.anomalous)
        self._require_enough(examples.groups)
        return examples

    @cached_property
    def _teacher(self) -> Teacher:
        table = calibration_records(self.start)
        table = table.sample(min(len(table), _UNREVIEWED), random_state=0)
        unreviewed = Examples.judged(self.start, table, np.zeros(len(table), bool))
        return Teacher(self.start, unreviewed, self.imbalance)

    @cached_property
    def _held_out(self) -> np.ndarray:
        """Each record's score by a model whose forest and weights come from the other folds."""
        scores = np.empty(len(self.table))
        for train, test in self._examples.folds(_FOLDS):
            model, _ = self._teacher.teach(self._examples.take(train))
            scores[test] = _scores(model, self.table.take(test))
        return scores

    def _before(self) -> np.ndarray:
        """The scores to beat, with no credit for leaks or for verdicts that were trained on."""
        learnt = self.model.fitted.learnt
        if not learnt or set(self.leaks) - set(learnt.leaks):
            return self._examples.base
        seen = pd.Series(learnt.held_out, learnt.keys).reindex(self.table.index).to_numpy()
        return np.where(np.isnan(seen), _scores(self.model, self.table), seen)

    def _require_enough(self, groups: np.ndarray) -> None:
        anomalies, normal = (len(set(groups[each])) for each in (self.anomalous, ~self.anomalous))
        if min(anomalies, normal) < FEWEST_OF_EACH:
            raise TooFewVerdicts(
                f"Learning needs at least {FEWEST_OF_EACH} different records with each verdict, "
                f"and there are {anomalies:,} with 'anomaly' and {normal:,} with 'normal'. "
                "Review more records, and take them in with `micad review FILE`."
            )


def _scores(model: Model, table: pd.DataFrame) -> np.ndarray:
    return model.scores(table, model.judge(table, own=True)[1])["score"].to_numpy()

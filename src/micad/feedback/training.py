"""Learning from a table of verdicts, in steps: find leaks, cross-validate, fit."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from micad.checks.learnt.term import Learnt
from micad.config import InputError, parse_settings
from micad.config.operations import LearningSettings
from micad.feedback.delong import Comparison, compare_rankings
from micad.feedback.leaks import find_leaks
from micad.feedback.trainer import FeedbackTrainer, groups_of, weighted
from micad.model.calibration import calibrated
from micad.model.fitting import Fit
from micad.model.model import Model
from micad.model.recipes import without
from micad.schemas.columns import LABEL
from micad.schemas.recipe import HELD_OUT

FEWEST_OF_EACH = 10
_MOST_OF_EACH = 5000
_FOLDS = 5


class TooFewVerdicts(InputError):
    """There is nothing to learn from yet."""


def with_verdicts(model: Model) -> Model:
    """Return a freshly fitted model, once it has learnt from the verdicts of its recipe."""
    if (verdicts := model.recipe.verdicts) is None:
        return model
    trainer = FeedbackTrainer(model, verdicts)
    return calibrated(trainer.fit(trainer.reviewed)[0])


class TrainingSet:
    """What `model` can learn from records with a LABEL, oldest verdict first, indexed by key."""

    def __init__(
        self, model: Model, table: pd.DataFrame, settings: LearningSettings | None = None
    ) -> None:
        self.model, self.settings = model, settings or model.recipe.settings.learning
        self.table = table.groupby(LABEL).tail(_MOST_OF_EACH).sort_index()
        self.anomalous = self.table[LABEL].to_numpy() == 1
        self._require_enough(groups_of(model, self.table))

    @cached_property
    def leaks(self) -> dict[str, str]:
        """The variables that give the verdict away, each with the sign of it."""
        heard = weighted(self.model)
        found = find_leaks(self.table[heard], self.anomalous)
        if len(found) == len(heard):
            raise InputError(
                "Every variable gives the verdict away, so none is left to learn from. "
                "Train on a table without the fields that are filled in after a review."
            )
        return dict.fromkeys(self.model.recipe.leaks, "earlier verdicts showed it") | found

    @cached_property
    def start(self) -> Model:
        """The model without what it has learnt and without leaks, so that nothing compounds."""
        recipe = self.model.recipe
        settings = parse_settings(recipe.settings.given(), {"learning": dict(self.settings)})
        if recipe.verdicts is None and not self.leaks:
            return self.model.under(settings)
        recipe = replace(recipe, settings=settings, verdicts=None, leaks=list(self.leaks))
        return Fit(without(recipe, recipe.leaks, "a leak")).run()

    @cached_property
    def comparison(self) -> Comparison:
        groups = self._trainer.groups[self._trainer.reviewed]
        return compare_rankings(self.anomalous, groups, self._before(), self._held_out)

    @cached_property
    def fitted(self) -> tuple[Model, dict[str, float]]:
        """The model that has learnt from all the verdicts, and each variable's importance."""
        model, importances = self._trainer.fit(self._trainer.reviewed)
        verdicts = self.table[[*model.recipe.variables, LABEL]].assign(**{HELD_OUT: self._held_out})
        model = replace(model, recipe=replace(model.recipe, verdicts=verdicts))
        return calibrated(model), importances

    @cached_property
    def _trainer(self) -> FeedbackTrainer:
        self._require_enough(groups_of(self.start, self.table))
        return FeedbackTrainer(self.start, self.table)

    @cached_property
    def _held_out(self) -> np.ndarray:
        """Each record's score by a model whose forest and weights come from the other folds."""
        scores = np.empty(len(self.table))
        for train, test in self._trainer.folds(self._trainer.reviewed, _FOLDS):
            model, _ = self._trainer.fit(train)
            scores[test] = model.terms(model.batch(self.table.take(test), own=True))
        return scores

    def _before(self) -> np.ndarray:
        """The scores to beat, with no credit for leaks or for verdicts that were trained on."""
        model, verdicts = self.model, self.model.recipe.verdicts
        if verdicts is None or not model.check(Learnt) or set(self.leaks) - set(model.recipe.leaks):
            return self._trainer.base[self._trainer.reviewed]
        seen = verdicts[HELD_OUT].reindex(self.table.index).to_numpy()
        return np.where(np.isnan(seen), model.terms(model.batch(self.table, own=True)), seen)

    def _require_enough(self, groups: np.ndarray) -> None:
        anomalies, normal = (len(set(groups[each])) for each in (self.anomalous, ~self.anomalous))
        if min(anomalies, normal) < FEWEST_OF_EACH:
            raise TooFewVerdicts(
                f"Learning needs at least {FEWEST_OF_EACH} different records with each verdict, "
                f"and there are {anomalies:,} with 'anomaly' and {normal:,} with 'normal'. "
                "Review more records, and take them in with `micad review FILE`."
            )

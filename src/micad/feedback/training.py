"""Learning from a table of verdicts, in steps: find leaks, cross-validate, fit."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from micad.checks.learnt.term import Learnt
from micad.config import InputError, parse_settings
from micad.config.operations import LearningSettings
from micad.feedback.delong import RankingComparison, compare_rankings
from micad.feedback.leaks import find_leaks
from micad.feedback.trainer import FeedbackTrainer, record_groups, weighted_variables
from micad.model.calibration import calibrated
from micad.model.fitting import Fit
from micad.model.model import Model
from micad.model.recipes import without_variables
from micad.schemas.columns import LABEL
from micad.schemas.recipe import HELD_OUT

MIN_VERDICTS_OF_EACH = 10  # different records with each verdict, which is two for every fold

_MAX_OF_EACH = 5000  # only the newest so many of each verdict are used, which bounds the time
_FOLDS = 5


class TooFewVerdicts(InputError):
    """Raised when there are not yet enough verdicts of each kind to learn from."""


def with_verdicts(model: Model) -> Model:
    """Return a freshly fitted model after it has learnt from its recipe's verdicts, if any."""
    verdicts = model.recipe.verdicts
    if verdicts is None:
        return model
    trainer = FeedbackTrainer(model, verdicts)
    trained, _ = trainer.fit(trainer.reviewed)
    return calibrated(trained)


class TrainingSet:
    """The verdicts that a model can learn from, and the steps of learning from them.

    The steps are `leaks`, `start`, `comparison` and `fitted`. Each is computed on first use.

    Attributes:
        model: The current model.
        settings: The settings for learning.
        table: The records with verdicts that are used.
        anomalous: True for each of them with the verdict 'anomaly'.
    """

    def __init__(
        self, model: Model, table: pd.DataFrame, settings: LearningSettings | None = None
    ) -> None:
        """Take the newest verdicts, or raise TooFewVerdicts.

        Args:
            model: The current model, which may have learnt from earlier verdicts.
            table: Records with a LABEL, with the oldest verdict first, indexed by their keys.
            settings: By default, the model's own.
        """
        self.model = model
        self.settings = settings or model.recipe.settings.learning
        self.table = table.groupby(LABEL).tail(_MAX_OF_EACH).sort_index()
        self.anomalous = self.table[LABEL].to_numpy() == 1
        self._require_enough_verdicts(model)

    @cached_property
    def leaks(self) -> dict[str, str]:
        """The variables that give the verdict away, each with a clause that says how it shows."""
        names = weighted_variables(self.model)
        new_leaks = find_leaks(self.table[names], self.anomalous)
        if len(new_leaks) == len(names):
            raise InputError(
                "Every variable gives the verdict away, so none is left to learn from. "
                "Train on a table without the fields that are filled in after a review."
            )
        return dict.fromkeys(self.model.recipe.leaks, "earlier verdicts showed it") | new_leaks

    @cached_property
    def start(self) -> Model:
        """The model to learn from: without leaks, and without what it learnt earlier.

        Starting afresh keeps the changes of weight from compounding.
        """
        recipe = self.model.recipe
        settings = parse_settings(recipe.settings.given(), {"learning": dict(self.settings)})
        if recipe.verdicts is None and not self.leaks:
            return self.model.with_settings(settings)
        recipe = replace(recipe, settings=settings, verdicts=None, leaks=list(self.leaks))
        return Fit(without_variables(recipe, recipe.leaks, "a leak")).run()

    @cached_property
    def comparison(self) -> RankingComparison:
        """How well held-out verdicts are ranked by the current model, and after learning."""
        groups = self._trainer.groups[self._trainer.reviewed]
        return compare_rankings(
            self.anomalous, groups, self._scores_to_beat(), self._held_out_scores
        )

    @cached_property
    def fitted(self) -> tuple[Model, dict[str, float]]:
        """The model that has learnt from all the verdicts, and each variable's importance."""
        model, importances = self._trainer.fit(self._trainer.reviewed)
        verdicts = self.table[[*model.recipe.variables, LABEL]]
        verdicts = verdicts.assign(**{HELD_OUT: self._held_out_scores})
        model = replace(model, recipe=replace(model.recipe, verdicts=verdicts))
        return calibrated(model), importances

    @cached_property
    def _trainer(self) -> FeedbackTrainer:
        """The trainer for `start`. Without the leaks, fewer of the records may be different."""
        self._require_enough_verdicts(self.start)
        return FeedbackTrainer(self.start, self.table)

    @cached_property
    def _held_out_scores(self) -> np.ndarray:
        """Each record's score by a model whose forest and weights come from the other folds."""
        scores = np.empty(len(self.table))
        for train, test in self._trainer.folds(self._trainer.reviewed, _FOLDS):
            model, _ = self._trainer.fit(train)
            scores[test] = _score(model, self.table.take(test))
        return scores

    def _scores_to_beat(self) -> np.ndarray:
        """Return the current model's scores, with no credit for leaks or for seen verdicts."""
        verdicts = self.model.recipe.verdicts
        has_new_leaks = bool(set(self.leaks) - set(self.model.recipe.leaks))
        if verdicts is None or not self.model.check(Learnt) or has_new_leaks:
            return self._trainer.base_scores[self._trainer.reviewed]
        # A record that the model was trained on keeps the held-out score that it had then.
        earlier_scores = verdicts[HELD_OUT].reindex(self.table.index).to_numpy()
        return np.where(np.isnan(earlier_scores), _score(self.model, self.table), earlier_scores)

    def _require_enough_verdicts(self, model: Model) -> None:
        """Raise TooFewVerdicts unless each verdict has enough records that `model` tells apart."""
        groups = record_groups(model, self.table)
        anomalies = len(set(groups[self.anomalous]))
        normal = len(set(groups[~self.anomalous]))
        if min(anomalies, normal) < MIN_VERDICTS_OF_EACH:
            raise TooFewVerdicts(
                f"Learning needs at least {MIN_VERDICTS_OF_EACH} different records with each "
                f"verdict, and there are {anomalies:,} with 'anomaly' and {normal:,} with "
                "'normal'. "
                "Review more records, and take them in with `micad review FILE`."
            )


def _score(model: Model, records: pd.DataFrame) -> np.ndarray:
    """Return the sum of the model's terms for each record.

    The records may be the reference's own, so `own` has them judged out of fold.
    """
    return model.terms(model.batch(records, own=True))

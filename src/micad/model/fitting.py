"""From a recipe to a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from micad.checks.base import NotApplicable, Reference
from micad.checks.conditional.plan import CalibratedPlan
from micad.checks.money.roles import find_roles
from micad.checks.wiring import FOR_CALIBRATED, FOR_EITHER_METHOD
from micad.core.encoding import Variable, encode, fit_variables
from micad.core.engine import Plan
from micad.core.folds import in_content_order
from micad.core.parallel import in_threads, single_threaded
from micad.core.sampling import lots, within_budget
from micad.detectors.classic import ClassicPlan
from micad.detectors.peer_groups import PeerGroups
from micad.model.calibration import calibrated
from micad.model.model import Fitted, Model
from micad.model.quality import prediction_quality
from micad.ranking.combine import Ranker
from micad.schemas.recipe import Recipe

_QUALITY_ROWS = 1000  # of 20 variables


@dataclass
class Fit:
    """A fit in steps, so that the variables can be spread over threads or machines.

    It leaves the recipe's verdicts to `feedback.training.with_verdicts`.
    """

    recipe: Recipe

    @cached_property
    def variables(self) -> list[Variable]:
        return fit_variables(self.recipe.reference[self.recipe.variables])

    @cached_property
    def plan(self) -> Plan:
        kind = ClassicPlan if self.recipe.settings.method == "classic" else CalibratedPlan
        with single_threaded():
            return kind(self.variables, encode(self.variables, self.recipe.reference))

    def run(self) -> Model:
        """Do all the steps here."""
        return self.finish(in_threads(self.plan.fit_variable, range(len(self.variables))))

    def finish(self, parts: list[Any]) -> Model:
        """Make the model from what `plan.fit_variable` gave for each variable."""
        recipe, settings = self.recipe, self.recipe.settings
        weights = np.array([settings.weights.get(each.name, 1.0) for each in self.variables])
        engine = self.plan.assemble(parts, weights)
        reference = Reference(recipe, find_roles(recipe), engine, self.plan)
        checks, skipped = [], {}
        for kind in FOR_EITHER_METHOD + (FOR_CALIBRATED if settings.method == "calibrated" else []):
            try:
                if check := kind.fit(reference):
                    checks.append(check)
            except NotApplicable as cause:
                skipped[kind.name] = str(cause)

        table, by = in_content_order(self.variables, recipe.reference), settings.peer_groups.by
        peers = PeerGroups(**settings.peer_groups.model_dump(), weights=dict(settings.weights))
        peers.fit(table[list(dict.fromkeys([*recipe.variables, *filter(None, [by])]))])
        some = table.take(
            np.argsort(lots(0, len(table)))[: within_budget(_QUALITY_ROWS, len(self.variables))]
        )
        quality = prediction_quality(engine, encode(self.variables, some))
        groups = peers.__dict__, peers.profiles()
        unset = Ranker(np.inf, np.inf, np.empty(0))
        fitted = Fitted(reference.roles, engine, checks, skipped, unset, *groups, quality)
        return calibrated(Model(recipe, fitted))

"""From a recipe to a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.base import Check, NotApplicable, Reference
from micad.checks.conditional.plan import CalibratedPlan
from micad.checks.conventions import find_conventions
from micad.checks.wiring import FOR_CALIBRATED, FOR_EITHER_METHOD
from micad.core.encoding import Variable, encode, fit_variables
from micad.core.engine import Engine, Plan
from micad.core.folds import in_content_order
from micad.core.parallel import map_in_threads, single_threaded
from micad.core.sampling import rows_within_budget, uniform_hash
from micad.data.amount_roles import is_money
from micad.data.finding import find_roles
from micad.data.money_forms import with_money
from micad.data.roles import Convention, Roles
from micad.detectors.classic import ClassicPlan
from micad.detectors.peer_groups import PeerGroups
from micad.model.calibration import calibrated
from micad.model.model import Fitted, Model
from micad.model.quality import prediction_quality
from micad.ranking.combine import Ranker
from micad.schemas.recipe import Recipe

_QUALITY_ROWS = 1000  # of 20 variables, on which the report's rough figures of quality rest
_CONVENTION_ROWS = 20_000  # the newest of the reference, which are looked at; it bounds the time


@dataclass
class Fit:
    """The fit of a recipe in steps, so that the variables can be spread over threads or machines.

    It leaves the recipe's verdicts to `feedback.training.with_verdicts`.
    """

    recipe: Recipe

    @cached_property
    def variables(self) -> list[Variable]:
        """The encoding of each variable."""
        return fit_variables(self.recipe.reference[self.recipe.variables])

    @cached_property
    def plan(self) -> Plan:
        """The fit of the engine, cut into a piece of work for each variable."""
        kind = ClassicPlan if self.recipe.settings.method == "classic" else CalibratedPlan
        with single_threaded():
            return kind(self.variables, encode(self.variables, self.recipe.reference))

    def run(self) -> Model:
        """Return the model, with all the steps done in this process."""
        return self.finish(map_in_threads(self.plan.fit_variable, range(len(self.variables))))

    def finish(self, parts: list[Any]) -> Model:
        """Return the model, given what `plan.fit_variable` returned for each variable."""
        recipe = self.recipe
        weights = [recipe.settings.weights.get(variable.name, 1.0) for variable in self.variables]
        engine = self.plan.assemble(parts, np.array(weights))
        roles = find_roles(recipe)
        roles.conventions = _find_conventions(recipe, roles)
        roles = with_money(roles, recipe)
        checks, skipped = _fit_checks(Reference(recipe, roles, engine, self.plan))
        table = in_content_order(self.variables, recipe.reference)
        peers = self._fit_peer_groups(table)
        fitted = Fitted(
            roles=roles,
            engine=engine,
            checks=checks,
            skipped=skipped,
            ranker=Ranker(np.inf, np.inf, np.empty(0)),  # which flags nothing until calibrated
            peers=peers.__dict__,
            groups=peers.profiles(),
            quality=self._measure_quality(engine, table),
        )
        return calibrated(Model(recipe, fitted))

    def _fit_peer_groups(self, table: pd.DataFrame) -> PeerGroups:
        """Return the peer groups of the reference `table`."""
        settings = self.recipe.settings
        columns, by = self.recipe.variables, settings.peer_groups.by
        if by and by not in columns:
            columns = [*columns, by]
        peers = PeerGroups(**settings.peer_groups.model_dump(), weights=dict(settings.weights))
        peers.fit(table[columns])
        return peers

    def _measure_quality(self, engine: Engine, table: pd.DataFrame) -> dict[str, dict[str, Any]]:
        """Return how well each variable is predicted, in a sample of the reference `table`."""
        size = rows_within_budget(_QUALITY_ROWS, len(self.variables))
        sample = table.take(np.argsort(uniform_hash(0, len(table)))[:size])
        return prediction_quality(engine, encode(self.variables, sample))


def _find_conventions(recipe: Recipe, roles: Roles) -> list[Convention]:
    """Return the refunds and nominal prices that are usual in the columns of money."""
    if recipe.settings.method != "calibrated":
        return []
    amounts = [
        column.name
        for column in recipe.columns
        if column.role == "variable"
        and column.kind == "number"
        and (is_money(column.name) or column.name == roles.amount)
    ]
    return find_conventions(recipe.reference[-_CONVENTION_ROWS:], amounts)


def _fit_checks(reference: Reference) -> tuple[list[Check], dict[str, str]]:
    """Return the fitted checks, and by name why each one that cannot run cannot."""
    kinds = FOR_EITHER_METHOD
    if reference.recipe.settings.method == "calibrated":
        kinds = FOR_EITHER_METHOD + FOR_CALIBRATED
    checks, skipped = [], {}
    for kind in kinds:
        try:
            check = kind.fit(reference)
        except NotApplicable as error:
            skipped[kind.name] = str(error)
            continue
        if check:
            checks.append(check)
    return checks, skipped

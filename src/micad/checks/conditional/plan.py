"""Fitting calibrated MICAD, one variable at a time."""

import numpy as np

from micad.checks.conditional.conditional import Conditional
from micad.checks.conditional.constraints import Constraint, find_constraint
from micad.checks.conditional.context import background_records
from micad.checks.conditional.dates import Period
from micad.checks.conditional.discretizer import Discretizer
from micad.checks.conditional.engine import Calibrated
from micad.checks.conditional.features import fit_features, view_of
from micad.checks.conditional.fitting import Reference, fit_conditional
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import choose_predictors
from micad.checks.conditional.rarity import Rarity
from micad.checks.conditional.rates import with_rates
from micad.core.encoding import Variable
from micad.core.folds import fold_count, fold_of, shuffle


class CalibratedPlan:
    """What the fits of all variables share. The same records always give the same plan."""

    def __init__(self, variables: list[Variable], raw: np.ndarray) -> None:
        places, hashes = shuffle(raw)
        self.variables, self.raw = variables, raw.take(places, axis=1)
        features, folds = fit_features(variables, self.raw), fold_count(len(places), len(variables))
        view = view_of(features, self.raw)
        few = [np.count_nonzero(np.bincount(codes)) <= P.max_key_values for codes in view.codes]
        keys = {
            k for k, f in enumerate(features) if not f.number or (few[k] and f.aspect != "time")
        }
        self.reference = Reference(features, view, fold_of(hashes, folds), folds, keys)
        self.predictors = choose_predictors(features, view)

    def constraint(self, place: int, predictors: list[int], slack: float = 1) -> Constraint | None:
        """Return the formula that gives a feature from some of `predictors`, if there is one."""
        if not (number := self._number(place)):
            return None
        values, numbers = self.reference.view.values, list(filter(self._number, predictors))
        return find_constraint(values, place, numbers, number.decimals, slack * P.max_residual)

    def fit_variable(self, variable: int) -> list[Conditional]:
        models, features = [], self.reference.features
        for place in (k for k, each in enumerate(features) if each.variable == variable):
            predictors = self.predictors[place]
            constraint = self.constraint(place, predictors)
            part = constraint and self._as_part(place, constraint)
            rated = self._with_rates(place, predictors, constraint)
            # A fare stays a part of its total, though the tip is a rate of it.
            stays = part and len(part.inputs) > 1 and rated and part.total() not in rated.inputs
            if rated and rated.has_rates and not stays:
                constraint, part = rated, self._as_part(place, rated)
            models.append(fit_conditional(self.reference, place, predictors, constraint))
            if part:
                # A total that was computed from a wrong price vouches for it.
                others = [k for k in predictors if k != part.total()]
                models.append(
                    fit_conditional(self.reference, place, others, self._share(place, others))
                )
                models[-1].carried = part
        return models

    def _number(self, place: int) -> Discretizer | None:
        feature = self.reference.features[place]
        return None if feature.aspect == "time" else feature.number

    def _with_rates(
        self, place: int, predictors: list[int], found: Constraint | None
    ) -> Constraint | None:
        if not (number := self._number(place)):
            return None
        values, numbers = self.reference.view.values, list(filter(self._number, predictors))
        return with_rates(found, values, place, numbers, number.decimals)

    def _share(self, place: int, predictors: list[int]) -> Constraint | None:
        """The rates by which a part follows from another, as a tax does from the net."""
        found = self._with_rates(place, predictors, self.constraint(place, predictors))
        return (
            found if found and found.exact and (found.has_rates or len(found.inputs) == 1) else None
        )

    def _as_part(self, place: int, constraint: Constraint) -> Constraint | None:
        """The formula that gives a number from its total. A rough one can mix in the number's own
        causes, as a fare's does the distance; they are left out, known by being smaller."""
        features, found = self.reference.features, constraint
        plain = [k for k in self.predictors[place] if features[k].aspect == "value"]
        if not constraint.exact and constraint.total() is None:
            values = self.reference.view.values
            added = np.compress(constraint.slopes > 0, constraint.inputs)
            causes = [k for k in added if np.mean(values[k] < values[place]) > 0.5]
            found = self.constraint(place, [k for k in plain if k not in causes], slack=2) or found
        return found if found.total() in plain and features[place].aspect == "value" else None

    def assemble(self, parts: list[list[Conditional]], weights: np.ndarray) -> Calibrated:
        dates = [place for place, variable in enumerate(self.variables) if variable.kind == "date"]
        engine = Calibrated(
            self.variables,
            weights,
            self.reference.features,
            [model for part in parts for model in part],
            [Period.fit(place, self.raw[place]) for place in dates],
            self.reference.folds,
            Rarity.fit(self.variables, self.raw, weights),
            background_records(self.raw),
        )
        # The more variables and the noisier, the more evidence an ordinary record has by chance.
        few = self.raw[:, : P.screening_records]
        evidence = np.hstack([engine.evidence(k, few[:, rows]) for k, rows in engine.blocks(few)])
        ordinary = np.quantile(evidence.max(axis=0), P.offset_quantile)
        engine.offset = float(np.clip(ordinary + P.margin, *P.offsets))
        return engine

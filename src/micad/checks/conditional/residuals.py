"""Entity residuals, for the test of whether an entity is biased one way.

A model that knows the provider learns that provider's padding as normal, and so does one that
knows a total which holds the padded bill. These models know neither.
"""

import numpy as np
import pandas as pd

from micad.checks.conditional.conditional import Conditional
from micad.checks.conditional.features import Feature, view_of
from micad.checks.conditional.fitting import fit_conditional
from micad.checks.conditional.location_scale import DEVIATION
from micad.checks.conditional.plan import CalibratedPlan
from micad.core.folds import content_hashes, fold_of
from micad.core.parallel import in_threads
from micad.core.plain import stored


@stored
class EntityResiduals:
    """Models of the numbers, fitted without the entity and without constraints."""

    features: list[Feature]
    folds: int
    models: list[Conditional]

    @classmethod
    def fit(cls, plan: CalibratedPlan, entity: str, tested: list[str]) -> "EntityResiduals":
        features, view = plan.reference.features, plan.reference.view
        named = [
            k for k, each in enumerate(features) if plan.variables[each.variable].name == entity
        ]
        hidden = {
            k
            for k in range(len(features))
            for own in named
            if _gives_away(view.codes[k], view.codes[own])
        }

        def fit_number(place: int) -> Conditional:
            predictors = [k for k in plan.predictors[place] if k not in hidden]
            if constraint := plan.constraint(place, predictors):
                # Of a rough formula, the smaller numbers are causes, as a count is of its price.
                larger = np.mean(view.values > view.values[place], axis=1) > 0.5
                totals = [k for k in constraint.inputs if constraint.exact or larger[k]]
                predictors = [k for k in predictors if k not in totals]
            return fit_conditional(plan.reference, place, predictors)

        numbers = [k for k, each in enumerate(features) if each.number and each.aspect == "value"]
        numbers = [k for k in numbers if plan.variables[features[k].variable].name in tested]
        models = in_threads(fit_number, numbers)
        models = [each for each in models if each.bins and each.bins.mixture.folds[0].density]
        return cls(features, plan.reference.folds, models)

    def residuals(self, names: list[str], raw: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return each number's standardised residual, and its actual over its expected value."""
        out = np.full((2, len(self.models), raw.shape[1]), np.nan)
        fold = fold_of(content_hashes(raw), self.folds)

        def fill(each: int) -> None:
            rows = np.flatnonzero(fold == each)
            view = view_of(self.features, raw.take(rows, axis=1))
            for k, model in enumerate(self.models):
                assert model.number and model.bins
                parts, number = model.bins.mixture.folds[each], model.number
                location, scale = parts.location_and_scale(model.inputs(view))
                in_bin = view.codes[model.place] >= number.first_bin
                actual = np.where(in_bin, view.values[model.place], np.nan)
                expected = number.scale.from_z(location)
                out[0, k, rows] = (number.scale.to_z(actual) - location) / (DEVIATION * scale)
                out[1, k, rows] = actual / np.where(expected > 0, expected, np.nan)

        in_threads(fill, range(self.folds))
        columns = [names[self.features[model.place].variable] for model in self.models]
        return pd.DataFrame(out[0].T, columns=columns), pd.DataFrame(out[1].T, columns=columns)


def _gives_away(codes: np.ndarray, entity: np.ndarray) -> bool:
    """True for the entity itself, and for what nearly names it, such as its address."""
    pairs = pd.DataFrame({"code": codes, "entity": entity}).value_counts()
    return bool(pairs.groupby(level="code").max().sum() > 0.8 * len(codes))

"""Entity residuals, for the test of whether an entity is biased one way.

A model that knows the provider learns that provider's padding as normal, and so does one that
knows a total which holds the padded bill. These models know neither.
"""

import numpy as np
import pandas as pd

from micad.checks.conditional.conditional import ConditionalModel
from micad.checks.conditional.features import Feature, FeatureView, build_view
from micad.checks.conditional.fitting import fit_conditional
from micad.checks.conditional.location_scale import DEVIATION
from micad.checks.conditional.plan import CalibratedPlan
from micad.core.folds import content_hashes, fold_of
from micad.core.parallel import map_in_threads
from micad.core.plain import stored

_REVEALING_SHARE = 0.8  # a feature reveals the entity if it tells it in more of the records


@stored
class EntityResiduals:
    """Models of the numbers that see neither the entity nor the numbers' totals.

    Attributes:
        features: All the features.
        folds: The number of folds.
        models: One for each tested number that has enough records for a location-scale model.
    """

    features: list[Feature]
    folds: int
    models: list[ConditionalModel]

    @classmethod
    def fit(cls, plan: CalibratedPlan, entity: str, tested: list[str]) -> "EntityResiduals":
        """Fit models of the numbers named in `tested`, blind to the variable named `entity`."""
        features = plan.training.features
        codes = plan.training.view.codes
        names = [plan.variables[feature.variable].name for feature in features]
        entity_codes = [codes[index] for index, name in enumerate(names) if name == entity]
        hidden = {
            index
            for index in range(len(features))
            if any(_reveals_entity(codes[index], entities) for entities in entity_codes)
        }
        targets = [
            index
            for index, feature in enumerate(features)
            if feature.number and feature.aspect.kind == "value" and names[index] in tested
        ]
        models = map_in_threads(lambda target: _fit_blind_model(plan, target, hidden), targets)
        models = [model for model in models if model.bins and model.bins.mixture.has_density]
        return cls(features, plan.training.folds, models)

    def residuals(self, names: list[str], raw: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the standardised residuals, and the ratios of actual to expected values.

        Each table has a row for each record of `raw`, and a column for each tested number, named
        from the variables' `names`. A blank or a value at a point mass has NaN.
        """
        residuals = np.full((len(self.models), raw.shape[1]), np.nan)
        ratios = np.full_like(residuals, np.nan)
        fold_of_record = fold_of(content_hashes(raw), self.folds)

        def fill_fold(fold: int) -> None:
            """Write the residuals and the ratios of one fold's records."""
            rows = np.flatnonzero(fold_of_record == fold)
            view = build_view(self.features, raw.take(rows, axis=1))
            for index, model in enumerate(self.models):
                residuals[index, rows], ratios[index, rows] = _residuals_and_ratios(
                    model, fold, view
                )

        map_in_threads(fill_fold, range(self.folds))
        columns = [names[self.features[model.target].variable] for model in self.models]
        return pd.DataFrame(residuals.T, columns=columns), pd.DataFrame(ratios.T, columns=columns)


def _reveals_entity(codes: np.ndarray, entities: np.ndarray) -> bool:
    """Return True if a feature's `codes` nearly always tell the entity, as its address does."""
    pair_counts = pd.DataFrame({"code": codes, "entity": entities}).value_counts()
    guessed_right = pair_counts.groupby(level="code").max().sum()
    return bool(guessed_right > _REVEALING_SHARE * len(codes))


def _fit_blind_model(plan: CalibratedPlan, target: int, hidden: set[int]) -> ConditionalModel:
    """Return a model of one number that sees neither the `hidden` features nor its totals."""
    predictors = [index for index in plan.predictors[target] if index not in hidden]
    if formula := plan.find_formula(target, predictors):
        # Of a rough formula, the smaller numbers are causes, as a count is of its price.
        values = plan.training.view.values
        is_larger = np.mean(values > values[target], axis=1) > 0.5
        totals = [index for index in formula.inputs if formula.exact or is_larger[index]]
        predictors = [index for index in predictors if index not in totals]
    return fit_conditional(plan.training, target, predictors)


def _residuals_and_ratios(
    model: ConditionalModel, fold: int, view: FeatureView
) -> tuple[np.ndarray, np.ndarray]:
    """Return one number's residuals in deviations, and its actual over its expected values."""
    assert model.number and model.bins
    location, scale = model.bins.mixture.components[fold].location_and_scale(model.inputs(view))
    is_in_bin = view.codes[model.target] >= model.number.first_bin
    actual = np.where(is_in_bin, view.values[model.target], np.nan)
    expected = model.number.scale.from_z(location)
    residuals = (model.number.scale.to_z(actual) - location) / (DEVIATION * scale)
    return residuals, actual / np.where(expected > 0, expected, np.nan)

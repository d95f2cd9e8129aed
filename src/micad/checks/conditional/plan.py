"""Fitting calibrated MICAD, one variable at a time."""

import numpy as np

from micad.checks.conditional.conditional import ConditionalModel, PartOfSum
from micad.checks.conditional.constraints import find_formula
from micad.checks.conditional.context import background_records
from micad.checks.conditional.dates import DateRange
from micad.checks.conditional.engine import CalibratedEngine
from micad.checks.conditional.features import Feature, FeatureView, build_view, fit_features
from micad.checks.conditional.fitting import TrainingRecords, fit_conditional
from micad.checks.conditional.formula import Formula
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import choose_predictors
from micad.checks.conditional.rarity import RarityModel
from micad.checks.conditional.rates import find_rates
from micad.checks.conditional.sums import find_sums, solved_for_part
from micad.core.encoding import Variable
from micad.core.folds import fold_count, fold_of, training_order

_ROUGH_PART_RESIDUAL = 2 * P.max_residual  # allowed of a formula that lacks a number's causes


class CalibratedPlan:
    """A fit of calibrated MICAD in steps: `fit_variable` for each variable, and then `assemble`.

    The same records always give the same plan, so each worker may build its own.

    Attributes:
        variables: The variables.
        raw: The encoded records to learn from, in random order.
        training: The same records as features, with their folds.
        predictors: For each feature, the indices of the features that predict it.
        sums: The sums whose blank parts count as 0, by the index of their total's feature.
    """

    def __init__(self, variables: list[Variable], raw: np.ndarray) -> None:
        """Prepare what the fits of all variables share, from the encoded reference `raw`."""
        rows, fold_hashes = training_order(raw)
        self.variables = variables
        self.raw = raw.take(rows, axis=1)
        features = fit_features(variables, self.raw)
        view = build_view(features, self.raw)
        folds = fold_count(len(rows))
        self.training = TrainingRecords(
            features, view, fold_of(fold_hashes, folds), folds, _key_features(features, view)
        )
        self.predictors = choose_predictors(features, view)
        self.sums = find_sums(view.values, _decimals_of_numbers(features))
        # A total that was computed from a wrong part would vouch for it.
        for total, formula in self.sums.items():
            for part in formula.inputs:
                self.predictors[part] = [index for index in self.predictors[part] if index != total]

    def fit_variable(self, variable: int) -> list[ConditionalModel]:
        """Return the fitted models of all the features of the variable with this index."""
        models = []
        for target, feature in enumerate(self.training.features):
            if feature.variable == variable:
                models += self._fit_feature(target)
        return models

    def assemble(
        self, parts: list[list[ConditionalModel]], weights: np.ndarray
    ) -> CalibratedEngine:
        """Return the engine, from the result of `fit_variable` and the weight of each variable."""
        dates = [index for index, variable in enumerate(self.variables) if variable.kind == "date"]
        engine = CalibratedEngine(
            variables=self.variables,
            weights=weights,
            features=self.training.features,
            models=[model for models in parts for model in models],
            date_ranges=[DateRange.fit(index, self.raw[index]) for index in dates],
            folds=self.training.folds,
            rarity=RarityModel.fit(self.variables, self.raw, weights),
            background=background_records(self.raw),
        )
        engine.offset = _choose_offset(engine, self.raw[:, : P.screening_records])
        return engine

    def find_formula(
        self, target: int, predictors: list[int], max_residual: float = P.max_residual
    ) -> Formula | None:
        """Return the sum or product of some `predictors` that gives the feature `target`, if any.

        `max_residual` is the largest typical residual, as a share of the target's spread.
        """
        number = self.training.features[target].judged_number
        if number is None:
            return None
        inputs = self._numbers_among(predictors)
        values = self.training.view.values
        return find_formula(values, target, inputs, number.decimals, max_residual)

    def _fit_feature(self, target: int) -> list[ConditionalModel]:
        """Return a feature's model, and a second one if the feature is a part of a total."""
        predictors = self.predictors[target]
        if target in self.sums:
            return [fit_conditional(self.training, target, predictors, self.sums[target])]
        formula, part_formula = self._choose_formulas(target)
        model = fit_conditional(self.training, target, predictors, formula)
        model.part_of_sum = self._part_of_sum(target)
        if part_formula is None:
            return [model]
        # A total that was computed from a wrong price vouches for it, so it is left out here.
        others = [index for index in predictors if index != part_formula.total_input()]
        share_formula = self._find_share_formula(target, others)
        without_total = fit_conditional(self.training, target, others, share_formula)
        without_total.part_formula = part_formula
        return [model, without_total]

    def _part_of_sum(self, target: int) -> PartOfSum | None:
        """Return how a feature follows from the first of `sums` of which it is a part, if any."""
        for total, formula in self.sums.items():
            if target in formula.inputs:
                return PartOfSum(total, solved_for_part(formula, total, target))
        return None

    def _choose_formulas(self, target: int) -> tuple[Formula | None, Formula | None]:
        """Return the formula for a feature's model, and the one that gives it from its total."""
        predictors = self.predictors[target]
        plain = self.find_formula(target, predictors)
        part_formula = self._find_part_formula(target, plain) if plain else None
        rated = self._add_rates(target, predictors, plain)
        if rated is None or not rated.has_rates:
            return plain, part_formula
        # A fare stays a part of its total, though the tip is a rate of it.
        if (
            part_formula
            and len(part_formula.inputs) > 1
            and part_formula.total_input() not in rated.inputs
        ):
            return plain, part_formula
        return rated, self._find_part_formula(target, rated)

    def _find_part_formula(self, target: int, formula: Formula) -> Formula | None:
        """Return `formula`, or a variant, if it gives the feature `target` from its total.

        A rough formula can mix in the number's own causes, as a fare's does the distance. The
        variant leaves them out. They are known by being smaller than the number.
        """
        features = self.training.features
        if features[target].aspect.kind != "value":
            return None
        plain = [
            index for index in self.predictors[target] if features[index].aspect.kind == "value"
        ]
        if not formula.exact and formula.total_input() is None:
            values = self.training.view.values
            added = np.compress(formula.slopes > 0, formula.inputs)
            causes = [index for index in added if np.mean(values[index] < values[target]) > 0.5]
            others = [index for index in plain if index not in causes]
            formula = self.find_formula(target, others, _ROUGH_PART_RESIDUAL) or formula
        return formula if formula.total_input() in plain else None

    def _find_share_formula(self, target: int, predictors: list[int]) -> Formula | None:
        """Return the exact formula by which a part follows from another, as a tax from the net."""
        formula = self._add_rates(target, predictors, self.find_formula(target, predictors))
        if formula and formula.exact and (formula.has_rates or len(formula.inputs) == 1):
            return formula
        return None

    def _add_rates(
        self, target: int, predictors: list[int], formula: Formula | None
    ) -> Formula | None:
        """Return a formula with several rates if one holds better than `formula`, and else that."""
        number = self.training.features[target].judged_number
        if number is None:
            return None
        inputs = self._numbers_among(predictors)
        return find_rates(formula, self.training.view.values, target, inputs, number.decimals)

    def _numbers_among(self, indices: list[int]) -> list[int]:
        """Return those of these features that can be the inputs of a formula."""
        return [index for index in indices if self.training.features[index].judged_number]


def _decimals_of_numbers(features: list[Feature]) -> dict[int, int]:
    """Return the decimals of each feature that is a number as written, by the feature's index."""
    return {
        index: feature.number.decimals
        for index, feature in enumerate(features)
        if feature.number and feature.aspect.kind == "value"
    }


def _key_features(features: list[Feature], view: FeatureView) -> set[int]:
    """Return the features that may key a frequency table: categories, and numbers of few values."""
    keys = set()
    for index, feature in enumerate(features):
        has_few_codes = np.count_nonzero(np.bincount(view.codes[index])) <= P.max_key_values
        if feature.number is None or (feature.judged_number and has_few_codes):
            keys.add(index)
    return keys


def _choose_offset(engine: CalibratedEngine, raw: np.ndarray) -> float:
    """Return the offset: somewhat more than the highest evidence in an ordinary record of `raw`.

    The more variables and the noisier they are, the more evidence a record has by chance.
    """
    evidence = np.hstack([engine.evidence(fold, raw[:, rows]) for fold, rows in engine.blocks(raw)])
    ordinary = np.quantile(evidence.max(axis=0), P.offset_quantile)
    return float(np.clip(ordinary + P.margin, P.min_offset, P.max_offset))

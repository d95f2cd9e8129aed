"""Calibrated MICAD: how much likelier each value is as an error than as the truth."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from micad.checks.conditional.aspects import CALENDAR_KINDS, Aspect
from micad.checks.conditional.breaches import breaches_of
from micad.checks.conditional.conditional import ConditionalModel
from micad.checks.conditional.context import find_context
from micad.checks.conditional.dates import DateRange
from micad.checks.conditional.evidence import NO_EVIDENCE
from micad.checks.conditional.expectation import VALUE, expect
from micad.checks.conditional.features import Feature, FeatureView, build_view
from micad.checks.conditional.localisation import localise, rows_to_localise
from micad.checks.conditional.parameters import P
from micad.checks.conditional.rarity import RarityModel
from micad.checks.conditional.rule_listing import ListedRule, feature_name, list_rules
from micad.core.encoding import Variable
from micad.core.engine import NO_VARIABLE, Breach, Expected, Judgement, Tie
from micad.core.folds import content_hashes, fold_of, training_order
from micad.core.parallel import map_in_threads
from micad.core.plain import stored
from micad.core.sampling import rows_within_budget

_BLOCK_RECORDS = 48_000  # judged at a time, in a table of up to 20 features

# In setting the threshold, all three are in the score of a variable with the typical weight.
_MIN_STRONG_SCORE = 1  # the least score that strong evidence is taken to give
_GROSS_MARGIN = 1  # a record with one term this far above that is taken for an error
_BACKGROUND_SCORE = 0.3  # allows for what a record's other values and its rarity add


class FoldBlock(NamedTuple):
    """Some records of one fold."""

    fold: int
    rows: np.ndarray  # their positions


class _Explainer(NamedTuple):
    """One model of a variable, with the records whose value it explains best."""

    model: ConditionalModel
    rows: np.ndarray  # their positions
    view: FeatureView  # the same records as features


@stored
class CalibratedEngine:
    """Fitted calibrated MICAD. It implements `Engine`, which describes the public methods.

    Every record is judged by the models of its fold, which saw neither it nor a copy. So `own`,
    which says that the records may be the reference's own, makes no difference here.

    Attributes:
        variables: The variables.
        weights: The weight of each variable in the score.
        features: What is modelled of the variables.
        models: One for each feature, and a second for each part of a total.
        date_ranges: One for each date.
        folds: The number of folds.
        rarity: Scores how rare a record is as a whole.
        background: Synthetic records, for measuring which predictors move an expectation.
        offset: The evidence from which a value starts to count towards the score.
    """

    variables: list[Variable]
    weights: np.ndarray
    features: list[Feature]
    models: list[ConditionalModel]
    date_ranges: list[DateRange]
    folds: int
    rarity: RarityModel
    background: np.ndarray
    offset: float = P.min_offset

    def judge(self, raw: np.ndarray, *, own: bool, localised: bool = True) -> Judgement:
        """Return the evidence, contributions and rarity of encoded records. `own` has no effect."""
        judgement = Judgement(
            evidence=np.empty(raw.shape),
            contributions=np.empty(raw.shape),
            rarity=np.empty(raw.shape[1]),
            rival=np.full(raw.shape[1], NO_VARIABLE),
        )
        map_in_threads(partial(self._judge_block, raw, judgement), self.blocks(raw))
        if not localised:
            return judgement
        rows = rows_to_localise(judgement.evidence, self.offset)
        if len(rows):
            # These blocks are smaller, since each record is judged again for each suspect.
            blocks = self.blocks(raw[:, rows], _BLOCK_RECORDS // P.suspects)
            blocks = [FoldBlock(block.fold, rows[block.rows]) for block in blocks]
            map_in_threads(partial(self._localise_block, raw, judgement), blocks)
        return judgement

    def blocks(self, raw: np.ndarray, max_records: int = _BLOCK_RECORDS) -> list[FoldBlock]:
        """Split encoded records into blocks of one fold each. Wide tables get smaller blocks."""
        fold_of_record = fold_of(content_hashes(raw), self.folds)
        size = rows_within_budget(max_records, len(self.features))
        blocks = []
        for fold in range(self.folds):
            rows = np.flatnonzero(fold_of_record == fold)
            blocks += [
                FoldBlock(fold, rows[start : start + size]) for start in range(0, len(rows), size)
            ]
        return blocks

    def evidence(self, fold: int, raw: np.ndarray) -> np.ndarray:
        """Return the evidence against each value of one fold's records, as (variables, records).

        A variable with several models, such as a date, has the highest of their evidence.
        """
        view = build_view(self.features, raw)
        evidence = np.full(raw.shape, NO_EVIDENCE)
        for model in self.models:
            variable = self._aspect_of(model).variable
            of_model = self._model_evidence(model, fold, view)
            evidence[variable] = np.maximum(evidence[variable], of_model)
        for date_range in self.date_ranges:
            variable = date_range.variable
            evidence[variable] = np.maximum(evidence[variable], date_range.evidence(raw[variable]))
        return evidence

    def expect(self, raw: np.ndarray, variable: int, *, own: bool, context: bool) -> Expected:
        """Return what each record's other values lead one to expect. `own` has no effect."""
        records = raw.shape[1]
        expectations = np.empty((3, records))
        aspect_kinds = np.empty(records, dtype=object)
        is_unsure = np.zeros(records, dtype=bool)
        contexts: list[list[int]] = [[] for _ in range(records)]
        background = build_view(self.features, self.background) if context and records else None
        for fold, block_rows in self.blocks(raw):
            for model, chosen, view in self._explainers(
                variable, fold, raw.take(block_rows, axis=1)
            ):
                rows = block_rows[chosen]
                aspect = self._aspect_of(model)
                aspect_kinds[rows] = aspect.kind
                # Without context the prediction is being measured, and so must not see the value.
                is_suspect = (
                    model.evidence(fold, view) > self.offset - P.margin if context else None
                )
                expectation, is_unsure[rows] = expect(model, fold, view, is_suspect)
                expectations[:, rows] = self._as_variable(
                    variable, aspect, expectation, raw[:, rows]
                )
                if background is not None and aspect.kind != "time":
                    partner = list({aspect.variable, aspect.partner} - {variable})
                    expected = expectation[VALUE]
                    named = find_context(model, self.features, fold, view, expected, background)
                    for row, variables in zip(rows, named, strict=True):
                        contexts[row] = partner + variables
        value, low, high = expectations
        return Expected(value, low, high, aspect_kinds, is_unsure, contexts)

    def threshold(self, reference: Judgement, scores: np.ndarray, rate: float) -> float:
        """Return the score of strong evidence, or more if sound records often score that much."""
        typical_weight = self._typical_weight()
        strong_score = max(np.log(1 / rate) + P.strong - self.offset, _MIN_STRONG_SCORE)
        largest_term = np.maximum(
            self._above_offset(reference.evidence.max(axis=0)), reference.rarity / typical_weight
        )
        sound_scores = scores[largest_term < strong_score + _GROSS_MARGIN]
        # Half of the false alarms are left to the other checks.
        by_rate = np.quantile(sound_scores, 1 - rate / 2) if len(sound_scores) else 0
        return float(max(typical_weight * (strong_score + _BACKGROUND_SCORE), by_rate))

    def rare_in(self, record: np.ndarray) -> list[int]:
        """Return the indices of up to three variables that make one encoded record rare."""
        return self.rarity.rare_variables(record)

    def rules(self) -> list[dict[str, Any]]:
        """Return each exact rule's `text`, and the share of the reference in which it `holds`."""
        return [
            {"text": rule.text, "holds": 1 - rule.formula.violated_share}
            for rule in self._listed_rules()
        ]

    def exact_ties(self, variable: int) -> set[Tie]:
        """Return the kinds of exact rule that tie the variable to two or more others."""
        return {
            "product" if rule.formula.is_product else "sum"
            for rule in self._listed_rules()
            if len(rule.formula.inputs) > 1 and variable in rule.variables
        }

    def broken_rules(self, raw: np.ndarray, variable: int | None = None) -> dict[str, np.ndarray]:
        """Return which records break each rule, by its text; with `variable`, only its rules."""
        values = np.array([feature.aspect.values(raw) for feature in self.features])
        return {
            rule.text: rule.formula.residuals(values, values[rule.target]) > 1
            for rule in self._listed_rules()
            if variable is None or variable in rule.variables
        }

    def breaches(self, raw: np.ndarray, variables: np.ndarray) -> list[Breach | None]:
        """Return a rule on one of `variables` that each record breaks, an identity if it can."""
        values = np.array([feature.aspect.values(raw) for feature in self.features])
        names = [feature_name(self.variables, feature.aspect) for feature in self.features]
        numbers = {k for k, variable in enumerate(self.variables) if variable.kind == "number"}
        breaches: list[Breach | None] = [None] * len(variables)
        for rule in sorted(self._listed_rules(), key=lambda rule: rule.formula.is_identity):
            other_numbers = raw[sorted(numbers - rule.variables)]
            for row, breach in breaches_of(rule, names, values, other_numbers).items():
                if variables[row] in rule.variables:
                    breaches[row] = breach
        return breaches

    def reweighed(self, weights: np.ndarray, reference: np.ndarray) -> "CalibratedEngine":
        """Return a copy with other weights, for which rarity is fitted anew on `reference`."""
        rows, _ = training_order(reference)
        rarity = RarityModel.fit(self.variables, reference[:, rows], weights)
        return replace(self, weights=weights, rarity=rarity)

    def _judge_block(self, raw: np.ndarray, judgement: Judgement, block: FoldBlock) -> None:
        """Fill in `judgement` for one block of `raw`, with each value's own contribution."""
        records = raw.take(block.rows, axis=1)
        evidence = self.evidence(block.fold, records)
        judgement.evidence[:, block.rows] = evidence
        judgement.contributions[:, block.rows] = (
            self._above_offset(evidence) * self.weights[:, None]
        )
        judgement.rarity[block.rows] = self._typical_weight() * self.rarity.scores(records)

    def _localise_block(self, raw: np.ndarray, judgement: Judgement, block: FoldBlock) -> None:
        """Move the contributions of one block's records, in `judgement`, to their wrong values."""
        evidence = judgement.evidence[:, block.rows]
        localisation = localise(
            raw[:, block.rows],
            evidence,
            self.offset,
            self.weights,
            repair=partial(self._repair, block.fold),
            evidence_of=partial(self.evidence, block.fold),
        )
        contributions = localisation.reassign(
            before=self._above_offset(evidence),
            after=self._above_offset(localisation.evidence_left),
        )
        judgement.contributions[:, block.rows] = contributions * self.weights[:, None]
        judgement.rival[block.rows] = localisation.alternative

    def _repair(self, fold: int, variable: int, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the records with `variable` at its expected value, and each repair's log odds.

        Where the error seems to have been carried into a total, the total is repaired too.
        """
        repaired = raw.copy()
        odds = np.zeros(raw.shape[1])
        for model, rows, view in self._explainers(variable, fold, raw):
            actual = view.values[model.target]
            expectation, _ = expect(model, fold, view)
            if model.rule and model.number:
                # A formula may call for a value that never occurs.
                limits = model.number.scale.from_z(model.number.predictor_limits)
                expectation = expectation.clip(*limits)
                odds[rows] = model.rule.repair_odds(actual, expectation[VALUE])
            of_variable = self._as_variable(
                variable, self._aspect_of(model), expectation, raw[:, rows]
            )
            repaired[variable, rows] = of_variable[VALUE]
            if model.part_formula:
                total_feature = model.part_formula.total_input()
                assert total_feature is not None
                total = self.features[total_feature].variable
                repaired[total, rows] = model.part_formula.updated_total(
                    raw[total, rows], old=actual, new=expectation[VALUE]
                )
        return repaired, odds

    def _explainers(self, variable: int, fold: int, raw: np.ndarray) -> list[_Explainer]:
        """Share out one fold's records among a variable's models, by which explains each best."""
        models = self._models_of(variable)
        needed_features = set()
        for model in models:
            needed_features |= {model.target, *model.predictors.features}
            for formula in (model.formula, model.part_formula):
                if formula:
                    needed_features |= set(formula.inputs)
            if model.part_of_sum:
                needed_features |= set(model.part_of_sum.formula.inputs)
        view = build_view(self.features, raw, only=needed_features)
        choices = self._choose_models(variable, models, fold, raw, view)
        explainers = []
        for position, model in enumerate(models):
            rows = np.flatnonzero(choices == position)
            if len(rows):
                its_view = view if len(rows) == len(view) else view.take(rows)
                explainers.append(_Explainer(model, rows, its_view))
        return explainers

    def _models_of(self, variable: int) -> list[ConditionalModel]:
        """Return the models from which the variable's value can be expected."""
        models = [model for model in self.models if self._aspect_of(model).variable == variable]
        if self._date_range(variable) and self._aspect_of(models[-1]).kind != "gap":
            # The earlier of two dates is expected from the later one's gap.
            for model in self.models:
                aspect = self._aspect_of(model)
                if aspect.kind == "gap" and aspect.partner == variable:
                    return [*models, model]
        return models

    def _choose_models(
        self,
        variable: int,
        models: list[ConditionalModel],
        fold: int,
        raw: np.ndarray,
        view: FeatureView,
    ) -> np.ndarray:
        """Return, for each record, the position in `models` of the one that explains it best."""
        if len(models) == 1:
            return np.zeros(len(view), dtype=int)
        evidence = np.array([self._model_evidence(model, fold, view) for model in models])
        if date_range := self._date_range(variable):
            aspects = [self._aspect_of(model) for model in models]
            return date_range.choose_aspect(aspects, evidence, raw)
        with_total, without_total = evidence
        return np.where(without_total > np.maximum(with_total, self.offset) - P.margin, 1, 0)

    def _model_evidence(self, model: ConditionalModel, fold: int, view: FeatureView) -> np.ndarray:
        """Return one model's evidence. A blank date is judged by its time, and no other aspect."""
        evidence = model.evidence(fold, view)
        if self._aspect_of(model).kind in ("value", "time"):
            return evidence
        return np.where(np.isnan(view.values[model.target]), NO_EVIDENCE, evidence)

    def _as_variable(
        self, variable: int, aspect: Aspect, expectation: np.ndarray, raw: np.ndarray
    ) -> np.ndarray:
        """Convert the expectation of an aspect into that of the variable, encoded as in `raw`."""
        if aspect.kind in CALENDAR_KINDS:
            return aspect.calendar_part(raw) + expectation
        if date_range := self._date_range(variable):
            return date_range.as_dates(aspect, expectation, raw)
        return expectation

    def _above_offset(self, evidence: np.ndarray) -> np.ndarray:
        """Return softplus(evidence - offset): next to 0 below the offset, and linear above it."""
        excess = P.sharpness * (evidence - self.offset)
        return (np.maximum(excess, 0) + np.log1p(np.exp(-np.abs(excess)))) / P.sharpness

    def _typical_weight(self) -> float:
        """Return the median positive weight, by which rarity and the threshold are scaled."""
        return float(np.median(self.weights[self.weights > 0]))

    def _aspect_of(self, model: ConditionalModel) -> Aspect:
        """Return the aspect that `model` predicts."""
        return self.features[model.target].aspect

    def _date_range(self, variable: int) -> DateRange | None:
        """Return the variable's range in the reference; None unless it is a date."""
        return next((dates for dates in self.date_ranges if dates.variable == variable), None)

    def _listed_rules(self) -> list[ListedRule]:
        """Return the exact rules, each once and in its plainest form."""
        return list_rules(self.variables, self.features, self.models)

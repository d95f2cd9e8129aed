"""Calibrated MICAD: how much likelier each value is as an error than as the truth."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from micad.checks.conditional.conditional import NO_EVIDENCE, Conditional
from micad.checks.conditional.constraints import Constraint
from micad.checks.conditional.context import find_context
from micad.checks.conditional.dates import Period
from micad.checks.conditional.expectation import expect
from micad.checks.conditional.features import CALENDAR, Feature, View, view_of
from micad.checks.conditional.localisation import localise, with_several_suspects
from micad.checks.conditional.parameters import P
from micad.checks.conditional.rarity import Rarity
from micad.core.encoding import Variable
from micad.core.engine import NOBODY, Expected, Judgement
from micad.core.folds import content_hashes, fold_of, shuffle
from micad.core.parallel import in_threads
from micad.core.plain import stored
from micad.core.sampling import within_budget

_BLOCK = 48_000  # records of 20 features


@stored
class Calibrated:
    """`offset` is the evidence from which a value starts to count towards the score."""

    variables: list[Variable]
    weights: np.ndarray
    features: list[Feature]
    models: list[Conditional]
    periods: list[Period]
    folds: int
    rarity: Rarity
    background: np.ndarray
    offset: float = P.offsets[0]

    def judge(self, raw: np.ndarray, *, own: bool, localised: bool = True) -> Judgement:
        """Judge records out of fold, whether or not they are the reference's own."""
        count = raw.shape[1]
        out = Judgement(
            np.empty(raw.shape), np.empty(raw.shape), np.empty(count), np.full(count, NOBODY)
        )

        def judge_block(block: tuple[int, np.ndarray]) -> None:
            fold, rows = block
            some = raw.take(rows, axis=1)
            out.evidence[:, rows] = evidence = self.evidence(fold, some)
            out.contributions[:, rows] = self._shares(evidence) * self.weights[:, None]
            out.rarity[rows] = self._unit() * self.rarity.scores(some)

        def localise_block(block: tuple[int, np.ndarray]) -> None:
            fold, rows = block[0], doubtful[block[1]]
            repair, weigh = partial(self._repair, fold), partial(self.evidence, fold)
            evidence = out.evidence[:, rows]
            found = localise(raw[:, rows], evidence, self.offset, self.weights, repair, weigh)
            shares = found.gathered(self._shares(evidence), self._shares(found.left))
            out.contributions[:, rows] = shares * self.weights[:, None]
            out.rival[rows] = found.alternative

        in_threads(judge_block, self.blocks(raw))
        if localised and len(doubtful := with_several_suspects(out.evidence, self.offset)):
            in_threads(localise_block, self.blocks(raw[:, doubtful], _BLOCK // P.suspects))
        return out

    def blocks(self, raw: np.ndarray, most: int = _BLOCK) -> list[tuple[int, np.ndarray]]:
        """Return the places of the records, in blocks of one fold each."""
        fold = fold_of(content_hashes(raw), self.folds)
        size = within_budget(most, len(self.features))
        members = [np.flatnonzero(fold == each) for each in range(self.folds)]
        return [
            (each, rows[start : start + size])
            for each, rows in enumerate(members)
            for start in range(0, len(rows), size)
        ]

    def evidence(self, fold: int, raw: np.ndarray) -> np.ndarray:
        """Return the evidence against each value: for a date, that of its oddest aspect."""
        view, out = view_of(self.features, raw), np.full(raw.shape, NO_EVIDENCE)
        for model in self.models:
            variable = self.features[model.place].variable
            out[variable] = np.maximum(out[variable], self._evidence_of(model, fold, view))
        for period in self.periods:
            own = period.evidence(raw[period.variable])
            out[period.variable] = np.maximum(out[period.variable], own)
        return out

    def expect(self, raw: np.ndarray, variable: int, *, own: bool, context: bool) -> Expected:
        count = raw.shape[1]
        background = view_of(self.features, self.background) if context and count else None
        values, aspects = np.empty((3, count)), np.empty(count, dtype=object)
        contexts: list[list[int]] = [[] for _ in range(count)]
        unsure = np.zeros(count, dtype=bool)
        for fold, rows in self.blocks(raw):
            for model, chosen, view in self._oddest(variable, fold, raw.take(rows, axis=1)):
                feature, at = self.features[model.place], rows[chosen]
                # Without context the prediction is measured, and so must not see the value.
                suspect = model.evidence(fold, view) > self.offset - P.margin if context else None
                found, unsure[at] = expect(model, fold, view, suspect)
                values[:, at] = self._as_values(variable, feature, found, raw[:, at])
                aspects[at] = feature.aspect
                if background and feature.aspect != "time":
                    named = find_context(model, self.features, fold, view, found[0], background)
                    partner = list({feature.variable, feature.partner} - {variable})
                    for row, names in zip(at, named, strict=True):
                        contexts[row] = partner + names
        return Expected(values[0], values[1], values[2], aspects, unsure, contexts)

    def threshold(self, reference: Judgement, scores: np.ndarray, rate: float) -> float:
        """At least the score of strong evidence, and more where sound records often have that."""
        strong = max(np.log(1 / rate) + P.strong - self.offset, 1)
        plain = self._shares(reference.evidence.max(axis=0))
        sound = scores[np.maximum(plain, reference.rarity / self._unit()) < strong + 1]
        common = np.quantile(sound, 1 - rate / 2) if len(sound) else 0
        return float(max(self._unit() * (strong + 0.3), common))

    def rare_in(self, record: np.ndarray) -> list[int]:
        return self.rarity.top_features(record)

    def rules(self) -> list[dict[str, Any]]:
        return [{"text": text, "holds": 1 - each.violated} for text, _, each in self._rules()]

    def is_in_product(self, variable: int) -> bool:
        return any(
            each.product and len(each.inputs) > 1 and self._involves(variable, target, each)
            for _, target, each in self._rules()
        )

    def broken_rules(self, raw: np.ndarray, variable: int | None = None) -> dict[str, np.ndarray]:
        values = np.array([each.values(raw) for each in self.features])
        return {
            text: each.residuals(values, values[target]) > 1
            for text, target, each in self._rules()
            if variable is None or self._involves(variable, target, each)
        }

    def reweighed(self, weights: np.ndarray, reference: np.ndarray) -> "Calibrated":
        rarity = Rarity.fit(self.variables, reference[:, shuffle(reference)[0]], weights)
        return replace(self, weights=weights, rarity=rarity)

    def _rules(self) -> list[tuple[str, int, Constraint]]:
        """The exact constraints, each in words and with its target. Each is found once for each
        of its numbers, and the plainest form is kept."""
        names = [self._name(feature) for feature in self.features]
        forms = [
            (each.text(names[model.place], [names[k] for k in each.inputs]), model.place, each)
            for model in self.models
            if (each := model.constraint) and model.violations
        ]
        forms.sort(key=lambda form: -len(form[0]) * form[2].has_rates)
        forms.sort(key=lambda form: (not form[2].silent_below, -(form[2].slopes < 0).sum()))
        return list({frozenset([form[1], *form[2].inputs]): form for form in forms}.values())

    def _involves(self, variable: int, target: int, constraint: Constraint) -> bool:
        return any(self.features[k].variable == variable for k in (target, *constraint.inputs))

    def _shares(self, evidence: np.ndarray) -> np.ndarray:
        """Each value's part of the score: next to nothing below the offset, and linear above."""
        above = P.sharpness * (evidence - self.offset)
        return (np.maximum(above, 0) + np.log1p(np.exp(-np.abs(above)))) / P.sharpness

    def _unit(self) -> float:
        return float(np.median(self.weights[self.weights > 0]))

    def _name(self, feature: Feature) -> str:
        name, partner = self.variables[feature.variable].name, self.variables[feature.partner].name
        names = {"gap": f"days from {partner} to {name}", "hour": f"hour of {name}"}
        return names.get(feature.aspect, name)

    def _evidence_of(self, model: Conditional, fold: int, view: View) -> np.ndarray:
        """A date's blank is judged once, by its time; its other aspects need it to be there."""
        evidence = model.evidence(fold, view)
        if self.features[model.place].aspect in ("value", "time"):
            return evidence
        return np.where(np.isnan(view.values[model.place]), NO_EVIDENCE, evidence)

    def _period(self, variable: int) -> Period | None:
        return next((each for each in self.periods if each.variable == variable), None)

    def _oddest(
        self, variable: int, fold: int, raw: np.ndarray
    ) -> list[tuple[Conditional, np.ndarray, View]]:
        """The models of a variable, each with the records for which it has the most evidence."""
        models = [each for each in self.models if self.features[each.place].variable == variable]
        if self._period(variable) and self.features[models[-1].place].aspect != "gap":
            # The earlier of two dates is expected from the later one's gap.
            gaps = [each for each in self.models if self.features[each.place].aspect == "gap"]
            models += [each for each in gaps if self.features[each.place].partner == variable][:1]
        needed = {place for each in models for place in (each.place, *each.design.features)}
        needed |= {place for each in models if each.carried for place in each.carried.inputs}
        view, oddest = view_of(self.features, raw, needed), np.zeros(raw.shape[1])
        if len(models) > 1:
            evidence = np.array([self._evidence_of(model, fold, view) for model in models])
            if period := self._period(variable):
                aspects = [self.features[each.place] for each in models]
                oddest = period.oddest_aspect(aspects, evidence, raw)
            else:
                oddest = evidence[1] > np.maximum(evidence[0], self.offset) - P.margin
        chosen = [np.flatnonzero(oddest == k) for k in range(len(models))]
        return [
            (model, rows, view if len(rows) == len(view) else view.take(rows))
            for model, rows in zip(models, chosen, strict=True)
            if len(rows)
        ]

    def _as_values(
        self, variable: int, feature: Feature, expected: np.ndarray, raw: np.ndarray
    ) -> np.ndarray:
        if feature.aspect in CALENDAR:
            return feature.part_of_date(raw) + expected
        period = self._period(variable)
        return period.as_dates(feature, expected, raw) if period else expected

    def _repair(self, fold: int, variable: int, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        repaired, odds = raw.copy(), np.zeros(raw.shape[1])
        for model, rows, view in self._oddest(variable, fold, raw):
            found, actual = expect(model, fold, view)[0], view.values[model.place]
            if model.violations and model.number:  # a formula may call for what never occurs
                found = found.clip(*model.number.scale.from_z(model.number.limits))
            feature = self.features[model.place]
            repaired[variable, rows] = self._as_values(variable, feature, found, raw[:, rows])[0]
            odds[rows] = model.repair_odds(actual, found[0])
            if model.carried:
                total = self.features[model.carried.total() or 0].variable
                repaired[total, rows] = model.carried.carry(raw[total, rows], actual, found[0])
        return repaired, odds

"""Fitting calibrated MICAD, one variable at a time."""

import numpy as np

from micad.checks.conditional.conditional import Conditional
from micad.checks.conditional.context import varied_donors
from micad.checks.conditional.dates import Period
from micad.checks.conditional.engine import Calibrated
from micad.checks.conditional.features import fit_features, look
from micad.checks.conditional.lessons import Reference, fit_conditional
from micad.checks.conditional.predictors import choose_predictors
from micad.checks.conditional.rarity import Rarity
from micad.core.encoding import Variable
from micad.core.folds import fold_count, fold_of, shuffle

_LEAST_OFFSET = 3.0


class CalibratedPlan:
    """What the fits of all variables share. The same records always give the same plan."""

    def __init__(self, variables: list[Variable], raw: np.ndarray) -> None:
        places, tickets = shuffle(raw)
        self.variables, self.raw = variables, raw.take(places, axis=1)
        features, folds = fit_features(variables, self.raw), fold_count(len(places))
        self.reference = Reference(
            features, look(features, self.raw), fold_of(tickets, folds), folds
        )
        self.predictors = choose_predictors(features, self.reference.view)

    def fit_variable(self, variable: int) -> list[Conditional]:
        return [
            fit_conditional(self.reference, place, self.predictors[place])
            for place, feature in enumerate(self.reference.features)
            if feature.variable == variable
        ]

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
            _LEAST_OFFSET,
            varied_donors(self.raw),
        )
        # The more variables and the noisier, the more evidence an ordinary record has by chance.
        few = self.raw[:, :2000]
        tops = [
            engine.evidence(fold, few[:, rows]).max(axis=0) for fold, rows in engine.blocks(few)
        ]
        ordinary = float(np.quantile(np.concatenate(tops), 0.85))
        engine.offset = float(np.clip(ordinary + 2, engine.offset, 6))
        return engine

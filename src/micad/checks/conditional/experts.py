"""One fold's models of one feature. Each gives the chance of every code, by its own means."""

from dataclasses import dataclass

import numpy as np

from micad.checks.conditional import curve, forest
from micad.checks.conditional.additive import Additive, Estimate, fit_additive
from micad.checks.conditional.axis import BINS
from micad.checks.conditional.curve import Curve
from micad.checks.conditional.forest import Forest
from micad.checks.conditional.lookup import Lookup
from micad.checks.conditional.predictors import Design, Inputs
from micad.core.plain import stored

BANDS = 3  # of codes, each with its own weight on the overall shares


@dataclass
class Guess:
    """The linear models' say on some records, and the predictors' bins with that say added."""

    centre: np.ndarray
    doubt: np.ndarray
    lost: np.ndarray  # the variance explained by levels that the model has never seen
    bins: np.ndarray


@stored
class Guide:
    """Linear models of the feature. Their output and effects are further predictors for trees."""

    models: list[Additive]
    spans: np.ndarray
    gaps: np.ndarray  # the variance that each numeric predictor takes with it when blank
    meets_new: np.ndarray  # whether new levels of each group were common enough to learn from

    @classmethod
    def fit(
        cls, design: Design, inputs: Inputs, targets: np.ndarray, robust: bool
    ) -> tuple["Guide", Guess]:
        fits = [fit_additive(inputs.terms, inputs.keys, design.sizes, y, robust) for y in targets]
        models, estimates = [fit[0] for fit in fits], [fit[1] for fit in fits]
        spans = np.array([np.quantile(each.centre, [0.002, 0.998]) for each in estimates])
        # A rule's value, where there is one, is the last term and the last row of blanks.
        places = np.append(design.gaps[1], -1)[: len(inputs.blanks)]
        gaps = np.minimum(models[0].slopes[places] ** 2 / 2, 1)
        guide = cls(models, spans, gaps, (estimates[0].support < 1e-3).mean(axis=1) > 0.03)
        return guide, guide._gather(inputs, estimates)

    def guess(self, inputs: Inputs) -> Guess:
        return self._gather(
            inputs, [each.estimate(inputs.terms, inputs.keys) for each in self.models]
        )

    def _gather(self, inputs: Inputs, estimates: list[Estimate]) -> Guess:
        first, variances = estimates[0], self.models[0].variances
        added = [5 * np.log2(1 + first.support)]
        for model, estimate, (low, high) in zip(self.models, estimates, self.spans, strict=True):
            added.append((estimate.centre[None] - low) * ((BINS - 2) / (high - low + 1e-9)) + 1)
            added.append(estimate.effects * (10 / np.sqrt(model.variances))[:, None] + BINS / 2)
        bins = np.vstack(
            [inputs.bins, *(part.clip(0, BINS - 1).astype(np.uint8) for part in added)]
        )
        doubt, lost = first.doubt, np.zeros(len(first.doubt))
        for number in np.flatnonzero(inputs.blanks.any(axis=1)):
            doubt = doubt + self.gaps[number] * inputs.blanks[number]
        for group in np.flatnonzero(~self.meets_new):
            lost += variances[group] * (first.support[group] == 0)
        return Guess(first.centre, doubt, lost, bins)


@stored
class Experts:
    """The overall shares, then whichever of curves, a forest and lookups have proved useful."""

    overall: np.ndarray
    guide: Guide | None
    curve: Curve | None
    forest: Forest | None
    lookups: list[Lookup]

    def guess(self, inputs: Inputs) -> Guess | None:
        return self.guide.guess(inputs) if self.guide else None

    def place(self, inputs: Inputs, guess: Guess | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre and the typical error of the curves."""
        assert self.curve and self.guide
        guess = guess or self.guide.guess(inputs)
        centre = guess.centre + self.curve.correction.predict(guess.bins)
        return centre, self.curve.size(guess.bins, guess.doubt)

    def chances(
        self, inputs: Inputs, guess: Guess | None, codes: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        """Return each expert's chance of each record's code, the overall shares first."""
        overall = self.overall[codes]
        rows = [overall[None]]
        if guess and self.curve:
            rows.append(
                curve.cell_chances(bounds[codes], bounds[codes + 1], *self.place(inputs, guess))
            )
        if guess and self.forest:
            shares = self.forest.shares(guess.bins, codes)
            rows.append(shares + np.minimum(guess.lost, 1) * (overall - shares))
        for lookup in self.lookups:
            rows.append(lookup.shares(inputs.codes[lookup.predictor], codes, self.overall)[None])
        return np.vstack(rows)

    def table(self, inputs: Inputs, weights: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Return the weighted chances of all codes from all experts but the overall shares."""
        out = np.zeros((inputs.codes.shape[1], len(self.overall)))
        guess = self.guess(inputs)
        if guess and self.curve:
            own, weights = np.split(weights, [len(curve.WIDTHS)])
            out += curve.cell_table(bounds, *self.place(inputs, guess), own)
        if guess and self.forest:
            own, weights = np.split(weights, [forest.WIDTHS])
            lost = np.minimum(guess.lost, 1)[:, None]
            out += (1 - lost) * self.forest.table(guess.bins, own, len(self.overall))
            out += lost * own.sum() * self.overall
        for lookup, weight in zip(self.lookups, weights, strict=True):
            out += weight * lookup.table(inputs.codes[lookup.predictor], self.overall)
        return out

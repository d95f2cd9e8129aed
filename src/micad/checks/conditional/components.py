"""One fold's mixture components for one feature. Each gives the probability of every code."""

import numpy as np

from micad.checks.conditional.forest import FOREST_WIDTHS, Forest
from micad.checks.conditional.frequency_table import FrequencyTable
from micad.checks.conditional.linear import Prediction, RandomEffects, stack
from micad.checks.conditional.location_scale import (
    WIDTHS,
    LocationScale,
    bin_pmf,
    interval_probabilities,
)
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Inputs
from micad.core.plain import stored
from micad.core.space import mix


@stored
class Components:
    """In the order of their weights: marginal, flat, tables, densities and forest."""

    marginal: np.ndarray
    flat: np.ndarray  # about even over the codes that occur: the others seldom meet rare ones
    bounds: np.ndarray  # of a number's bins
    linear: list[RandomEffects]
    tables: list[FrequencyTable]
    density: LocationScale | None = None
    forest: Forest | None = None
    usual_variance: float = 0.0  # of the linear stage, in nearly all of the reference

    def linear_stage(self, inputs: Inputs) -> Prediction:
        return stack(inputs, [each.predict(inputs) for each in self.linear])

    def location_and_scale(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        assert self.density
        return self.density.predict(self.linear_stage(inputs))

    def probabilities(
        self, inputs: Inputs, codes: np.ndarray, enough: np.ndarray, weights: np.ndarray | None
    ) -> list[np.ndarray]:
        """Return each component's probability of each record's code.

        Where they give `enough` with a part of the forest, the rest of it is spared. Until the
        `weights` are known, the forest must give that alone, and with more of its trees.
        """
        rows = [self.marginal[codes], self.flat[codes]]
        for table in self.tables:
            rows.append(table.probabilities(inputs.codes[table.predictor], codes, self.marginal))
        if not self.linear:
            return rows
        linear = self.linear_stage(inputs)
        if self.density:
            ends = self.bounds[[codes, codes + 1]]
            rows.extend(interval_probabilities(ends, *self.density.predict(linear)))
        if self.forest:
            if weights is None:
                even, parts = np.full(len(FOREST_WIDTHS), 1 / len(FOREST_WIDTHS)), (P.trial_part,)
                shares = self.forest.probabilities(linear.ranks, codes, enough, even, parts)
            else:
                lacking, own = enough - mix(weights[: len(rows)], rows), weights[len(rows) :]
                shares = self.forest.probabilities(linear.ranks, codes, lacking, own)
            rows.extend(shares + self._unknown(linear) * (rows[0] - shares))
        return rows

    def pmf(self, inputs: Inputs, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the components' probabilities, shaped (records, codes)."""
        plain, tables, weights = np.split(weights, [2, 2 + len(self.tables)])
        out = np.tile(mix(plain, [self.marginal, self.flat]), (inputs.codes.shape[1], 1))
        for table, weight in zip(self.tables, tables, strict=True):
            out += weight * table.pmf(inputs.codes[table.predictor], self.marginal)
        if not self.linear:
            return out
        linear = self.linear_stage(inputs)
        if self.density:
            own, weights = np.split(weights, [len(WIDTHS)])
            out += bin_pmf(self.bounds, *self.density.predict(linear), own)
        if self.forest:
            shares = self.forest.pmf(linear.ranks, weights, len(self.marginal))
            out += shares + self._unknown(linear)[:, None] * (
                weights.sum() * self.marginal - shares
            )
        return out

    def _unknown(self, linear: Prediction) -> np.ndarray:
        """The share of the variance lost to new levels and blanks, which the forest cannot see."""
        return np.clip(linear.variance - self.usual_variance, 0, 1)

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
from micad.checks.conditional.predictors import Inputs
from micad.core.plain import stored


@stored
class Components:
    """In the order of their weights: marginal, flat, densities, forest and tables."""

    marginal: np.ndarray
    flat: (
        np.ndarray
    )  # about even over the codes that occur: the other components seldom meet rare ones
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

    def probabilities(self, inputs: Inputs, codes: np.ndarray) -> np.ndarray:
        """Return each component's probability of each record's code: (components, records)."""
        rows = [self.marginal[codes], self.flat[codes]]
        if self.density or self.forest:
            linear = self.linear_stage(inputs)
            if self.density:
                ends = self.bounds[[codes, codes + 1]]
                rows.extend(interval_probabilities(ends, *self.density.predict(linear)))
            if self.forest:
                # About the chance that an error gives the code: from there on it is no evidence.
                enough = np.minimum(rows[0] / (1.001 - self.marginal.max()), 0.7)
                shares = self.forest.probabilities(linear.ranks, codes, enough)
                rows.extend(shares + self._unknown(linear) * (rows[0] - shares))
        for table in self.tables:
            rows.append(table.probabilities(inputs.codes[table.predictor], codes, self.marginal))
        return np.array(rows)

    def pmf(self, inputs: Inputs, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the components' probabilities, shaped (records, codes)."""
        plain, weights = weights[0] * self.marginal + weights[1] * self.flat, weights[2:]
        out = np.tile(plain, (inputs.codes.shape[1], 1))
        if self.density or self.forest:
            linear = self.linear_stage(inputs)
            if self.density:
                own, weights = np.split(weights, [len(WIDTHS)])
                out += bin_pmf(self.bounds, *self.density.predict(linear), own)
            if self.forest:
                own, weights = np.split(weights, [len(FOREST_WIDTHS)])
                shares = self.forest.pmf(linear.ranks, own, len(self.marginal))
                out += shares + self._unknown(linear)[:, None] * (
                    own.sum() * self.marginal - shares
                )
        for table, weight in zip(self.tables, weights, strict=True):
            out += weight * table.pmf(inputs.codes[table.predictor], self.marginal)
        return out

    def _unknown(self, linear: Prediction) -> np.ndarray:
        """The share of the variance lost to new levels and blanks, which the forest cannot see."""
        return np.clip(linear.variance - self.usual_variance, 0, 1)

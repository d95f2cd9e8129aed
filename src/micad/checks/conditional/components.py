"""One fold's mixture components for one feature. Each gives the probability of every code."""

import numpy as np

from micad.checks.conditional.forest import Forest
from micad.checks.conditional.frequency_table import FrequencyTable
from micad.checks.conditional.linear import LinearPrediction, RandomEffects, stack_predictions
from micad.checks.conditional.location_scale import (
    WIDTHS,
    LocationScale,
    bin_pmf,
    interval_probabilities,
)
from micad.checks.conditional.parameters import P
from micad.checks.conditional.predictors import Inputs
from micad.checks.conditional.tree_growing import NEIGHBOURHOODS
from micad.core.plain import stored
from micad.core.space import weighted_sum

# The positions of the components, and of their weights. After the tables come one component for
# each of the density's WIDTHS and one for each of the forest's NEIGHBOURHOODS, where these exist.
MARGINAL = 0
FLAT = 1
FIRST_TABLE = 2


@stored
class Components:
    """The distributions over a feature's codes that one fold's mixture is made of.

    Attributes:
        marginal: The smoothed share of each code.
        flat: About even over the codes that occur, since the others seldom meet rare ones.
        bounds: The ends of the bins in z, if the codes are a number's bins; else empty.
        linear: The linear models that feed the density and the forest; empty if neither exists.
        tables: The conditional frequency tables.
        density: The location-scale model, if the codes are bins and there are enough records.
        forest: The forest, if it was worth growing.
        usual_variance: The linear stage's variance that nearly all of the reference stays under.
    """

    marginal: np.ndarray
    flat: np.ndarray
    bounds: np.ndarray
    linear: list[RandomEffects]
    tables: list[FrequencyTable]
    density: LocationScale | None = None
    forest: Forest | None = None
    usual_variance: float = 0.0

    def predict_linear(self, inputs: Inputs) -> LinearPrediction:
        """Return the linear stage's prediction, with the ranks on which the trees split."""
        return stack_predictions(inputs, [model.predict(inputs) for model in self.linear])

    def location_and_scale(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Return each record's predicted location and scale in z. There must be a density."""
        assert self.density
        return self.density.predict(self.predict_linear(inputs))

    def probabilities(
        self, inputs: Inputs, codes: np.ndarray, enough: np.ndarray, weights: np.ndarray | None
    ) -> list[np.ndarray]:
        """Return one array for each component, with its probability of each record's code.

        Args:
            inputs: The records' predictors.
            codes: The code of each record.
            enough: For each record, the probability under the mixture from which it skips most
                of the forest's trees.
            weights: The components' weights. While they are being fitted, pass None: the forest
                must then reach `enough` alone, and with more of its trees.
        """
        marginal = self.marginal[codes]
        probabilities = [marginal, self.flat[codes]]
        for table in self.tables:
            keys = inputs.codes[table.predictor]
            probabilities.append(table.probabilities(keys, codes, self.marginal))
        if not self.linear:
            return probabilities
        linear = self.predict_linear(inputs)
        if self.density:
            location, scale = self.density.predict(linear)
            bin_ends = self.bounds[[codes, codes + 1]]
            probabilities.extend(interval_probabilities(bin_ends, location, scale))
        if self.forest:
            if weights is None:
                even_weights = np.full(len(NEIGHBOURHOODS), 1 / len(NEIGHBOURHOODS))
                shares = self.forest.probabilities(
                    linear.ranks, codes, enough, even_weights, parts=(P.trial_part,)
                )
            else:
                other_weights = weights[: len(probabilities)]
                forest_weights = weights[len(probabilities) :]
                lacking = enough - weighted_sum(other_weights, probabilities)
                shares = self.forest.probabilities(linear.ranks, codes, lacking, forest_weights)
            probabilities.extend(shares + self._forest_distrust(linear) * (marginal - shares))
        return probabilities

    def pmf(self, inputs: Inputs, weights: np.ndarray) -> np.ndarray:
        """Return the mixture's probability of every code, shaped (records, codes)."""
        records = inputs.codes.shape[1]
        unconditional = weighted_sum(weights[:FIRST_TABLE], [self.marginal, self.flat])
        pmf = np.tile(unconditional, (records, 1))
        for position, table in enumerate(self.tables, FIRST_TABLE):
            pmf += weights[position] * table.pmf(inputs.codes[table.predictor], self.marginal)
        if not self.linear:
            return pmf
        linear = self.predict_linear(inputs)
        if self.density:
            first_density = FIRST_TABLE + len(self.tables)
            location, scale = self.density.predict(linear)
            density_weights = weights[first_density : first_density + len(WIDTHS)]
            pmf += bin_pmf(self.bounds, location, scale, density_weights)
        if self.forest:
            forest_weights = weights[-len(NEIGHBOURHOODS) :]
            shares = self.forest.pmf(linear.ranks, forest_weights, len(self.marginal))
            marginal = forest_weights.sum() * self.marginal
            pmf += shares + self._forest_distrust(linear)[:, None] * (marginal - shares)
        return pmf

    def _forest_distrust(self, linear: LinearPrediction) -> np.ndarray:
        """Return how far, from 0 to 1, each record's forest shares give way to the marginal.

        It is the variance that new levels and blanks add, which the forest cannot see.
        """
        return np.clip(linear.variance - self.usual_variance, 0, 1)

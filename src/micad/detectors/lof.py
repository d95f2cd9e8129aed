"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from micad.core.folds import content_hashes
from micad.core.space import UNIT
from micad.core.variables import Columns, Positive
from micad.detectors.neighbours import NeighbourDetector, SampleSize

# Equal records would be infinitely dense, and all beside them infinitely odd. So they are stacked
# along a further coordinate, where as many as there are neighbours reach half a spread.
_STACK_HEIGHT = 0.5 * UNIT


@dataclass(eq=False, repr=False)
class Lof(NeighbourDetector):
    """Score a record by how much sparser its surroundings are than those of its neighbours.

    A score near 1 is ordinary.

    Attributes:
        neighbours: The number of neighbours.
        threshold: The score above which a record is flagged.
        columns: The numbers to use. By default, all.
        sample_size: The most reference records to keep, among which neighbours are sought.
    """

    neighbours: Annotated[int, Field(ge=1, le=500)] = 15
    threshold: Positive = 2.0
    columns: Columns = None
    sample_size: SampleSize = 10_000

    def _fit(self, table: pd.DataFrame) -> None:
        """Keep a sample. scikit-learn's model is not plain data, so `_score` builds it."""
        super()._fit(table)
        self.threshold_ = float(self.threshold)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Return each record's local outlier factor."""
        from sklearn.neighbors import LocalOutlierFactor

        hashes = pd.Series(_point_hashes(self.points_))
        copy_numbers = hashes.groupby(hashes).cumcount().to_numpy()
        neighbours = min(self.neighbours, len(self.points_) - 1)
        heights = copy_numbers * np.ceil(_STACK_HEIGHT / neighbours)
        model = LocalOutlierFactor(neighbours, novelty=True).fit(self._points_with_height(heights))

        # A kept record has its factor from the fit, in which it is not its own neighbour.
        factor_of_hash = pd.Series(-model.negative_outlier_factor_, hashes)[copy_numbers == 0]
        scores = np.zeros(len(table))
        for rows, points in self._query_blocks(table):
            factors = factor_of_hash.reindex(_point_hashes(points[:, :-1])).to_numpy(copy=True)
            is_new = np.isnan(factors)
            if is_new.any():
                factors[is_new] = -model.score_samples(points[is_new])
            scores[rows] = factors
        return scores


def _point_hashes(points: np.ndarray) -> np.ndarray:
    """Return a hash of each point, for `points` shaped (records, variables)."""
    return content_hashes(points.T + 0.0)  # the sum turns -0.0 into 0.0

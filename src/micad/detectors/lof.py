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

_STACK_HEIGHT = 0.5 * UNIT  # of as many equal records as there are neighbours


@dataclass(eq=False, repr=False)
class Lof(NeighbourDetector):
    """Score a record by how much sparser its surroundings are than those of its neighbours.

    A score near 1 is ordinary, and one above `threshold` is flagged. Neighbours come from at most
    `sample_size` records of the reference, in the numeric variables or the `columns` named.
    """

    neighbours: Annotated[int, Field(ge=1, le=500)] = 15
    threshold: Positive = 2.0
    columns: Columns = None
    sample_size: SampleSize = 10_000

    def _fit(self, table: pd.DataFrame) -> None:
        super()._fit(table)
        self.threshold_ = float(self.threshold)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        from sklearn.neighbors import LocalOutlierFactor

        # Equal records would be infinitely dense, and all beside them infinitely odd. They are
        # stacked along a further coordinate.
        hashes = pd.Series(content_hashes(self.points_.T + 0.0))
        copy = hashes.groupby(hashes).cumcount().to_numpy()
        count = min(self.neighbours, len(copy) - 1)
        model = LocalOutlierFactor(count, novelty=True)
        model.fit(self._lifted(copy * np.ceil(_STACK_HEIGHT / count)))
        own = pd.Series(model.negative_outlier_factor_, hashes)[copy == 0]
        scores = np.zeros(len(table))
        for rows, points in self._queries(table):
            # A record of the sample is not its own neighbour.
            found = own.reindex(content_hashes(points.T[:-1] + 0.0)).to_numpy(copy=True)
            if (new := np.isnan(found)).any():
                found[new] = model.score_samples(points[new])
            scores[rows] = -found
        return scores

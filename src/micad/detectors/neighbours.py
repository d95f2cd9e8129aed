"""What DBSCAN and LOF share: a bounded sample of the reference, as points."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from micad.core.space import closest, fit_scale, to_points
from micad.core.variables import Columns, blocks, choose, matrix, sample
from micad.detectors.base import TableDetector

SampleSize = Annotated[int, Field(ge=30)]

_DONORS = 500
_MOST_CELLS = 2_000_000


class NeighbourDetector(TableDetector):
    """A detector that scores a record by its nearest neighbours in the numeric variables."""

    columns: Columns
    sample_size: int

    def _fit(self, table: pd.DataFrame) -> None:
        self.variables_ = choose(table, "number", self.columns)
        rows = min(self.sample_size, _MOST_CELLS // max(len(self.variables_), 1))
        # A lone record is its own reference twice over, so that it has a neighbour.
        kept = sample(table, rows) if len(table) > 1 else table.take([0, 0])
        values = matrix(kept, self.variables_)
        self.scale_ = fit_scale(values)
        points = to_points(values, self.scale_)
        shuffled = points[np.random.default_rng(0).permutation(len(points))]
        fullest = np.argsort(np.isnan(shuffled).sum(axis=1), kind="stable")[:_DONORS]
        self.donors_ = np.nan_to_num(shuffled[fullest])
        self.points_ = self._fill(points)

    def _queries(self, table: pd.DataFrame) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield rows of `table` and their points, with a last coordinate of 0 as in `_lifted`."""
        for rows, values in blocks(table, self.variables_):
            yield rows, np.pad(self._fill(to_points(values, self.scale_)), [(0, 0), (0, 1)])

    def _lifted(self, heights: np.ndarray | float = 0) -> np.ndarray:
        """The sample with one more coordinate. Squared distances are whole numbers, and it adds to
        them a fraction that differs from point to point, so ties are settled alike in any batch."""
        fractions = np.arange(len(self.points_)) / (2 * len(self.points_))
        return np.column_stack([self.points_, np.sqrt(heights**2 + fractions)])

    def _fill(self, points: np.ndarray) -> np.ndarray:
        """Fill blanks from the most similar record: a median would make sound records odd."""
        gaps = np.isnan(points).any(axis=1)
        partial = points[gaps]
        donated = self.donors_[closest(partial, self.donors_)]
        points[gaps] = np.where(np.isnan(partial), donated, partial)
        return points

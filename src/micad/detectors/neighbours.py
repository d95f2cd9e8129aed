"""What DBSCAN and LOF share: a bounded sample of the reference, as points."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from micad.core.space import closest, fit_scale, to_points
from micad.core.variables import Columns, choose, number_blocks, number_matrix, sample
from micad.detectors.base import TableDetector

SampleSize = Annotated[int, Field(ge=30)]

_DONORS = 500  # bounds the time of filling blanks
_MAX_CELLS = 2_000_000  # bounds the memory of the sample in a wide table


class NeighbourDetector(TableDetector):
    """A detector that scores a record by its nearest neighbours in the numeric variables.

    Attributes:
        columns: The numbers to use. By default, all.
        sample_size: The most reference records to keep.
        variables_: The names of the numbers in use.
        scale_: Their centres and spreads, from `fit_scale`.
        donors_: The points with the fewest blanks, from which blanks are filled.
        points_: The kept records, shaped (records, variables), with their blanks filled.
    """

    columns: Columns
    sample_size: int

    def _fit(self, table: pd.DataFrame) -> None:
        """Keep a sample of the reference as points."""
        self.variables_ = choose(table, "number", self.columns)
        size = min(self.sample_size, _MAX_CELLS // max(len(self.variables_), 1))
        # A lone record is its own reference twice over, so that it has a neighbour.
        records = sample(table, size) if len(table) > 1 else table.take([0, 0])
        values = number_matrix(records, self.variables_)
        self.scale_ = fit_scale(values)
        points = to_points(values, self.scale_)
        shuffled = points[np.random.default_rng(0).permutation(len(points))]
        fullest = np.argsort(np.isnan(shuffled).sum(axis=1), kind="stable")[:_DONORS]
        self.donors_ = np.nan_to_num(shuffled[fullest])
        self.points_ = self._fill_blanks(points)

    def _query_blocks(self, table: pd.DataFrame) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield slices of the table's rows, each with its points at a height of 0."""
        for rows, values in number_blocks(table, self.variables_):
            yield rows, with_zero_height(self._fill_blanks(to_points(values, self.scale_)))

    def _points_with_height(self, heights: np.ndarray | float = 0) -> np.ndarray:
        """Return the kept points with one more coordinate, which is about `heights`.

        Squared distances are whole numbers. The coordinate adds to them a fraction under 0.5 that
        differs from point to point, so that ties are settled alike in any batch.
        """
        fractions = np.arange(len(self.points_)) / (2 * len(self.points_))
        return np.column_stack([self.points_, np.sqrt(heights**2 + fractions)])

    def _fill_blanks(self, points: np.ndarray) -> np.ndarray:
        """Fill each point's blanks in place from the most similar donor, and return the points.

        A median would make sound records look odd.
        """
        has_blank = np.isnan(points).any(axis=1)
        incomplete = points[has_blank]
        donors = self.donors_[closest(incomplete, self.donors_)]
        points[has_blank] = np.where(np.isnan(incomplete), donors, incomplete)
        return points


def with_zero_height(points: np.ndarray) -> np.ndarray:
    """Return `points` with a last coordinate of 0, to compare with `_points_with_height`."""
    return np.pad(points, [(0, 0), (0, 1)])

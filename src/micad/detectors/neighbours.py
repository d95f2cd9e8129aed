"""What DBSCAN and LOF share: a bounded sample of the reference, and nearest neighbours in it."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from micad.core.space import UNIT, closest, fit_scale, to_points
from micad.core.variables import Columns, blocks, choose, numbers, sample
from micad.detectors.base import TableDetector

SampleSize = Annotated[int, Field(ge=30)]

_DONORS = 500
_MOST_CELLS = 2_000_000
_QUERY_ROWS = 10_000


class NeighbourSearch:
    """Exact nearest neighbours among `points`, with ties going to the earlier point."""

    def __init__(self, points: np.ndarray) -> None:
        from sklearn.neighbors import NearestNeighbors

        # Squared distances are whole numbers. One more coordinate adds a fraction that differs
        # from point to point, which settles ties in the same way whatever the batch.
        self._fractions = np.arange(len(points)) / (2 * len(points))
        self._index = NearestNeighbors().fit(np.column_stack([points, np.sqrt(self._fractions)]))

    def others(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances, in spreads, and the places of up to `count` neighbours of each.

        One exact match is taken for the record itself, and passed over.
        """
        count = min(count, len(self._fractions) - 1)
        padded = np.column_stack([points, np.zeros(len(points))])
        distances, places = self._index.kneighbors(padded, count + 1)
        distances = np.sqrt(np.abs(np.rint(distances**2 - self._fractions[places]))) / UNIT
        kept = np.arange(count) + (distances[:, :1] == 0)
        return np.take_along_axis(distances, kept, 1), np.take_along_axis(places, kept, 1)


class NeighbourDetector(TableDetector):
    """A detector that scores a record by its nearest neighbours in the numeric variables."""

    columns: Columns
    sample_size: int

    def _fit(self, table: pd.DataFrame) -> None:
        self.variables_ = choose(table, "number", self.columns)
        rows = min(self.sample_size, _MOST_CELLS // max(len(self.variables_), 1))
        # A lone record is its own reference twice over, so that it has a neighbour.
        kept = sample(table, rows) if len(table) > 1 else table.take([0, 0])
        values = np.array([numbers(kept, name) for name in self.variables_])
        values = values.reshape(-1, len(kept)).T
        self.scale_ = fit_scale(values)
        points = to_points(values, self.scale_)
        shuffled = points[np.random.default_rng(0).permutation(len(points))]
        fullest = np.argsort(np.isnan(shuffled).sum(axis=1), kind="stable")[:_DONORS]
        self.donors_ = np.nan_to_num(shuffled[fullest])
        self.points_ = self._fill(points)
        self._fit_points(NeighbourSearch(self.points_))

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        scores = np.zeros(len(table))
        for rows, distances, places in self._neighbours(table):
            scores[rows] = self._score_neighbours(distances, places)
        return scores

    def _neighbours(self, table: pd.DataFrame) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        search = NeighbourSearch(self.points_)
        for rows, values in blocks(table, self.variables_):
            for start in range(0, len(values), _QUERY_ROWS):
                points = self._fill(to_points(values[start : start + _QUERY_ROWS], self.scale_))
                first = rows.start + start
                yield slice(first, first + len(points)), *search.others(points, self._count())

    def _fill(self, points: np.ndarray) -> np.ndarray:
        """Fill blanks from the most similar record: a median would make sound records odd."""
        gaps = np.isnan(points).any(axis=1)
        partial = points[gaps]
        donated = self.donors_[closest(partial, self.donors_)]
        points[gaps] = np.where(np.isnan(partial), donated, partial)
        return points

    @abstractmethod
    def _count(self) -> int:
        """Return how many neighbours a score needs."""

    @abstractmethod
    def _fit_points(self, search: NeighbourSearch) -> None:
        """Set the fitted attributes that follow from `points_`."""

    @abstractmethod
    def _score_neighbours(self, distances: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Score records by their neighbours, both shaped (records, neighbours), nearest first."""

"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from micad.core.variables import Columns, Positive
from micad.detectors.neighbours import NeighbourDetector, NeighbourSearch, SampleSize

_WIDEST_STACK = 0.5  # in spreads


class Lof(NeighbourDetector):
    """Score a record by how much sparser its surroundings are than those of its neighbours.

    A score near 1 is ordinary, and one above `threshold` is flagged. Neighbours come from at most
    `sample_size` records of the reference, in the numeric variables or the `columns` named.
    """

    def __init__(
        self,
        neighbours: Annotated[int, Field(ge=1, le=500)] = 15,
        threshold: Positive = 2.0,
        columns: Columns = None,
        sample_size: SampleSize = 10_000,
    ) -> None:
        self.neighbours = neighbours
        self.threshold = threshold
        self.columns = columns
        self.sample_size = sample_size

    def _count(self) -> int:
        return self.neighbours

    def _fit_points(self, search: NeighbourSearch) -> None:
        distances, places = search.others(self.points_, self.neighbours)
        # A stack of equal records would be infinitely dense, and all beside it infinitely odd.
        # It is given the width that it has when equal records count once.
        distinct = np.unique(self.points_, axis=0)
        width = np.full(len(self.points_), _WIDEST_STACK)
        if len(distinct) > self.neighbours:
            apart, _ = NeighbourSearch(distinct).others(self.points_, self.neighbours)
            width = np.minimum(width, apart[:, -1])
        self.radii_ = np.maximum(distances[:, -1], width)
        self.densities_ = 1 / self._reach(distances, places)
        self.threshold_ = float(self.threshold)

    def _score_neighbours(self, distances: np.ndarray, places: np.ndarray) -> np.ndarray:
        return self.densities_[places].mean(axis=1) * self._reach(distances, places)

    def _reach(self, distances: np.ndarray, places: np.ndarray) -> np.ndarray:
        return np.maximum(distances, self.radii_[places]).mean(axis=1)

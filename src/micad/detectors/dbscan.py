"""The noise points of DBSCAN (Ester, Kriegel, Sander and Xu, 1996)."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field
from sklearn.utils.validation import check_is_fitted

from micad.core.space import UNIT
from micad.core.variables import Columns, Positive, as_table
from micad.detectors.neighbours import NeighbourDetector, NeighbourSearch, SampleSize

_LEAST_RADIUS = 0.25  # in spreads
_FRONTIER_ROWS = 200


class Dbscan(NeighbourDetector):
    """Flag the records that belong to no dense cluster of the reference.

    A core record has `min_points` records, itself included, within `radius` spreads; noise is
    neither core nor within the radius of a core record. The score is the least radius at which
    the record would not be noise, over the radius in use, so that noise scores above 1.

    scikit-learn's DBSCAN holds every neighbourhood in memory at once and cannot judge new records;
    this one needs only each record's nearest few, among at most `sample_size` of the reference.
    """

    def __init__(
        self,
        radius: Positive | None = None,
        min_points: Annotated[int, Field(ge=2, le=500)] = 10,
        columns: Columns = None,
        sample_size: SampleSize = 10_000,
    ) -> None:
        self.radius = radius
        self.min_points = min_points
        self.columns = columns
        self.sample_size = sample_size

    def clusters(self, X: Any) -> np.ndarray:
        """Return each record's cluster, from 0 to `n_clusters_` - 1, or -1 for noise."""
        check_is_fitted(self)
        table = as_table(X)
        found = np.zeros(len(table), dtype=int)
        for rows, distances, places in self._neighbours(table):
            best = np.maximum(distances, self.core_radii_[places]).argmin(axis=1)
            cluster = self.labels_[places[np.arange(len(best)), best]]
            found[rows] = np.where(
                self.flag(self._score_neighbours(distances, places)), -1, cluster
            )
        return found

    def _count(self) -> int:
        return self.min_points - 1

    def _fit_points(self, search: NeighbourSearch) -> None:
        distances, places = search.others(self.points_, self._count())
        self.core_radii_ = distances[:, -1].copy()
        self.radius_ = float(self.radius or _choose_radius(self.core_radii_))
        self.threshold_ = 1.0
        core = self.core_radii_ <= self.radius_
        labels = np.full(len(core), -1)
        labels[core] = _connect(self.points_[core], self.radius_ * UNIT)
        beside_core = np.where(distances <= self.radius_, labels[places], -1).max(axis=1)
        self.labels_ = np.where(core, labels, beside_core)
        self.n_clusters_ = int(labels.max() + 1)

    def _score_neighbours(self, distances: np.ndarray, places: np.ndarray) -> np.ndarray:
        as_border = np.maximum(distances, self.core_radii_[places]).min(axis=1)
        return np.minimum(distances[:, -1], as_border) / self.radius_


def _choose_radius(core_radii: np.ndarray) -> float:
    """The upper boxplot fence, on a log scale, of the radii at which records become core."""
    low, high = np.quantile(np.log(np.maximum(core_radii, _LEAST_RADIUS / 2)), [0.25, 0.75])
    return max(float(np.exp(high + 1.5 * (high - low))), _LEAST_RADIUS)


def _connect(points: np.ndarray, radius: float) -> np.ndarray:
    """Number the sets of points that steps of at most `radius` join, in bounded memory."""
    labels = np.full(len(points), -1)
    squares = (points**2).sum(axis=1)
    waiting = np.arange(len(points))
    cluster = 0
    while len(waiting):
        frontier, waiting = waiting[:1], waiting[1:]
        while len(frontier):
            step, frontier = frontier[:_FRONTIER_ROWS], frontier[_FRONTIER_ROWS:]
            labels[step] = cluster
            squared = squares[step, None] + squares[waiting] - 2 * points[step] @ points[waiting].T
            reached = np.sqrt(squared.min(axis=0)) <= radius
            frontier, waiting = np.concatenate([frontier, waiting[reached]]), waiting[~reached]
        cluster += 1
    return labels

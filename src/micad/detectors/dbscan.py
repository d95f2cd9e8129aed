"""The noise points of DBSCAN (Ester, Kriegel, Sander and Xu, 1996)."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from micad.core.space import UNIT
from micad.core.variables import Columns, Positive
from micad.detectors.neighbours import NeighbourDetector, SampleSize

_LEAST_RADIUS = 0.25  # in spreads


@dataclass(eq=False, repr=False)
class Dbscan(NeighbourDetector):
    """Flag the records that belong to no dense cluster of the reference.

    A core record has `min_points` records, itself included, within `radius` spreads; noise is
    neither core nor within the radius of a core record. The score is the least radius at which
    the record would not be noise, over the radius in use, so that noise scores above 1.

    scikit-learn's DBSCAN holds every neighbourhood in memory at once and cannot judge new records;
    its neighbour search and single linkage give the same clusters in bounded memory.
    """

    radius: Positive | None = None
    min_points: Annotated[int, Field(ge=2, le=500)] = 10
    columns: Columns = None
    sample_size: SampleSize = 10_000

    def clusters(self, X: Any) -> np.ndarray:
        """Return each record's cluster, from 0 to `n_clusters_` - 1, or -1 for noise."""
        scores, nearest = self._reach(self._batch(X))
        return np.where(self.flag(scores), -1, self.labels_[nearest])

    def _fit(self, table: pd.DataFrame) -> None:
        from sklearn.cluster import AgglomerativeClustering

        super()._fit(table)
        own = np.pad(self.points_, [(0, 0), (0, 1)])
        self.core_radii_ = self._neighbours(self._index(), own)[0][:, -1].copy()
        self.radius_ = float(self.radius or _choose_radius(self.core_radii_))
        self.threshold_ = 1.0
        core = self.core_radii_ <= self.radius_
        self.labels_ = np.where(core, 0, -1)
        if core.sum() > 1:
            reach = np.nextafter(self.radius_ * UNIT, np.inf)
            linkage = AgglomerativeClustering(None, linkage="single", distance_threshold=reach)
            self.labels_[core] = linkage.fit_predict(own[core])
        self.n_clusters_ = int(self.labels_.max() + 1)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return self._reach(table)[0]

    def _reach(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each record's score, and the point of the sample from which it is easiest to reach."""
        index = self._index()
        scores, nearest = np.zeros(len(table)), np.zeros(len(table), dtype=int)
        for rows, points in self._queries(table):
            distances, places = self._neighbours(index, points)
            as_border = np.maximum(distances, self.core_radii_[places])
            scores[rows] = np.minimum(distances[:, -1], as_border.min(axis=1)) / self.radius_
            nearest[rows] = places[np.arange(len(places)), as_border.argmin(axis=1)]
        return scores, nearest

    def _index(self) -> Any:
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors().fit(self._lifted())

    def _neighbours(self, index: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances, in spreads, and places. One exact match is taken for the record itself."""
        count = min(self.min_points, len(self.points_))
        distances, places = index.kneighbors(points, count)
        distances = np.sqrt(np.floor(distances**2 + 0.25)) / UNIT  # less the tie-breaking fraction
        kept = np.arange(count - 1) + (distances[:, :1] == 0)
        return np.take_along_axis(distances, kept, 1), np.take_along_axis(places, kept, 1)


def _choose_radius(core_radii: np.ndarray) -> float:
    """The upper boxplot fence, on a log scale, of the radii at which records become core."""
    low, high = np.quantile(np.log(np.maximum(core_radii, _LEAST_RADIUS / 2)), [0.25, 0.75])
    return max(float(np.exp(high + 1.5 * (high - low))), _LEAST_RADIUS)

"""The noise points of DBSCAN (Ester, Kriegel, Sander and Xu, 1996)."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from micad.core.space import UNIT
from micad.core.variables import Columns, Positive
from micad.detectors.neighbours import NeighbourDetector, SampleSize, with_zero_height

_NOISE = -1  # the cluster of a record that belongs to none
_MIN_RADIUS = 0.25  # in spreads, so that many equal records do not make all others noise
_FENCE = 1.5  # Tukey's factor, in interquartile ranges


@dataclass(eq=False, repr=False)
class Dbscan(NeighbourDetector):
    """Flag the records that belong to no dense cluster of the reference.

    A core record has `min_points` records, itself included, within `radius` spreads; noise is
    neither core nor within the radius of a core record. The score is the least radius at which
    the record would not be noise, over the radius in use, so that noise scores above 1.

    scikit-learn's DBSCAN holds every neighbourhood in memory at once and cannot judge new records;
    its neighbour search and single linkage give the same clusters in bounded memory.

    Attributes:
        radius: In spreads. By default, it is chosen from the data.
        min_points: The records that make a neighbourhood dense.
        columns: The numbers to use. By default, all.
        sample_size: The most reference records to keep.
        core_radii_: For each kept record, the least radius at which it is core.
        radius_: The radius in use.
        labels_: The cluster of each kept record that is core, and -1 for the others.
        n_clusters_: The number of clusters.
    """

    radius: Positive | None = None
    min_points: Annotated[int, Field(ge=2, le=500)] = 10
    columns: Columns = None
    sample_size: SampleSize = 10_000

    def clusters(self, X: Any) -> np.ndarray:
        """Return each record's cluster, from 0 to `n_clusters_` - 1, or -1 for noise."""
        scores, anchors = self._scores_and_anchors(self._checked_batch(X))
        return np.where(self.flag(scores), _NOISE, self.labels_[anchors])

    def _fit(self, table: pd.DataFrame) -> None:
        """Keep a sample, find its core records, and link them into clusters."""
        from sklearn.cluster import AgglomerativeClustering

        super()._fit(table)
        points = with_zero_height(self.points_)
        distances, _ = self._neighbours(self._search_index(), points)
        self.core_radii_ = distances[:, -1].copy()
        self.radius_ = float(self.radius or _choose_radius(self.core_radii_))
        self.threshold_ = 1.0
        is_core = self.core_radii_ <= self.radius_
        self.labels_ = np.where(is_core, 0, _NOISE)
        if is_core.sum() > 1:
            # Linkage stops short of its threshold, where DBSCAN includes the radius itself.
            just_over = np.nextafter(self.radius_ * UNIT, np.inf)
            linkage = AgglomerativeClustering(None, linkage="single", distance_threshold=just_over)
            self.labels_[is_core] = linkage.fit_predict(points[is_core])
        self.n_clusters_ = int(self.labels_.max() + 1)

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Return the least radius at which each record is not noise, over the radius in use."""
        scores, _ = self._scores_and_anchors(table)
        return scores

    def _scores_and_anchors(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return each record's score, and the kept record through which it best joins a cluster."""
        index = self._search_index()
        scores = np.zeros(len(table))
        anchors = np.zeros(len(table), dtype=int)
        for rows, points in self._query_blocks(table):
            distances, neighbours = self._neighbours(index, points)
            radius_as_core = distances[:, -1]
            # To be a neighbour's border, a record must be within reach, and the neighbour be core.
            radii_as_border = np.maximum(distances, self.core_radii_[neighbours])
            scores[rows] = np.minimum(radius_as_core, radii_as_border.min(axis=1)) / self.radius_
            anchors[rows] = neighbours[np.arange(len(neighbours)), radii_as_border.argmin(axis=1)]
        return scores, anchors

    def _search_index(self) -> Any:
        """Return scikit-learn's neighbour search over the kept records."""
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors().fit(self._points_with_height())

    def _neighbours(self, index: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances in spreads, and the indices, of each point's nearest kept records.

        There are `min_points` - 1 of them, nearest first. One exact match is taken for the record
        itself, and left out.
        """
        count = min(self.min_points, len(self.points_))
        distances, neighbours = index.kneighbors(points, count)
        # Squared distances are whole numbers, plus a tie-breaking fraction under 0.5.
        distances = np.sqrt(np.floor(distances**2 + 0.25)) / UNIT
        first_other = np.where(distances[:, :1] == 0, 1, 0)
        others = first_other + np.arange(count - 1)
        return np.take_along_axis(distances, others, 1), np.take_along_axis(neighbours, others, 1)


def _choose_radius(core_radii: np.ndarray) -> float:
    """Return the upper boxplot fence, on a log scale, of the radii at which records become core."""
    low, high = np.quantile(np.log(np.maximum(core_radii, _MIN_RADIUS / 2)), [0.25, 0.75])
    return max(float(np.exp(high + _FENCE * (high - low))), _MIN_RADIUS)

"""Peer groups, as in Scott Mutchler's 2016 article on MICAD."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.utils.validation import check_is_fitted

from micad.config import InputError
from micad.core.space import closest, fit_scale, to_points
from micad.core.variables import (
    Positive,
    blocks,
    categories,
    choose,
    column,
    kind_of,
    look_up,
    matrix,
    numbers,
    sample,
)
from micad.detectors.base import TableDetector
from micad.detectors.clustering import cluster_variables, drop_small, find_centres

ALL = "all"
OTHER = "(other)"

_MOST_CELLS = 2_000_000  # of the reference, for the groups' means and deviations
_CLUSTER_ROWS = 2000
_CLUSTER_CELLS = 300_000
_LIMIT = 3  # spreads at which a value is cut for clustering, so that no sentinel draws a centre


@dataclass(eq=False, repr=False)
class PeerGroups(TableDetector):
    """Add a variable's weight for each number more than `deviations` from its group's mean.

    Groups are the values of the column `by`, or else k-means clusters of the numeric variables:
    `count` at most, or as many as give the best silhouette. A cluster under `min_size` is
    dissolved. Records whose `by` is blank, unseen or held by fewer than `min_size` form the group
    '(other)', which is judged against the whole reference. A weight is 1 unless `weights` sets it.
    """

    by: str | None = None
    count: Annotated[int, Field(ge=1)] | None = None
    deviations: Positive = 4.0
    min_size: Annotated[int, Field(ge=2)] = 30
    weights: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] | None = None

    def assign(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the name of each record's group, and its peer score."""
        table = self._batch(X)
        groups = self._groups(table)
        limits = self.deviations * self.deviations_ + 1e-12 * np.abs(self.means_)
        scores = np.zeros(len(table))
        for place, name in enumerate(self.variables_):
            apart = np.abs(numbers(table, name) - self.means_[:, place].take(groups))
            scores[apart > limits[:, place].take(groups)] += (self.weights or {}).get(name, 1.0)
        return np.array(self.names_, dtype=object)[groups], scores

    def profiles(self) -> list[dict[str, Any]]:
        """Return each group's `name`, `size`, `share`, `description` and `variables`.

        `variables` maps a name to its `mean` and `deviation`, which are None where unknown.
        """
        check_is_fitted(self)
        return [
            {
                "name": name,
                "size": int(self.sizes_[group]),
                "share": float(self.sizes_[group] / self.sizes_.sum()),
                "description": self._describe(group),
                "variables": {
                    variable: {"mean": _known(mean), "deviation": _known(deviation)}
                    for variable, mean, deviation in zip(
                        self.variables_, self.means_[group], self.deviations_[group], strict=True
                    )
                },
            }
            for group, name in enumerate(self.names_)
            if self.sizes_[group]
        ]

    def _fit(self, table: pd.DataFrame) -> None:
        kept = sample(table, max(_MOST_CELLS // max(table.shape[1], 1), 1000))
        self.variables_ = [name for name in choose(kept, "number") if name != self.by]
        if self.by is None:
            groups = self._cluster(kept, share=len(kept) / len(table))
            self.sizes_ = _scale_up(np.bincount(groups), len(table))
        else:
            groups = self._split(table, self.by)
            self.sizes_ = np.bincount(groups, minlength=len(self.names_))
            kept, groups = _thin(table, groups, max(len(kept) // len(self.names_), self.min_size))
        moments = _moments(matrix(kept, self.variables_), groups, len(self.names_))
        if self.by is not None:
            whole = matrix(sample(table, len(kept)), self.variables_)
            moments[:, -1:] = _moments(whole, np.zeros(len(whole), dtype=int), 1)
        self.means_, self.deviations_ = moments
        self.threshold_ = 0.0

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        return self.assign(table)[1]

    def _cluster(self, table: pd.DataFrame, share: float) -> np.ndarray:
        """Fit the clusters on `table`, this `share` of the reference; return its groups."""
        few = sample(table, min(_CLUSTER_ROWS, _CLUSTER_CELLS // max(len(self.variables_), 1)))
        values = matrix(few, self.variables_)
        scale = fit_scale(values)
        points = to_points(values, scale, _LIMIT)
        places = cluster_variables(points)
        self.clustered_ = [self.variables_[place] for place in places]
        self.scale_ = scale[:, places]
        least = max(self.min_size * share * len(few) / len(table), 2)
        centres = find_centres(points[:, places], self.count, least)

        points = to_points(matrix(table, self.clustered_), self.scale_, _LIMIT)
        centres, groups = drop_small(points, centres, self.min_size)
        self.centres_ = centres[np.argsort(-np.bincount(groups), kind="stable")]
        numbered = [f"group {number + 1}" for number in range(len(centres))]
        self.names_ = numbered if len(centres) > 1 else [ALL]
        return closest(points, self.centres_)

    def _split(self, table: pd.DataFrame, by: str) -> np.ndarray:
        """Make a group of each common value of `by`, and return the groups of `table`."""
        if kind_of(column(table, by)) == "date":
            raise InputError(
                f"Peer groups cannot go by '{by}': later batches have other dates. Name a category."
            )
        codes, spellings = categories(table[by])
        sizes = np.bincount(codes[codes >= 0])
        common = np.argsort(-sizes, kind="stable")[: (sizes >= self.min_size).sum()]
        keys = list(spellings)
        self.places_ = {keys[code]: place for place, code in enumerate(common)}
        self.names_ = [*(spellings[key] for key in self.places_), OTHER]
        places = np.full(len(keys) + 1, len(common))
        places[common] = np.arange(len(common))
        return places[codes]

    def _groups(self, table: pd.DataFrame) -> np.ndarray:
        if self.by is not None:
            other = len(self.places_)
            return look_up(column(table, self.by), self.places_, unseen=other, blank=other)
        groups = np.zeros(len(table), dtype=int)
        for rows, values in blocks(table, self.clustered_):
            groups[rows] = closest(to_points(values, self.scale_, _LIMIT), self.centres_)
        return groups

    def _describe(self, group: int) -> str:
        if self.sizes_[group] == self.sizes_.sum():
            return "All records"
        if self.by is not None and group == len(self.places_):
            return f"Records whose {self.by} is blank or rare, compared with all records"
        others = np.where(np.isnan(self.deviations_), 0, self.sizes_[:, None]).astype(float)
        others[group] = 0
        with np.errstate(invalid="ignore", divide="ignore"):
            others /= others.sum(axis=0)
            elsewhere = (others * np.nan_to_num(self.means_)).sum(axis=0)
            spread = np.sqrt((others * np.nan_to_num(self.deviations_) ** 2).sum(axis=0))
            gaps = (self.means_[group] - elsewhere) / np.hypot(spread, self.deviations_[group])
        gaps = np.nan_to_num(gaps)
        traits = [
            f"{'higher' if gaps[place] > 0 else 'lower'} {self.variables_[place]} "
            f"({_figure(self.means_[group, place])} against {_figure(elsewhere[place])})"
            for place in np.argsort(-np.abs(gaps), kind="stable")[:3]
            if abs(gaps[place]) >= 0.3
        ]
        text = ", ".join(traits) or "close to the other groups on every number"
        return text[0].upper() + text[1:]


def _thin(table: pd.DataFrame, groups: np.ndarray, least: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Sample the large groups of a large table, down to about `least` records each."""
    if table.size <= _MOST_CELLS:
        return table, groups
    kept = np.random.default_rng(0).random(len(table)) * np.bincount(groups)[groups] < least
    return table[kept], groups[kept]


def _moments(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Means and sample deviations, shaped (2, groups, variables); NaN where unknown."""
    grouped = pd.DataFrame(values).groupby(groups)
    return np.array([each.reindex(range(count)) for each in (grouped.mean(), grouped.std())])


def _scale_up(sizes: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers in the proportions of `sizes` that add up to `total`."""
    return np.diff(np.rint(sizes.cumsum() * (total / sizes.sum())), prepend=0).astype(int)


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"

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
    categories,
    choose,
    column,
    kind_of,
    look_up,
    number_blocks,
    number_matrix,
    numbers,
    sample,
)
from micad.detectors.base import TableDetector
from micad.detectors.clustering import (
    choose_cluster_variables,
    dissolve_small_clusters,
    find_centres,
)

ALL = "all"  # the name of the group where there is only one cluster
OTHER = "(other)"  # the name of the group of records whose `by` is blank, unseen or rare

# These four bound the time of a fit: the sample for means and deviations, and that for centres.
_MAX_CELLS = 2_000_000
_MIN_RECORDS = 1000
_CLUSTER_RECORDS = 2000
_CLUSTER_CELLS = 300_000

_CLUSTER_LIMIT = 3  # a value is cut at this many spreads, so that no sentinel draws a centre
_FLOAT_ERROR = 1e-12  # relative to a mean, so that a constant is never far from itself
_MAX_TRAITS = 3  # the most variables in a group's description
_MIN_TRAIT_GAP = 0.3  # in combined deviations. A smaller difference is not worth describing


@dataclass(eq=False, repr=False)
class PeerGroups(TableDetector):
    """Add a variable's weight for each number more than `deviations` from its group's mean.

    Attributes:
        by: The column whose values are the groups. Records whose value is blank, unseen or rare
            form the group '(other)', which is judged against the whole reference. Without `by`,
            the groups are k-means clusters of the numbers.
        count: The most clusters to make. By default, as many as give the best silhouette.
        deviations: How many standard deviations from its group's mean a value must lie to count.
        min_size: The fewest records of a group. A smaller cluster is dissolved.
        weights: The weight of each variable, which is 1 unless set.
        variables_: The names of the numbers that are judged.
        names_: The name of each group.
        sizes_: The number of reference records in each group.
        means_: Shaped (groups, variables); NaN where unknown.
        deviations_: The standard deviations, in the same shape.
        group_of_key_: With `by`, the group of each common level.
        clustered_: Without `by`, the names of the numbers on which records are clustered.
        scale_: Their centres and spreads.
        centres_: The clusters' centres, largest cluster first.
    """

    by: str | None = None
    count: Annotated[int, Field(ge=1)] | None = None
    deviations: Positive = 4.0
    min_size: Annotated[int, Field(ge=2)] = 30
    weights: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] | None = None

    def assign(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the name of each record's group, and its peer score."""
        table = self._checked_batch(X)
        groups = self._groups_of(table)
        weights = self.weights or {}
        limits = self.deviations * self.deviations_ + _FLOAT_ERROR * np.abs(self.means_)
        scores = np.zeros(len(table))
        for index, name in enumerate(self.variables_):
            distances = np.abs(numbers(table, name) - self.means_[:, index].take(groups))
            scores[distances > limits[:, index].take(groups)] += weights.get(name, 1.0)
        return np.array(self.names_, dtype=object)[groups], scores

    def profiles(self) -> list[dict[str, Any]]:
        """Return the `name`, `size`, `share`, `description` and `variables` of each group.

        `variables` maps a name to its `mean` and `deviation`, which are None where unknown. A
        group without records is left out.
        """
        check_is_fitted(self)
        return [self._profile(group) for group, size in enumerate(self.sizes_) if size]

    def _fit(self, table: pd.DataFrame) -> None:
        """Form the groups, and measure each one's means and deviations."""
        sampled = sample(table, max(_MAX_CELLS // max(table.shape[1], 1), _MIN_RECORDS))
        self.variables_ = [name for name in choose(sampled, "number") if name != self.by]
        if self.by is None:
            groups = self._fit_clusters(sampled, sampled_share=len(sampled) / len(table))
            self.sizes_ = _scale_to_total(np.bincount(groups), len(table))
            self.means_, self.deviations_ = self._measure(sampled, groups, len(self.names_))
        else:
            groups = self._fit_levels(table, self.by)
            self.sizes_ = np.bincount(groups, minlength=len(self.names_))
            # A plain sample could miss the small groups, so only the large ones are thinned.
            group_size = max(len(sampled) // len(self.names_), self.min_size)
            thinned, groups = _thin_large_groups(table, groups, group_size)
            self.means_, self.deviations_ = self._measure(thinned, groups, len(self.names_))
            # The last group, OTHER, is judged against the whole reference.
            everyone = sample(table, len(thinned))
            one_group = np.zeros(len(everyone), dtype=int)
            self.means_[-1:], self.deviations_[-1:] = self._measure(everyone, one_group, 1)
        self.threshold_ = 0.0

    def _score(self, table: pd.DataFrame) -> np.ndarray:
        """Return each record's peer score."""
        _, scores = self.assign(table)
        return scores

    def _fit_clusters(self, table: pd.DataFrame, sampled_share: float) -> np.ndarray:
        """Make groups by k-means, and return the group of each record of `table`.

        `table` is a sample, which holds the share `sampled_share` of the reference.
        """
        size = min(_CLUSTER_RECORDS, _CLUSTER_CELLS // max(len(self.variables_), 1))
        values = number_matrix(sample(table, size), self.variables_)
        scale = fit_scale(values)
        points = to_points(values, scale, _CLUSTER_LIMIT)
        chosen = choose_cluster_variables(points)
        self.clustered_ = [self.variables_[index] for index in chosen]
        self.scale_ = scale[:, chosen]
        min_size_in_sample = max(self.min_size * sampled_share * len(values) / len(table), 2)
        centres = find_centres(points[:, chosen], self.count, min_size_in_sample)

        points = to_points(number_matrix(table, self.clustered_), self.scale_, _CLUSTER_LIMIT)
        centres, groups = dissolve_small_clusters(points, centres, self.min_size)
        self.centres_ = centres[np.argsort(-np.bincount(groups), kind="stable")]
        numbered = [f"group {number}" for number in range(1, len(centres) + 1)]
        self.names_ = numbered if len(centres) > 1 else [ALL]
        return closest(points, self.centres_)

    def _fit_levels(self, table: pd.DataFrame, by: str) -> np.ndarray:
        """Make a group of each common level of `by`, and return the group of each record."""
        if kind_of(column(table, by)) == "date":
            raise InputError(
                f"Peer groups cannot go by '{by}': later batches have other dates. Name a category."
            )
        codes, spelling_of_key = categories(table[by])
        keys = list(spelling_of_key)
        sizes = np.bincount(codes[codes >= 0])
        common_codes = np.argsort(-sizes, kind="stable")[: (sizes >= self.min_size).sum()]
        self.group_of_key_ = {keys[code]: group for group, code in enumerate(common_codes)}
        self.names_ = [*(spelling_of_key[key] for key in self.group_of_key_), OTHER]
        other = len(common_codes)
        group_of_code = np.full(len(keys) + 1, other)  # a blank's code of -1 takes the last entry
        group_of_code[common_codes] = np.arange(len(common_codes))
        return group_of_code[codes]

    def _measure(
        self, table: pd.DataFrame, groups: np.ndarray, group_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and the sample deviations, each shaped (groups, variables)."""
        grouped = pd.DataFrame(number_matrix(table, self.variables_)).groupby(groups)
        means = grouped.mean().reindex(range(group_count))
        deviations = grouped.std().reindex(range(group_count))
        return np.array(means, order="C"), np.array(deviations, order="C")

    def _groups_of(self, table: pd.DataFrame) -> np.ndarray:
        """Return the index of each record's group."""
        if self.by is not None:
            other = len(self.group_of_key_)
            return look_up(column(table, self.by), self.group_of_key_, unseen=other, blank=other)
        groups = np.zeros(len(table), dtype=int)
        for rows, values in number_blocks(table, self.clustered_):
            groups[rows] = closest(to_points(values, self.scale_, _CLUSTER_LIMIT), self.centres_)
        return groups

    def _profile(self, group: int) -> dict[str, Any]:
        """Return one group's entry of `profiles`."""
        moments = zip(self.variables_, self.means_[group], self.deviations_[group], strict=True)
        return {
            "name": self.names_[group],
            "size": int(self.sizes_[group]),
            "share": float(self.sizes_[group] / self.sizes_.sum()),
            "description": self._describe(group),
            "variables": {
                name: {"mean": _none_if_nan(mean), "deviation": _none_if_nan(deviation)}
                for name, mean, deviation in moments
            },
        }

    def _describe(self, group: int) -> str:
        """Return a sentence on the few numbers in which a group differs most from the others."""
        if self.sizes_[group] == self.sizes_.sum():
            return "All records"
        if self.by is not None and group == len(self.group_of_key_):
            return f"Records whose {self.by} is blank or rare, compared with all records"
        means_elsewhere, gaps = self._compare_with_others(group)
        traits = []
        for index in np.argsort(-np.abs(gaps), kind="stable")[:_MAX_TRAITS]:
            if abs(gaps[index]) >= _MIN_TRAIT_GAP:
                direction = "higher" if gaps[index] > 0 else "lower"
                here = _format_mean(self.means_[group, index])
                elsewhere = _format_mean(means_elsewhere[index])
                traits.append(f"{direction} {self.variables_[index]} ({here} against {elsewhere})")
        text = ", ".join(traits) or "close to the other groups on every number"
        return text[0].upper() + text[1:]

    def _compare_with_others(self, group: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each variable's mean in the other groups, and this group's gap from that mean.

        A gap is signed, and in units of the combined deviation of both sides. It is 0 if unknown.
        """
        shares = np.where(np.isnan(self.deviations_), 0, self.sizes_[:, None]).astype(float)
        shares[group] = 0
        with np.errstate(invalid="ignore", divide="ignore"):
            shares /= shares.sum(axis=0)
            means = (shares * np.nan_to_num(self.means_)).sum(axis=0)
            deviations = np.sqrt((shares * np.nan_to_num(self.deviations_) ** 2).sum(axis=0))
            gaps = (self.means_[group] - means) / np.hypot(deviations, self.deviations_[group])
        return means, np.nan_to_num(gaps)


def _thin_large_groups(
    table: pd.DataFrame, groups: np.ndarray, group_size: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a large table's records and their groups, sampled down to about `group_size` each."""
    if table.size <= _MAX_CELLS:
        return table, groups
    is_drawn = (
        np.random.default_rng(0).random(len(table)) * np.bincount(groups)[groups] < group_size
    )
    return table[is_drawn], groups[is_drawn]


def _scale_to_total(sizes: np.ndarray, total: int) -> np.ndarray:
    """Return whole numbers in the proportions of `sizes` that add up to `total`."""
    return np.diff(np.rint(sizes.cumsum() * (total / sizes.sum())), prepend=0).astype(int)


def _none_if_nan(value: float) -> float | None:
    """Return a plain float, or None for NaN, which JSON cannot hold."""
    return None if np.isnan(value) else float(value)


def _format_mean(value: float) -> str:
    """Return a number as text: whole from 100 up, and else with three significant digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"

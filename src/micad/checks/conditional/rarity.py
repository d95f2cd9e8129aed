"""How rare a record is as a whole. Dates are left out, since they move on.

Models of single variables learn a cluster of like anomalies as normal. The mean distance to the
nearest record of small random subsets does not (aNNE: Ting et al., 2017).
"""

import numpy as np
import pandas as pd

from micad.checks.conditional.discretizer import Scale, places_in
from micad.checks.conditional.parameters import P
from micad.core.encoding import Variable
from micad.core.folds import content_hashes
from micad.core.kernels import kernel
from micad.core.plain import stored

_LANES = 512  # records that are measured side by side


@stored
class Sample:
    """Records as points. Distances are city-block, in which no one variable has all the say."""

    places: np.ndarray  # among the variables: the numbers, then the categories
    scales: list[Scale]
    weights: np.ndarray  # of the differences. Two levels differ by 2, as their indicators do
    points: np.ndarray  # (places, records)
    hashes: np.ndarray  # a record passes over one copy of itself
    subsets: int

    def to_points(self, raw: np.ndarray) -> np.ndarray:
        points = np.fmax(raw[self.places], -2)
        for k, scale in enumerate(self.scales):
            points[k] = _bounded_z(scale, raw[self.places[k]])
        return points.astype(np.float32)

    def distances(self, raw: np.ndarray) -> np.ndarray:
        """Return the mean distance to the nearest record of each subset."""
        out, work = np.zeros(raw.shape[1]), np.empty((2, _LANES), "f4")
        sample = self.points, self.hashes, self.weights, len(self.scales)
        nearest_in_subsets(
            self.to_points(raw), content_hashes(raw), *sample, self.subsets, work, out
        )
        return out


@stored
class Rarity:
    """rarity = weight x (numbers' share of the variables x reference's share that lies nearer)²,
    plus a steep term where the second most extreme number is beyond `P.far` usual reaches."""

    sample: Sample
    known: np.ndarray  # the reference's distances, sorted
    scales: list[Scale]  # the numbers' working scales
    reach: float  # the ninth decile of the second largest |z|
    level_reach: list[np.ndarray]  # its median in each level, since some groups are far by nature

    @classmethod
    def fit(cls, variables: list[Variable], raw: np.ndarray, weights: np.ndarray) -> "Rarity":
        """Fit on records in random order."""
        kinds = np.where(weights > 0, [variable.kind for variable in variables], "")
        numbers, categories = np.flatnonzero(kinds == "number"), np.flatnonzero(kinds == "category")
        filled = [each[~np.isnan(each)] for each in raw[numbers, : P.weighing_records]]
        filled = [each if len(each) else np.zeros(1) for each in filled]
        places, some = np.append(numbers, categories), raw[:, : P.rarity_records]
        costs = weights[places] / np.median(weights[weights > 0])
        costs[len(numbers) :] *= 2
        hashes = content_hashes(some)
        hashes[pd.Index(hashes).duplicated()] = 0
        scales = [_plain_scale(each) for each in filled]
        # A subset is a small part of any reference, or it would hold a member of every cluster.
        subsets = max(len(hashes) // int(np.clip(np.sqrt(raw.shape[1]) / 2, 2, P.subset)), 1)
        sample = Sample(places, scales, costs.astype(np.float32), np.empty(0), hashes, subsets)
        sample.points = sample.to_points(some)
        known = np.sort(sample.distances(raw[:, : P.screening_records]))
        rarity = cls(sample, known, [_working_scale(each) for each in filled], 0, [])
        second = pd.Series(rarity._second_extreme(raw))
        rarity.reach = float(second.quantile(0.9))
        for k in categories:  # a rare level has no reach of its own, nor a new one, which is last
            groups = second.groupby(raw[k])
            medians = groups.median()[groups.size() >= P.min_bin_records]
            every = np.arange(len(variables[k].keys) + 1.0)
            rarity.level_reach.append(medians.reindex(every, fill_value=0).to_numpy(np.float32))
        return rarity

    def scores(self, raw: np.ndarray) -> np.ndarray:
        nearer = places_in(self.known, self.sample.distances(raw)) / len(self.known)
        numeric = max(len(self.scales) / max(len(self.sample.places), 1), P.least_numeric)
        return P.rarity_weight * (numeric * nearer) ** 2 + self._steep(raw)

    def top_features(self, record: np.ndarray) -> list[int]:
        """Return the numbers in which a record is far out, or else up to three variables in which
        it differs most from its nearest quarter."""
        if self._steep(record[:, None])[0] > P.rarity_weight:
            pairs = zip(self.sample.places, self.scales, strict=False)
            apart = np.abs([_bounded_z(scale, record[[place]])[0] for place, scale in pairs])
            order = np.argsort(-apart, kind="stable")[:3]
            return self.sample.places[order[apart[order] > apart[order[1]] / 2]].tolist()
        sample, numbers = self.sample, len(self.scales)
        apart = sample.to_points(record[:, None]) - sample.points
        apart[numbers:] = apart[numbers:] != 0
        squares = sample.weights[:, None] * apart**2  # which single out the largest
        nearest = np.argsort(squares.sum(axis=0), kind="stable")[: len(sample.hashes) // 4 + 1]
        parts = squares[:, nearest].mean(axis=1)
        return [int(sample.places[k]) for k in np.argsort(-parts)[:3] if parts[k] >= max(parts) / 5]

    def _steep(self, raw: np.ndarray) -> np.ndarray:
        reach = np.full(raw.shape[1], self.reach)
        categories = self.sample.places[len(self.scales) :]
        for place, by_level in zip(categories, self.level_reach, strict=True):
            reach = np.maximum(reach, by_level[np.fmax(raw[place], -1).astype(int)])
        return P.far_slope * np.maximum(self._second_extreme(raw) / (reach + 1) - P.far, 0)

    def _second_extreme(self, raw: np.ndarray) -> np.ndarray:
        """One extreme number is a matter for its own model, which knows when to expect it."""
        first, second = np.zeros((2, raw.shape[1]))
        for place, scale in zip(self.sample.places, self.scales, strict=False):
            apart = np.abs(_bounded_z(scale, raw[place]))
            first, second = np.maximum(first, apart), np.maximum(second, np.minimum(first, apart))
        return second


def _bounded_z(scale: Scale, values: np.ndarray) -> np.ndarray:
    z = np.clip(scale.to_z(values), -1e9, 1e9)
    return np.where(np.isnan(z), 0, z / np.sqrt(1 + (z / P.z_limit) ** 2))


def _plain_scale(values: np.ndarray) -> Scale:
    """The median, and a winsorised standard deviation that a few sentinels cannot inflate."""
    centre = float(np.median(values))
    apart = values - centre
    if not apart.any():
        return Scale(0, centre, 0.01 * (abs(centre) or 1))
    most = 2.5 * np.quantile(np.abs(apart[apart != 0]), 0.9)
    return Scale(0, centre, max(float(np.std(np.clip(apart, -most, most))), 1e-100))


def _working_scale(values: np.ndarray) -> Scale:
    """A robust scale, widened until nine in ten of the values off its centre lie within 2."""
    scale = Scale.fit(values)
    if (apart := np.abs(scale.to_z(values))).any():
        scale.spread *= max(float(np.quantile(apart[apart > 0], 0.9)) / 2, 1)
    return scale


@kernel
def nearest_in_subsets(
    queries: np.ndarray,
    own: np.ndarray,
    points: np.ndarray,
    hashes: np.ndarray,
    weights: np.ndarray,
    numbers: int,
    subsets: int,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """`queries` is shaped as `points` is. Point k belongs to the subset k % subsets."""
    apart, least, lanes = work[0], work[1], work.shape[1]
    for first in range(0, len(out), lanes):
        some, mine = out[first : first + lanes], own[first : first + lanes]
        for subset in range(subsets):
            for k in range(subset, len(hashes), subsets):
                for i in range(len(some)):
                    apart[i] = np.float32(1e15) if mine[i] == hashes[k] else np.float32(0)
                for place in range(len(points)):
                    values, point, weight = queries[place][first:], points[place, k], weights[place]
                    most = np.float32(np.inf if place < numbers else 1)  # of two levels
                    for i in range(len(some)):
                        gap = abs(values[i] - point)
                        apart[i] += weight * (gap if gap < most else most)
                for i in range(len(some)):
                    least[i] = apart[i] if k == subset or apart[i] < least[i] else least[i]
            for i in range(len(some)):
                some[i] += least[i] / subsets

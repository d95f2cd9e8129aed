"""How rare a record is as a whole. Dates are left out, since they move on.

Models of single variables learn a cluster of like anomalies as normal. The mean distance to the
nearest record of small random subsets does not (aNNE: Ting et al., 2017).
"""

import numpy as np
import pandas as pd

from micad.checks.conditional.discretizer import searchsorted
from micad.checks.conditional.parameters import P
from micad.checks.conditional.working_scale import WorkingScale
from micad.core.encoding import UNSEEN, Variable
from micad.core.folds import content_hashes
from micad.core.kernels import kernel
from micad.core.plain import stored

_LANES = 512  # the records that are measured side by side
_BLANK_LEVEL = -2  # the coordinate of a blank category, which is neither a level nor UNSEEN
_LEVEL_DISTANCE = 2  # between two levels, as between their indicators
_SELF_DISTANCE = 1e15  # from a record to itself, so that it is never its own nearest
_MAX_Z = 1e9  # keeps squares finite

_MOST = 0.9  # the quantile that stands for "most records" in reaches and spreads
_WINSOR_LIMIT = 2.5  # a deviation is cut at this many times the distance that most stay within
_USUAL_Z = 2  # the z that most values stay within, on a scale for the steep term
_CONSTANT_SPREAD = 0.01  # the spread of a number that never varies, as a share of its value

_MAX_NAMED = 3  # the most variables that a reason names
_NEAREST_PART = 4  # a record is compared with the nearest one in so many of the sample
# A variable is named if the largest squared difference is at most this many times its own.
_NAMED_WITHIN = 5


@stored
class SubsetDistance:
    """Measures a record's mean distance to the nearest member of small subsets of the reference.

    Distances are city-block, in which no one variable has all the say.

    Attributes:
        variables: The indices of the variables that count: the numbers, and then the categories.
        scales: The scale of each of those numbers.
        weights: The weight of each of `variables` in a distance.
        points: The sampled reference records, shaped (variables, records).
        hashes: The hash of each, by which a record passes over itself; 0 for its further copies.
        subsets: The number of subsets. Point k belongs to the subset k % subsets.
    """

    variables: np.ndarray
    scales: list[WorkingScale]
    weights: np.ndarray
    points: np.ndarray
    hashes: np.ndarray
    subsets: int

    @classmethod
    def fit(
        cls, raw: np.ndarray, numbers: np.ndarray, categories: np.ndarray, weights: np.ndarray
    ) -> "SubsetDistance":
        """Return the measure for the reference `raw`, whose records are in random order.

        `numbers` and `categories` are indices of variables, and `weights` has one for every
        variable.
        """
        variables = np.append(numbers, categories)
        relative_weights = weights[variables] / np.median(weights[weights > 0])
        relative_weights[len(numbers) :] *= _LEVEL_DISTANCE
        sample = raw[:, : P.rarity_records]
        hashes = content_hashes(sample)
        hashes[pd.Index(hashes).duplicated()] = 0
        # A subset is a small part of any reference, or it would hold a member of every cluster.
        subset_size = int(np.clip(np.sqrt(raw.shape[1]) / 2, 2, P.subset))
        measure = cls(
            variables=variables,
            scales=[_linear_scale(_filled_sample(raw[number])) for number in numbers],
            weights=relative_weights.astype(np.float32),
            points=np.empty(0),
            hashes=hashes,
            subsets=max(len(hashes) // subset_size, 1),
        )
        measure.points = measure.to_points(sample)
        return measure

    @property
    def numbers(self) -> np.ndarray:
        """The indices of the numbers that count."""
        return self.variables[: len(self.scales)]

    @property
    def categories(self) -> np.ndarray:
        """The indices of the categories that count."""
        return self.variables[len(self.scales) :]

    def to_points(self, raw: np.ndarray) -> np.ndarray:
        """Return encoded records as coordinates: z for a number, and the level for a category."""
        points = np.fmax(raw[self.variables], _BLANK_LEVEL)
        for position, scale in enumerate(self.scales):
            points[position] = _bounded_z(scale, raw[self.variables[position]])
        return points.astype(np.float32)

    def distances(self, raw: np.ndarray) -> np.ndarray:
        """Return each record's mean, over the subsets, of the distance to the nearest member."""
        distances = np.zeros(raw.shape[1])
        add_subset_distances(
            queries=self.to_points(raw),
            query_hashes=content_hashes(raw),
            points=self.points,
            point_hashes=self.hashes,
            weights=self.weights,
            number_count=len(self.scales),
            subsets=self.subsets,
            buffer=np.empty((2, _LANES), np.float32),
            out=distances,
        )
        return distances

    def most_distant_variables(self, record: np.ndarray) -> list[int]:
        """Return the few variables in which one encoded record differs most from those near it."""
        differences = self.to_points(record[:, None]) - self.points
        differences[len(self.scales) :] = differences[len(self.scales) :] != 0
        squares = self.weights[:, None] * differences**2  # squares single out the largest
        nearest_first = np.argsort(squares.sum(axis=0), kind="stable")
        by_variable = squares[:, nearest_first[: len(self.hashes) // _NEAREST_PART + 1]].mean(
            axis=1
        )
        return [
            int(self.variables[position])
            for position in np.argsort(-by_variable)[:_MAX_NAMED]
            if by_variable[position] >= max(by_variable) / _NAMED_WITHIN
        ]


@stored
class RarityModel:
    """Scores how rare records are, as the sum of a gentle and a steep term.

    The gentle term is weight x (the numbers' share of the variables x the share of the reference
    that lies nearer)². The steep term starts where a record's second most extreme number is beyond
    `P.far` usual reaches. One extreme number is left to its own model, which knows when to
    expect it.

    Attributes:
        distance: The measure of distance.
        reference_distances: The distances of reference records, sorted.
        scales: The scale on which each number's extremeness is measured.
        reach: The second largest |z| that most reference records stay within.
        level_reaches: For each category, the median of that |z| in each level, since some groups
            are far out by nature. A rare level has 0, and so has a new one, which comes last.
    """

    distance: SubsetDistance
    reference_distances: np.ndarray
    scales: list[WorkingScale]
    reach: float
    level_reaches: list[np.ndarray]

    @classmethod
    def fit(cls, variables: list[Variable], raw: np.ndarray, weights: np.ndarray) -> "RarityModel":
        """Fit on encoded records in random order. Variables with a weight of 0 are left out."""
        kinds = np.array([variable.kind for variable in variables])
        numbers = np.flatnonzero((kinds == "number") & (weights > 0))
        categories = np.flatnonzero((kinds == "category") & (weights > 0))
        distance = SubsetDistance.fit(raw, numbers, categories, weights)
        scales = [_widened_scale(_filled_sample(raw[number])) for number in numbers]
        extremeness = pd.Series(_second_largest_z(raw, numbers, scales))
        return cls(
            distance=distance,
            reference_distances=np.sort(distance.distances(raw[:, : P.screening_records])),
            scales=scales,
            reach=float(extremeness.quantile(_MOST)),
            level_reaches=[
                _median_by_level(extremeness, raw[category], len(variables[category].keys))
                for category in categories
            ],
        )

    def scores(self, raw: np.ndarray) -> np.ndarray:
        """Return the rarity of each encoded record."""
        nearer = searchsorted(self.reference_distances, self.distance.distances(raw))
        nearer_share = nearer / len(self.reference_distances)
        numeric_share = len(self.scales) / max(len(self.distance.variables), 1)
        gentle = P.rarity_weight * (max(numeric_share, P.min_numeric_share) * nearer_share) ** 2
        return gentle + self._steep_term(raw)

    def rare_variables(self, record: np.ndarray) -> list[int]:
        """Return the indices of up to three variables that make one encoded record rare."""
        if self._steep_term(record[:, None])[0] <= P.rarity_weight:
            return self.distance.most_distant_variables(record)
        numbers = self.distance.numbers
        scaled = zip(numbers, self.scales, strict=True)
        sizes = np.abs([_bounded_z(scale, record[[number]])[0] for number, scale in scaled])
        largest = np.argsort(-sizes, kind="stable")[:_MAX_NAMED]
        # The two most extreme numbers, and the third if it is over half as extreme as the second.
        return numbers[largest[sizes[largest] > sizes[largest[1]] / 2]].tolist()

    def _steep_term(self, raw: np.ndarray) -> np.ndarray:
        """Return the steep term of each record, which is 0 unless two numbers are far out."""
        reach = np.full(raw.shape[1], self.reach)
        for category, by_level in zip(self.distance.categories, self.level_reaches, strict=True):
            levels = np.fmax(raw[category], UNSEEN).astype(int)  # a blank counts as a new level
            reach = np.maximum(reach, by_level[levels])
        extremeness = _second_largest_z(raw, self.distance.numbers, self.scales)
        return P.far_slope * np.maximum(extremeness / (reach + 1) - P.far, 0)


def _second_largest_z(
    raw: np.ndarray, numbers: np.ndarray, scales: list[WorkingScale]
) -> np.ndarray:
    """Return each record's second largest |z| among the variables `numbers`."""
    largest = np.zeros(raw.shape[1])
    second = np.zeros(raw.shape[1])
    for number, scale in zip(numbers, scales, strict=True):
        size = np.abs(_bounded_z(scale, raw[number]))
        second = np.maximum(second, np.minimum(largest, size))
        largest = np.maximum(largest, size)
    return second


def _median_by_level(values: pd.Series, levels: np.ndarray, level_count: int) -> np.ndarray:
    """Return the median of `values` in each level, or 0 in a rare one; then 0 for new ones."""
    groups = values.groupby(levels)
    medians = groups.median()[groups.size() >= P.min_bin_records]
    return medians.reindex(np.arange(level_count + 1.0), fill_value=0).to_numpy(np.float32)


def _filled_sample(values: np.ndarray) -> np.ndarray:
    """Return a number's first values without the blanks; a single 0 if all are blank."""
    sample = values[: P.weighing_records]
    sample = sample[~np.isnan(sample)]
    return sample if len(sample) else np.zeros(1)


def _bounded_z(scale: WorkingScale, values: np.ndarray) -> np.ndarray:
    """Return z, bent smoothly so that it stays within `P.z_limit`; 0 for a blank."""
    z = np.clip(scale.to_z(values), -_MAX_Z, _MAX_Z)
    return np.where(np.isnan(z), 0, z / np.sqrt(1 + (z / P.z_limit) ** 2))


def _linear_scale(values: np.ndarray) -> WorkingScale:
    """Return a scale without asinh, on a standard deviation that a few sentinels cannot inflate."""
    centre = float(np.median(values))
    differences = values - centre
    if not differences.any():
        return WorkingScale(knee=0, centre=centre, spread=_CONSTANT_SPREAD * (abs(centre) or 1))
    limit = _WINSOR_LIMIT * np.quantile(np.abs(differences[differences != 0]), _MOST)
    spread = float(np.std(np.clip(differences, -limit, limit)))
    return WorkingScale(knee=0, centre=centre, spread=max(spread, 1e-100))


def _widened_scale(values: np.ndarray) -> WorkingScale:
    """Return the working scale, widened until most values off its centre have a |z| within 2."""
    scale = WorkingScale.fit(values)
    sizes = np.abs(scale.to_z(values))
    if sizes.any():
        scale.spread *= max(float(np.quantile(sizes[sizes > 0], _MOST)) / _USUAL_Z, 1)
    return scale


@kernel
def add_subset_distances(
    queries: np.ndarray,
    query_hashes: np.ndarray,
    points: np.ndarray,
    point_hashes: np.ndarray,
    weights: np.ndarray,
    number_count: int,
    subsets: int,
    buffer: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` each query's mean, over the subsets, of the distance to the nearest point.

    Args:
        queries: Coordinates, shaped (variables, queries).
        query_hashes: A query passes over the point with the same hash.
        points: Coordinates, shaped (variables, points). Point k is in the subset k % subsets.
        point_hashes: One for each point.
        weights: The weight of each variable.
        number_count: The first so many variables are numbers. The others differ by 0 or 1.
        subsets: The number of subsets.
        buffer: Work space, shaped (2, the queries to measure side by side).
        out: One for each query.
    """
    distance = buffer[0]
    nearest = buffer[1]
    lanes = buffer.shape[1]
    for first in range(0, len(out), lanes):
        block = out[first : first + lanes]
        hashes = query_hashes[first : first + lanes]
        for subset in range(subsets):
            for point in range(subset, len(point_hashes), subsets):
                for i in range(len(block)):
                    is_itself = hashes[i] == point_hashes[point]
                    distance[i] = np.float32(_SELF_DISTANCE) if is_itself else np.float32(0)
                for variable in range(len(points)):
                    coordinates = queries[variable][first:]
                    coordinate = points[variable, point]
                    weight = weights[variable]
                    max_gap = np.float32(np.inf if variable < number_count else 1)
                    for i in range(len(block)):
                        gap = abs(coordinates[i] - coordinate)
                        distance[i] += weight * (gap if gap < max_gap else max_gap)
                for i in range(len(block)):
                    is_nearer = point == subset or distance[i] < nearest[i]
                    nearest[i] = distance[i] if is_nearer else nearest[i]
            for i in range(len(block)):
                block[i] += nearest[i] / subsets

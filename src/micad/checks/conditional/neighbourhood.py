"""Distances from records to a bounded sample of the reference.

The nearest neighbour within each of many small random subsets measures a wide neighbourhood
without any sorting, as in aNNE (Ting et al., 2017).
"""

import numpy as np

from micad.checks.conditional.axis import Scale
from micad.core.encoding import content_hashes
from micad.core.kernels import kernel
from micad.core.plain import stored


@stored
class Neighbourhood:
    """Numbers differ by their scaled distance, and categories by a fixed cost where they differ."""

    numbers: np.ndarray  # places among the variables
    levels: np.ndarray
    scales: list[Scale]
    stretch: np.ndarray  # of each number: the root of its weight
    costs: np.ndarray
    limit: float  # scaled numbers level off here
    subsets: np.ndarray  # their sizes, as rising powers of two
    points: np.ndarray  # (numbers + levels, records)
    hashes: np.ndarray

    def settle(self, raw: np.ndarray) -> None:
        """Take these records as the sample. Each passes over one copy of itself, and no more."""
        hashes = content_hashes(raw)
        first = np.isin(np.arange(len(hashes)), np.unique(hashes, return_index=True)[1])
        self.points, self.hashes = self._points(raw), np.where(first, hashes, np.uint64(0))

    def distances(self, raw: np.ndarray) -> np.ndarray:
        """Return the mean distance to a subset's nearest record, shaped (sizes, records)."""
        queries = np.ascontiguousarray(self._points(raw).T)
        return _nearest(
            queries, content_hashes(raw), self.points, self.hashes, self.costs, self.subsets
        )

    def second_furthest(self, raw: np.ndarray) -> np.ndarray:
        """Return how far from its centre each record's second most extreme number lies."""
        first, second = np.zeros((2, raw.shape[1]), np.float32)
        for apart in np.abs(self._points(raw)[: len(self.numbers)]):
            first, second = np.maximum(first, apart), np.maximum(second, np.minimum(first, apart))
        return second

    def oddest(self, record: np.ndarray) -> list[int]:
        """Return up to three variables in which an encoded record differs most from its like."""
        apart = self._points(record[:, None]) - self.points
        squares = apart**2
        squares[len(self.numbers) :] = (apart[len(self.numbers) :] != 0) * self.costs[:, None]
        nearest = np.argsort(squares.sum(axis=0), kind="stable")[: len(self.hashes) // 4 + 1]
        parts, places = squares[:, nearest].mean(axis=1), np.append(self.numbers, self.levels)
        return [int(places[k]) for k in np.argsort(-parts)[:3] if parts[k] >= parts.max() / 5]

    def _points(self, raw: np.ndarray) -> np.ndarray:
        points = np.empty((len(self.numbers) + len(self.levels), raw.shape[1]), np.float32)
        for k, (place, scale) in enumerate(zip(self.numbers, self.scales, strict=True)):
            z = np.clip(scale.to_z(raw[place]), -1e9, 1e9)
            z = np.where(np.isnan(z), 0, z / np.sqrt(1 + (z / self.limit) ** 2))
            points[k] = self.stretch[k] * z
        points[len(self.numbers) :] = np.nan_to_num(raw[self.levels], nan=-2)
        return points


@kernel
def _nearest(
    queries: np.ndarray,
    own: np.ndarray,
    points: np.ndarray,
    hashes: np.ndarray,
    costs: np.ndarray,
    subsets: np.ndarray,
) -> np.ndarray:
    """Each halving of the distances, by the lesser of each pair, doubles the subsets' size."""
    count, numbers = points.shape[1], len(points) - len(costs)
    out = np.zeros((len(subsets), len(queries)))
    squares = np.empty(count, np.float32)
    for i in range(len(queries)):
        for k in range(count):
            squares[k] = np.float32(1e30) if hashes[k] == own[i] else np.float32(0)
        for place in range(numbers):
            value, values = queries[i, place], points[place]
            for k in range(count):
                squares[k] += (values[k] - value) * (values[k] - value)
        for place in range(numbers, len(points)):
            value, values, cost = queries[i, place], points[place], costs[place - numbers]
            for k in range(count):
                squares[k] += cost if values[k] != value else np.float32(0)
        size, subset = count, 1
        for wanted in range(len(subsets)):
            while subset < subsets[wanted]:
                half = size // 2
                near, far = squares[: size - half], squares[size - half : size]
                for k in range(half):
                    near[k] = far[k] if far[k] < near[k] else near[k]
                size, subset = size - half, 2 * subset
            for k in range(size):
                out[wanted, i] += np.sqrt(squares[k] if squares[k] < 1e29 else 0) / size
    return out

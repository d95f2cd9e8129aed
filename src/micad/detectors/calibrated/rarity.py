"""How far a whole record lies from the reference, at several widths of neighbourhood.

Models of single variables learn a cluster of like anomalies as normal; a wide neighbourhood does
not. The nearest neighbour within many small random subsets of the reference measures a wide one
without sorting, as in aNNE (Ting et al., 2017).
"""

import numpy as np
from numba import njit

from micad.detectors.calibrated.knobs import K
from micad.detectors.encoding import Variable, content_hashes
from micad.detectors.plain import stored

_WIDTHS = (4, 5, 7)  # subsets of 32, 64 and 256 records


@stored
class Rarity:
    """A bounded sample of the reference as points. Dates are left out, since they move on."""

    numbers: np.ndarray  # places among the variables
    levels: np.ndarray
    scales: np.ndarray  # (3, numbers): the centre, the spread, and the root of the weight
    costs: np.ndarray  # of a mismatch in each category
    points: np.ndarray  # (numbers + levels, records)
    hashes: np.ndarray  # of records that stand only for themselves; else 0
    usual: float  # the median log distance in the reference
    high: float  # its ninth decile

    @classmethod
    def fit(cls, variables: list[Variable], raw: np.ndarray, weights: np.ndarray) -> "Rarity":
        kinds = np.array([variable.kind for variable in variables])
        numbers, levels = (
            np.flatnonzero((kinds == k) & (weights > 0)) for k in ("number", "category")
        )
        relative = weights / max(weights[weights > 0].mean(), 1e-9) if weights.any() else weights
        scales = np.array([_scale(raw[place]) for place in numbers]).reshape(-1, 2).T
        scales = np.vstack([scales, np.sqrt(relative[numbers])])
        costs = np.array([relative[place] * _mismatch_cost(raw[place]) for place in levels])
        kept = raw[:, : 2048 if raw.shape[1] <= 10_000 else 512]
        hashes = content_hashes(kept)
        rarity = cls(numbers, levels, scales, costs.astype(np.float32), np.empty(0), hashes, 0, 0)
        rarity.points = rarity._points(kept)
        # A record passes over one copy of itself, and meets the others.
        first = np.unique(hashes, return_index=True)[1]
        rarity.hashes = np.where(np.isin(np.arange(len(hashes)), first), hashes, np.uint64(0))
        rarity.usual, rarity.high = np.quantile(rarity._log_distances(raw[:, :4000]), [0.5, 0.9])
        return rarity

    def scores(self, raw: np.ndarray) -> np.ndarray:
        """Return a gentle term that orders ordinary records, plus a steep one for the far out."""
        logs = self._log_distances(raw)
        far_out = np.maximum(
            (logs - self.high) / (self.high - self.usual + K("rf", 0.1)) - K("rs", 2.5), 0
        )
        return K("ra", 1.0) * np.logaddexp(0, 2 * (logs - self.high)) / 2 + K("rb", 1.5) * far_out

    def oddest(self, record: np.ndarray) -> list[int]:
        """Return up to three variables in which an encoded record differs most from its like."""
        apart = self._points(record[:, None]) - self.points
        squares = apart**2
        squares[len(self.numbers) :] = (apart[len(self.numbers) :] != 0) * self.costs[:, None]
        nearest = np.argsort(squares.sum(axis=0), kind="stable")[: max(len(self.hashes) // 16, 5)]
        parts = squares[:, nearest].mean(axis=1)
        places = np.append(self.numbers, self.levels)
        return [int(places[k]) for k in np.argsort(-parts)[:3] if parts[k] >= parts.max() / 5]

    def _log_distances(self, raw: np.ndarray) -> np.ndarray:
        points = np.ascontiguousarray(self._points(raw).T)
        distances = _nearest(points, content_hashes(raw), self.points, self.hashes, self.costs)
        return sum(np.log(width + 0.02) for width in distances) / len(distances)

    def _points(self, raw: np.ndarray) -> np.ndarray:
        centre, spread, weight = self.scales[:, :, None]
        z = np.nan_to_num((raw[self.numbers] - centre) / spread)
        z = weight * 20 * np.arcsinh(z / 20)
        return np.vstack([z, np.nan_to_num(raw[self.levels], nan=-2)]).astype(np.float32)


def _scale(values: np.ndarray) -> tuple[float, float]:
    """The median, and a standard deviation that a few sentinels cannot inflate."""
    values = values[~np.isnan(values)]
    if not len(values):
        return 0.0, 1.0
    centre = float(np.median(values))
    apart = np.abs(values - centre)
    if not apart.any():
        return centre, 0.01 * (abs(centre) or 1)
    spread = np.minimum(apart, K("clip", 5) * np.quantile(apart[apart > 0], 0.9))
    return centre, max(float(np.std(spread * np.sign(values - centre))), 1e-100)


def _mismatch_cost(values: np.ndarray) -> float:
    """Less for a category of many levels, where records differ as a rule."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return 2 * min(1.0, 5 * float(shares @ shares))


@njit(cache=True, nogil=True, error_model="numpy")
def _nearest(
    queries: np.ndarray, own: np.ndarray, points: np.ndarray, hashes: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """The mean distance to the nearest point of a subset, for subsets that double in size."""
    count, numbers = points.shape[1], len(points) - len(costs)
    out = np.zeros((len(_WIDTHS), len(queries)))
    squares = np.empty(count, np.float32)
    for i in range(len(queries)):
        for k in range(count):
            squares[k] = 0
        for place in range(numbers):
            value, values = queries[i, place], points[place]
            for k in range(count):
                squares[k] += (values[k] - value) * (values[k] - value)
        for place in range(numbers, len(points)):
            value, values, cost = queries[i, place], points[place], costs[place - numbers]
            for k in range(count):
                squares[k] += cost * np.float32(values[k] != value)
        for k in range(count):
            squares[k] = np.float32(1e30) if hashes[k] == own[i] else squares[k]
        size, width = count, 0
        for halving in range(_WIDTHS[-1] + 1):
            half = size // 2
            near, far = squares[: size - half], squares[size - half : size]
            for k in range(half):
                near[k] = far[k] if far[k] < near[k] else near[k]
            size -= half
            if halving == _WIDTHS[width]:
                for k in range(size):
                    out[width, i] += np.sqrt(squares[k] if squares[k] < 1e29 else 0) / size
                width += 1
    return out

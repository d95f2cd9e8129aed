"""Finding the known values that lie a few keystrokes from others, in linear time."""

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

_FEW = 250  # known values, up to which all are compared
_WINDOW = 6  # known values on each side of a value, in each order
_SORTED_BY = "U32"  # the first letters
_AT_ONCE = 20_000


class Neighbours:
    """The `known` values, with their `counts`, sorted forwards and backwards."""

    def __init__(self, known: list[str], counts: np.ndarray) -> None:
        self._known, self._counts = np.array(known, dtype=object), counts
        self._lengths = np.fromiter(map(len, known), int, len(known))
        self._orders = [(np.argsort(each, kind="stable"), each) for each in _both_ways(known)]

    def nearest(self, values: list[str], least: np.ndarray | None = None) -> pd.DataFrame:
        """Return, for each `value` that has one, the known `target` that it may be a slip of.

        Both are places. `edits` counts insertions, deletions, substitutions and transpositions,
        and `rivals` the targets that are as close. Of those, the commonest is taken. A target
        needs more than the value's `least` count.
        """
        least = np.full(len(values), -np.inf) if least is None else least
        starts = range(0, max(len(values), 1), _AT_ONCE)
        pairs = np.hstack([self._close(values[k : k + _AT_ONCE], least[k:], k) for k in starts])
        value, edits, _, target = np.unique(pairs, axis=1)  # a value's best comes first
        _, first, owner = np.unique(value, return_index=True, return_inverse=True)
        rivals = np.bincount(owner[edits == edits[first][owner]])
        best = {"value": value[first], "target": target[first], "edits": edits[first]}
        return pd.DataFrame({**best, "rivals": rivals})

    def _close(self, values: list[str], least: np.ndarray, start: int) -> np.ndarray:
        """Rows of values, edits, their targets' counts made negative, and targets."""
        value, target = self._candidates(values)
        lengths = np.fromiter(map(len, values), int, len(values))
        allowed = np.maximum(lengths // 4, 1)
        possible = np.abs(self._lengths[target] - lengths[value]) <= allowed[value]
        possible &= self._counts[target] > least[value]
        value, target = value[possible], target[possible]
        ours = np.array(values, dtype=object)[value]
        edits = cpdist(ours, self._known[target], scorer=OSA.distance) if len(value) else value
        pairs = np.array([start + value, edits, -self._counts[target], target], dtype=np.int64)
        return pairs[:, (edits > 0) & (edits <= allowed[value])]

    def _candidates(self, values: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """All pairs, or by the sorted neighbourhood method (Hernandez and Stolfo, 1995).

        A slip leaves the longer of a value's two ends whole, so the target is sorted next to it,
        forwards or backwards. That depends on the known values alone, and not on the batch.
        """
        if len(self._known) <= _FEW:
            value, target = np.indices((len(values), len(self._known)))
            return value.ravel(), target.ravel()
        targets = []
        for (order, theirs), ours in zip(self._orders, _both_ways(values), strict=True):
            places = theirs.searchsorted(ours, sorter=order)[:, None] + np.arange(-_WINDOW, _WINDOW)
            targets.append(order.take(places, mode="clip"))
        return np.repeat(np.arange(len(values)), 4 * _WINDOW), np.hstack(targets).ravel()


def _both_ways(texts: list[str]) -> list[np.ndarray]:
    return [np.array(each, _SORTED_BY) for each in (texts, [text[::-1] for text in texts])]

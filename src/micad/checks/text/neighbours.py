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
        pairs = pd.concat(
            self._close(values[start : start + _AT_ONCE], least[start:], start)
            for start in range(0, max(len(values), 1), _AT_ONCE)
        ).reset_index(drop=True)
        pairs = pairs[pairs["edits"] == pairs.groupby("value")["edits"].transform("min")]
        pairs = pairs.assign(rivals=pairs.groupby("value")["edits"].transform("size"))
        pairs = pairs.sort_values(["count", "target"], ascending=[False, True])
        return pairs.drop_duplicates("value")

    def _close(self, values: list[str], least: np.ndarray, start: int) -> pd.DataFrame:
        value, target = self._candidates(values)
        lengths = np.fromiter(map(len, values), int, len(values))
        allowed = np.maximum(lengths // 4, 1)
        possible = np.abs(self._lengths[target] - lengths[value]) <= allowed[value]
        possible &= self._counts[target] > least[value]
        value, target = value[possible], target[possible]
        ours = np.array(values, dtype=object)[value]
        edits = cpdist(ours, self._known[target], scorer=OSA.distance) if len(value) else value
        pairs = {"value": start + value, "target": target, "edits": edits}
        pairs["count"] = self._counts[target]
        return pd.DataFrame(pairs)[(edits > 0) & (edits <= allowed[value])].drop_duplicates()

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

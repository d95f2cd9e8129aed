"""Finding the known values that lie a few keystrokes from others, in linear time."""

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

_CHARACTERS_PER_EDIT = 4  # a value may be one edit away for each so many, and always one
_RIVAL_ONE_IN = 10  # a known value that is so much rarer than another is no rival to it
# These bound the time and the memory.
_FEW = 250  # known values, up to which all are compared
_WINDOW = 6  # known values on each side of a value, in each order
_SORT_TYPE = "U32"  # values are sorted by their first 32 characters
_AT_ONCE = 20_000  # values


class Neighbours:
    """An index of the `known` values, sorted forwards and backwards, with their `counts`."""

    def __init__(self, known: list[str], counts: np.ndarray) -> None:
        self._known = np.array(known, dtype=object)
        self._counts = counts
        self._lengths = _lengths(known)
        self._sort_keys = _forwards_and_backwards(known)
        self._orders = [np.argsort(keys, kind="stable") for keys in self._sort_keys]

    def nearest(self, values: list[str], least: np.ndarray | None = None) -> pd.DataFrame:
        """Return the closest known value for each of the `values` that has one a few edits away.

        Args:
            least: For each value, the count that a known value must exceed to be considered.

        Returns:
            The place of the `value`; that of its known `target`; the `edits` between them, which
            are insertions, deletions, substitutions and transpositions; and the number of `rivals`
            that are as close and not far rarer, the target included, which is the commonest.
        """
        if least is None:
            least = np.full(len(values), -np.inf)
        chunks = [
            self._close_pairs(values[start : start + _AT_ONCE], least[start:], start)
            for start in range(0, max(len(values), 1), _AT_ONCE)
        ]
        # This sorts each value's best pair first, and drops a pair that both orders gave.
        value, edits, negative_count, target = np.unique(np.hstack(chunks), axis=1)
        _, best, owner = np.unique(value, return_index=True, return_inverse=True)
        is_as_close = edits == edits[best][owner]
        is_common_enough = _RIVAL_ONE_IN * negative_count <= negative_count[best][owner]
        rivals = np.bincount(owner[is_as_close & is_common_enough])
        return pd.DataFrame(
            {"value": value[best], "target": target[best], "edits": edits[best], "rivals": rivals}
        )

    def _close_pairs(self, values: list[str], least: np.ndarray, start: int) -> np.ndarray:
        """Return the pairs of a value and a known target that are few enough edits apart.

        The result is shaped (4, pairs): the value's place counted from `start`, the edits, the
        target's count made negative, and the target's place.
        """
        value, target = self._candidates(values)
        lengths = _lengths(values)
        allowed = np.maximum(lengths // _CHARACTERS_PER_EDIT, 1)
        is_possible = np.abs(self._lengths[target] - lengths[value]) <= allowed[value]
        is_possible &= self._counts[target] > least[value]
        value, target = value[is_possible], target[is_possible]
        if not len(value):
            return np.empty((4, 0), np.int64)
        texts = np.array(values, dtype=object)[value]
        edits = cpdist(texts, self._known[target], scorer=OSA.distance)
        pairs = np.array([start + value, edits, -self._counts[target], target], dtype=np.int64)
        return pairs[:, (edits > 0) & (edits <= allowed[value])]

    def _candidates(self, values: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs to compare, as places among the `values` and among the known ones.

        They are all pairs, or those of the sorted neighbourhood method (Hernandez and Stolfo,
        1995). A slip leaves the longer of a value's two ends whole, so the target is sorted next to
        it, forwards or backwards. That depends on the known values alone, and not on the batch.
        """
        if len(self._known) <= _FEW:
            value, target = np.indices((len(values), len(self._known)))
            return value.ravel(), target.ravel()
        windows = []
        directions = zip(
            self._sort_keys, self._orders, _forwards_and_backwards(values), strict=True
        )
        for known_keys, order, keys in directions:
            places = known_keys.searchsorted(keys, sorter=order)
            windows.append(order.take(places[:, None] + np.arange(-_WINDOW, _WINDOW), mode="clip"))
        targets = np.hstack(windows)
        return np.repeat(np.arange(len(values)), targets.shape[1]), targets.ravel()


def _lengths(texts: list[str]) -> np.ndarray:
    """Return the number of characters of each text."""
    return np.fromiter(map(len, texts), int, len(texts))


def _forwards_and_backwards(texts: list[str]) -> list[np.ndarray]:
    """Return two arrays of sort keys: the texts, and the texts reversed."""
    return [np.array(texts, _SORT_TYPE), np.array([text[::-1] for text in texts], _SORT_TYPE)]

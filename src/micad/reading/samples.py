"""A bounded, repeatable sample of a column's filled cells, drawn from all of its rows."""

import numpy as np
import pyarrow as pa

from micad.reading.cells import MIXED, as_text, flags, is_numeric, is_text


class Sample:
    """The filled cells with the smallest random keys, in their order in the table."""

    def __init__(self, width: int) -> None:
        self.size = min(max(2_000_000 // max(width, 1), 2_000), 50_000)
        self.values: pa.Array = pa.array([], pa.string())
        self.typed = np.empty(0, bool)  # which of the values were not written as text
        self.filled = 0
        self.separator: str | None = None  # of the file, where the cells came from delimited text
        self.categorical = False  # whether the user declared it so, with a pandas dtype
        self._bytes = max(200_000_000 // max(width, 20), 100_000)
        self._keys = np.empty(0)
        self._cut = 1.0
        self._random, self._file = np.random.default_rng(0), 0

    @property
    def texts(self) -> pa.Array:
        """The values that were written as text."""
        return as_text(self.values.filter(~self.typed))

    def add(self, array: pa.Array, file: int = 0) -> None:
        """Take in the next cells, as a tidy array. Each `file` has its own keys, wherever read."""
        if file != self._file:
            self._random, self._file = np.random.default_rng(file), file
        count = len(array) - array.null_count
        if not count:
            return
        keys = self._random.random(count)
        kept = np.flatnonzero(keys <= self._cut)
        fresh = array.take(
            np.flatnonzero(flags(array.is_valid()))[kept] if array.null_count else kept
        )
        typed = np.full(len(fresh), not is_text(fresh))
        if fresh.type == MIXED:
            typed, fresh = flags(fresh.field("number").is_valid()), as_text(fresh)
        self._take_in(fresh, keys[kept], typed, count)

    def merge(self, later: "Sample") -> None:
        self.separator = later.separator
        if later.filled:
            self._take_in(later.values, later._keys, later.typed, later.filled)

    def _take_in(self, fresh: pa.Array, keys: np.ndarray, typed: np.ndarray, count: int) -> None:
        parts = [self.values, fresh] if self.filled else [fresh]
        if parts[0].type != parts[-1].type:
            numeric = all(map(is_numeric, parts))
            parts = [p.cast(pa.float64(), safe=False) if numeric else as_text(p) for p in parts]
        self.values, self._keys = pa.concat_arrays(parts), np.append(self._keys, keys)
        self.typed = np.append(self.typed, typed)
        self.filled += count
        size = min(self.size, max(self._bytes * len(self._keys) // (self.values.nbytes + 1), 50))
        if len(self._keys) > size:
            self._cut = np.partition(self._keys, size - 1)[size - 1]
            kept = self._keys <= self._cut
            self.values, self._keys = self.values.filter(kept), self._keys[kept]
            self.typed = self.typed[kept]

    def distinct_share(self, values: pa.Array) -> float:
        """Estimate the share of distinct cells in the whole column from `values` of the sample.

        The values that the sample missed are judged from those that it holds once and twice.
        """
        counts = np.asarray(values.value_counts().field("counts"))
        once, twice = (counts == 1).sum(), (counts == 2).sum()
        drawn = len(self.values) / self.filled
        missed = once**2 / (2 * twice + once * drawn / (1 - drawn)) if once and drawn < 1 else 0
        return float((len(counts) + missed) * drawn / len(values))

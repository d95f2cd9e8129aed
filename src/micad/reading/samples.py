"""A bounded, repeatable sample of a column's filled cells, drawn from all of its rows."""

import numpy as np
import pyarrow as pa

from micad.reading.cells import as_text, is_numeric


class Sample:
    """The filled cells with the smallest random keys, in their order in the table."""

    def __init__(self, width: int) -> None:
        self.size = min(max(2_000_000 // max(width, 1), 2_000), 50_000)
        self.values: pa.Array = pa.array([], pa.string())
        self.filled = 0
        self.separator: str | None = None  # of the file, where the cells came from delimited text
        self.categorical = False  # whether the user declared it so, with a pandas dtype
        self._keys = np.empty(0)
        self._cut = 1.0
        self._random = np.random.default_rng(0)

    def add(self, array: pa.Array) -> None:
        """Take in the next cells, as a tidy array."""
        array = array.drop_null()
        if not len(array):
            return
        keys = self._random.random(len(array))
        kept = keys <= self._cut
        parts = [self.values, array.filter(kept)] if self.filled else [array]
        if parts[0].type != parts[-1].type:
            numeric = all(map(is_numeric, parts))
            parts = [p.cast(pa.float64(), safe=False) if numeric else as_text(p) for p in parts]
        self.values, self._keys = pa.concat_arrays(parts), np.append(self._keys, keys[kept])
        self.filled += len(array)
        if len(self._keys) > self.size:
            self._cut = np.partition(self._keys, self.size - 1)[self.size - 1]
            kept = self._keys <= self._cut
            self.values, self._keys = self.values.filter(kept), self._keys[kept]

    def distinct_share(self, values: pa.Array) -> float:
        """Estimate the share of distinct cells in the whole column from `values` of the sample.

        The values that the sample missed are judged from those that it holds once and twice.
        """
        counts = np.asarray(values.value_counts().field("counts"))
        once, twice = (counts == 1).sum(), (counts == 2).sum()
        drawn = len(self.values) / self.filled
        missed = once**2 / (2 * twice + once * drawn / (1 - drawn)) if once and drawn < 1 else 0
        return float((len(counts) + missed) * drawn / len(values))

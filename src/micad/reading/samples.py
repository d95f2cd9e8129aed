"""A bounded, repeatable sample of a column's filled cells, drawn from all of its rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from micad.reading.cells import MIXED, as_text, flags, is_numeric, is_text, tidy


class _Drawn(NamedTuple):
    values: pa.Array
    typed: np.ndarray  # which of the values were not written as text
    keys: np.ndarray


class Sample:
    """The filled cells with the smallest random keys, in their order in the table.

    Each file has its own `seed`, so that the sample is the same wherever the files are read.
    """

    def __init__(self, width: int, seed: int = 0, separator: str | None = None) -> None:
        self.filled = 0
        self.types: set[pa.DataType] = set()  # in which the cells came
        self.separator = separator  # of the file, where the cells came from delimited text
        self.categorical = False  # whether the user declared it so, with a pandas dtype
        self._size = min(max(2_000_000 // max(width, 1), 2_000), 50_000)
        self._bytes = max(200_000_000 // max(width, 20), 100_000)
        self._random, self._cut = np.random.default_rng(seed), 1.0
        self._kept = _Drawn(pa.array([], pa.string()), np.empty(0, bool), np.empty(0))
        self._fresh: list[_Drawn] = []  # trimming costs as much for a few cells as for many

    @property
    def values(self) -> pa.Array:
        return self._trimmed().values

    @property
    def typed(self) -> np.ndarray:
        return self._trimmed().typed

    @property
    def texts(self) -> pa.Array:
        """The values that were written as text."""
        return as_text(self.values.filter(~self.typed))

    def add(self, cells: pa.Array) -> None:
        """Take in the next cells of the same file."""
        if cells.null_count < len(cells):
            self.types.add(cells.type)
        cells = tidy(cells)
        keys = self._random.random(len(cells) - cells.null_count)
        kept = np.flatnonzero(keys <= self._cut)
        rows = np.flatnonzero(flags(cells.is_valid()))[kept] if cells.null_count else kept
        fresh, typed = cells.take(rows), np.full(len(rows), not is_text(cells))
        if fresh.type == MIXED:
            typed, fresh = flags(fresh.field("number").is_valid()), as_text(fresh)
        self._take_in(_Drawn(fresh, typed, keys[kept]), len(keys))

    def merge(self, later: "Sample") -> None:
        """Take in the sample of a later file."""
        self.types, self.separator = self.types | later.types, later.separator
        self._take_in(later._trimmed(), later.filled)

    def _take_in(self, drawn: _Drawn, filled: int) -> None:
        self.filled += filled
        self._fresh += [drawn] if len(drawn.keys) else []
        count, size = np.sum([(0, 0), *((len(v), v.nbytes) for v, *_ in self._fresh)], axis=0)
        if count > self._size or size > self._bytes or len(self._fresh) > 20:
            self._trimmed()

    def _trimmed(self) -> _Drawn:
        """Join what was drawn, and drop the largest keys until it is within its bounds."""
        if not self._fresh:
            return self._kept
        drawn = [self._kept, *self._fresh] if len(self._kept.keys) else self._fresh
        parts, *rest = zip(*drawn, strict=True)
        if len({part.type for part in parts}) > 1:
            numeric = all(map(is_numeric, parts))
            parts = [p.cast(pa.float64(), safe=False) if numeric else as_text(p) for p in parts]
        values, (typed, keys) = pa.concat_arrays(parts), map(np.concatenate, rest)
        size = min(self._size, max(self._bytes * len(keys) // (values.nbytes + 1), 50))
        if len(keys) > size:
            self._cut = np.partition(keys, size - 1)[size - 1]
            kept = keys <= self._cut
            values, typed, keys = values.filter(kept), typed[kept], keys[kept]
        self._kept, self._fresh = _Drawn(values, typed, keys), []
        return self._kept

    def distinct_share(self, values: pa.Array) -> float:
        """Estimate the share of distinct cells in the whole column from `values` of the sample.

        The values that the sample missed are judged from those that it holds once and twice.
        """
        counts = np.asarray(values.value_counts().field("counts"))
        once, twice = (counts == 1).sum(), (counts == 2).sum()
        drawn = len(self.values) / self.filled
        missed = once**2 / (2 * twice + once * drawn / (1 - drawn)) if once and drawn < 1 else 0
        return float((len(counts) + missed) * drawn / len(values))

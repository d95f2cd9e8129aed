"""A bounded, repeatable sample of a column's filled cells, drawn from all of its rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from micad.reading.arrays import MIXED, is_numeric, is_text, to_mask
from micad.reading.cells import as_text, tidy

# The samples of a table share these budgets, so that a wide table needs little more memory.
_CELLS_PER_TABLE = 2_000_000
_BYTES_PER_TABLE = 200_000_000
# The bounds on one column's share of them.
_MIN_CELLS = 2_000
_MAX_CELLS = 50_000
_MIN_BYTES = 100_000
_MAX_BYTES = 10_000_000
_MIN_LONG_CELLS = 50  # these stay, however long their text is
# Trimming costs as much for a few cells as for many, so this many draws may wait for it.
_MAX_PENDING_DRAWS = 20


class _Draw(NamedTuple):
    """Some sampled cells.

    Attributes:
        values: The cells, none of them null.
        is_typed: Which of them came as a number or a date, and not as text.
        keys: Each one's random key, from 0 to 1.
    """

    values: pa.Array
    is_typed: np.ndarray
    keys: np.ndarray


class ColumnSample:
    """A uniform sample of a column's filled cells, in their order in the table.

    Each cell gets a random key, and those with the smallest keys stay. Two samples can therefore
    be merged into the sample of both files.

    Args:
        width: The number of columns in the table, which sets the sample's size.
        seed: Each file has its own, so that the sample is the same wherever the files are read.
        separator: The separator of the file, if it is delimited text.

    Attributes:
        filled_count: The number of filled cells in the whole column.
        cell_types: The Arrow types in which they came.
        is_categorical: Whether the user declared the column so, with a pandas dtype.
    """

    def __init__(self, width: int, seed: int = 0, separator: str | None = None) -> None:
        self.filled_count = 0
        self.cell_types: set[pa.DataType] = set()
        self.separator = separator
        self.is_categorical = False
        width = max(width, 1)
        self._max_cells = min(max(_CELLS_PER_TABLE // width, _MIN_CELLS), _MAX_CELLS)
        self._max_bytes = min(max(_BYTES_PER_TABLE // width, _MIN_BYTES), _MAX_BYTES)
        self._random = np.random.default_rng(seed)
        self._largest_key = 1.0  # a cell with a larger one cannot enter the sample any more
        self._trimmed = _Draw(pa.array([], pa.string()), np.empty(0, bool), np.empty(0))
        self._pending: list[_Draw] = []

    @property
    def values(self) -> pa.Array:
        """The sampled cells, tidy and without nulls. They are text if their types differed."""
        return self._trim().values

    @property
    def is_typed(self) -> np.ndarray:
        """A mask of the `values` that came as a number or a date, and not as text."""
        return self._trim().is_typed

    @property
    def texts(self) -> pa.Array:
        """Those of the `values` that were written as text."""
        return as_text(self.values.filter(~self.is_typed))

    def add(self, cells: pa.Array) -> None:
        """Sample the next cells of the same file, which are a plain array."""
        if cells.null_count < len(cells):
            self.cell_types.add(cells.type)
        cells = tidy(cells)
        keys = self._random.random(len(cells) - cells.null_count)
        chosen = np.flatnonzero(keys <= self._largest_key)  # among the filled cells
        rows = np.flatnonzero(to_mask(cells.is_valid()))[chosen] if cells.null_count else chosen
        values = cells.take(rows)
        if values.type == MIXED:
            is_typed = to_mask(values.field("number").is_valid())
            values = as_text(values)
        else:
            is_typed = np.full(len(rows), not is_text(cells))
        self.filled_count += len(keys)
        self._add_draw(_Draw(values, is_typed, keys[chosen]))

    def merge(self, later: "ColumnSample") -> None:
        """Take in the sample of the same column from a later file."""
        self.cell_types = self.cell_types | later.cell_types
        self.separator = later.separator
        self.filled_count += later.filled_count
        self._add_draw(later._trim())

    def distinct_share(self, values: pa.Array) -> float:
        """Return the estimated share of distinct cells in the whole column, from 0 to 1.

        Args:
            values: The sample's values, or most of them, in the form in which they are compared.
        """
        counts = np.asarray(values.value_counts().field("counts"))
        seen_once = (counts == 1).sum()
        seen_twice = (counts == 2).sum()
        sampled_share = len(self.values) / self.filled_count
        unseen = 0.0
        if seen_once and sampled_share < 1:
            # Chao's estimate for sampling without replacement: f1² / (2 f2 + f1 q / (1 - q)).
            correction = seen_once * sampled_share / (1 - sampled_share)
            unseen = seen_once**2 / (2 * seen_twice + correction)
        return float((len(counts) + unseen) * sampled_share / len(values))

    def _add_draw(self, draw: _Draw) -> None:
        """Add a draw to the pending ones, and trim once those alone pass a bound."""
        if len(draw.keys):
            self._pending.append(draw)
        if (
            sum(len(pending.values) for pending in self._pending) > self._max_cells
            or sum(pending.values.nbytes for pending in self._pending) > self._max_bytes
            or len(self._pending) > _MAX_PENDING_DRAWS
        ):
            self._trim()

    def _trim(self) -> _Draw:
        """Return the sample, after taking in the pending draws and dropping the largest keys."""
        if not self._pending:
            return self._trimmed
        earlier = [self._trimmed] if len(self._trimmed.keys) else []
        draw = _concatenate(earlier + self._pending)
        cells_that_fit = self._max_bytes * len(draw.keys) // (draw.values.nbytes + 1)
        size = min(self._max_cells, max(cells_that_fit, _MIN_LONG_CELLS))
        if len(draw.keys) > size:
            self._largest_key = np.partition(draw.keys, size - 1)[size - 1]
            stays = draw.keys <= self._largest_key
            draw = _Draw(draw.values.filter(stays), draw.is_typed[stays], draw.keys[stays])
        self._trimmed = draw
        self._pending = []
        return draw


def _concatenate(draws: list[_Draw]) -> _Draw:
    """Return the draws as one. Different types become float64 if all are numbers, or else text."""
    arrays = [draw.values for draw in draws]
    if len({array.type for array in arrays}) > 1:
        if all(map(is_numeric, arrays)):
            arrays = [array.cast(pa.float64(), safe=False) for array in arrays]
        else:
            arrays = [as_text(array) for array in arrays]
    return _Draw(
        pa.concat_arrays(arrays),
        np.concatenate([draw.is_typed for draw in draws]),
        np.concatenate([draw.keys for draw in draws]),
    )

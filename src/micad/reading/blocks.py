"""Blocks: the consecutive rows in which the reader of every format hands over its table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from micad.reading.arrays import null_where

# A block's size trades memory against the overhead of each call into Arrow.
BLOCK_CELLS = 1_500_000
BLOCK_BYTES = 16_000_000
_MIN_BLOCK_ROWS = 1_000
_MAX_BLOCK_ROWS = 100_000
_BYTES_PER_NUMBER = 8

# How a source was read: its format, encoding, sheet and so on. A reader fills it in as it goes.
Choices = dict[str, Any]


class Sift(Protocol):
    """Which of a query's rows are wanted.

    Attributes:
        column, bound: No row with a smaller value in that column is. A bound of None is none.
    """

    column: str
    bound: Any

    def new_rows(self, names: list[str], rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
        """Yield the rows that are wanted. `names` are the query's columns."""


class Fault(NamedTuple):
    """Why a row is rejected.

    Attributes:
        cause: A short text by which rows are counted. It holds no value and no line number.
        reason: The full text that is stored with the row.
        column: The column whose rule the row breaks, if it breaks one.
        is_record: False for a row that was never meant as a record, such as a total or a note.
    """

    cause: str
    reason: str
    column: str | None = None
    is_record: bool = True


Faults = dict[int, Fault]  # by the row's position in its block


@dataclass
class RowBlock:
    """Consecutive rows of a source, as they were written.

    Attributes:
        names: The column names.
        arrays: A plain array for each name.
        faults: The rows that the reader could not split into cells, such as ragged ones.
        sheet: The sheet's name, which tells apart the tables of one workbook.
        inherited: A mask of the cells that were blank and were filled from a row above, by the
            position of their column.
        lines: In a delimited file, the line on which each row starts, from 1.
    """

    names: list[str]
    arrays: list[pa.Array]
    faults: Faults = field(default_factory=dict)
    sheet: str = ""
    inherited: dict[int, np.ndarray] = field(default_factory=dict)
    lines: np.ndarray | None = None

    def without_inherited(self) -> "RowBlock":
        """Return the block with blanks in place of the cells that were filled from above."""
        arrays = list(self.arrays)
        for column, is_inherited in self.inherited.items():
            arrays[column] = null_where(pa.array(is_inherited), arrays[column])
        return RowBlock(self.names, arrays, self.faults, self.sheet)

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.arrays[0]) if self.arrays else 0


def header_block(names: list[str], sheet: str = "") -> RowBlock:
    """Return a block without rows. Readers yield it first, so that an empty table has names."""
    return RowBlock(names, [pa.array([], pa.string()) for _ in names], sheet=sheet)


def rows_per_block(width: int) -> int:
    """Return how many rows of a table with `width` columns are read at once."""
    rows = BLOCK_CELLS // max(width, 1)
    return min(max(rows, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)


def group_into_blocks(rows: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield lists of rows, each just past BLOCK_CELLS or BLOCK_BYTES at most.

    Args:
        rows: Each is a sequence of Python objects, or a dictionary of them.
    """
    block: list[Any] = []
    block_bytes = 0
    width = 0
    for row in rows:
        block.append(row)
        cells = row.values() if isinstance(row, dict) else row
        sizes = [len(cell) if type(cell) in (str, bytes) else _BYTES_PER_NUMBER for cell in cells]
        block_bytes += sum(sizes)
        width = max(width, len(sizes))
        if block_bytes > BLOCK_BYTES or len(block) * width > BLOCK_CELLS:
            yield block
            block = []
            block_bytes = 0
    if block:
        yield block

"""A table's first rows as a grid, with what each cell holds. The header is looked for in it."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from micad.config import InputError
from micad.reading.blanks import BLANK_WORDS
from micad.reading.dates import parse_in_both_orders
from micad.reading.limits import check_width
from micad.reading.numerals import parse_with_both_marks

_LONGER_THAN_ANY_BLANK_WORD = "U12"  # cutting cells to this saves memory
_MAX_YEAR_SHARE = 0.1  # of the cells below a row of years that repeat them; a rule of thumb


class HeaderGrid:
    """A table's first rows, padded to one width.

    Attributes:
        cells: The trimmed text, shaped (rows, columns). The next three are masks of that shape.
        is_filled: The cells that are not empty.
        is_value: Those that hold a number or a date.
        is_word: Those that hold other text, apart from words for a blank such as `n/a`.
        filled_counts: The number of filled cells in each row.
        body_rows: The positions of the later half of the filled rows, which are taken for records.
        is_typed: A mask of the columns that hold more values than words in those rows.
    """

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        width = max(map(len, rows), default=0)
        check_width(width)
        padded = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
        self.cells = np.array(padded, object)
        self.is_filled = self.cells != ""
        if not self.is_filled.any():
            raise InputError("The file is empty. Export the table again.")
        self.filled_counts = self.is_filled.sum(axis=1)
        filled_rows = np.flatnonzero(self.filled_counts)
        self.body_rows = filled_rows[len(filled_rows) // 2 :]

        self.is_value = self._find_values()
        lower_case = np.strings.lower(self.cells.astype(_LONGER_THAN_ANY_BLANK_WORD))
        self.is_word = self.is_filled & ~self.is_value & ~np.isin(lower_case, list(BLANK_WORDS))
        self.is_typed = self._count_in_body(self.is_value) > self._count_in_body(self.is_word)

    def holds_years(self, row: int) -> bool:
        """Return True if a row's values are several years, above columns of other numbers."""
        values = self.values_of(row)
        if len(values) < 2 or not all(re.fullmatch(r"(19|20)\d\d", value) for value in values):
            return False
        below = self.cells[self.body_rows][:, self.is_value[row]]
        return bool(np.isin(below, values).mean() < _MAX_YEAR_SHARE)

    def values_of(self, row: int) -> np.ndarray:
        """Return the text of a row's numbers and dates."""
        return self.cells[row, self.is_value[row]]

    def _find_values(self) -> np.ndarray:
        """Return a mask of the numbers and dates. A date above numbers is a name, and no value."""
        texts = pa.array(self.cells.ravel(), pa.string())
        is_number = ~np.isnan(parse_with_both_marks(texts)).all(axis=0).reshape(self.cells.shape)
        is_date = ~np.isnat(parse_in_both_orders(texts)).all(axis=0).reshape(self.cells.shape)
        is_number_column = self._count_in_body(is_number) > self._count_in_body(
            is_date & ~is_number
        )
        return is_number | (is_date & ~is_number_column)

    def _count_in_body(self, mask: np.ndarray) -> np.ndarray:
        """Return, for each column, how many of the body's cells the mask marks."""
        return mask[self.body_rows].sum(axis=0)

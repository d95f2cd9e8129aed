"""Finding the rows that are no records: totals, notes, and further rows of the header."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from micad.reading.arrays import is_text, to_mask
from micad.reading.blocks import Fault, Faults
from micad.reading.footers import FooterRow, RunningStatistics, filled_texts
from micad.reading.subtotals import Arrays, SubtotalFinder
from micad.reading.values import convert_cells
from micad.schemas.columns import Column

_TOTALS = "a totals row"
_FOOTNOTE = "a note below the table"
_DASHES = "a row of dashes below the header"
_UNITS = "a row of units below the header"
_FURTHER_HEADER = "a further row of the header"
_REPEATED_HEADER = "a repeat of the header"

# The rows at each end of a file that are examined one by one, which is slow.
_FIRST_ROWS = 4
_LAST_ROWS = 8
_COLUMNS_TO_COMPARE = 3  # with their names, to find a repeated header


class NonRecordFinder:
    """Finds the rows of one file that are no records. It must see every block, in order.

    Args:
        columns: The table's columns.
        row_count: The number of rows in the file.
    """

    def __init__(self, columns: Sequence[Column], row_count: int) -> None:
        self._number_columns = [column.name for column in columns if column.kind == "number"]
        self._text_columns = [
            column.name for column in columns if column.kind not in ("number", "empty")
        ]
        self._typed_columns = [column for column in columns if column.kind in ("number", "date")]
        self._row_count = row_count
        self._rows_seen = 0
        name_columns = [column.name for column in columns if column.kind in ("category", "text")]
        self._subtotals = SubtotalFinder(self._number_columns, self._text_columns, name_columns)
        self._statistics = RunningStatistics(self._number_columns, self._text_columns)

    def find(self, cells: Arrays, values: Arrays) -> Faults:
        """Return a fault for each row of the next block that is no record.

        Args:
            cells: The block's cells as they were written, by column name.
            values: The same cells as values of their kinds.
        """
        block_rows = len(next(iter(values.values())))
        causes = dict.fromkeys(self._subtotals.find(cells, values), _TOTALS)
        if self._rows_seen == 0:
            causes |= self._find_below_header(cells, values, block_rows)
        causes |= dict.fromkeys(_find_repeated_headers(cells), _REPEATED_HEADER)
        causes |= self._find_in_footer(cells, values, block_rows, non_records=set(causes))
        self._rows_seen += block_rows
        return {row: Fault(cause, cause, is_record=False) for row, cause in causes.items()}

    def _find_below_header(self, cells: Arrays, values: Arrays, block_rows: int) -> dict[int, str]:
        """Return the cause for each row before the first record, by its position."""
        causes = {}
        for row in range(min(block_rows, _FIRST_ROWS)):
            cause = self._cause_below_header(cells, values, row)
            if cause is None:
                break
            causes[row] = cause
        return causes

    def _cause_below_header(self, cells: Arrays, values: Arrays, row: int) -> str | None:
        """Return why a first row with words in place of numbers and dates is no record, or None."""
        if any(values[name][row].is_valid for name in self._number_columns):
            return None
        texts = filled_texts(cells, row)
        if texts and all(re.fullmatch("[-=]+", text) for text in texts.values()):
            return _DASHES

        words = {}  # the text in columns of numbers or dates
        for column in self._typed_columns:
            _, strays = convert_cells(cells[column.name][row : row + 1], column)
            if len(strays):
                words[column.name] = texts[column.name]
        words_for_numbers = sum(name in words for name in self._number_columns)
        other_values = sum(values[name][row].is_valid for name in self._text_columns)
        if words_for_numbers > 2 * other_values:
            return _UNITS
        # One word throughout, such as `tbc`, is a record that has yet to be filled in.
        if len(words) == len(self._typed_columns) and len(set(words.values())) > 1:
            return _FURTHER_HEADER
        return None

    def _find_in_footer(
        self, cells: Arrays, values: Arrays, block_rows: int, non_records: set[int]
    ) -> dict[int, str]:
        """Return the cause for each of the file's last rows in this block that is no record.

        It also adds the block's records to the statistics with which those rows are compared.

        Args:
            cells: The block's cells, as written.
            values: The block's values.
            block_rows: The number of rows in the block.
            non_records: The positions of the rows that are already known to be no records.
        """
        footer_start = min(max(self._row_count - _LAST_ROWS - self._rows_seen, 0), block_rows)
        skipped = [row for row in non_records if row < footer_start]
        self._statistics.add(values, slice(footer_start), skipped)
        causes = {}
        for row in range(footer_start, block_rows):
            if row in non_records:
                continue
            footer_row = FooterRow(cells, values, row, self._rows_seen + row, self._statistics)
            if footer_row.holds_statistics():
                causes[row] = _TOTALS
            elif footer_row.is_note():
                causes[row] = _FOOTNOTE
            else:
                self._statistics.add(values, slice(row, row + 1), [])
        return causes


def _find_repeated_headers(cells: Arrays) -> list[int]:
    """Return the rows in which several cells hold their column's name, as in joined files."""
    names = [name for name in cells if is_text(cells[name])][:_COLUMNS_TO_COMPARE]
    holds_name = [to_mask(pc.equal(cells[name], name)) for name in names]
    return np.flatnonzero(np.sum(holds_name, axis=0) > 1).tolist()

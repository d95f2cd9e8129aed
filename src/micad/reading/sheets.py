"""Reading the table on one sheet of a workbook."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook

from micad.config import InputError
from micad.reading.blocks import RowBlock, group_into_blocks, header_block
from micad.reading.cells import cell_text, from_objects
from micad.reading.header import HEAD_ROWS, find_header
from micad.reading.limits import MAX_SHEET_CELLS, MAX_SHEET_TEXT_BYTES, check_width
from micad.reading.xlsx import PERCENT_FORMAT, XlsxMarkup
from micad.schemas.columns import match_key

_MAX_UNCALCULATED_ROWS = 2  # so few rows of formulas are the table's totals

# By row and then by column, from 0: a number format, or a formula that starts with `=`.
_DisplayCodes = Mapping[int, Mapping[int, str]]


class SheetTable:
    """The table on one sheet. Making it raises InputError if the sheet holds none that can be read.

    Args:
        workbook: The open workbook.
        name: The sheet's name.
        markup: The workbook's XML, if it is an xlsx file.
        header_line: The row of the column names, from 1, if the settings give it.
        is_ods: Whether it is an OpenDocument file, whose merged cells calamine cannot read.

    Attributes:
        header_row: The position of the header's last row, from 0.
        column_names: The names in the header.
        header_key: The names in a form that is equal for sheets of one table.
    """

    def __init__(
        self,
        workbook: CalamineWorkbook,
        name: str,
        markup: XlsxMarkup | None,
        header_line: int | None,
        *,
        is_ods: bool,
    ) -> None:
        if markup:
            _check_size(markup, name)
        self.name = name
        self._markup = markup
        self._sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
        self._merged_ranges = [] if is_ods else self._sheet.merged_cell_ranges
        if not self._sheet.height:
            raise InputError(f"The sheet '{name}' is empty. Set reading.sheet to another one.")
        check_width(self._sheet.width)
        self.header_row, self.column_names = self._find_header(header_line)
        self.header_key = frozenset(
            match_key(column) for column in self.column_names if column.strip()
        )

    def row_hashes(self) -> list[int]:
        """Return a hash of the filled cells of each row below the header that has any."""
        hashes = []
        for row in islice(self._rows({}), self.header_row + 1, None):
            filled_cells = tuple(cell for cell in row if cell != "")
            if filled_cells:
                hashes.append(hash(filled_cells))
        return hashes

    def blocks(self) -> Iterator[RowBlock]:
        """Yield the filled rows below the header, with the values that the sheet shows."""
        display_codes = self._display_codes()
        yield header_block(self.column_names, sheet=self.name)
        body = islice(self._rows(display_codes), self.header_row + 1, None)
        filled_rows = (row for row in body if any(str(cell).strip() for cell in row))
        for rows in group_into_blocks(filled_rows):
            columns = [
                from_objects([_plain_value(cell) for cell in cells])
                for cells in zip(*rows, strict=True)
            ]
            yield RowBlock(self.column_names, columns, sheet=self.name)

    def _find_header(self, header_line: int | None) -> tuple[int, list[str]]:
        """Return the position of the header's last row and its names, on `header_line` if given."""
        start, stop = (header_line - 1, header_line) if header_line else (0, HEAD_ROWS)
        rows = [[cell_text(cell) for cell in row] for row in islice(self._rows({}), start, stop)]
        if not rows:
            raise InputError(f"There is nothing on line {header_line}. Check reading.header_line.")
        return (start, rows[0]) if header_line else find_header(rows)

    def _display_codes(self) -> _DisplayCodes:
        """Return the formats and the uncalculated formulas that change what cells show.

        Raises InputError if the table's own rows hold formulas without values.
        """
        if not self._markup:
            return {}
        formulas = self._markup.uncalculated_formulas(self.name)
        if len({row for row, _ in formulas if row > self.header_row}) > _MAX_UNCALCULATED_ROWS:
            raise InputError(
                f"The formulas in the sheet '{self.name}' have no stored values. "
                "Open the workbook in a spreadsheet program, and save it again."
            )
        codes: dict[int, dict[int, str]] = defaultdict(dict)
        for (row, column), code in [*self._markup.number_formats(self.name), *formulas.items()]:
            codes[row][column] = code
        return codes

    def _rows(self, display_codes: _DisplayCodes) -> Iterator[list[Any]]:
        """Yield every row from the sheet's first. A merged cell fills the rows that it spans."""
        # Calamine leaves out the empty columns on the left.
        _, first_column = self._sheet.start or (0, 0)
        merges_by_top_row = defaultdict(list)
        for (top_row, column), (bottom_row, _) in self._merged_ranges:
            if 0 <= column - first_column < self._sheet.width:
                merges_by_top_row[top_row].append((column - first_column, bottom_row))

        latest_merges: dict[int, tuple[int, Any]] = {}  # by column: the bottom row and the value
        for row_number, row in enumerate(self._sheet.iter_rows()):
            for column, code in display_codes.get(row_number, {}).items():
                position = column - first_column
                if 0 <= position < len(row):
                    row[position] = _as_displayed(row[position], code)
            for position, (bottom_row, value) in latest_merges.items():
                if row_number <= bottom_row:
                    row[position] = value
            for position, bottom_row in merges_by_top_row.get(row_number, ()):
                latest_merges[position] = (bottom_row, row[position])
            yield row


def _check_size(markup: XlsxMarkup, name: str) -> None:
    """Raise InputError if a sheet has too many cells or too much text to be loaded."""
    cell_count = markup.cell_count(name, MAX_SHEET_CELLS)
    if cell_count > MAX_SHEET_CELLS:
        raise InputError(
            f"The sheet '{name}' spans more than the limit of {MAX_SHEET_CELLS:,} cells. "
            "Clear any stray cell far from the table, or export the sheet as CSV."
        )
    if markup.text_bytes(name, cell_count, MAX_SHEET_TEXT_BYTES) > MAX_SHEET_TEXT_BYTES:
        raise InputError(
            f"The sheet '{name}' holds more than the limit of {MAX_SHEET_TEXT_BYTES:,} bytes of "
            "text. Export it as CSV."
        )


def _as_displayed(cell: Any, code: str) -> Any:
    """Return what a cell shows under its display code: a formula, a percentage or padded digits."""
    if code.startswith("="):
        return code
    if type(cell) not in (int, float):
        return cell
    if code == PERCENT_FORMAT:
        return float(f"{100 * cell:.15g}")  # rounded, since 100 * 0.07 is not exactly 7
    if cell < 0 or cell % 1:
        return cell
    return _fill_zero_pattern(code, cell)


def _fill_zero_pattern(pattern: str, number: float) -> str:
    """Return a whole number written in a pattern of zeros: 1234 in `000-000` is `001-234`."""
    zero_count = pattern.count("0")
    digits = f"{number:0{zero_count}.0f}"
    surplus = digits[:-zero_count]
    last_digits = iter(digits[-zero_count:])
    return surplus + re.sub("0", lambda _: next(last_digits), pattern)


def _plain_value(cell: Any) -> Any:
    """Return a cell's value, with an int for a whole float and None for an empty cell."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if cell == "" else cell

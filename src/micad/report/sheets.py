"""Writing the cells of a workbook, in which numbers are numbers and text stays text."""

import math
from typing import Any, NamedTuple

import pandas as pd
import xlsxwriter

_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "text": {"num_format": "@"},
    "reason": {"num_format": "@", "text_wrap": True},
    "key": {"num_format": "@", "font_color": "#8A9099", "align": "fill"},
    "verdict": {"bg_color": "#EAF2FB", "border": 1, "border_color": "#C5D6EA"},
    "score": {"num_format": "0.0"},
    "count": {"num_format": "#,##0"},
    "money": {"num_format": "#,##0.00"},
    "day": {"num_format": "yyyy-mm-dd"},
    "time": {"num_format": "yyyy-mm-dd hh:mm:ss"},
    "header": {"num_format": "@", "bold": True, "bg_color": "#EEF0F3", "bottom": 1},
}
_SHADING = {"bg_color": "#FDE3C8"}
_MOST_CHARACTERS = 32_000  # a cell holds 32,767


class SheetCell(NamedTuple):
    """A value to write. Without a `style` it gets that of its type; a suspect one is shaded."""

    value: Any
    style: str | None = None
    is_suspect: bool = False


class TypedWriter:
    """Writes each value by its type, so that no text is taken for a number, formula or link."""

    def __init__(self, book: xlsxwriter.Workbook, sheet_name: str) -> None:
        self.sheet = book.add_worksheet(sheet_name)
        self._formats = {}
        for style, properties in _STYLES.items():
            plain = {"valign": "top", **properties}
            self._formats[style, False] = book.add_format(plain)
            self._formats[style, True] = book.add_format(plain | _SHADING)

    def write_line(self, line: int, cells: list[SheetCell]) -> None:
        """Write cells side by side, from the first column on."""
        for place, cell in enumerate(cells):
            self._write(line, place, cell)

    def _write(self, line: int, place: int, cell: SheetCell) -> None:
        """Write one cell as a blank, a number, a date or text."""
        value, style, is_suspect = cell
        if value is None:
            self.sheet.write_blank(line, place, None, self._formats[style or "plain", is_suspect])
        elif isinstance(value, int | float) and math.isfinite(value):
            self.sheet.write_number(line, place, value, self._formats[style or "plain", is_suspect])
        elif isinstance(value, pd.Timestamp) and value.year > 1900:  # a sheet has no earlier day
            style = "day" if value == value.normalize() else "time"
            self.sheet.write_datetime(line, place, value, self._formats[style, is_suspect])
        else:
            text = str(value)[:_MOST_CHARACTERS]
            cell_format = self._formats[style or "text", is_suspect]
            if text.startswith("<r>"):  # XlsxWriter would pass this on as its own markup
                self.sheet.write_rich_string(line, place, "<", "r", text[2:], cell_format)
            else:
                self.sheet.write_string(line, place, text, cell_format)

"""Spreadsheets."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from micad.config import InputError, suggestion
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, Choices, cell_text, from_objects
from micad.reading.header import HEAD_ROWS, find_header
from micad.reading.limits import MAX_SHEET, MAX_SHEET_TEXT, check_width, check_workbook, in_blocks
from micad.reading.names import find
from micad.reading.xlsx import Markup
from micad.schemas.columns import match_key


class _Sheet:
    """A sheet's table: its names, and its rows as the sheet shows them."""

    def __init__(
        self, book: CalamineWorkbook, markup: Markup | None, name: str, line: int | None, ods: bool
    ) -> None:
        extent = markup.extent(name, MAX_SHEET) if markup else 0
        if extent > MAX_SHEET:
            raise InputError(
                f"The sheet '{name}' spans more than the limit of {MAX_SHEET:,} cells. "
                "Clear any stray cell far from the table, or export the sheet as CSV."
            )
        if markup and markup.text_size(name, extent, MAX_SHEET_TEXT) > MAX_SHEET_TEXT:
            raise InputError(
                f"The sheet '{name}' holds more than the limit of {MAX_SHEET_TEXT:,} bytes of "
                "text. Export it as CSV."
            )
        self.name, self._markup = name, markup
        self._cells = book.get_sheet_by_name(name, load_merged_cells=not ods)
        self._merged = [] if ods else self._cells.merged_cell_ranges
        if not self._cells.height:
            raise InputError(f"The sheet '{name}' is empty. Set reading.sheet to another one.")
        check_width(self._cells.width)
        rows = islice(self._rows({}), (line or 1) - 1, line or HEAD_ROWS)
        head = [[cell_text(cell) for cell in row] for row in rows]
        if not head:
            raise InputError(f"There is nothing on line {line}. Check reading.header_line.")
        self.place, self.names = (line - 1, head[0]) if line else find_header(head)
        self.key = frozenset(match_key(name) for name in self.names if name.strip())

    def hashes(self) -> list[int]:
        """Return a hash of each filled row."""
        rows = islice(self._rows({}), self.place + 1, None)
        return [hash(cells) for row in rows if (cells := tuple(c for c in row if c != ""))]

    def blocks(self) -> Iterator[Block]:
        """Yield the filled rows below the header."""
        shown: dict[int, dict[int, str]] = defaultdict(dict)
        if self._markup:
            formulas = self._markup.uncalculated(self.name)
            if len({row for row, _ in formulas if row > self.place}) > 2:  # more than its totals
                raise InputError(
                    f"The formulas in the sheet '{self.name}' have no stored values. "
                    "Open the workbook in a spreadsheet program, and save it again."
                )
            for (row, column), code in [*self._markup.formats(self.name), *formulas.items()]:
                shown[row][column] = code
        yield Block(self.names, [from_objects([])] * len(self.names), sheet=self.name)
        rows = islice(self._rows(shown), self.place + 1, None)
        for part in in_blocks(row for row in rows if any(str(cell).strip() for cell in row)):
            columns = [from_objects([*map(_value, cells)]) for cells in zip(*part, strict=True)]
            yield Block(self.names, columns, sheet=self.name)

    def _rows(self, shown: dict[int, dict[int, str]]) -> Iterator[list[Any]]:
        """Yield the rows from the sheet's first. A merged cell fills the rows that it spans."""
        left = self._cells.start[1] if self._cells.start else 0
        ends = defaultdict(list)
        for (top, column), (bottom, _) in self._merged:
            if 0 <= column - left < self._cells.width:
                ends[top].append((column - left, bottom))
        spans: dict[int, tuple[int, Any]] = {}
        for place, row in enumerate(self._cells.iter_rows()):
            for column, code in shown.get(place, {}).items():
                if 0 <= column - left < len(row):
                    row[column - left] = _as_shown(row[column - left], code)
            for column, (bottom, value) in spans.items():
                row[column] = value if place <= bottom else row[column]
            spans |= {column: (bottom, row[column]) for column, bottom in ends.get(place, ())}
            yield row


def read_workbook(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[Block]:
    """Yield the rows of the workbook's table, and note in `choices` which sheets hold it."""
    try:
        zipped = zipfile.ZipFile(path) if zipfile.is_zipfile(path) else nullcontext()
        with zipped as archive, path.open("rb") as file:
            members = (
                {each.filename: each.file_size for each in archive.infolist()} if archive else {}
            )
            check_workbook(sum(members.values()), path.stat().st_size)
            book = CalamineWorkbook.from_filelike(file)
            markup = Markup(archive) if archive and "xl/workbook.xml" in members else None
            sheets = _sheets(book, markup, options, ods="content.xml" in members)
            read = [sheet.name for sheet in sheets]
            choices.update(format="workbook", sheet=read[0], header_line=sheets[0].place + 1)
            if len(read) > 1:
                choices["sheets"] = read
            if passed := [f"sheet '{name}'" for name in book.sheet_names if name not in read]:
                choices["passed_over"] = passed
            for sheet in sheets:
                yield from sheet.blocks()
    except (CalamineError, ParseError, zipfile.BadZipFile) as error:
        raise EOFError(error) from None  # as any other file that is damaged


def _sheets(
    book: CalamineWorkbook, markup: Markup | None, options: ReadingSettings, *, ods: bool
) -> list[_Sheet]:
    sheets, refusals = [], {}
    for name in _candidates(book, options.sheet):
        try:
            sheets.append(_Sheet(book, markup, name, options.header_line, ods))
        except InputError as refusal:
            refusals[name] = refusal
    sheets = _table(sheets)
    for name in refusals:
        if not sheets or (markup and markup.weight(name) > 2 * markup.weight(sheets[0].name)):
            raise refusals[name]  # a cover must not stand in for a table that cannot be read
    return sheets


def _table(sheets: list[_Sheet]) -> list[_Sheet]:
    """Return the first sheets with one header that have half as many cells as any others."""
    if len(sheets) < 2:
        return sheets
    hashes = {sheet: sheet.hashes() for sheet in sheets}
    seen: dict[frozenset[str], set[int]] = {sheet.key: set() for sheet in sheets}
    sizes, kept = dict.fromkeys(seen, 0), set()
    for sheet in sorted(sheets, key=lambda sheet: -len(hashes[sheet])):
        # A copy or an extract of a larger sheet would count its records twice.
        if 2 * sum(row in seen[sheet.key] for row in hashes[sheet]) <= len(hashes[sheet]):
            kept.add(sheet)
            seen[sheet.key].update(hashes[sheet])
            sizes[sheet.key] += len(hashes[sheet]) * len(sheet.key)
    key = next(key for key, size in sizes.items() if 2 * size >= max(sizes.values()))
    return [sheet for sheet in sheets if sheet in kept and sheet.key == key]


def _as_shown(cell: Any, code: str) -> Any:
    if code.startswith("="):
        return code
    if type(cell) not in (int, float):
        return cell
    if code == "%":
        return float(f"{100 * cell:.15g}")
    if cell < 0 or cell % 1:
        return cell
    digits = list(f"{cell:0{code.count('0')}.0f}")
    tail = re.sub("0", lambda _: digits.pop(), code[::-1])[::-1]
    return "".join(digits) + tail


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if cell == "" else cell


def _candidates(workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    """Return the sheet asked for, or else the visible ones."""
    names = workbook.sheet_names
    if wanted is None:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        return [s.name for s in workbook.sheets_metadata if (s.typ, s.visible) == shown] or names
    if found := find(wanted, names):
        return [found]
    hint, listed = suggestion(wanted, names), ", ".join(f"'{name}'" for name in names)
    raise InputError(f"There is no sheet '{wanted}'.{hint} Set reading.sheet to: {listed}.")

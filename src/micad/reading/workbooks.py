"""Spreadsheets."""

import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from micad.config import InputError, suggestion
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, cell_text, from_objects
from micad.reading.header import HEAD_ROWS, find_header
from micad.reading.limits import MAX_WORKBOOK, block_rows, check_packing, check_width
from micad.schemas.columns import match_key


def read_workbook(path: Path, options: ReadingSettings, choices: dict[str, Any]) -> Iterator[Block]:
    """Yield the rows below one sheet's header, and note in `choices` how they were read."""
    _check_size(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        sheet = _choose_sheet(workbook, options.sheet)
    check_width(sheet.width)
    if not sheet.height:
        raise InputError(f"The sheet '{sheet.name}' is empty. Set reading.sheet to another one.")
    if options.header_line:
        place = options.header_line - 1
    else:
        head = islice(sheet.iter_rows(), HEAD_ROWS)
        place = find_header([[cell_text(cell) for cell in row] for row in head])
    rows = islice(sheet.iter_rows(), place, None)
    names = [cell_text(cell) for cell in next(rows, [])]
    if not names:
        raise InputError(f"There is nothing on line {place + 1}. Check reading.header_line.")
    choices.update(format="workbook", sheet=sheet.name, header_line=place + 1)
    yield Block(names, [from_objects([])] * len(names))
    filled = (row for row in rows if any(str(cell).strip() for cell in row))
    while part := list(islice(filled, block_rows(len(names)))):
        columns = zip(*part, strict=True)
        yield Block(names, [from_objects([_value(cell) for cell in cells]) for cells in columns])


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if cell == "" else cell


def _check_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_packing(unpacked, path.stat().st_size)
    if unpacked > MAX_WORKBOOK:
        raise InputError(
            f"The workbook unpacks to more than the limit of {MAX_WORKBOOK:,} bytes. "
            "Export the sheet as CSV."
        )


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    """Return the sheet asked for, or the first visible one that is more than a cover."""
    names = workbook.sheet_names
    if wanted is not None:
        names = [name for name in names if match_key(name) == match_key(wanted)]
        if not names:
            listed = ", ".join(f"'{name}'" for name in workbook.sheet_names)
            hint = suggestion(wanted, workbook.sheet_names)
            raise InputError(f"There is no sheet '{wanted}'.{hint} Set reading.sheet to: {listed}.")
    else:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [s.name for s in workbook.sheets_metadata if (s.typ, s.visible) == shown] or names
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    enough = min(max(sheet.height for sheet in sheets) / 2, 30)
    return next(sheet for sheet in sheets if sheet.height >= enough)

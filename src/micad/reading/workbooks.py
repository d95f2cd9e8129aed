"""Opening a workbook, and choosing the sheets that hold its table."""

import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from micad.config import InputError, suggestion
from micad.config.reading import ReadingSettings
from micad.reading.blocks import Choices, RowBlock
from micad.reading.limits import check_workbook_size
from micad.reading.names import find_name
from micad.reading.sheets import SheetTable
from micad.reading.xlsx import WORKBOOK_MEMBER, XlsxMarkup

_ODS_MEMBER = "content.xml"


def read_workbook(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[RowBlock]:
    """Yield the rows of a workbook's table, and note in `choices` which sheets hold it."""
    try:
        # An xls file is no zip archive.
        archive_or_none = zipfile.ZipFile(path) if zipfile.is_zipfile(path) else nullcontext()
        with archive_or_none as archive, path.open("rb") as file:
            members = archive.infolist() if archive else []
            member_sizes = {member.filename: member.file_size for member in members}
            check_workbook_size(sum(member_sizes.values()), path.stat().st_size)
            workbook = CalamineWorkbook.from_filelike(file)
            markup = XlsxMarkup(archive) if archive and WORKBOOK_MEMBER in member_sizes else None
            sheets = _open_table(workbook, markup, options, is_ods=_ODS_MEMBER in member_sizes)
            choices.update(_describe_choice(sheets, workbook.sheet_names))
            for sheet in sheets:
                yield from sheet.blocks()
    except (CalamineError, ParseError, zipfile.BadZipFile) as error:
        raise EOFError(error) from None  # which is reported as any other damaged file is


def _describe_choice(sheets: list[SheetTable], all_names: list[str]) -> Choices:
    """Return the choices that say which sheets are read, and which are passed over."""
    names = [sheet.name for sheet in sheets]
    first = sheets[0]
    choices: Choices = {
        "format": "workbook",
        "sheet": first.name,
        "header_line": first.header_row + 1,
    }
    if len(names) > 1:
        choices["sheets"] = names
    passed_over = [f"sheet '{name}'" for name in all_names if name not in names]
    if passed_over:
        choices["passed_over"] = passed_over
    return choices


def _open_table(
    workbook: CalamineWorkbook, markup: XlsxMarkup | None, options: ReadingSettings, *, is_ods: bool
) -> list[SheetTable]:
    """Return the sheets that hold the workbook's table.

    A sheet that cannot be read is passed over, unless there is no other or it is over twice as
    large as the chosen one. Its error is then raised, so that no cover sheet passes for the table.
    """
    readable = []
    errors = {}
    for name in _candidate_sheets(workbook, options.sheet):
        try:
            readable.append(SheetTable(workbook, name, markup, options.header_line, is_ods=is_ods))
        except InputError as error:
            errors[name] = error
    chosen = _choose_sheets(readable)
    for name, sheet_error in errors.items():
        if not chosen or (markup and markup.xml_bytes(name) > 2 * markup.xml_bytes(chosen[0].name)):
            raise sheet_error
    return chosen


def _candidate_sheets(workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    """Return the name of the `wanted` sheet, or else of the visible worksheets, or else of all."""
    names = workbook.sheet_names
    if wanted is None:
        visible = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        return visible or names
    name = find_name(wanted, names)
    if name:
        return [name]
    hint = suggestion(wanted, names)
    listed = ", ".join(f"'{name}'" for name in names)
    raise InputError(f"There is no sheet '{wanted}'.{hint} Set reading.sheet to: {listed}.")


def _choose_sheets(sheets: list[SheetTable]) -> list[SheetTable]:
    """Return the sheets of the first table that has at least half the cells of the largest.

    Sheets with the same header are one table. A sheet that mostly repeats the rows of a larger
    one is left out, since its records would count twice.
    """
    if len(sheets) < 2:
        return sheets
    hashes = {sheet: sheet.row_hashes() for sheet in sheets}
    rows_by_header: dict[frozenset[str], set[int]] = {sheet.header_key: set() for sheet in sheets}
    cells_by_header = dict.fromkeys(rows_by_header, 0)
    originals = set()
    for sheet in sorted(sheets, key=lambda sheet: -len(hashes[sheet])):
        seen_rows = rows_by_header[sheet.header_key]
        repeated_count = sum(row in seen_rows for row in hashes[sheet])
        if 2 * repeated_count <= len(hashes[sheet]):
            originals.add(sheet)
            seen_rows.update(hashes[sheet])
            cells_by_header[sheet.header_key] += len(hashes[sheet]) * len(sheet.header_key)

    most_cells = max(cells_by_header.values())
    header_key = next(key for key, cells in cells_by_header.items() if 2 * cells >= most_cells)
    return [sheet for sheet in sheets if sheet in originals and sheet.header_key == header_key]

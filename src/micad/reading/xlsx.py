"""What calamine leaves out of an xlsx sheet: its extent, its number formats and its formulas."""

import re
from collections.abc import Iterator
from html import unescape
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

CellPosition = tuple[int, int]  # the row and the column, from 0

WORKBOOK_MEMBER = "xl/workbook.xml"
PERCENT_FORMAT = "%"

_SHARED_STRINGS_MEMBER = "xl/sharedStrings.xml"
_STYLES_MEMBER = "xl/styles.xml"
_BUILT_IN_PERCENT_FORMATS = ("9", "10")  # the ids of 0% and 0.00%
_PIECE_BYTES = 4_000_000
_MAX_FORMULAS = 100_000  # far more than are needed to refuse a sheet

# Sheets are too large to parse as XML, so they are searched. A tag may have a namespace prefix.
_CELL_START = rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"'  # captures the column's letters and the row
_FILLED_CELL = re.compile(_CELL_START + rb"[^>]*(?<!/)><(?!/)")
_FORMULA_CELL = re.compile(  # also captures the other attributes, the formula and its value
    _CELL_START + rb"([^>]*)><(?:\w+:)?f\b[^>]*>([^<]*)(?:</(?:\w+:)?f>)?(?:<(?:\w+:)?v>([^<]*))?"
)
_SHARED_STRING_USE = re.compile(rb' t="s"[^>]*><(?:\w+:)?v>(\d+)')


class XlsxMarkup:
    """The XML of a workbook's sheets, which is searched as it is unpacked."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        workbook = fromstring(archive.read(WORKBOOK_MEMBER))
        relationships = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in relationships}
        self._sheet_members = {}
        for sheet in workbook.iterfind(".//{*}sheet"):
            for attribute, link_id in sheet.items():
                if attribute.endswith("}id"):
                    member = "xl/" + targets[link_id].removeprefix("/xl/")
                    self._sheet_members[sheet.get("name")] = member
        # Libraries that cannot calculate store 0 as each formula's value, and set this flag.
        self._needs_calculation = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None

    def xml_bytes(self, sheet: str) -> int:
        """Return the unpacked size of a sheet's XML."""
        return self._archive.getinfo(self._sheet_members[sheet]).file_size

    def cell_count(self, sheet: str, limit: int) -> int:
        """Return the number of cells from A1 to the last filled row and column.

        The sheet's own statement of its size is trusted if it is within `limit`. It may be too
        large, since formatting alone stretches it.
        """
        start = next(self._sheet_pieces(sheet), b"")
        stated = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', start)
        if stated:
            letters, digits = stated.groups()
            stated_count = int(digits) * _column_number(letters)
            if stated_count <= limit:
                return stated_count
        row_count = 1
        column_count = 1
        for piece in self._sheet_pieces(sheet):
            cells = _FILLED_CELL.findall(piece)
            if cells:
                _, last_row = cells[-1]
                row_count = int(last_row)
                columns = {letters for letters, _ in cells}
                column_count = max(column_count, *map(_column_number, columns))
        return row_count * column_count

    def text_bytes(self, sheet: str, cell_count: int, limit: int) -> int:
        """Return the bytes of shared text in a sheet, with each repeat counted.

        A quick upper bound is returned instead, if that is within `limit`.
        """
        if _SHARED_STRINGS_MEMBER not in self._archive.namelist():
            return 0
        sizes = []
        for piece in self._pieces(_SHARED_STRINGS_MEMBER, b"</si>"):
            _, *entries = re.split(rb"<(?:\w+:)?si[ />]", piece)
            sizes += [len(entry) for entry in entries]
        upper_bound = max(sizes, default=0) * cell_count
        if upper_bound <= limit:
            return upper_bound
        total = 0
        for piece in self._sheet_pieces(sheet):
            entry_numbers = map(int, _SHARED_STRING_USE.findall(piece))
            total += sum(sizes[number] for number in entry_numbers if number < len(sizes))
        return total

    def number_formats(self, sheet: str) -> Iterator[tuple[CellPosition, str]]:
        """Yield each cell whose format changes what its number means, with that format.

        The format is PERCENT_FORMAT, or a pattern of zeros such as `00000` or `000-000`.
        """
        formats = self._formats_by_style()
        if not formats:
            return
        styled_cell = re.compile(_CELL_START + rb'[^>]* s="(' + b"|".join(formats) + b')"')
        for piece in self._sheet_pieces(sheet):
            for letters, digits, style in styled_cell.findall(piece):
                yield _position(letters, digits), formats[style]

    def _formats_by_style(self) -> dict[bytes, str]:
        """Return the format of each style, by its number, that shows percent or leading zeros."""
        if _STYLES_MEMBER not in self._archive.namelist():
            return {}
        styles = fromstring(self._archive.read(_STYLES_MEMBER))
        formats_by_id = dict.fromkeys(_BUILT_IN_PERCENT_FORMATS, PERCENT_FORMAT)
        for custom in styles.iterfind("{*}numFmts/*"):
            for_positive_numbers = custom.get("formatCode", "").split(";")[0]
            without_literals = re.sub(r'"[^"]*"|[\\_*].', "", for_positive_numbers)
            unescaped = for_positive_numbers.replace("\\", "")
            if "%" in without_literals:
                formats_by_id[custom.get("numFmtId", "")] = PERCENT_FORMAT
            elif re.fullmatch(r"0[0 -]*0", unescaped):
                formats_by_id[custom.get("numFmtId", "")] = unescaped
        format_ids = [style.get("numFmtId", "") for style in styles.iterfind("{*}cellXfs/*")]
        return {
            str(number).encode(): formats_by_id[format_id]
            for number, format_id in enumerate(format_ids)
            if format_id in formats_by_id
        }

    def uncalculated_formulas(self, sheet: str) -> dict[CellPosition, str]:
        """Return a sheet's formulas as text if none has a real stored value, or else nothing."""
        formulas = {}
        for piece in self._sheet_pieces(sheet):
            if b"f>" not in piece:
                continue
            for letters, digits, attributes, formula, value in _FORMULA_CELL.findall(piece):
                is_stand_in = value == b"0" and self._needs_calculation
                if value and not is_stand_in:
                    return {}
                if b't="str"' not in attributes:  # a formula for text may well give an empty one
                    formulas[_position(letters, digits)] = "=" + unescape(formula.decode())
            if len(formulas) > _MAX_FORMULAS:
                break
        return formulas

    def _sheet_pieces(self, sheet: str) -> Iterator[bytes]:
        """Yield a sheet's XML in pieces that hold whole rows."""
        return self._pieces(self._sheet_members.get(sheet, sheet), b"row>")

    def _pieces(self, member: str, closing_tag: bytes) -> Iterator[bytes]:
        """Yield a file of the archive in pieces that each end with `closing_tag`, or are empty."""
        with self._archive.open(member) as stream:
            rest = b""
            while data := stream.read(_PIECE_BYTES):
                piece, tag, rest = (rest + data).rpartition(closing_tag)
                yield piece + tag


def _column_number(letters: bytes) -> int:
    """Return the number of a column: 1 for A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _position(letters: bytes, digits: bytes) -> CellPosition:
    """Return the position of a cell such as B7, given as its letters and its digits."""
    return int(digits) - 1, _column_number(letters) - 1

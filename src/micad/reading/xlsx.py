"""What calamine leaves out of an xlsx sheet: its extent, its number formats and its formulas."""

import re
from collections.abc import Iterator
from functools import reduce
from html import unescape
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

Place = tuple[int, int]  # row and column, from 0

_SHARED = "xl/sharedStrings.xml"
_CELL = rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"'
_FORMULA = re.compile(
    _CELL + rb"([^>]*)><(?:\w+:)?f\b[^>]*>([^<]*)(?:</(?:\w+:)?f>)?(?:<(?:\w+:)?v>([^<]*))?"
)


class Markup:
    """The XML of a workbook's sheets, scanned as it is unpacked."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        book = fromstring(archive.read("xl/workbook.xml"))
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        self._members = {
            sheet.get("name"): "xl/" + targets[value].removeprefix("/xl/")
            for sheet in book.iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }
        self._uncalculated = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None

    def weight(self, sheet: str) -> int:
        """Return the bytes of a sheet's XML."""
        return self._archive.getinfo(self._members[sheet]).file_size

    def extent(self, sheet: str, limit: int) -> int:
        """Return the number of cells up to the last filled one; exactly, if it is over `limit`."""
        stated = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', next(self._pieces(sheet), b""))
        row, column = _place(*stated.groups()) if stated else (limit, limit)
        if (row + 1) * (column + 1) > limit:  # formatting alone can stretch what is stated
            row = column = 0
            for piece in self._pieces(sheet):
                if filled := re.findall(_CELL + rb"[^>]*(?<!/)><(?!/)", piece):
                    row = int(filled[-1][1]) - 1
                    column = max(column, *(_place(a, b"1")[1] for a in {a for a, _ in filled}))
        return (row + 1) * (column + 1)

    def text_size(self, sheet: str, cells: int, limit: int) -> int:
        """Return the bytes of shared text in a sheet's `cells`, or a bound within `limit`."""
        if _SHARED not in self._archive.namelist():
            return 0
        pieces = self._pieces(_SHARED, b"</si>")
        sizes = [len(t) for piece in pieces for t in re.split(rb"<(?:\w+:)?si[ />]", piece)[1:]]
        if (bound := max(sizes, default=0) * cells) <= limit:
            return bound
        used = re.compile(rb' t="s"[^>]*><(?:\w+:)?v>(\d+)')
        places = (int(n) for piece in self._pieces(sheet) for n in used.findall(piece))
        return sum(sizes[place] for place in places if place < len(sizes))

    def formats(self, sheet: str) -> Iterator[tuple[Place, str]]:
        """Yield the cells that are shown in percent, as `%`, or with zeros in front, as `00000`."""
        if "xl/styles.xml" not in self._archive.namelist():
            return
        styles = fromstring(self._archive.read("xl/styles.xml"))
        codes = {"9": "%", "10": "%"}
        for custom in styles.iterfind("{*}numFmts/*"):
            code = custom.get("formatCode", "").split(";")[0]
            if "%" in re.sub(r'"[^"]*"|[\\_*].', "", code):
                codes[custom.get("numFmtId", "")] = "%"
            elif re.fullmatch(r"0[0 -]*0", code := code.replace("\\", "")):
                codes[custom.get("numFmtId", "")] = code
        used = (codes.get(style.get("numFmtId", "")) for style in styles.iterfind("{*}cellXfs/*"))
        shown = {b"%d" % place: code for place, code in enumerate(used) if code}
        styled = re.compile(_CELL + rb'[^>]* s="(' + b"|".join(shown) + b')"')
        for piece in self._pieces(sheet) if shown else ():
            for letters, digits, style in styled.findall(piece):
                yield _place(letters, digits), shown[style]

    def uncalculated(self, sheet: str) -> dict[Place, str]:
        """Return the formulas whose value was never stored, or stored as a stand-in 0."""
        found = {}
        for piece in self._pieces(sheet):
            for letters, digits, attributes, formula, value in (
                _FORMULA.findall(piece) if b"f>" in piece else ()
            ):
                if value not in (b"", b"0") or (value and not self._uncalculated):
                    return {}
                if b't="str"' not in attributes:
                    found[_place(letters, digits)] = "=" + unescape(formula.decode())
            if len(found) > 100_000:
                break
        return found

    def _pieces(self, sheet: str, last: bytes = b"row>") -> Iterator[bytes]:
        with self._archive.open(self._members.get(sheet, sheet)) as stream:
            rest = b""
            while more := stream.read(4_000_000):
                piece, end, rest = (rest + more).rpartition(last)
                yield piece + end


def _place(letters: bytes, digits: bytes) -> Place:
    return int(digits) - 1, reduce(lambda sum, letter: 26 * sum + letter - 64, letters, 0) - 1

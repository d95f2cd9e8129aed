"""Reading the table of a web page, which many programs save under the name of a workbook."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.blocks import Choices, RowBlock, group_into_blocks, header_block
from micad.reading.charsets import find_encoding
from micad.reading.header import HEAD_ROWS, find_header
from micad.reading.limits import MAX_PAGE_BYTES, check_width
from micad.reading.text_files import open_unpacked, text_blocks

_MARKUP_START = r"(?i)\s*<(\?xml|!doctype|!--|(html|head|body|table|meta|style|div)\b)"
_DECLARED_ENCODING = rb"""(?i)<meta[^>]*charset=["']?(windows-125\d|iso-8859-(?!1\b)\d+)"""
_HUGE_SPAN = rb"""(?i)(colspan\s*=\s*["']?\s*\d{4}|rowspan\s*=\s*["']?\s*\d{6})"""
_HEAD_BYTES = 4_096

_Rows = list[list[str]]


def starts_as_markup(path: Path) -> bool:
    """Return True if a file starts like HTML or XML, in UTF-16 or any encoding that has ASCII."""
    return (
        re.match(_MARKUP_START, _head(path).replace(b"\0", b"").decode("ascii", "ignore"))
        is not None
    )


def read_web_page(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[RowBlock]:
    """Yield the rows of a page's largest table, and of all others that start with the same row."""
    declaration = re.search(_DECLARED_ENCODING, _head(path))
    encoding = options.encoding or (declaration[1].decode() if declaration else find_encoding(path))
    tables = _parse_tables(_read_page(path, encoding))
    largest = max(tables, key=lambda rows: len(rows) * len(rows[0]))
    chosen = [rows for rows in tables if rows[0] == largest[0]]
    choices.update(format="html", encoding=encoding)
    if len(chosen) < len(tables):
        choices["passed_over"] = [
            f"table {number}" for number, rows in enumerate(tables, 1) if rows[0] != largest[0]
        ]

    rows = [row for table in chosen for row in table]
    check_width(len(rows[0]))
    header_row, names = _find_header(rows, options.header_line)
    choices.update(header_line=header_row + 1)
    yield header_block(names)
    for block_rows in group_into_blocks(filter(any, rows[header_row + 1 :])):
        yield RowBlock(names, [pa.array(cells) for cells in zip(*block_rows, strict=True)])


def _head(path: Path) -> bytes:
    """Return a file's first bytes."""
    with open_unpacked(path) as stream:
        return stream.read(_HEAD_BYTES)


def _read_page(path: Path, encoding: str) -> bytes:
    """Return a whole page in UTF-8. Raise InputError if it would not fit in memory."""
    page = bytearray()
    for text in text_blocks(path, encoding, whole_lines=False):
        page += text
        if len(page) > MAX_PAGE_BYTES or re.search(_HUGE_SPAN, text):
            raise InputError(
                f"The web page is larger than the limit of {MAX_PAGE_BYTES:,} bytes, or a cell "
                "spans too many others. Export its table as CSV."
            )
    return bytes(page)


def _parse_tables(page: bytes) -> list[_Rows]:
    """Return each of a page's tables as rows of text, those of its header included."""
    from lxml.etree import LxmlError

    try:
        frames = pd.read_html(
            io.BytesIO(page),
            flavor="lxml",
            encoding="utf-8",
            converters=defaultdict(lambda: str),
            thousands=None,
            keep_default_na=False,
            displayed_only=False,
        )
    except (ValueError, LxmlError):
        frames = []
    tables = [
        _header_rows(frame) + frame.fillna("").to_numpy().tolist() for frame in frames if len(frame)
    ]
    if not any(len(rows) > 1 for rows in tables):
        raise InputError(
            "The file is a web page or XML, and holds no table of HTML. "
            "Save its table as CSV or as a workbook."
        )
    return tables


def _header_rows(frame: pd.DataFrame) -> _Rows:
    """Return the rows that pandas took for a table's header, with blanks where it made up names."""
    if frame.columns.dtype.kind == "i":
        return []
    return [
        [re.sub(r"^Unnamed: \d+(_level_\d+)?$", "", str(name)) for name in level]
        for level in frame.columns.to_frame().to_numpy().T
    ]


def _find_header(rows: _Rows, header_line: int | None) -> tuple[int, list[str]]:
    """Return the position of the header's last row and its names, on `header_line` if given."""
    if header_line is None:
        return find_header(rows[:HEAD_ROWS])
    if header_line > len(rows):
        raise InputError(f"There is nothing on line {header_line}. Check reading.header_line.")
    return header_line - 1, rows[header_line - 1]

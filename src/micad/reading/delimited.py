"""Reading CSV, TSV and their relatives."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading import datev
from micad.reading.arrays import text_bytes
from micad.reading.blanks import is_empty_row
from micad.reading.blocks import Choices, Fault, Faults, RowBlock, header_block, rows_per_block
from micad.reading.charsets import find_encoding
from micad.reading.fields import TextRows, first_rows, split_fields, split_rows, with_doubled_quotes
from micad.reading.header import HEAD_ROWS, find_header
from micad.reading.limits import check_width
from micad.reading.printed_lists import is_printed_list, without_borders
from micad.reading.separators import find_separator
from micad.reading.text_files import text_blocks

_SEPARATOR_LINE = r'(?i)"?sep=(.)"?[;,\t]*\n'  # Excel's way of declaring the separator
_UNIT_SEPARATOR = "\x1f"  # replaces a separator of several bytes, which Arrow does not take
# The bounds on the text in which the separator and the header are looked for.
_HEAD_CHARACTERS = 2_000_000
_HEAD_LINES = 2 * HEAD_ROWS  # a row may take several lines
# Rules of thumb.
_MIN_ROW_NAME_SHARE = 0.9  # of the rows, that have one field more than the header
_MIN_WIDTH_SHARE = 0.1  # of the rows, for their width to be the file's habit and no error
_MIN_WIDTH_ROWS = 3


@dataclass
class _Layout:
    """How a file's rows are laid out.

    Attributes:
        separator: The separator in the file.
        names: The column names.
        widths: The numbers of fields that a row may have without being ragged.
        header_line: The line number on which the header's last row starts, from 1.
        lines_before_rows: The number of lines up to the end of the header.
    """

    separator: str
    names: list[str]
    widths: set[int]
    header_line: int
    lines_before_rows: int


def read_delimited(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[RowBlock]:
    """Yield the rows below a file's header as text, and note in `choices` how they were read."""
    encoding = options.encoding or find_encoding(path)
    texts = with_doubled_quotes(text_blocks(path, encoding))
    first_text = next(texts, b"\n").decode()
    if is_printed_list(first_text) and options.separator in (None, "|"):
        first_text = without_borders(first_text.encode()).decode()
        texts = map(without_borders, texts)
        options = options.model_copy(update={"separator": "|"})
    layout = _find_layout(first_text, options)
    choices.update(
        format="csv", encoding=encoding, separator=layout.separator, header_line=layout.header_line
    )
    yield header_block(layout.names)
    below_header = first_text.split("\n", layout.lines_before_rows)[-1]
    last_day = datev.last_day_of_batch(first_text) if datev.is_datev(first_text) else None
    for block in _read_rows(chain([below_header.encode()], texts), layout):
        if last_day:
            datev.add_years(block, last_day)
        yield block


def _single_byte(separator: str) -> str:
    """Return the separator if it is ASCII, or else the character that stands in for it."""
    return separator if separator.isascii() else _UNIT_SEPARATOR


def _find_layout(text: str, options: ReadingSettings) -> _Layout:
    """Return the separator, the header and the rows' widths, from the first text of a file."""
    declaration = re.match(_SEPARATOR_LINE, text)
    first_line = options.header_line or (2 if declaration or datev.is_datev(text) else 1)
    lines = islice(
        io.StringIO(text[:_HEAD_CHARACTERS]), first_line - 1, first_line - 1 + _HEAD_LINES
    )
    head = "".join(lines).removesuffix("\n") + "\n"
    if options.header_line and not head.strip():
        raise InputError(f"There is nothing on line {first_line}. Check reading.header_line.")
    separator = options.separator or (declaration[1] if declaration else find_separator(head))

    delimiter = _single_byte(separator)
    rows = first_rows(head.replace(separator, delimiter), delimiter, HEAD_ROWS, first_line)
    grid = _as_lists(rows, delimiter)
    if options.header_line:
        header_row = 0
        names = grid[0]
    else:
        marked_rows = zip(grid, rows.is_unclosed, strict=True)
        header_row, names = find_header([[] if unclosed else row for row, unclosed in marked_rows])

    header_text = rows.texts[header_row].as_py()
    body = [row for row in grid[header_row + 1 :] if _has_text(row)]
    if _have_row_names(body, len(names), header_text, separator):
        names = ["", *names]
    names, widths = _fit_to_rows(names, body)
    check_width(len(names))
    header_line = int(rows.line_numbers[header_row])
    return _Layout(separator, names, widths, header_line, header_line + header_text.count("\n") - 1)


def _as_lists(rows: TextRows, delimiter: str) -> list[list[str]]:
    """Return each row as a list of its fields."""
    grid: list[list[str]] = [[] for _ in rows.line_numbers]
    for positions, columns in split_fields(rows.texts, delimiter, 1):
        cells = [_without_formula_guard(column).to_pylist() for column in columns]
        for position, *fields in zip(positions, *cells, strict=True):
            grid[position] = fields
    return grid


def _has_text(fields: list[str]) -> bool:
    """Return True if any of the fields holds more than white space."""
    return bool("".join(fields).strip())


def _have_row_names(rows: list[list[str]], width: int, header_text: str, separator: str) -> bool:
    """Return True if each row starts with a name that has no column in the header, as R writes.

    Args:
        rows: The first rows below the header.
        width: The number of names in the header.
        header_text: The header as it was written.
        separator: The file's separator.
    """
    longer_rows = [row for row in rows if len(row) == width + 1]
    if len(longer_rows) <= _MIN_ROW_NAME_SHARE * len(rows):
        return False
    if not any(row[-1].strip() for row in longer_rows):  # they only end with a separator
        return False
    row_names = [row[0] for row in longer_rows]
    # After an unquoted header, a comma too many is more likely a decimal or a thousands mark.
    are_numbered = separator != "," and all(name.isdecimal() for name in row_names)
    are_unique = len(set(row_names)) == len(row_names)
    return are_unique and (header_text.startswith('"') or are_numbered)


def _fit_to_rows(names: list[str], rows: list[list[str]]) -> tuple[list[str], set[int]]:
    """Return the names, padded or cut to the rows' usual width, and the widths that are not ragged.

    Some programs end only the header or only the rows with a separator, and Excel drops empty last
    cells from runs of rows. So a width is accepted if it is common and loses no value.
    """
    min_rows = max(_MIN_WIDTH_SHARE * len(rows), min(len(rows), _MIN_WIDTH_ROWS))
    widths = [
        width
        for width, row_count in Counter(map(len, rows)).most_common()
        if row_count >= min_rows and _loses_no_value(width, names, rows)
    ]
    if widths:
        usual_width = widths[0]
        if not _has_text(names[usual_width:]):
            padding = [""] * (usual_width - len(names))
            names = names[:usual_width] + padding
    return names, {len(names), *widths}


def _loses_no_value(width: int, names: list[str], rows: list[list[str]]) -> bool:
    """Return True if rows of this width differ from the header only by empty cells at their end.

    For a shorter row, the columns that it lacks must have no name or be mostly empty elsewhere. If
    no row is longer, it may lack only the last column.
    """
    if width >= len(names):
        return not any(_has_text(row[len(names) :]) for row in rows if len(row) == width)
    if not _has_text(names[width:]):
        return True
    fills_the_rest = [_has_text(row[width:]) for row in rows if len(row) > width]
    if not fills_the_rest:
        return width == len(names) - 1 and width > 1
    return 2 * sum(fills_the_rest) < len(fills_the_rest)


def _read_rows(texts: Iterator[bytes], layout: _Layout) -> Iterator[RowBlock]:
    """Yield the text below the header as blocks of the header's width."""
    separator = layout.separator
    delimiter = _single_byte(separator)
    if delimiter != separator:
        texts = (text.replace(separator.encode(), delimiter.encode()) for text in texts)
    # Short or empty lines swell to the full width, so a block's rows are bounded too.
    max_rows = 2 * rows_per_block(len(layout.names))
    for rows in split_rows(filter(None, texts), delimiter, layout.lines_before_rows + 1):
        for start in range(0, len(rows.texts), max_rows):
            block = _to_block(rows.slice(start, start + max_rows), layout)
            if delimiter != separator:  # put it back inside quoted fields
                block.arrays = [
                    pc.replace_substring(cells, delimiter, separator) for cells in block.arrays
                ]
            yield block


def _to_block(rows: TextRows, layout: _Layout) -> RowBlock:
    """Return the filled rows as a block, with a fault for each ragged or unclosed one."""
    width = len(layout.names)
    group_positions = []
    group_columns = []
    faults: Faults = {}  # by position among `rows`
    for positions, columns in split_fields(rows.texts, _single_byte(layout.separator), width):
        field_count = len(columns)
        is_filled = ~is_empty_row(columns)
        if not is_filled.all():
            positions = positions[is_filled]
            columns = [cells.filter(is_filled) for cells in columns]
        columns, is_ragged = _at_header_width(columns, layout)
        for position in positions[is_ragged]:
            faults[position] = _ragged_fault(rows.line_numbers[position], field_count, width)
        for position in positions[rows.is_unclosed[positions]]:
            faults[position] = _unclosed_fault(rows.line_numbers[position])
        group_positions.append(positions)
        group_columns.append(columns)

    positions = np.concatenate(group_positions)
    columns = group_columns[0]
    if len(group_columns) > 1:  # restore the order of the file
        order = np.argsort(positions)
        positions = positions[order]
        columns = [
            pa.concat_arrays(cells).take(order) for cells in zip(*group_columns, strict=True)
        ]
    block_faults = {int(positions.searchsorted(row)): fault for row, fault in faults.items()}
    arrays = [_without_formula_guard(cells) for cells in columns]
    return RowBlock(layout.names, arrays, block_faults, lines=rows.line_numbers[positions])


def _at_header_width(columns: list[pa.Array], layout: _Layout) -> tuple[list[pa.Array], np.ndarray]:
    """Return rows of one width with as many columns as the header, and a mask of the ragged ones.

    Short rows are padded. A ragged long row has its surplus fields joined to the last column, so
    that the rejected row shows all its text.
    """
    width = len(layout.names)
    row_count = len(columns[0])
    is_ragged = np.full(row_count, len(columns) not in layout.widths)
    if len(columns) <= width:
        padding = [pa.repeat("", row_count) for _ in range(width - len(columns))]
        return columns + padding, is_ragged
    is_ragged |= ~is_empty_row(columns[width:])
    joined = pc.binary_join_element_wise(*columns[width - 1 :], _single_byte(layout.separator))
    return [*columns[: width - 1], pc.if_else(is_ragged, joined, columns[width - 1])], is_ragged


def _ragged_fault(line_number: int, field_count: int, width: int) -> Fault:
    """Return the fault of a row with another number of fields than the header's `width`."""
    reason = f"line {line_number} has {field_count} fields, and the header has {width}"
    return Fault("the number of fields differs from the header's", reason)


def _unclosed_fault(line_number: int) -> Fault:
    """Return the fault of a row that opens a quote and never closes it."""
    cause = "a quote is never closed"
    return Fault(cause, f"line {line_number}: {cause}")


def _without_formula_guard(cells: pa.Array) -> pa.Array:
    """Return cells with 007 for ="007", by which an export stops a spreadsheet changing them."""
    data, _ = text_bytes(cells)
    if not (data == ord('"')).any():
        return cells
    return pc.replace_substring_regex(cells, '^="([^"]*)"$', r"\1")

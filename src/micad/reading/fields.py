"""Cutting delimited text into rows, and rows into fields.

A row is one line, or several where a quoted field holds line ends. Arrow's CSV parser splits the
fields. The rows are cut here, so that a stray quote costs one line and not the rest of the file.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from micad.reading.arrays import fullmatch, text_bytes
from micad.reading.limits import MAX_CELL_CHARACTERS, check_width

_QUOTED_FIELD = '"[^"]*(?:""[^"]*)*"'
_WELL_QUOTED_FIELD = re.compile(rf"(?<![^,;|\s]){_QUOTED_FIELD}(?![^,;|\s])".encode())
_ESCAPE_CONTEXT_BYTES = 100_000  # after the first \", in which the two readings are compared
# A quote that is still open after the longest cell, at four bytes a character, is a stray one.
_MAX_OPEN_QUOTE_BYTES = 4 * MAX_CELL_CHARACTERS


class TextRows(NamedTuple):
    """Whole rows of delimited text.

    Attributes:
        texts: Each row's text, with its line end.
        line_numbers: The line of the file on which each starts, from 1.
        is_unclosed: Which of them open a quote that is never closed.
    """

    texts: pa.Array
    line_numbers: np.ndarray
    is_unclosed: np.ndarray

    def slice(self, start: int, stop: int) -> "TextRows":
        """Return the rows from position `start` up to `stop`."""
        return TextRows(
            self.texts[start:stop], self.line_numbers[start:stop], self.is_unclosed[start:stop]
        )


def with_doubled_quotes(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the blocks with `""` for `\\"`, from the first that shows that style of escaping on."""
    uses_backslashes = False
    for block in blocks:
        uses_backslashes = uses_backslashes or _escapes_quotes_with_backslash(block)
        yield _double_escaped_quotes(block) if uses_backslashes else block


def _escapes_quotes_with_backslash(block: bytes) -> bool:
    """Return True if more quotes pair up when a backslash before one counts as an escape."""
    if b"\\" not in block:  # a search for one byte is far quicker
        return False
    position = block.find(b'\\"')
    if position < 0:
        return False
    line_start = block.rfind(b"\n", 0, position) + 1
    context = block[line_start : position + _ESCAPE_CONTEXT_BYTES]
    return _count_stray_quotes(_double_escaped_quotes(context)) < _count_stray_quotes(context)


def _double_escaped_quotes(text: bytes) -> bytes:
    """Return text with a doubled quote for an escaped one, and one backslash for two."""
    return b"\\".join(piece.replace(b'\\"', b'""') for piece in text.split(b"\\\\"))


def _count_stray_quotes(text: bytes) -> int:
    """Return the number of quotes that belong to no properly quoted field."""
    return _WELL_QUOTED_FIELD.sub(b"", text).count(b'"')


def split_rows(blocks: Iterable[bytes], separator: str, first_line: int = 1) -> Iterator[TextRows]:
    """Yield the rows in blocks of text, each in a form that Arrow's parser reads as one row.

    Args:
        blocks: UTF-8 text in pieces that end with a line end. None may be empty.
        separator: One ASCII character.
        first_line: The line number of the first block's first line.
    """
    cutter = _RowCutter(separator)
    data = b""
    for block in chain(blocks, [b""]):  # the empty block settles any quote that is still open
        data += block
        rows, line_count, byte_count = cutter.cut(data, first_line, is_last=not block)
        if line_count:
            yield rows
        data = data[byte_count:]
        first_line += line_count


class _RowCutter:
    """Cuts text with one separator into rows."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._escaped = escaped = f"\\x{ord(separator):02x}"
        padding = "" if separator == " " else " *"
        unquoted_field = f'(?:[^" {escaped}\\n][^{escaped}\\n]*)?'
        field = f"(?:{padding}{_QUOTED_FIELD}{padding}|{padding}{unquoted_field})"
        self._row_pattern = f"{field}(?:{escaped}{field})*\\n"
        self._well_formed_row = _without_backtracking(self._row_pattern)
        # A row in which text may follow a closing quote, as in `"12" pipe`.
        lenient = self._row_pattern.replace(_QUOTED_FIELD, f"{_QUOTED_FIELD}[^{escaped}\\n]*")
        self._row_with_closed_quotes = _without_backtracking(lenient)

    def cut(self, data: bytes, first_line: int, *, is_last: bool) -> tuple[TextRows, int, int]:
        """Return the complete rows at the start of `data`, and the lines and bytes that they take.

        Args:
            data: Whole lines of UTF-8 text.
            first_line: The line number of the first.
            is_last: Whether the file ends here. If not, a row with an open quote is left for later.
        """
        line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
        offsets = np.append(0, line_ends)
        has_quotes = b'"' in data
        if has_quotes:
            starts_row, is_unclosed = self._classify_lines(data, offsets, is_last=is_last)
        else:
            starts_row = np.ones(len(line_ends), bool)
            is_unclosed = np.zeros(len(line_ends), bool)

        line_count = len(starts_row)
        first_lines = np.flatnonzero(starts_row)
        texts = _slice_into_strings(data, offsets[np.append(first_lines, line_count)])
        if has_quotes and self._separator != " " and b" " in data:
            texts = self._without_spaces_before_quotes(texts)
        is_unclosed = is_unclosed[first_lines]
        if is_unclosed.any():
            texts = self._with_literal_quotes(texts, is_unclosed)
        rows = TextRows(texts, first_line + first_lines, is_unclosed)
        return rows, line_count, offsets[line_count]

    def _classify_lines(
        self, data: bytes, offsets: np.ndarray, *, is_last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the lines that start a row, and of those with a quote that never closes.

        The masks stop short of a line whose quote the next block may yet close.
        """
        is_whole_row = fullmatch(_slice_into_strings(data, offsets), self._row_pattern)
        starts_row = np.ones(len(is_whole_row), bool)
        is_unclosed = np.zeros(len(is_whole_row), bool)
        for line in np.flatnonzero(~is_whole_row):
            if not starts_row[line]:
                continue
            start, end = offsets[line], offsets[line + 1]
            long_row = self._well_formed_row.match(data, start)
            if long_row:
                starts_row[line + 1 : offsets.searchsorted(long_row.end())] = False
            elif not is_last and len(data) - start < _MAX_OPEN_QUOTE_BYTES:
                return starts_row[:line], is_unclosed[:line]
            else:
                is_unclosed[line] = not self._row_with_closed_quotes.match(data, start, end)
        return starts_row, is_unclosed

    def _without_spaces_before_quotes(self, texts: pa.Array) -> pa.Array:
        """Return rows without the spaces before a quoted field, which would hide it from Arrow."""
        field_start = f"(^|{self._escaped})"
        if not pc.match_substring_regex(texts, f'{field_start} +"').true_count:
            return texts
        return pc.replace_substring_regex(texts, f"{field_start} *({_QUOTED_FIELD})", r"\1\2")

    def _with_literal_quotes(self, texts: pa.Array, is_unclosed: np.ndarray) -> pa.Array:
        """Return the rows, with the unclosed ones rewritten so that their quotes are plain text."""
        rewritten = []
        for line in pc.utf8_rtrim(texts.filter(is_unclosed), "\n").to_pylist():
            fields = line.replace('"', '""').replace(self._separator, f'"{self._separator}"')
            rewritten.append(f'"{fields}"\n')
        return pc.replace_with_mask(texts, is_unclosed, pa.array(rewritten))


def _without_backtracking(pattern: str) -> re.Pattern[bytes]:
    """Compile a pattern with every `*` possessive, so that a failed match takes linear time."""
    return re.compile(pattern.replace("*", "*+").encode())


def _slice_into_strings(data: bytes, offsets: np.ndarray) -> pa.Array:
    """Return the text between each byte offset and the next as strings, without a copy."""
    offset_buffer = pa.py_buffer(offsets.astype(np.int32))
    return pa.StringArray.from_buffers(len(offsets) - 1, offset_buffer, pa.py_buffer(data))


def split_fields(
    texts: pa.Array, separator: str, width: int
) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
    """Yield the rows' fields in groups of equal width, starting with the expected `width`.

    Each group is the positions of its rows in `texts`, and an array of strings for each field.
    """
    check_width(width)
    columns, rows_by_width = _parse_rows(texts, separator, width)
    other_rows = list(chain(*rows_by_width.values()))
    yield np.delete(np.arange(len(texts)), other_rows), columns
    for other_width, positions in rows_by_width.items():
        check_width(other_width)
        columns, _ = _parse_rows(texts.take(positions), separator, other_width)
        yield np.array(positions), columns


def count_fields(texts: pa.Array, separator: str) -> np.ndarray:
    """Return the number of fields in each row."""
    counts = np.ones(len(texts), int)
    _, rows_by_width = _parse_rows(texts, separator, 1)
    for width, positions in rows_by_width.items():
        counts[positions] = width
    return counts


def _parse_rows(
    texts: pa.Array, separator: str, width: int
) -> tuple[list[pa.Array], dict[int, list[int]]]:
    """Return the columns of the rows with `width` fields, and the others' positions by width."""
    rows_by_width = defaultdict(list)

    def set_aside(row: csv.InvalidRow) -> str:
        """Note a row of another width, and tell Arrow to skip it."""
        rows_by_width[row.actual_columns].append(row.number - 1)
        return "skip"

    names = [str(position) for position in range(width)]
    data, _ = text_bytes(texts)
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        # Arrow numbers the rows only when it reads in one thread.
        csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in table.columns
    ]
    return columns, rows_by_width


def first_rows(text: str, separator: str, count: int, first_line: int = 1) -> TextRows:
    """Return the first `count` rows of a short text, which ends with a line end."""
    pieces = list(split_rows([text.encode()], separator, first_line))
    rows = TextRows(
        pa.concat_arrays([piece.texts for piece in pieces]),
        np.concatenate([piece.line_numbers for piece in pieces]),
        np.concatenate([piece.is_unclosed for piece in pieces]),
    )
    return rows.slice(0, count)

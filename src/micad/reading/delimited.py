"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import csv as arrow_csv

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, empty_rows
from micad.reading.header import HEAD_ROWS, find_header
from micad.reading.limits import MAX_CELL, block_rows, check_cell, check_width
from micad.reading.text_files import find_encoding, text_blocks

_SEPARATORS = "\t;|,"  # on a tie the earlier wins, since commas also turn up inside values
_DECIMAL_COMMA = r"[-\d. ]+,\d+"


class _Row(NamedTuple):
    line: int
    cells: list[str]
    closed: bool = True


class _Lines:
    """Numbered lines of text, parsed into rows that may span several of them."""

    def __init__(self, blocks: Iterator[str], separator: str) -> None:
        self.blocks, self.separator = blocks, separator
        self.waiting: deque[str] = deque()
        self.passed = 0

    def load(self, block: str) -> None:
        self.waiting.extend(io.StringIO(block))

    def rows(self) -> Iterator[_Row]:
        """Yield the rows of the waiting lines, loading more only to close a quote."""
        taken: list[str] = []
        reader = self._reader(taken)
        while self.waiting:
            try:
                row = _Row(self.passed + 1, next(reader))
            except csv.Error:
                # A stray quote costs its own line, not the lines that it would swallow.
                self.waiting.extendleft(reversed(taken[1:]))
                del taken[1:]
                row, reader = self._alone(taken[0].rstrip("\n")), self._reader(taken)
            self.passed += len(taken)
            taken.clear()
            yield row

    def _reader(self, taken: list[str]) -> Iterator[list[str]]:
        def feed() -> Iterator[str]:
            while self.waiting:
                taken.append(self.waiting.popleft())
                yield taken[-1]
                if taken and not self.waiting:
                    self.load(next(self.blocks, ""))

        return csv.reader(feed(), delimiter=self.separator, skipinitialspace=True, strict=True)

    def _alone(self, line: str) -> _Row:
        try:
            cells = next(csv.reader([line + "\n"], delimiter=self.separator, skipinitialspace=True))
        except csv.Error:
            check_cell(len(line), f"line {self.passed + 1}")
            raise
        if cells[-1].endswith("\n"):
            return _Row(self.passed + 1, line.split(self.separator), closed=False)
        return _Row(self.passed + 1, cells)


def read_delimited(
    path: Path, options: ReadingSettings, choices: dict[str, Any]
) -> Iterator[Block]:
    """Yield the rows below the header as text, and note in `choices` how they were read."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    encoding = options.encoding or find_encoding(path)
    blocks = text_blocks(path, encoding)
    first = next(blocks, "")
    declared = re.match(r'(?i)"?sep=(.)"?[;,\t]*\n', first)
    skipped = options.header_line - 1 if options.header_line else int(bool(declared))
    head = "".join(islice(io.StringIO(first), skipped, skipped + 2 * HEAD_ROWS))
    if options.header_line and not head.strip():
        raise InputError(f"There is nothing on line {skipped + 1}. Check reading.header_line.")
    separator = options.separator or (declared[1] if declared else _find_separator(head))
    rows = [row for row in _head(head, separator) if options.header_line or row.closed]
    place = 0 if options.header_line else find_header([row.cells for row in rows])
    body = [row.cells for row in rows[place + 1 :] if "".join(row.cells).strip()]
    names, widths = _fit(rows[place].cells, body)
    check_width(len(names))
    header_line = skipped + rows[place].line
    choices.update(format="csv", encoding=encoding, separator=separator, header_line=header_line)

    lines = _Lines(blocks, separator)
    lines.load(first)
    for _ in range(header_line - 1):
        lines.waiting.popleft()
    lines.passed = header_line - 1
    next(lines.rows())
    yield Block(names, [pa.array([], pa.string())] * len(names))
    while text := "".join(lines.waiting) or next(blocks, ""):
        lines.waiting.clear()
        if arrays := _parse_regular(text, separator, len(names)):
            lines.passed += len(arrays[0])
            empty = empty_rows(arrays)
            yield Block(
                names, [array.filter(~empty) for array in arrays] if empty.any() else arrays
            )
        else:
            lines.load(text)
            yield _parse_irregular(lines, names, widths)


def _head(text: str, separator: str) -> list[_Row]:
    lines = _Lines(iter(()), separator)
    lines.load(text)
    return list(islice(lines.rows(), HEAD_ROWS))


def _find_separator(head: str) -> str:
    """Return the separator that splits most rows, the header among them, into equal numbers."""

    def merit(separator: str) -> tuple[float, bool]:
        rows = [row.cells for row in _head(head, separator) if "".join(row.cells).strip()]
        width, count = max(
            Counter(map(len, rows)).items(), key=lambda n: (n[1], n[0]), default=(1, 0)
        )
        if width == 1:
            return 0, False
        wide = [row for row in rows if len(row) >= max(width - 1, 2)]
        # In a single column of decimal commas, the first row that splits is already a value.
        if len(rows[0]) == 1 and re.fullmatch(_DECIMAL_COMMA, separator.join(wide[0])):
            return 0, False
        return round(count / len(rows), 1), width > 2

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    if merits[best][0]:
        return best
    return ";" if re.search(f"(?m)^{_DECIMAL_COMMA}$", head) else ","


def _fit(names: list[str], rows: list[list[str]]) -> tuple[list[str], set[int]]:
    """Return `names` at the usual width of `rows`, and the widths that are not ragged.

    Some programs end only the header or only the rows with a separator, and Excel drops empty last
    cells from runs of rows. So a width passes if it is common and no value is at stake.
    """
    counts = Counter(map(len, rows))
    widths = []
    for width, count in counts.most_common():
        lacking = [bool("".join(row[width:]).strip()) for row in rows if len(row) > width]
        if width >= len(names):
            harmless = not any(
                "".join(row[len(names) :]).strip() for row in rows if len(row) == width
            )
        else:
            harmless = not "".join(names[width:]).strip() or 2 * sum(lacking) < len(lacking)
        if harmless and count >= max(0.1 * len(rows), min(len(rows), 3)):
            widths.append(width)
    if widths and not "".join(names[widths[0] :]).strip():
        names = (names + [""] * widths[0])[: widths[0]]
    return names, {len(names), *widths}


def _parse_regular(text: str, separator: str, width: int) -> list[pa.Array] | None:
    """Parse a block with Arrow, which is fast, if each of its lines is plainly one whole row."""
    last = text[text.rfind("\n", 0, -1) + 1 :]
    if not separator.isascii() or f'{separator} "' in text or last.count('"') % 2:
        return None
    names, data = [str(place) for place in range(width)], text.encode()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    whole = table.num_rows == data.count(b"\n")
    return [column.combine_chunks() for column in table.columns] if whole else None


def _parse_irregular(lines: _Lines, names: list[str], widths: set[int]) -> Block:
    """Parse the waiting lines one by one, to tell which are ragged."""
    width = len(names)
    rows: list[list[str]] = []
    faults = {}
    for line, cells, closed in islice(lines.rows(), block_rows(width)):
        if not any(map(str.strip, cells)):
            continue
        if not closed:
            cause = "a quote is never closed"
            faults[len(rows)] = (cause, f"line {line}: {cause}")
        elif len(cells) not in widths or "".join(cells[width:]).strip():
            reason = f"line {line} has {len(cells)} fields, and the header has {width}"
            faults[len(rows)] = ("the number of fields differs from the header's", reason)
        if len(cells) != width:
            if len(rows) in faults:
                cells = [*cells[: width - 1], lines.separator.join(cells[width - 1 :])]
            cells = (cells + [""] * width)[:width]
        rows.append(cells)
    columns = zip(*rows, strict=True) if rows else [()] * width
    return Block(names, [pa.array(column, pa.string()) for column in columns], faults)

"""CSV, TSV and their relatives."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, Choices, empty_rows, matches, text_bytes
from micad.reading.fields import Rows, count_fields, split_fields, split_rows, with_doubled_quotes
from micad.reading.header import HEAD_ROWS, find_header
from micad.reading.limits import block_rows, check_width
from micad.reading.text_files import find_encoding, text_blocks

_SEPARATORS = "\t;|,"  # on a tie the earlier wins, since commas also turn up inside values
_DECIMAL_COMMA = r"[-\d. ]+,\d+"
_STAND_IN = "\x1f"  # for a separator of several bytes, which Arrow does not take


def read_delimited(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[Block]:
    """Yield the rows below the header as text, and note in `choices` how they were read."""
    encoding = options.encoding or find_encoding(path)
    blocks = with_doubled_quotes(text_blocks(path, encoding))
    first = next(blocks, b"\n").decode()
    if re.match(r"(?i)\s*<(\?xml|!doctype|html|table|meta)", first):
        raise InputError("The file is a web page or XML. Save its table as CSV or as a workbook.")
    declared = re.match(r'(?i)"?sep=(.)"?[;,\t]*\n', first)
    skipped = options.header_line - 1 if options.header_line else int(bool(declared))
    lines = list(islice(io.StringIO(first[:2_000_000]), skipped + 2 * HEAD_ROWS))
    head = "".join(lines[skipped:]).removesuffix("\n") + "\n"
    if options.header_line and not head.strip():
        raise InputError(f"There is nothing on line {skipped + 1}. Check reading.header_line.")
    separator = options.separator or (declared[1] if declared else _find_separator(head))
    mark = separator if separator.isascii() else _STAND_IN

    rows = _head(head.replace(separator, mark), mark, skipped + 1)
    grid = _grid(rows, mark)
    if options.header_line:
        place, names = 0, grid[0]
    else:
        place, names = find_header([[] if rows.unclosed[n] else row for n, row in enumerate(grid)])
    body = [row for row in grid[place + 1 :] if "".join(row).strip()]
    if _have_row_names(names, body, rows.texts[place].as_py(), separator):
        names = ["", *names]
    names, widths = _fit(names, body)
    check_width(len(names))
    header_line = int(rows.lines[place])
    choices.update(format="csv", encoding=encoding, separator=separator, header_line=header_line)

    yield Block(names, [pa.array([], pa.string())] * len(names))
    passed = header_line + rows.texts[place].as_py().count("\n") - 1
    texts: Iterator[bytes] = chain([first.split("\n", passed)[-1].encode()], blocks)
    if mark != separator:
        texts = (text.replace(separator.encode(), mark.encode()) for text in texts)
    size = 2 * block_rows(len(names))  # short or empty lines swell to the full width
    for rows in split_rows(filter(None, texts), mark, passed + 1):
        for start in range(0, len(rows.lines), size):
            block = _block(rows.take(start, start + size), mark, names, widths)
            if mark != separator:
                block.arrays = [pc.replace_substring(a, mark, separator) for a in block.arrays]
            yield block


def _head(text: str, separator: str, line: int = 1) -> Rows:
    texts, lines, unclosed = zip(*split_rows([text.encode()], separator, line), strict=True)
    rows = Rows(pa.concat_arrays(texts), np.concatenate(lines), np.concatenate(unclosed))
    return rows.take(0, HEAD_ROWS)


def _grid(rows: Rows, separator: str) -> list[list[str]]:
    grid: list[list[str]] = [[]] * len(rows.lines)
    for places, columns in split_fields(rows.texts, separator, 1):
        cells = [_unguarded(column).to_pylist() for column in columns]
        for place, *row in zip(places, *cells, strict=True):
            grid[place] = row
    return grid


def _find_separator(head: str) -> str:
    """Return the separator that splits most rows, from the earliest on, into equal numbers."""

    def merit(separator: str) -> tuple[float, int, bool]:
        texts = _head(head, separator).texts
        filled = ~matches(texts, rf'[\s"{re.escape(separator)}]*')
        uncommented = filled & ~matches(texts, "(?s)#.*")
        kept = uncommented if uncommented.sum() > 1 else filled
        widths = count_fields(texts, separator)[kept]
        width, count = max(Counter(widths).items(), key=lambda n: (n[1], n[0]), default=(1, 0))
        if width == 1:
            return 0, 0, False
        # In a single column of decimal commas, the first row that splits is already a value.
        wide = texts.filter(kept)[int(np.argmax(widths >= max(width - 1, 2)))].as_py()
        if widths[0] == 1 and re.fullmatch(_DECIMAL_COMMA, wide.strip()):
            return 0, 0, False
        start = np.argmax((widths == width) & (np.append(widths[1:], width) == width))
        return round(count / len(widths), 1), -int(start), width > 2

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    if re.match(r'"[^",;|\t]*"( "[^",;|\t]*")+\n', head):
        return " "  # as R's write.table
    if merits[best][0]:
        return best
    return ";" if re.search(f"(?m)^{_DECIMAL_COMMA}$", head) else ","


def _have_row_names(names: list[str], rows: list[list[str]], header: str, separator: str) -> bool:
    """Whether each row starts with a name of its own that the header leaves out, as R writes."""
    longer = [row for row in rows if len(row) == len(names) + 1]
    if len(longer) <= 0.9 * len(rows) or not any(row[-1].strip() for row in longer):
        return False
    # After an unquoted header, a comma too many is more likely a decimal or a thousands mark.
    numbered = separator != "," and all(row[0].isdecimal() for row in longer)
    return len({row[0] for row in longer}) == len(longer) and (header.startswith('"') or numbered)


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


def _block(rows: Rows, separator: str, names: list[str], widths: set[int]) -> Block:
    """Return the filled `rows` at the header's width, with a fault for each ragged one."""
    width = len(names)
    order, pieces, faults = [], [], {}
    for places, columns in split_fields(rows.texts, separator, width):
        count, filled = len(columns), ~empty_rows(columns)
        if not filled.all():
            places, columns = places[filled], [column.filter(filled) for column in columns]
        ragged = np.full(len(places), count not in widths)
        if count > width:
            ragged |= ~empty_rows(columns[width:])
            joined = pc.binary_join_element_wise(*columns[width - 1 :], separator)
            columns[width - 1 :] = [pc.if_else(ragged, joined, columns[width - 1])]
        for place in places[ragged]:
            reason = f"line {rows.lines[place]} has {count} fields, and the header has {width}"
            faults[place] = ("the number of fields differs from the header's", reason)
        for place in places[rows.unclosed[places]]:
            cause = "a quote is never closed"
            faults[place] = (cause, f"line {rows.lines[place]}: {cause}")
        order.append(places)
        pieces.append(columns + [pa.repeat("", len(places))] * (width - count))
    places, arrays = np.concatenate(order), pieces[0]
    if len(pieces) > 1:
        turn = np.argsort(places)
        arrays = [pa.concat_arrays(parts).take(turn) for parts in zip(*pieces, strict=True)]
        places = places[turn]
    found = {int(places.searchsorted(place)): fault for place, fault in faults.items()}
    return Block(names, [_unguarded(array) for array in arrays], found)


def _unguarded(cells: pa.Array) -> pa.Array:
    """Undo ="007", by which an export keeps a spreadsheet from changing a cell."""
    if not (text_bytes(cells)[0] == ord('"')).any():
        return cells
    return pc.replace_substring_regex(cells, '^="([^"]*)"$', r"\1")

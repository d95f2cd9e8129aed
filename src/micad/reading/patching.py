"""Replacing some cells of a delimited file, and leaving every other character as it is."""

import io
import re
from collections.abc import Iterable
from typing import NamedTuple


class Patch(NamedTuple):
    """A cell's text `before` and `after`, its row's first `line` from 1, and its column's place."""

    line: int
    column: int
    before: str
    after: str


def patched(text: str, separator: str, patches: Iterable[Patch]) -> str | None:
    """Return a file's text with the patches, in which a cell that had quotes keeps them.

    It is None if a cell is not where its patch says, as in a printed list with borders.
    """
    starts = [0]
    for line in io.StringIO(text, newline=""):
        starts.append(starts[-1] + len(line))
    escaped = re.escape(separator)
    field = re.compile(rf' *"((?:[^"]|"")*+)" *(?={escaped}|[\r\n]|\Z)|[^{escaped}\r\n]*')

    pieces, end = [], 0
    for patch in sorted(patches):
        cell = _find_cell(text, starts[patch.line - 1], patch.column, field, separator)
        if cell is None:
            return None
        is_quoted = cell[1] is not None
        content = cell[1].replace('""', '"') if is_quoted else cell[0]
        if content.split() != patch.before.split():
            return None
        after = patch.after
        if is_quoted or re.search(f'[{escaped}"\r\n]', after):
            after = '"' + after.replace('"', '""') + '"'
        pieces += [text[end : cell.start()], after]
        end = cell.end()
    return "".join([*pieces, text[end:]])


def _find_cell(
    text: str, start: int, column: int, field: re.Pattern[str], separator: str
) -> re.Match[str] | None:
    """Return the match of a row's cell in this column; None if the row is shorter."""
    cell = field.match(text, start)
    for _ in range(column):
        if cell is None or not text.startswith(separator, cell.end()):
            return None
        cell = field.match(text, cell.end() + len(separator))
    return cell

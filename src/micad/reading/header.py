"""Finding the row of column names among titles and notes."""

import re
from collections.abc import Sequence
from statistics import median_high

import numpy as np
import pyarrow as pa

from micad.config import InputError
from micad.reading.cells import BLANK_WORDS
from micad.reading.dates import parse_dates
from micad.reading.limits import check_width
from micad.reading.numerals import parse_numbers

HEAD_ROWS = 200

Rows = Sequence[Sequence[str]]


def find_header(rows: Rows) -> int:
    """Return the place of the header among the first `rows` of a table."""
    check_width(max(map(len, rows), default=0))
    width = max(map(len, rows), default=0)
    grid = np.array([[*map(str.strip, row), *[""] * (width - len(row))] for row in rows], object)
    if not width or not (grid != "").any():
        raise InputError("The file is empty. Export the table again.")
    filled = grid != ""
    counts = filled.sum(axis=1)
    used = np.flatnonzero(counts)
    body = used[len(used) // 2 :]
    values = _values(grid)
    words = filled & ~values & ~np.isin(np.strings.lower(grid.astype("U12")), list(BLANK_WORDS))
    typed = values[body].sum(axis=0) > words[body].sum(axis=0)

    wide = [int(row) for row in used if 2 * counts[row] > median_high(counts[body])]
    # Notes such as "Exported:,2026-01-05" are as wide as a narrow table, but stand apart from it.
    wide = [row for row in wide if not _is_note(grid[row], counts[row], counts[body].max())] or wide
    for row in wide[1:10]:
        named = words[row, typed].all() if typed.any() else counts[row] > counts[:row].max()
        if named and not counts[row - 1] and counts[:row].max() <= 2 and values[:row].sum() <= 3:
            wide = wide[wide.index(row) :]
            break
    if not typed.any():
        return next(
            (row for row in wide if counts[row] > 2 or counts[row] >= counts.max()), wide[0]
        )

    above = []
    for row in wide:
        if words[row, typed].sum() <= (filled & ~words)[row, typed].sum():
            break
        above.append(row)
    if above:
        # Group names over the header repeat or leave gaps; a row of units comes after it.
        return max(above[:3], key=lambda row: len(set(grid[row][filled[row]])))
    first = wide[0]
    if words[first, typed].any() or _names_in_series(grid[first][values[first]], grid[body]):
        return first
    raise InputError(
        "The file has no header: its first row holds values. Add a row of column names, "
        "or set reading.header_line if the names really are numbers or dates."
    )


def _is_note(row: np.ndarray, count: int, widest: int) -> bool:
    return (row[0].endswith(":") and count <= 2) or (row[0].startswith("# ") and count < widest)


def _values(grid: np.ndarray) -> np.ndarray:
    """Which cells hold a number or a date, in any convention."""
    cells = pa.array(grid.ravel(), pa.string())
    readings = [parse_numbers(cells, "."), parse_numbers(cells, ",")]
    readings += [parse_dates(cells, True), parse_dates(cells, False)]
    return np.any([np.asarray(read.is_valid()) for read in readings], axis=0).reshape(grid.shape)


def _names_in_series(cells: np.ndarray, body: np.ndarray) -> bool:
    """Whether `cells` count up as names do: 0, 1, 2 or 2023, 2024."""
    if len(cells) < 2 or not all(re.fullmatch(r"\d{1,4}", cell) for cell in cells):
        return False
    numbers = np.array([int(cell) for cell in cells])
    years = 1900 <= numbers[0] <= 2100 and not np.isin(cells, body).any()
    return bool((np.diff(numbers) == 1).all() and (years or (numbers[0] <= 1 and len(cells) > 2)))

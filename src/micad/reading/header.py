"""Finding the row of column names among titles and notes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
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


def find_header(rows: Rows) -> tuple[int, list[str]]:
    """Return the place of the header's last row among a table's first `rows`, and the names."""
    check_width(max(map(len, rows), default=0))
    width = max(map(len, rows), default=0)
    grid = np.array([[*map(str.strip, row), *[""] * (width - len(row))] for row in rows], object)
    if not width or not (grid != "").any():
        raise InputError("The file is empty. Export the table again.")
    filled = grid != ""
    used = np.flatnonzero(filled.any(axis=1))
    body = used[len(used) // 2 :]
    numbers, dates = _numbers_and_dates(grid)
    # A date above numbers is the name of a month's column.
    values = numbers | (dates & (numbers[body].sum(axis=0) <= (dates & ~numbers)[body].sum(axis=0)))
    words = filled & ~values & ~np.isin(np.strings.lower(grid.astype("U12")), list(BLANK_WORDS))
    typed = values[body].sum(axis=0) > words[body].sum(axis=0)
    place = _fullest_names(grid, body, values, words, typed)
    names = [*rows[place], *[""] * (width - len(rows[place]))]
    length = len(rows[place])

    below = place + 1
    if below < len(grid) and words[below, typed].sum() > 1 and not values[below].any():
        groups = _spread(names)
        spanned = [groups.count(group) > 1 or not group for group in groups]
        record = (filled[below] & ~np.array(spanned) & ~typed).any()
        if (filled[below] & spanned).sum() > 1 and not record:
            lower = np.where(filled[below] & spanned, grid[below], "")
            return below, _joined(names, list(lower))[: max(length, len(rows[below]))]
    # A title keeps to the first columns, and the names of groups reach further.
    if (
        place
        and filled[place - 1].sum() > 1
        and filled[place - 1, 2:].any()
        and not _is_note(grid[place - 1], 2, width)
    ):
        return place, _joined(list(grid[place - 1]), names)[:length]
    return place, names[:length]


def _spread(names: list[str]) -> list[str]:
    """Return the name above each column, where a name reaches over the blanks to its right."""
    spread: Iterator[str] = accumulate(map(str.strip, names), lambda left, name: name or left)
    return list(spread)


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """Return the lower names, with the upper ones in their gaps and in front of their repeats."""
    counts = Counter(lower)
    return [
        f"{group} {name}".strip() if name and counts[name] > 1 and own != name else name or own
        for own, group, name in zip(upper, _spread(upper), lower, strict=True)
    ]


def _fullest_names(
    grid: np.ndarray, body: np.ndarray, values: np.ndarray, words: np.ndarray, typed: np.ndarray
) -> int:
    """Return the row above the records that names most columns. `typed` columns hold `values`."""
    filled = grid != ""
    counts = filled.sum(axis=1)
    used = np.flatnonzero(counts)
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
        distinct = {row: len(set(grid[row][filled[row]])) for row in above}
        uncommented = [row for row in above if not grid[row, 0].startswith("#")][:3]
        if not any(
            distinct[row] >= min(counts[body].max(), counts[above[0]]) for row in uncommented
        ):
            uncommented = above[:3]
        return max(uncommented, key=distinct.__getitem__)
    first = wide[0]
    if words[first, typed].any() or _names_in_series(grid[first][values[first]], grid[body]):
        return first
    raise InputError(
        "The file has no header: its first row holds values. Add a row of column names, "
        "or set reading.header_line if the names really are numbers or dates."
    )


def _is_note(row: np.ndarray, count: int, widest: int) -> bool:
    labels = [cell.endswith(":") for cell in row if cell]
    paired = all(labels[::2]) and not any(labels[1::2])  # Company:, Acme, Period:, Q1
    return (row[0].endswith(":") and (count <= 2 or paired)) or (
        row[0].startswith("# ") and count < widest
    )


def _numbers_and_dates(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which cells hold a number, and which a date, in any convention."""
    cells = pa.array(grid.ravel(), pa.string())
    reads = [parse_numbers(cells, "."), parse_numbers(cells, ",")]
    reads += [parse_dates(cells, True), parse_dates(cells, False)]
    found = np.reshape([np.asarray(read.is_valid()) for read in reads], (4, *grid.shape))
    return found[0] | found[1], found[2] | found[3]


def _names_in_series(cells: np.ndarray, body: np.ndarray) -> bool:
    """Whether `cells` count up as names do: 0, 1, 2 or 2023, 2024 or 202412, 202501."""
    if len(cells) < 2 or not all(re.fullmatch(r"\d{1,4}|\d{6}", cell) for cell in cells):
        return False
    numbers = np.array([int(cell) for cell in cells])
    years = 1900 <= int(cells[0][:4]) <= 2100 and not np.isin(cells, body).any()
    numbers = np.where(numbers > 9999, numbers // 100 * 12 + numbers % 100, numbers)
    return bool((np.diff(numbers) == 1).all() and (years or (numbers[0] <= 1 and len(cells) > 2)))

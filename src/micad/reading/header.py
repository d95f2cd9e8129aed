"""Finding the row of column names among titles and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from statistics import median_high

import numpy as np
import pyarrow as pa

from micad.config import InputError
from micad.reading.cells import BLANK_WORDS
from micad.reading.dates import by_both_orders
from micad.reading.limits import check_width
from micad.reading.numerals import by_both_marks

HEAD_ROWS = 200
_MOST_LEVELS = 4  # rows of one header


def find_header(rows: Sequence[Sequence[str]]) -> tuple[int, list[str]]:
    """Return the place of the header's last row among a table's first `rows`, and the names."""
    head = _Head(rows)
    place = head.fullest_names()
    levels = [head.grid[place], *head.levels_below(place)]
    top, last = place, place + len(levels) - 1
    while top and len(levels) < _MOST_LEVELS and head.holds_groups(top - 1, levels):
        top -= 1
        levels.insert(0, head.grid[top])
    if len(levels) == 1:
        return place, list(rows[place])
    names = _joined(levels)
    if head.names_index(top, last + 1):
        last += 1
        names = [own or name for own, name in zip(head.grid[last], names, strict=True)]
    return last, names[: max(map(len, rows[place : last + 1]))]


class _Head:
    """A table's first rows: which cells hold `values` or `words`, and which columns are `typed`."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        check_width(width := max(map(len, rows), default=0))
        padded = [[*map(str.strip, row), *[""] * (width - len(row))] for row in rows]
        self.grid = grid = np.array(padded, object)
        self.filled = grid != ""
        if not self.filled.any():
            raise InputError("The file is empty. Export the table again.")
        self.counts = self.filled.sum(axis=1)
        used = np.flatnonzero(self.counts)
        self.body = body = used[len(used) // 2 :]
        cells = pa.array(grid.ravel(), pa.string())
        reads = by_both_marks(cells), by_both_orders(cells)
        numbers, dates = (~np.isnan(read).all(axis=0).reshape(grid.shape) for read in reads)
        # A date above numbers is the name of a month's column.
        dated = numbers[body].sum(axis=0) <= (dates & ~numbers)[body].sum(axis=0)
        self.values = numbers | (dates & dated)
        blank = np.isin(np.strings.lower(grid.astype("U12")), list(BLANK_WORDS))
        self.words = self.filled & ~self.values & ~blank
        self.typed = self.values[body].sum(axis=0) > self.words[body].sum(axis=0)

    def fullest_names(self) -> int:
        """Return the row above the records that names most columns."""
        grid, counts, words, typed = self.grid, self.counts, self.words, self.typed
        widest, usual = counts[self.body].max(), median_high(counts[self.body])
        wide = np.flatnonzero(2 * counts > usual).tolist()
        # Notes such as "Exported:,2026-01-05" are as wide as a narrow table, but stand apart.
        wide = [row for row in wide if not _is_note(grid[row], counts[row], widest)] or wide
        for row in wide[1:10]:
            named = words[row, typed].all() if typed.any() else counts[row] > counts[:row].max()
            titled = not counts[row - 1] and counts[:row].max() <= 2
            grouped = row == wide[1] and self._years(wide[0], repeated=True)
            if named and (grouped or (titled and self.values[:row].sum() <= 3)):
                wide = wide[wide.index(row) :]
                break
        if not typed.any():
            return next((row for row in wide if counts[row] >= min(3, counts.max())), wide[0])

        worded = words[:, typed].sum(axis=1) > (self.filled & ~words)[:, typed].sum(axis=1)
        if above := list(takewhile(worded.__getitem__, wide)):
            # Group names over the header repeat or leave gaps; a row of units comes after it.
            distinct = {row: len(set(grid[row]) - {""}) for row in above}
            rows = [row for row in above if not grid[row, 0].startswith("#")][:3]
            full = any(distinct[row] >= min(widest, counts[above[0]]) for row in rows)
            return max(rows if full else above[:3], key=distinct.__getitem__)
        first = wide[0]
        if words[first, typed].any() or _in_series(
            grid[first][self.values[first]], grid[self.body]
        ):
            return first
        raise InputError(
            "The file has no header: its first row holds values. Add a row of column names, "
            "or set reading.header_line if the names really are numbers or dates."
        )

    def levels_below(self, place: int) -> list[np.ndarray]:
        """Return the rows after `place` that name the columns which the rows above only group."""
        grid, typed, levels, count = self.grid, self.typed, [self.grid[place]], 1
        for row in range(place + 1, min(place + _MOST_LEVELS, len(grid))):
            years = self._years(row)
            if self.values[row].any() and not years:
                break
            paths = list(zip(*_groups(levels), strict=True))
            sizes = Counter(paths)
            spanned = np.array([sizes[path] > 1 or not any(path) for path in paths])
            names = (self.filled if years else self.words)[row] & typed
            fresh = self.filled[row] & (grid[row] != grid[row - 1])  # a merged cell repeats
            all_named = (names & spanned)[typed].all() and len(set(grid[row, typed])) > 1
            if (fresh & ~spanned & ~typed).any() and not all_named:
                break  # a record
            levels.append(np.where(spanned, grid[row], ""))
            if names.sum() > 1 and (self.filled[row] & spanned).sum() > 1:
                count = len(levels)
        return levels[1:count]

    def holds_groups(self, row: int, levels: list[np.ndarray]) -> bool:
        """Whether `row` is one more level above these `levels` of names."""
        if self.counts[row] < 2 or _is_note(self.grid[row], 2, self.grid.shape[1]):
            return False
        if len(levels) == 1:  # a title keeps to the first columns; names of groups reach further
            return bool(self.filled[row, 2:].any())
        return len(set(_joined(levels)) - {""}) < len(levels[0])  # some still lack their own name

    def names_index(self, top: int, row: int) -> bool:
        """Whether `row` only names the first columns, as pandas ends a pivot table's header."""
        valueless = np.flatnonzero((self.counts > 0) & ~self.filled[:, self.typed].any(axis=1))
        if valueless[valueless >= row].tolist() != [row] or row == len(self.grid) - 1:
            return False
        own = slice(self.counts[row])
        named = self.filled[top, own].all() and len(set(self.grid[top:row, 0]) - {""}) == 1
        return bool(self.filled[row, own].all() and not named)

    def _years(self, row: int, *, repeated: bool = False) -> bool:
        """Whether the row's values are years, above columns of other numbers."""
        cells = self.grid[row, self.values[row]]
        years = len(cells) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
        if not years or (repeated and len(set(cells)) == len(cells)):
            return False
        return bool(np.isin(self.grid[self.body][:, self.values[row]], cells).mean() < 0.1)


def _groups(levels: list[np.ndarray]) -> list[np.ndarray]:
    """Let each name reach over the blanks to its right, as far as the group above it does."""
    starts = np.logical_or.accumulate(np.array(levels) != "") * np.arange(len(levels[0]))
    return list(np.take_along_axis(np.array(levels), np.maximum.accumulate(starts, axis=1), 1))


def _joined(levels: list[np.ndarray]) -> list[str]:
    """Return the lowest names, with the upper ones in their gaps and in front of their repeats."""
    names = list(levels[-1])
    for level, groups in zip(levels[-2::-1], _groups(levels)[-2::-1], strict=True):
        counts = Counter(names)
        names = [
            f"{group} {name}".strip() if name and counts[name] > 1 and own != name else name or own
            for own, group, name in zip(level, groups, names, strict=True)
        ]
    return names


def _is_note(row: np.ndarray, count: int, widest: int) -> bool:
    labels = [cell.endswith(":") for cell in row if cell]
    paired = all(labels[::2]) and not any(labels[1::2])  # Company:, Acme, Period:, Q1
    comment = row[0].startswith("# ") and count < widest
    return comment or (row[0].endswith(":") and (count <= 2 or paired))


def _in_series(cells: np.ndarray, body: np.ndarray) -> bool:
    """Whether `cells` count up as names do: 0, 1, 2 or 2023, 2024 or 202412, 202501."""
    if len(cells) < 2 or not all(re.fullmatch(r"\d{1,4}|\d{6}", cell) for cell in cells):
        return False
    numbers = np.array([int(cell) for cell in cells])
    years = 1900 <= int(cells[0][:4]) <= 2100 and not np.isin(cells, body).any()
    numbers = np.where(numbers > 9999, numbers // 100 * 12 + numbers % 100, numbers)
    return bool((np.diff(numbers) == 1).all() and (years or (numbers[0] <= 1 and len(cells) > 2)))

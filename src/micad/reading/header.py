"""Finding the column names among a table's titles and notes.

A header has one or more rows, which are called *levels*. An upper level names groups of columns,
as `2025` does above `Q1` and `Q2`. The counts here are rules of thumb.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from statistics import median_high

import numpy as np

from micad.config import InputError
from micad.reading.header_grid import HeaderGrid
from micad.reading.headings import name_from_title

HEAD_ROWS = 200  # the rows in which the header is looked for
_MAX_LEVELS = 4
_MAX_TITLE_ROWS = 10
_MAX_TITLE_CELLS = 2  # in a row of a title or a note, such as "Exported:,2026-01-05"
_MAX_TITLE_VALUES = 3  # numbers and dates in all the rows of a title
_MAX_CANDIDATES = 3  # rows of words that compete to be the header


def find_header(rows: Sequence[Sequence[str]]) -> tuple[int, list[str]]:
    """Return the position of the header's last row among a table's first rows, and the names.

    The levels of a header are joined into one name for each column. Raises InputError if the
    rows are empty or there is no header.
    """
    grid = HeaderGrid(rows)
    main_row = _find_main_row(grid)
    levels = _levels_from(grid, main_row)
    first_row = main_row
    last_row = main_row + len(levels) - 1
    while first_row and len(levels) < _MAX_LEVELS and _is_upper_level(grid, first_row - 1, levels):
        first_row -= 1
        levels.insert(0, grid.cells[first_row])
    if len(levels) == 1:
        first_name, *other_names = rows[main_row]
        if not first_name.strip():
            first_name = name_from_title(rows, main_row)
        return main_row, [first_name, *other_names]

    names = _join_levels(levels)
    if _names_pivot_index(grid, last_row + 1, first_row):
        last_row += 1
        index_names = grid.cells[last_row]
        names = [index_name or name for index_name, name in zip(index_names, names, strict=True)]
    width = max(map(len, rows[main_row : last_row + 1]))
    return last_row, names[:width]


def _find_main_row(grid: HeaderGrid) -> int:
    """Return the row above the records that names most columns."""
    candidates = _without_titles(grid, _wide_rows(grid))
    if not grid.is_typed.any():
        # Names cannot be told from records here, so take the first row that is wider than a title.
        min_cells = min(_MAX_TITLE_CELLS + 1, grid.filled_counts.max())
        wide_enough = (row for row in candidates if grid.filled_counts[row] >= min_cells)
        return next(wide_enough, candidates[0])

    words = grid.is_word[:, grid.is_typed].sum(axis=1)
    other_cells = grid.is_filled[:, grid.is_typed].sum(axis=1) - words
    rows_of_words = list(takewhile(lambda row: words[row] > other_cells[row], candidates))
    if rows_of_words:
        return _row_with_most_names(grid, rows_of_words)

    first = candidates[0]
    has_a_name = grid.is_word[first, grid.is_typed].any()
    if has_a_name or _count_up_like_names(grid.values_of(first), grid.cells[grid.body_rows]):
        return first
    raise InputError(
        "The file has no header: its first row holds values. Add a row of column names, "
        "or set reading.header_line if the names really are numbers or dates."
    )


def _wide_rows(grid: HeaderGrid) -> list[int]:
    """Return the rows that are over half as full as a usual record, apart from notes."""
    counts = grid.filled_counts
    usual = median_high(counts[grid.body_rows])
    fullest = counts[grid.body_rows].max()
    wide_rows = np.flatnonzero(2 * counts > usual).tolist()
    without_notes = [
        row for row in wide_rows if not _is_note(grid.cells[row], counts[row], fullest)
    ]
    return without_notes or wide_rows


def _is_note(cells: np.ndarray, filled_count: int, table_width: int) -> bool:
    """Return True for a row such as `# a comment`, or `Company:, Acme, Period:, Q1`."""
    if cells[0].startswith("# ") and filled_count < table_width:
        return True
    is_label = [cell.endswith(":") for cell in cells if cell]
    labels_alternate = all(is_label[::2]) and not any(is_label[1::2])
    return cells[0].endswith(":") and (filled_count <= _MAX_TITLE_CELLS or labels_alternate)


def _without_titles(grid: HeaderGrid, rows: list[int]) -> list[int]:
    """Return the rows from the first row of names on, if a title or a row of years is above it.

    A title can be as wide as a narrow table, but an empty row sets it apart.
    """
    counts = grid.filled_counts
    for position, row in enumerate(rows[1:_MAX_TITLE_ROWS], 1):
        if grid.is_typed.any():
            holds_names = grid.is_word[row, grid.is_typed].all()
        else:
            holds_names = counts[row] > counts[:row].max()
        follows_title = (
            counts[row - 1] == 0
            and counts[:row].max() <= _MAX_TITLE_CELLS
            and grid.is_value[:row].sum() <= _MAX_TITLE_VALUES
        )
        follows_years = position == 1 and _groups_by_year(grid, rows[0])
        if holds_names and (follows_title or follows_years):
            return rows[position:]
    return rows


def _groups_by_year(grid: HeaderGrid, row: int) -> bool:
    """Return True if the row holds years that repeat, as 2025, 2025, 2026, 2026 does."""
    values = grid.values_of(row)
    return len(set(values)) < len(values) and grid.holds_years(row)


def _row_with_most_names(grid: HeaderGrid, rows: list[int]) -> int:
    """Return, of the first rows of words, the earliest that has most different names.

    Names of groups repeat or leave gaps, and a row of units comes after the header. A row that
    starts with `#` wins only if no other names every column.
    """
    name_counts = {row: len(set(grid.cells[row]) - {""}) for row in rows}
    uncommented = [row for row in rows if not grid.cells[row, 0].startswith("#")][:_MAX_CANDIDATES]
    full_count = min(grid.filled_counts[grid.body_rows].max(), grid.filled_counts[rows[0]])
    one_is_full = any(name_counts[row] >= full_count for row in uncommented)
    candidates = uncommented if one_is_full else rows[:_MAX_CANDIDATES]
    return max(candidates, key=lambda row: name_counts[row])


def _count_up_like_names(values: np.ndarray, body: np.ndarray) -> bool:
    """Return True if a row's values count up as names do: 0, 1, 2 or 2023, 2024 or 202412, 202501.

    Args:
        values: The text of the row's numbers.
        body: The cells of the records. Years that occur among them are values.
    """
    if len(values) < 2 or not all(re.fullmatch(r"\d{1,4}|\d{6}", value) for value in values):
        return False
    numbers = np.array([int(value) for value in values])
    is_year_and_month = numbers > 9999
    steps = np.where(is_year_and_month, numbers // 100 * 12 + numbers % 100, numbers)
    if not (np.diff(steps) == 1).all():
        return False
    are_periods = 1900 <= int(values[0][:4]) <= 2100 and not np.isin(values, body).any()
    are_positions = steps[0] <= 1 and len(values) > 2
    return bool(are_periods or are_positions)


def _levels_from(grid: HeaderGrid, main_row: int) -> list[np.ndarray]:
    """Return the main row, and the rows below it that name the columns which it only groups."""
    levels = [grid.cells[main_row]]
    level_count = 1  # a row that names too few columns counts only if a later one does
    for row in range(main_row + 1, min(main_row + _MAX_LEVELS, len(grid.cells))):
        holds_years = grid.holds_years(row)
        if grid.is_value[row].any() and not holds_years:
            break
        lacks_name = _lacks_own_name(levels)
        is_name = (grid.is_filled if holds_years else grid.is_word)[row] & grid.is_typed
        if _is_record(grid, row, is_name, lacks_name):
            break
        levels.append(np.where(lacks_name, grid.cells[row], ""))
        if is_name.sum() > 1 and (grid.is_filled[row] & lacks_name).sum() > 1:
            level_count = len(levels)
    return levels[:level_count]


def _lacks_own_name(levels: list[np.ndarray]) -> np.ndarray:
    """Return a mask of the columns that the levels leave blank, or name like another column."""
    full_names = list(zip(*_spread_groups(levels), strict=True))
    uses = Counter(full_names)
    return np.array([uses[name] > 1 or not any(name) for name in full_names])


def _is_record(grid: HeaderGrid, row: int, is_name: np.ndarray, lacks_name: np.ndarray) -> bool:
    """Return True if a row without values is a record, and no further level of the header.

    It is if it fills a text column that has a name already, unless it names all typed columns.

    Args:
        grid: The table's first rows.
        row: The row in question.
        is_name: A mask of the typed columns in which the row holds a possible name.
        lacks_name: A mask of the columns that still need a name.
    """
    is_typed = grid.is_typed
    is_new = grid.is_filled[row] & (grid.cells[row] != grid.cells[row - 1])  # a merged cell repeats
    fills_named_column = (is_new & ~lacks_name & ~is_typed).any()
    names_differ = len(set(grid.cells[row, is_typed])) > 1
    names_typed_columns = (is_name & lacks_name)[is_typed].all() and names_differ
    return bool(fills_named_column and not names_typed_columns)


def _is_upper_level(grid: HeaderGrid, row: int, levels: list[np.ndarray]) -> bool:
    """Return True if the row names groups of the columns that `levels` name."""
    width = grid.cells.shape[1]
    if grid.filled_counts[row] < 2 or _is_note(grid.cells[row], _MAX_TITLE_CELLS, width):
        return False
    if len(levels) == 1:  # a title keeps to the first columns; names of groups reach further
        return bool(grid.is_filled[row, _MAX_TITLE_CELLS:].any())
    return len(set(_join_levels(levels)) - {""}) < width  # some still lack their own name


def _names_pivot_index(grid: HeaderGrid, row: int, first_header_row: int) -> bool:
    """Return True if the row names only the first columns, as in a pivot table from pandas."""
    fills_no_typed_column = (grid.filled_counts > 0) & ~grid.is_filled[:, grid.is_typed].any(axis=1)
    such_rows = np.flatnonzero(fills_no_typed_column)
    if such_rows[such_rows >= row].tolist() != [row] or row == len(grid.cells) - 1:
        return False
    index_columns = slice(grid.filled_counts[row])
    names_above = set(grid.cells[first_header_row:row, 0]) - {""}
    named_already = grid.is_filled[first_header_row, index_columns].all() and len(names_above) == 1
    return bool(grid.is_filled[row, index_columns].all() and not named_already)


def _spread_groups(levels: list[np.ndarray]) -> list[np.ndarray]:
    """Return the levels with each name copied over the blanks to its right.

    A name stops where a new one starts on its own level or on any above.
    """
    cells = np.array(levels)
    starts_group = np.logical_or.accumulate(cells != "", axis=0)
    start_columns = np.where(starts_group, np.arange(cells.shape[1]), 0)
    latest_start = np.maximum.accumulate(start_columns, axis=1)
    return list(np.take_along_axis(cells, latest_start, axis=1))


def _join_levels(levels: list[np.ndarray]) -> list[str]:
    """Return one name for each column.

    It is the lowest name. An upper name fills a gap, and goes in front of a name that repeats.
    """
    names = list(levels[-1])
    groups = _spread_groups(levels)
    for level in reversed(range(len(levels) - 1)):
        uses = Counter(names)
        for column, name in enumerate(names):
            above = levels[level][column]
            if not name:
                names[column] = above
            elif uses[name] > 1 and above != name:
                names[column] = f"{groups[level][column]} {name}".strip()
    return names

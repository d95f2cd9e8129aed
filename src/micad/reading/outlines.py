"""Tables that write a value once for several lines: in a heading, or on a document's first line.

Such a layout is called an *outline*. A *line below* is a row that is blank in all the outline's
columns, and takes their values from above. Ordinary blanks must stay blank, so an outline needs
the evidence of a table's first rows. The shares and counts here are rules of thumb.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import fullmatch, to_mask
from micad.reading.blocks import Fault, RowBlock
from micad.reading.cells import as_text, tidy
from micad.reading.dates import parse_in_both_orders
from micad.reading.name_hints import NameHint

_HEADING = "a heading"
_ROWS_TO_LOOK_AT = 2_000
_MAX_HEADING_COLUMNS = 3
_KEY_COLUMNS_TO_TRY = 3  # a document's number is among the first columns
_MIN_GROUPS = 2  # headings, or documents of several lines
_MIN_LINES_BELOW_SHARE = 0.1  # of the rows; a few rows that lack their values are faults
_NEARLY_ALL = 0.9
_MAX_STRAY_SHARE = 0.01  # of the lines below, that have a cell in a first line's column
_WITH_CENTS = r"\D*\d[\d,.' ]*[.,]\d\d?\D*"


@dataclass(frozen=True)
class Outline:
    """The columns whose values stand for several lines. Columns are given by position.

    Attributes:
        columns: Those that the lines below take from above.
        has_headings: Whether the values have rows of their own, or are on a group's first line.
        key: The column that repeats a document's number on all its lines, if there is one.
    """

    columns: tuple[int, ...]
    has_headings: bool = False
    key: int | None = None


def find_outline(block: RowBlock) -> Outline | None:
    """Return the outline that a table's first block shows, or None if it is a flat table."""
    columns = [tidy(cells[:_ROWS_TO_LOOK_AT]) for cells in block.arrays]
    if not len(block) or not any(cells.null_count for cells in columns):
        return None
    is_filled = _filled_cells(columns)
    return _find_headings(is_filled) or _find_first_lines(block.names, columns, is_filled)


def _filled_cells(columns: list[pa.Array]) -> np.ndarray:
    """Return a mask of the filled cells of tidy columns, shaped (columns, rows)."""
    return np.array([to_mask(cells.is_valid()) for cells in columns])


def _has_any(is_filled: np.ndarray) -> np.ndarray:
    """Return a mask of the rows with a filled cell, given a mask shaped (columns, rows)."""
    return np.asarray(is_filled.any(axis=0))


def _find_headings(is_filled: np.ndarray) -> Outline | None:
    """Return the outline of a table whose first columns hold only headings and totals' labels.

    Args:
        is_filled: A mask of the filled cells, shaped (columns, rows).
    """
    used = np.flatnonzero(is_filled.any(axis=1))
    outline = None
    for width in range(1, min(_MAX_HEADING_COLUMNS, len(used) - 2) + 1):
        has_label = _has_any(is_filled[used[:width]])
        has_values = _has_any(is_filled[used[width:]])
        is_heading = has_label & ~has_values
        is_line_below = has_values & ~has_label
        group_count = (is_heading[:-1] & is_line_below[1:]).sum()
        total_count = (has_label & has_values).sum()
        if (
            is_heading[0]
            and is_filled[used[width - 1], is_heading].any()
            and group_count >= max(_MIN_GROUPS, is_heading.sum() / (width + 1))
            and total_count <= is_heading.sum() + 1  # one for each heading, and a grand total
        ):
            outline = Outline(tuple(used[:width].tolist()), has_headings=True)
    return outline


def _find_first_lines(
    names: list[str], columns: list[pa.Array], is_filled: np.ndarray
) -> Outline | None:
    """Return the outline of a table that has a document's fields on its first line only.

    Args:
        names: The column names.
        columns: The tidy cells.
        is_filled: A mask of the filled cells, shaped (columns, rows).
    """
    for key, is_first in _possible_first_lines(columns, is_filled):
        long_documents = (is_first[:-1] & ~is_first[1:]).sum()
        if long_documents < _MIN_GROUPS or (~is_first).mean() < _MIN_LINES_BELOW_SHARE:
            continue
        is_field = is_filled[:, ~is_first].mean(axis=1) <= _MAX_STRAY_SHARE
        is_usual = is_filled[:, is_first].mean(axis=1) >= _NEARLY_ALL
        usual_fields = [columns[column] for column in np.flatnonzero(is_field & is_usual)]
        line_columns = [columns[column] for column in np.flatnonzero(~is_field & is_usual)]
        if len(usual_fields) < 2 or not any(map(_holds_dates, usual_fields)):
            continue
        if key is None and not _are_one_document(usual_fields, line_columns):
            continue
        fields = np.flatnonzero(is_field & is_filled.any(axis=1)).tolist()
        # A document's total on each of its lines would count several times.
        fields = [field for field in fields if not _holds_amounts(names[field], columns[field])]
        if fields:
            return Outline(tuple(fields), key=key)
    return None


def _possible_first_lines(
    columns: list[pa.Array], is_filled: np.ndarray
) -> Iterator[tuple[int | None, np.ndarray]]:
    """Yield each way to tell a document's first lines: its `Outline.key`, and a mask of them.

    They are the rows on which a leading column changes, or those that fill the first columns.
    """
    used = np.flatnonzero(is_filled.any(axis=1)).tolist()
    for key in used[:_KEY_COLUMNS_TO_TRY]:
        if is_filled[key].mean() > _NEARLY_ALL:
            yield key, _changes(columns[key])
    for width in (2, 1):  # of two columns, one may be blank by mistake
        is_first = _has_any(is_filled[used[:width]])
        if is_first[0]:
            yield None, is_first


def _are_one_document(fields: list[pa.Array], line_columns: list[pa.Array]) -> bool:
    """Return True if the first lines have a document's number, and the lines below no date.

    Otherwise the lines below are records of their own, which lack some values.

    Args:
        fields: The tidy columns that are filled on first lines only.
        line_columns: Those that are filled on the lines below too.
    """
    if any(map(_holds_dates, line_columns)):
        return False
    for cells in fields:
        texts = as_text(cells.drop_null())
        hardly_repeats = len(pc.unique(texts)) >= _NEARLY_ALL * len(texts)
        if hardly_repeats and not _holds_dates(cells) and not _holds_amounts("", cells):
            return True
    return False


def _changes(cells: pa.Array) -> np.ndarray:
    """Return a mask of the cells that differ from the one above. The first one does."""
    texts = as_text(cells)
    return np.append(True, ~to_mask(pc.equal(texts[1:], texts[:-1])))


def _holds_dates(cells: pa.Array) -> bool:
    """Return True if most of a tidy column's filled cells are dates."""
    dates = parse_in_both_orders(cells.drop_null(), serials=False)
    return bool(np.isnat(dates).all(axis=0).mean() < 0.5)


def _holds_amounts(name: str, cells: pa.Array) -> bool:
    """Return True if a tidy column is named like a quantity, or mostly has numbers with cents."""
    if NameHint.QUANTITY.fits(name):
        return True
    have_cents = fullmatch(as_text(cells.drop_null()), _WITH_CENTS).mean() > 0.5
    return bool(have_cents and not _holds_dates(cells))


class OutlineFiller:
    """Fills the lines below in one table, if it has an outline. It must see every block, in order.

    Attributes:
        outline: The one that the first block with rows showed, if any.
    """

    def __init__(self) -> None:
        self.outline: Outline | None = None
        self._has_seen_rows = False
        self._last_cells: dict[int, pa.Array] = {}  # what the next block inherits, by column
        self._last_key: str | None = None

    def fill(self, block: RowBlock) -> RowBlock:
        """Return the block with its lines below filled, and with a fault for each heading."""
        if len(block) and not self._has_seen_rows:
            self.outline = find_outline(block)
            self._has_seen_rows = True
        if self.outline is None or not len(block):
            return block
        columns = list(self.outline.columns)
        is_filled = _filled_cells([tidy(cells) for cells in block.arrays])
        has_label = _has_any(is_filled[columns])
        faults = dict(block.faults)

        if self.outline.has_headings:
            is_source = has_label & ~_has_any(np.delete(is_filled, columns, axis=0))
            heading = Fault(_HEADING, _HEADING, is_record=False)
            faults |= dict.fromkeys(np.flatnonzero(is_source).tolist(), heading)
            # A label ends the groups of its own column, and of those to its right.
            starts = np.logical_or.accumulate(is_filled[columns], axis=0)
        else:
            is_source = has_label | self._starts_document(block, self.outline.key)
            starts = np.tile(is_source, (len(columns), 1))

        arrays = list(block.arrays)
        is_line_below = ~has_label & ~is_source
        for column, starts_group in zip(columns, starts, strict=True):
            arrays[column] = self._fill_column(
                column, arrays[column], starts_group, is_source, is_line_below
            )
        inherited = dict.fromkeys(columns, is_line_below)
        return RowBlock(block.names, arrays, faults, block.sheet, inherited)

    def _starts_document(self, block: RowBlock, key: int | None) -> np.ndarray:
        """Return a mask of the rows on which the number in the column `key` changes."""
        if key is None:
            return np.zeros(len(block), bool)
        numbers = as_text(tidy(block.arrays[key]))
        changes = _changes(numbers)
        changes[0] = numbers[0].as_py() != self._last_key
        self._last_key = numbers[-1].as_py()
        return changes

    def _fill_column(
        self,
        column: int,
        cells: pa.Array,
        starts_group: np.ndarray,
        is_source: np.ndarray,
        is_line_below: np.ndarray,
    ) -> pa.Array:
        """Return one column of a block, in which each line below has its group's cell.

        Args:
            column: The column's position.
            cells: Its cells.
            starts_group: A mask of the rows that end the group above them.
            is_source: A mask of the rows that pass their cells on, as a total does not.
            is_line_below: A mask of the rows to fill.
        """
        carried = self._last_cells.get(column, pa.nulls(1, cells.type))
        if carried.type != cells.type:
            carried = as_text(carried)
            cells = as_text(cells)
        # Position 0 is the cell that the previous block passed on.
        pool = pa.concat_arrays([carried, cells])
        own = np.arange(1, len(pool))
        group_start = np.maximum.accumulate(np.where(starts_group, own, 0))
        has_no_source = ~np.append(True, is_source)[group_start]
        self._last_cells[column] = pool.take(pa.array(group_start[-1:], mask=has_no_source[-1:]))
        positions = np.where(is_line_below, group_start, own)
        return pool.take(pa.array(positions, mask=is_line_below & has_no_source))

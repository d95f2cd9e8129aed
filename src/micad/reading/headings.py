"""Giving a report's headings a column and a name. `outlines.py` then fills the lines below."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import NULL_TEXT, null_where, to_mask
from micad.reading.blanks import is_blank_word, is_empty_row
from micad.reading.blocks import RowBlock
from micad.reading.cells import as_text, tidy
from micad.reading.dates import parse_in_both_orders

_GROUPED_BY = r"(?i)\w (?:by|nach|je|par|por|per) ([^\W\d]+)"  # as in "Bills by vendor"
_LABEL = r"^([^:\d]{1,40}): *"  # as in "Vendor: Alder"
_DEFAULT_NAME = "heading"
_ROWS_TO_LOOK_AT = 2_000
# Rules of thumb.
_MIN_HEADINGS = 2
_MIN_COLUMNS = 3  # in a narrower table, a record may well have only its first cell


def name_from_title(rows: Sequence[Sequence[str]], header_row: int) -> str:
    """Return what a report's title says that it is grouped by, or else empty text.

    Args:
        rows: The table's first rows.
        header_row: The position of the header's last row. A heading must follow it.
    """
    filled = ([bool(cell.strip()) for cell in row] for row in rows[header_row + 1 :])
    first_row = next(filter(any, filled), [False])
    if not first_row[0] or any(first_row[1:]):
        return ""
    for row in rows[:header_row]:
        grouping = re.search(_GROUPED_BY, " ".join(row))
        if grouping:
            return grouping[1]
    return ""


def with_heading_column(blocks: Iterator[RowBlock]) -> Iterator[RowBlock]:
    """Yield a file's blocks, with any headings among their first cells moved to a new column."""
    names_by_sheet: dict[str, str | None] = {}
    for block in blocks:
        if len(block) and block.sheet not in names_by_sheet:
            names_by_sheet[block.sheet] = _name_of_headings(block)
        name = names_by_sheet.get(block.sheet)
        yield _move_headings(block, name) if name else block


def _fills_only_first_cell(columns: list[pa.Array]) -> np.ndarray:
    """Return a mask of the rows whose first cell is their only filled one."""
    return is_empty_row(columns[1:]) & to_mask(tidy(columns[0]).is_valid())


def _name_of_headings(block: RowBlock) -> str | None:
    """Return a name for the headings in the first column of a table's first block, or None.

    They differ from records that lack their other cells: they share a label, or are words above
    dates.
    """
    columns = [cells[:_ROWS_TO_LOOK_AT] for cells in block.arrays]
    if (
        len(columns) < _MIN_COLUMNS
        or not _fills_only_first_cell([cells[:1] for cells in columns])[0]
    ):
        return None
    is_heading = _fills_only_first_cell(columns)
    first_cells = as_text(tidy(columns[0]))
    headings = first_cells.filter(is_heading)
    others = first_cells.filter(~is_heading).drop_null()
    # Where most other rows leave the first column blank, the headings have it to themselves.
    if not _MIN_HEADINGS <= len(headings) <= len(others) or 2 * len(others) <= (~is_heading).sum():
        return None
    label = re.match(_LABEL, headings[0].as_py())
    if label:
        label_share = to_mask(pc.starts_with(headings, label[1] + ":")).mean()
        if label_share > 0.5 and not pc.starts_with(others, label[1] + ":").true_count:
            return label[1].strip()
    are_words = ~_are_dates(headings) & ~is_blank_word(headings)
    return _DEFAULT_NAME if are_words.all() and _are_dates(others).mean() > 0.5 else None


def _are_dates(texts: pa.Array) -> np.ndarray:
    """Return a mask of the texts that are dates."""
    return np.asarray(~np.isnat(parse_in_both_orders(texts)).all(axis=0))


def _move_headings(block: RowBlock, name: str) -> RowBlock:
    """Return the block with a new first column, `name`, that holds its headings without a label."""
    first_cells = as_text(tidy(block.arrays[0]))
    is_heading = _fills_only_first_cell(block.arrays)
    is_heading[is_heading] = ~_are_dates(first_cells.filter(is_heading))
    headings = pc.if_else(is_heading, first_cells, NULL_TEXT)
    if name != _DEFAULT_NAME:
        headings = pc.replace_substring_regex(headings, _LABEL, "")
    arrays = [headings, null_where(pa.array(is_heading), block.arrays[0]), *block.arrays[1:]]
    return RowBlock([name, *block.names], arrays, block.faults, block.sheet)

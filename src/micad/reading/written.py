"""The cells as they were written, which a table of records holds beside their values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.arrays import MIXED, NULL_TEXT, text_bytes, to_mask
from micad.reading.cells import as_text, tidy, to_plain_array
from micad.reading.placeholders import means_none
from micad.schemas.columns import Column, written_name

_TEXT_TYPES = {pa.string(), MIXED}
_EXACT_DIGITS = 15  # that any float64 gives back as they were written


def keeps_written_text(column: Column, cell_types: set[pa.DataType]) -> bool:
    """Return True if the records hold this column's original text beside its values.

    Args:
        column: The column.
        cell_types: The Arrow types in which its cells came from the sources.
    """
    return column.kind in ("number", "date", "category") and bool(cell_types & _TEXT_TYPES)


def written_text(cells: pa.Array, values: pa.Array, column: Column) -> pa.Array:
    """Return each cell's text where it differs from the text of its value, and null elsewhere."""
    if cells.type not in _TEXT_TYPES or cells.equals(values):
        return pa.nulls(len(cells), pa.string())
    cells = as_text(cells)
    is_redundant = np.zeros(len(cells), bool)
    if column.kind == "number" and column.decimal != ",":
        is_redundant = _is_surely_shortest_form(cells) & to_mask(values.is_valid())

    # Formatting a value is slow, so it is done only for the cells that are still in doubt.
    rows = np.flatnonzero(~is_redundant)
    doubtful = cells.take(rows)
    is_same_text = to_mask(pc.equal(doubtful, as_text(values.take(rows))))
    is_blank = to_mask(tidy(doubtful).is_null())
    is_redundant[rows] = is_same_text | is_blank
    return pc.if_else(is_redundant, NULL_TEXT, cells)


def _is_surely_shortest_form(numbers: pa.Array) -> np.ndarray:
    """Return a mask of the numbers in text that formatting their value would give back.

    These are short, and have no zero, sign or point at either end. The mask is all False if any
    text holds a character that no plain number has.
    """
    data, offsets = text_bytes(numbers)
    if not len(data) or data.min() < ord("-") or data.max() > ord("9"):
        return np.zeros(len(numbers), bool)
    first_byte = data.take(offsets[:-1], mode="clip")
    last_byte = data.take(offsets[1:] - 1)
    return (first_byte > ord("0")) & (last_byte > ord("0")) & (np.diff(offsets) <= _EXACT_DIGITS)


def stray_cells(records: pd.DataFrame, name: str) -> np.ndarray:
    """Return a mask of the records whose cell in the column `name` is not of the column's kind."""
    if written_name(name) not in records:
        return np.zeros(len(records), bool)
    written = records[written_name(name)]
    is_stray = records[name].isna().to_numpy() & written.notna().to_numpy()
    if is_stray.any():
        texts = to_plain_array(pa.array(written[is_stray], pa.string(), from_pandas=True))
        are_dates = records[name].dtype.kind == "M"
        is_stray[is_stray] = ~means_none(tidy(texts), dates=are_dates)
    return is_stray

"""The cells as they were written, kept beside their values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import MIXED, NO_TEXT, as_text, flags, plain, text_bytes, tidy
from micad.reading.placeholders import means_none
from micad.schemas.columns import Column, written_name

_TEXTS = {pa.string(), MIXED}


def is_written(column: Column, types: set[pa.DataType]) -> bool:
    """Whether `column`, whose cells came in `types`, has its text kept beside it."""
    return column.kind in ("number", "date", "category") and bool(types & _TEXTS)


def as_written(cells: pa.Array, values: pa.Array, column: Column) -> pa.Array:
    """Return the text cells that differ from the text of their `values`, and null elsewhere."""
    if cells.type not in _TEXTS or cells.equals(values):
        return pa.nulls(len(cells), pa.string())
    cells = as_text(cells)
    same = np.zeros(len(cells), bool)
    if column.kind == "number" and column.decimal != ",":
        same = _surely_shortest(cells) & flags(values.is_valid())
    rows = np.flatnonzero(~same)
    doubtful = cells.take(rows)
    equal = pc.equal(doubtful, as_text(values.take(rows)))
    same[rows] = flags(equal) | flags(tidy(doubtful).is_null())
    return pc.if_else(same, NO_TEXT, cells)


def _surely_shortest(numbers: pa.Array) -> np.ndarray:
    """Which need no formatting to compare: up to 15 digits, with no zero or sign at either end."""
    data, bounds = text_bytes(numbers)
    if not len(data) or data.min() < ord("-") or data.max() > ord("9"):
        return np.zeros(len(numbers), bool)
    first, last = data.take(bounds[:-1], mode="clip"), data.take(bounds[1:] - 1)
    return (first > ord("0")) & (last > ord("0")) & (np.diff(bounds) <= 15)


def stray_cells(records: pd.DataFrame, name: str) -> np.ndarray:
    """Return which cells of the column `name` hold text that could not be read as its kind."""
    if written_name(name) not in records:
        return np.zeros(len(records), bool)
    written = records[written_name(name)]
    strays = records[name].isna().to_numpy() & written.notna().to_numpy()
    if strays.any():
        texts = plain(pa.array(written[strays], pa.string(), from_pandas=True))
        strays[strays] = ~means_none(tidy(texts), dates=records[name].dtype.kind == "M")
    return strays

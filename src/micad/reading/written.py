"""The cells as they were written, kept beside their values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from micad.reading.cells import as_text, blank_words, flags, is_text, plain, tidy
from micad.schemas.columns import written_name

KINDS = ("number", "date", "category")


def as_written(cells: pa.Array, values: pa.Array) -> pa.Array:
    """Return the text cells that differ from the text of their `values`, and null elsewhere."""
    if not is_text(cells) or cells.equals(values):
        return pa.nulls(len(cells), pa.string())
    same = flags(pc.equal(cells, as_text(values)))
    if values.null_count:
        same |= flags(tidy(cells).is_null())
    return pc.if_else(same, pa.scalar(None, pa.string()), cells)


def stray_cells(records: pd.DataFrame, name: str) -> np.ndarray:
    """Return which cells of the column `name` hold text that could not be read as its kind."""
    strays = np.zeros(len(records), bool)
    if written_name(name) in records:
        written = records[written_name(name)]
        rows = np.flatnonzero(records[name].isna().to_numpy() & written.notna().to_numpy())
        texts = plain(pa.array(written.iloc[rows], pa.string(), from_pandas=True))
        strays[rows] = ~blank_words(tidy(texts))
    return strays

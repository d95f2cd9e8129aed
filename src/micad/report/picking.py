"""Taking a few rows out of a large Parquet file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_CELLS_AT_ONCE = 2_000_000


def pick(
    path: Path, key: str, wanted: Sequence[int] | str, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the rows whose `key` is among the numbers `wanted`, or reads as the text `wanted`."""
    with pq.ParquetFile(path) as file:
        found = [file.schema_arrow.empty_table().select(columns or file.schema_arrow.names)]
        size = _CELLS_AT_ONCE // found[0].num_columns + 1
        for part in range(file.num_row_groups):
            places = _matches(file.read_row_group(part, [key])[key], wanted)
            batches = file.iter_batches(size, [part], columns)
            while len(places):
                batch = next(batches)
                here = places < len(batch)
                found.append(pa.table(batch.take(places[here])).select(found[0].column_names))
                places = places[~here] - len(batch)
    # Whole numbers with blanks would turn into floats, and long ids would lose digits.
    return pa.concat_tables(found).to_pandas(integer_object_nulls=True, ignore_metadata=True)


def in_order(table: pd.DataFrame, key: str, rows: Sequence[int]) -> pd.DataFrame:
    """Return the rows of `table` in the order in which `rows` lists their `key`."""
    return table.take(pd.Index(table[key]).get_indexer(rows)).reset_index(drop=True)


def _matches(values: pa.ChunkedArray, wanted: Sequence[int] | str) -> np.ndarray:
    if not isinstance(wanted, str):
        return np.flatnonzero(np.isin(values.to_numpy(), wanted))
    if pa.types.is_floating(values.type):
        return np.flatnonzero(values.to_numpy() == pd.to_numeric(wanted, errors="coerce"))
    texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return np.flatnonzero(pc.equal(texts, wanted.strip()).fill_null(False).to_numpy())

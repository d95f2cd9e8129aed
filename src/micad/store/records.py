"""Reading a run's records a part at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from micad.schemas.columns import ROW


def count_parts(path: Path) -> int:
    return pq.read_metadata(path).num_row_groups


def read_part(path: Path, part: int, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return one row group, in those of `columns` that the file has."""
    with pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
        wanted = (
            names if columns is None else [name for name in dict.fromkeys(columns) if name in names]
        )
        table = file.read_row_group(part, wanted).select(wanted)
    frame = table.to_pandas()
    # Whole numbers with blanks would turn into floats, and long ids would lose digits.
    for name, values in zip(wanted, table.columns, strict=True):
        if values.null_count and str(values.type).startswith(("int", "uint")):
            frame[name] = values.to_pandas(types_mapper=pd.ArrowDtype).astype(
                str(values.type).title().replace("Ui", "UI")
            )
    return frame


def read_parts(path: Path, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
    for part in range(count_parts(path)):
        yield read_part(path, part, columns)


def read_rows(path: Path, rows: Sequence[int] | np.ndarray, key: str = ROW) -> pd.DataFrame:
    """Return the records whose `key` column is among `rows`, in the file's order."""
    found = [read_part(path, 0).iloc[:0]] if count_parts(path) else [pd.read_parquet(path)]
    for part in range(count_parts(path)):
        chosen = np.isin(read_part(path, part, [key])[key], rows)
        if chosen.any():
            found.append(read_part(path, part)[chosen])
    return pd.concat(found, ignore_index=True)

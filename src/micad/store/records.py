"""Reading a run's Parquet files a part at a time, or a few of their rows.

A table is one file, or a folder of numbered files where several workers read the source. A part is
one row group. Where a function takes `columns`, None means all, and names that the table lacks are
skipped.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.reading.cells import to_series

# `work/listed_scores.parquet` is an extract of `scores.parquet`, and so on. A run of several parts
# keeps there the rows that its cases are likely to show, since fetching even a few scattered rows
# from the large file means decompressing nearly all of it.
EXTRACT_PREFIX = "listed_"

Rows = Sequence[int] | np.ndarray
PlainRow = dict[str, Any]  # a table's row by column, with None for a blank


def count_parts(path: Path) -> int:
    """Return the number of parts of a table."""
    return len(_parts(path))


def read_parts(path: Path, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
    """Yield each part of a table, in order."""
    for part in range(count_parts(path)):
        yield read_part(path, part, columns)


def read_part(path: Path, part: int, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the part with this number, counted from 0."""
    return to_frame(read_arrow_part(path, part, columns))


def read_arrow_part(path: Path, part: int, columns: Sequence[str] | None = None) -> pa.Table:
    """Return the part with this number as an Arrow table."""
    file_path, row_group = _parts(path)[part]
    with pq.ParquetFile(file_path) as file:
        names = _present_columns(file, columns)
        return file.read_row_group(row_group, names).select(names)


def pick(path: Path, key: str, rows: Rows, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the table's rows whose column `key` is among `rows`, sorted by that column.

    The table's extract is searched first, and the table itself only for what that lacks.
    """
    work = path.parent if path.parent.name == "work" else path.parent / "work"
    extracts = work.glob(f"{EXTRACT_PREFIX}{path.name}")
    wanted_columns = [key, *columns] if columns else None
    lacking = np.array(rows, np.int64)
    pieces = []
    for file_path in [*extracts, *_files(path)]:
        pieces.append(_matching_rows(file_path, key, lacking, wanted_columns))
        lacking = np.setdiff1d(lacking, pieces[-1][key])
    return to_frame(pa.concat_tables(pieces).sort_by(key))


def in_order(table: pd.DataFrame, key: str, rows: Rows) -> pd.DataFrame:
    """Return the rows of `table` in the order in which `rows` lists their `key`."""
    return table.take(pd.Index(table[key]).get_indexer(rows)).reset_index(drop=True)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Return an Arrow table as a frame, in which integers beside blanks keep all their digits."""
    columns = dict(zip(table.column_names, map(to_series, table.columns), strict=True))
    return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=False)


def plain_rows(table: pd.DataFrame) -> list[PlainRow]:
    """Return each row of a frame as a dictionary of Python values."""
    names = list(table)
    columns = []
    for _, column in table.items():
        values = column.to_numpy(object, copy=True)
        values[pd.isna(values)] = None  # `na_value` would leave a blank date as NaT
        columns.append(values)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _matching_rows(path: Path, key: str, rows: np.ndarray, columns: list[str] | None) -> pa.Table:
    """Return one file's rows whose `key` is among `rows`. Row groups with none are not read."""
    with pq.ParquetFile(path) as file:
        names = _present_columns(file, columns)
        pieces = [file.schema_arrow.empty_table().select(names)]
        if not len(rows):
            return pieces[0]
        for row_group in range(file.num_row_groups):
            is_wanted = np.isin(file.read_row_group(row_group, [key])[key].to_numpy(), rows)
            if is_wanted.any():
                pieces.append(file.read_row_group(row_group, names).select(names).filter(is_wanted))
    return pa.concat_tables(pieces)


def _parts(path: Path) -> list[tuple[Path, int]]:
    """Return the file and the row group of each part of a table."""
    return [
        (file, row_group)
        for file in _files(path)
        for row_group in range(_count_row_groups(file, file.stat().st_ctime_ns))
    ]


def _files(path: Path) -> list[Path]:
    """Return a table's files in order."""
    return sorted(path.glob("[0-9]*")) if path.is_dir() else [path]


@lru_cache(maxsize=10_000)
def _count_row_groups(file: Path, changed: int) -> int:
    """Return a file's number of row groups. The time when it was `changed` only keys the cache."""
    return pq.read_metadata(file).num_row_groups


def _present_columns(file: pq.ParquetFile, columns: Sequence[str] | None) -> list[str]:
    """Return those of `columns` that the file has, each once."""
    names = file.schema_arrow.names
    return names if columns is None else [name for name in dict.fromkeys(columns) if name in names]

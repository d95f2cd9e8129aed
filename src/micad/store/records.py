"""Reading a run's Parquet files a part at a time, or a few of their rows."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from micad.reading.cells import plain, to_series
from micad.reading.totals import SET_ASIDE
from micad.reading.values import convert
from micad.schemas.columns import CAUSE, ROW, Column, written_name

Names = Sequence[str] | None  # those of these columns that a file has, or else all


def count_parts(path: Path) -> int:
    return len(_parts(path))


def read_parts(path: Path, columns: Names = None) -> Iterator[pd.DataFrame]:
    for part in range(count_parts(path)):
        yield read_part(path, part, columns)


def read_part(path: Path, part: int, columns: Names = None) -> pd.DataFrame:
    return to_frame(arrow_part(path, part, columns))


def arrow_part(path: Path, part: int, columns: Names = None) -> pa.Table:
    """A part is a row group."""
    path, part = _parts(path)[part]
    with pq.ParquetFile(path) as file:
        return file.read_row_group(part, names := _among(file, columns)).select(names)


def pick(path: Path, key: str, rows: Sequence[int], columns: Names = None) -> pd.DataFrame:
    """Return, in the order of `key`, the rows in which that is among `rows`.

    A large run keeps an extract of each large file, with the rows that cases are likely to show.
    """
    work = path.parent if path.parent.name == "work" else path.parent / "work"
    found, left = [], np.array(rows, np.int64)
    for each in [*work.glob(f"listed_{path.name}"), *_files(path)]:
        with pq.ParquetFile(each) as file:
            names = _among(file, columns and [key, *columns])
            found.append(file.schema_arrow.empty_table().select(names))
            for part in range(file.num_row_groups if len(left) else 0):
                keys = file.read_row_group(part, [key])[key].to_numpy()
                if (wanted := np.isin(keys, left)).any():
                    found.append(file.read_row_group(part, names).select(names).filter(wanted))
        left = np.setdiff1d(left, pa.concat_tables(found)[key])
    return to_frame(pa.concat_tables(found).sort_by(key))


def in_order(table: pd.DataFrame, key: str, rows: Sequence[int]) -> pd.DataFrame:
    """Return the rows of `table` in the order in which `rows` lists their `key`."""
    return table.take(pd.Index(table[key]).get_indexer(rows)).reset_index(drop=True)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Whole numbers with blanks would turn into floats, and long ids would lose digits."""
    columns = dict(zip(table.column_names, map(to_series, table.columns), strict=True))
    return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=False)


def read_rejected(run: Path, columns: Sequence[Column]) -> pd.DataFrame:
    """Return the rejected rows of the run in this folder as records, as far as they can be read.

    CAUSE says why each was rejected. Totals and notes, which are no records, are left out.
    """
    table = pq.read_table(run / "rejected.parquet")
    table = table.filter(pc.invert(pc.is_in(table["reason"], pa.array(SET_ASIDE))))
    arrays = {ROW: table["row"], CAUSE: table["reason"]}
    for column, cells in zip(columns, table.columns[2:], strict=True):
        arrays[column.name] = convert(plain(cells), column)[0]
        arrays[written_name(column.name)] = cells
    return to_frame(pa.table(arrays))


def _parts(path: Path) -> list[tuple[Path, int]]:
    return [
        (each, k) for each in _files(path) for k in range(_groups(each, each.stat().st_ctime_ns))
    ]


def _files(path: Path) -> list[Path]:
    """Records that several workers read are a folder of files."""
    return sorted(path.glob("[0-9]*")) if path.is_dir() else [path]


@lru_cache(maxsize=10_000)
def _groups(file: Path, changed: int) -> int:
    return pq.read_metadata(file).num_row_groups


def _among(file: pq.ParquetFile, columns: Names) -> list[str]:
    names = file.schema_arrow.names
    return names if columns is None else [name for name in dict.fromkeys(columns) if name in names]

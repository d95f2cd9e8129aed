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

_CELLS_AT_ONCE = 2_000_000


def count_parts(path: Path) -> int:
    return len(_parts(path))


def _parts(path: Path) -> list[tuple[Path, int]]:
    """Each row group, with its file. Records that several workers read are a folder of files."""
    return [
        (file, k) for file in _files(path) for k in range(_groups(file, file.stat().st_ctime_ns))
    ]


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("[0-9]*")) if path.is_dir() else [path]


@lru_cache(maxsize=10_000)
def _groups(file: Path, changed: int) -> int:
    return pq.read_metadata(file).num_row_groups


def read_part(path: Path, part: int, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return one row group, in those of `columns` that the file has."""
    return to_frame(arrow_part(path, part, columns))


def arrow_part(path: Path, part: int, columns: Sequence[str] | None = None) -> pa.Table:
    path, part = _parts(path)[part]
    with pq.ParquetFile(path) as file:
        wanted = _among(file, columns)
        return file.read_row_group(part, wanted).select(wanted)


def read_parts(path: Path, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
    for part in range(count_parts(path)):
        yield read_part(path, part, columns)


def pick(
    path: Path, key: str, wanted: Sequence[int] | str, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the rows whose `key` is among the numbers `wanted`, or reads as the text `wanted`."""
    if key != ROW or isinstance(wanted, str) or not extract_of(path).exists():
        return to_frame(_picked(path, key, wanted, columns))
    table = _picked(extract_of(path), ROW, wanted, columns and [*columns, ROW])
    others = np.setdiff1d(wanted, table[ROW]).tolist()
    table = pa.concat_tables([table, _picked(path, ROW, others, table.column_names)]).sort_by(ROW)
    return to_frame(table if columns is None or ROW in columns else table.drop_columns(ROW))


def extract_of(records: Path) -> Path:
    """A large run keeps a copy of the records that cases are likely to show."""
    return records.with_name("listed.parquet")


def _picked(
    path: Path, key: str, wanted: Sequence[int] | str, columns: Sequence[str] | None
) -> pa.Table:
    if path.is_dir():
        return pa.concat_tables(_picked(file, key, wanted, columns) for file in _files(path))
    with pq.ParquetFile(path) as file:
        names = _among(file, columns)
        found, size = [file.schema_arrow.empty_table().select(names)], _CELLS_AT_ONCE // len(names)
        for part in range(
            file.num_row_groups if key in file.schema_arrow.names and len(wanted) else 0
        ):
            places = _matches(file.read_row_group(part, [key])[key], wanted)
            batches = file.iter_batches(size + 1, [part], names)
            while len(places):
                batch = next(batches)
                here = places < len(batch)
                found.append(pa.table(batch.take(places[here])).select(names))
                places = places[~here] - len(batch)
    return pa.concat_tables(found)


def in_order(table: pd.DataFrame, key: str, rows: Sequence[int]) -> pd.DataFrame:
    """Return the rows of `table` in the order in which `rows` lists their `key`."""
    return table.take(pd.Index(table[key]).get_indexer(rows)).reset_index(drop=True)


def _among(file: pq.ParquetFile, columns: Sequence[str] | None) -> list[str]:
    names = file.schema_arrow.names
    return names if columns is None else [name for name in dict.fromkeys(columns) if name in names]


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Whole numbers with blanks would turn into floats, and long ids would lose digits."""
    columns = dict(zip(table.column_names, map(to_series, table.columns), strict=True))
    return pd.DataFrame(columns, pd.RangeIndex(len(table)), copy=False)


def _matches(values: pa.ChunkedArray, wanted: Sequence[int] | str) -> np.ndarray:
    if not isinstance(wanted, str):
        return np.flatnonzero(np.isin(values.to_numpy(), wanted))
    if pa.types.is_floating(values.type):
        return np.flatnonzero(values.to_numpy() == pd.to_numeric(wanted, errors="coerce"))
    texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return np.flatnonzero(pc.equal(texts, wanted.strip()).fill_null(False).to_numpy())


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

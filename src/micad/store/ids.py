"""An index of a run's ids, which is searched without reading a table or loading pandas.

`micad explain ID` may have to look in every run of a feed. Scanning a run's column of ids takes
hundreds of times as long as this search, even with DuckDB.

For each part of the records, the file holds a count and then so many sorted 64-bit entries. An
entry's upper half is the CRC-32 of an id, and its lower half is the row.
"""

import mmap
from bisect import bisect_left
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from micad.schemas.columns import ROW
from micad.store.files import atomic

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

INDEX = "work/ids.bin"
_ROW_BITS = 32


class RecordFile(NamedTuple):
    """A table of a run's records, with its names for the columns of rows and of ids."""

    path: Path
    row_column: str
    id_column: str | None


def scored_file(run_folder: Path, id_column: str | None) -> RecordFile:
    """Return the table of the records that a run scored."""
    return RecordFile(run_folder / "work/records.parquet", ROW, id_column)


def rejected_file(run_folder: Path, id_column: str | None) -> RecordFile:
    """Return the table of the rows that a run rejected, whose own two columns keep their names."""
    name = f"{id_column} (2)" if id_column in ("row", "reason") else id_column
    return RecordFile(run_folder / "rejected.parquet", "row", name)


def id_texts(ids: "pd.Series") -> "pa.Array":
    """Return the texts by which these ids are looked up: trimmed, and "" for a blank."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from micad.reading.cells import as_text, to_plain_array

    return pc.utf8_trim_whitespace(as_text(to_plain_array(pa.array(ids))).fill_null(""))


def write_index(run_folder: Path, id_column: str | None) -> None:
    """Index a run's scored and rejected rows. Without an id column, the file is empty."""
    import numpy as np

    from micad.store.records import read_parts

    with atomic(run_folder / INDEX) as draft, draft.open("wb") as stream:
        if not id_column:
            return
        for file in (scored_file(run_folder, id_column), rejected_file(run_folder, id_column)):
            name = str(file.id_column)
            for part in read_parts(file.path, [file.row_column, name]):
                ids = id_texts(part.reindex(columns=[name])[name]).cast("binary")
                hashes = np.fromiter(map(crc32, np.asarray(ids)), np.uint64)
                entries = hashes << np.uint64(_ROW_BITS) | part[file.row_column].to_numpy(np.uint64)
                np.append(np.uint64(len(entries)), np.sort(entries)).tofile(stream)


def candidate_rows(run_folder: Path, id: str) -> list[int] | None:
    """Return the rows whose id has the same hash as this one; None if the run has no ids."""
    path = run_folder / INDEX
    if not path.stat().st_size:
        return None
    lowest_entry = crc32(id.strip().encode(errors="replace")) << _ROW_BITS
    next_hash = lowest_entry + (1 << _ROW_BITS)
    rows = []
    with (
        path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
        memoryview(mapped).cast("Q") as entries,
    ):
        count_place = 0
        while count_place < len(entries):
            start = count_place + 1
            end = start + entries[count_place]
            first = bisect_left(entries, lowest_entry, start, end)
            beyond = bisect_left(entries, next_hash, start, end)
            rows += [entries[place] - lowest_entry for place in range(first, beyond)]
            count_place = end
    return rows

"""An index of a run's ids, which is searched without reading a table or loading pandas.

For each part of the records, the file holds a count and so many sorted 64-bit numbers: the CRC-32
of an id, then its row.
"""

import mmap
from bisect import bisect_left
from pathlib import Path
from typing import Any
from zlib import crc32

from micad.schemas.columns import ROW
from micad.store.files import atomic

INDEX = "work/ids.bin"
_ROW_BITS = 32


def sources(run: Path, column: str | None) -> list[tuple[Path, str, str | None]]:
    """Return the files of scored and of rejected rows, each with its names for row and id."""
    renamed = f"{column} (2)" if column in ("row", "reason") else column
    return [(run / "work/records.parquet", ROW, column), (run / "rejected.parquet", "row", renamed)]


def id_texts(ids: Any) -> Any:
    """Return a column of ids as an Arrow array of the texts by which they are looked up."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from micad.reading.cells import as_text, plain

    return pc.utf8_trim_whitespace(as_text(plain(pa.array(ids))).fill_null(""))


def write_index(run: Path, column: str | None) -> None:
    """Index the scored and the rejected rows. Without an id column, the file is empty."""
    import numpy as np

    from micad.store.records import read_parts

    with atomic(run / INDEX) as draft, draft.open("wb") as stream:
        for file, row, name in sources(run, column) if column else ():
            for part in read_parts(file, [row, str(name)]):
                ids = id_texts(part.reindex(columns=[name])[name]).cast("binary")
                hashes = np.fromiter(map(crc32, np.asarray(ids)), np.uint64)
                entries = hashes << np.uint64(_ROW_BITS) | part[row].to_numpy(np.uint64)
                np.append(np.uint64(len(entries)), np.sort(entries)).tofile(stream)


def rows_of(run: Path, id: str) -> list[int] | None:
    """Return the rows that may have this id, since hashes collide; None if there are no ids."""
    if not (run / INDEX).stat().st_size:
        return None
    low, start, rows = crc32(id.strip().encode(errors="replace")) << _ROW_BITS, 1, []
    with (
        (run / INDEX).open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
        memoryview(mapped).cast("Q") as entries,
    ):
        while start <= len(entries):
            end = start + entries[start - 1]
            first, last = (bisect_left(entries, low + k, start, end) for k in (0, 1 << _ROW_BITS))
            rows += [entries[k] - low for k in range(first, last)]
            start = end + 1
    return rows

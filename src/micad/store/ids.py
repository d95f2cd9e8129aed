"""An index of a run's ids, which is searched without reading a table or loading pandas.

For each part of the records, the file holds a count and so many sorted 64-bit numbers: the CRC-32
of an id, then its row.
"""

import mmap
from bisect import bisect_left
from pathlib import Path
from zlib import crc32

from micad.store.files import atomic

INDEX = "work/ids.bin"
_ROW_BITS = 32


def write_index(run: Path, column: str | None) -> None:
    """Index the scored and the rejected rows. Without an id column, the file is empty."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    from micad.reading.cells import as_text, plain
    from micad.schemas.columns import ROW
    from micad.store.records import read_parts

    with atomic(run / INDEX) as draft, draft.open("wb") as stream:
        for file, row in (("work/records.parquet", ROW), ("rejected.parquet", "row")):
            name = f"{column} (2)" if row == "row" and column in ("row", "reason") else column
            for part in read_parts(run / file, [row, name]) if column and name else ():
                ids = as_text(plain(pa.array(part.reindex(columns=[name])[name])))
                ids = pc.utf8_trim_whitespace(ids.fill_null("")).cast(pa.binary())
                hashes = np.fromiter(map(crc32, np.asarray(ids)), np.uint64)
                entries = hashes << np.uint64(_ROW_BITS) | part[row].to_numpy(np.uint64)
                np.append(np.uint64(len(entries)), np.sort(entries)).tofile(stream)


def rows_of(run: Path, id: str) -> list[int] | None:
    """Return the rows that may have this id, since hashes collide; None if there are no ids."""
    with (run / INDEX).open("rb") as stream:
        if not stream.read(1):
            return None
        with (
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped).cast("Q") as entries,
        ):
            low, start, rows = crc32(id.strip().encode(errors="replace")) << _ROW_BITS, 1, []
            while start <= len(entries):
                end = start + entries[start - 1]
                first = bisect_left(entries, low, start, end)
                last = bisect_left(entries, low + (1 << _ROW_BITS), first, end)
                rows += [entries[k] - low for k in range(first, last)]
                start = end + 1
            return rows

"""An index of a run's ids, which is searched without reading a table or loading pandas.

The file holds sorted 64-bit numbers: the CRC-32 of an id, then its row.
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

    from micad.schemas.columns import ROW
    from micad.schemas.findings import as_text
    from micad.store.records import read_parts

    entries = [np.empty(0, np.uint64)]
    for file, row in (("work/records.parquet", ROW), ("rejected.parquet", "row")):
        name = f"{column} (2)" if row == "row" and column in ("row", "reason") else column
        for part in read_parts(run / file, [row, name]) if column and name else ():
            ids = part[name].tolist() if name in part else [None] * len(part)
            hashes = np.array([_hash(as_text(each) or "") for each in ids], np.uint64)
            entries.append(hashes << np.uint64(_ROW_BITS) | part[row].to_numpy(np.uint64))
    with atomic(run / INDEX) as draft:
        np.sort(np.concatenate(entries)).tofile(draft)


def rows_of(run: Path, id: str) -> list[int] | None:
    """Return the rows that may have this id, since hashes collide; None if there are no ids."""
    with (run / INDEX).open("rb") as stream:
        if not stream.read(1):
            return None
        with (
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped).cast("Q") as entries,
        ):
            low = _hash(id) << _ROW_BITS
            first, last = (bisect_left(entries, each) for each in (low, low + (1 << _ROW_BITS)))
            return [entries[k] - low for k in range(first, last)]


def _hash(id: str) -> int:
    return crc32(id.strip().encode(errors="replace"))

"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from micad.reading.cells import Block, plain
from micad.reading.limits import BLOCK_BYTES, block_rows

_STEP = 512  # rows decoded at once: a file's size says nothing of the text that it repeats


def read_parquet(path: Path) -> Iterator[Block]:
    """Yield the rows, with a named pandas range index, which is stored as metadata, as a column."""
    with pq.ParquetFile(
        path,
        pre_buffer=False,
        buffer_size=65_536,
        coerce_int96_timestamp_unit="us",  # nanoseconds overflow outside 1677 to 2262
        page_checksum_verification=True,
    ) as file:
        schema, done = file.schema_arrow, 0
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [
            index
            for index in indexes
            if isinstance(index, dict)
            and index["name"] not in (None, *schema.names)
            and len(range(index["start"], index["stop"], index["step"])) == file.metadata.num_rows
        ]
        names = [*schema.names, *(str(index["name"]) for index in ranges)]
        yield Block(names, [pa.array([], pa.string())] * len(names))
        for table in _gathered(file):
            places = done + np.arange(len(table))
            ids = [pa.array(index["start"] + index["step"] * places) for index in ranges]
            yield Block(names, [*map(plain, table.columns), *ids])
            done += len(table)


def _gathered(file: pq.ParquetFile) -> Iterator[pa.Table]:
    waiting, size = [], 0
    rows = block_rows(len(file.schema_arrow))
    for batch in file.iter_batches(_STEP, use_threads=False):
        if any(map(pa.types.is_dictionary, batch.schema.types)):
            arrays = [
                a.dictionary_decode() if pa.types.is_dictionary(a.type) else a
                for a in batch.columns
            ]
            batch = pa.record_batch(arrays, batch.schema.names)
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        if size > BLOCK_BYTES or len(waiting) * _STEP >= rows:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)

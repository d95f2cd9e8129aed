"""Parquet files."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from micad.reading.cells import Block, plain
from micad.reading.limits import BLOCK_BYTES, block_rows

_MAX_STEP = 2_048  # rows decoded at once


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
        for table in _gathered(file, _step(path, file.metadata)):
            places = done + np.arange(len(table))
            ids = [pa.array(index["start"] + index["step"] * places) for index in ranges]
            yield Block(names, [*map(plain, table.columns), *ids])
            done += len(table)


def _step(path: Path, about: pq.FileMetaData) -> int:
    """Return how many rows are safe to decode at once.

    A file's size says nothing of the text that it repeats, so the longest entry of each dictionary
    counts for every row.
    """
    texts = [c.path for c in about.schema if c.physical_type == "BYTE_ARRAY" and c.path == c.name]
    widest = 0
    with pq.ParquetFile(
        path, metadata=about, read_dictionary=texts, pre_buffer=False, buffer_size=65_536
    ) as file:
        for place in range(about.num_row_groups):
            group = about.row_group(place)
            chunks = map(group.column, range(group.num_columns))
            coded = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
            probes = file.iter_batches(1, [place], [*coded.intersection(texts)], use_threads=False)
            longest = [
                pc.max(pc.binary_length(cells.dictionary)).as_py() or 0
                for probe in islice(probes, 1)
                for cells in probe.columns
                if pa.types.is_dictionary(cells.type)
            ]
            widest = max(widest, group.total_byte_size // max(group.num_rows, 1) + sum(longest))
    return min(2 * BLOCK_BYTES // (widest + 1) + 1, _MAX_STEP)


def _gathered(file: pq.ParquetFile, step: int) -> Iterator[pa.Table]:
    waiting, size = [], 0
    rows = block_rows(len(file.schema_arrow))
    for batch in file.iter_batches(step, use_threads=False):
        if any(map(pa.types.is_dictionary, batch.schema.types)):
            arrays = [
                a.dictionary_decode() if pa.types.is_dictionary(a.type) else a
                for a in batch.columns
            ]
            batch = pa.record_batch(arrays, batch.schema.names)
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        if size > BLOCK_BYTES or len(waiting) * step >= rows:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)

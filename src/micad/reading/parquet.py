"""Reading Parquet files in bounded memory."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from micad.reading.blocks import BLOCK_BYTES, RowBlock, header_block, rows_per_block
from micad.reading.cells import to_plain_array

_MAX_BATCH_ROWS = 2_048  # decoded at once, so that a block overshoots its bytes by little
# Without these options, Arrow loads each row group whole.
_STREAMING = {"pre_buffer": False, "buffer_size": 65_536}


def slices_of(path: Path, least_rows: int) -> list[range]:
    """Return the file's row groups in runs of at least `least_rows` rows, but for the last."""
    metadata = pq.read_metadata(path)
    slices, first, rows = [], 0, 0
    for group in range(metadata.num_row_groups):
        rows += metadata.row_group(group).num_rows
        if rows >= least_rows or group == metadata.num_row_groups - 1:
            slices.append(range(first, group + 1))
            first, rows = group + 1, 0
    return slices


def read_parquet(path: Path, groups: range | None = None) -> Iterator[RowBlock]:
    """Yield the rows of a file, or of these of its row groups.

    A named range index of pandas, which is only metadata, is a column.
    """
    with pq.ParquetFile(
        path,
        **_STREAMING,
        coerce_int96_timestamp_unit="us",  # nanoseconds overflow outside 1677 to 2262
        page_checksum_verification=True,
    ) as file:
        indexes = _named_range_indexes(file)
        names = [*file.schema_arrow.names, *(str(index["name"]) for index in indexes)]
        yield header_block(names)
        groups = groups or range(file.num_row_groups)
        rows_read = sum(file.metadata.row_group(group).num_rows for group in range(groups.start))
        for table in _read_tables(file, groups, _safe_batch_rows(path, file.metadata, groups)):
            rows = rows_read + np.arange(len(table))
            index_columns = [pa.array(index["start"] + index["step"] * rows) for index in indexes]
            yield RowBlock(names, [*map(to_plain_array, table.columns), *index_columns])
            rows_read += len(table)


def _named_range_indexes(file: pq.ParquetFile) -> list[dict[str, Any]]:
    """Return the `name`, `start`, `stop` and `step` of each range index that pandas stored.

    One that does not fit the file's rows, or has no name of its own, is left out.
    """
    schema = file.schema_arrow
    return [
        index
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict)
        and index["name"] not in (None, *schema.names)
        and len(range(index["start"], index["stop"], index["step"])) == file.metadata.num_rows
    ]


def _safe_batch_rows(path: Path, metadata: pq.FileMetaData, groups: range) -> int:
    """Return how many rows can be decoded at once within about twice the bytes of a block."""
    text_columns = [
        column.path
        for column in metadata.schema
        if column.physical_type == "BYTE_ARRAY" and column.path == column.name
    ]
    with pq.ParquetFile(
        path, metadata=metadata, read_dictionary=text_columns, **_STREAMING
    ) as file:
        row_bytes = max((_row_bytes(file, group, text_columns) for group in groups), default=0)
    return min(2 * BLOCK_BYTES // (row_bytes + 1) + 1, _MAX_BATCH_ROWS)


def _row_bytes(file: pq.ParquetFile, group_number: int, text_columns: list[str]) -> int:
    """Return a generous estimate of the bytes that one row of a row group takes when decoded.

    A group's size says nothing of the text that it repeats, so the longest entry of each of its
    dictionaries counts for every row.
    """
    group = file.metadata.row_group(group_number)
    chunks = map(group.column, range(group.num_columns))
    with_dictionary = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    names = list(with_dictionary.intersection(text_columns))
    row_bytes = group.total_byte_size // max(group.num_rows, 1)
    # The first row brings the whole dictionary with it.
    for first_row in islice(file.iter_batches(1, [group_number], names, use_threads=False), 1):
        for cells in first_row.columns:
            if pa.types.is_dictionary(cells.type):
                row_bytes += pc.max(pc.binary_length(cells.dictionary)).as_py() or 0
    return row_bytes


def _read_tables(file: pq.ParquetFile, groups: range, batch_rows: int) -> Iterator[pa.Table]:
    """Yield these row groups in tables of a block's size, decoding `batch_rows` at a time."""
    max_rows = rows_per_block(len(file.schema_arrow))
    batches = []
    total_bytes = 0
    for batch in file.iter_batches(batch_rows, list(groups), use_threads=False):
        batch = _without_dictionaries(batch)
        batches.append(batch)
        total_bytes += batch.get_total_buffer_size()
        if total_bytes > BLOCK_BYTES or len(batches) * batch_rows >= max_rows:
            yield pa.Table.from_batches(batches)
            batches = []
            total_bytes = 0
    if batches:
        yield pa.Table.from_batches(batches)


def _without_dictionaries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the batch with its dictionary columns decoded, so that its size is the true one."""
    if not any(map(pa.types.is_dictionary, batch.schema.types)):
        return batch
    columns = [
        cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        for cells in batch.columns
    ]
    return pa.record_batch(columns, batch.schema.names)

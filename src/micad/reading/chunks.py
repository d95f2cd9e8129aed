"""Writing Parquet a piece at a time, in row groups of bounded rows and bytes."""

from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.reading.background import BackgroundThread

# A row group is read whole, so long text must not make it much larger than this.
_MAX_GROUP_BYTES = 64_000_000


class ChunkWriter:
    """A context that collects pieces of a table, and writes them to a Parquet file in row groups.

    Args:
        path: The file to write.
        schema: The file's schema. Without it the first piece sets it, and no piece means no file.
        rows: The rows in a group. A group that reaches 64 MB is written earlier.
    """

    _pending: pa.Table  # the rows that are not written yet

    def __init__(self, path: Path, schema: pa.Schema | None = None, rows: int = 250_000) -> None:
        self._path = path
        self._group_rows = rows
        self._background = BackgroundThread()
        self._writer: pq.ParquetWriter | None = None
        self._metadata: dict[str, str] = {}
        if schema is not None:
            self._open(schema)

    def write(self, piece: pa.Table | pa.RecordBatch | pd.DataFrame | list[pa.Array]) -> None:
        """Append a table, a frame without its index, or one array for each column of the schema."""
        if isinstance(piece, list):
            piece = pa.table(piece, schema=self._pending.schema)
        elif isinstance(piece, pd.DataFrame):
            piece = pa.Table.from_pandas(piece, preserve_index=False)
        if self._writer is None:
            self._open(piece.schema)
        schema = self._pending.schema
        table = pa.table(piece).select(schema.names).cast(schema)
        self._pending = pa.concat_tables([self._pending, table])
        while len(self._pending) >= self._group_rows or self._pending.nbytes > _MAX_GROUP_BYTES:
            self._write_group()

    def add_metadata(self, metadata: dict[str, str]) -> None:
        """Store key-value pairs in the file's footer, when the file is closed."""
        self._metadata |= metadata

    def _open(self, schema: pa.Schema) -> None:
        """Create the file, with dictionary encoding for its text columns only."""
        text_types = (pa.string(), pa.large_string())
        text_columns = [field.name for field in schema if field.type in text_types]
        self._writer = pq.ParquetWriter(
            self._path, schema, use_dictionary=text_columns, compression="zstd"
        )
        self._pending = schema.empty_table()

    def _write_group(self) -> None:
        """Start to write the first pending rows as one row group, in the background."""
        assert self._writer is not None
        group = self._pending[: self._group_rows]
        self._background.submit(self._writer.write_table, group, self._group_rows)
        rest = self._pending.slice(len(group))
        # An empty slice would keep the written rows in memory.
        self._pending = rest if len(rest) else rest.schema.empty_table()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Write the pending rows and the metadata, and close the file."""
        if self._writer is None:
            return
        with self._writer:
            with self._background:
                if len(self._pending):
                    self._write_group()
            if self._metadata:
                self._writer.add_key_value_metadata(self._metadata)

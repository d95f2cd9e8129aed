"""Writing Parquet a piece at a time, in row groups of bounded rows and bytes."""

from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from micad.reading.background import Background

_GROUP_BYTES = 64_000_000


class ChunkWriter:
    """Writes a row group for every `rows` rows or 64 MB, and the rest on leaving the `with` block.

    Without a `schema`, the first piece sets it, and no piece means no file.
    """

    _waiting: pa.Table

    def __init__(self, path: Path, schema: pa.Schema | None = None, rows: int = 250_000) -> None:
        self._to, self._rows, self._background = path, rows, Background()
        self._writer: pq.ParquetWriter | None = None
        self._metadata: dict[str, str] = {}
        if schema is not None:
            self._open(schema)

    def write(self, piece: pa.Table | pa.RecordBatch | pd.DataFrame | list[pa.Array]) -> None:
        """Append a table, a frame without its index, or one array for each column of the schema."""
        if isinstance(piece, list):
            piece = pa.table(piece, schema=self._waiting.schema)
        elif isinstance(piece, pd.DataFrame):
            piece = pa.Table.from_pandas(piece, preserve_index=False)
        if self._writer is None:
            self._open(piece.schema)
        schema = self._waiting.schema
        table = pa.table(piece).select(schema.names).cast(schema)
        self._waiting = pa.concat_tables([self._waiting, table])
        while len(self._waiting) >= self._rows or self._waiting.nbytes > _GROUP_BYTES:
            self._flush()

    def add_metadata(self, metadata: dict[str, str]) -> None:
        """Store key-value pairs in the file's footer, when the file is closed."""
        self._metadata |= metadata

    def _open(self, schema: pa.Schema) -> None:
        texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
        self._writer = pq.ParquetWriter(self._to, schema, use_dictionary=texts, compression="zstd")
        self._waiting = schema.empty_table()

    def _flush(self) -> None:
        assert self._writer is not None
        self._background.run(self._writer.write_table, self._waiting[: self._rows], self._rows)
        rest = self._waiting.slice(min(self._rows, len(self._waiting)))
        self._waiting = rest if len(rest) else rest.schema.empty_table()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer is not None:
            with self._writer:
                with self._background:
                    if len(self._waiting):
                        self._flush()
                if self._metadata:
                    self._writer.add_key_value_metadata(self._metadata)

"""Writing Parquet in row groups of one size, whatever size the rows arrive in."""

from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq


class ChunkWriter:
    """Writes a row group for every `rows` rows, and the remainder on leaving the `with` block."""

    def __init__(self, path: Path, schema: pa.Schema, rows: int) -> None:
        texts = [field.name for field in schema if field.type == pa.string()]
        self._writer = pq.ParquetWriter(path, schema, use_dictionary=texts)
        self._waiting = schema.empty_table()
        self._rows = rows

    def write(self, arrays: list[pa.Array]) -> None:
        """Append rows, given as one array a column."""
        table = pa.Table.from_arrays(arrays, schema=self._waiting.schema)
        self._waiting = pa.concat_tables([self._waiting, table])
        while len(self._waiting) >= self._rows:
            self._flush()

    def _flush(self) -> None:
        self._writer.write_table(self._waiting.slice(0, self._rows), row_group_size=self._rows)
        self._waiting = self._waiting.slice(self._rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._writer:
            if len(self._waiting):
                self._flush()

"""Folders of Delta, Iceberg, Hudi and Hive tables, whose files also hold rows that were deleted.

A Delta table is read by the `deltalake` package. Every other is refused.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from micad.config import InputError
from micad.reading.blocks import Choices, RowBlock, header_block, rows_per_block
from micad.reading.cells import to_plain_array

_DELTA_LOG = "_delta_log"
_ICEBERG_METADATA = "metadata/*.metadata.json"
_UNSUPPORTED_LOGS = (".hoodie", _ICEBERG_METADATA, "delete_delta_*")

_REFUSAL = (
    "The folder belongs to a Delta, Iceberg, Hudi or Hive table whose live rows cannot be "
    "told from its deleted ones. Export them as plain Parquet, or read them with a query."
)


def is_delta_table(folder: Path) -> bool:
    """Return True if the folder is the root of a Delta table."""
    return (folder / _DELTA_LOG).is_dir()


def check_has_no_log(folder: Path) -> None:
    """Raise InputError if the folder holds the log of a versioned table."""
    has_unsupported_log = any(any(folder.glob(pattern)) for pattern in _UNSUPPORTED_LOGS)
    if has_unsupported_log or is_delta_table(folder):
        raise InputError(_REFUSAL)


def check_not_inside_table(folder: Path) -> None:
    """Raise InputError if the folder is a Delta table's partition or an Iceberg table's data."""
    parent = folder.resolve().parent
    if is_delta_table(parent) or (folder.name == "data" and any(parent.glob(_ICEBERG_METADATA))):
        raise InputError(_REFUSAL)


def delta_log_files(folder: Path) -> list[Path]:
    """Return the files of a Delta table's log, sorted. They change whenever its rows do."""
    return sorted(file for file in (folder / _DELTA_LOG).rglob("*") if file.is_file())


def read_delta(folder: Path, choices: Choices) -> Iterator[RowBlock]:
    """Yield a Delta table's live rows, those of its oldest file first, and note its version."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            "A Delta table is read by the package deltalake. Install micad[delta]."
        ) from None
    root = folder.resolve()
    try:
        table = DeltaTable(root)
        dataset = table.to_pyarrow_dataset(
            filesystem=SubTreeFileSystem(root.as_posix(), LocalFileSystem())
        )
        files = _oldest_first(list(dataset.get_fragments()), table)
    except DeltaError:  # a damaged log, or a feature such as deletion vectors
        raise InputError(_REFUSAL) from None
    paths = [(root / file.path).resolve() for file in files]
    if not all(path.is_relative_to(root) and path.is_file() for path in paths):
        raise InputError(_REFUSAL)

    choices.update(format="delta", version=table.version())
    names = dataset.schema.names
    yield header_block(names)
    for file in files:
        for batch in file.to_batches(schema=dataset.schema, batch_size=rows_per_block(len(names))):
            yield RowBlock(names, [to_plain_array(cells) for cells in batch.columns])


def _oldest_first(files: list[Any], table: Any) -> list[Any]:
    """Return the Arrow fragments of a `DeltaTable` in the order in which they were written."""
    added = pa.table(table.get_add_actions()).select(["path", "modification_time"]).to_pydict()
    # The log escapes the names of folders, but a file's own name is unique and needs no escape.
    names = [Path(path).name for path in added["path"]]
    times = dict(zip(names, added["modification_time"], strict=True))
    return sorted(files, key=lambda file: (times.get(Path(file.path).name, 0), file.path))

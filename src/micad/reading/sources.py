"""Choosing the reader for a source."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, is_text, plain
from micad.reading.databases import read_query
from micad.reading.delimited import read_delimited
from micad.reading.json_lines import read_json_lines
from micad.reading.limits import MAX_CELL, block_rows, check_cell, check_width
from micad.reading.locations import files_in, is_database, local, redact
from micad.reading.workbooks import read_workbook

_DAMAGE = (
    CalamineError,
    EOFError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowInvalid,
)


def read_parts(
    source: str, options: ReadingSettings, choices: dict[str, Any]
) -> Iterator[tuple[str, Iterator[Block]]]:
    """Yield each file or query of `source`: its name for messages, and its blocks of rows."""
    shown = redact(source)
    if is_database(source):
        yield shown, _checked(shown, read_query(source, options, choices))
        return
    with local(source) as path:
        if not path.is_dir():
            yield shown, _checked(shown, _read_file(path, options, choices))
            return
        files = files_in(path)
        if not files:
            raise InputError(f"The folder {shown} holds no table. Check the path.")
        choices.update(format="folder", files={})
        for file in files:
            inner = file.relative_to(path)
            name = f"{shown.rstrip('/')}/{inner.as_posix()}"
            blocks = _read_file(file, options, choices["files"].setdefault(inner.as_posix(), {}))
            yield name, _checked(name, (_with_partitions(block, inner) for block in blocks))


def _checked(name: str, blocks: Iterator[Block]) -> Iterator[Block]:
    """Hold `blocks` to the limits, and say in any refusal which file is meant."""
    try:
        for block in blocks:
            check_width(len(block.names))
            for column, array in zip(block.names, block.arrays, strict=True):
                if is_text(array) and (pc.max(pc.binary_length(array)).as_py() or 0) > MAX_CELL:
                    check_cell(pc.max(pc.utf8_length(array)).as_py(), f"the column '{column}'")
            yield block
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, PermissionError):
            raise InputError(f"No permission to read {name}. Check who may read it.") from None
        # Arrow reports damaged pages as an OSError, but without the system's error number.
        if not isinstance(error, _DAMAGE) and (type(error) is not OSError or error.errno):
            raise
        raise InputError(
            f"{name} is damaged, cut short or protected ({error}). Export it again."
        ) from None


def _read_file(path: Path, options: ReadingSettings, choices: dict[str, Any]) -> Iterator[Block]:
    with path.open("rb") as file:
        start = file.read(4)
    name = path.name.lower().removesuffix(".gz")
    if not start:
        raise InputError("The file is empty. Export the table again.")
    if start == b"PAR1" or name.endswith(".parquet"):
        choices.update(format="parquet")
        yield from _read_parquet(path)
    elif start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        if name.endswith(".zip"):
            raise InputError("A zip archive is not a table. Unpack it first.")
        yield from read_workbook(path, options, choices)
    elif name.endswith((".jsonl", ".ndjson", ".json")):
        yield from read_json_lines(path, options, choices)
    else:
        yield from read_delimited(path, options, choices)


def _read_parquet(path: Path) -> Iterator[Block]:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=65_536) as file:
        names = file.schema_arrow.names
        yield Block(names, [pa.array([], pa.string())] * len(names))
        for batch in file.iter_batches(block_rows(len(names))):
            yield Block(names, [plain(array) for array in batch.columns])


def _with_partitions(block: Block, path: Path) -> Block:
    """Add the columns that a partitioned folder keeps in names such as `region=north`."""
    names, arrays = list(block.names), list(block.arrays)
    for folder in path.parent.parts:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in names:
            names.append(name)
            text = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            arrays.append(pa.repeat(pa.scalar(text, pa.string()), len(block)))
    return Block(names, arrays, block.faults)

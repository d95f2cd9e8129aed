"""Choosing the reader for a source."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, is_text
from micad.reading.databases import Sift, read_query
from micad.reading.delimited import read_delimited
from micad.reading.folders import list_folder, partition_values
from micad.reading.json_files import read_json
from micad.reading.limits import MAX_CELL, check_cell, check_width
from micad.reading.locations import is_database, local, redact
from micad.reading.parquet import read_parquet
from micad.reading.text_files import check_garbling, starts_as_json
from micad.reading.workbooks import read_workbook

_DAMAGE = (
    CalamineError,
    EOFError,
    ParseError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowInvalid,
)


def read_parts(
    source: str,
    options: ReadingSettings,
    choices: dict[str, Any],
    sift: Sift | None = None,
    only: slice = slice(None),
) -> Iterator[tuple[str, Iterator[Block]]]:
    """Yield each file or query of `source`: its name for messages, and its blocks of rows.

    Of a folder, `only` some files may be read.
    """
    shown = redact(source)
    if is_database(source):
        yield shown, _checked(shown, read_query(source, options, choices, sift))
        return
    with local(source) as path, _unchanged(path, shown):
        if not path.is_dir():
            yield shown, _checked(shown, _read_file(path, options, choices))
            return
        files, others = list_folder(path)
        if not files:
            raise InputError(f"The folder {shown} holds no table. Check the path.")
        choices.update(format="folder", files={})
        passed = [f"file '{file.relative_to(path).as_posix()}'" for file in others]
        for file in files[only]:
            inner = file.relative_to(path)
            name = f"{shown.rstrip('/')}/{inner.as_posix()}"
            own = choices["files"].setdefault(inner.as_posix(), {})
            keys, blocks = partition_values(inner), _read_file(file, options, own)
            yield name, _checked(name, (_with_columns(block, keys) for block in blocks))
            passed += [f"{what} of '{inner.as_posix()}'" for what in own.get("passed_over", [])]
        if passed:
            choices["passed_over"] = passed


@contextmanager
def _unchanged(path: Path, shown: str) -> Iterator[None]:
    """Refuse what was read, or the error that it gave, if a file changed in the meantime."""

    def state() -> list[tuple[Path, int, int, int]]:
        files = list_folder(path)[0] if path.is_dir() else [path]
        stats = {file: file.stat() for file in files if file.is_file()}
        return [(file, s.st_ino, s.st_size, s.st_mtime_ns) for file, s in stats.items()]

    before = state()
    try:
        yield
    finally:
        if state() != before:
            raise InputError(f"{shown} changed while it was read. Run again once it is complete.")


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
        yield from read_parquet(path)
    elif start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        if name.endswith(".zip"):
            raise InputError("A zip archive is not a table. Unpack it first.")
        yield from read_workbook(path, options, choices)
    else:
        as_json = name.endswith((".jsonl", ".ndjson", ".json")) or starts_as_json(path)
        for block in (read_json if as_json else read_delimited)(path, options, choices):
            if not options.encoding and choices["encoding"].endswith("1252") and len(block):
                check_garbling(block)
            yield block


def _with_columns(block: Block, constants: dict[str, str | None]) -> Block:
    added = {name: value for name, value in constants.items() if name not in block.names}
    arrays = [pa.repeat(pa.scalar(value, pa.string()), len(block)) for value in added.values()]
    return replace(block, names=[*block.names, *added], arrays=[*block.arrays, *arrays])

"""Choosing the reader for a source."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.cells import Block, Choices, Sift, is_text
from micad.reading.delimited import read_delimited
from micad.reading.folders import list_folder, partition_values
from micad.reading.json_files import read_json
from micad.reading.limits import MAX_CELL, check_width
from micad.reading.locations import is_database, local, redact
from micad.reading.parquet import read_parquet
from micad.reading.text_files import check_garbling, starts_as_json

_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, pa.ArrowInvalid)


@dataclass
class Table:
    """One file or query: its name for messages, its reader, and how that came to read it."""

    name: str
    read: Callable[[Choices], Iterator[Block]]
    choices: Choices
    constants: dict[str, str | None] = field(default_factory=dict)  # from its folders' names

    def blocks(self) -> Iterator[Block]:
        """Yield the rows, held to the limits, and say in any refusal which file is meant."""
        try:
            for block in self.read(self.choices):
                added = {k: v for k, v in self.constants.items() if k not in block.names}
                block.arrays += [pa.repeat(pa.scalar(v, "str"), len(block)) for v in added.values()]
                block.names = [*block.names, *added]
                _check_limits(block)
                yield block
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        except PermissionError:
            raise InputError(f"No permission to read {self.name}. Check who may read it.") from None
        except (*_DAMAGE, OSError) as error:
            # Arrow reports damaged pages as an OSError, but without the system's error number.
            if not isinstance(error, _DAMAGE) and (type(error) is not OSError or error.errno):
                raise
            raise InputError(
                f"{self.name} is damaged, cut short or protected ({error}). Export it again."
            ) from None


@contextmanager
def opened(
    source: str, options: ReadingSettings, choices: Choices, sift: Sift | None = None
) -> Iterator[list[Table]]:
    """Yield the files or the query of `source`. `choices` comes to say how they were read."""
    shown = redact(source)
    if is_database(source):
        from micad.reading.databases import read_query  # SQLAlchemy is slow to import

        yield [Table(shown, partial(read_query, source, options, sift), choices)]
        return
    with local(source) as path, _unchanged(path, shown):
        if not path.is_dir():
            yield [Table(shown, partial(_read_file, path, options), choices)]
            return
        files, others = ([f.relative_to(path).as_posix() for f in fs] for fs in list_folder(path))
        if not files:
            raise InputError(f"The folder {shown} holds no table. Check the path.")
        choices.update(format="folder", files={file: {} for file in files})
        yield [
            Table(
                f"{shown.rstrip('/')}/{file}",
                partial(_read_file, path / file, options),
                own,
                partition_values(file),
            )
            for file, own in choices["files"].items()
        ]
        passed = [f"file '{file}'" for file in others]
        for file, own in choices["files"].items():
            passed += [f"{what} of '{file}'" for what in own.get("passed_over", [])]
        if passed:
            choices["passed_over"] = passed


def read_parts(
    source: str, options: ReadingSettings, choices: Choices
) -> Iterator[tuple[str, Iterator[Block]]]:
    """Yield each file or query of `source` in turn: its name, and its blocks of rows."""
    with opened(source, options, choices) as tables:
        for table in tables:
            yield table.name, table.blocks()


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


def _check_limits(block: Block) -> None:
    check_width(len(block.names))
    for column, array in zip(block.names, block.arrays, strict=True):
        long = is_text(array) and (pc.max(pc.binary_length(array)).as_py() or 0) > MAX_CELL
        if long and pc.max(pc.utf8_length(array)).as_py() > MAX_CELL:
            raise InputError(
                f"A cell in the column '{column}' is longer than the limit of {MAX_CELL:,} "
                "characters. Shorten it, or export the table without that column."
            )


def _read_file(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[Block]:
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
        from micad.reading.workbooks import read_workbook

        yield from read_workbook(path, options, choices)
    else:
        as_json = name.endswith((".jsonl", ".ndjson", ".json")) or starts_as_json(path)
        for block in (read_json if as_json else read_delimited)(path, options, choices):
            if not options.encoding and choices["encoding"].endswith("1252") and len(block):
                check_garbling(block)
            yield block

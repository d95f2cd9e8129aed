"""Opening a source: finding its files or its query, and choosing the reader for each."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from micad.config import InputError
from micad.config.reading import ReadingSettings
from micad.reading.arrays import is_text
from micad.reading.blocks import Choices, RowBlock, Sift
from micad.reading.charsets import check_windows_1252
from micad.reading.delimited import read_delimited
from micad.reading.folders import PARQUET_SIGNATURE, list_folder, partition_values
from micad.reading.headings import with_heading_column
from micad.reading.json_files import read_json, starts_as_json
from micad.reading.limits import MAX_CELL_CHARACTERS, check_width
from micad.reading.locations import is_database, is_url, local_path, redact
from micad.reading.outlines import find_outline
from micad.reading.parquet import read_parquet, slices_of
from micad.reading.versioned_tables import is_delta_table, read_delta
from micad.reading.web_pages import read_web_page, starts_as_markup

_SIGNATURE_BYTES = 4
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # zip, for xlsx and ods; OLE, for xls
_DAMAGE_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, pa.ArrowInvalid)


@dataclass
class SourceTable:
    """One file or query, which has not been read yet. It can be sent to a worker.

    Attributes:
        name: What messages call it. This holds no secret.
        reader: Yields its blocks, and notes in its argument how it read them.
        choices: What the reader has noted so far.
        partition_values: The columns that its folders' names give, with their one value.
    """

    name: str
    reader: Callable[[Choices], Iterator[RowBlock]]
    choices: Choices
    partition_values: dict[str, str | None] = field(default_factory=dict)

    def blocks(self) -> Iterator[RowBlock]:
        """Yield the rows. Bad or damaged input raises InputError with the table's name."""
        try:
            for block in self.reader(self.choices):
                self._add_partition_columns(block)
                _check_limits(block)
                yield block
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        except PermissionError:
            raise InputError(f"No permission to read {self.name}. Check who may read it.") from None
        except (*_DAMAGE_ERRORS, OSError) as error:
            if not _is_damage(error):
                raise
            raise InputError(
                f"{self.name} is damaged, cut short or protected ({error}). Export it again."
            ) from None

    def _add_partition_columns(self, block: RowBlock) -> None:
        """Add a constant column to the block for each partition value that the file lacks."""
        for name, value in self.partition_values.items():
            if name not in block.names:
                block.arrays.append(pa.repeat(pa.scalar(value, pa.string()), len(block)))
                block.names = [*block.names, name]  # a reader's blocks share their list of names


def _is_damage(error: Exception) -> bool:
    """Return True if an error comes from the file's content, and not from the system."""
    # Arrow reports damaged pages as a plain OSError, without the system's error number.
    return isinstance(error, _DAMAGE_ERRORS) or (type(error) is OSError and not error.errno)


@contextmanager
def open_source(
    source: str,
    options: ReadingSettings,
    choices: Choices,
    sift: Sift | None = None,
    slice_rows: int | None = None,
) -> Iterator[list[SourceTable]]:
    """Yield a source's tables: its file, each file of its folder, or its query.

    Args:
        source: A path or a URL.
        options: The settings for reading.
        choices: Receives how the tables were read. It is complete after the `with` block.
        sift: A filter on a query's rows, if only some are wanted.
        slice_rows: If given, a local Parquet file is several tables of at least so many rows.
    """
    name = redact(source)
    if is_database(source):
        from micad.reading.databases import read_query  # SQLAlchemy is slow to import

        yield [SourceTable(name, partial(read_query, source, options, sift), choices)]
        return
    with local_path(source) as path, _refusing_changes(path, name):
        if is_delta_table(path):
            yield [SourceTable(name, partial(read_delta, path), choices)]
        elif path.is_dir():
            with _open_folder(path, name, options, choices) as tables:
                yield tables
        else:
            whole = SourceTable(name, partial(_read_file, path, options), choices)
            # A download lies in a folder that the workers cannot see.
            yield _sliced(whole, path, slice_rows) if slice_rows and not is_url(source) else [whole]


def _sliced(whole: SourceTable, path: Path, rows: int) -> list[SourceTable]:
    """Return a Parquet file as tables of about so many rows, and any other file `whole`.

    One whose rows take values from those above, under headings or in an outline, stays whole too.
    """
    with path.open("rb") as file:
        if file.read(_SIGNATURE_BYTES) != PARQUET_SIGNATURE:
            return [whole]
    blocks = whole.blocks()
    header, first = next(blocks), next(blocks, None)
    if first is None or first.names != header.names or find_outline(first):
        return [whole]
    return [
        replace(whole, reader=partial(_read_row_groups, path, groups))
        for groups in slices_of(path, rows)
    ]


def _read_row_groups(path: Path, groups: range, choices: Choices) -> Iterator[RowBlock]:
    """Return the blocks of some row groups of a Parquet file. It has no `choices` to note."""
    return read_parquet(path, groups)


@contextmanager
def _open_folder(
    folder: Path, name: str, options: ReadingSettings, choices: Choices
) -> Iterator[list[SourceTable]]:
    """Yield a table for each part in a folder, and afterwards note what was passed over."""
    parts, other_files = list_folder(folder)
    if not parts:
        raise InputError(f"The folder {name} holds no table. Check the path.")
    tables = {}
    for part in parts:
        relative_path = part.relative_to(folder).as_posix()
        tables[relative_path] = SourceTable(
            name=f"{name.rstrip('/')}/{relative_path}",
            reader=partial(_read_file, part, options),
            choices={},
            partition_values=partition_values(relative_path),
        )
    choices.update(format="folder", files={path: table.choices for path, table in tables.items()})
    yield list(tables.values())

    passed_over = [f"file '{file.relative_to(folder).as_posix()}'" for file in other_files]
    for path, table in tables.items():
        passed_over += [f"{sheet} of '{path}'" for sheet in table.choices.get("passed_over", [])]
    if passed_over:
        choices["passed_over"] = passed_over


def read_tables(
    source: str, options: ReadingSettings, choices: Choices
) -> Iterator[tuple[str, Iterator[RowBlock]]]:
    """Yield the name and the blocks of each file or query of a source; see `open_source`."""
    with open_source(source, options, choices) as tables:
        for table in tables:
            yield table.name, table.blocks()


@contextmanager
def _refusing_changes(path: Path, name: str) -> Iterator[None]:
    """Raise InputError, in place of any other error, if a file changes during the `with` block."""
    before = _file_stamps(path)
    try:
        yield
    finally:
        if _file_stamps(path) != before:
            raise InputError(f"{name} changed while it was read. Run again once it is complete.")


def _file_stamps(path: Path) -> dict[Path, tuple[int, int, int]]:
    """Return the inode, size and time of change of a file, or of each part in a folder."""
    files = [path]
    if path.is_dir():
        files, _ = list_folder(path)
    stats = {file: file.stat() for file in files if file.is_file()}
    return {file: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()}


def _check_limits(block: RowBlock) -> None:
    """Raise InputError if a block has too many columns, or a cell that is too long."""
    check_width(len(block.names))
    for name, cells in zip(block.names, block.arrays, strict=True):
        if is_text(cells) and _has_oversized_cell(cells):
            raise InputError(
                f"A cell in the column '{name}' is longer than the limit of "
                f"{MAX_CELL_CHARACTERS:,} characters. Shorten it, or export the table without "
                "that column."
            )


def _has_oversized_cell(texts: pa.Array) -> bool:
    """Return True if any text has more characters than the limit."""
    most_bytes = pc.max(pc.binary_length(texts)).as_py() or 0  # far cheaper than characters
    if most_bytes <= MAX_CELL_CHARACTERS:
        return False
    return pc.max(pc.utf8_length(texts)).as_py() > MAX_CELL_CHARACTERS


def _read_file(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[RowBlock]:
    """Return a file's blocks, in which any headings have a column of their own."""
    blocks = _read_format(path, options, choices)
    return with_heading_column(blocks) if options.fill_down else blocks


def _read_format(path: Path, options: ReadingSettings, choices: Choices) -> Iterator[RowBlock]:
    """Yield a file's blocks from the reader that its first bytes or its name call for."""
    with path.open("rb") as file:
        signature = file.read(_SIGNATURE_BYTES)
    name = path.name.lower().removesuffix(".gz")
    if not signature:
        raise InputError("The file is empty. Export the table again.")
    if signature == PARQUET_SIGNATURE or name.endswith(".parquet"):
        choices.update(format="parquet")
        yield from read_parquet(path)
    elif signature in _WORKBOOK_SIGNATURES:
        if name.endswith(".zip"):
            raise InputError("A zip archive is not a table. Unpack it first.")
        from micad.reading.workbooks import read_workbook

        yield from read_workbook(path, options, choices)
    else:
        is_json = name.endswith((".jsonl", ".ndjson", ".json")) or starts_as_json(path)
        read_text = read_json if is_json else read_delimited
        if starts_as_markup(path):
            read_text = read_web_page
        for block in read_text(path, options, choices):
            guessed_windows_1252 = not options.encoding and choices["encoding"].endswith("1252")
            if guessed_windows_1252 and len(block):
                check_windows_1252(block)
            yield block

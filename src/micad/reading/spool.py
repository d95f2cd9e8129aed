"""The first pass: every source is read once, sampled, and stored on disk as it was written.

The columns' kinds are known only once all rows are sampled, and a query is not run twice.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa

from micad.config import InputError, Settings
from micad.reading.background import BackgroundThread
from micad.reading.blocks import Choices, Faults, RowBlock, Sift
from micad.reading.limits import check_width
from micad.reading.locations import is_database, redact
from micad.reading.names import align_names, distinct_names, is_unnamed
from micad.reading.outlines import OutlineFiller
from micad.reading.samples import ColumnSample
from micad.reading.sources import SourceTable, open_source
from micad.schemas.columns import check_not_reserved

# Runs jobs on workers, and yields their results in the order of the jobs.
Spread = Callable[[Sequence[Callable[[], Any]]], Iterator[Any]]

# Below this, compression gains little on numbers and short words, and takes twice the time.
_MIN_COMPRESSED_CELL_BYTES = 20


class NoRows(InputError):
    """A query ran and returned no rows."""


class _StoredBlock(NamedTuple):
    """The file that holds a block's cells, and what else the `RowBlock` had."""

    path: Path
    faults: Faults
    inherited: dict[int, np.ndarray]


@dataclass
class SpooledTable:
    """The rows of one file, sheet or query, stored in temporary files.

    Attributes:
        name: What messages call it.
        column_names: The names of its columns.
        samples: A sample of each of them, until the `Spool` has taken these over.
        first_row: The number of its first row among those of all sources, from 0.
        row_count: The number of its rows.
        stored_blocks: Its blocks, in order.
    """

    name: str
    column_names: list[str] = field(default_factory=list)
    samples: list[ColumnSample] = field(default_factory=list)
    first_row: int = 0
    row_count: int = 0
    stored_blocks: list[_StoredBlock] = field(default_factory=list)

    def add(self, block: RowBlock, folder: Path, seed: int, separator: str | None) -> None:
        """Sample a block, and store it in the folder.

        Args:
            block: It has the columns of the earlier blocks, and perhaps further ones.
            folder: Where the temporary files lie.
            seed: The seed of the samples.
            separator: The file's separator, if it is delimited text.
        """
        self.column_names = block.names
        self.row_count += len(block)
        width = len(block.names)
        while len(self.samples) < width:
            self.samples.append(ColumnSample(width, seed, separator))
        if not len(block):
            return
        sound_rows = np.delete(np.arange(len(block)), list(block.faults))
        for sample, cells in zip(self.samples, block.arrays, strict=True):
            sample.add(cells.take(sound_rows) if block.faults else cells)
        self.stored_blocks.append(_store_block(block, folder))

    def blocks(self, *, keep_files: bool) -> Iterator[RowBlock]:
        """Yield the stored blocks, and delete each one's file unless `keep_files` is set."""
        for path, faults, inherited in self.stored_blocks:
            with pa.OSFile(str(path)) as file:
                batch = pa.ipc.open_stream(file).read_next_batch()
            if not keep_files:
                path.unlink()
            names = self.column_names[: batch.num_columns]
            yield RowBlock(names, batch.columns, faults, inherited=inherited)


def _store_block(block: RowBlock, folder: Path) -> _StoredBlock:
    """Write a block's cells to a new Arrow file in the folder, compressed if they are long."""
    path = folder / uuid4().hex
    batch = pa.record_batch(block.arrays, block.names)
    cell_count = len(block) * len(block.names)
    has_long_cells = batch.nbytes > _MIN_COMPRESSED_CELL_BYTES * cell_count
    options = pa.ipc.IpcWriteOptions(compression="lz4" if has_long_cells else None)
    with (
        pa.OSFile(str(path), "wb") as file,
        pa.ipc.new_stream(file, batch.schema, options=options) as writer,
    ):
        writer.write_batch(batch)
    return _StoredBlock(path, block.faults, block.inherited)


class Spool:
    """The rows of several sources under common column names, with a sample of each column.

    Args:
        settings: The user's settings.
        model_names: The column names in the model, if there is one. Their spelling is used.
        folder: An empty folder for the temporary files.

    Attributes:
        tables: Each file, sheet or query, in order.
        samples: A sample of each column over all tables, by name.
        choices: How each source was read, under its redacted name.
        row_count: The number of rows in all tables.
    """

    def __init__(self, settings: Settings, model_names: Sequence[str], folder: Path) -> None:
        self.tables: list[SpooledTable] = []
        self.samples: dict[str, ColumnSample] = {}
        self.choices: dict[str, Choices] = {}
        self.row_count = 0
        self._settings = settings
        self._model_names = model_names
        self._folder = folder

    def read(self, sources: Sequence[str], sift: Sift | None, spread: Spread | None) -> None:
        """Read, sample and store the sources. One without rows raises InputError.

        Args:
            sources: Paths or URLs.
            sift: A filter on a query's rows, if only some are wanted.
            spread: If given, workers read the files of a local folder, or slices of a Parquet file.
        """
        if not sources:
            raise InputError("There is nothing to read. Name at least one file.")
        for source in map(str, sources):
            rows_before = self.row_count
            self._read_source(source, sift, spread)
            if self.row_count == rows_before:
                raise self._no_rows_error(source)
        # A separator at the end of each line leaves a column with neither name nor values.
        self.samples = {
            name: sample
            for name, sample in self.samples.items()
            if sample.filled_count or not is_unnamed(name) or name in self._model_names
        }

    def _read_source(self, source: str, sift: Sift | None, spread: Spread | None) -> None:
        """Append every file, sheet or query of one source."""
        # Two URLs may differ only in what is redacted, so the second gets a number.
        shown_name = distinct_names([*self.choices, redact(source)], ())[-1]
        choices = self.choices[shown_name] = {}
        options = self._settings.reading
        slice_rows = self._settings.compute.chunk_rows if spread else None
        with open_source(source, options, choices, sift, slice_rows) as tables:
            is_folder = Path(source).is_dir()
            is_sliced = choices.get("format") == "parquet" and len(tables) > 1
            fill_down = options.fill_down and not is_sliced
            jobs = [
                partial(_spool_table, table, self._folder, seed, fill_down)
                for seed, table in enumerate(tables, len(self.tables))
            ]
            is_spread = is_folder or is_sliced
            results = spread(jobs) if spread and is_spread else (job() for job in jobs)
            for table, (sheets, table_choices) in zip(tables, results, strict=True):
                table.choices |= table_choices  # a worker has filled in a copy
                for sheet in sheets:
                    self._append(sheet)

    def _append(self, table: SpooledTable) -> None:
        """Add a table after the others, with its names aligned to theirs and its samples merged."""
        known_names = dict.fromkeys([*self._model_names, *self.samples])
        names = align_names(table.column_names, known_names, self._settings.rename)
        check_not_reserved(names)
        for name, sample in zip(names, table.samples, strict=True):
            if name in self.samples:
                self.samples[name].merge(sample)
            else:
                self.samples[name] = sample
        check_width(len(self.samples))
        self.tables.append(replace(table, column_names=names, samples=[], first_row=self.row_count))
        self.row_count += table.row_count

    def _no_rows_error(self, source: str) -> InputError:
        """Return the error for the source that was read last, and that had no rows."""
        if is_database(source):
            return NoRows(f"The query on {redact(source)} returned no rows.")
        state = "has a header but no rows" if self.tables[-1].column_names else "is empty"
        return InputError(f"{redact(source)} {state}. Export the table again.")


def _spool_table(
    table: SourceTable, folder: Path, seed: int, fill_down: bool
) -> tuple[list[SpooledTable], Choices]:
    """Read and store one file or query. Return a table for each sheet, and how it was read."""
    by_sheet: dict[str, SpooledTable] = {}
    fillers: dict[str, OutlineFiller] = defaultdict(OutlineFiller)
    with BackgroundThread() as background:
        for block in table.blocks():
            if block.sheet not in by_sheet:
                name = f"{table.name}, sheet '{block.sheet}'" if by_sheet else table.name
                by_sheet[block.sheet] = SpooledTable(name)
            if fill_down:
                block = fillers[block.sheet].fill(block)
            if block.inherited:
                names = distinct_names(block.names)
                table.choices["filled_down"] = [names[column] for column in block.inherited]
            separator = table.choices.get("separator")
            background.submit(by_sheet[block.sheet].add, block, folder, seed, separator)
    return list(by_sheet.values()) or [SpooledTable(table.name)], table.choices

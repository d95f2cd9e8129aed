"""The second pass: each stored block is split into typed records and rejected rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.config import Settings
from micad.reading.arrays import MIXED, TIMESTAMP
from micad.reading.blocks import Fault, Faults, RowBlock
from micad.reading.cells import as_text, to_series
from micad.reading.chunks import ChunkWriter
from micad.reading.labels import ANOMALY, NORMAL, read_labels
from micad.reading.names import distinct_names
from micad.reading.rejected import ReasonFields
from micad.reading.spool import SpooledTable
from micad.reading.totals import NonRecordFinder
from micad.reading.values import convert_cells
from micad.reading.written import keeps_written_text, written_text
from micad.schemas.columns import LABEL, ROW, Column, written_name
from micad.schemas.input import REJECTED, input_schema, violations


@dataclass
class ScreenCounts:
    """What was met while rows were screened.

    Attributes:
        causes: The number of rejected rows for each cause.
        non_record_causes: Those of the causes that mark rows such as totals, which are no faults.
        columns_at_fault: The column at fault for each reason that is a broken rule.
        strays: The number of the records' cells in each column that are not of its kind.
        labels: The number of records with the label ANOMALY, and with NORMAL.
    """

    causes: Counter[str] = field(default_factory=Counter)
    non_record_causes: set[str] = field(default_factory=set)
    columns_at_fault: dict[str, str] = field(default_factory=dict)
    strays: Counter[str] = field(default_factory=Counter)
    labels: Counter[float] = field(default_factory=Counter)

    def add_faults(self, faults: Iterable[Fault]) -> None:
        """Count rejected rows."""
        for fault in faults:
            self.causes[fault.cause] += 1
            if not fault.is_record:
                self.non_record_causes.add(fault.cause)
            if fault.column is not None:
                self.columns_at_fault[fault.reason] = fault.column

    def merge(self, later: "ScreenCounts") -> None:
        """Add the counts of later rows, which a worker has screened."""
        self.causes += later.causes
        self.non_record_causes |= later.non_record_causes
        self.columns_at_fault |= later.columns_at_fault
        self.strays += later.strays
        self.labels += later.labels

    def reason_fields(self) -> ReasonFields:
        """Return what the reasons of the rejected rows stand for. A non-record's is its cause."""
        return ReasonFields(
            non_records=sorted(self.non_record_causes), columns=self.columns_at_fault
        )


@dataclass
class _ConvertedBlock:
    """A block's columns, each by name.

    Attributes:
        row_count: The number of rows.
        cells: The cells as they were written.
        values: The cells in their column's type among the records.
        strays: The positions of the cells that are not of their column's kind.
    """

    row_count: int
    cells: dict[str, pa.Array] = field(default_factory=dict)
    values: dict[str, pa.Array] = field(default_factory=dict)
    strays: dict[str, np.ndarray] = field(default_factory=dict)

    def rows_without(self, faults: Faults) -> np.ndarray:
        """Return the positions of the rows that have none of these faults."""
        return np.delete(np.arange(self.row_count), list(faults))


class Screener:
    """Converts stored rows, and writes each to the records or to the rejected rows.

    Args:
        columns: The table's columns.
        cell_types: The Arrow types in which each column's cells came, by its name.
        settings: The user's settings.
        name_tables: Whether a reason with a line number also names its file.

    Attributes:
        records_schema: The schema of the file of records.
        rejected_schema: The schema of the file of rejected rows.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        cell_types: Mapping[str, set[pa.DataType]],
        settings: Settings,
        *,
        name_tables: bool,
    ) -> None:
        self._columns = columns
        self._settings = settings.for_workers()
        self._name_tables = name_tables
        self._chunk_rows = settings.compute.chunk_rows
        self._rules = input_schema(columns, settings.columns)
        names = [column.name for column in columns]
        self._label = settings.label if settings.label in names else None
        self._written_columns = [
            column for column in columns if keeps_written_text(column, cell_types[column.name])
        ]

        fields = [(ROW, pa.int64())]
        fields += [
            (column.name, _value_type(column, cell_types[column.name])) for column in columns
        ]
        if self._label is not None:
            fields.append((LABEL, pa.float64()))
        fields += [(written_name(column.name), pa.string()) for column in self._written_columns]
        self.records_schema = pa.schema(fields)
        cell_fields = [(name, pa.string()) for name in distinct_names(names, REJECTED.columns)]
        self.rejected_schema = pa.schema(
            [("row", pa.int64()), ("reason", pa.string()), *cell_fields]
        )

    def screen(
        self,
        tables: Sequence[SpooledTable],
        records_path: Path,
        rejected_path: Path,
        progress: Callable[[int], None] | None = None,
        *,
        keep_files: bool = False,
    ) -> ScreenCounts:
        """Write the tables' records and their rejected rows as Parquet, and return the counts.

        Args:
            tables: The stored rows.
            records_path: The file for the records.
            rejected_path: The file for the rejected rows.
            progress: Is called after each block, with the number of rows done so far.
            keep_files: Whether the tables' files stay, so that a lost worker's job can be redone.
        """
        counts = ScreenCounts()
        with (
            ChunkWriter(records_path, self.records_schema, self._chunk_rows) as records,
            ChunkWriter(rejected_path, self.rejected_schema, self._chunk_rows) as rejected,
        ):
            for table in tables:
                non_records = NonRecordFinder(self._columns, table.row_count)
                first_row = table.first_row
                for stored_block in table.blocks(keep_files=keep_files):
                    block = self._convert(stored_block)
                    as_written = block
                    if stored_block.inherited:  # a total is known by its blanks
                        as_written = self._convert(stored_block.without_inherited())
                    faults = non_records.find(as_written.cells, as_written.values)
                    faults |= self._with_table_name(stored_block.faults, table.name)
                    faults |= self._find_broken_rules(block, block.rows_without(faults))
                    _count_faults_and_strays(block, faults, counts)
                    records.write(self._record_arrays(block, faults, first_row, counts))
                    if faults:
                        rejected.write(_rejected_arrays(as_written, faults, first_row))
                    first_row += block.row_count
                    if progress:
                        progress(first_row)
            rejected.add_metadata(counts.reason_fields().as_metadata())
        return counts

    def _convert(self, block: RowBlock) -> _ConvertedBlock:
        """Return a block's cells with their values. A column that it lacks is blank."""
        present = dict(zip(block.names, block.arrays, strict=True))
        converted = _ConvertedBlock(len(block))
        for column in self._columns:
            name = column.name
            cells = present[name] if name in present else pa.nulls(len(block), pa.string())
            values, converted.strays[name] = convert_cells(cells, column)
            value_type = self.records_schema.field(name).type
            values = as_text(values) if value_type == pa.string() else values.cast(value_type)
            converted.cells[name] = cells
            converted.values[name] = values
        return converted

    def _with_table_name(self, faults: Faults, table_name: str) -> Faults:
        """Return a reader's faults, with the table's name before each reason if that is wanted."""
        if not self._name_tables:
            return faults
        return {
            row: fault._replace(reason=f"{table_name}: {fault.reason}")
            if fault.is_record
            else fault
            for row, fault in faults.items()
        }

    def _find_broken_rules(self, block: _ConvertedBlock, rows: np.ndarray) -> Faults:
        """Return a fault for each of the `rows` that breaks one of the user's rules.

        Its reason lists every broken rule, and its cause and column are those of the first.
        """
        if not self._rules.columns or not len(rows):
            return {}
        ruled = {name: to_series(block.values[name].take(rows)) for name in self._rules.columns}
        broken = violations(self._rules, pd.DataFrame(ruled)).sort_values(["column", "check"])
        first_columns: dict[int, str] = {}
        causes = defaultdict(list)
        for position, name, problem in broken.itertuples(index=False):
            row = int(rows[position])
            first_columns.setdefault(row, name)
            causes[row].append(f"'{name}' {problem}")
        return {
            row: Fault(causes[row][0], "; ".join(causes[row]), column)
            for row, column in first_columns.items()
        }

    def _record_arrays(
        self, block: _ConvertedBlock, faults: Faults, first_row: int, counts: ScreenCounts
    ) -> list[pa.Array]:
        """Return the sound rows as the arrays of `records_schema`, and count their labels."""
        values = block.values
        written = [
            written_text(block.cells[column.name], values[column.name], column)
            for column in self._written_columns
        ]
        rows = block.rows_without(faults)
        if faults:
            values = {name: array.take(rows) for name, array in values.items()}
            written = [array.take(rows) for array in written]
        arrays = [pa.array(first_row + rows), *values.values()]
        if self._label is not None:
            labels = read_labels(as_text(values[self._label]), self._settings)
            arrays.append(labels)
            for label in (NORMAL, ANOMALY):
                counts.labels[label] += int((np.asarray(labels) == label).sum())
        return arrays + written


def _count_faults_and_strays(block: _ConvertedBlock, faults: Faults, counts: ScreenCounts) -> None:
    """Add a block's rejected rows, and the stray cells in its other rows, to the counts."""
    counts.add_faults(faults[row] for row in sorted(faults))
    for name, rows in block.strays.items():
        counts.strays[name] += len(set(rows.tolist()) - faults.keys())


def _rejected_arrays(block: _ConvertedBlock, faults: Faults, first_row: int) -> list[pa.Array]:
    """Return the rows with a fault as arrays of their numbers, reasons and cells as text."""
    rows = np.array(sorted(faults))
    reasons = pd.DataFrame(
        {"row": first_row + rows, "reason": [faults[row].reason for row in rows]}
    )
    REJECTED.validate(reasons)
    texts = [as_text(cells.take(rows)) for cells in block.cells.values()]
    return [pa.array(reasons["row"]), pa.array(reasons["reason"], pa.string()), *texts]


def _value_type(column: Column, cell_types: set[pa.DataType]) -> pa.DataType:
    """Return a column's type among the records. An id keeps its own, if all sources agree on it."""
    if column.kind == "id" and len(cell_types) == 1 and MIXED not in cell_types:
        return next(iter(cell_types))
    return {"number": pa.float64(), "date": TIMESTAMP}.get(column.kind, pa.string())

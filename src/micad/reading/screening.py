"""The second pass: each block is split into typed records and rejected rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.config import Settings
from micad.reading.cells import MIXED, STAMP, as_text, to_series
from micad.reading.labels import read_labels
from micad.reading.names import distinct_names
from micad.reading.spool import Part
from micad.reading.totals import Totals
from micad.reading.values import convert
from micad.reading.written import as_written, is_written
from micad.schemas.columns import LABEL, ROW, Column, written_name
from micad.schemas.input import REJECTED, input_schema, violations

Faults = dict[int, tuple[str, str]]
Arrays = dict[str, pa.Array]


class Screen:
    """Numbers the rows, converts them, and counts what it refuses by cause."""

    def __init__(
        self, columns: Sequence[Column], types: Mapping[str, set[pa.DataType]], settings: Settings
    ) -> None:
        self.read = self.anomalies = self.normals = 0
        self.causes: Counter[str] = Counter()
        self.strays: Counter[str] = Counter()
        self._columns, self._settings = columns, settings
        self._label = next((c.name for c in columns if c.name == settings.label), None)
        fields = [(ROW, pa.int64()), *((c.name, _type_of(c, types[c.name])) for c in columns)]
        if self._label is not None:
            fields.append((LABEL, pa.float64()))
        self._written = [c for c in columns if is_written(c, types[c.name])]
        self.records = pa.schema(
            fields + [(written_name(c.name), pa.string()) for c in self._written]
        )
        names = distinct_names((column.name for column in columns), REJECTED.columns)
        texts = [(name, pa.string()) for name in ("reason", *names)]
        self.rejected = pa.schema([("row", pa.int64()), *texts])
        self._rules = input_schema(
            [c for c in columns if c.name in settings.columns], settings.columns
        )

    def merge(self, later: "Screen") -> None:
        self.read, self.causes = later.read, self.causes + later.causes
        self.anomalies, self.normals = (
            self.anomalies + later.anomalies,
            self.normals + later.normals,
        )
        self.strays += later.strays

    def split(self, part: Part, *, named: bool) -> Iterator[tuple[list[pa.Array], list[pa.Array]]]:
        """Yield each block's records and rejected rows; if `named`, reasons name the file."""
        totals = Totals(self._columns, part.rows)
        for block in part.blocks():
            found = dict(zip(block.names, block.arrays, strict=True))
            blank = pa.nulls(len(block), pa.string())
            cells = {column.name: found.get(column.name, blank) for column in self._columns}
            values, strays = self._convert(cells)
            faults = {
                row: (cause, f"{part.name}: " * named + why)
                for row, (cause, why) in block.faults.items()
            }
            faults |= {
                row: (cause, cause)
                for row, cause in totals.find(cells, values).items()
                if row not in block.faults
            }
            faults |= self._check_rules(values, np.delete(np.arange(len(block)), list(faults)))
            for name, rows in strays.items():
                self.strays[name] += sum(row not in faults for row in rows.tolist())
            yield self._accept(cells, values, faults), self._reject(cells, faults)
            self.read += len(block)

    def _convert(self, cells: Arrays) -> tuple[Arrays, dict[str, np.ndarray]]:
        """Return each column's values, and the places of its stray cells."""
        values, strays = {}, {}
        for column in self._columns:
            array, strays[column.name] = convert(cells[column.name], column)
            wanted = self.records.field(column.name).type
            values[column.name] = as_text(array) if wanted == pa.string() else array.cast(wanted)
        return values, strays

    def _check_rules(self, values: Arrays, rows: np.ndarray) -> Faults:
        faults: Faults = {}
        if self._rules.columns and len(rows):
            frame = pd.DataFrame({n: to_series(values[n].take(rows)) for n in self._rules.columns})
            broken = violations(self._rules, frame).sort_values(["column", "check"])
            for place, name, check in broken.itertuples(index=False):
                cause = f"'{name}' {check}"
                first, reason = faults.get(int(rows[place]), (cause, ""))
                faults[int(rows[place])] = (first, f"{reason}; {cause}".removeprefix("; "))
        return faults

    def _accept(self, cells: Arrays, values: Arrays, faults: Faults) -> list[pa.Array]:
        rows = np.delete(np.arange(len(next(iter(values.values())))), list(faults))
        written = [as_written(cells[c.name], values[c.name], c) for c in self._written]
        if faults:
            values = {name: array.take(rows) for name, array in values.items()}
            written = [array.take(rows) for array in written]
        arrays = [pa.array(self.read + rows), *values.values()]
        if self._label is not None:
            arrays.append(read_labels(as_text(values[self._label]), self._settings))
            self.anomalies += int((np.asarray(arrays[-1]) == 1).sum())
            self.normals += int((np.asarray(arrays[-1]) == 0).sum())
        return arrays + written

    def _reject(self, cells: Arrays, faults: Faults) -> list[pa.Array]:
        if not faults:
            return [pa.array([], field.type) for field in self.rejected]
        rows = np.array(sorted(faults))
        self.causes.update(faults[row][0] for row in rows)
        head = pd.DataFrame({"row": self.read + rows, "reason": [faults[row][1] for row in rows]})
        REJECTED.validate(head)
        written = [as_text(array.take(rows)) for array in cells.values()]
        return [pa.array(head["row"]), pa.array(head["reason"], pa.string()), *written]


def _type_of(column: Column, seen: set[pa.DataType]) -> pa.DataType:
    """The column's type among the records. An id keeps its own, where all sources agree on it."""
    if column.kind == "id" and len(seen) == 1 and MIXED not in seen:
        return next(iter(seen))
    return {"number": pa.float64(), "date": STAMP}.get(column.kind, pa.string())

"""The second pass: each block is split into typed records and rejected rows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from micad.config import Settings
from micad.reading.cells import MIXED, STAMP, Block, Faults, as_text, to_series
from micad.reading.chunks import ChunkWriter
from micad.reading.labels import read_labels
from micad.reading.names import distinct_names
from micad.reading.rejected import ReasonFields
from micad.reading.spool import Part
from micad.reading.totals import SET_ASIDE, Totals
from micad.reading.values import convert
from micad.reading.written import as_written, is_written
from micad.schemas.columns import LABEL, ROW, Column, written_name
from micad.schemas.input import REJECTED, input_schema, violations

Arrays = dict[str, pa.Array]


class Counts(NamedTuple):
    """Rejected rows by cause, stray cells by column, and records by their label of 0 or 1."""

    causes: Counter[str]
    strays: Counter[str]
    labels: Counter[float]
    rule_reasons: Counter[tuple[str, str]]  # by reason and the column at fault

    def reason_fields(self) -> ReasonFields:
        """Return what the reasons of the counted rows stand for."""
        return ReasonFields(non_records=list(SET_ASIDE), columns=dict(sorted(self.rule_reasons)))


class Screen:
    """Numbers, converts and counts the rows. If `named`, a reason says which file is meant."""

    def __init__(
        self,
        columns: Sequence[Column],
        types: Mapping[str, set[pa.DataType]],
        settings: Settings,
        *,
        named: bool,
    ) -> None:
        self._columns, self._settings, self._named = columns, settings.for_workers(), named
        self._size = settings.compute.chunk_rows
        self._label = next((c.name for c in columns if c.name == settings.label), None)
        self._written = [c for c in columns if is_written(c, types[c.name])]
        fields = [(ROW, pa.int64()), *((c.name, _type_of(c, types[c.name])) for c in columns)]
        fields += [] if self._label is None else [(LABEL, pa.float64())]
        fields += [(written_name(column.name), pa.string()) for column in self._written]
        self.records = pa.schema(fields)
        names = distinct_names((column.name for column in columns), REJECTED.columns)
        texts = [(name, pa.string()) for name in ("reason", *names)]
        self.rejected = pa.schema([("row", pa.int64()), *texts])
        self._rules = input_schema(columns, settings.columns)

    def write(
        self,
        parts: Sequence[Part],
        records: Path,
        rejected: Path,
        progress: Callable[[int], None] | None = None,
        *,
        kept: bool = False,
    ) -> Counts:
        """Write the `records` and the `rejected` rows of `parts`, whose blocks may be `kept`."""
        counts = Counts(Counter(), Counter(), Counter(), Counter())
        with (
            ChunkWriter(records, self.records, self._size) as good,
            ChunkWriter(rejected, self.rejected, self._size) as bad,
        ):
            for part in parts:
                totals, start = Totals(self._columns, part.rows), part.start
                for block in part.blocks(kept=kept):
                    cells, values, faults = self._split(part, block, totals, counts)
                    good.write(self._accept(start, cells, values, faults, counts))
                    if faults:
                        bad.write(_reject(start, cells, faults))
                    start += len(block)
                    if progress:
                        progress(start)
            bad.add_metadata(counts.reason_fields().as_metadata())
        return counts

    def _split(
        self, part: Part, block: Block, totals: Totals, counts: Counts
    ) -> tuple[Arrays, Arrays, Faults]:
        """Return each column's cells and values, and the rows that are no records."""
        found = dict(zip(block.names, block.arrays, strict=True))
        cells, values, strays = {}, {}, {}
        for column in self._columns:
            name, wanted = column.name, self.records.field(column.name).type
            cells[name] = found[name] if name in found else pa.nulls(len(block), pa.string())
            array, strays[name] = convert(cells[name], column)
            values[name] = as_text(array) if wanted == pa.string() else array.cast(wanted)
        where = f"{part.name}: " if self._named else ""
        faults = {row: (cause, cause) for row, cause in totals.find(cells, values).items()}
        faults |= {row: (cause, where + why) for row, (cause, why) in block.faults.items()}
        faults |= self._check_rules(values, np.delete(np.arange(len(block)), list(faults)), counts)
        counts.causes.update(faults[row][0] for row in sorted(faults))
        counts.strays.update({n: len({*r.tolist()} - faults.keys()) for n, r in strays.items()})
        return cells, values, faults

    def _check_rules(self, values: Arrays, rows: np.ndarray, counts: Counts) -> Faults:
        faults: Faults = {}
        if self._rules.columns and len(rows):
            frame = pd.DataFrame({n: to_series(values[n].take(rows)) for n in self._rules.columns})
            broken = violations(self._rules, frame).sort_values(["column", "check"])
            for place, name, check in broken.itertuples(index=False):
                cause = f"'{name}' {check}"
                first, reason = faults.get(int(rows[place]), (cause, ""))
                faults[int(rows[place])] = (first, f"{reason}; {cause}".removeprefix("; "))
            for place, name, _ in broken.drop_duplicates("index").itertuples(index=False):
                counts.rule_reasons[faults[int(rows[place])][1], name] += 1
        return faults

    def _accept(
        self, start: int, cells: Arrays, values: Arrays, faults: Faults, counts: Counts
    ) -> list[pa.Array]:
        written = [as_written(cells[c.name], values[c.name], c) for c in self._written]
        rows = np.delete(np.arange(len(next(iter(values.values())))), list(faults))
        if faults:
            values = {name: array.take(rows) for name, array in values.items()}
            written = [array.take(rows) for array in written]
        arrays = [pa.array(start + rows), *values.values()]
        if self._label is not None:
            arrays.append(labels := read_labels(as_text(values[self._label]), self._settings))
            counts.labels.update({k: int((np.asarray(labels) == k).sum()) for k in (0, 1)})
        return arrays + written


def _reject(start: int, cells: Arrays, faults: Faults) -> list[pa.Array]:
    rows = np.array(sorted(faults))
    head = pd.DataFrame({"row": start + rows, "reason": [faults[row][1] for row in rows]})
    REJECTED.validate(head)
    written = [as_text(array.take(rows)) for array in cells.values()]
    return [pa.array(head["row"]), pa.array(head["reason"], pa.string()), *written]


def _type_of(column: Column, seen: set[pa.DataType]) -> pa.DataType:
    """The column's type among the records. An id keeps its own, where all sources agree on it."""
    if column.kind == "id" and len(seen) == 1 and MIXED not in seen:
        return next(iter(seen))
    return {"number": pa.float64(), "date": STAMP}.get(column.kind, pa.string())

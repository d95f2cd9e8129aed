"""Judging each part of the records apart, into its own files."""

from pathlib import Path

import pandas as pd

from micad.checks.base import Outcome
from micad.reading.chunks import ChunkWriter
from micad.schemas.columns import ROW
from micad.schemas.findings import as_text, read_findings, write_findings
from micad.schemas.outputs import REPEATS
from micad.schemas.versions import empty
from micad.scoring.parts import Parts, part_file
from micad.store.files import atomic, write_json
from micad.store.records import read_part

# Each record's scores wait in this folder for the rank stage, which removes it: scores.parquet has
# them again. It is hidden, so it is no part of the micad stage's checksum.
PENDING_SCORES = ".rows"


def write_comparisons(compared: Outcome, parts: Parts, run_folder: Path) -> None:
    """Store what the checks across records found, for `judge_part` and for the report."""
    for name, table in ({"repeats.parquet": empty(REPEATS)} | compared.tables).items():
        _write_table(table, run_folder / name)
    write_json(parts.folder / "notes.json", compared.notes)
    with atomic(parts.folder / "across.parquet") as draft:
        write_findings(compared.findings, draft)


def assign_peer_groups(parts: Parts, part: int) -> None:
    """Write the peer group and the classical detectors' scores of each record of one part."""
    model = parts.model()
    columns = list(model.recipe.variables)
    if grouping_column := model.recipe.settings.peer_groups.by:
        columns.append(grouping_column)
    scores = model.classical(read_part(parts.records, part, columns))
    _write_table(scores, part_file(parts.folder, part))


def judge_part(parts: Parts, part: int) -> None:
    """Run the checks on one part, and write its scores, its suspect cells and its findings."""
    model, batch = parts.batch(part)
    rows = batch.records[ROW].to_numpy()
    first, last = rows[[0, -1]] if len(rows) else (0, -1)  # a batch may have nothing new
    across = read_findings(parts.folder / "across.parquet", first=first, last=last)
    judged = model.judge(batch, across)

    _write_table(stored_cells(judged.cells, batch.records), part_file(parts.folder, part, "cells"))
    with atomic(part_file(parts.folder, part, "findings")) as draft:
        write_findings(judged.findings.assign(row=rows[judged.findings["row"]]), draft)
    _write_table(judged.rows, part_file(parts.folder / PENDING_SCORES, part))


def stored_cells(cells: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    """Return the cells of judged `records` as files have them: by ROW, and with values as text."""
    cells = cells.assign(row=records[ROW].to_numpy()[cells["row"]])
    for name in ("value", "expected"):
        cells[name] = pd.array([as_text(value) for value in cells[name]], dtype="str")
    return cells


def _write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as Parquet, whole or not at all."""
    with atomic(path) as draft, ChunkWriter(draft) as writer:
        writer.write(table)

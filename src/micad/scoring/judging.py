"""Judging each part of the records apart, into its own files."""

from pathlib import Path

import pandas as pd

from micad.checks.base import Outcome
from micad.reading.chunks import ChunkWriter
from micad.schemas.columns import ROW
from micad.schemas.findings import as_text, read_findings, write_findings
from micad.scoring.parts import Parts, part_file
from micad.store.files import atomic, write_json
from micad.store.records import read_part

# Each record's scores wait here for the rank stage, which removes them: scores.parquet has them
# again. The folder is hidden, so it is no part of the stage's checksum.
ROWS = ".rows"


def write_comparisons(compared: Outcome, parts: Parts, run_folder: Path) -> None:
    """Store what the checks across records found, for `judge_part` and for the report."""
    for name, table in compared.tables.items():
        _write(table, run_folder / name)
    write_json(parts.folder / "notes.json", compared.notes)
    with atomic(parts.folder / "across.parquet") as draft:
        write_findings(compared.findings, draft)


def group_part(parts: Parts, part: int) -> None:
    model = parts.model()
    wanted = [*model.recipe.variables, *filter(None, [model.recipe.settings.peer_groups.by])]
    _write(model.classical(read_part(parts.records, part, wanted)), part_file(parts.folder, part))


def judge_part(parts: Parts, part: int) -> None:
    (model, batch), folder = parts.batch(part), parts.folder
    rows = batch.records[ROW].to_numpy()
    judged = model.judge(batch, read_findings(folder / "across.parquet", rows[0], rows[-1]))
    cells = judged.cells.assign(row=rows[judged.cells["row"]])
    for name in ("value", "expected"):
        cells[name] = pd.array([as_text(value) for value in cells[name]], dtype="str")
    _write(cells, part_file(folder, part, "cells"))
    found = judged.findings.assign(row=rows[judged.findings["row"]])
    with atomic(part_file(folder, part, "findings")) as draft:
        write_findings(found, draft)
    _write(judged.rows, part_file(folder / ROWS, part))


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as draft, ChunkWriter(draft) as writer:
        writer.write(table)

"""The peer-groups and micad stages. Each part of the records is judged apart, into its own file."""

from pathlib import Path
from typing import Any

import pandas as pd

from micad.reading import fingerprint
from micad.reading.chunks import ChunkWriter
from micad.schemas.columns import ROW
from micad.schemas.findings import as_text, read_findings, write_findings
from micad.store.files import atomic, write_json
from micad.store.records import read_part
from micad.tasks.across import compare_across
from micad.tasks.history import history_inputs
from micad.tasks.job import Job
from micad.tasks.parts import Parts, part_file
from micad.tasks.stage import stage

# Each record's scores wait here for the rank stage, which removes them: scores.parquet has them
# again. The folder is hidden, so it is none of the stage's outputs.
ROWS = ".rows"
_HEEDED = ("amount", "approval_limits", "materiality", "rules", "exceptions", "columns")


@stage("peer-groups", "work/peer-groups")
def peer_groups(job: Job) -> str:
    Parts.of(job, "peer-groups").spread(job, "peer-groups", group_part)
    return f"{job.ingested().accepted:,} records judged"


def _inputs(job: Job) -> Any:
    lists = [each.listed_in.source for each in job.settings.columns.values() if each.listed_in]
    heeded = job.judging.model_dump(mode="json", include=set(_HEEDED))
    return [heeded, list(map(fingerprint, lists)), history_inputs(job)]


@stage("micad", "work/micad", "entities.parquet", "repeats.parquet", inputs=_inputs)
def micad(job: Job) -> str:
    """Compare the records with each other and with earlier ones, and then judge each part."""
    parts = Parts.of(job, "micad")
    compared = compare_across(job, parts)
    for name, table in compared.tables.items():
        _write(table, job.run.folder / name)
    write_json(parts.folder / "notes.json", compared.notes)
    with atomic(parts.folder / "across.parquet") as draft:
        write_findings(compared.findings, draft)
    parts.spread(job, "micad", judge_part)
    return f"{job.ingested().accepted:,} records judged"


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

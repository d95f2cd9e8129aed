"""The peer-groups and micad stages. Each part of the records is judged apart, into its own file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from micad.config import parse_settings
from micad.model.model import Model
from micad.model_files import load_model
from micad.reading import fingerprint
from micad.schemas.columns import ROW
from micad.schemas.findings import as_text, read_findings, write_findings
from micad.store.files import atomic, read_json, remove, write_json
from micad.store.records import count_parts, read_part
from micad.tasks.history import earlier_batches, history_inputs
from micad.tasks.job import Job
from micad.tasks.runner import Piece
from micad.tasks.stage import stage

_HEEDED = ("amount", "approval_limits", "materiality", "rules", "exceptions", "columns")


def part_file(folder: Path, part: int, name: str = "rows") -> Path:
    return folder / f"{part:06}-{name}.parquet"


@stage("peer-groups", "work/peer-groups")
def peer_groups(job: Job) -> str:
    _by_parts(job, "peer-groups", group_part, job.run.work / "peer-groups")
    return f"{job.ingested().accepted:,} records judged"


def _inputs(job: Job) -> Any:
    lists = [each.listed_in.source for each in job.settings.columns.values() if each.listed_in]
    heeded = job.judging.model_dump(mode="json", include=set(_HEEDED))
    return [heeded, list(map(fingerprint, lists)), history_inputs(job)]


@stage("micad", "work/micad", "entities.parquet", "repeats.parquet", inputs=_inputs)
def micad(job: Job) -> str:
    """Compare the records with each other and with earlier ones, and then judge each part."""
    model, folder = job.model(), job.run.work / "micad"
    write_json(folder / "settings.json", model.recipe.settings.of_model())
    parts = _by_parts(job, "micad", collect_part, folder)
    collected = {
        check.name: pd.concat(
            [pd.read_parquet(part_file(folder / "collected", k, check.name)) for k in parts],
            ignore_index=True,
        )
        for check in model.across
    }
    remove(folder / "collected")
    compared = model.compare(collected, earlier_batches(job, model, collected))
    del collected
    for name, table in compared.tables.items():
        _write(table, job.run.folder / name)
    write_json(folder / "notes.json", compared.notes)
    with atomic(folder / "across.parquet") as draft:
        write_findings(compared.findings, draft)
    _by_parts(job, "micad", judge_part, folder)
    return f"{job.ingested().accepted:,} records judged"


def group_part(model_path: Path, records: Path, part: int, folder: Path, own: bool) -> None:
    model = load_model(model_path)
    wanted = [*model.recipe.variables, *filter(None, [model.recipe.settings.peer_groups.by])]
    _write(model.classical(read_part(records, part, wanted)), part_file(folder, part))


def collect_part(model_path: Path, records: Path, part: int, folder: Path, own: bool) -> None:
    model = _model(model_path, folder)
    for name, table in model.collect(model.batch(read_part(records, part), own=own)).items():
        _write(table, part_file(folder / "collected", part, name))


def judge_part(model_path: Path, records: Path, part: int, folder: Path, own: bool) -> None:
    model = _model(model_path, folder)
    batch = model.batch(read_part(records, part), own=own)
    rows = batch.records[ROW].to_numpy()
    judged = model.judge(batch, read_findings(folder / "across.parquet", rows[0], rows[-1]))
    cells = judged.cells.assign(row=rows[judged.cells["row"]])
    for name in ("value", "expected"):
        cells[name] = pd.array([as_text(value) for value in cells[name]], dtype="str")
    _write(cells, part_file(folder, part, "cells"))
    found = judged.findings.assign(row=rows[judged.findings["row"]])
    with atomic(part_file(folder, part, "findings")) as draft:
        write_findings(found, draft)
    _write(judged.rows, part_file(folder, part))


def _model(model_path: Path, folder: Path) -> Model:
    return load_model(model_path).under(parse_settings(read_json(folder / "settings.json")))


def _by_parts(job: Job, name: str, function: Callable[..., None], folder: Path) -> range:
    model, parts = job.workspace.model_of(job.run), range(count_parts(job.records))
    pieces = [
        Piece(f"{name} {k + 1} of {len(parts)}", function, (model, job.records, k, folder, job.own))
        for k in parts
    ]
    job.workers.spread(pieces, threaded=True)
    return parts


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as draft:
        table.to_parquet(draft, index=False)

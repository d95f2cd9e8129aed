"""The peer-groups and micad stages. Each part of the records is judged apart, into its own file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from micad.detectors.model import Model
from micad.schemas.columns import ROW
from micad.stages.job import Job, Piece, model_folder
from micad.stages.stage import Stage
from micad.store.files import atomic
from micad.store.models import load_model
from micad.store.records import count_parts, read_part


def part_file(folder: Path, part: int, name: str = "rows") -> Path:
    return folder / f"{part:06}-{name}.parquet"


def peer_groups_part(model_path: Path, records: Path, part: int, folder: Path, own: bool) -> None:
    model = load_model(model_path)
    _write(model.classical(_read(model, records, part)), part_file(folder, part))


def micad_part(model_path: Path, records: Path, part: int, folder: Path, own: bool) -> None:
    model = load_model(model_path)
    table = _read(model, records, part)
    rows, cells = model.micad(table, own=own)
    cells["row"] = table[ROW].to_numpy()[cells["row"]]
    for name in ("value", "expected"):
        cells[name] = pd.array([_as_text(value) for value in cells[name]], dtype="str")
    _write(cells, part_file(folder, part, "cells"))
    _write(rows, part_file(folder, part))


def _read(model: Model, records: Path, part: int) -> pd.DataFrame:
    by = model.settings.peer_groups.by
    return read_part(records, part, [ROW, *model.variables, *filter(None, [by])])


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as draft:
        table.to_parquet(draft, index=False)


def _as_text(value: Any) -> str | None:
    """One column holds numbers, dates and categories, so they are text that parses back exactly."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value


def _by_parts(name: str, function: Callable[..., None]) -> Stage:
    def work(job: Job) -> str:
        model, parts = model_folder(job.workspace, job.run), count_parts(job.records)
        arguments = [
            (model, job.records, part, job.run.work / name, job.own) for part in range(parts)
        ]
        pieces = [
            Piece(f"{name} {k + 1} of {parts}", function, each) for k, each in enumerate(arguments)
        ]
        job.spread(pieces, threaded=True)
        return f"{job.ingested().accepted:,} records judged"

    return Stage(name, work, lambda job: None, (f"work/{name}",))


PEER_GROUPS = _by_parts("peer-groups", peer_groups_part)
MICAD = _by_parts("micad", micad_part)

"""Finding one record among a workspace's runs, and describing it, flagged or not."""

import pandas as pd
import pyarrow.parquet as pq

from micad.config import InputError
from micad.report.cases import Cases
from micad.report.escaping import terminal_text
from micad.report.picking import pick
from micad.report.summary import SUMMARY, Case, Summary, read_summary
from micad.schemas.columns import ROW
from micad.stages.job import model_folder
from micad.store.layout import Workspace
from micad.store.models import load_model
from micad.store.runs import Run

_WORTH_A_TERM = 0.05  # of the record's `micad_score`


def explain(
    workspace: Workspace, name: str | None, *, run: str | None = None, row: int | None = None
) -> tuple[Summary, list[Case]]:
    """Return the records with the id `name`, or the one at `row`, of the latest run with any."""
    if (name is None) == (row is None):
        raise InputError("Give either a record's id, or its place with --row N.")
    runs = [workspace.run(run)] if run else workspace.runs()[::-1]
    runs = [r for r in runs if r.manifest.state == "completed" and (r.folder / SUMMARY).exists()]
    if not runs:
        raise InputError(
            f"The run '{run}' has not scored any records. `micad runs` lists those that have."
            if run
            else f"There is no finished run in {workspace.root}. Check --out, or use `micad run`."
        )
    refusal = ""
    for each in runs:
        summary = read_summary(each)
        column = summary.id if name is not None else None
        place = str(row if name is None else name)
        records = pick(each.work / "records.parquet", column or ROW, place)
        if len(records):
            return summary, _cases(workspace, each, summary, records)
        refusal = refusal or _refusal(each, column or "row", place)
    wanted = f"at row {row}" if name is None else f"with the id '{name}'"
    where = f"the run {runs[0].name}" if len(runs) == 1 else f"any of the {len(runs)} runs"
    remedy = refusal or "Copy the id from the report, or give the record's place with --row N."
    raise InputError(terminal_text(f"There is no scored record {wanted} in {where}. {remedy}"))


def _refusal(run: Run, column: str, wanted: str) -> str:
    path = run.folder / "rejected.parquet"
    if column in pq.read_schema(path).names and len(found := pick(path, column, wanted)):
        return f"The run {run.name} rejected it: {found['reason'][0]}."
    return ""


def _cases(workspace: Workspace, run: Run, summary: Summary, records: pd.DataFrame) -> list[Case]:
    model, rows = load_model(model_folder(workspace, run)), records[ROW].tolist()
    scores = pick(run.folder / "scores.parquet", "row", rows)
    cells = pick(run.folder / "cells.parquet", "row", rows)
    if not scores["flagged"].all():
        # The run kept neither a reason nor cells for a record that it let pass.
        passed = ~scores["flagged"].to_numpy()
        told, every = model.micad(records[passed], own=summary.own, every=True)
        for name in ("reason", "top_variable"):
            scores.loc[passed, name] = told[name].to_numpy()
        every["row"] = records[ROW].to_numpy()[passed][every["row"]]
        kept = ["row", "variable", "contribution"]
        cells = pd.concat([cells[kept], _largest(every[kept])])
    return Cases(
        model,
        records,
        scores,
        cells,
        own=summary.own,
        amount=summary.amount,
        detailed=len(rows),
        every=True,
    ).all()


def _largest(cells: pd.DataFrame) -> pd.DataFrame:
    """Each record's main cells. The specks go to its first, as they do in `cells.parquet`."""
    shares, rows = cells["contribution"], cells["row"]
    first = ~rows.duplicated()
    kept = first | (shares > _WORTH_A_TERM * shares.groupby(rows).transform("sum"))
    specks = shares.mask(kept, 0).groupby(rows).transform("sum")
    return cells.assign(contribution=shares + specks * first)[kept]

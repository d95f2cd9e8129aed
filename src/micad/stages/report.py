"""The report stage: one summary, and the files that are made from it."""

from typing import Any

from micad.report.metrics import metrics_of
from micad.report.page import render_page
from micad.report.picking import in_order, pick
from micad.report.summarise import summarise, trend
from micad.report.summary import SUMMARY
from micad.report.words import counted
from micad.report.workbook import write_workbook
from micad.schemas.columns import ROW
from micad.stages.job import Job
from micad.stages.stage import Stage
from micad.store.files import atomic, write_json, write_text


def _inputs(job: Job) -> Any:
    settings = job.settings_of("metrics", "amount", "rename", "review_budget", "clean_only")
    return [settings, job.run.manifest.rows, [night.model_dump() for night in trend(job)]]


def _work(job: Job) -> str:
    folder = job.run.folder
    summary, records = summarise(job)
    write_text(folder / SUMMARY, summary.model_dump_json())
    write_json(folder / "metrics.json", metrics_of(summary))
    write_text(folder / "report.html", render_page(summary))
    rows = records[ROW].tolist()
    keys = in_order(pick(job.run.work / "keys.parquet", "row", rows, ["row", "key"]), "row", rows)
    with atomic(folder / "review.xlsx") as draft:
        write_workbook(draft, summary, records, keys["key"].tolist())
    return f"{counted(len(summary.queue), 'case')} in the queue"


REPORT = Stage(
    "report",
    _work,
    _inputs,
    (SUMMARY, "metrics.json", "report.html", "review.xlsx"),
    editable=("review.xlsx",),
)

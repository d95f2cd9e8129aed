"""The report stage: render the stored summary and findings, and record the cases."""

import pandas as pd

from micad.feedback.recording import record_run
from micad.report.metrics import metrics_of
from micad.report.page import write_page
from micad.report.words import counted
from micad.report.workbook import sheet_rows, write_workbook
from micad.schemas.columns import ROW
from micad.store.files import atomic, write_json
from micad.store.ids import INDEX, write_index
from micad.store.records import in_order, pick, read_rejected
from micad.tasks.job import Job
from micad.tasks.stage import stage


@stage("report", "metrics.json", "report.html", "review.xlsx", INDEX, editable=("review.xlsx",))
def report(job: Job) -> str:
    folder, summary = job.run.folder, job.run.summary()
    write_json(folder / "metrics.json", metrics_of(summary))
    write_index(folder, summary.id)
    rows = sheet_rows(summary, job.settings.review_budget)
    records, refused = pick(job.records, ROW, rows), read_rejected(folder, job.ingested().columns)
    if len(refused := refused[refused[ROW].isin(rows)]):
        records = pd.concat([records.astype(object), refused.astype(object)])
    with atomic(folder / "review.xlsx") as draft:
        write_workbook(
            draft,
            summary,
            in_order(records, ROW, rows),
            pick(job.run.work / "keys.parquet", "row", rows).set_index("row")["key"],
            pick(folder / "scores.parquet", "row", rows).set_index("row"),
            pick(folder / "findings.parquet", "row", rows, ["row", "variable", "at_stake"]),
        )
    record_run(job.workspace, job.run)
    write_page(job.workspace, job.run)
    return f"{counted(len(summary.queue), 'case')} in the queue"

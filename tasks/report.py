"""The report stage: render the stored summary and findings, and record the cases."""

from micad.feedback.recording import Recorder
from micad.report.metrics import metrics_of
from micad.report.page import page_of
from micad.report.words import counted
from micad.report.workbook import sheet_rows, write_workbook
from micad.store.files import atomic, write_json, write_text
from micad.store.ids import INDEX, write_index
from micad.tasks.job import Job
from micad.tasks.stage import stage


@stage("report", "metrics.json", "report.html", "review.xlsx", INDEX, editable=("review.xlsx",))
def report(job: Job) -> str:
    folder, summary = job.run.folder, job.run.summary()
    write_json(folder / "metrics.json", metrics_of(summary))
    write_index(folder, summary.id)
    rows = sheet_rows(summary, job.settings.review_budget)
    recorder = Recorder(job.workspace, job.run, summary, also=rows)
    with atomic(folder / "review.xlsx") as draft:
        write_workbook(draft, summary, recorder.listed, rows)
    recorder.record()
    write_text(folder / "report.html", page_of(job.workspace, summary))
    return f"{counted(len(summary.queue), 'case')} in the queue"
